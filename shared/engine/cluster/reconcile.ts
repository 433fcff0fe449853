// One reconcile of one cluster. It reads, and returns what to write and which actions to send; it does neither itself.

import type { ClusterRollout } from "../../model/records/cluster-rollout.ts";
import { type ActiveTask, isActive, type TaskChange } from "../../model/records/node-task.ts";
import { plansDigest } from "../../model/records/rollout.ts";
import { SECOND } from "../../time/clock.ts";
import type { Idle } from "../cluster-state.ts";
import * as state from "../cluster-state.ts";
import type { ActionBatch, Decision, PlannedAction, ReconcileContext } from "../context.ts";
import type { Gate } from "../gate.ts";
import { recordVerifiedNodes } from "../health/cluster-health.ts";
import { hookInProgress } from "../hooks.ts";
import type { NodeDecision } from "../node/actions.ts";
import { stepNode } from "../node/steps.ts";
import { whyRefused } from "../refusals.ts";
import { backOff, backOffBlocked, earliest, inCaseLost, nextDue } from "../timing.ts";
import { clusterGate, nodeGate } from "./gate.ts";
import {
  awaitDeletion,
  checkLease,
  type HeldLease,
  isReleasing,
  type LeaseStatus,
  releaseLease,
  renewAt,
  sendBy,
  takeBy,
  takeOverNodes,
} from "./lease.ts";
import { decideNextStep } from "./next-step.ts";
import type { NextStep } from "./start-nodes.ts";
import { addUpgradedServers } from "./upgraded-servers.ts";

const MAX_EARLIER_PHASES = 10;
const ROUND_TRIPS_PER_PLAN = 12;

/** Throws a `ClusterError` if the cluster does not answer. The caller then turns to `reconcileUnreachable`. */
export async function reconcileCluster(loaded: ReconcileContext): Promise<Decision> {
  const gate = clusterGate(loaded);
  if (isReleasing(loaded.clusterRollout)) return await finishRelease(loaded, gate);
  const mayAct =
    loaded.active.length > 0 || hookInProgress(loaded.clusterRollout) !== undefined || gate.kind === "open";
  const wasSilent = loaded.clusterRollout.unreachableSince !== undefined;
  const reached = mayAct && wasSilent ? await confirmReachable(loaded) : loaded;
  if (!mayAct || !reached.clusterRollout.slot) return await stepBetweenNodes(reached, gate);

  const status = await checkLease(reached);
  if (status.kind !== "held") return await waitForLease(reached, status);
  const { lease } = status;
  const context = { ...reached, clusterRollout: { ...reached.clusterRollout, lease } };

  if (lease.token !== reached.clusterRollout.lease?.token) {
    const changes = await takeOverNodes(context);
    return decision(state.requestReplan(state.keepState(context.clusterRollout, context.now, renewAt(lease))), changes);
  }
  if (context.active.length > 0) return await stepActiveNodes(context, gate, lease);
  return await stepBetweenNodes(context, gate, lease);
}

async function confirmReachable(context: ReconcileContext): Promise<ReconcileContext> {
  await context.reader.read({ kind: "identity" });
  const clusterRollout = { ...context.clusterRollout, unreachableSince: undefined, reachableSince: context.now };
  return { ...context, clusterRollout };
}

/** Without the Lease nothing is done, not even to nodes in progress: whoever holds it has taken them over. */
async function waitForLease(
  context: ReconcileContext,
  status: Exclude<LeaseStatus, { kind: "held" }>,
): Promise<Decision> {
  const { clusterRollout, now } = context;
  const { refusal, lease = { token: "", validUntil: 0 } } = clusterRollout;
  const refused = refusal?.action === "putLease" && now < refusal.retryAt ? refusal : undefined;
  if (status.kind === "take" && !refused) {
    return decision({ ...state.keepState(clusterRollout, now), lease }, [], [clusterBatch(context, [status.action])]);
  }
  const why = status.kind === "other" ? status.why : refused && whyRefused(refused);
  const requeueAt = refused?.retryAt ?? backOffBlocked(context, SECOND, 10 * SECOND);
  if (context.active.length === 0) return await goIdle(context, state.toBlocked(why, requeueAt));
  return decision(state.blockNodes(clusterRollout, why, now, requeueAt));
}

