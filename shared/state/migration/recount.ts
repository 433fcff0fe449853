import pMap from "p-map";
import type { Key } from "../../adapters/store.ts";
import { chunksOf } from "../../data/collections.ts";
import { sameData } from "../../data/digest.ts";
import type { ClusterRecord } from "../../model/records/cluster-record.ts";
import type { ClusterRollout } from "../../model/records/cluster-rollout.ts";
import { slotPool } from "../../model/records/rollout.ts";
import type { Pause, UpgradeRecord } from "../../model/records/upgrade-record.ts";
import { formatTime } from "../../time/format-time.ts";
import { recordEvent } from "../events.ts";
import { keys, ranges } from "../keys.ts";
import {
  CLUSTER,
  CLUSTER_ROLLOUT,
  JOURNAL,
  RESOLUTION,
  REVISION,
  ROLLOUT,
  SETTINGS,
  STATE_INDEX,
  TASK,
  UPGRADE,
} from "../record-types.ts";
import { type BackupRecord, type SavedStateCounts, stateCountsSchema } from "../restore/kinds.ts";
import { prepareForRestore, RecordIndex } from "../restore/record-index.ts";
import { RecordWriter, restoredUpgrade } from "../restore/record-writer.ts";
import type { RecordType, Table } from "../table.ts";
import type { State, Transaction } from "../transaction.ts";
import { RECOVERY_STEPS, type Recovery, TABLE_IDENTITY, TABLE_IDENTITY_KEY, type TableIdentity } from "./identity.ts";
import { pagesOf, recordsOf } from "./pages.ts";

// Does to a recovered table, in place, what `restore` does with a backup. Nothing else uses the table meanwhile.
// The counters and the state index are emptied, and then every ClusterRollout is counted again.

/** All their tasks are in memory together. */
const CLUSTERS_AT_ONCE = 8;
const BY = "fleetroll";

const OLD_COUNTS_RANGE = { partition: "migration", prefix: "counts#" };

/** An older rollout's counts, kept while its counters are empty. */
const OLD_COUNTS: RecordType<SavedStateCounts> = {
  schema: stateCountsSchema,
  key: ({ upgrade, rollout }) => ({ partition: "migration", sort: `${OLD_COUNTS_RANGE.prefix}${upgrade}#${rollout}` }),
};

class TimeIsUp extends Error {}

/** Stores `progress` with every transaction, so that nothing is counted twice however the recount is interrupted. */
class RecountWriter extends RecordWriter {
  progress: Recovery;
  #identity: TableIdentity;
  #finished = false;

  constructor(state: State, identity: TableIdentity, progress: Recovery) {
    super(state);
    this.#identity = identity;
    this.progress = progress;
  }

