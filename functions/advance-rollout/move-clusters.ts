import pMap from "p-map";
import { chunksOf } from "../../shared/data/collections.ts";
import { owesExpiryNotice } from "../../shared/engine/cluster/refresh.ts";
import { grantSlot, startLooking } from "../../shared/engine/cluster-state.ts";
import type { StageAssessment } from "../../shared/engine/rollout/assess-stage.ts";
import { ASSIGNMENTS_PER_MOVE, countMoves, movesLeft } from "../../shared/engine/rollout/slots.ts";
import { inCaseLost, nextDue } from "../../shared/engine/timing.ts";
import type { ClusterRecord } from "../../shared/model/records/cluster-record.ts";
import type { ClusterRollout, ClusterState } from "../../shared/model/records/cluster-rollout.ts";
import { type Rollout, slotPool } from "../../shared/model/records/rollout.ts";
import type { UpgradeRecord } from "../../shared/model/records/upgrade-record.ts";
import {
  CLUSTERS_PER_TRANSACTION,
  changeClusterRollout,
  putClusterRollout,
  readClusterRollouts,
  stepMessage,
} from "../../shared/state/cluster-rollouts.ts";
import { clustersFor } from "../../shared/state/clusters.ts";
import { keys, ranges } from "../../shared/state/keys.ts";
import { CLUSTER, CLUSTER_LOCK, ROLLOUT, UPGRADE } from "../../shared/state/record-types.ts";
import { assignClusters } from "../../shared/state/rollouts.ts";
import type { RecordPage } from "../../shared/state/table.ts";
import { enqueue, paceOf, type State, Transaction } from "../../shared/state/transaction.ts";

// The writes that move many clusters at once: into stages, out of waiting, into slots, and back for another check.

const WRITES_AT_ONCE = 100;
export const PAGE = 20 * CLUSTERS_PER_TRANSACTION;

async function nextClusters(
  { table }: State,
  upgrade: UpgradeRecord,
  { scope, enrolling }: Rollout,
  limit: number,
): Promise<RecordPage<ClusterRecord>> {
  const after = enrolling?.after;
  if (!scope) return table.page(CLUSTER, { ...ranges.clusters, limit, after });
  const remaining = scope.filter((name) => after === undefined || name > after).sort();
  const names = remaining.slice(0, limit);
  const next = remaining.length > limit ? names.at(-1) : undefined;
  return { records: await clustersFor(table, upgrade, names), next };
}

/** Assigns the next page of clusters to stages. A page that loses a race is simply done again. */
export async function assignNextPage(state: State, upgrade: UpgradeRecord, rollout: Rollout): Promise<void> {
  const pace = paceOf(state);
  const limit = Math.min(PAGE, ASSIGNMENTS_PER_MOVE * movesLeft(rollout, pace, state.clock.now()));
  const { records, next } = await nextClusters(state, upgrade, rollout, limit);
  const written = await Promise.all(
    chunksOf(records, CLUSTERS_PER_TRANSACTION).map(async (clusters) => {
      const transaction = new Transaction(state);
      await assignClusters(transaction, upgrade, rollout, clusters);
      for (const cluster of clusters.filter((each) => owesExpiryNotice(upgrade, each, state.clock.now()))) {
        transaction.send({ type: "observe-cluster", cluster: cluster.name, fromRun: cluster.fromRun });
      }
      return transaction.commit();
    }),
  );
  if (written.includes(false)) return;
  const now = state.clock.now();
  const transaction = new Transaction(state);
  const enrolling = next === undefined ? undefined : { after: next };
  const paced = countMoves(rollout, pace, now, records.length / ASSIGNMENTS_PER_MOVE);
  const due = nextDue(rollout.due, inCaseLost(now), now);
  transaction.put(ROLLOUT, { ...rollout, ...paced, enrolling, due }, rollout);
  // If this Upgrade was already outdated, no cluster seemed to need a move, and the page must not count as done.
  transaction.requireUnchanged(UPGRADE, upgrade);
  await transaction.commit();
}

/** Wakes the next page of a stage's waiting clusters, so that they are planned. */
export async function wakeStage(
  state: State,
  rollout: Rollout,
  { name, counts }: StageAssessment,
  limit: number,
): Promise<void> {
  const standing = counts.halted ? "halted" : "waiting";
  const { clusterRollouts } = await readClusterRollouts(state.table, rollout, { standing, stage: name, limit });
  await Promise.all(
    chunksOf(clusterRollouts, CLUSTERS_PER_TRANSACTION).map((chunk) => {
      const transaction = new Transaction(state);
      for (const clusterRollout of chunk) {
        putClusterRollout(transaction, startLooking(clusterRollout, state.clock.now()), clusterRollout);
        transaction.send(stepMessage(clusterRollout));
      }
      return transaction.commit();
    }),
  );
}

/**
 * Grants slots to the first ready clusters, by name. The write changes the rollout and is conditional on it, so if two
 * handlers counted the same free slots, only one wins. False if no cluster could be admitted.
 */
export async function admit(state: State, rollout: Rollout, stage: string, free: number): Promise<boolean> {
  const { table, clock } = state;
  const limit = Math.min(free, CLUSTERS_PER_TRANSACTION);
  const { clusterRollouts } = await readClusterRollouts(table, rollout, { standing: "ready", stage, limit });
  const locks = await Promise.all(
    clusterRollouts.map(({ cluster }) => table.get(CLUSTER_LOCK, keys.clusterLock(cluster))),
  );
  // Another Upgrade has locked these. Once woken, they find that out and stop being `ready`.
  await enqueue(state, ...clusterRollouts.filter((_record, index) => locks[index]).map(stepMessage));
  const unlocked = clusterRollouts.filter((_record, index) => !locks[index]);
  if (unlocked.length === 0) return false;

  const transaction = new Transaction(state);
  const slot = { stage, pool: slotPool(rollout) };
  for (const clusterRollout of unlocked) {
    putClusterRollout(transaction, grantSlot(clusterRollout, slot, clock.now()), clusterRollout);
    transaction.send(stepMessage(clusterRollout));
  }
  const paced = countMoves(rollout, paceOf(state), clock.now(), unlocked.length);
  const stages = rollout.stages.map((record) =>
    record.name === stage ? { ...record, openedAt: record.openedAt ?? clock.now(), recheckAt: undefined } : record,
  );
  transaction.put(ROLLOUT, { ...rollout, ...paced, stages, worked: true }, rollout);
  await transaction.commit();
  return true;
}

/** Makes the same request of every cluster that is in this state, and still is when it is written. */
export async function requestOfAll(
  state: State,
  rollout: Rollout,
  which: { standing: ClusterState; stage?: string },
  request: (clusterRollout: ClusterRollout, now: number) => ClusterRollout,
): Promise<void> {
  const { clusterRollouts } = await readClusterRollouts(state.table, rollout, { ...which, limit: Infinity });
  const change = (current: ClusterRollout): ClusterRollout | undefined =>
    current.standing === which.standing ? request(current, state.clock.now()) : undefined;
  await pMap(clusterRollouts, (listed) => changeClusterRollout(state, listed, change), { concurrency: WRITES_AT_ONCE });
}
