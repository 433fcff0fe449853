import type { Condition } from "../../model/reasons.ts";
import type { ClusterCondition, ClusterRollout } from "../../model/records/cluster-rollout.ts";
import { plansDigest, type Rollout, rolloutName, usesRecipes } from "../../model/records/rollout.ts";
import type { UpgradeRecord } from "../../model/records/upgrade-record.ts";
import { isoTime } from "../../time/clock.ts";
import { isExcluded, stagesOf } from "../strategy.ts";
import { waitsForRecheck } from "./stage-start.ts";

export function checkPaused(upgrade: UpgradeRecord): Condition | undefined {
  const pause = upgrade.pauseAll ?? upgrade.pause;
  if (!pause) return undefined;
  const { name } = upgrade.resource.metadata;
  const [what, remedy] = upgrade.pauseAll ? ["Everything", "--all"] : [`Upgrade ${name}`, name];
  const note = pause.reason ? ` (${pause.reason})` : "";
  return {
    reason: "Paused",
    message: `${what} was paused by ${pause.by} at ${isoTime(pause.at)}${note}. To go on: fleetroll resume ${remedy}`,
  };
}

export function upgradeDeleted(name: string): Condition {
  return { reason: "UpgradeDeleted", message: `Upgrade ${name} was deleted.` };
}

export function clusterDeleted(name: string): Condition {
  return { reason: "ClusterDeleted", message: `Cluster ${name} was deleted.` };
}

/** Why a rollout will start nothing more, short of a retry. */
export function checkEnded(upgrade: UpgradeRecord, rollout: Rollout): Condition | undefined {
  const name = rolloutName(rollout);
  if (upgrade.deletedAt !== undefined || rollout.number <= upgrade.buried) {
    return upgradeDeleted(rollout.upgrade);
  }
  if (rollout.number < upgrade.newest) {
    return { reason: "Superseded", message: `Rollout ${name} was superseded by a newer one.` };
  }
  const retry = `To go on: fleetroll retry ${rollout.upgrade}`;
  if (rollout.phase === "Aborted") return { reason: "Aborted", message: `Rollout ${name} was aborted. ${retry}` };
  if (rollout.phase !== "Failed") return undefined;
  return { reason: "RolloutFailed", message: `Rollout ${name} has failed, and starts no further node. ${retry}` };
}

/** What holds up all stages of a live rollout alike. */
export function checkSuspended(upgrade: UpgradeRecord, rollout: Rollout): Condition | undefined {
  const excluded = rollout.plans.find(({ version }) => isExcluded(upgrade.resource.spec, version));
  const exclusion: Condition | undefined = excluded && {
    reason: "VersionExcluded",
    message: `${excluded.version}, the target ${excluded.distribution ? "for" : "of Plan"} ${excluded.name}, is in the Upgrade's excludeVersions. Nothing starts until there is another target.`,
  };
  return checkPaused(upgrade) ?? exclusion ?? rollout.held;
}

export function isApproved(rollout: Rollout, stage: string): boolean {
  return rollout.stages.find(({ name }) => name === stage)?.approval?.plans === plansDigest(rollout);
}

export function checkApproval(upgrade: UpgradeRecord, rollout: Rollout, stage: string): Condition | undefined {
  const needed = stagesOf(upgrade.resource.spec).some(({ name, approval }) => name === stage && approval);
  if (!needed || isApproved(rollout, stage)) return undefined;
  const voided = rollout.stages.some(({ name, approval }) => name === stage && approval);
  const state = voided
    ? `needs approval again, because ${usesRecipes(rollout) ? "its versions or settings" : "its Plans"} have changed`
    : "needs approval";
  return {
    reason: "ApprovalNeeded",
    message: `Stage ${stage} ${state}. To give it: fleetroll approve ${rollout.upgrade} ${stage}`,
  };
}

/** Why a stage's own turn has not come. */
export function checkStageOrder(upgrade: UpgradeRecord, rollout: Rollout, stageName: string): Condition | undefined {
  for (const stage of stagesOf(upgrade.resource.spec)) {
    if (stage.name !== stageName) {
      if (rollout.stages.some(({ name, passedAt }) => name === stage.name && passedAt !== undefined)) continue;
      return { reason: "WaitingForStage", message: `Stage ${stageName} comes after stage ${stage.name}.` };
    }
    return checkApproval(upgrade, rollout, stageName);
  }
  return { reason: "WaitingForStage", message: `Stage ${stageName} is gone, and its clusters are being sorted anew.` };
}

/** Why no node may start in this stage's clusters. The rollout and its clusters both go by this one answer. */
export function checkStageGate(upgrade: UpgradeRecord, rollout: Rollout, stage: string): Condition | undefined {
  return checkEnded(upgrade, rollout) ?? checkSuspended(upgrade, rollout) ?? checkStageOrder(upgrade, rollout, stage);
}

/** A slot that was carried over from an earlier rollout is no way around what a stage checks as it opens. */
export function isStageUnstarted(upgrade: UpgradeRecord, rollout: Rollout, stage: string): boolean {
  const isFirst = stagesOf(upgrade.resource.spec)[0]?.name === stage;
  return !isFirst && rollout.stages.find(({ name }) => name === stage)?.openedAt === undefined;
}

/** Something was applied that the rollout has yet to take in. It lasts a moment. */
export function isCatchingUp(upgrade: UpgradeRecord, rollout: Rollout): boolean {
  return upgrade.applying === true || rollout.generation !== upgrade.generation || rollout.enrolling !== undefined;
}

/** A member that waits for its rollout stores no reason, so that a pause costs no write for each cluster. */
export function clusterCondition(
  upgrade: UpgradeRecord,
  rollout: Rollout,
  clusterRollout: ClusterRollout,
): ClusterCondition | undefined {
  const { cluster, stage, standing } = clusterRollout;
  const looking: ClusterCondition = { reason: "Planning", message: `Cluster ${cluster} is being looked at.` };
  switch (standing) {
    case "waiting":
    case "halted":
      return checkStageGate(upgrade, rollout, stage) ?? looking;
    case "ready": {
      const before = rollout.stages.find(({ name }) => name === stage)?.waitsFor;
      const message = `Cluster ${cluster} starts when the concurrency of stage ${stage} allows another.`;
      const wait: ClusterCondition =
        before === undefined ? { reason: "WaitingForSlot", message } : waitsForRecheck(stage, before);
      return checkStageGate(upgrade, rollout, stage) ?? wait;
    }
    case "looking":
      return clusterRollout.why?.reason === "WorkloadUnhealthy" ? clusterRollout.why : looking;
    case "rechecking":
      return looking;
    case "running":
      return clusterRollout.why ?? { reason: "InProgress", message: `Cluster ${cluster} is about to start a node.` };
    default:
      return clusterRollout.why;
  }
}