  protected async commit(transaction: Transaction): Promise<void> {
    const stops = this.state.timeIsUp?.() === true;
    const recovery = this.#finished ? undefined : { ...this.progress, ...(stops && { heldUntil: 0 }) };
    const identity = { ...this.#identity, recovery };
    transaction.put(TABLE_IDENTITY, identity, this.#identity);
    if (!(await transaction.commit())) throw new Error("Another recount of this table has taken over");
    this.#identity = identity;
    if (stops) throw new TimeIsUp();
  }

  advance(change: Partial<Recovery>): void {
    this.progress = { ...this.progress, ...change };
  }

  async discard(key: Key): Promise<void> {
    this.transaction.discard(key);
    await this.flushIfFull();
  }

  finish(): Promise<void> {
    this.#finished = true;
    return this.flush();
  }
}

interface Recount {
  table: Table;
  writer: RecountWriter;
  /** Of the Upgrades, their rollouts and the revisions. */
  index: RecordIndex;
  now: number;
}

async function indexUpgrades(table: Table): Promise<RecordIndex> {
  const index = new RecordIndex();
  for await (const record of recordsOf(table, REVISION, ranges.revisions)) index.add({ kind: "revision", record });
  for await (const upgrade of recordsOf(table, UPGRADE, ranges.upgrades)) {
    index.add({ kind: "upgrade", record: upgrade });
    for await (const record of recordsOf(table, ROLLOUT, ranges.rollouts(upgrade.resource.metadata.name)))
      index.add({ kind: "rollout", record });
  }
  return index;
}

async function forEachUpgrade(
  { table, writer }: Recount,
  work: (name: string, upgrade: UpgradeRecord) => Promise<void>,
): Promise<void> {
  for await (const upgrade of recordsOf(table, UPGRADE, { ...ranges.upgrades, after: writer.progress.after })) {
    await work(upgrade.resource.metadata.name, upgrade);
    writer.advance({ after: upgrade.resource.metadata.name });
    await writer.flush();
  }
}

// --- Clusters

interface ClusterRepair {
  name: string;
  discards: Key[];
  clusters: BackupRecord[];
  clusterRollouts: ClusterRollout[];
  runs: Recovery["runs"];
}

/** The fleet's cluster and a run's of the same name share their partition and their lock. */
async function clustersNamed(table: Table, name: string): Promise<ClusterRecord[]> {
  const found = await Promise.all([false, true].map((fromRun) => table.get(CLUSTER, keys.cluster(name, fromRun))));
  return found.filter((cluster) => cluster !== undefined);
}

async function planRepair({ table, index: base, now }: Recount, name: string): Promise<ClusterRepair> {
  const [clusters, clusterRollouts, tasks] = await Promise.all([
    clustersNamed(table, name),
    table.all(CLUSTER_ROLLOUT, ranges.clusterRollouts(name)),
    table.all(TASK, ranges.allTasks(name)),
  ]);
  const stored = [
    ...clusters.map((record) => ({ key: CLUSTER.key(record), entry: { kind: "cluster", record } as const })),
    ...clusterRollouts.map((record) => ({
      key: CLUSTER_ROLLOUT.key(record),
      entry: { kind: "member", record } as const,
    })),
    ...tasks.map((record) => ({ key: TASK.key(record), entry: { kind: "task", record } as const })),
  ];
  const index = new RecordIndex(base);
  for (const { entry } of stored) index.add(entry);
  // A cluster that has lost its credential stays, and its rollouts say so.
  for (const cluster of clusters) index.assumeCredential(cluster);

  const upgrades = [...new Set(tasks.map(({ upgrade }) => upgrade))];
  const runs = upgrades.flatMap((upgrade) => index.supersededRuns(upgrade).map((id) => ({ upgrade, id })));
  const repair: ClusterRepair = { name, discards: [], clusters: [], clusterRollouts: [], runs };
  for (const { key, entry } of stored) {
    const kept = prepareForRestore(entry, index, now);
    if (!kept) repair.discards.push(key);
    else if (kept.kind === "cluster") repair.clusters.push(kept);
    else if (kept.kind === "member") repair.clusterRollouts.push(kept.record);
  }
  if (!repair.clusterRollouts.some(({ slot }) => slot)) repair.discards.push(keys.clusterLock(name));
  return repair;
}

async function writeRepair({ writer }: Recount, repair: ClusterRepair): Promise<void> {
  for (const key of repair.discards) await writer.discard(key);
  for (const cluster of repair.clusters) await writer.add(cluster);
  for (const record of repair.clusterRollouts) {
    const { counted } = writer.progress;
    if (counted.includes(record.upgrade)) continue;
    writer.advance({ counted: [...counted, record.upgrade] });
    await writer.add({ kind: "member", record });
  }
}

async function countClusters(recount: Recount, fromRun: boolean): Promise<void> {
  const { table, writer } = recount;
  const range = { ...(fromRun ? ranges.runClusters : ranges.clusters), after: writer.progress.after };
  async function plan({ name }: ClusterRecord): Promise<ClusterRepair[]> {
    return fromRun && (await table.get(CLUSTER, keys.cluster(name))) ? [] : [await planRepair(recount, name)];
  }
  for await (const page of pagesOf(table, CLUSTER, range)) {
    for (const some of chunksOf(page, CLUSTERS_AT_ONCE)) {
      for (const repair of (await Promise.all(some.map(plan))).flat()) {
        await writeRepair(recount, repair);
        writer.advance({ after: repair.name, counted: [], runs: [...writer.progress.runs, ...repair.runs] });
      }
    }
  }
}

// --- Emptying what is derived

/** A counter may be spread over several rows, so it is emptied by adding. */
async function emptyCounters({ table, writer }: Recount, key: Key, prefix = ""): Promise<void> {
  for (const [counter, amount] of Object.entries(await table.counters(key)))
    if (amount !== 0 && counter.startsWith(prefix)) writer.transaction.add(key, counter, -amount);
  await writer.flushIfFull();
}

async function clearRollout(recount: Recount, upgrade: string, rollout: number): Promise<void> {
  const { table, writer, index } = recount;
  for await (const entries of pagesOf(table, STATE_INDEX, ranges.stateIndex(upgrade, rollout))) {
    // Only its index entry leads to a ClusterRollout whose cluster has no record.
    const orphans = await pMap(
      entries,
      async ({ cluster }) => ((await clustersNamed(table, cluster)).length > 0 ? [] : planRepair(recount, cluster)),
      { concurrency: 2 * CLUSTERS_AT_ONCE },
    );
    for (const orphan of orphans.flat()) await writeRepair(recount, orphan);
    for (const entry of entries) await writer.discard(STATE_INDEX.key(entry));
  }
  const old = { upgrade, rollout, counts: await table.counters(keys.stateCounts(upgrade, rollout)) };
  if (!Object.values(old.counts).some(Boolean)) return;
  if (rollout < index.newestRollout(upgrade) && !(await table.get(OLD_COUNTS, OLD_COUNTS.key(old))))
    writer.transaction.overwrite(OLD_COUNTS, old);
  await emptyCounters(recount, keys.stateCounts(upgrade, rollout));
}

async function clearUpgrade(recount: Recount, name: string, upgrade: UpgradeRecord): Promise<void> {
  const newest = recount.index.newestRollout(name);
  // Clusters may have been assigned to a rollout whose own record the table has missed.
  const [numbers, pools] = [new Set([upgrade.newest, newest + 1]), new Set([slotPool(upgrade)])];
  for await (const rollout of recordsOf(recount.table, ROLLOUT, ranges.rollouts(name))) {
    numbers.add(rollout.number);
    pools.add(slotPool(rollout));
  }
  for (const number of numbers) await clearRollout(recount, name, number);
  for (const pool of pools) await emptyCounters(recount, keys.slots(name, pool), "#");
}

// --- Upgrades

async function countOlderRollouts({ table, writer, index }: Recount): Promise<void> {
  for await (const old of recordsOf(table, OLD_COUNTS, OLD_COUNTS_RANGE)) {
    await writer.addFinishedClusters(index, old);
    await writer.discard(OLD_COUNTS.key(old));
  }
}

function pauseOf({ at, madeAt }: Recovery, earlier: Pause | undefined): Pause {
  const was = earlier ? `, when ${earlier.by} had paused it too` : "";
  const reason = `the table was recovered to its state of ${formatTime(madeAt)}${was}; first repeat every abort, pause, apply and delete since then`;
  return { by: BY, at, reason };
}

async function pauseUpgrade(recount: Recount, name: string, upgrade: UpgradeRecord, pause: Pause): Promise<void> {
  const { table, writer, index, now } = recount;
  for await (const record of recordsOf(table, ROLLOUT, ranges.rollouts(name))) {
    const kept = prepareForRestore({ kind: "rollout", record }, index, now);
    if (!kept) await writer.discard(ROLLOUT.key(record));
    else if (!sameData(kept.record, record)) await writer.add(kept);
  }
  const resolution = await table.get(RESOLUTION, keys.resolution(name));
  const kept = resolution && prepareForRestore({ kind: "resolution", record: resolution }, index, now);
  await (kept ? writer.add(kept) : writer.addMissingResolution(index, upgrade, now));

  const { at, madeAt, runs } = writer.progress;
  const own = runs.flatMap((run) => (run.upgrade === name ? run.id : []));
  const restored = await restoredUpgrade(table, index, upgrade, { at, madeAt, pause, runs: own });
  // Without its journal, nothing would ever take this mark off.
  const applying = upgrade.applying && (await table.get(JOURNAL, keys.journal())) ? true : undefined;
  writer.transaction.overwrite(UPGRADE, { ...restored, applying });
}

async function pauseEverything(recount: Recount): Promise<void> {
  const { table, writer } = recount;
  const settings = await table.get(SETTINGS, keys.settings());
  const pause = pauseOf(writer.progress, settings?.pause);
  await forEachUpgrade(recount, (name, upgrade) => pauseUpgrade(recount, name, upgrade, pause));
  writer.transaction.overwrite(SETTINGS, { ...settings, pause });
  const message = `The table was recovered to its state of ${formatTime(writer.progress.madeAt)}. It was recounted, and everything was paused.`;
  recordEvent(writer.transaction, { type: "Restored", message, by: BY });
  await writer.finish();
}

const STEPS: Record<Recovery["step"], (recount: Recount) => Promise<void>> = {
  clear: (recount) => forEachUpgrade(recount, (name, upgrade) => clearUpgrade(recount, name, upgrade)),
  clusters: (recount) => countClusters(recount, false),
  "run-clusters": (recount) => countClusters(recount, true),
  "older-rollouts": countOlderRollouts,
  upgrades: pauseEverything,
};

/**
 * Recounts and pauses a recovered table, or goes on with that until `timeIsUp`. Does nothing while another recount is
 * running. `heldUntil` is when this one will certainly have ended. Give it no queue: the sweep finds what is due.
 */
export async function recountTable(state: State, heldUntil: number): Promise<void> {
  const { table, clock } = state;
  const identity = await table.get(TABLE_IDENTITY, TABLE_IDENTITY_KEY);
  if (!identity?.recovery || identity.recovery.heldUntil > clock.now()) return;
  const writer = new RecountWriter(state, identity, { ...identity.recovery, heldUntil });
  try {
    await writer.flush();
    const recount = { table, writer, index: await indexUpgrades(table), now: clock.now() };
    for (const step of RECOVERY_STEPS.slice(RECOVERY_STEPS.indexOf(identity.recovery.step))) {
      if (step !== writer.progress.step) {
        writer.advance({ step, after: undefined });
        await writer.flush();
      }
      await STEPS[step](recount);
    }
  } catch (error) {
    if (!(error instanceof TimeIsUp)) throw error;
  }
}