/** Moves each node in progress on, and starts more if the Plan's concurrency allows. */
async function stepActiveNodes(context: ReconcileContext, gate: Gate, lease: HeldLease): Promise<Decision> {
  const { active, now } = context;
  const results = await stepNodes(context, active, gate, lease);
  const batches = results.flatMap(({ batch }) => batch ?? []);
  const tasks = results.map(({ task }) => task);
  const record = applyNodeResults(context, results);
  const stepped = { ...context, clusterRollout: record, active: tasks.filter(isActive) };

  // What another end than success means for the others is decided in the next reconcile, once it is stored.
  const endedBadly = tasks.some(({ run, phase }) => !run && phase !== "Succeeded");
  // Through an agent each read is a round trip, during which the actions could expire.
  const urgent = context.cluster.agent !== undefined && batches.length > 0;
  const next: NextStep = endedBadly || urgent ? { kind: "wait" } : await decideNextStep(stepped, gate);

  if (next.kind === "act") batches.push(clusterBatch(context, next.actions, lease));
  const start = await takeFirstSteps(stepped, next.kind === "change" ? next.changes : [], gate, lease);
  const plan = next.kind === "plan";
  const inProgress = [...stepped.active, ...startedBy(start.changes)];
  const stepAt = earliest(start.requeueAt, ...results.map((each) => each.requeueAt));
  // A blocked node's next check is stored, so that `status` can show it.
  const pollAt = inProgress.some(({ blocked }) => blocked) ? undefined : stepAt;
  const dueAt = earliest(pollAt === undefined ? stepAt : undefined, plan ? inCaseLost(now) : undefined);
  const requeueAt = earliest(dueAt, renewAt(lease), retryNextStepAt(context, next));
  const changes = active.map((before, index) => withTimestamps({ before, after: tasks[index] }, now));
  const planning = plan ? state.requestReplan(record) : record;
  const begun = stepped.active.length === 0 && inProgress.length > 0 ? withFirstNodes(planning) : planning;
  return {
    clusterRollout: state.runNodes(begun, inProgress, now, requeueAt),
    changes: [...changes, ...start.changes],
    batches: [...batches, ...start.batches],
    plan,
    pollAt,
  };
}

function stepNodes(
  context: ReconcileContext,
  tasks: ActiveTask[],
  gate: Gate,
  lease: HeldLease,
): Promise<NodeDecision[]> {
  // `async`, so that a gate that throws does not leave the promises of the nodes before it unawaited.
  return Promise.all(
    tasks.map(async (task) => stepNode(context, task, nodeGate(context, gate, task), sendBy(lease, context.now))),
  );
}

type Start = Pick<Decision, "changes" | "batches"> & { requeueAt?: number };

/** Takes the nodes that `changes` start as far as their first action, which saves each a write and its reads. */
async function takeFirstSteps(
  context: ReconcileContext,
  changes: TaskChange[],
  gate: Gate,
  lease: HeldLease | undefined,
): Promise<Start> {
  const { active, now } = context;
  const stamped = changes.map((change) => withTimestamps(change, now));
  const started = startedBy(stamped);
  if (started.length === 0) return { changes: stamped, batches: [] };
  const unstepped = { changes: stamped, batches: [], requeueAt: now + SECOND };
  // Through an agent, an action could expire during all the reads that it takes to choose a node.
  if (!lease || context.cluster.agent) return unstepped;
  const results = await stepNodes({ ...context, active: [...active, ...started] }, started, gate, lease);
  // A run is stored before it ends, so that the audit trail has its start.
  if (results.some(({ task }) => !task.run)) return unstepped;
  const steps = new Map(
    started.map((task, index) => [task, withTimestamps({ before: task, after: results[index]?.task }, now)]),
  );
  return {
    changes: stamped.map(({ before, after }) => ({
      before,
      after: after && isActive(after) ? steps.get(after)?.after : after,
    })),
    batches: results.flatMap(({ batch }) => batch ?? []),
    requeueAt: earliest(...results.map((each) => each.requeueAt)),
  };
}

