import { CALL_DEADLINE_MS } from "../../model/cluster-client.ts";
import type { ClusterCondition, ClusterRollout } from "../../model/records/cluster-rollout.ts";
import { isActive, type TaskChange } from "../../model/records/node-task.ts";
import { plansDigest } from "../../model/records/rollout.ts";
import { SECOND } from "../../time/clock.ts";
import {
  becomeIdle,
  blockNodes,
  type Idle,
  keepState,
  runNodes,
  startPlanning,
  toBlocked,
  toReady,
} from "../cluster-state.ts";
import type { ActionBatch, Decision, Intent, ReconcileContext } from "../context.ts";
import type { Gate } from "../gate.ts";
import { afterNodesVerified } from "../health/cluster-health.ts";
import { type NodeMove, stepNode } from "../node/step-node.ts";
import { whyRefused } from "../refusals.ts";
import { earliest, lookAgain } from "../timing.ts";
import { gateOf, nodeGate } from "./gate.ts";
import { dropLease, type HeldLease, holdLease, type LeaseStatus, renewAt, sendBy } from "./lease.ts";
import type { Next } from "./next.ts";
import { nextMove } from "./next-move.ts";
import { dated } from "./settle.ts";
import { takeOver } from "./take-over.ts";
import { withUpgradedServers } from "./upgraded-servers.ts";

function own({ now }: ReconcileContext, intents: Intent[], hold?: HeldLease): ActionBatch[] {
  return [{ intents, expiresAt: hold ? sendBy(hold, now) : now + 2 * CALL_DEADLINE_MS }];
}

/** Keeps the standing, with a timer in case nothing else comes. */
function unchanged({ clusterRollout, now }: ReconcileContext, requeueAt: number | undefined): ClusterRollout {
  return keepState(clusterRollout, now, requeueAt);
}

/** With no node in progress, a cluster lets go of its Lease, and then of its slot. */
async function rest(work: ReconcileContext, next: Idle): Promise<Decision> {
  const { clusterRollout, rollout, now } = work;
  const drop = clusterRollout.lease && !next.keepSlot ? await dropLease(work) : undefined;
  if (drop) return { clusterRollout: unchanged(work, undefined), changes: [], orders: own(work, [drop]) };
  const kept = next.keepSlot && clusterRollout.slot ? clusterRollout : { slot: undefined, lease: undefined };
  const rested: ClusterRollout = {
    ...clusterRollout,
    slot: kept.slot,
    lease: kept.lease,
    checkFailingSince: next.checkFailingSince,
    workloadWaits: next.workloadWaits,
    health:
      next.verified && clusterRollout.health ? { ...clusterRollout.health, verified: true } : clusterRollout.health,
    failure: next.failure ? { ...next.failure, plans: plansDigest(rollout) } : clusterRollout.failure,
  };
  const requeueAt = earliest(next.requeueAt, kept.lease && renewAt(kept.lease));
  return { clusterRollout: becomeIdle(rested, { ...next, requeueAt }, now), changes: [], orders: [] };
}

/** Without the Lease nothing is done, not even to nodes in progress: whoever holds it has taken them over. */
async function withoutLease(
  work: ReconcileContext,
  leaseStatus: Exclude<LeaseStatus, { kind: "held" }>,
): Promise<Decision> {
  const { clusterRollout, now } = work;
  const refusal =
    clusterRollout.refusal?.action === "putLease" && now < clusterRollout.refusal.retryAt
      ? clusterRollout.refusal
      : undefined;
  if (leaseStatus.kind === "take" && !refusal) {
    const asking = { ...unchanged(work, undefined), lease: clusterRollout.lease ?? { token: "", validUntil: 0 } };
    return { clusterRollout: asking, changes: [], orders: own(work, [leaseStatus.action]) };
  }
  const why: ClusterCondition | undefined =
    leaseStatus.kind === "other" ? leaseStatus.why : refusal && whyRefused(refusal);
  const requeueAt = refusal?.retryAt ?? lookAgain(now, clusterRollout.blockedSince ?? now, SECOND, 10 * SECOND);
  if (work.active.length === 0) return await rest(work, toBlocked(why, requeueAt));
  return {
    clusterRollout: blockNodes(clusterRollout, why, now, requeueAt),
    changes: [],
    orders: [],
  };
}

/** A cluster with no node in progress. */
async function betweenNodes(work: ReconcileContext, next: Next, hold: HeldLease | undefined): Promise<Decision> {
  const { clusterRollout, now } = work;
  const renewal = hold && renewAt(hold);
  switch (next.kind) {
    case "idle":
      return await rest(work, next);
    case "ready":
      return await rest(work, toReady());
    case "hold":
      return { clusterRollout: unchanged(work, earliest(next.requeueAt, renewal)), changes: [], orders: [] };
    case "plan": {
      const planning = startPlanning(clusterRollout, work.cluster.problem, now, renewal);
      return { clusterRollout: planning, changes: [], orders: [], plan: true };
    }
    case "act":
      return { clusterRollout: unchanged(work, now + SECOND), changes: [], orders: own(work, next.intents, hold) };
    case "change": {
      const changes = next.changes.map((change) => dated(change, now));
      const started = changes.flatMap(({ after }) => (after && isActive(after) ? [after] : []));
      if (started.length === 0) return { clusterRollout: unchanged(work, renewal), changes, orders: [] };
      const running = runNodes(
        { ...clusterRollout, begun: true, workloadWaits: undefined },
        started,
        now,
        now + SECOND,
      );
      return { clusterRollout: running, changes, orders: [] };
    }
  }
}

