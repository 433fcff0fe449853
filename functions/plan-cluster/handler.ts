import { CallPostponed, requeueIfBetweenPolls } from "../../shared/agent/calls.ts";
import { sameData } from "../../shared/data/digest.ts";
import { reconcileUnreachable } from "../../shared/engine/cluster/unreachable.ts";
import type { ClusterReader } from "../../shared/engine/cluster-reader.ts";
import type { ClusterContext } from "../../shared/engine/context.ts";
import {
  endWithoutTasks,
  keptOfSurvey,
  makeClusterPlan,
  type Planned,
} from "../../shared/engine/planning/plan-cluster.ts";
import { ClusterError } from "../../shared/errors.ts";
import type { HandlerContext } from "../../shared/handler-context.ts";
import { withMemoisedReader } from "../../shared/kube/memoised-reader.ts";
import type { NodeView } from "../../shared/model/observations.ts";
import type { ClusterRecord } from "../../shared/model/records/cluster-record.ts";
import type { ClusterRollout } from "../../shared/model/records/cluster-rollout.ts";
import { isActive, type NodeTask } from "../../shared/model/records/node-task.ts";
import {
  type ClusterRolloutKey,
  type DecisionToRecord,
  loadClusterContext,
  recordDecision,
} from "../../shared/state/cluster-context.ts";
import { putInventoryNodes, readInventoryParts } from "../../shared/state/node-inventory.ts";
import { CLUSTER } from "../../shared/state/record-types.ts";
import {
  checkSecondName,
  fleetRecordOfRun,
  refreshInventory,
  withProblem,
} from "../../shared/state/refresh-inventory.ts";
import { withRevisions } from "../../shared/state/revisions.ts";
import { openRevisions } from "../../shared/state/sealed.ts";
import { readAllTasks } from "../../shared/state/tasks.ts";
import { enqueue, retryOnConflict, Transaction } from "../../shared/state/transaction.ts";

/** Only reads the cluster. It is `step-cluster` that decides when a cluster may be read, and asks for a plan. */
export function planCluster(context: HandlerContext, { upgrade, cluster }: ClusterRolloutKey): Promise<void> {
  const key = { upgrade, cluster };
  return requeueIfBetweenPolls(context, { type: "step-cluster", ...key }, planIfRequested(context, key));
}

async function planIfRequested(context: HandlerContext, key: ClusterRolloutKey): Promise<void> {
  await retryOnConflict(async () => {
    const records = await loadClusterContext(context, key);
    if (!records?.clusterRollout.replan) return true;
    await openRevisions(context, records.revisions);
    const written = await context.clients.use(context, records.cluster, (client) =>
      withMemoisedReader(context, records, client, (reader) => planAndRecord(context, records, reader)),
    );
    return written || undefined;
  });
}

/** Returns false if the records changed meanwhile. */
async function planAndRecord(
  context: HandlerContext,
  records: ClusterContext,
  reader: ClusterReader,
): Promise<boolean> {
  const { upgrade, cluster } = records.clusterRollout;
  const existing = await readAllTasks(context, records.clusterRollout);
  let planned: Planned;
  try {
    const secondName = await checkSecondName(context, records.cluster, (await reader.read({ kind: "identity" })).uid);
    planned = secondName
      ? endWithoutTasks(records, existing, secondName)
      : await makeClusterPlan(reader, records, existing);
  } catch (error) {
    if (error instanceof ClusterError) return await recordUnreachable(context, records, existing, error);
    // So that `step-cluster` asks again when the agent next polls. A plan that ran out of time writes nothing: that would
    // overtake a later one.
    if (error instanceof CallPostponed && error.retryAt > context.clock.now())
      await recordEnd(context, records, { clusterRollout: records.clusterRollout, changes: [] });
    throw error;
  }
  const revisions = planned.changes.length > 0 ? (planned.made ?? []) : [];
  const clusterRollout = { ...planned.clusterRollout, lostTo: undefined };
  const decision = keptOfSurvey(records, { ...planned, clusterRollout });
  if (!(await withRevisions(context, revisions, () => recordEnd(context, records, decision)))) return false;
  await recordInventory(context, records, reader);
  if (planned.unresolved) await enqueue(context, { type: "resolve-channel", upgrade, cluster });
  await enqueue(context, { type: "step-cluster", upgrade, cluster });
  return true;
}

/** However a plan has ended, another may now be asked for. */
function recordEnd(
  context: HandlerContext,
  records: ClusterContext,
  decision: DecisionToRecord,
): Promise<ClusterRollout | undefined> {
  const clusterRollout = { ...decision.clusterRollout, planLostAt: undefined };
  return recordDecision(context, records, { ...decision, clusterRollout });
}

async function recordUnreachable(
  context: HandlerContext,
  records: ClusterContext,
  tasks: NodeTask[],
  { reason, message }: ClusterError,
): Promise<boolean> {
  const [now, why] = [context.clock.now(), { reason, message }];
  const failed = tasks.filter(({ phase }) => phase === "Failed");
  const decision = reconcileUnreachable({ ...records, now, active: tasks.filter(isActive), failed }, why);
  if (!(await recordEnd(context, records, keptOfSurvey(records, decision)))) return false;
  await saveIfChanged(new Transaction(context), records.cluster, withProblem(records.cluster, why, now));
  return true;
}

/** Planning has already read all that the inventory needs. */
async function recordInventory(
  context: HandlerContext,
  { cluster, protections }: ClusterContext,
  reader: ClusterReader,
): Promise<void> {
  const transaction = new Transaction(context);
  const { cluster: refreshed, nodes } = await refreshInventory(transaction, cluster, reader);
  await saveIfChanged(transaction, cluster, refreshed, nodes);
  const inFleet = nodes && fleetRecordOfRun(refreshed, protections);
  if (inFleet)
    await saveIfChanged(new Transaction(context), inFleet, { ...inFleet, inventory: refreshed.inventory }, nodes);
}

/** A conflict is not retried, since the next refresh makes up for it. */
async function saveIfChanged(
  transaction: Transaction,
  before: ClusterRecord,
  after: ClusterRecord,
  nodes?: NodeView[],
): Promise<void> {
  const undated = ({ inventory, ...rest }: ClusterRecord): unknown => [rest, { ...inventory, at: 0 }];
  if (nodes) putInventoryNodes(transaction, after, nodes, await readInventoryParts(transaction.state.table, after));
  if (!sameData(undated(after), undated(before))) transaction.put(CLUSTER, after, before);
  else if (transaction.size > 0) transaction.requireUnchanged(CLUSTER, before);
  await transaction.commit();
}
