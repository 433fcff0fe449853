import type { Condition } from "../../model/reasons.ts";
import type { ClusterCondition, ClusterRollout } from "../../model/records/cluster-rollout.ts";
import { plansDigest, type Rollout, stageRecordOf } from "../../model/records/rollout.ts";
import type { UpgradeRecord } from "../../model/records/upgrade-record.ts";
import * as conditions from "../conditions/rollout.ts";
import { isExcluded, specOf, stagesOf } from "../strategy.ts";

// A stage's gate decides whether nodes may start in its clusters. Each check returns why not, or undefined.

/** The rollout and its clusters both use this, so they always agree. */
export function checkStageGate(upgrade: UpgradeRecord, rollout: Rollout, stage: string): Condition | undefined {
  return checkStopped(upgrade, rollout) ?? checkStageOrder(upgrade, rollout, stage);
}

export function checkStopped(upgrade: UpgradeRecord, rollout: Rollout): Condition | undefined {
  return checkEnded(upgrade, rollout) ?? checkSuspended(upgrade, rollout);
}

/** Why the rollout starts nothing more, unless it is retried. */
export function checkEnded(upgrade: UpgradeRecord, rollout: Rollout): Condition | undefined {
  if (upgrade.deletedAt !== undefined || rollout.number <= upgrade.buried)
    return conditions.upgradeDeleted(rollout.upgrade);
  if (rollout.number < upgrade.newest) return conditions.superseded(rollout);
  if (rollout.phase === "Aborted") return conditions.rolloutAborted(rollout);
  return rollout.phase === "Failed" ? conditions.rolloutFailed(rollout) : undefined;
}

/** Why every stage waits for now: a pause, an excluded version, or an edit that no longer leads to the target. */
export function checkSuspended(upgrade: UpgradeRecord, rollout: Rollout): Condition | undefined {
  if (rollout.rollback) return checkPaused(upgrade);
  const excluded = rollout.plans.find(({ version }) => isExcluded(upgrade.resource.spec, version));
  return checkPaused(upgrade) ?? (excluded && conditions.targetExcluded(excluded)) ?? rollout.held;
}

export function checkPaused({ pauseAll, pause, resource }: UpgradeRecord): Condition | undefined {
  return pauseAll ? conditions.paused(pauseAll) : pause && conditions.paused(pause, resource.metadata.name);
}

/** Every earlier stage must have passed, and this one must have any approval that it needs. Not so in a rollback. */
export function checkStageOrder(upgrade: UpgradeRecord, rollout: Rollout, stageName: string): Condition | undefined {
  for (const stage of stagesOf(upgrade.resource.spec)) {
    if (stage.name === stageName) return checkApproval(upgrade, rollout, stageName);
    if (!rollout.rollback && stageRecordOf(rollout, stage.name)?.passedAt === undefined)
      return conditions.waitingForStage(stageName, stage.name);
  }
  return conditions.stageRemoved(stageName);
}

type Place = Pick<ClusterRollout, "stage" | "expedited">;

/** An expedited cluster does not wait for earlier stages, but needs its own stage's approval. */
export function checkClusterTurn(
  upgrade: UpgradeRecord,
  rollout: Rollout,
  { stage, expedited }: Place,
): Condition | undefined {
  return expedited ? checkApproval(upgrade, rollout, stage) : checkStageOrder(upgrade, rollout, stage);
}

/** As `checkStageGate`, for one of the stage's clusters. */
export function checkClusterMayStart(upgrade: UpgradeRecord, rollout: Rollout, place: Place): Condition | undefined {
  return checkStopped(upgrade, rollout) ?? checkClusterTurn(upgrade, rollout, place);
}

export function checkApproval(upgrade: UpgradeRecord, rollout: Rollout, stage: string): Condition | undefined {
  const needed = stagesOf(specOf({ upgrade, rollout })).some(({ name, approval }) => name === stage && approval);
  if (!needed || isApproved(rollout, stage)) return undefined;
  return conditions.approvalNeeded(rollout, stage, stageRecordOf(rollout, stage)?.approval !== undefined);
}

export function isApproved(rollout: Rollout, stage: string): boolean {
  return stageRecordOf(rollout, stage)?.approval?.plans === plansDigest(rollout);
}

/** A slot carried over from an earlier rollout must not bypass the checks that a later stage makes before it starts. */
export function isStageUnstarted(upgrade: UpgradeRecord, rollout: Rollout, stage: string): boolean {
  const isFirst = stagesOf(upgrade.resource.spec)[0]?.name === stage;
  return !isFirst && !rollout.rollback && stageRecordOf(rollout, stage)?.openedAt === undefined;
}

/** Something was applied that the rollout has not finished processing. This lasts only a moment. */
export function isCatchingUp(upgrade: UpgradeRecord, rollout: Rollout): boolean {
  return upgrade.applying === true || rollout.generation !== upgrade.generation || rollout.enrolling !== undefined;
}

/** A cluster that waits for its rollout stores no reason, so that a pause needs no write for each cluster. */
export function clusterCondition(
  upgrade: UpgradeRecord,
  rollout: Rollout,
  clusterRollout: ClusterRollout,
): ClusterCondition | undefined {
  const { cluster, stage, standing, why, expedited } = clusterRollout;
  switch (standing) {
    case "waiting":
    case "halted":
      return checkClusterMayStart(upgrade, rollout, clusterRollout) ?? conditions.clusterBeingChecked(cluster);
    case "ready": {
      const previous = expedited ? undefined : stageRecordOf(rollout, stage)?.waitsFor;
      const wait =
        previous === undefined
          ? conditions.waitingForSlot(cluster, stage, expedited !== undefined)
          : conditions.waitingForRecheck(stage, previous);
      return checkClusterMayStart(upgrade, rollout, clusterRollout) ?? wait;
    }
    case "looking":
      return why?.reason === "WorkloadUnhealthy" ? why : conditions.clusterBeingChecked(cluster);
    case "rechecking":
      return conditions.clusterBeingChecked(cluster);
    case "running":
      return why ?? conditions.ABOUT_TO_START_NODE;
    default:
      return why;
  }
}
