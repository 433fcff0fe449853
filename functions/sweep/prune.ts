import { MAX_WRITES } from "../../shared/adapters/store.ts";
import { chunksOf } from "../../shared/data/collections.ts";
import type { ClusterRollout } from "../../shared/model/records/cluster-rollout.ts";
import type { Rollout } from "../../shared/model/records/rollout.ts";
import type { UpgradeRecord } from "../../shared/model/records/upgrade-record.ts";
import { removeSelections } from "../../shared/state/bulk-commands.ts";
import { readClusterRollouts } from "../../shared/state/cluster-rollouts.ts";
import { discardCounters } from "../../shared/state/counters.ts";
import { keys, ranges } from "../../shared/state/keys.ts";
import { pruneChannels, pruneRunSecrets, pruneUrls } from "../../shared/state/prune.ts";
import { ANALYSIS, EVENT, PRUNING, ROLLOUT, SETTINGS, TASK, UPGRADE } from "../../shared/state/record-types.ts";
import { removeClusterRollout } from "../../shared/state/remove-cluster.ts";
import { MIN_PRUNING_INTERVAL_MS, pruneRevisions } from "../../shared/state/revisions.ts";
import { putRecord, retryOnConflict, type State, Transaction } from "../../shared/state/transaction.ts";
import { DAY } from "../../shared/time/clock.ts";

const DEFAULT_RETENTION_MS = 90 * DAY;
// Limits for one sweep. The next one continues.
const MAX_EVENTS = 2000;
const MAX_ROLLOUTS = 20;
const MAX_CLUSTERS = 200;

export function setRetention(state: State, retentionMs: number): Promise<true> {
  return retryOnConflict(async () => {
    const settings = await state.table.get(SETTINGS, keys.settings());
    return (await putRecord(state, SETTINGS, { ...settings, retentionMs }, settings)) || undefined;
  });
}

async function pruneEvents(state: State, before: number): Promise<void> {
  const [oldest] = (await state.table.page(EVENT, { ...ranges.events, limit: 1 })).records;
  if (!oldest || oldest.at >= before) return;
  const { records } = await state.table.page(EVENT, { ...ranges.events, limit: MAX_EVENTS });
  const old = records.filter(({ at }) => at < before);
  for (const chunk of chunksOf(old, MAX_WRITES)) {
    const transaction = new Transaction(state);
    for (const event of chunk) transaction.discard(EVENT.key(event));
    await transaction.commit();
  }
}

/** Keep the records that explain a node in progress, or one that was left cordoned. */
async function mustKeep({ table }: State, { slot, maintenance, upgrade, cluster }: ClusterRollout): Promise<boolean> {
  if (slot || maintenance) return true;
  return (await table.all(TASK, ranges.tasks(upgrade, cluster, "failed"))).some(({ cordoned }) => cordoned);
}

async function pruneRollout(state: State, rollout: Rollout): Promise<void> {
  // These are clusters that no later rollout has selected.
  const { clusterRollouts, next } = await readClusterRollouts(state.table, rollout, { limit: MAX_CLUSTERS });
  let empty = next === undefined;
  for (const clusterRollout of clusterRollouts) {
    if (state.timeIsUp?.()) return;
    if ((await mustKeep(state, clusterRollout)) || !(await removeClusterRollout(state, clusterRollout))) empty = false;
  }
  if (!empty) return;
  await removeSelections(state, rollout);
  const transaction = new Transaction(state);
  transaction.remove(ROLLOUT, rollout);
  discardCounters(transaction, keys.stateCounts(rollout.upgrade, rollout.number));
  const analysis = await state.table.get(ANALYSIS, keys.analysis(rollout.upgrade));
  if (analysis?.rollout === rollout.number) transaction.remove(ANALYSIS, analysis);
  await transaction.commit();
}

async function pruneRollouts(state: State, upgrade: UpgradeRecord, before: number): Promise<void> {
  const range = ranges.rollouts(upgrade.resource.metadata.name);
  const { records } = await state.table.page(ROLLOUT, { ...range, limit: MAX_ROLLOUTS });
  for (const rollout of records) {
    const inUse =
      rollout.number === upgrade.newest && rollout.number > upgrade.buried && (upgrade.deletedAt ?? before) >= before;
    if (!inUse && rollout.since < before && !state.timeIsUp?.()) await pruneRollout(state, rollout);
  }
}

/** This reads a lot, so it runs once a day, or more often if the retention is shorter. */
async function pruneUnused(state: State, keptMs: number): Promise<void> {
  const last = await state.table.get(PRUNING, keys.pruning());
  const at = state.clock.now();
  if (last && at - last.at < Math.max(MIN_PRUNING_INTERVAL_MS, Math.min(keptMs, DAY))) return;
  const pruning = { at, unused: last?.unused ?? [] };
  if (!(await putRecord(state, PRUNING, pruning, last))) return;
  await pruneUrls(state);
  await pruneChannels(state);
  await pruneRevisions(state, pruning);
}

/** Removes old events and rollouts, and what nothing uses. An Upgrade's newest rollout stays, to admit late clusters. */
export async function prune(state: State, retentionMs?: number): Promise<void> {
  const { table, clock } = state;
  const keptMs = retentionMs ?? (await table.get(SETTINGS, keys.settings()))?.retentionMs ?? DEFAULT_RETENTION_MS;
  const before = clock.now() - keptMs;
  await pruneEvents(state, before);
  for (const upgrade of await table.all(UPGRADE, ranges.upgrades)) {
    await pruneRollouts(state, upgrade, before);
    await pruneRunSecrets(state, upgrade);
  }
  await pruneUnused(state, keptMs);
}
