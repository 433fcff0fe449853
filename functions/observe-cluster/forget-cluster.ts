import { MAX_LEFT_BEHIND } from "../../shared/engine/planning/left-on-nodes.ts";
import { inCaseLost, nextDue } from "../../shared/engine/timing.ts";
import { chunksOf } from "../../shared/model/chunks.ts";
import { DAY } from "../../shared/model/clock.ts";
import type { ClusterRecord, ClusterRef } from "../../shared/model/records/cluster-record.ts";
import type { Member } from "../../shared/model/records/cluster-rollout.ts";
import { removeCalls } from "../../shared/state/calls.ts";
import { putMember } from "../../shared/state/cluster-rollouts.ts";
import { keys, ranges } from "../../shared/state/keys.ts";
import { CLUSTER, IDENTITY, MEMBER, TASK } from "../../shared/state/kinds.ts";
import { Batch, type State } from "../../shared/state/transaction.ts";

const TASKS_PER_BATCH = 90;
const LEFT_BEHIND_KEPT_MS = 90 * DAY;

/** The fleet's members and a run's share the partition of a cluster's name. */
export async function membersOf({ table }: State, { name, fromRun }: ClusterRef): Promise<Member[]> {
  return (await table.all(MEMBER, ranges.members(name))).filter((member) => member.fromRun === fromRun);
}

/** Once no run names the cluster, and its last node in progress is seen through. */
export async function dropRetiredCredential(state: State, cluster: ClusterRecord): Promise<void> {
  if (!cluster.retired || (await membersOf(state, cluster)).some(({ slot }) => slot)) return;
  const batch = new Batch(state);
  batch.requireUnchanged(CLUSTER, cluster);
  batch.discard(keys.credential(cluster.name, cluster.fromRun));
  await batch.commit();
}

/** Removes a member and its tasks. False if it has changed meanwhile, or its `deleted` cluster was imported again. */
export async function forgetMember(state: State, member: Member, deleted?: ClusterRecord): Promise<boolean> {
  const tasks = await state.table.all(TASK, ranges.tasks(member.upgrade, member.cluster));
  for (const chunk of chunksOf(tasks, TASKS_PER_BATCH)) {
    const batch = new Batch(state);
    batch.requireUnchanged(MEMBER, member);
    if (deleted) batch.requireUnchanged(CLUSTER, deleted);
    for (const task of chunk) batch.discard(TASK.key(task));
    if (!(await batch.commit())) return false;
  }
  const batch = new Batch(state);
  putMember(batch, undefined, member);
  if (deleted) batch.requireUnchanged(CLUSTER, deleted);
  batch.send({ type: "advance-rollout", upgrade: member.upgrade });
  return batch.commit();
}

async function nodesLeftBehind({ table }: State, cluster: ClusterRecord, members: Member[]): Promise<string[]> {
  const failed = await Promise.all(
    members.map(({ upgrade }) => table.all(TASK, ranges.tasks(upgrade, cluster.name, "failed"))),
  );
  const names = [
    ...(cluster.leftBehind ?? []),
    ...failed.flat().flatMap(({ node, cordoned }) => (cordoned ? node : [])),
    ...members.flatMap(({ planned }) => planned?.leftBehind ?? []),
  ];
  return [...new Set(names)].slice(0, MAX_LEFT_BEHIND);
}

/** All that `explain` needs to tell of its cordons. Nothing in it reaches the cluster, or ties its name to it. */
function tombstoneOf(cluster: ClusterRecord): ClusterRecord {
  const { name, fromRun, deletedAt, importedAt, server, credentialId, leftBehind } = cluster;
  const due = (deletedAt ?? 0) + LEFT_BEHIND_KEPT_MS;
  return { name, fromRun, labels: {}, spec: {}, server, credentialId, importedAt, deletedAt, leftBehind, due };
}

/** A deleted cluster's records and credential go once its nodes in progress are seen through. False after a race. */
export async function forgetCluster(state: State, cluster: ClusterRecord): Promise<boolean> {
  const { table, clock } = state;
  const members = await membersOf(state, cluster);
  const { name, fromRun } = cluster;
  const batch = new Batch(state);
  const busy = members.filter(({ slot }) => slot);
  if (busy.length > 0) {
    batch.put(CLUSTER, { ...cluster, due: nextDue(cluster.due, inCaseLost(clock.now()), clock.now()) }, cluster);
    for (const { upgrade } of busy) batch.send({ type: "step-cluster", upgrade, cluster: cluster.name });
    return batch.commit();
  }
  const leftBehind = await nodesLeftBehind(state, cluster, members);
  // Stored before the tasks go, since only they know of these nodes.
  if (leftBehind.length > (cluster.leftBehind?.length ?? 0)) {
    batch.put(CLUSTER, { ...cluster, leftBehind }, cluster);
    const noted = (await batch.commit()) ? await table.get(CLUSTER, keys.cluster(name, fromRun)) : undefined;
    return noted?.deletedAt !== undefined && forgetCluster(state, noted);
  }
  for (const member of members) if (!(await forgetMember(state, member, cluster))) return false;
  const identity =
    cluster.uid === undefined ? undefined : await table.get(IDENTITY, keys.identity(cluster.uid, fromRun));
  if (identity?.cluster === cluster.name) batch.remove(IDENTITY, identity);
  if (cluster.agent) await removeCalls(state, cluster.name);
  batch.discard(cluster.agent ? keys.presence(name) : keys.credential(name, fromRun));
  const tombstone = tombstoneOf(cluster);
  if (leftBehind.length > 0 && clock.now() < (tombstone.due ?? 0)) batch.put(CLUSTER, tombstone, cluster);
  else batch.remove(CLUSTER, cluster);
  return batch.commit();
}
