// The state machine of one cluster in one rollout. No other file sets a ClusterRollout's `standing`.
//
//   waiting ─► looking ─► ready ─► running ─► succeeded
//
// That is the usual path. `advance-rollout` opens the stage (to `looking`) and grants the slot (to `running`), and
// `step-cluster` does the rest. A final state is not for ever: a request reopens it, to `looking` or `rechecking`.

import type { ClusterPhase } from "../model/phases.ts";
import { type Condition, isIntendedWait } from "../model/reasons.ts";
import type { WorkloadWaits } from "../model/records/baseline.ts";
import type { ClusterCondition, ClusterRollout, ClusterState, Verdict } from "../model/records/cluster-rollout.ts";
import type { NodeTask } from "../model/records/node-task.ts";
import { earliest, HOOKS_CHECK_MS, inCaseLost, nextDue, STALL_MS } from "./timing.ts";

// --- States

/** Every state, and the phase that users see for it. */
const PHASES: Record<ClusterState, ClusterPhase> = {
  /** Its stage is not open, so the cluster is not even read. */
  waiting: "Pending",
  /** It is being read and planned, to find out what it needs. */
  looking: "Pending",
  /** It had failed and is being planned again. Until then it counts as failed, so no other cluster replaces it. */
  rechecking: "Pending",
  /** A node can start as soon as the cluster has a slot. */
  ready: "Pending",
  /** It has a slot, and nodes are in progress or about to start. */
  running: "Running",
  /** Something that can clear is in the way, such as a window, a check or a PodDisruptionBudget. */
  blocked: "Blocked",
  /** It does not answer, and has no node in progress. */
  unreachable: "Blocked",
  /** It is unhealthy after a node's upgrade. The release may be the cause, so no other cluster replaces it. */
  ailing: "Blocked",
  /** It had started a node when its rollout was paused, aborted or failed. */
  halted: "Blocked",
  /** Every node is done, and the cluster is healthy. It is still checked while its stage soaks. */
  succeeded: "Succeeded",
  /** It waits for a person to retry or skip it, or for an edit to its Plans. */
  failed: "Failed",
  /** It takes no further part, or all of its nodes were skipped. */
  skipped: "Skipped",
  /** A `hold` keeps it on its version. Its stage goes on without it, and it is not read until the hold ends. */
  held: "Skipped",
  /** No Plan selects any of its nodes. */
  unmatched: "Skipped",
};

const STATES_WITHOUT_NODE_READS: ClusterState[] = [
  "waiting",
  "halted",
  "ready",
  "unreachable",
  "skipped",
  "held",
  "failed",
];

export function phaseOf(state: ClusterState): ClusterPhase {
  return PHASES[state];
}

export function isFailedOrBlocked(state: ClusterState): boolean {
  return PHASES[state] === "Failed" || PHASES[state] === "Blocked";
}

/** A `retry` or a `skip` of all failures takes such a cluster too. */
export function isBlockedByHook({ standing, why }: ClusterRollout): boolean {
  return standing === "blocked" && why?.reason === "HookFailed";
}

export function isFinal(state: ClusterState): boolean {
  return PHASES[state] === "Succeeded" || PHASES[state] === "Failed" || PHASES[state] === "Skipped";
}

/**
 * Stamps a condition that was found without reading the nodes, such as a closed window or a silent API server. The
 * stamp follows from the condition, so deciding the same again still writes nothing.
 */
export function observedOnCluster(why: ClusterCondition): ClusterCondition {
  return { ...why, observedOn: "cluster" };
}

/** If not, nothing updates the conditions that are stored on the cluster's tasks, and they may have long cleared. */
export function observesNodes({ standing, why }: ClusterRollout): boolean {
  return why?.observedOn !== "cluster" && !STATES_WITHOUT_NODE_READS.includes(standing);
}

interface NextState {
  state: ClusterState;
  why?: ClusterCondition;
  requeueAt?: number;
}

