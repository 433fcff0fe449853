import type { RolloutPhase } from "../../model/phases.ts";
import type { Condition } from "../../model/reasons.ts";
import { type ClusterState, LEFT, NO_STAGE, NOT_IMPORTED } from "../../model/records/cluster-rollout.ts";
import {
  type Rollout,
  type SlotChanges,
  type StageRecord,
  type StateCounts,
  stageRecordOf,
  type TargetPlan,
  usesRecipes,
} from "../../model/records/rollout.ts";
import type { UpgradeRecord } from "../../model/records/upgrade-record.ts";
import { count } from "../../text/wording.ts";
import * as conditions from "../conditions/rollout.ts";
import { formatSelector } from "../selectors.ts";
import { specOf, stagesOf } from "../strategy.ts";
import { earliest } from "../timing.ts";
import { assessStage, countClusters, type StageAssessment, UNFINISHED_STATES } from "./assess-stage.ts";
import { checkApproval, checkEnded, checkPaused, checkStageOrder, checkSuspended, isCatchingUp } from "./stage-gate.ts";
import { assessStageStart } from "./stage-start.ts";

export interface RolloutContext {
  now: number;
  upgrade: UpgradeRecord;
  rollout: Rollout;
  stateCounts: StateCounts;
  /** How many clusters have a slot, by stage. */
  slots: Map<string, number>;
  slotChanges?: SlotChanges;
  /**
   * One cluster's condition, if every node turned out to be newer than the target. See `mayAllBeNewer`. It is "unknown"
   * while a skipped cluster is counted, but its record is not visible yet.
   */
  allNewer?: Condition | "unknown";
}

/** The clusters that hold the rollout up. The first one's condition becomes the rollout's. */
interface Culprit {
  stage: string;
  standing: ClusterState;
}

interface RolloutStatus {
  phase: RolloutPhase;
  why?: Condition;
  culprit?: Culprit;
}

export interface Assessment extends RolloutStatus {
  stages: StageAssessment[];
  /** How many unreachable clusters the finished stages have gone on without. */
  deferred: number;
  warnings: string[];
  requeueAt?: number;
}

/** Works out a rollout's status from its counts of clusters. `advance-rollout` and `status` both use this. */
export function assess(context: RolloutContext): Assessment {
  const stages = assessStages(context);
  const ended = stages.filter(({ record }) => record.doneAt !== undefined);
  return {
    ...applyEndOrSuspension(context, statusFromStages(context, stages)),
    stages,
    deferred: ended.reduce((total, { counts }) => total + (counts.unreachable ?? 0), 0),
    warnings: collectWarnings(context, stages),
    requeueAt: earliest(...stages.map(({ requeueAt }) => requeueAt)),
  };
}

function assessStages(context: RolloutContext): StageAssessment[] {
  const { now, upgrade, rollout, stateCounts } = context;
  const specified = stagesOf(specOf(context));
  const empty = specified.every(({ name }) => !stateCounts.has(name));
  const changing = isCatchingUp(upgrade, rollout) || rollout.commands !== undefined;
  const unsettled = empty || changing || checkEnded(upgrade, rollout) !== undefined;
  const unfinished = specified.map(
    ({ name }) => countClusters(stateCounts.get(name) ?? {}, [...UNFINISHED_STATES, "unreachable", "failed"]) > 0,
  );
  // A held cluster relies on the soaks later.
  const nothingToDo =
    !rollout.worked && !unfinished.includes(true) && ![...stateCounts.values()].some(({ held }) => held);
  const recordOf = (name: string): StageRecord => stageRecordOf(rollout, name) ?? { name };
  const assessed: StageAssessment[] = [];
  for (const [index, stage] of specified.entries()) {
    const record = recordOf(stage.name);
    const records = [...assessed.map((each) => each.record), record];
    const gate = checkStageOrder(upgrade, { ...rollout, stages: records }, stage.name);
    const [counts, workAhead] = [stateCounts.get(stage.name) ?? {}, unfinished.includes(true, index + 1)];
    const later = specified.slice(index + 1);
    const readyAhead = later.some(({ name }) => stateCounts.get(name)?.ready);
    const startedAhead = later.some(({ name }) => recordOf(name).openedAt !== undefined);
    const ahead = { workAhead, readyAhead, startedAhead };
    assessed.push(assessStage({ rollout, stage, counts, record, gate, unsettled, nothingToDo, ...ahead, now }));
  }
  return assessed.map((stage, index) => assessStageStart(context, assessed, stage, index));
}

