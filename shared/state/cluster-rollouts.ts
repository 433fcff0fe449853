import pMap from "p-map";
import { chunksOf } from "../data/collections.ts";
import { sameData } from "../data/digest.ts";
import { isFailedOrBlocked, isFinal } from "../engine/cluster-state.ts";
import type { Message } from "../model/messages.ts";
import { type ClusterRollout, type ClusterState, clusterStateSchema } from "../model/records/cluster-rollout.ts";
import { type Rollout, type SlotChanges, type StateCounts, slotPool } from "../model/records/rollout.ts";
import { SECOND } from "../time/clock.ts";
import { shardOfCluster } from "./counters.ts";
import { keys, ranges } from "./keys.ts";
import { CLUSTER_LOCK, CLUSTER_ROLLOUT, STATE_INDEX, type StateIndexEntry } from "./record-types.ts";
import type { RecordPage, Table } from "./table.ts";
import { outgoing, paceOf, retryTransaction, type State, type Transaction } from "./transaction.ts";

/** Each cluster takes up to eight actions, with the shards of its counters. */
export const CLUSTERS_PER_TRANSACTION = 12;
/** The most clusters that are changed in one go. */
export const PAGE = 20 * CLUSTERS_PER_TRANSACTION;
/** For `pMap` over a list that grows with the fleet. */
export const BOUNDED = { concurrency: 32 };
const INDEX_PAGE = 500;

/** A cluster that gives up its slot in one of these states must not be replaced. */
export const SETBACKS: ClusterState[] = ["failed", "rechecking", "ailing"];

function indexEntryOf({ upgrade, rollout, standing, stage, cluster }: ClusterRollout): StateIndexEntry {
  return { upgrade, rollout, standing, stage, cluster };
}

/** The fields of an index entry that are not part of its key. */
function indexDetailsOf(clusterRollout: ClusterRollout): Pick<StateIndexEntry, "reason" | "mayHaveCordons"> {
  const { standing, why, dropped, planned } = clusterRollout;
  return {
    reason: isFailedOrBlocked(standing) || standing === "held" ? why?.reason : undefined,
    mayHaveCordons: dropped?.reason === "SkippedByUser" || planned?.leftBehind?.length ? true : undefined,
  };
}

function addToCount(transaction: Transaction, entry: StateIndexEntry, amount: number, state = entry.standing): void {
  const { upgrade, rollout, stage, cluster } = entry;
  transaction.add(keys.stateCounts(upgrade, rollout), `${state}#${stage}`, amount, shardOfCluster(cluster));
}

function addToSlots(transaction: Transaction, holder: ClusterRollout, counter: string, amount: number): void {
  const { upgrade, cluster, slot } = holder;
  if (slot) transaction.add(keys.slots(upgrade, slot.pool), counter, amount, shardOfCluster(cluster));
}

/**
 * The only way to write a ClusterRollout. It updates the state index, the state counts, the slots and the cluster lock
 * in the same transaction, so that none of them can drift.
 */
export function putClusterRollout(
  transaction: Transaction,
  after: ClusterRollout | undefined,
  before: ClusterRollout | undefined,
): void {
  if (after) transaction.put(CLUSTER_ROLLOUT, after, before);
  else if (before) transaction.remove(CLUSTER_ROLLOUT, before);

  const [was, is] = [before && indexEntryOf(before), after && indexEntryOf(after)];
  const [moved, details] = [!sameData(was, is), after && indexDetailsOf(after)];
  if (is && (moved || !sameData(details, before && indexDetailsOf(before))))
    transaction.overwrite(STATE_INDEX, { ...is, ...details, begun: after?.begun });
  if (moved) {
    if (was) transaction.discard(STATE_INDEX.key(was));
    // The older rollout keeps its count of finished clusters, and counts the others as skipped.
    const changedRollout = was && is && was.rollout !== is.rollout;
    if (was && !(changedRollout && isFinal(was.standing))) addToCount(transaction, was, -1);
    if (changedRollout && !isFinal(was.standing)) addToCount(transaction, was, 1, "skipped");
    if (is) addToCount(transaction, is, 1);
  }

  if (sameData(before?.slot, after?.slot)) return;
  if (before?.slot) addToSlots(transaction, before, `#${before.slot.stage}`, -1);
  if (after?.slot) addToSlots(transaction, after, `#${after.slot.stage}`, 1);
  if (after?.slot && !before?.slot) {
    transaction.put(CLUSTER_LOCK, { cluster: after.cluster, upgrade: after.upgrade }, undefined);
    addToSlots(transaction, after, "granted", 1);
  }
  if (before?.slot && !after?.slot) {
    transaction.discard(keys.clusterLock(before.cluster));
    if (after && SETBACKS.includes(after.standing)) addToSlots(transaction, before, "setbacks", 1);
  }
}

/** The records of those of the clusters that are still in this rollout. */
export async function readNamed(table: Table, rollout: Rollout, clusters: string[]): Promise<ClusterRollout[]> {
  const read = (cluster: string): Promise<ClusterRollout | undefined> =>
    table.get(CLUSTER_ROLLOUT, keys.clusterRollout(rollout.upgrade, cluster));
  const found = await pMap(clusters, read, BOUNDED);
  return found.flatMap((record) => (record?.rollout === rollout.number ? record : []));
}

/** Splits a page into transactions, and runs as many of them together as the store can take. */
export function inTransactions<T, R>(state: State, page: T[], write: (some: T[]) => Promise<R>): Promise<R[]> {
  return pMap(chunksOf(page, CLUSTERS_PER_TRANSACTION), write, { concurrency: paceOf(state).transactionsAtOnce });
}

