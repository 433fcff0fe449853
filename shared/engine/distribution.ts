import type { ClusterConfig, Distribution } from "../distributions/distribution.ts";
import { DISTRIBUTIONS } from "../distributions/table.ts";
import { UNSUPPORTED_PLATFORMS, type UnsupportedPlatform } from "../distributions/unsupported.ts";
import { flavorOfImage } from "../model/image.ts";
import type { NodeView } from "../model/observations.ts";
import { isKubernetesUpgrade, type Plan } from "../model/plan.ts";
import type { Condition } from "../model/reasons.ts";
import { distributionOfVersion } from "../model/release.ts";
import { parseVersion } from "../model/version.ts";
import type { ClusterReader } from "./cluster-reader.ts";
import { unknownDistribution, unsupportedPlatform, wrongDistribution } from "./conditions/planning.ts";
import { isServer } from "./roles.ts";

/** `name` is what the inventory shows. */
type Detected =
  | { name: string; distribution: Distribution; config?: ClusterConfig }
  | { name: string; distribution: undefined; condition: Condition };

export const UNKNOWN_DISTRIBUTION = "kubernetes";

function unsupported(platform: UnsupportedPlatform): Detected {
  return { name: platform.name, distribution: undefined, condition: unsupportedPlatform(platform) };
}

/** `version` is the API server's. What the nodes show is tried first, since it needs no further read. */
export async function detectDistribution(
  reader: Pick<ClusterReader, "read">,
  version: string,
  nodes: NodeView[],
): Promise<Detected> {
  const platform = UNSUPPORTED_PLATFORMS.find(
    ({ inVersion, onNode }) => (inVersion && version.includes(inVersion)) || (onNode && nodes.some(onNode)),
  );
  if (platform) return unsupported(platform);

  const servers = nodes.filter(isServer);
  const versions = [...(servers.length > 0 ? servers : nodes).map(({ kubeletVersion }) => kubeletVersion), version];
  const bySuffix = versions.map(distributionOfVersion).find(({ build }) => build);
  if (bySuffix) {
    return { name: bySuffix.name, distribution: bySuffix, config: (await bySuffix.config?.read(reader)) ?? undefined };
  }

  for (const each of UNSUPPORTED_PLATFORMS) {
    if (each.apiGroup && (await reader.read({ kind: "apiGroup", name: each.apiGroup }))) return unsupported(each);
  }
  const plain = DISTRIBUTIONS.filter(({ build }) => !build);
  for (const distribution of plain) {
    const config = await distribution.config?.read(reader);
    if (config) return { name: distribution.name, distribution, config };
  }
  const titles = DISTRIBUTIONS.filter(({ build }) => build).map(({ title }) => title);
  const configs = plain.flatMap(({ config }) => config?.location ?? []);
  return { name: UNKNOWN_DISTRIBUTION, distribution: undefined, condition: unknownDistribution({ titles, configs }) };
}

/** Stops a user's Plan from running one distribution's upgrade image on another's node. `target` is for the skip command. */
export function checkDistribution(node: NodeView, plan: Plan, target?: string): Condition | undefined {
  const { kubeletVersion } = node;
  const installs = !plan.recipe && isKubernetesUpgrade(plan) ? flavorOfImage(plan.spec.upgrade.image) : undefined;
  // A build from source has a commit in place of its number, as in `+k3s-1a2b3c4d`, and so has no `flavor`.
  if (!installs || !parseVersion(kubeletVersion) || kubeletVersion.includes(installs)) return undefined;
  if (parseVersion(kubeletVersion)?.flavor === installs) return undefined;
  return wrongDistribution({ plan: plan.metadata.name, installs, node, target });
}
