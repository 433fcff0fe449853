import type { StagePhase } from "../../model/phases.ts";
import type { Condition } from "../../model/reasons.ts";
import type { ClusterState } from "../../model/records/cluster-rollout.ts";
import type { Rollout, StageRecord, UnresolvedFailure } from "../../model/records/rollout.ts";
import type { Stage } from "../../model/upgrade.ts";
import { isoTime } from "../../time/clock.ts";
import { durationMs } from "../../time/duration.ts";
import { formatSelector } from "../selectors.ts";
import { type Budgets, budgetsOf } from "../strategy.ts";
import { describeUnresolved, unresolvedFailure, unresolvedFailuresOf } from "./assignment.ts";

export type Counts = Partial<Record<ClusterState, number>>;

/** Clusters with work left, those held up first. */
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
/** A cluster that is only being looked at does not start a soak over. */
const AT_WORK: ClusterState[] = ["ailing", "blocked", "running", "halted", "ready"];

export interface StageAssessment {
  name: string;
  phase: StagePhase;
  size: number;
  counts: Counts;
  budgets: Budgets;
  departures: UnresolvedFailure[];
  /** Later stages wait until one of its clusters is healthy at the target. */
  required: boolean;
  record: StageRecord;
  /** The stage's own reason to wait. */
  why?: Condition;
  /** Or the kind of cluster that it waits for, or failed by. */
  culprit?: ClusterState;
  requeueAt?: number;
  /** While it soaks. */
  soakedAt?: number;
  /** Its soak has run out, and ends once every cluster has been asked again. */
  needsLastLook?: boolean;
  /** The stage whose clusters are to be checked again now, for this one to open. */
  recheck?: string;
}

export function countClusters(counts: Counts, standings?: ClusterState[]): number {
  const amounts = standings ? standings.map((standing) => counts[standing] ?? 0) : Object.values(counts);
  return amounts.reduce((total, amount) => total + amount, 0);
}

export interface StageFacts {
  rollout: Rollout;
  stage: Stage;
  counts: Counts;
  record: StageRecord;
  /** The counts are those of a moment in which clusters are being sorted, so nothing is concluded from them. */
  unsettled: boolean;
  /** No cluster of the whole rollout had anything to do, so there is nothing to soak. */
  needless: boolean;
  /** A later stage has clusters that are not done. */
  workAhead: boolean;
  /** A later stage has a cluster that only waits for a slot. */
  readyAhead: boolean;
  /** A later stage has given a slot. */
  openAhead: boolean;
  /** Why its turn has not come. */
  turn?: Condition;
  now: number;
}

type Basics = Omit<StageAssessment, "phase">;

const FATES: [ClusterState, string][] = [
  ["failed", "failed"],
  ["unreachable", "unreachable"],
  ["skipped", "skipped"],
  ["unmatched", "with no node to upgrade"],
];

/** Why later stages cannot rely on this one, once it has no work left. */
function lackOf(
  { rollout, stage }: StageFacts,
  { counts, budgets, departures, required }: Basics,
): Condition | undefined {
  if (required && !counts.succeeded) {
    const fates = FATES.flatMap(([standing, fate]) => (counts[standing] ? `${counts[standing]} ${fate}` : []));
    const { reason, message } = nothingVerified(rollout.upgrade, stage, fates.join(", "));
    return {
      reason,
      message: departures.length > 0 ? `${describeUnresolved(stage.name, departures)}. ${message}` : message,
    };
  }
  const overBudget = departures.length > 0 && departures.length + countClusters(counts, ["failed"]) > budgets.failures;
  return overBudget ? unresolvedFailure(rollout.upgrade, stage.name, departures) : undefined;
}

/** A pass that no later stage has acted on yet is taken back if it no longer rests on anything. */
function isPassVoid(facts: StageFacts, state: Basics, culprit: ClusterState | undefined): boolean {
  const { rollout, record, counts, unsettled, workAhead, readyAhead, openAhead } = facts;
  if (record.passedAt === undefined || unsettled || openAhead) return false;
  // Its first cluster has turned up since, and is to soak.
  if (!record.proved && !record.skipped && countClusters(counts, AT_WORK) > 0) return true;
  // A cluster that joins a finished rollout may have nothing to do.
  const needed = readyAhead || (workAhead && !rollout.succeededOnce);
  return needed && !(culprit && record.proved) && lackOf(facts, state) !== undefined;
}

