import { heldEvents } from "../engine/cluster/events.ts";
import { causedByCluster, stageInProgress } from "../engine/conditions/rollout.ts";
import { replanIfIgnoreChanged } from "../engine/preflight/record.ts";
import { type Assessment, mayAllBeNewer, type RolloutContext } from "../engine/rollout/assess.ts";
import { assignCluster, reactsToEdits, trackStageChange } from "../engine/rollout/assignment.ts";
import { clusterCondition } from "../engine/rollout/stage-gate.ts";
import { stagesOf } from "../engine/strategy.ts";
import type { Condition } from "../model/reasons.ts";
import type { ClusterRecord, ClusterRef } from "../model/records/cluster-record.ts";
import type { ClusterRollout } from "../model/records/cluster-rollout.ts";
import { type Rollout, type StateCounts, slotPool } from "../model/records/rollout.ts";
import type { UpgradeRecord } from "../model/records/upgrade-record.ts";
import {
  PAGE,
  putClusterRollout,
  readClusterRollouts,
  readPool,
  readStateCounts,
  stepMessage,
} from "./cluster-rollouts.ts";
import { awaitCounters } from "./counters.ts";
import { recordEvent } from "./events.ts";
import { keys, ranges } from "./keys.ts";
import { CLUSTER, CLUSTER_ROLLOUT, ROLLOUT, UPGRADE } from "./record-types.ts";
import type { Table } from "./table.ts";
import { retryOnConflict, type State, Transaction } from "./transaction.ts";

export async function liveUpgrades(table: Table): Promise<UpgradeRecord[]> {
  return (await table.all(UPGRADE, ranges.upgrades)).filter(({ deletedAt }) => deletedAt === undefined);
}

export async function appliedUpgrades(table: Table): Promise<UpgradeRecord[]> {
  return (await liveUpgrades(table)).filter(({ run }) => !run);
}

export async function newestRollout({ table }: State, upgrade: UpgradeRecord): Promise<Rollout | undefined> {
  if (upgrade.newest <= upgrade.buried) return undefined;
  return table.get(ROLLOUT, keys.rollout(upgrade.resource.metadata.name, upgrade.newest));
}

/** The first skipped cluster's condition, if every one was skipped because all its nodes are newer than the target. */
async function checkAllNewer(
  { table }: State,
  upgrade: UpgradeRecord,
  rollout: Rollout,
  stateCounts: StateCounts,
): Promise<RolloutContext["allNewer"]> {
  let example: Condition | undefined;
  let unseen = 0;
  for (const { name: stage } of stagesOf(upgrade.resource.spec)) {
    unseen += stateCounts.get(stage)?.skipped ?? 0;
    let after: string | undefined;
    do {
      const query = { standing: "skipped", stage, limit: PAGE, after } as const;
      const { clusterRollouts, next } = await readClusterRollouts(table, rollout, query);
      if (clusterRollouts.some(({ planned, dropped }) => dropped || !planned?.verdict?.allNewer)) return undefined;
      example ??= clusterRollouts[0]?.why;
      unseen -= clusterRollouts.length;
      after = next;
    } while (after !== undefined);
  }
  return unseen > 0 ? "unknown" : example;
}

/**
 * With `settled`, the counters hold the whole of every transaction that the rollout's record or the slots show a part
 * of. That takes writes, so ask for it only before a decision that cannot be taken back.
 */