/** Sets the state with its reason and timer, and tracks how long the cluster has been blocked. */
function enter(record: ClusterRollout, { state, why, requeueAt }: NextState, now: number): ClusterRollout {
  const obstructed = phaseOf(state) === "Blocked" && why !== undefined && !isIntendedWait(why.reason);
  // Asking for a slot is not progress: it may end at the same obstacle.
  const undecided = state === "ready" || state === "looking" || (state === "running" && !why?.node);
  const blockedSince = obstructed ? (record.blockedSince ?? now) : undecided ? record.blockedSince : undefined;
  const stallAt = obstructed && !record.stallReported ? (blockedSince ?? now) + STALL_MS : undefined;
  const stalled = stallAt !== undefined && now >= stallAt;
  // An abort or a deletion wakes no cluster that only waits, and its hooks must hear of them.
  const hooksAt = record.maintenance && now + HOOKS_CHECK_MS;
  return {
    ...record,
    standing: state,
    why,
    expedited: mayBeExpedited({ standing: state }) ? record.expedited : undefined,
    since: state === record.standing && why?.reason === record.why?.reason ? record.since : now,
    blockedSince,
    stallReported: blockedSince === undefined ? undefined : record.stallReported || stalled || undefined,
    due: nextDue(record.due, earliest(requeueAt, stalled ? undefined : stallAt, hooksAt), now),
  };
}

// --- Transitions made from outside a reconcile. The caller also sends `step-cluster` a message.

/** Keeps the state, and sets a timer in case that message is lost. */
export function wake(record: ClusterRollout, now: number): ClusterRollout {
  return { ...record, due: Math.min(record.due ?? Infinity, inCaseLost(now)) };
}

function wakeAs(record: ClusterRollout, state: ClusterState, now: number): ClusterRollout {
  if (state === record.standing) return wake(record, now);
  const why = state === "rechecking" ? record.why : undefined;
  return enter(record, { state, why, requeueAt: inCaseLost(now) }, now);
}

/** A new record → `waiting`. */
export function joinRollout(
  place: Pick<ClusterRollout, "upgrade" | "cluster" | "fromRun" | "rollout" | "stage" | "look">,
  now: number,
): ClusterRollout {
  return { ...place, standing: "waiting", since: now, replan: true };
}

/** `waiting` → `rechecking`, for a failure from an earlier rollout, or from before the cluster left its stage. */
export function inheritFailure(record: ClusterRollout, why: ClusterCondition | undefined, now: number): ClusterRollout {
  return wakeAs({ ...record, why }, "rechecking", now);
}

/** `waiting`, `halted` → `looking`, once its stage is open. */
export function startLooking(record: ClusterRollout, now: number): ClusterRollout {
  return wakeAs(record, "looking", now);
}

/** `waiting` → `held`, so that a hold shows before the cluster's stage opens. */
export function holdCluster(record: ClusterRollout, why: Condition, until: number, now: number): ClusterRollout {
  return enter(record, toHeld(why, until), now);
}

/** `ready` → `running`. Also `waiting` → `running`, for a slot that is carried over from the rollout before. */
export function grantSlot(record: ClusterRollout, slot: ClusterRollout["slot"], now: number): ClusterRollout {
  return wakeAs({ ...record, slot }, "running", now);
}

/** Any state → `skipped`. A cluster with a slot keeps its state until its nodes in progress have ended. */
export function dropCluster(record: ClusterRollout, why: Condition, now: number): ClusterRollout {
  const dropped = { ...record, dropped: why };
  return record.slot
    ? wake(dropped, now)
    : enter(dropped, { state: "skipped", why, requeueAt: record.maintenance && now }, now);
}

// --- Transitions made by a reconcile

/** Keeps the state and its reason, with a timer in case no message comes. */
export function keepState(record: ClusterRollout, now: number, requeueAt?: number): ClusterRollout {
  const { standing: state, why } = record;
  return enter(record, { state, why, requeueAt: earliest(requeueAt, inCaseLost(now)) }, now);
}

/**
 * `waiting` → `looking`; other states are kept while `plan-cluster` works. A cluster whose last read failed with
 * `problem` → `blocked`, so that this shows at once and not only when planning has timed out too.
 */
