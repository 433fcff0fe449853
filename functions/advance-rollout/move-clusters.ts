import pMap from "p-map";
import { chunksOf } from "../../shared/data/collections.ts";
import { owesExpiryNotice } from "../../shared/engine/cluster/refresh.ts";
import { grantSlot, requestRecheck, requestSurvey, startLooking } from "../../shared/engine/cluster-state.ts";
import type { StageAssessment } from "../../shared/engine/rollout/assess-stage.ts";
import { afterMoving, allowance, ENROLLED_PER_MOVE } from "../../shared/engine/rollout/slots.ts";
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

const PAGE = 20 * CLUSTERS_PER_TRANSACTION;

async function nextClusters(
  { table }: State,
  upgrade: UpgradeRecord,
  { scope, enrolling }: Rollout,
  limit: number,
): Promise<RecordPage<ClusterRecord>> {
  const after = enrolling?.after;
  if (!scope) return table.page(CLUSTER, { ...ranges.clusters, limit, after });
  const left = scope.filter((name) => after === undefined || name > after).sort();
  const names = left.slice(0, limit);
  return {
    records: await clustersFor(table, upgrade, names),
    next: left.length > limit ? names.at(-1) : undefined,
  };
}

/** Matches the next page of clusters against the Upgrade. A page that loses a race is simply done again. */
export async function assignNextPage(state: State, upgrade: UpgradeRecord, rollout: Rollout): Promise<void> {
  const pace = paceOf(state);
  const limit = Math.min(PAGE, ENROLLED_PER_MOVE * allowance(rollout, pace, state.clock.now()));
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
  const paced = afterMoving(rollout, pace, now, records.length / ENROLLED_PER_MOVE);
  transaction.put(
    ROLLOUT,
    { ...rollout, ...paced, enrolling, due: nextDue(rollout.due, inCaseLost(now), now) },
    rollout,
  );
  // The rollout may be newer than this Upgrade, by which no cluster seemed to need a move.
  transaction.requireUnchanged(UPGRADE, upgrade);
  await transaction.commit();
}

export const WAKE_PAGE = 20 * CLUSTERS_PER_TRANSACTION;

/** Sends the next page of a stage's waiting clusters to be looked at. */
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
 * Gives slots to the first clusters that are ready, by name. The write is conditional on the rollout and changes it,
 * so of two handlers that counted the same free slots, one wins. False if there was nobody to admit.
 */
export async function admit(state: State, rollout: Rollout, stage: string, free: number): Promise<boolean> {
  const { table, clock } = state;
  const limit = Math.min(free, CLUSTERS_PER_TRANSACTION);
  const { clusterRollouts } = await readClusterRollouts(table, rollout, { standing: "ready", stage, limit });
  const claims = await Promise.all(
    clusterRollouts.map(({ cluster }) => table.get(CLUSTER_LOCK, keys.clusterLock(cluster))),
  );
  // These find out for themselves that another Upgrade has their cluster, and leave the line.
  await enqueue(state, ...clusterRollouts.filter((_member, index) => claims[index]).map(stepMessage));
  const unclaimed = clusterRollouts.filter((_member, index) => !claims[index]);
  if (unclaimed.length === 0) return false;

  const transaction = new Transaction(state);
  for (const clusterRollout of unclaimed) {
    putClusterRollout(
      transaction,
      grantSlot(clusterRollout, { stage, pool: slotPool(rollout) }, clock.now()),
      clusterRollout,
    );
    transaction.send(stepMessage(clusterRollout));
  }
  const paced = afterMoving(rollout, paceOf(state), clock.now(), unclaimed.length);
  const stages = rollout.stages.map((record) =>
    record.name === stage ? { ...record, openedAt: record.openedAt ?? clock.now(), recheckAt: undefined } : record,
  );
  transaction.put(ROLLOUT, { ...rollout, ...paced, stages, worked: true }, rollout);
  await transaction.commit();
  return true;
}

// Looks at clusters that a rollout asks for out of their turn.

const AT_ONCE = 100;

async function sendAll(
  state: State,
  rollout: Rollout,
  which: { standing: ClusterState; stage?: string },
  change: (clusterRollout: ClusterRollout) => ClusterRollout,
): Promise<void> {
  const { clusterRollouts } = await readClusterRollouts(state.table, rollout, {
    ...which,
    limit: Number.POSITIVE_INFINITY,
  });
  await pMap(
    clusterRollouts,
    (listed) =>
      changeClusterRollout(state, listed, (clusterRollout) =>
        clusterRollout.standing === which.standing ? change(clusterRollout) : undefined,
      ),
    { concurrency: AT_ONCE },
  );
}

/** Each counts as finished again only once it has answered, with no new node, and has passed the checks. */
export function sendForLastLook(state: State, rollout: Rollout, stage: string): Promise<void> {
  return sendAll(state, rollout, { standing: "succeeded", stage }, (clusterRollout) =>
    requestRecheck(clusterRollout, state.clock.now()),
  );
}

export function sendForSurvey(state: State, rollout: Rollout): Promise<void> {
  return sendAll(state, rollout, { standing: "waiting" }, (clusterRollout) =>
    requestSurvey(clusterRollout, state.clock.now()),
  );
}
