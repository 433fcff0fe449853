import { SECOND } from "../../model/clock.ts";
import { CALL_DEADLINE_MS } from "../../model/cluster-link.ts";
import type { ClusterWhy, Member } from "../../model/records/cluster-rollout.ts";
import { isActive, type TaskChange } from "../../model/records/node-task.ts";
import { plansDigest } from "../../model/records/rollout.ts";
import { look, type Observing, together } from "../cluster-reader.ts";
import type { Decision, Intent, Order, Work } from "../context.ts";
import { afterNodesVerified } from "../health/cluster-health.ts";
import { type NodeMove, stepNode } from "../node/step-node.ts";
import { earliest, inCaseLost, lookAgain } from "../timing.ts";
import { type Gate, gateOf } from "./gate.ts";
import { dropLease, type Hold, holdLease, renewAt, sendBy, type Tenure } from "./lease.ts";
import type { Next, Rest } from "./next.ts";
import { nextMove } from "./next-move.ts";
import { whyRefused } from "./refusals.ts";
import { dated, settle, standingWith } from "./settle.ts";
import { takeOver } from "./take-over.ts";
import { withUpgradedServers } from "./upgraded-servers.ts";

function own({ now }: Work, intents: Intent[], hold?: Hold): Order[] {
  return [{ intents, expiresAt: hold ? sendBy(hold, now) : now + 2 * CALL_DEADLINE_MS }];
}

/** Keeps the standing, with a timer in case nothing else comes. */
function unchanged({ member, now }: Work, checkAt: number | undefined): Member {
  return settle(member, now, { ...member, checkAt: earliest(checkAt, inCaseLost(now)) });
}

/** With no node in progress, a cluster lets go of its Lease, and then of its slot. */
function* rest(work: Work, next: Rest): Observing<Decision> {
  const { member, rollout, now } = work;
  const drop = member.lease && !next.keepSlot ? yield* dropLease(work) : undefined;
  if (drop) return { member: unchanged(work, undefined), changes: [], orders: own(work, [drop]) };
  const kept = next.keepSlot && member.slot ? member : { slot: undefined, lease: undefined };
  const rested: Member = {
    ...member,
    slot: kept.slot,
    lease: kept.lease,
    checkFailingSince: next.checkFailingSince,
    workloadWaits: next.workloadWaits,
    health: next.verified && member.health ? { ...member.health, verified: true } : member.health,
    failure: next.failure ? { ...next.failure, plans: plansDigest(rollout) } : member.failure,
  };
  const checkAt = earliest(next.checkAt, kept.lease && renewAt(kept.lease));
  return { member: settle(rested, now, { ...next, checkAt }), changes: [], orders: [] };
}

/** Without the Lease nothing is done, not even to nodes in progress: whoever holds it has taken them over. */
function* withoutLease(work: Work, tenure: Exclude<Tenure, { kind: "held" }>): Observing<Decision> {
  const { member, now } = work;
  const refusal = member.refusal?.action === "putLease" && now < member.refusal.retryAt ? member.refusal : undefined;
  if (tenure.kind === "take" && !refusal) {
    const asking = { ...unchanged(work, undefined), lease: member.lease ?? { token: "", validUntil: 0 } };
    return { member: asking, changes: [], orders: own(work, [tenure.action]) };
  }
  const why: ClusterWhy | undefined = tenure.kind === "other" ? tenure.why : refusal && whyRefused(refusal);
  const checkAt = refusal?.retryAt ?? lookAgain(now, member.blockedSince ?? now, SECOND, 10 * SECOND);
  if (work.active.length === 0) return yield* rest(work, { kind: "rest", standing: "blocked", why, checkAt });
  return { member: settle(member, now, { standing: "blocked", why, checkAt }), changes: [], orders: [] };
}

/** A cluster with no node in progress. */
function* betweenNodes(work: Work, next: Next, hold: Hold | undefined): Observing<Decision> {
  const { member, now } = work;
  const renewal = hold && renewAt(hold);
  switch (next.kind) {
    case "rest":
      return yield* rest(work, next);
    case "ready":
      return yield* rest(work, { kind: "rest", standing: "ready" });
    case "hold":
      return { member: unchanged(work, earliest(next.checkAt, renewal)), changes: [], orders: [] };
    case "plan": {
      const standing = member.standing === "waiting" ? "looking" : member.standing;
      // One that did not answer last time says so at once, and not only when this call has timed out too.
      const { problem } = work.cluster;
      const silent =
        problem && standing === "looking" && !member.planned && !member.survey && member.retry === undefined;
      const shown = silent
        ? settle(member, now, { standing: "blocked", why: { reason: problem.reason, message: problem.message } })
        : { ...member, standing };
      const planning = unchanged({ ...work, member: { ...shown, replan: true } }, renewal);
      return { member: planning, changes: [], orders: [], plan: true };
    }
    case "act":
      return { member: unchanged(work, now + SECOND), changes: [], orders: own(work, next.intents, hold) };
    case "change": {
      const changes = next.changes.map((change) => dated(change, now));
      const started = changes.flatMap(({ after }) => (after && isActive(after) ? [after] : []));
      if (started.length === 0) return { member: unchanged(work, renewal), changes, orders: [] };
      const running = settle({ ...member, begun: true, workloadWaits: undefined }, now, {
        ...standingWith(started),
        checkAt: now + SECOND,
      });
      return { member: running, changes, orders: [] };
    }
  }
}

