import type { RolloutPhase } from "../../model/phases.ts";
import type { Condition } from "../../model/reasons.ts";
import { type ClusterState, LEFT, NO_STAGE, NOT_IMPORTED } from "../../model/records/cluster-rollout.ts";
import { type Rollout, type StageRecord, type StateCounts, usesRecipes } from "../../model/records/rollout.ts";
import type { UpgradeRecord } from "../../model/records/upgrade-record.ts";
import { count, listOf } from "../../text/wording.ts";
import { durationMs } from "../../time/duration.ts";
import { formatSelector } from "../selectors.ts";
import { stagesOf } from "../strategy.ts";
import { earliest } from "../timing.ts";
import {
  assessStage,
  countClusters,
  everyNodeIsNewer,
  namesItsVersions,
  type StageAssessment,
  UNFINISHED_STATES,
} from "./assess-stage.ts";
import { describeUnresolved } from "./assignment.ts";
import { checkApproval, checkEnded, checkPaused, checkStageOrder, checkSuspended, isCatchingUp } from "./stage-gate.ts";
import { assessOpening } from "./stage-start.ts";

export interface RolloutContext {
  now: number;
  upgrade: UpgradeRecord;
  rollout: Rollout;
  stateCounts: StateCounts;
  /** Clusters that hold a slot, by stage. */
  slots: Map<string, number>;
  /** What one cluster says, if `mayAllBeNewer` holds and every node is in fact newer than the target. */
  allNewer?: Condition;
}

/** Clusters of one kind, the first of which gives the rollout its reason. */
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
  /** Unreachable clusters that stages have ended without. */
  deferred: number;
  warnings: string[];
  requeueAt?: number;
}

export const APPLYING: Condition = {
  reason: "Resolving",
  message: "A large apply is being stored. Nothing starts until all of it is.",
};
export const SORTING: Condition = { reason: "Planning", message: "The clusters are being sorted into stages." };

function stagesIn(facts: RolloutContext): StageAssessment[] {
  const { now, upgrade, rollout, stateCounts } = facts;
  const specified = stagesOf(upgrade.resource.spec);
  const empty = specified.every(({ name }) => !stateCounts.has(name));
  const unsettled = empty || isCatchingUp(upgrade, rollout) || checkEnded(upgrade, rollout) !== undefined;
  const unfinished = specified.map(
    ({ name }) => countClusters(stateCounts.get(name) ?? {}, [...UNFINISHED_STATES, "unreachable", "failed"]) > 0,
  );
  const needless = !rollout.worked && !unfinished.includes(true);
  const recordOf = (name: string): StageRecord => rollout.stages.find((each) => each.name === name) ?? { name };
  const states: StageAssessment[] = [];
  for (const [index, stage] of specified.entries()) {
    const record = recordOf(stage.name);
    const turn = checkStageOrder(
      upgrade,
      { ...rollout, stages: [...states.map((state) => state.record), record] },
      stage.name,
    );
    const [counts, workAhead] = [stateCounts.get(stage.name) ?? {}, unfinished.includes(true, index + 1)];
    const later = specified.slice(index + 1);
    const readyAhead = later.some(({ name }) => stateCounts.get(name)?.ready);
    const openAhead = later.some(({ name }) => recordOf(name).openedAt !== undefined);
    const ahead = { workAhead, readyAhead, openAhead };
    states.push(assessStage({ rollout, stage, counts, record, turn, unsettled, needless, ...ahead, now }));
  }
  return states.map((state) => assessOpening(facts, states, state));
}

export function noClustersSelected({ resource }: UpgradeRecord, { upgrade, scope }: Rollout): Condition {
  const among = scope ? ` among ${listOf(scope)}` : "";
  return {
    reason: "NoClustersSelected",
    message: `Upgrade ${upgrade} selects no cluster${among} with ${formatSelector(resource.spec.clusters)}. Import or label one, or mend the selector.`,
  };
}

/** A success outlasts the clusters that had it, but not an edit of the Upgrade or another `run`. */
function successStands({ succeededOnce, succeededIn, generation }: Rollout): boolean {
  return succeededOnce === true && (succeededIn ?? generation) === generation;
}

/** Whether the skipped clusters have to be read, to tell a version that is too old from other reasons to skip. */
export function mayAllBeNewer(upgrade: UpgradeRecord, rollout: Rollout, stateCounts: StateCounts): boolean {
  if (checkEnded(upgrade, rollout) || successStands(rollout) || !namesItsVersions(rollout.plans)) return false;
  const stages = stagesOf(upgrade.resource.spec).map(({ name }) => stateCounts.get(name) ?? {});
  const allSkipped = stages.every(
    (counts) => countClusters(counts) === countClusters(counts, ["skipped", "unmatched"]),
  );
  return allSkipped && stages.some(({ skipped }) => skipped);
}

