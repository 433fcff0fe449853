import { requeueIfBetweenPolls } from "../../shared/agent/calls.ts";
import { stepCluster as decideStep } from "../../shared/engine/cluster/step-cluster.ts";
import { whenUnreachable } from "../../shared/engine/cluster/unreachable.ts";
import type { Decision, ReconcileRecords } from "../../shared/engine/context.ts";
import { clusterRolloutAfter, isHazard, taskAfter } from "../../shared/engine/refusals.ts";
import { ClusterError } from "../../shared/errors.ts";
import type { HandlerContext } from "../../shared/handler-context.ts";
import type { BorrowedClient } from "../../shared/kube/client-pool.ts";
import { memoisedReader } from "../../shared/kube/memoised-reader.ts";
import { bucketOf, isActive, type TaskChange } from "../../shared/model/records/node-task.ts";
import type { Revision } from "../../shared/model/records/plan-record.ts";
import { type ClusterRolloutKey, recordDecision } from "../../shared/state/cluster-context.ts";
import { enqueue, outgoing } from "../../shared/state/transaction.ts";
import { SECOND } from "../../shared/time/clock.ts";
import { type ActionResults, execute } from "./execute.ts";
import { type KnownTasks, loadReconcileRecords } from "./load-context.ts";

const MAX_ROUNDS = 20;

interface Round {
  /** What the next round has to take in. Absent when there is nothing more to do for now. */
  actionResults?: ActionResults;
  /** A node started or ended. */
  progress?: boolean;
  known?: KnownTasks;
}

function withResults(stored: ReconcileRecords, { results }: ActionResults): ReconcileRecords {
  const { active, now } = stored;
  return {
    ...stored,
    clusterRollout: clusterRolloutAfter(stored, results),
    active: active.map((task) => taskAfter(task, results, now)),
  };
}

async function decide(
  context: HandlerContext,
  client: BorrowedClient,
  work: ReconcileRecords,
  silence?: ClusterError,
): Promise<Decision> {
  const unreachable = ({ reason, message }: ClusterError): Decision =>
    whenUnreachable({ ...work, now: context.clock.now() }, { reason, message });
  if (silence) return unreachable(silence);
  try {
    return await decideStep({ ...work, reader: memoisedReader(context, work, client) });
  } catch (error) {
    if (error instanceof ClusterError) return unreachable(error);
    throw error;
  }
}

/** The rules saw the tasks with the last round's results in them, which the table has yet to get. */
function againstStored(stored: ReconcileRecords, work: ReconcileRecords, changes: TaskChange[]): TaskChange[] {
  const decided = new Map(changes.map((change) => [change.before, change]));
  const ofActive = work.active.map((task, index) => ({
    before: stored.active[index],
    after: decided.has(task) ? decided.get(task)?.after : task,
  }));
  const active = new Set<unknown>(work.active);
  return [...ofActive, ...changes.filter(({ before }) => !active.has(before))];
}

function movesTask({ before, after }: TaskChange): boolean {
  return !before || !after || bucketOf(before) !== bucketOf(after);
}

/** Most rounds only move the nodes in progress on, and the next need not read their tasks back. */
function tasksAfter(
  { failed, next }: ReconcileRecords,
  changes: TaskChange[],
  clusterRolloutRevision: string,
): KnownTasks | undefined {
  const active = changes.flatMap(({ before, after }) =>
    before?.run && after && isActive(after) && after.run.id === before.run.id ? [after] : [],
  );
  return active.length === changes.length ? { active, failed, next, clusterRolloutRevision } : undefined;
}

async function round(
  context: HandlerContext,
  client: BorrowedClient,
  stored: ReconcileRecords,
  last: ActionResults,
): Promise<Round> {
  const work = withResults(stored, last);
  const { clusterRollout, orders, plan, ...decision } = await decide(context, client, work, last.silence);
  const changes = againstStored(stored, work, decision.changes);
  const guarded = orders.some(({ intents }) => intents.some(isHazard));
  const saved = await recordDecision(context, stored, { clusterRollout, changes, guarded, acting: orders.length > 0 });
  if (!saved) return { actionResults: last };

  const { upgrade, cluster } = clusterRollout;
  if (!clusterRollout.slot) context.clients.unfollow(cluster, upgrade);
  if (plan) await enqueue(context, { type: "plan-cluster", upgrade, cluster });
  const progress = changes.some(movesTask);
  const newLease =
    clusterRollout.lease !== undefined && clusterRollout.lease.token !== stored.clusterRollout.lease?.token;
  if (orders.length === 0 && !progress && !newLease) return {};
  const known = tasksAfter(stored, changes, context.table.revisionOf(saved));
  return { actionResults: await execute(context, client, orders, stored), progress, known };
}

async function inRounds(context: HandlerContext, key: ClusterRolloutKey): Promise<void> {
  const revisions = new Map<string, Revision>();
  let actionResults: ActionResults | undefined = { results: [] };
  let progress = false;
  let known: KnownTasks | undefined;
  // What came of an action is always recorded before the rest is handed on, unless the rounds never stop acting or
  // time is up. That is then no worse than a crash: the next pass finds the result in the cluster.
  const mayStop = (rounds: number): boolean =>
    rounds >= (actionResults?.results.length ? 2 : 1) * MAX_ROUNDS || (rounds > 0 && context.timeIsUp?.() === true);
  for (let rounds = 0; actionResults && !mayStop(rounds); rounds++) {
    const stored = await loadReconcileRecords(context, key, revisions, known);
    if (!stored) return context.clients.unfollow(key.cluster, key.upgrade);
    if (stored.clusterRollout.slot) await context.clients.follow(context, stored.cluster, key.upgrade);
    const last: ActionResults = actionResults;
    const done: Round = await context.clients.use(context, stored.cluster, (client) =>
      round(context, client, stored, last),
    );
    ({ actionResults, known } = done);
    progress ||= done.progress === true;
  }
  if (actionResults) await context.queue.send([outgoing({ type: "step-cluster", ...key }, progress ? 0 : SECOND)]);
}

/** Observes, decides, records and acts, in rounds, until the cluster has to be waited for. */
export function stepCluster(context: HandlerContext, { upgrade, cluster }: ClusterRolloutKey): Promise<void> {
  return requeueIfBetweenPolls(
    context,
    { type: "step-cluster", upgrade, cluster },
    inRounds(context, { upgrade, cluster }),
  );
}
