import { digestOf } from "../data/digest.ts";
import { DEFAULT_NAMESPACE } from "../model/metadata.ts";
import { OS_PLANS } from "../model/os.ts";
import { LONE_NODE_ANNOTATION, type Plan } from "../model/plan.ts";
import type { Revision } from "../model/records/plan-record.ts";
import type { UpgradeSpec } from "../model/upgrade.ts";
import { DIGEST_ANNOTATION } from "./plan-hash.ts";
import { cordonOrDrain, shellContainer } from "./recipe-plan.ts";

/** The two Plans that an Upgrade's `os` stands for. From here on they are handled much as a user's own are. */
export function osRevisions(spec: UpgradeSpec): Revision[] {
  if (!spec.os) return [];
  const { updates = "all", reboot = "ifRequired", exclude = [], image } = spec.os;
  const settings = { updates, reboot, exclude: exclude.toSorted().join(" ") };
  const variables = { OS_UPDATES: updates, OS_REBOOT: reboot, OS_EXCLUDE: settings.exclude };
  return OS_PLANS.map((name, index) => {
    const servers = index === 0;
    const drainsLoneNode = Boolean((servers ? spec.strategy?.servers : spec.strategy?.workers)?.drain);
    const plan: Plan = {
      apiVersion: "upgrade.cattle.io/v1",
      kind: "Plan",
      metadata: {
        name,
        namespace: DEFAULT_NAMESPACE,
        annotations: { [DIGEST_ANNOTATION]: "os", [LONE_NODE_ANNOTATION]: String(drainsLoneNode) },
      },
      spec: {
        concurrency: 1,
        nodeSelector: { matchExpressions: [{ key: "kubernetes.io/os", operator: "NotIn", values: ["windows"] }] },
        version: updates,
        exclusive: true,
        ...(reboot !== "never" && cordonOrDrain(spec, servers, false)),
        upgrade: shellContainer(variables, image),
      },
      os: { servers, ...settings },
    };
    return { digest: digestOf([plan, {}], 24), plan, secrets: {} };
  });
}