function withoutClusters({ upgrade, rollout, stateCounts }: RolloutContext): RolloutStatus {
  if (successStands(rollout)) return { phase: "Succeeded" };
  // No cluster can join a `run` later.
  const phase = upgrade.recheck?.generation === upgrade.generation ? "Failed" : "Pending";
  const stage = [NO_STAGE, NOT_IMPORTED].find((each) => stateCounts.has(each));
  if (stage !== undefined) return { phase, culprit: { stage, standing: "skipped" } };
  return { phase, why: noClustersSelected(upgrade, rollout) };
}

/** Every stage has ended. That is no success unless some node was found to be done. */
function afterStages({ allNewer }: RolloutContext, stages: StageAssessment[]): RolloutStatus {
  const first = (standing: ClusterState): Culprit | undefined => {
    const stage = stages.find(({ counts }) => counts[standing]);
    return stage && { stage: stage.name, standing };
  };
  if (first("succeeded")) return { phase: "Succeeded" };
  if (first("unreachable")) return { phase: "Running", culprit: first("unreachable") };
  if (allNewer) return { phase: "Failed", why: everyNodeIsNewer(allNewer.message) };
  // Somebody has skipped them, or their channel is behind.
  if (first("skipped") && !first("failed")) return { phase: "Succeeded" };
  return { phase: "Failed", culprit: first("failed") ?? first("unmatched") };
}

function outlookOf(facts: RolloutContext, stages: StageAssessment[]): RolloutStatus {
  const { upgrade, rollout } = facts;
  if (isCatchingUp(upgrade, rollout)) {
    return { phase: rollout.phase === "Pending" ? "Pending" : "Running", why: upgrade.applying ? APPLYING : SORTING };
  }
  const culpritIn = ({ name, culprit }: StageAssessment): Culprit | undefined =>
    culprit && { stage: name, standing: culprit };
  const failed = stages.find(({ phase }) => phase === "Failed");
  if (failed) return { phase: "Failed", culprit: culpritIn(failed) };
  if (stages.every(({ size }) => size === 0)) return withoutClusters(facts);
  const open = stages.find(({ phase }) => phase !== "Succeeded");
  if (!open) return afterStages(facts, stages);
  const isOpen = ({ name, phase, size }: StageAssessment): boolean =>
    size > 0 && phase !== "Pending" && !checkApproval(upgrade, rollout, name);
  const begun = rollout.phase !== "Pending" || stages.some(isOpen);
  return { phase: begun ? "Running" : "Pending", why: open.why, culprit: culpritIn(open) };
}

function withHolds(facts: RolloutContext, outlook: RolloutStatus): RolloutStatus {
  const { upgrade, rollout } = facts;
  const end = checkEnded(upgrade, rollout);
  if (end) {
    const live = rollout.phase === "Pending" || rollout.phase === "Running" || rollout.phase === "Paused";
    if (!live) return { phase: rollout.phase, why: rollout.why };
    return { phase: end.reason === "Superseded" ? "Superseded" : "Aborted", why: end };
  }
  if (outlook.phase === "Failed" || outlook.phase === "Succeeded") return outlook;
  const hold = checkSuspended(upgrade, rollout);
  if (!hold) return outlook;
  return { phase: checkPaused(upgrade) ? "Paused" : outlook.phase, why: hold };
}

/** For a stage that was allowed to pass with no cluster at the target, so that nobody takes it for a canary. */
export function checkStageVerified(
  { name, size, counts, record }: StageAssessment,
  last: boolean,
): Condition | undefined {
  if (last || record.passedAt === undefined || record.proved || counts.succeeded) return undefined;
  const skipped = record.skipped ? ` It was skipped by ${record.skipped.by}.` : "";
  const message = `Stage ${name} ${size === 0 ? "has" : "verified"} no cluster, so it says nothing about this release.${skipped}`;
  return { reason: "NothingVerified", message };
}