export function startPlanning(
  record: ClusterRollout,
  problem: Condition | undefined,
  now: number,
  requeueAt?: number,
): ClusterRollout {
  const standing = record.standing === "waiting" ? "looking" : record.standing;
  const firstRead = standing === "looking" && !record.planned && !record.survey && record.retry === undefined;
  const why =
    problem && firstRead ? observedOnCluster({ reason: problem.reason, message: problem.message }) : undefined;
  const planning = why ? enter(record, { state: "blocked", why }, now) : { ...record, standing };
  return keepState(requestReplan(planning), now, requeueAt);
}

/** → `running`, or `blocked` if every node in progress is. The cluster repeats the reason of one of those nodes. */
export function runNodes(record: ClusterRollout, active: NodeTask[], now: number, requeueAt?: number): ClusterRollout {
  const task = active.find(({ blocked }) => blocked) ?? active[0];
  const state = active.length > 0 && active.every(({ blocked }) => blocked) ? "blocked" : "running";
  const why = task?.why && { ...task.why, node: task.node };
  // While they wait for a pause, a window or a freeze to end, the other nodes are not read.
  const suspended = state === "blocked" && why && isIntendedWait(why.reason);
  return enter(record, { state, why: suspended ? observedOnCluster(why) : why, requeueAt }, now);
}

/** → `blocked` with nodes in progress, when the cluster does not answer or its Lease cannot be taken. */
export function blockNodes(
  record: ClusterRollout,
  why: ClusterCondition | undefined,
  now: number,
  requeueAt?: number,
): ClusterRollout {
  return enter(record, { state: "blocked", why: why && observedOnCluster(why), requeueAt }, now);
}

/** → `running`, or `blocked` while the hook is failing. The cluster keeps its slot, and has passed every check. */
export function runHook(record: ClusterRollout, why: Condition, now: number, requeueAt?: number): ClusterRollout {
  const checked = { ...record, checkFailingSince: undefined, workloadWaits: undefined };
  const state = why.reason === "HookFailed" ? "blocked" : "running";
  return enter(checked, { state, why: observedOnCluster(why), requeueAt }, now);
}

/** `rechecking` → `failed`, for the same reason, when the cluster cannot be read. */
export function restoreFailure(record: ClusterRollout): ClusterRollout {
  return { ...cancelRetry(record), standing: "failed" };
}

/**
 * A transition that takes effect only once no node is in progress. The `to…` functions below make one, and
 * `becomeIdle` applies it.
 */
export interface Idle extends Readonly<NextState> {
  kind: "idle";
  /** The upgrade itself may be what blocks the cluster, so no other cluster gets its slot. */
  keepSlot?: boolean;
  /** These go into the record's fields of the same names. */
  checkFailingSince?: number;
  workloadWaits?: WorkloadWaits;
  failure?: Condition;
  /** Every workload was seen to be healthy after the last node. */
  verified?: boolean;
}

export function becomeIdle(record: ClusterRollout, idle: Idle, now: number): ClusterRollout {
  // What was known of a cluster before its hold may be a month old.
  const released = record.standing === "held" && idle.state !== "held";
  return enter(released ? requestReplan(record) : record, idle, now);
}

export function toReady(): Idle {
  return { kind: "idle", state: "ready" };
}

/** → `waiting`, or `halted` once a node has started. The reason is the rollout's, and is not stored here. */
export function toWaiting({ begun }: ClusterRollout): Idle {
  return { kind: "idle", state: begun ? "halted" : "waiting" };
}

export function toBlocked(why: ClusterCondition | undefined, requeueAt?: number): Idle {
  return { kind: "idle", state: "blocked", why, requeueAt };
}

export function toUnreachable(why: Condition, requeueAt: number): Idle {
  return { kind: "idle", state: "unreachable", why, requeueAt };
}

export function toAiling(why: ClusterCondition, requeueAt?: number): Idle {
  return { kind: "idle", state: "ailing", why, requeueAt };
}

/** For a node that is down or a check that fails: → `ailing`, or only `blocked` if nothing was upgraded here yet. */
export function toUnhealthy({ begun }: ClusterRollout, why: ClusterCondition, requeueAt: number): Idle {
  return begun ? toAiling(why, requeueAt) : toBlocked(why, requeueAt);
}

export function toSucceeded(requeueAt?: number): Idle {
  return { kind: "idle", state: "succeeded", requeueAt };
}

