import { flavorOfImage } from "../model/image.ts";
import type { NodeView } from "../model/observations.ts";
import { isKubernetesUpgrade, type Plan } from "../model/plan.ts";
import type { Condition } from "../model/reasons.ts";
import { releaseFor } from "../model/release.ts";
import type { UpgradeSpec } from "../model/upgrade.ts";
import { isBuiltLater, releasesOfMinor } from "./releases.ts";

export function runsK3sUpgrade(plan: Plan): boolean {
  return isKubernetesUpgrade(plan) && flavorOfImage(plan.spec.upgrade.image) === "k3s";
}

export function refusal(step: string, remedy: string): Condition {
  return {
    reason: "BuildTooOld",
    message: `k3s-upgrade would refuse to take ${step}, which was built in an earlier month. ${remedy}.`,
  };
}

export function oldestPatchFor(from: string, to: string): string | undefined {
  return releasesOfMinor(to).find(({ version }) => !isBuiltLater(from, version))?.version;
}

/** Asked as a node starts, for one that the preflight has not seen: it has joined since, or was down. */
export function refusedBuild(spec: UpgradeSpec, plan: Plan, node: NodeView, version: string): Condition | undefined {
  const to = runsK3sUpgrade(plan) && !spec.ignore?.includes("BuildTooOld") && releaseFor("k3s", version);
  if (!to || !isBuiltLater(node.kubeletVersion, to)) return undefined;
  const later = oldestPatchFor(node.kubeletVersion, to) ?? "a later patch";
  return refusal(`${node.name} from ${node.kubeletVersion} to ${to}`, `Name ${later} in its place, or skip the node`);
}
