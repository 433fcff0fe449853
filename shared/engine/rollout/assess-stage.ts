import type { StagePhase } from "../../model/phases.ts";
import type { Condition } from "../../model/reasons.ts";
import type { ClusterState } from "../../model/records/cluster-rollout.ts";
import type { Rollout, StageRecord, UnresolvedFailure } from "../../model/records/rollout.ts";
import type { Stage } from "../../model/upgrade.ts";
import { durationMs } from "../../time/duration.ts";
import { nothingVerified, soaking, unresolvedFailure } from "../conditions/rollout.ts";
import { formatSelector } from "../selectors.ts";
import { type Budgets, budgetsOf } from "../strategy.ts";
import { unresolvedFailuresOf } from "./assignment.ts";

export type Counts = Partial<Record<ClusterState, number>>;

/** The states of clusters with work left, the worst first. */
export const UNFINISHED_STATES: ClusterState[] = [
  "ailing",
  "blocked",
  "running",
  "halted",
  "ready",
  "rechecking",
  "looking",
  "waiting",
];
/** A cluster in one of these restarts its stage's soak. One that is only being checked does not. */
const UPGRADING_STATES: ClusterState[] = ["ailing", "blocked", "running", "halted", "ready"];

export function countClusters(counts: Counts, states?: ClusterState[]): number {
  const amounts = states ? states.map((state) => counts[state] ?? 0) : Object.values(counts);
  return amounts.reduce((total, amount) => total + amount, 0);
}

interface StageContext {
  now: number;
  rollout: Rollout;
  stage: Stage;
  counts: Counts;
  record: StageRecord;
  /** Why it is not this stage's turn: an earlier stage, or an approval. */
  gate?: Condition;
  /** Clusters are being sorted, or the rollout has ended, so the counts cannot pass the stage. */
  unsettled: boolean;
  /** No cluster in the whole rollout had anything to do, so there is nothing to soak. */
  nothingToDo: boolean;
  /** A later stage has clusters that are not done. */
  workAhead: boolean;
  /** A later stage has a cluster that only waits for a slot. */
  readyAhead: boolean;
  /** A later stage has granted a slot. */
  startedAhead: boolean;
}

export interface StageAssessment {
  name: string;
  phase: StagePhase;
  size: number;
  counts: Counts;
  budgets: Budgets;
  unresolved: UnresolvedFailure[];
  /** Later stages wait until one of its clusters is healthy at the target. */
  required: boolean;
  record: StageRecord;
  /** The stage's own reason to wait. */
  why?: Condition;
  /** Or else the state of the clusters that it waits for, or that made it fail. */
  culprit?: ClusterState;
  requeueAt?: number;
  soakEndsAt?: number;
  /** Its soak time is up. It passes once every cluster has been checked again. */
  needsFinalCheck?: boolean;
  /** An earlier stage whose clusters must be checked again now, before this one starts. */
  recheck?: string;
}

type StageSummary = Omit<StageAssessment, "phase">;

/** A stage fails, waits for its turn, waits for its clusters, soaks, or has passed. They are tested in that order. */
export function assessStage(context: StageContext): StageAssessment {
  const { counts, gate, unsettled, workAhead } = context;
  const summary = summarise(context);
  const { size, budgets, unresolved } = summary;
  const failures = (counts.failed ?? 0) + unresolved.filter(({ failed }) => failed).length;
  if (counts.failed && failures > budgets.failures) return { ...summary, phase: "Failed", culprit: "failed" };

  const tooManyUnreachable = !summary.record.skipped && (counts.unreachable ?? 0) > budgets.unreachable;
  const culprit = UNFINISHED_STATES.find((state) => counts[state]) ?? (tooManyUnreachable ? "unreachable" : undefined);
  const record = mustRevokePass(context, summary, culprit)
    ? { ...summary.record, passedAt: undefined, proved: undefined }
    : summary.record;
  const stage = { ...summary, record };
  const passed = record.passedAt !== undefined;
  const upgrading = countClusters(counts, UPGRADING_STATES) > 0;

  // Approval is asked for only if it holds something back. A cluster that is being checked may turn out to be done.
  const blocksLaterStages = size > 0 && !passed && !culprit && workAhead;
  const approvalMatters = tooManyUnreachable || upgrading || counts.waiting || blocksLaterStages;
  if (gate && (gate.reason === "WaitingForStage" ? culprit !== undefined || !passed : approvalMatters)) {
    const finishing = gate.reason === "ApprovalNeeded" && countClusters(counts, ["running", "ailing", "blocked"]) > 0;
    return { ...stage, phase: finishing ? "Running" : "Pending", why: gate };
  }
  if (culprit) {
    const clustersReplaced = counts.waiting && !counts.succeeded;
    const restartsSoak = !passed && (upgrading || tooManyUnreachable || clustersReplaced);
    const doneAt = restartsSoak ? undefined : record.doneAt;
    return { ...stage, phase: "Running", culprit, record: { ...record, doneAt } };
  }
  if (passed) return { ...stage, phase: "Succeeded" };
  return unsettled ? { ...stage, phase: "Pending" } : assessSoak(context, stage);
}