function afterMoves(work: Work, moves: NodeMove[]): Member {
  const { member, rollout } = work;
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
    ...member,
    // A retry that planning has yet to carry out must not forgive what its giver has not seen.
    retry: failed ? undefined : member.retry,
    replan: member.replan || displaced || vacant,
    health: afterNodesVerified(
      work,
      work.active.filter((_task, index) => moves[index]?.task.phase === "Succeeded"),
    ),
    upgradedServers: withUpgradedServers(
      member,
      moves.map(({ task }) => task),
    ),
    planned: member.planned && {
      ...member.planned,
      done: Math.min(member.planned.total, member.planned.done + finished),
    },
    failure: failure ? { ...failure, plans: plansDigest(rollout) } : member.failure,
  };
}

/** A cluster with a node at work is not blocked, so what holds up the next in line has no date to back off from. */
function pacedByNodes({ active, now }: Work, { checkAt }: Rest): number | undefined {
  const lastStepAt = Math.max(...active.map(({ run }) => run.stepAt));
  return checkAt === undefined ? undefined : Math.max(checkAt, lookAgain(now, lastStepAt, SECOND, 10 * SECOND));
}

function* withNodes(work: Work, gate: Gate, hold: Hold): Observing<Decision> {
  const { now } = work;
  const moves = yield* together(work.active.map((task) => stepNode(work, gate, hold, task)));
  const tasks = moves.map(({ task }) => task);
  const stillActive = tasks.filter(isActive);
  // What a node's end means for the others is decided in the next round, on records that hold it.
  const ended = stillActive.length < tasks.length;
  // So is the next in line while actions wait for an agent: each read takes a round trip out of their short life.
  const urgent = work.cluster.agent !== undefined && moves.some(({ order }) => order);
  const next: Next = ended || urgent ? { kind: "hold" } : yield* nextMove({ ...work, active: stillActive }, gate);

  const starts = next.kind === "change" ? next.changes : [];
  const changes: TaskChange[] = [...work.active.map((before, index) => ({ before, after: tasks[index] })), ...starts];
  const inProgress = [...stillActive, ...starts.flatMap(({ after }) => (after?.run ? [after] : []))];
  const nextAt = next.kind === "rest" ? pacedByNodes(work, next) : next.kind === "hold" ? next.checkAt : undefined;
  const checkAt = earliest(renewAt(hold), nextAt, ...moves.map((move) => move.checkAt));
  const member = afterMoves(work, moves);
  return {
    member: settle({ ...member, replan: member.replan || next.kind === "plan" }, now, {
      ...standingWith(inProgress),
      checkAt,
    }),
    changes: changes.map((change) => dated(change, now)),
    orders: [
      ...moves.flatMap(({ order }) => order ?? []),
      ...(next.kind === "act" ? own(work, next.intents, hold) : []),
    ],
    plan: next.kind === "plan",
  };
}

function* withSlot(work: Work, gate: Gate): Observing<Decision> {
  const tenure = yield* holdLease(work);
  if (tenure.kind !== "held") return yield* withoutLease(work, tenure);
  const { hold } = tenure;
  const held: Work = { ...work, member: { ...work.member, lease: hold } };
  if (hold.token !== work.member.lease?.token) {
    const changes = yield* takeOver(held);
    const member = { ...unchanged(held, renewAt(hold)), replan: true };
    return { member, changes, orders: [] };
  }
  if (work.active.length > 0) return yield* withNodes(held, gate, hold);
  return yield* betweenNodes(held, yield* nextMove(held, gate), hold);
}

/** One round for one cluster: its nodes in progress, then the next in line. Throws if the cluster does not answer. */
export function* stepCluster(start: Work): Observing<Decision> {
  const gate = gateOf(start);
  const wanted = start.active.length > 0 || gate.kind === "open";
  let work = start;
  if (start.member.unreachableSince !== undefined && wanted) {
    yield* look({ kind: "identity" });
    work = { ...start, member: { ...start.member, unreachableSince: undefined, reachableSince: start.now } };
  }
  if (work.member.slot && wanted) return yield* withSlot(work, gate);
  return yield* betweenNodes(work, yield* nextMove(work, gate), undefined);
}