export function toFailed(why: ClusterCondition): Idle {
  return { kind: "idle", state: "failed", why };
}

export function toSkipped(why: Condition): Idle {
  return { kind: "idle", state: "skipped", why };
}

export function toHeld(why: Condition, until: number | undefined): Idle {
  return { kind: "idle", state: "held", why, requeueAt: until };
}

/** → the state that planning has found: `skipped`, `unmatched`, `failed` or `blocked`. */
export function toVerdict({ standing, why }: Verdict, requeueAt?: number): Idle {
  return { kind: "idle", state: standing, why, requeueAt };
}

export function toSameState({ standing }: ClusterRollout, why?: ClusterCondition, requeueAt?: number): Idle {
  return { kind: "idle", state: standing, why, requeueAt };
}

// --- Requests: `replan`, `survey` and `retry`. They say what is still to be done, and planning clears them.

export function requestReplan(record: ClusterRollout): ClusterRollout {
  return { ...record, replan: true };
}

export function cancelReplan(record: ClusterRollout): ClusterRollout {
  return { ...record, replan: false, planLostAt: undefined };
}

/** Requests a new plan. Until it is made, `failed` → `rechecking`, and any other final state → `looking`. */
function reopen(record: ClusterRollout, now: number): ClusterRollout {
  const { standing } = record;
  if (standing === "held") return wake(requestReplan(record), now);
  const state = standing === "failed" ? "rechecking" : isFinal(standing) ? "looking" : standing;
  return wakeAs(requestReplan(record), state, now);
}

/** After an edit, and before its stage passes. A finished cluster has to earn its result again. */
export function requestRecheck(record: ClusterRollout, now: number): ClusterRollout {
  if (record.dropped) return record;
  return isFinal(record.standing) ? reopen(record, now) : requestReplan(record);
}

/** `waiting` → `looking` before its stage is open, to find out whether it has anything to do. */
export function requestSurvey(record: ClusterRollout, now: number): ClusterRollout {
  return startLooking({ ...requestReplan(record), survey: true }, now);
}

/** `looking` → `waiting`, when the survey found work or could not tell. */
export function returnFromSurvey(record: ClusterRollout, now: number): ClusterRollout {
  return enter({ ...record, survey: undefined }, { state: "waiting" }, now);
}

/** For one node, or all of them. It also undoes a skip. */
export function requestRetry(record: ClusterRollout, node: string | undefined, now: number): ClusterRollout {
  const earlier = record.retry ?? [];
  const retry = node === undefined || earlier === "all" ? "all" : [...new Set([...earlier, node])];
  const skippedNodes = node === undefined ? undefined : record.skippedNodes?.filter((other) => other !== node);
  const dropped = record.dropped?.reason === "SkippedByUser" ? undefined : record.dropped;
  const hook = record.maintenance?.current;
  const restarts = hook?.failed || hook?.hook.http;
  const maintenance =
    record.maintenance && restarts ? { ...record.maintenance, current: undefined } : record.maintenance;
  return reopen({ ...record, retry, skippedNodes, dropped, maintenance, checkFailingSince: undefined }, now);
}

/** After a new failure. A retry covers only what had failed when it was given. */
export function cancelRetry(record: ClusterRollout): ClusterRollout {
  return { ...record, retry: undefined };
}

/** It has work left, or may have after a retry or a hold. */
export function mayBeExpedited({ standing }: Pick<ClusterRollout, "standing">): boolean {
  return !isFinal(standing) || standing === "failed" || standing === "held";
}

/** A later command leaves the calendar lifted for as long as an earlier one has asked. */
export function requestExpedite(
  record: ClusterRollout,
  ignoresCalendarUntil: number | undefined,
  now: number,
): ClusterRollout {
  const expedited = { ignoresCalendarUntil: ignoresCalendarUntil ?? record.expedited?.ignoresCalendarUntil };
  return wake({ ...record, expedited }, now);
}

export function requestNodeSkip(record: ClusterRollout, node: string, now: number): ClusterRollout {
  if (record.dropped) return record;
  return reopen({ ...record, skippedNodes: [...new Set([...(record.skippedNodes ?? []), node])] }, now);
}
