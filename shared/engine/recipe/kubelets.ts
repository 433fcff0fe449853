import type { DistributionName } from "../../model/distributions.ts";
import { isUnfinished } from "../../model/marks.ts";
import type { NodeView } from "../../model/observations.ts";
import type { Condition } from "../../model/reasons.ts";
import type { RecipeRole } from "../../model/recipe.ts";
import { parseVersion } from "../../model/version.ts";
import type { PlanGoal } from "../planning/goals.ts";
import { isServer, runsApiServer } from "../roles.ts";
import { goalAt, type Site, UNSELECTED } from "./site.ts";
import type { Stop } from "./stops.ts";

/** Why a cluster's recipe does not fit one of its nodes. */
export function misfitOf(
  { name, labels, kubeletVersion }: NodeView,
  distribution: DistributionName,
): Condition | undefined {
  const unsupported = (what: string): Condition => ({
    reason: "UnsupportedDistribution",
    message: `Node ${name} ${what}. Upgrade it by hand or with a Plan, before it is more than three minors behind.`,
  });
  if (labels["kubernetes.io/os"] === "windows") return unsupported("runs Windows, for which there is no recipe");
  const version = parseVersion(kubeletVersion);
  if (!version || (version.flavor ?? "kubeadm") === distribution) return undefined;
  return unsupported(`reports ${kubeletVersion}, and so is no ${distribution} node`);
}

function roleOf(node: NodeView): RecipeRole {
  return runsApiServer(node) ? "servers" : isServer(node) ? "etcd" : "workers";
}

/** The Plan that moves the kubelets of one role. The last stop accounts for every node, also for one that is left alone. */
export function kubeletGoal(site: Site, stop: Stop, role: "etcd" | "servers" | "workers"): PlanGoal {
  const { distribution } = site;
  const goal: PlanGoal = goalAt(
    site,
    stop,
    { part: distribution === "kubeadm" ? "kubelet" : "node", role },
    (node, need) => {
      if (roleOf(node) !== role) return UNSELECTED;
      const why = misfitOf(node, distribution);
      if (stop.last) return why ? { kind: "skip", why } : need;
      const open = need.kind === "upgrade" || need.kind === "verify";
      return !why && open && (stop.needed || isUnfinished(node, goal.plan.metadata.name)) ? need : UNSELECTED;
    },
  );
  return goal;
}
