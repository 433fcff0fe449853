import { heedingIgnore } from "../engine/preflight/record.ts";
import { afterMove } from "../engine/rollout/departures.ts";
import { enrol, heedsEdits } from "../engine/rollout/enrolment.ts";
import type { ClusterRecord } from "../model/records/cluster-record.ts";
import type { Rollout } from "../model/records/rollout.ts";
import type { UpgradeRecord } from "../model/records/upgrade-record.ts";
import { putClusterRollout } from "./cluster-rollouts.ts";
import { keys, ranges } from "./keys.ts";
import { CLUSTER, CLUSTER_ROLLOUT, ROLLOUT, UPGRADE } from "./record-types.ts";
import { newestRollout } from "./rollout-facts.ts";
import { retryOnConflict, type State, Transaction } from "./transaction.ts";

/** Adds the clusters' places in a rollout to the batch, and wakes those that an edit concerns. True if a place changes. */
export async function enrolInto(
  transaction: Transaction,
  upgrade: UpgradeRecord,
  rollout: Rollout,
  clusters: ClusterRecord[],
): Promise<boolean> {
  const { table, clock } = transaction.state;
  const clusterRollouts = await Promise.all(
    clusters.map(({ name }) => table.get(CLUSTER_ROLLOUT, keys.clusterRollout(rollout.upgrade, name))),
  );
  const now = clock.now();
  let { departures } = rollout;
  let changed = false;
  for (const [index, cluster] of clusters.entries()) {
    const before = clusterRollouts[index];
    const enrolled = enrol({ now, upgrade, rollout, cluster }, before);
    if (!enrolled) continue;
    const moved = afterMove({ upgrade, rollout: { ...rollout, departures }, now }, before, enrolled);
    const after = heedingIgnore(moved.clusterRollout, upgrade);
    departures = moved.departures;
    if (heedsEdits(after, upgrade))
      transaction.send({ type: "step-cluster", upgrade: rollout.upgrade, cluster: cluster.name });
    if (after === before) continue;
    putClusterRollout(transaction, after, before);
    transaction.requireUnchanged(CLUSTER, cluster);
    transaction.requireUnchanged(UPGRADE, upgrade);
    changed = true;
  }
  if (departures !== rollout.departures) transaction.put(ROLLOUT, { ...rollout, departures }, rollout);
  return changed;
}

/** Gives a cluster that is new, edited or deleted its place in every Upgrade's newest rollout, and no other cluster. */
export async function enrolEverywhere(state: State, name: string, fromRun?: boolean): Promise<void> {
  const { table } = state;
  for (const { resource } of await table.all(UPGRADE, ranges.upgrades)) {
    await retryOnConflict(async () => {
      const cluster = await table.get(CLUSTER, keys.cluster(name, fromRun));
      const upgrade = await table.get(UPGRADE, keys.upgrade(resource.metadata.name));
      const rollout = upgrade && (await newestRollout(state, upgrade));
      if (!cluster || !upgrade || !rollout || upgrade.deletedAt !== undefined) return true;
      const transaction = new Transaction(state);
      if (await enrolInto(transaction, upgrade, rollout, [cluster])) {
        transaction.send({ type: "advance-rollout", upgrade: rollout.upgrade });
      }
      return (await transaction.commit()) || undefined;
    });
  }
}
