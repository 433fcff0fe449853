import type { Condition } from "../../model/reasons.ts";
import type { Rollout } from "../../model/records/rollout.ts";
import type { Stage } from "../../model/upgrade.ts";
import { formatSelector } from "../selectors.ts";

// What a stage has to show before a later one starts. The rollout and `plan` both go by these answers.

/** A `run` that names its clusters has chosen to leave out a stage that has none of them. */
export function needsEvidence(stage: Stage, size: number, clustersAreNamed: boolean): boolean {
  return !stage.optional && !(clustersAreNamed && size === 0);
}

/** `clusters` says what has become of the stage's clusters, and is empty if it has none. */
export function nothingVerified(upgrade: string, stage: Stage, clusters: string): Condition {
  const selector = stage.clusters ? ` with ${formatSelector(stage.clusters)}` : "";
  const [state, remedy] = clusters
    ? [`has verified no cluster (${clusters})`, "Bring one of its clusters to the target, or add another"]
    : [`has no cluster${selector}`, "Fix its selector, or import or label a cluster"];
  return {
    reason: "NothingVerified",
    message: `Stage ${stage.name} ${state}, so the next stage waits. ${remedy}. To go on without that: fleetroll skip ${upgrade} --stage ${stage.name}`,
  };
}

/** A channel may fall behind its clusters. A version that somebody wrote down is a mistake if it does. */
export function namesItsVersions(targets: Pick<Rollout["plans"][number], "channel">[]): boolean {
  return targets.some(({ channel }) => channel === undefined);
}

/** `example` is what one node says. */
export function everyNodeIsNewer(example: string): Condition {
  return {
    reason: "AlreadyNewer",
    message: `Every node is newer than the version that was named, so there is nothing to upgrade. ${example} Name a newer version. An upgrade is no rollback: to roll back, restore the cluster from a snapshot taken on the older version.`,
  };
}