function warningsOf({ rollout, stateCounts }: RolloutContext, stages: StageAssessment[]): string[] {
  const total = (standing: ClusterState): number =>
    stages.reduce((all, { counts }) => all + (counts[standing] ?? 0), 0);
  const about = (amount: number, text: string): string[] =>
    amount > 0 ? [`${count(amount, "cluster")} ${text}.`] : [];
  const unmatched = usesRecipes(rollout)
    ? "had nothing that a built-in recipe upgrades"
    : "had no node that a Plan selects";
  return [
    ...stages.flatMap((stage) => checkStageVerified(stage, stage === stages.at(-1))?.message ?? []),
    ...stages.flatMap(({ name, departures }) =>
      departures.length > 0 ? `${describeUnresolved(name, departures)}.` : [],
    ),
    ...about(countClusters(stateCounts.get(NO_STAGE) ?? {}), "matched no stage, and will not be upgraded"),
    ...about(countClusters(stateCounts.get(NOT_IMPORTED) ?? {}), "will take part once imported"),
    ...about(countClusters(stateCounts.get(LEFT) ?? {}), "left the rollout, by being relabelled or deleted"),
    ...(total("succeeded") + total("skipped") > 0 ? about(total("unmatched"), unmatched) : []),
    ...(stages.some(({ phase }) => phase === "Failed") ? [] : about(total("failed"), "failed, within maxFailures")),
  ];
}

/** Where a rollout stands. `advance-rollout` and `status` both go by this one answer. */
export function assess(facts: RolloutContext): Assessment {
  const stages = stagesIn(facts);
  const ended = stages.filter(({ record }) => record.doneAt !== undefined);
  return {
    ...withHolds(facts, outlookOf(facts, stages)),
    stages,
    deferred: ended.reduce((total, { counts }) => total + (counts.unreachable ?? 0), 0),
    warnings: warningsOf(facts, stages),
    requeueAt: earliest(...stages.map(({ requeueAt }) => requeueAt)),
  };
}

/** Before a rollout that has had no work yet keeps anybody waiting, it finds out whether it has any. */
export function needsSurvey({ worked, surveyed }: Rollout, { why }: Pick<Assessment, "why">): boolean {
  const waits = why?.reason === "Soaking" || why?.reason === "ApprovalNeeded" || why?.reason === "NothingVerified";
  return !worked && !surveyed && waits;
}

/** How many more clusters of a stage may start. */
export function freeSlots({ slots }: RolloutContext, stages: StageAssessment[], stage: StageAssessment): number {
  if (stage.record.waitsFor !== undefined) return 0;
  if (stages.some(({ counts, budgets }) => countClusters(counts, ["failed", "rechecking"]) > budgets.failures))
    return 0;
  // A slot of a stage that has been renamed since could belong to any.
  const held = [...slots].filter(([name]) => name === stage.name || !stages.some((other) => other.name === name));
  return Math.max(
    0,
    stage.budgets.concurrency -
      countClusters(stage.counts, ["ailing"]) -
      held.reduce((total, [, amount]) => total + amount, 0),
  );
}

/** How long a stage takes for as many clusters as it allows at once. Nothing, before any has been upgraded. */
function waveMs({ now, rollout }: RolloutContext, stages: StageAssessment[]): number | undefined {
  let [elapsed, waves, openedAt] = [0, 0, rollout.createdAt];
  for (const { counts, budgets, record } of stages) {
    const done = countClusters(counts, ["succeeded", "failed"]);
    if (done > 0) elapsed += Math.max(0, (record.doneAt ?? now) - Math.max(openedAt, record.approval?.at ?? 0));
    waves += Math.ceil(done / budgets.concurrency);
    if (record.passedAt === undefined) break;
    openedAt = record.passedAt;
  }
  return waves > 0 && rollout.worked ? elapsed / waves : undefined;
}

function standsStill({ counts, culprit }: StageAssessment): boolean {
  return (
    culprit !== undefined &&
    !counts.running &&
    countClusters(counts, ["ailing", "blocked", "unreachable", "halted"]) > 0
  );
}

/** It knows the soaks that are to come, but not how long an approval or a closed window will take. */
export function estimateEnd(facts: RolloutContext, stages: StageAssessment[]): number | undefined {
  const pace = waveMs(facts, stages);
  if (pace === undefined || stages.some(standsStill)) return undefined;
  const specified = stagesOf(facts.upgrade.resource.spec);
  let end = facts.now;
  for (const [index, { counts, budgets, record, size, soakedAt }] of stages.entries()) {
    if (record.passedAt !== undefined || size === 0) continue;
    // A cluster at work is, on average, half done.
    const waves =
      Math.ceil(countClusters(counts, UNFINISHED_STATES) / budgets.concurrency) - (counts.running ? 0.5 : 0);
    end = soakedAt === undefined ? end + waves * pace + durationMs(specified[index]?.soak) : Math.max(end, soakedAt);
  }
  return Math.round(end);
}