export async function loadRolloutContext(
  state: State,
  upgrade: UpgradeRecord,
  rollout: Rollout,
  settled = false,
): Promise<RolloutContext> {
  // Read the slots first. A cluster that fails between the reads then counts twice, never as a free slot with no
  // failure.
  let pool = await readPool(state.table, rollout);
  if (settled && pool.slotChanges.granted !== rollout.slotChanges?.granted) {
    await awaitCounters(state, keys.slots(rollout.upgrade, slotPool(rollout)));
    pool = await readPool(state.table, rollout);
  }
  if (settled) await awaitCounters(state, keys.stateCounts(rollout.upgrade, rollout.number));
  const stateCounts = await readStateCounts(state.table, rollout);
  const allNewer = mayAllBeNewer(upgrade, rollout, stateCounts)
    ? await checkAllNewer(state, upgrade, rollout, stateCounts)
    : undefined;
  return { now: state.clock.now(), upgrade, rollout, stateCounts, ...pool, allNewer };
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

interface Assigned {
  changed: boolean;
  /** The records of the clusters that an edit affects. The caller wakes them. */
  affected: ClusterRollout[];
}

/** Adds the clusters' assignments to the transaction. The caller sees to it that the Upgrade is still this one. */
export async function assignClusters(
  transaction: Transaction,
  upgrade: UpgradeRecord,
  rollout: Rollout,
  clusters: ClusterRecord[],
): Promise<Assigned> {
  const { table, clock } = transaction.state;
  const clusterRollouts = await Promise.all(
    clusters.map(({ name }) => table.get(CLUSTER_ROLLOUT, keys.clusterRollout(rollout.upgrade, name))),
  );
  const now = clock.now();
  let { departures } = rollout;
  const result: Assigned = { changed: false, affected: [] };
  for (const [index, cluster] of clusters.entries()) {
    const before = clusterRollouts[index];
    const assigned = assignCluster({ now, upgrade, rollout, cluster }, before);
    if (!assigned) continue;
    const moved = trackStageChange({ upgrade, rollout: { ...rollout, departures }, now }, before, assigned);
    const after = replanIfIgnoreChanged(moved.clusterRollout, upgrade);
    departures = moved.departures;
    if (reactsToEdits(after, upgrade)) result.affected.push(after);
    if (after === before) continue;
    putClusterRollout(transaction, after, before);
    for (const event of heldEvents({ rollout, cluster }, before, after)) recordEvent(transaction, event);
    transaction.requireUnchanged(CLUSTER, cluster);
    result.changed = true;
  }
  if (departures !== rollout.departures) transaction.put(ROLLOUT, { ...rollout, departures }, rollout);
  return result;
}

export async function isCurrent(table: Table, upgrade: UpgradeRecord): Promise<boolean> {
  const current = await table.get(UPGRADE, UPGRADE.key(upgrade));
  return current !== undefined && table.revisionOf(current) === table.revisionOf(upgrade);
}

/**
 * Undefined if it must be done again. The Upgrade is read again after the write, since conditions on it from many
 * clusters would keep a pause from being written. Meanwhile a cluster in the wrong stage starts nothing.
 */
async function assignInRollout(state: State, name: string, ref: ClusterRef): Promise<true | undefined> {
  const { table } = state;
  const cluster = await table.get(CLUSTER, keys.cluster(ref.name, ref.fromRun));
  const upgrade = await table.get(UPGRADE, keys.upgrade(name));
  const rollout = upgrade && (await newestRollout(state, upgrade));
  if (!cluster || !upgrade || !rollout || upgrade.deletedAt !== undefined) return true;
  const transaction = new Transaction(state);
  const { changed, affected } = await assignClusters(transaction, upgrade, rollout, [cluster]);
  for (const clusterRollout of affected) transaction.send(stepMessage(clusterRollout));
  if (changed) transaction.send({ type: "advance-rollout", upgrade: name });
  return ((await transaction.commit()) && (!changed || (await isCurrent(table, upgrade)))) || undefined;
}

/** Assigns one new, edited or deleted cluster in every Upgrade's newest rollout. */
export async function assignInAllRollouts(state: State, name: string, fromRun?: boolean): Promise<void> {
  for (const { resource } of await state.table.all(UPGRADE, ranges.upgrades))
    await retryOnConflict(() => assignInRollout(state, resource.metadata.name, { name, fromRun }));
}
