import { requeueIfBetweenPolls } from "../../shared/agent/calls.ts";
import { applyResultsToCluster, applyResultsToTask } from "../../shared/engine/cluster/action-results.ts";
import { applyHookAnswers } from "../../shared/engine/cluster/hook-results.ts";
import { trackMaintenance } from "../../shared/engine/cluster/maintenance.ts";
import { reconcileCluster } from "../../shared/engine/cluster/reconcile.ts";
import { reconcileUnreachable } from "../../shared/engine/cluster/unreachable.ts";
import type { Decision, ReconcileRecords } from "../../shared/engine/context.ts";
import { ClusterError } from "../../shared/errors.ts";
import { type HandlerContext, leaseTermsIn } from "../../shared/handler-context.ts";
import type { BorrowedClient } from "../../shared/kube/client-pool.ts";
import { withMemoisedReader } from "../../shared/kube/memoised-reader.ts";
import type { ClusterRollout } from "../../shared/model/records/cluster-rollout.ts";
import { bucketOf, type TaskChange } from "../../shared/model/records/node-task.ts";
import type { Revision } from "../../shared/model/records/plan-record.ts";
import {
  type ClusterRolloutKey,
  loadClusterContext,
  loadRevisions,
  recordDecision,
} from "../../shared/state/cluster-context.ts";
import { keys } from "../../shared/state/keys.ts";
import { CLUSTER_LOCK } from "../../shared/state/record-types.ts";
import { openRevisions } from "../../shared/state/sealed.ts";
import { type CurrentTasks, readCurrentTasks } from "../../shared/state/tasks.ts";
import { enqueue, outgoing, type State } from "../../shared/state/transaction.ts";
import { SECOND } from "../../shared/time/clock.ts";
import { type EndedNodes, readEndedNodes, recordEndedNodes } from "./ended-nodes.ts";
import { type ActionResults, execute } from "./execute.ts";

const MAX_ROUNDS = 20;
/**
 * After losing this many races in a row, a worker leaves the cluster to the winner, which has read it since this message
 * came. Each write sets a timer, so workers that went on would multiply whenever a round takes longer than a poll.
 */
const MAX_LOST_RACES = 2;

interface Round {
  /** For the next round to take in. Absent when there is nothing more to do for now. */
  actionResults?: ActionResults;
  /** A node started or ended. */
  progress?: boolean;
  /** The cluster's record, if this round wrote it. */
  written?: ClusterRollout;
  /** The revision of the cluster's record, if the decision on it could not be written. */
  unsavedRevision?: string;
  /** The next poll, and the `writtenAt` that it belongs to. */
  poll?: { at: number; writtenAt: number };
}

/** Loads, decides, writes and acts, round after round, until there is something to wait for. */
export function stepCluster(
  context: HandlerContext,
  { upgrade, cluster, poll }: ClusterRolloutKey & { poll?: number },
): Promise<void> {
  const key = { upgrade, cluster };
  return requeueIfBetweenPolls(context, { type: "step-cluster", ...key, poll }, runRounds(context, key, poll));
}

async function runRounds(context: HandlerContext, key: ClusterRolloutKey, poll: number | undefined): Promise<void> {
  const revisions = new Map<string, Revision>();
  let round: Round = { actionResults: { results: [], answers: [] } };
  let progress = false;
  let lostRaces = 0;
  let writtenAt = poll;
  for (let count = 0; round.actionResults; count++) {
    const last = round.actionResults;
    // Results that are not stored yet get extra rounds. Losing them is no worse than a crash: the cluster shows them.
    const maxRounds = last.results.length + last.answers.length > 0 ? 2 * MAX_ROUNDS : MAX_ROUNDS;
    if (count >= maxRounds || (count > 0 && context.timeIsUp?.())) {
      return await requeue(context, key, writtenAt, progress ? 0 : SECOND);
    }
    const stored = await loadRecords(context, key, revisions, round.written);
    if (!stored) return context.clients.unfollow(key.cluster, key.upgrade);
    const overtaken =
      round.unsavedRevision && round.unsavedRevision !== context.table.revisionOf(stored.clusterRollout);
    lostRaces = overtaken ? lostRaces + 1 : 0;
    if (lostRaces >= MAX_LOST_RACES && stored.clusterRollout.slot) return;
    if (stored.clusterRollout.slot) await context.clients.follow(context, stored.cluster, key.upgrade);
    round = await context.clients.use(context, stored.cluster, (client) => runRound(context, client, stored, last));
    progress ||= round.progress === true;
    writtenAt = round.written?.writtenAt ?? writtenAt;
  }
  // Only the last writer, and then each of its polls, sends the next. Otherwise every message would add a series.
  if (round.poll && round.poll.writtenAt === writtenAt)
    await requeue(context, key, writtenAt, Math.max(0, round.poll.at - context.clock.now()));
}

