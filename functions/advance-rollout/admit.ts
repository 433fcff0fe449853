import { chunksOf } from "../../shared/data/collections.ts";
import { grantSlot, startLooking } from "../../shared/engine/cluster-state.ts";
import type { StageState } from "../../shared/engine/rollout/assess-stage.ts";
import { afterMoving } from "../../shared/engine/rollout/pacing.ts";
import { type Rollout, slotPool } from "../../shared/model/records/rollout.ts";
import {
  CLUSTERS_PER_TRANSACTION,
  putClusterRollout,
  readClusterRollouts,
  stepOf,
} from "../../shared/state/cluster-rollouts.ts";
import { keys } from "../../shared/state/keys.ts";
import { CLUSTER_LOCK, ROLLOUT } from "../../shared/state/record-types.ts";
import { enqueue, paceOf, type State, Transaction } from "../../shared/state/transaction.ts";

export const WAKE_PAGE = 20 * CLUSTERS_PER_TRANSACTION;

/** Sends the next page of a stage's waiting clusters to be looked at. */
export async function wakeStage(
  state: State,
  rollout: Rollout,
  { name, counts }: StageState,
  limit: number,
): Promise<void> {
  const standing = counts.halted ? "halted" : "waiting";
  const { clusterRollouts } = await readClusterRollouts(state.table, rollout, { standing, stage: name, limit });
  await Promise.all(
    chunksOf(clusterRollouts, CLUSTERS_PER_TRANSACTION).map((chunk) => {
      const transaction = new Transaction(state);
      for (const clusterRollout of chunk) {
        putClusterRollout(transaction, startLooking(clusterRollout, state.clock.now()), clusterRollout);
        transaction.send(stepOf(clusterRollout));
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
  await enqueue(state, ...clusterRollouts.filter((_member, index) => claims[index]).map(stepOf));
  const unclaimed = clusterRollouts.filter((_member, index) => !claims[index]);
  if (unclaimed.length === 0) return false;

  const transaction = new Transaction(state);
  for (const clusterRollout of unclaimed) {
    putClusterRollout(
      transaction,
      grantSlot(clusterRollout, { stage, pool: slotPool(rollout) }, clock.now()),
      clusterRollout,
    );
    transaction.send(stepOf(clusterRollout));
  }
  const paced = afterMoving(rollout, paceOf(state), clock.now(), unclaimed.length);
  const stages = rollout.stages.map((record) =>
    record.name === stage ? { ...record, openedAt: record.openedAt ?? clock.now(), recheckAt: undefined } : record,
  );
  transaction.put(ROLLOUT, { ...rollout, ...paced, stages, worked: true }, rollout);
  await transaction.commit();
  return true;
}