/**
 * Applies `change` to the current records of a page of clusters, and wakes `step-cluster`. It leaves out a cluster that
 * has moved to another rollout, or for which `change` returns undefined.
 */
export async function changeClusterRollouts(
  state: State,
  rollout: Rollout,
  clusters: string[],
  change: (clusterRollout: ClusterRollout, now: number) => ClusterRollout | undefined,
): Promise<void> {
  await inTransactions(state, clusters, (some) =>
    retryTransaction(state, async (transaction) => {
      for (const before of await readNamed(state.table, rollout, some)) {
        const after = change(before, state.clock.now());
        if (!after) continue;
        putClusterRollout(transaction, { ...after }, before);
        transaction.send(stepMessage(before));
      }
    }),
  );
}

export async function readStateCounts(table: Table, rollout: Rollout): Promise<StateCounts> {
  const stateCounts: StateCounts = new Map();
  const counters = await table.counters(keys.stateCounts(rollout.upgrade, rollout.number));
  for (const [counter, amount] of Object.entries(counters)) {
    const [standing, stage = ""] = counter.split("#");
    if (amount !== 0)
      stateCounts.set(stage, { ...stateCounts.get(stage), [clusterStateSchema.parse(standing)]: amount });
  }
  return stateCounts;
}

interface Slots {
  /** How many clusters have a slot, by stage. Some may still be finishing a node of an older rollout. */
  slots: Map<string, number>;
  slotChanges: SlotChanges;
}

export async function readPool(table: Table, rollout: Rollout): Promise<Slots> {
  const counters = await table.counters(keys.slots(rollout.upgrade, slotPool(rollout)));
  const held = Object.entries(counters).filter(([counter, amount]) => counter.startsWith("#") && amount !== 0);
  const { granted = 0, setbacks = 0 } = counters;
  return {
    slots: new Map(held.map(([counter, amount]) => [counter.slice(1), amount])),
    slotChanges: { granted, setbacks },
  };
}

export async function readSlots(table: Table, rollout: Rollout): Promise<Map<string, number>> {
  return (await readPool(table, rollout)).slots;
}

interface Selection {
  standing?: ClusterState;
  stage?: string;
}

type PageOf = Selection & { limit: number; after?: string };

export function readStateIndex(
  table: Table,
  { upgrade, number }: Pick<Rollout, "upgrade" | "number">,
  { standing, stage, limit, after }: PageOf,
): Promise<RecordPage<StateIndexEntry>> {
  return table.page(STATE_INDEX, { ...ranges.stateIndex(upgrade, number, standing, stage), limit, after });
}

/** The entries of each selection in turn, a page at a time. */
async function* stateIndexPages(
  table: Table,
  rollout: Pick<Rollout, "upgrade" | "number">,
  selections: Selection[],
): AsyncIterable<StateIndexEntry[]> {
  for (const selection of selections) {
    let after: string | undefined;
    do {
      const { records, next } = await readStateIndex(table, rollout, { ...selection, limit: INDEX_PAGE, after });
      yield records;
      after = next;
    } while (after !== undefined);
  }
}

/** The index entries of all clusters in these states. They are small: 10,000 take about 2 MB. */
export async function clustersIn(
  table: Table,
  rollout: Pick<Rollout, "upgrade" | "number">,
  states: ClusterState[],
): Promise<StateIndexEntry[]> {
  const entries: StateIndexEntry[] = [];
  for await (const page of stateIndexPages(
    table,
    rollout,
    states.map((standing) => ({ standing })),
  ))
    entries.push(...page);
  return entries;
}

export function namesIn(entries: { cluster: string }[]): string[] {
  return entries.map(({ cluster }) => cluster);
}

export async function readClusterRollouts(
  table: Table,
  rollout: Rollout,
  which: PageOf,
): Promise<{ clusterRollouts: ClusterRollout[]; next?: string }> {
  const { records, next } = await readStateIndex(table, rollout, which);
  // A cluster's state may have changed since its index entry was read.
  const current = ({ standing, stage }: ClusterRollout): boolean =>
    standing === (which.standing ?? standing) && stage === (which.stage ?? stage);
  return { clusterRollouts: (await readNamed(table, rollout, namesIn(records))).filter(current), next };
}

export function stepMessage({ upgrade, cluster }: Pick<ClusterRollout, "upgrade" | "cluster">): Message {
  return { type: "step-cluster", upgrade, cluster };
}

/** Sends each cluster a message. Their delays spread them out at the rollout's pace. */
export async function wakeClusters(state: State, rollout: Rollout, selections: Selection[]): Promise<void> {
  const { clustersPerSecond } = paceOf(state);
  let woken = 0;
  for await (const entries of stateIndexPages(state.table, rollout, selections)) {
    const messages = entries.map((entry) =>
      outgoing(stepMessage(entry), Math.floor(woken++ / clustersPerSecond) * SECOND),
    );
    if (messages.length > 0) await state.queue.send(messages);
  }
}

/** Those that are most likely to have a node draining come first. */
const IN_FLIGHT: ClusterState[] = ["running", "blocked", "ailing", "unreachable"];

/** Call after a pause, an abort or a failure, so that a draining node is uncordoned now and not at its next check. */
export function wakeClustersInProgress(state: State, rollout: Rollout): Promise<void> {
  return wakeClusters(
    state,
    rollout,
    IN_FLIGHT.map((standing) => ({ standing })),
  );
}