function requeue(state: State, key: ClusterRolloutKey, poll: number | undefined, delayMs: number): Promise<void> {
  return state.queue.send([outgoing({ type: "step-cluster", ...key, poll }, delayMs)]);
}

async function loadRecords(
  context: HandlerContext,
  key: ClusterRolloutKey,
  revisions: Map<string, Revision>,
  written: ClusterRollout | undefined,
): Promise<ReconcileRecords | undefined> {
  const { table, clock } = context;
  const opened = revisions.size;
  // The cluster's record is read first, so that a write that is conditional on it covers the tasks too.
  const records = await loadClusterContext(context, key, revisions, written);
  if (!records) return undefined;
  const [{ failed, active, next }, lock] = await Promise.all([
    readCurrentTasks(context, records.clusterRollout),
    records.clusterRollout.slot ? undefined : table.get(CLUSTER_LOCK, keys.clusterLock(key.cluster)),
  ]);
  const digests = [...active.flatMap(({ run }) => run.revision ?? []), ...next.map(({ revision }) => revision)];
  await loadRevisions(table, digests, revisions);
  if (revisions.size > opened) await openRevisions(context, revisions);
  const busyWith = lock?.upgrade === key.upgrade ? undefined : lock?.upgrade;
  return { ...records, now: clock.now(), ...leaseTermsIn(context, records.cluster), busyWith, active, failed, next };
}

async function runRound(
  context: HandlerContext,
  client: BorrowedClient,
  stored: ReconcileRecords,
  last: ActionResults,
): Promise<Round> {
  const answered = applyHookAnswers(
    { ...stored, clusterRollout: applyResultsToCluster(stored, last.results) },
    last.answers,
  );
  const records = {
    ...stored,
    clusterRollout: answered.clusterRollout,
    active: stored.active.map((task) => applyResultsToTask(task, last.results, stored.now)),
  };
  const { decided, ended } = await decide(context, client, records, last.error);
  const decision = trackMaintenance({ ...records, now: context.clock.now() }, decided);
  const { clusterRollout, plan, pollAt } = decision;
  const changes = changesFromStored(stored, records, decision.changes);
  const acting = decision.batches.length + decision.calls.length > 0;
  const events = [...answered.events, ...decision.events];
  const saved = await recordDecision(context, stored, {
    clusterRollout,
    changes,
    acting,
    events,
    writtenAt: stored.now,
  });
  if (!saved) return { actionResults: last, unsavedRevision: context.table.revisionOf(stored.clusterRollout) };

  const { upgrade, cluster, slot, lease, writtenAt, due = Infinity } = saved;
  if (!slot) context.clients.unfollow(cluster, upgrade);
  if (plan) await enqueue(context, { type: "plan-cluster", upgrade, cluster });
  const written = saved === stored.clusterRollout ? undefined : saved;
  const progress = changes.some(({ before, after }) => !before || !after || bucketOf(before) !== bucketOf(after));
  const newLease = lease !== undefined && lease.token !== stored.clusterRollout.lease?.token;
  // `plan-cluster` sends a message when it is done.
  const goesOn = acting || newLease || (progress && !plan);
  const actionResults = goesOn ? await execute(context, client, decision, stored) : undefined;
  // After the actions, which are dropped if the cluster's record has changed since they were decided on.
  if (ended) await recordEndedNodes(context, client, stored, ended);
  if (actionResults) return { actionResults, progress, written };
  const polls = pollAt !== undefined && pollAt < due && writtenAt !== undefined;
  return { written, poll: polls ? { at: pollAt, writtenAt } : undefined };
}

async function decide(
  context: HandlerContext,
  client: BorrowedClient,
  records: ReconcileRecords,
  actionError: ClusterError | undefined,
): Promise<{ decided: Decision; ended?: EndedNodes }> {
  const unreachable = ({ reason, message }: ClusterError): { decided: Decision } => ({
    decided: reconcileUnreachable({ ...records, now: context.clock.now() }, { reason, message }),
  });
  if (actionError) return unreachable(actionError);
  try {
    return await withMemoisedReader(context, records, client, async (reader) => {
      const decided = await reconcileCluster({ ...records, reader });
      return { decided, ended: await readEndedNodes(reader, decided) };
    });
  } catch (error) {
    if (error instanceof ClusterError) return unreachable(error);
    throw error;
  }
}

/** The engine saw the active tasks with the last round's results in them, and those have to be stored too. */
function changesFromStored(stored: CurrentTasks, seen: CurrentTasks, changes: TaskChange[]): TaskChange[] {
  const decided = new Map(changes.map((change) => [change.before, change]));
  const ofActive = seen.active.map((task, index) => ({
    before: stored.active[index],
    after: decided.has(task) ? decided.get(task)?.after : task,
  }));
  const active = new Set<unknown>(seen.active);
  return [...ofActive, ...changes.filter(({ before }) => !active.has(before))];
}
