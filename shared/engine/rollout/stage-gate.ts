import type { Condition } from "../../model/reasons.ts";
import { plansDigest, type Rollout, rolloutName, usesRecipes } from "../../model/records/rollout.ts";
import type { UpgradeRecord } from "../../model/records/upgrade-record.ts";
import { isoTime } from "../../time/clock.ts";
import { isExcluded, stagesOf } from "../strategy.ts";

export function pauseOf(upgrade: UpgradeRecord): Condition | undefined {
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
export function endOf(upgrade: UpgradeRecord, rollout: Rollout): Condition | undefined {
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
export function holdOf(upgrade: UpgradeRecord, rollout: Rollout): Condition | undefined {
  const excluded = rollout.plans.find(({ version }) => isExcluded(upgrade.resource.spec, version));
  const exclusion: Condition | undefined = excluded && {
    reason: "VersionExcluded",
    message: `${excluded.version}, the target ${excluded.distribution ? "for" : "of Plan"} ${excluded.name}, is in the Upgrade's excludeVersions. Nothing starts until there is another target.`,
  };
  return pauseOf(upgrade) ?? exclusion ?? rollout.held;
}

export function isApproved(rollout: Rollout, stage: string): boolean {
  return rollout.stages.find(({ name }) => name === stage)?.approval?.plans === plansDigest(rollout);
}

export function approvalOf(upgrade: UpgradeRecord, rollout: Rollout, stage: string): Condition | undefined {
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
export function turnOf(upgrade: UpgradeRecord, rollout: Rollout, stageName: string): Condition | undefined {
  for (const stage of stagesOf(upgrade.resource.spec)) {
    if (stage.name !== stageName) {
      if (rollout.stages.some(({ name, passedAt }) => name === stage.name && passedAt !== undefined)) continue;
      return { reason: "WaitingForStage", message: `Stage ${stageName} comes after stage ${stage.name}.` };
    }
    return approvalOf(upgrade, rollout, stageName);
  }
  return { reason: "WaitingForStage", message: `Stage ${stageName} is gone, and its clusters are being sorted anew.` };
}

/** Why no node may start in this stage's clusters. The rollout and its clusters both go by this one answer. */
export function stageGate(upgrade: UpgradeRecord, rollout: Rollout, stage: string): Condition | undefined {
  return endOf(upgrade, rollout) ?? holdOf(upgrade, rollout) ?? turnOf(upgrade, rollout, stage);
}

/** A slot that was carried over from an earlier rollout is no way around what a stage checks as it opens. */
export function isYetToOpen(upgrade: UpgradeRecord, rollout: Rollout, stage: string): boolean {
  const isFirst = stagesOf(upgrade.resource.spec)[0]?.name === stage;
  return !isFirst && rollout.stages.find(({ name }) => name === stage)?.openedAt === undefined;
}

/** Something was applied that the rollout has yet to take in. It lasts a moment. */
export function isCatchingUp(upgrade: UpgradeRecord, rollout: Rollout): boolean {
  return upgrade.applying === true || rollout.generation !== upgrade.generation || rollout.enrolling !== undefined;
}
