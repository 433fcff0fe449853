import { causedByCluster, stageInProgress } from "../engine/conditions/rollout.ts";
import { replanIfIgnoreChanged } from "../engine/preflight/record.ts";
import { type Assessment, mayAllBeNewer, type RolloutContext } from "../engine/rollout/assess.ts";
import { assignCluster, reactsToEdits, trackStageChange } from "../engine/rollout/assignment.ts";
import { clusterCondition } from "../engine/rollout/stage-gate.ts";
import { stagesOf } from "../engine/strategy.ts";
import type { Condition } from "../model/reasons.ts";
import type { ClusterRecord } from "../model/records/cluster-record.ts";
import type { ClusterRollout } from "../model/records/cluster-rollout.ts";
import type { Rollout } from "../model/records/rollout.ts";
import type { UpgradeRecord } from "../model/records/upgrade-record.ts";
import { putClusterRollout, readClusterRollouts, readSlots, readStateCounts } from "./cluster-rollouts.ts";
import { keys, ranges } from "./keys.ts";
import { CLUSTER, CLUSTER_ROLLOUT, ROLLOUT, UPGRADE } from "./record-types.ts";
import type { Table } from "./table.ts";
import { retryTransaction, type State, type Transaction } from "./transaction.ts";

export async function liveUpgrades(table: Table): Promise<UpgradeRecord[]> {
  return (await table.all(UPGRADE, ranges.upgrades)).filter(({ deletedAt }) => deletedAt === undefined);
}

export async function appliedUpgrades(table: Table): Promise<UpgradeRecord[]> {
  return (await liveUpgrades(table)).filter(({ run }) => !run);
}

const PAGE = 100;

export async function newestRollout({ table }: State, upgrade: UpgradeRecord): Promise<Rollout | undefined> {
  if (upgrade.newest <= upgrade.buried) return undefined;
  return table.get(ROLLOUT, keys.rollout(upgrade.resource.metadata.name, upgrade.newest));
}

/** The first skipped cluster's condition, if every one was skipped because all its nodes are newer than the target. */
async function checkAllNewer(
  { table }: State,
  upgrade: UpgradeRecord,
  rollout: Rollout,
): Promise<Condition | undefined> {
  let example: Condition | undefined;
  for (const { name: stage } of stagesOf(upgrade.resource.spec)) {
    let after: string | undefined;
    do {
      const query = { standing: "skipped", stage, limit: PAGE, after } as const;
      const { clusterRollouts, next } = await readClusterRollouts(table, rollout, query);
      if (clusterRollouts.some(({ planned, dropped }) => dropped || !planned?.verdict?.allNewer)) return undefined;
      example ??= clusterRollouts[0]?.why;
      after = next;
    } while (after !== undefined);
  }
  return example;
}

export async function loadRolloutContext(
  state: State,
  upgrade: UpgradeRecord,
  rollout: Rollout,
): Promise<RolloutContext> {
  // Read the slots first. A cluster that fails between the reads then counts twice, never as a free slot with no
  // failure.
  const slots = await readSlots(state.table, rollout);
  const stateCounts = await readStateCounts(state.table, rollout);
  const allNewer = mayAllBeNewer(upgrade, rollout, stateCounts)
    ? await checkAllNewer(state, upgrade, rollout)
    : undefined;
  return { now: state.clock.now(), upgrade, rollout, stateCounts, slots, allNewer };
}

/** The rollout's own condition, or else that of the cluster that holds it up. */
export async function loadCondition(
  { table }: State,
  { upgrade, rollout }: RolloutContext,
  { why, culprit }: Pick<Assessment, "why" | "culprit">,
): Promise<{ why?: Condition; clusterRollout?: ClusterRollout }> {
  if (why || !culprit) return { why };
  const [clusterRollout] = (await readClusterRollouts(table, rollout, { ...culprit, limit: 1 })).clusterRollouts;
  const own = clusterRollout && clusterCondition(upgrade, rollout, clusterRollout);
  if (!clusterRollout || !own) return { why: stageInProgress(culprit.stage) };
  return { why: causedByCluster(clusterRollout.cluster, own), clusterRollout };
}

/** Adds the clusters' assignments to the transaction, and wakes those that an edit affects. True if any changes. */
export async function assignClusters(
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
    const assigned = assignCluster({ now, upgrade, rollout, cluster }, before);
    if (!assigned) continue;
    const moved = trackStageChange({ upgrade, rollout: { ...rollout, departures }, now }, before, assigned);
    const after = replanIfIgnoreChanged(moved.clusterRollout, upgrade);
    departures = moved.departures;
    if (reactsToEdits(after, upgrade))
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

/** Assigns one new, edited or deleted cluster in every Upgrade's newest rollout. */
export async function assignInAllRollouts(state: State, name: string, fromRun?: boolean): Promise<void> {
  const { table } = state;
  for (const { resource } of await table.all(UPGRADE, ranges.upgrades)) {
    await retryTransaction(state, async (transaction) => {
      const cluster = await table.get(CLUSTER, keys.cluster(name, fromRun));
      const upgrade = await table.get(UPGRADE, keys.upgrade(resource.metadata.name));
      const rollout = upgrade && (await newestRollout(state, upgrade));
      if (!cluster || !upgrade || !rollout || upgrade.deletedAt !== undefined) return;
      if (await assignClusters(transaction, upgrade, rollout, [cluster])) {
        transaction.send({ type: "advance-rollout", upgrade: rollout.upgrade });
      }
    });
  }
}