function summarise({ rollout, stage, counts, record }: StageContext): StageSummary {
  const size = countClusters(counts);
  const unresolved = unresolvedFailuresOf(rollout, stage.name);
  // `skip --stage` was for a stage that had verified nothing. It lapses if a cluster succeeds before the stage passes.
  const skipped = counts.succeeded && record.passedAt === undefined ? undefined : record.skipped;
  const budgets = budgetsOf(stage, size + unresolved.length);
  const required = !skipped && needsEvidence(stage, size, rollout.scope !== undefined);
  return { name: stage.name, size, counts, unresolved, record: { ...record, skipped }, budgets, required };
}

/** Until a later stage has started, a pass is revoked if its evidence is gone. */
function mustRevokePass(context: StageContext, stage: StageSummary, culprit: ClusterState | undefined): boolean {
  const { rollout, record, counts, unsettled, workAhead, readyAhead, startedAhead } = context;
  if (record.passedAt === undefined || unsettled || startedAhead) return false;
  // It passed without a cluster. Its first one has joined since, and must soak.
  if (!record.proved && !record.skipped && countClusters(counts, UPGRADING_STATES) > 0) return true;
  // A cluster that joins a finished rollout may have nothing to do, so wait until it is ready.
  const reliedOn = readyAhead || (workAhead && !rollout.succeededOnce);
  return reliedOn && !(culprit && record.proved) && checkEvidence(context, stage) !== undefined;
}

/** For a stage with no work left. */
function assessSoak(context: StageContext, stage: StageSummary): StageAssessment {
  const { counts, nothingToDo, workAhead, now } = context;
  const { record } = stage;
  const verified = Boolean(counts.succeeded);
  const doneAt = record.doneAt ?? now;
  const fullSoakEndsAt = doneAt + (nothingToDo ? 0 : durationMs(context.stage.soak));
  const soakEndsAt = verified ? fullSoakEndsAt : Math.min(fullSoakEndsAt, record.soakUntil ?? doneAt);
  const soaks = soakEndsAt > doneAt;
  const done: StageRecord = { ...record, doneAt, soakUntil: soaks ? soakEndsAt : undefined };

  const why = workAhead ? checkEvidence(context, stage) : undefined;
  if (why) {
    // The next cluster to reach the target soaks in full. Unreachable clusters within the budget do not restart it.
    const kept = verified ? done : counts.unreachable ? record : { ...record, doneAt: undefined };
    return { ...stage, phase: stage.size > 0 ? "Running" : "Pending", why, record: kept };
  }
  // Elapsed time alone proves nothing: fleetroll may have been down, or a check may be hanging.
  if (!soaks || (record.lastLookAt ?? 0) >= soakEndsAt) {
    // No stage of a rollback relies on another.
    const proved = verified || context.rollout.rollback !== undefined;
    return { ...stage, phase: "Succeeded", record: { ...done, passedAt: now, proved } };
  }
  const needsFinalCheck = now >= soakEndsAt;
  const timing = { soakEndsAt, needsFinalCheck, requeueAt: needsFinalCheck ? undefined : soakEndsAt };
  return { ...stage, ...timing, phase: "Running", why: soaking(stage.name, soakEndsAt), record: done };
}

/** Whether a stage must verify a cluster. A `run` that names none of its clusters has chosen to leave it out. */
export function needsEvidence(stage: Stage, size: number, clustersAreNamed: boolean): boolean {
  return !stage.optional && !(clustersAreNamed && size === 0);
}

const OUTCOME_WORDS: [ClusterState, string][] = [
  ["failed", "failed"],
  ["unreachable", "unreachable"],
  ["held", "held"],
  ["skipped", "skipped"],
  ["unmatched", "with no node to upgrade"],
];

/** Why later stages cannot rely on this one. */
function checkEvidence(
  { rollout: { upgrade }, stage }: StageContext,
  { counts, budgets, unresolved, required }: StageSummary,
): Condition | undefined {
  if (required && !counts.succeeded) {
    const outcomes = OUTCOME_WORDS.flatMap(([state, words]) => (counts[state] ? `${counts[state]} ${words}` : []));
    const selector = stage.clusters && formatSelector(stage.clusters);
    return nothingVerified({ upgrade, stage: stage.name, selector, outcomes, unresolved });
  }
  const overBudget = unresolved.length > 0 && unresolved.length + (counts.failed ?? 0) > budgets.failures;
  return overBudget ? unresolvedFailure(upgrade, stage.name, unresolved) : undefined;
}