/** For a cluster that had no node in progress. What it waited for between nodes is over. */
function withFirstNodes(record: ClusterRollout): ClusterRollout {
  return { ...record, begun: true, workloadWaits: undefined };
}

/** A cluster with a node in progress has no `blockedSince`, so it backs off from that node's last step instead. */
function retryNextStepAt({ active, now }: ReconcileContext, next: NextStep): number | undefined {
  if (next.kind === "wait") return next.requeueAt;
  if (next.kind !== "idle" || next.requeueAt === undefined) return undefined;
  const lastStepAt = Math.max(...active.map(({ run }) => run.stepAt));
  return Math.max(next.requeueAt, backOff(now, lastStepAt, SECOND, 10 * SECOND));
}

/** `results` has one entry for each task in `context.active`, in the same order. */
function applyNodeResults(context: ReconcileContext, results: NodeDecision[]): ClusterRollout {
  const { clusterRollout, rollout, active } = context;
  const { planned } = clusterRollout;
  const tasks = results.map(({ task }) => task);
  const finished = tasks.filter(({ phase }) => phase === "Succeeded" || phase === "Skipped").length;
  const succeeded = active.filter((_task, index) => tasks[index]?.phase === "Succeeded");
  const failure = results.find(({ clusterFailure }) => clusterFailure)?.clusterFailure;
  const record: ClusterRollout = {
    ...clusterRollout,
    health: recordVerifiedNodes(context, succeeded),
    upgradedServers: addUpgradedServers(clusterRollout, tasks),
    planned: planned && { ...planned, done: Math.min(planned.total, planned.done + finished) },
    failure: failure ? { ...failure, plans: plansDigest(rollout) } : clusterRollout.failure,
  };
  const planIsOutdated =
    // The plan has no place for a node that it did not know of, or that is Pending again.
    active.some(({ run, rolloutId }, index) => !tasks[index]?.run && (run.adopted || rolloutId !== rollout.id)) ||
    tasks.some(({ phase }) => phase === "Pending") ||
    // A skipped server may have had a part that another must now take, such as the snapshot.
    tasks.some(({ phase, server, part }) => phase === "Skipped" && server && part);
  const replanned = planIsOutdated ? state.requestReplan(record) : record;
  return failure || tasks.some(({ phase }) => phase === "Failed") ? state.cancelRetry(replanned) : replanned;
}

async function stepBetweenNodes(context: ReconcileContext, gate: Gate, lease?: HeldLease): Promise<Decision> {
  const { clusterRollout, now } = context;
  const renewal = lease && renewAt(lease);
  const next = await decideNextStep(context, gate);
  switch (next.kind) {
    case "idle":
      return await goIdle(context, next);
    case "need-slot":
      return await goIdle(context, state.toReady());
    case "wait":
      return decision(state.keepState(clusterRollout, now, earliest(next.requeueAt, renewal)));
    case "plan":
      return awaitPlan(context, renewal);
    case "hook":
      return { ...decision(state.runHook(clusterRollout, next.why, now, renewal)), hookWait: next.wait };
    case "act": {
      const batch = clusterBatch(context, next.actions, lease);
      return decision(state.keepState(clusterRollout, now, now + SECOND), [], [batch]);
    }
    case "change": {
      const { changes, batches, requeueAt } = await takeFirstSteps(context, next.changes, gate, lease);
      const started = startedBy(changes);
      if (started.length === 0) return decision(state.keepState(clusterRollout, now, renewal), changes);
      const running = state.runNodes(withFirstNodes(clusterRollout), started, now, earliest(requeueAt, renewal));
      return decision(running, changes, batches);
    }
  }
}

