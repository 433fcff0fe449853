import { chunksOf } from "../../shared/data/collections.ts";
import { owesExpiryNotice } from "../../shared/engine/cluster/upkeep.ts";
import { afterMoving, allowance, ENROLLED_PER_MOVE } from "../../shared/engine/rollout/pacing.ts";
import { inCaseLost, nextDue } from "../../shared/engine/timing.ts";
import type { ClusterRecord } from "../../shared/model/records/cluster-record.ts";
import type { Rollout } from "../../shared/model/records/rollout.ts";
import type { UpgradeRecord } from "../../shared/model/records/upgrade-record.ts";
import { CLUSTERS_PER_TRANSACTION } from "../../shared/state/cluster-rollouts.ts";
import { clustersFor } from "../../shared/state/clusters.ts";
import { enrolInto } from "../../shared/state/enrol.ts";
import { ranges } from "../../shared/state/keys.ts";
import { CLUSTER, ROLLOUT, UPGRADE } from "../../shared/state/record-types.ts";
import type { RecordPage } from "../../shared/state/table.ts";
import { paceOf, type State, Transaction } from "../../shared/state/transaction.ts";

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
export async function enrolPage(state: State, upgrade: UpgradeRecord, rollout: Rollout): Promise<void> {
  const pace = paceOf(state);
  const limit = Math.min(PAGE, ENROLLED_PER_MOVE * allowance(rollout, pace, state.clock.now()));
  const { records, next } = await nextClusters(state, upgrade, rollout, limit);
  const written = await Promise.all(
    chunksOf(records, CLUSTERS_PER_TRANSACTION).map(async (clusters) => {
      const transaction = new Transaction(state);
      await enrolInto(transaction, upgrade, rollout, clusters);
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