export function noClustersSelected({ resource }: UpgradeRecord, rollout: Rollout): Condition {
  return conditions.selectorMatchesNoCluster(rollout, formatSelector(resource.spec.clusters));
}

/** A channel may fall behind its clusters. An explicit version that is behind them is a mistake. */
export function hasExplicitVersion(targets: Pick<TargetPlan, "channel">[]): boolean {
  return targets.some(({ channel }) => channel === undefined);
}

/** A rollout stays Succeeded when its clusters are deleted, but not after an edit or another `run`. */
function staysSucceeded({ succeededOnce, succeededIn, generation }: Rollout): boolean {
  return succeededOnce === true && (succeededIn ?? generation) === generation;
}

/** Whether the skipped clusters must be read, to tell a target that is too old from other reasons to skip. */
export function mayAllBeNewer(upgrade: UpgradeRecord, rollout: Rollout, stateCounts: StateCounts): boolean {
  if (rollout.rollback) return false;
  if (checkEnded(upgrade, rollout) || staysSucceeded(rollout) || !hasExplicitVersion(rollout.plans)) return false;
  const stages = stagesOf(upgrade.resource.spec).map(({ name }) => stateCounts.get(name) ?? {});
  const allSkipped = stages.every(
    (counts) => countClusters(counts) === countClusters(counts, ["skipped", "unmatched"]),
  );
  return allSkipped && stages.some(({ skipped }) => skipped);
}

function statusWithoutClusters({ upgrade, rollout, stateCounts }: RolloutContext): RolloutStatus {
  if (rollout.rollback || staysSucceeded(rollout)) return { phase: "Succeeded" };
  // No cluster can join a `run` later.
  const phase = upgrade.recheck?.generation === upgrade.generation ? "Failed" : "Pending";
  const stage = [NO_STAGE, NOT_IMPORTED].find((each) => stateCounts.has(each));
  if (stage !== undefined) return { phase, culprit: { stage, standing: "skipped" } };
  return { phase, why: noClustersSelected(upgrade, rollout) };
}

/** Every stage has ended. That alone is not a success: some cluster must have been verified or deliberately skipped. */
function statusAfterLastStage({ allNewer, rollout }: RolloutContext, stages: StageAssessment[]): RolloutStatus {
  const first = (standing: ClusterState): Culprit | undefined => {
    const stage = stages.find(({ counts }) => counts[standing]);
    return stage && { stage: stage.name, standing };
  };
  const notTakenBack = rollout.rollback && (first("failed") ?? first("unmatched"));
  if (notTakenBack) return { phase: "Failed", culprit: notTakenBack };
  if (first("succeeded")) return { phase: "Succeeded" };
  if (first("unreachable")) return { phase: "Running", culprit: first("unreachable") };
  if (first("held")) return { phase: "Running", culprit: first("held") };
  if (allNewer === "unknown") return { phase: "Running", why: conditions.SORTING };
  if (allNewer) return { phase: "Failed", why: conditions.everyNodeIsNewer(allNewer.message) };
  // A user skipped them, or their channel is behind.
  if (first("skipped") && !first("failed")) return { phase: "Succeeded" };
  return { phase: "Failed", culprit: first("failed") ?? first("unmatched") };
}

