import { UserError } from "../../shared/errors.ts";
import { isChannelName } from "../../shared/model/channel-name.ts";
import { formatPath } from "../../shared/model/issues.ts";
import { type Kubernetes, kubernetesSchema } from "../../shared/model/kubernetes.ts";
import { OWN_API_VERSION } from "../../shared/model/metadata.ts";
import type { Resource } from "../../shared/model/resource.ts";
import type { Upgrade } from "../../shared/model/upgrade.ts";
import type { ReadResources } from "../input/read-resources.ts";

const BARE: Upgrade = {
  ...{ apiVersion: OWN_API_VERSION, kind: "Upgrade", metadata: { name: "run" } },
  spec: { clusters: {} },
};

/** The "v" may be left out here, where no YAML can take 1.30 for 1.3. */
function targetOf(to: string): Pick<Kubernetes, "channel" | "version"> {
  const text = /^\d/.test(to) ? `v${to}` : to;
  return /^v\d/.test(text) && !isChannelName(text) ? { version: text } : { channel: text };
}

function upgradeToAim({ resources, locate }: ReadResources): Upgrade {
  const [upgrade = BARE, other] = resources.filter((resource) => resource.kind === "Upgrade");
  const ofPlans = resources.find((each) => each.kind === "Plan" || (each.kind === "Upgrade" && each.spec.plans));
  const refusal = ({ kind, metadata }: Resource, text: string): UserError =>
    new UserError(`${locate(kind, metadata.name)}: ${kind} ${metadata.name} ${text}`);
  if (ofPlans) {
    throw refusal(ofPlans, "cannot go with --to, which is for built-in upgrades. Leave out --to, or the Plans.");
  }
  if (other) throw refusal(other, "is a second Upgrade, and --to sets the target of one. Name only one's file.");
  return upgrade;
}

/** `--to` replaces the channel or version of the files' one Upgrade. Files with none get one named `run`. */
export function aimedAt(to: string, input: ReadResources): Resource[] {
  const upgrade = upgradeToAim(input);
  const { channel: _channel, version: _version, ...settings } = upgrade.spec.kubernetes ?? {};
  const { data: kubernetes, error } = kubernetesSchema.safeParse({ ...settings, ...targetOf(to) });
  if (kubernetes) {
    return [
      ...input.resources.filter((each) => each !== upgrade),
      { ...upgrade, spec: { ...upgrade.spec, kubernetes } },
    ];
  }
  const lines = error.issues.map(({ path: [field, index], message }) => {
    if (field !== "via") return `--to: ${message}`;
    const path = ["spec", "kubernetes", "via", Number(index)];
    const { name } = upgrade.metadata;
    return `${input.locate("Upgrade", name, path)}: Upgrade ${name}: ${formatPath(path)}: with this --to, ${message}`;
  });
  throw new UserError(lines.join("\n"));
}