/**
 * Over a slow link, one plan is made at a time and the timer is later. Moving the timer is a write, which a plan that is
 * being made loses to, and plans that pile up fill the link until none of them ends.
 */
function awaitPlan({ clusterRollout, cluster, reader, now }: ReconcileContext, renewal?: number): Decision {
  const planning = state.startPlanning(clusterRollout, cluster.problem, now, renewal);
  if (!reader.roundTripMs) return { ...decision(planning), plan: true };
  const { planLostAt: earlier = 0 } = clusterRollout;
  const plan = now >= earlier;
  const planLostAt = plan ? inCaseLost(now) + ROUND_TRIPS_PER_PLAN * reader.roundTripMs : earlier;
  const due = nextDue(plan ? undefined : clusterRollout.due, earliest(renewal, planLostAt), now);
  return { ...decision({ ...planning, planLostAt, due }), plan };
}

/** Deletes the Lease first. The next reconcile then gives up the slot and changes the state, in one write. */
async function goIdle(context: ReconcileContext, idle: Idle): Promise<Decision> {
  const { clusterRollout, rollout, now } = context;
  const release = idle.keepSlot ? undefined : await decideRelease(context);
  if (release) return release;

  const { health, failure } = clusterRollout;
  const slot = idle.keepSlot ? clusterRollout.slot : undefined;
  const lease = slot && clusterRollout.lease;
  const record: ClusterRollout = {
    ...clusterRollout,
    slot,
    lease,
    checkFailingSince: idle.checkFailingSince,
    workloadWaits: idle.workloadWaits,
    health: idle.verified && health ? { ...health, verified: true } : health,
    failure: idle.failure ? { ...idle.failure, plans: plansDigest(rollout) } : failure,
  };
  const requeueAt = earliest(idle.requeueAt, lease && renewAt(lease));
  return decision(state.becomeIdle(record, { ...idle, requeueAt }, now));
}

/** Nothing, if there is no Lease to delete. */
async function decideRelease(context: ReconcileContext): Promise<Decision | undefined> {
  const { clusterRollout, now } = context;
  const release = await releaseLease(context);
  if (!release) return undefined;
  const record = state.keepState({ ...clusterRollout, lease: release.lease }, now);
  return decision(record, [], [clusterBatch(context, [release.action], release.lease)]);
}

/** A cluster that is not idle after all keeps its slot, since it may have a failure that does not count yet. */
async function finishRelease(context: ReconcileContext, gate: Gate): Promise<Decision> {
  const { clusterRollout, now } = context;
  const lastWasSent = clusterRollout.lease?.deletionsLeft === 0;
  const release = lastWasSent ? awaitDeletion(clusterRollout, now) : await decideRelease(context);
  if (release) return release;
  const released = { ...context, clusterRollout: { ...clusterRollout, lease: undefined } };
  const next = await decideNextStep(released, gate);
  return next.kind === "idle" && !next.keepSlot ? await goIdle(released, next) : await reconcileCluster(released);
}

function decision(clusterRollout: ClusterRollout, changes: TaskChange[] = [], batches: ActionBatch[] = []): Decision {
  return { clusterRollout, changes, batches };
}

function clusterBatch(context: ReconcileContext, actions: PlannedAction[], lease?: HeldLease): ActionBatch {
  return { actions, expiresAt: lease ? sendBy(lease, context.now) : takeBy(context) };
}

function startedBy(changes: TaskChange[]): ActiveTask[] {
  return changes.flatMap(({ after }) => (after && isActive(after) ? [after] : []));
}

/** `since` moves with a task's phase or reason, and its timeline grows with each phase. */
function withTimestamps({ before, after }: TaskChange, now: number): TaskChange {
  if (!before || !after) return { before, after };
  if (before.phase === after.phase) {
    return { before, after: before.why?.reason === after.why?.reason ? after : { ...after, since: now } };
  }
  const earlier = (before.timeline ?? []).slice(-MAX_EARLIER_PHASES);
  return { before, after: { ...after, since: now, timeline: [...earlier, [after.phase, now]] } };
}