function statusFromStages(context: RolloutContext, stages: StageAssessment[]): RolloutStatus {
  const { upgrade, rollout } = context;
  if (isCatchingUp(upgrade, rollout)) {
    return {
      phase: rollout.phase === "Pending" ? "Pending" : "Running",
      why: upgrade.applying ? conditions.APPLYING : conditions.SORTING,
    };
  }
  // The failures that it has still to reach must not end the rollout again.
  const [command] = rollout.commands ?? [];
  if (command) return { phase: "Running", why: conditions.commandInProgress(command) };
  const culpritIn = ({ name, culprit }: StageAssessment): Culprit | undefined =>
    culprit && { stage: name, standing: culprit };
  const failed = stages.find(({ phase }) => phase === "Failed");
  if (failed) return { phase: "Failed", culprit: culpritIn(failed) };
  if (stages.every(({ size }) => size === 0)) return statusWithoutClusters(context);
  const open = stages.find(({ phase }) => phase !== "Succeeded");
  if (!open) return statusAfterLastStage(context, stages);
  const isOpen = ({ name, phase, size }: StageAssessment): boolean =>
    size > 0 && phase !== "Pending" && !checkApproval(upgrade, rollout, name);
  const started = rollout.phase !== "Pending" || stages.some(isOpen);
  return { phase: started ? "Running" : "Pending", why: open.why, culprit: culpritIn(open) };
}

function applyEndOrSuspension(context: RolloutContext, status: RolloutStatus): RolloutStatus {
  const { upgrade, rollout } = context;
  const end = checkEnded(upgrade, rollout);
  if (end) {
    const live = rollout.phase === "Pending" || rollout.phase === "Running" || rollout.phase === "Paused";
    if (!live) return { phase: rollout.phase, why: rollout.why };
    return { phase: end.reason === "Superseded" ? "Superseded" : "Aborted", why: end };
  }
  if (status.phase === "Failed" || status.phase === "Succeeded") return status;
  const suspension = checkSuspended(upgrade, rollout);
  if (!suspension) return status;
  return { phase: checkPaused(upgrade) ? "Paused" : status.phase, why: suspension };
}

/** Warns of a stage that passed with no cluster at the target, so that nobody mistakes it for a canary. */
export function checkStageVerified(
  { name, size, counts, record }: StageAssessment,
  last: boolean,
): Condition | undefined {
  if (last || record.passedAt === undefined || record.proved || counts.succeeded) return undefined;
  return conditions.passedUnverified(name, size === 0, record.skipped?.by);
}

function collectWarnings({ rollout, stateCounts }: RolloutContext, stages: StageAssessment[]): string[] {
  const total = (state: ClusterState): number => stages.reduce((all, { counts }) => all + (counts[state] ?? 0), 0);
  const about = (amount: number, text: string): string[] =>
    amount > 0 ? [`${count(amount, "cluster")} ${text}.`] : [];
  const selectsNothing = usesRecipes(rollout)
    ? "had nothing that a built-in recipe upgrades"
    : "had no node that a Plan selects";
  const unmatched = rollout.rollback ? "cannot be taken back" : selectsNothing;
  return [
    ...stages.flatMap((stage) => checkStageVerified(stage, stage === stages.at(-1))?.message ?? []),
    ...stages.flatMap(({ name, unresolved }) =>
      unresolved.length > 0 ? `${conditions.describeUnresolved(name, unresolved)}.` : [],
    ),
    ...about(countClusters(stateCounts.get(NO_STAGE) ?? {}), "matched no stage, and will not be upgraded"),
    ...about(countClusters(stateCounts.get(NOT_IMPORTED) ?? {}), "will take part once imported"),
    ...about(total("held"), "passed over while held"),
    ...about(countClusters(stateCounts.get(LEFT) ?? {}), "left the rollout, by being relabelled or deleted"),
    ...(total("succeeded") + total("skipped") > 0 ? about(total("unmatched"), unmatched) : []),
    ...(rollout.rollback || stages.some(({ phase }) => phase === "Failed")
      ? []
      : about(total("failed"), "failed, within maxFailures")),
  ];
}

/** A rollout that has had no work yet surveys the later stages before it waits, in case it has no work at all. */
export function needsSurvey({ worked, surveyed }: Rollout, { why }: Pick<Assessment, "why">): boolean {
  const waits = why?.reason === "Soaking" || why?.reason === "ApprovalNeeded" || why?.reason === "NothingVerified";
  return !worked && !surveyed && waits;
}