function afterMoves(work: ReconcileContext, moves: NodeMove[]): ClusterRollout {
  const { clusterRollout, rollout } = work;
  const ended = work.active.filter((_task, index) => !moves[index]?.task.run);
  const finished = moves.filter(({ task }) => task.phase === "Succeeded" || task.phase === "Skipped").length;
  const failure = moves.find(({ clusterFailure }) => clusterFailure)?.clusterFailure;
  // A node that was given back, or that the plan knew nothing of, has to find its place in line again.
  const displaced =
    ended.some(({ run, rolloutId }) => run.adopted || rolloutId !== rollout.id) ||
    moves.some(({ task }) => task.phase === "Pending");
  // A server that has left may have had a part which another must now take, such as the snapshot.
  const vacant = moves.some(({ task }) => task.phase === "Skipped" && task.server && task.part);
  const failed = failure !== undefined || moves.some(({ task }) => task.phase === "Failed");
  return {
    ...clusterRollout,
    // A retry that planning has yet to carry out must not forgive what its giver has not seen.
    retry: failed ? undefined : clusterRollout.retry,
    replan: clusterRollout.replan || displaced || vacant,
    health: afterNodesVerified(
      work,
      work.active.filter((_task, index) => moves[index]?.task.phase === "Succeeded"),
    ),
    upgradedServers: withUpgradedServers(
      clusterRollout,
      moves.map(({ task }) => task),
    ),
    planned: clusterRollout.planned && {
      ...clusterRollout.planned,
      done: Math.min(clusterRollout.planned.total, clusterRollout.planned.done + finished),
    },
    failure: failure ? { ...failure, plans: plansDigest(rollout) } : clusterRollout.failure,
  };
}

/** A cluster with a node at work is not blocked, so what holds up the next in line has no date to back off from. */
function pacedByNodes({ active, now }: ReconcileContext, { requeueAt }: Idle): number | undefined {
  const lastStepAt = Math.max(...active.map(({ run }) => run.stepAt));
  return requeueAt === undefined ? undefined : Math.max(requeueAt, lookAgain(now, lastStepAt, SECOND, 10 * SECOND));
}

async function withNodes(work: ReconcileContext, gate: Gate, hold: HeldLease): Promise<Decision> {
  const { now } = work;
  const moves = await Promise.all(
    work.active.map((task) => stepNode(work, task, nodeGate(work, gate, task), sendBy(hold, now))),
  );
  const tasks = moves.map(({ task }) => task);
  const stillActive = tasks.filter(isActive);
  // What a node's end means for the others is decided in the next round, on records that hold it.
  const ended = stillActive.length < tasks.length;
  // So is the next in line while actions wait for an agent: each read takes a round trip out of their short life.
  const urgent = work.cluster.agent !== undefined && moves.some(({ order }) => order);
  const next: Next = ended || urgent ? { kind: "hold" } : await nextMove({ ...work, active: stillActive }, gate);

  const starts = next.kind === "change" ? next.changes : [];
  const changes: TaskChange[] = [...work.active.map((before, index) => ({ before, after: tasks[index] })), ...starts];
  const inProgress = [...stillActive, ...starts.flatMap(({ after }) => (after?.run ? [after] : []))];
  const nextAt = next.kind === "idle" ? pacedByNodes(work, next) : next.kind === "hold" ? next.requeueAt : undefined;
  const requeueAt = earliest(renewAt(hold), nextAt, ...moves.map((move) => move.requeueAt));
  const clusterRollout = afterMoves(work, moves);
  return {
    clusterRollout: runNodes(
      { ...clusterRollout, replan: clusterRollout.replan || next.kind === "plan" },
      inProgress,
      now,
      requeueAt,
    ),
    changes: changes.map((change) => dated(change, now)),
    orders: [
      ...moves.flatMap(({ order }) => order ?? []),
      ...(next.kind === "act" ? own(work, next.intents, hold) : []),
    ],
    plan: next.kind === "plan",
  };
}

async function withSlot(work: ReconcileContext, gate: Gate): Promise<Decision> {
  const leaseStatus = await holdLease(work);
  if (leaseStatus.kind !== "held") return await withoutLease(work, leaseStatus);
  const { hold } = leaseStatus;
  const held: ReconcileContext = { ...work, clusterRollout: { ...work.clusterRollout, lease: hold } };
  if (hold.token !== work.clusterRollout.lease?.token) {
    const changes = await takeOver(held);
    const clusterRollout = { ...unchanged(held, renewAt(hold)), replan: true };
    return { clusterRollout, changes, orders: [] };
  }
  if (work.active.length > 0) return await withNodes(held, gate, hold);
  return await betweenNodes(held, await nextMove(held, gate), hold);
}

/** One round for one cluster: its nodes in progress, then the next in line. Throws if the cluster does not answer. */
export async function stepCluster(start: ReconcileContext): Promise<Decision> {
  const gate = gateOf(start);
  const wanted = start.active.length > 0 || gate.kind === "open";
  let work = start;
  if (start.clusterRollout.unreachableSince !== undefined && wanted) {
    await start.reader.read({ kind: "identity" });
    work = {
      ...start,
      clusterRollout: { ...start.clusterRollout, unreachableSince: undefined, reachableSince: start.now },
    };
  }
  if (work.clusterRollout.slot && wanted) return await withSlot(work, gate);
  return await betweenNodes(work, await nextMove(work, gate), undefined);
}