function soaking(facts: StageFacts, state: Basics): StageAssessment {
  const { stage, counts, needless, workAhead, now } = facts;
  const { record } = state;
  const verified = Boolean(counts.succeeded);
  const doneAt = record.doneAt ?? now;
  const fullSoak = doneAt + (needless ? 0 : durationMs(stage.soak));
  const soakedAt = verified ? fullSoak : Math.min(fullSoak, record.soakUntil ?? doneAt);
  const soaks = soakedAt > doneAt;
  const done: StageRecord = { ...record, doneAt, soakUntil: soaks ? soakedAt : undefined };

  const lack = workAhead ? lackOf(facts, state) : undefined;
  if (lack) {
    // The next cluster to reach the target soaks in full. Silence within the budget does not start a soak over.
    const kept = verified ? done : counts.unreachable ? record : { ...record, doneAt: undefined };
    return { ...state, phase: state.size > 0 ? "Running" : "Pending", why: lack, record: kept };
  }
  // The clock alone proves nothing: fleetroll may have been down, or a check may be hanging.
  if (!soaks || (record.lastLookAt ?? 0) >= soakedAt) {
    return { ...state, phase: "Succeeded", record: { ...done, passedAt: now, proved: verified } };
  }
  const why: Condition = { reason: "Soaking", message: `Stage ${stage.name} soaks until ${isoTime(soakedAt)}.` };
  const needsLastLook = now >= soakedAt;
  return {
    ...state,
    phase: "Running",
    why,
    requeueAt: needsLastLook ? undefined : soakedAt,
    soakedAt,
    needsLastLook,
    record: done,
  };
}

function basicsOf({ rollout, stage, counts, record }: StageFacts): Basics {
  const size = countClusters(counts);
  const departures = unresolvedFailuresOf(rollout, stage.name);
  // `skip --stage` was given for a stage that had verified nothing.
  const skipped = counts.succeeded && record.passedAt === undefined ? undefined : record.skipped;
  return {
    ...{ name: stage.name, size, counts, departures, record: { ...record, skipped } },
    budgets: budgetsOf(stage, size + departures.length),
    required: !skipped && needsEvidence(stage, size, rollout.scope !== undefined),
  };
}

export function assessStage(facts: StageFacts): StageAssessment {
  const { counts, turn, unsettled, workAhead } = facts;
  const basics = basicsOf(facts);
  const { size, budgets, departures } = basics;
  const failures = countClusters(counts, ["failed"]) + departures.filter(({ failed }) => failed).length;
  if (counts.failed && failures > budgets.failures) return { ...basics, phase: "Failed", culprit: "failed" };

  const tooManyAway = !basics.record.skipped && countClusters(counts, ["unreachable"]) > budgets.unreachable;
  const culprit = UNFINISHED_STATES.find((standing) => counts[standing]) ?? (tooManyAway ? "unreachable" : undefined);
  const record = isPassVoid(facts, basics, culprit)
    ? { ...basics.record, passedAt: undefined, proved: undefined }
    : basics.record;
  const state = { ...basics, record };
  const passed = record.passedAt !== undefined;
  // Nobody is asked to approve a stage that holds nothing back, and a cluster that is being looked at may be done.
  const guardsLaterStages = size > 0 && !passed && !culprit && workAhead;
  const awaited = tooManyAway || countClusters(counts, [...AT_WORK, "waiting"]) > 0 || guardsLaterStages;
  const waitsItsTurn = turn && (turn.reason === "WaitingForStage" ? culprit !== undefined || !passed : awaited);
  if (waitsItsTurn) {
    const finishing = countClusters(counts, ["running", "ailing", "blocked"]) > 0 && turn.reason === "ApprovalNeeded";
    return { ...state, phase: finishing ? "Running" : "Pending", why: turn };
  }
  if (culprit) {
    const replaced = counts.waiting && !counts.succeeded;
    const doneAt =
      passed || (countClusters(counts, AT_WORK) === 0 && !tooManyAway && !replaced) ? record.doneAt : undefined;
    return { ...state, phase: "Running", culprit, record: { ...record, doneAt } };
  }
  if (passed) return { ...state, phase: "Succeeded" };
  return unsettled ? { ...state, phase: "Pending" } : soaking(facts, state);
}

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
