import { distributionSchema } from "../../model/recipe.ts";
import type { ClusterRecord } from "../../model/records/cluster-record.ts";
import { NO_STAGE } from "../../model/records/cluster-rollout.ts";
import type { Rollout } from "../../model/records/rollout.ts";
import type { Census, Resolution, UpgradeRecord } from "../../model/records/upgrade-record.ts";
import { parseVersion } from "../../model/version.ts";
import { stageOf } from "../rollout/enrolment.ts";

/** Counting reads every cluster's record, so it is done for an edit and after a success, and not for each poll. */
export function needsRecount(upgrade: UpgradeRecord, resolution?: Resolution, rollout?: Rollout): boolean {
  if (!resolution?.census || resolution.generation !== upgrade.generation) return true;
  return rollout?.phase === "Succeeded" && resolution.census.after !== rollout.number;
}

export function withClusters(census: Census, upgrade: UpgradeRecord, clusters: ClusterRecord[]): Census {
  const oldest = { ...census.oldest };
  for (const cluster of clusters) {
    const { inventory } = cluster;
    const distribution = distributionSchema.safeParse(inventory?.distribution).data;
    const minor = parseVersion(inventory?.oldest ?? inventory?.version ?? "")?.minor;
    if (!distribution || minor === undefined) continue;
    if ((stageOf(upgrade, upgrade.scope, cluster) ?? NO_STAGE) === NO_STAGE) continue;
    oldest[distribution] = Math.min(minor, oldest[distribution] ?? minor);
  }
  return { ...census, oldest };
}

/** An Upgrade that has lost all its clusters goes on following what it followed, for those that come next. */
export function recounted(
  upgrade: UpgradeRecord,
  clusters: ClusterRecord[],
  earlier?: Census,
  rollout?: Rollout,
): Census {
  const after = rollout?.phase === "Succeeded" ? rollout.number : undefined;
  const census = withClusters({ oldest: {}, after }, upgrade, clusters);
  const lostAll = Object.keys(census.oldest).length === 0 && upgrade.scope === undefined;
  return lostAll && earlier ? { ...earlier, after } : census;
}
