import type { RolloutPhase } from "../../model/phases.ts";
import type { Condition } from "../../model/reasons.ts";
import { type ClusterState, LEFT, NO_STAGE, NOT_IMPORTED } from "../../model/records/cluster-rollout.ts";
import { type Rollout, type StageRecord, type StateCounts, usesRecipes } from "../../model/records/rollout.ts";
import type { UpgradeRecord } from "../../model/records/upgrade-record.ts";
import { count, listOf } from "../../text/wording.ts";
import { formatSelector } from "../selectors.ts";
import { stagesOf } from "../strategy.ts";
import { earliest } from "../timing.ts";
import { assessStage, OPEN, type StageState, sum } from "./assess-stage.ts";
import { describeDepartures } from "./departures.ts";
import { everyNodeIsNewer, namesItsVersions } from "./evidence.ts";
import { assessOpening } from "./opening.ts";
import { approvalOf, endOf, holdOf, isCatchingUp, pauseOf, turnOf } from "./stage-gate.ts";

export interface RolloutFacts {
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
  stages: StageState[];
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

function stagesIn(facts: RolloutFacts): StageState[] {
  const { now, upgrade, rollout, stateCounts } = facts;
  const specified = stagesOf(upgrade.resource.spec);
  const empty = specified.every(({ name }) => !stateCounts.has(name));
  const unsettled = empty || isCatchingUp(upgrade, rollout) || endOf(upgrade, rollout) !== undefined;
  const unfinished = specified.map(
    ({ name }) => sum(stateCounts.get(name) ?? {}, [...OPEN, "unreachable", "failed"]) > 0,
  );
  const needless = !rollout.worked && !unfinished.includes(true);
  const recordOf = (name: string): StageRecord => rollout.stages.find((each) => each.name === name) ?? { name };
  const states: StageState[] = [];
  for (const [index, stage] of specified.entries()) {
    const record = recordOf(stage.name);
    const turn = turnOf(upgrade, { ...rollout, stages: [...states.map((state) => state.record), record] }, stage.name);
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
  if (endOf(upgrade, rollout) || successStands(rollout) || !namesItsVersions(rollout.plans)) return false;
  const stages = stagesOf(upgrade.resource.spec).map(({ name }) => stateCounts.get(name) ?? {});
  const allSkipped = stages.every((counts) => sum(counts) === sum(counts, ["skipped", "unmatched"]));
  return allSkipped && stages.some(({ skipped }) => skipped);
}

function withoutClusters({ upgrade, rollout, stateCounts }: RolloutFacts): RolloutStatus {
  if (successStands(rollout)) return { phase: "Succeeded" };
  // No cluster can join a `run` later.
  const phase = upgrade.recheck?.generation === upgrade.generation ? "Failed" : "Pending";
  const stage = [NO_STAGE, NOT_IMPORTED].find((each) => stateCounts.has(each));
  if (stage !== undefined) return { phase, culprit: { stage, standing: "skipped" } };
  return { phase, why: noClustersSelected(upgrade, rollout) };
}

/** Every stage has ended. That is no success unless some node was found to be done. */
function afterStages({ allNewer }: RolloutFacts, stages: StageState[]): RolloutStatus {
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

function outlookOf(facts: RolloutFacts, stages: StageState[]): RolloutStatus {
  const { upgrade, rollout } = facts;
  if (isCatchingUp(upgrade, rollout)) {
    return { phase: rollout.phase === "Pending" ? "Pending" : "Running", why: upgrade.applying ? APPLYING : SORTING };
  }
  const culpritIn = ({ name, culprit }: StageState): Culprit | undefined =>
    culprit && { stage: name, standing: culprit };
  const failed = stages.find(({ phase }) => phase === "Failed");
  if (failed) return { phase: "Failed", culprit: culpritIn(failed) };
  if (stages.every(({ size }) => size === 0)) return withoutClusters(facts);
  const open = stages.find(({ phase }) => phase !== "Succeeded");
  if (!open) return afterStages(facts, stages);
  const isOpen = ({ name, phase, size }: StageState): boolean =>
    size > 0 && phase !== "Pending" && !approvalOf(upgrade, rollout, name);
  const begun = rollout.phase !== "Pending" || stages.some(isOpen);
  return { phase: begun ? "Running" : "Pending", why: open.why, culprit: culpritIn(open) };
}

function withHolds(facts: RolloutFacts, outlook: RolloutStatus): RolloutStatus {
  const { upgrade, rollout } = facts;
  const end = endOf(upgrade, rollout);
  if (end) {
    const live = rollout.phase === "Pending" || rollout.phase === "Running" || rollout.phase === "Paused";
    if (!live) return { phase: rollout.phase, why: rollout.why };
    return { phase: end.reason === "Superseded" ? "Superseded" : "Aborted", why: end };
  }
  if (outlook.phase === "Failed" || outlook.phase === "Succeeded") return outlook;
  const hold = holdOf(upgrade, rollout);
  if (!hold) return outlook;
  return { phase: pauseOf(upgrade) ? "Paused" : outlook.phase, why: hold };
}

/** For a stage that was allowed to pass with no cluster at the target, so that nobody takes it for a canary. */
export function provedNothing({ name, size, counts, record }: StageState, last: boolean): Condition | undefined {
  if (last || record.passedAt === undefined || record.proved || counts.succeeded) return undefined;
  const skipped = record.skipped ? ` It was skipped by ${record.skipped.by}.` : "";
  const message = `Stage ${name} ${size === 0 ? "has" : "verified"} no cluster, so it says nothing about this release.${skipped}`;
  return { reason: "NothingVerified", message };
}

function warningsOf({ rollout, stateCounts }: RolloutFacts, stages: StageState[]): string[] {
  const total = (standing: ClusterState): number =>
    stages.reduce((all, { counts }) => all + (counts[standing] ?? 0), 0);
  const about = (amount: number, text: string): string[] =>
    amount > 0 ? [`${count(amount, "cluster")} ${text}.`] : [];
  const unmatched = usesRecipes(rollout)
    ? "had nothing that a built-in recipe upgrades"
    : "had no node that a Plan selects";
  return [
    ...stages.flatMap((stage) => provedNothing(stage, stage === stages.at(-1))?.message ?? []),
    ...stages.flatMap(({ name, departures }) =>
      departures.length > 0 ? `${describeDepartures(name, departures)}.` : [],
    ),
    ...about(sum(stateCounts.get(NO_STAGE) ?? {}), "matched no stage, and will not be upgraded"),
    ...about(sum(stateCounts.get(NOT_IMPORTED) ?? {}), "will take part once imported"),
    ...about(sum(stateCounts.get(LEFT) ?? {}), "left the rollout, by being relabelled or deleted"),
    ...(total("succeeded") + total("skipped") > 0 ? about(total("unmatched"), unmatched) : []),
    ...(stages.some(({ phase }) => phase === "Failed") ? [] : about(total("failed"), "failed, within maxFailures")),
  ];
}

/** Where a rollout stands. `advance-rollout` and `status` both go by this one answer. */
export function assess(facts: RolloutFacts): Assessment {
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
export function freeSlots({ slots }: RolloutFacts, stages: StageState[], stage: StageState): number {
  if (stage.record.waitsFor !== undefined) return 0;
  if (stages.some(({ counts, budgets }) => sum(counts, ["failed", "rechecking"]) > budgets.failures)) return 0;
  // A slot of a stage that has been renamed since could belong to any.
  const held = [...slots].filter(([name]) => name === stage.name || !stages.some((other) => other.name === name));
  return Math.max(
    0,
    stage.budgets.concurrency - sum(stage.counts, ["ailing"]) - held.reduce((total, [, amount]) => total + amount, 0),
  );
}
