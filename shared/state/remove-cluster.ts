import { chunksOf } from "../data/collections.ts";
import { MAX_LEFT_BEHIND } from "../engine/planning/warnings.ts";
import { inCaseLost, nextDue } from "../engine/timing.ts";
import type { ClusterRecord, ClusterRef } from "../model/records/cluster-record.ts";
import type { ClusterRollout } from "../model/records/cluster-rollout.ts";
import { DAY } from "../time/clock.ts";
import { releaseUid } from "./agent-identities.ts";
import { removeCalls } from "./calls.ts";
import { putClusterRollout } from "./cluster-rollouts.ts";
import { keys, ranges } from "./keys.ts";
import { readInventoryParts } from "./node-inventory.ts";
import { CLUSTER, CLUSTER_ROLLOUT, IDENTITY, NODE_INVENTORY, TASK } from "./record-types.ts";
import { putRecord, type State, Transaction } from "./transaction.ts";

const TASKS_PER_TRANSACTION = 90;
const LEFT_BEHIND_KEPT_MS = 90 * DAY;

/** The fleet's cluster and a run's cluster of the same name share one partition. */
export async function clusterRolloutsOf({ table }: State, { name, fromRun }: ClusterRef): Promise<ClusterRollout[]> {
  return (await table.all(CLUSTER_ROLLOUT, ranges.clusterRollouts(name))).filter(
    (clusterRollout) => clusterRollout.fromRun === fromRun,
  );
}

/** Deletes the credential once no run names the cluster and its last node in progress has finished. */
export async function dropRetiredCredential(state: State, cluster: ClusterRecord): Promise<void> {
  if (!cluster.retired || (await clusterRolloutsOf(state, cluster)).some(({ slot }) => slot)) return;
  const transaction = new Transaction(state);
  transaction.requireUnchanged(CLUSTER, cluster);
  transaction.discard(keys.credential(cluster.name, cluster.fromRun));
  await transaction.commit();
}

/** Removes a ClusterRollout and its tasks. False if it has changed, or if the `deleted` cluster was imported again. */
export async function removeClusterRollout(
  state: State,
  clusterRollout: ClusterRollout,
  deleted?: ClusterRecord,
): Promise<boolean> {
  const tasks = await state.table.all(TASK, ranges.tasks(clusterRollout.upgrade, clusterRollout.cluster));
  for (const chunk of chunksOf(tasks, TASKS_PER_TRANSACTION)) {
    const transaction = new Transaction(state);
    transaction.requireUnchanged(CLUSTER_ROLLOUT, clusterRollout);
    if (deleted) transaction.requireUnchanged(CLUSTER, deleted);
    for (const task of chunk) transaction.discard(TASK.key(task));
    if (!(await transaction.commit())) return false;
  }
  const transaction = new Transaction(state);
  putClusterRollout(transaction, undefined, clusterRollout);
  if (deleted) transaction.requireUnchanged(CLUSTER, deleted);
  transaction.send({ type: "advance-rollout", upgrade: clusterRollout.upgrade });
  return transaction.commit();
}

async function nodesLeftBehind(
  { table }: State,
  cluster: ClusterRecord,
  clusterRollouts: ClusterRollout[],
): Promise<string[]> {
  const failed = await Promise.all(
    clusterRollouts.map(({ upgrade }) => table.all(TASK, ranges.tasks(upgrade, cluster.name, "failed"))),
  );
  const names = [
    ...(cluster.leftBehind ?? []),
    ...failed.flat().flatMap(({ node, cordoned }) => (cordoned ? node : [])),
    ...clusterRollouts.flatMap(({ planned }) => planned?.leftBehind ?? []),
  ];
  return [...new Set(names)].slice(0, MAX_LEFT_BEHIND);
}

/** Keeps only what `explain` needs to report leftover cordons: no credential and no UID. */
function tombstoneOf(cluster: ClusterRecord): ClusterRecord {
  const { name, fromRun, deletedAt, importedAt, server, credentialId, leftBehind } = cluster;
  const due = (deletedAt ?? 0) + LEFT_BEHIND_KEPT_MS;
  return { name, fromRun, labels: {}, spec: {}, server, credentialId, importedAt, deletedAt, leftBehind, due };
}

/** Removes a deleted cluster's records and credential once its nodes and hooks have finished. False after a race. */
export async function removeDeletedCluster(state: State, cluster: ClusterRecord): Promise<boolean> {
  const { table, clock } = state;
  const clusterRollouts = await clusterRolloutsOf(state, cluster);
  const { name, fromRun } = cluster;
  const transaction = new Transaction(state);
  const busy = clusterRollouts.filter(({ slot, maintenance }) => slot ?? maintenance);
  if (busy.length > 0) {
    transaction.put(CLUSTER, { ...cluster, due: nextDue(cluster.due, inCaseLost(clock.now()), clock.now()) }, cluster);
    for (const { upgrade } of busy) transaction.send({ type: "step-cluster", upgrade, cluster: cluster.name });
    return transaction.commit();
  }
  const leftBehind = await nodesLeftBehind(state, cluster, clusterRollouts);
  // Store these before deleting the tasks, which are the only other record of these nodes.
  if (leftBehind.length > (cluster.leftBehind?.length ?? 0)) {
    const saved = await putRecord(state, CLUSTER, { ...cluster, leftBehind }, cluster);
    const noted = saved ? await table.get(CLUSTER, keys.cluster(name, fromRun)) : undefined;
    return noted?.deletedAt !== undefined && removeDeletedCluster(state, noted);
  }
  for (const clusterRollout of clusterRollouts)
    if (!(await removeClusterRollout(state, clusterRollout, cluster))) return false;
  const identity =
    cluster.uid === undefined ? undefined : await table.get(IDENTITY, keys.identity(cluster.uid, fromRun));
  if (identity?.cluster === cluster.name) transaction.remove(IDENTITY, identity);
  await releaseUid(transaction, cluster);
  if (cluster.agent) await removeCalls(state, cluster.name);
  transaction.discard(cluster.agent ? keys.presence(name) : keys.credential(name, fromRun));
  for (const part of await readInventoryParts(table, cluster)) transaction.discard(NODE_INVENTORY.key(part));
  const tombstone = tombstoneOf(cluster);
  if (leftBehind.length > 0 && clock.now() < (tombstone.due ?? 0)) transaction.put(CLUSTER, tombstone, cluster);
  else transaction.remove(CLUSTER, cluster);
  return transaction.commit();
}
