import { NO_QUEUE } from "../../shared/adapters/queue.ts";
import type { Key } from "../../shared/adapters/store.ts";
import { URL_KINDS } from "../../shared/adapters/vault.ts";
import { chunksOf } from "../../shared/data/collections.ts";
import { isFinal } from "../../shared/engine/cluster-state.ts";
import { CLUSTER_STATES } from "../../shared/model/records/cluster-rollout.ts";
import type { Pause } from "../../shared/model/records/upgrade-record.ts";
import { recordEvent } from "../../shared/state/events.ts";
import { keys } from "../../shared/state/keys.ts";
import { createTable } from "../../shared/state/table.ts";
import type { State } from "../../shared/state/transaction.ts";
import { idSource } from "../../shared/state/transaction.ts";
import { type Clock, isoTime } from "../../shared/time/clock.ts";
import { beginRestore, refuseLocalLogins } from "./begin-restore.ts";
import type { Census } from "./census.ts";
import { Filler } from "./filler.ts";
import type { BackupReader } from "./read-file.ts";
import { readRecords } from "./read-records.ts";
import { type Carried, IN_CLEAR, KINDS, type KindName, resealed, VAULT_CALLS_AT_ONCE } from "./records.ts";
import { restoredOf } from "./restored.ts";
import { revived } from "./revive.ts";
import type { Site } from "./site.ts";

/** No handler does anything without one of these or an Upgrade, so they are written once all else is there. */
const STARTERS: KindName[] = ["cluster", "delivery"];
const FINISHED = CLUSTER_STATES.filter(isFinal).map((standing) => `${standing}#`);

interface Job {
  site: Site;
  reader: BackupReader;
  census: Census;
  filler: Filler;
  again: boolean;
  now: number;
}

function keyOf<Name extends KindName>({ kind, record }: Carried<Name>): Key {
  return KINDS[kind].key(record);
}

/** After an interruption, a member is not counted twice, and what a handler may have changed since is not undone. */
async function isThere({ site, again }: Job, carried: Carried): Promise<boolean> {
  const once = carried.kind === "member" || carried.kind === "upgrade" || STARTERS.includes(carried.kind);
  return again && once && (await site.store.get(keyOf(carried))) !== undefined;
}

async function write(job: Job, records: Carried[]): Promise<void> {
  for (const some of chunksOf(records, VAULT_CALLS_AT_ONCE)) {
    const ready = await Promise.all(
      some.map(async (each) => ((await isThere(job, each)) ? [] : resealed(each, IN_CLEAR, job.site.vault))),
    );
    for (const carried of ready.flat()) await job.filler.add(carried);
  }
}

/** An older rollout also counts the clusters that had finished in it and have moved on. */
async function addHistory({ site, census, filler }: Job): Promise<void> {
  await filler.flush();
  for (const { upgrade, rollout, counts } of census.tallies) {
    if (!census.hasRollout(upgrade, rollout) || rollout === census.newestOf(upgrade)) continue;
    const key = keys.stateCounts(upgrade, rollout);
    const counted = await site.store.counters(key);
    for (const [counter, amount] of Object.entries(counts)) {
      const missing = amount - (counted[counter] ?? 0);
      if (missing > 0 && FINISHED.some((start) => counter.startsWith(start)))
        filler.transaction.add(key, counter, missing);
    }
    await filler.flush();
  }
}

async function copy(job: Job): Promise<void> {
  const { reader, census, filler, now } = job;
  for (const { records } of readRecords(reader)) {
    const passive = records.filter(({ kind }) => !STARTERS.includes(kind));
    await write(
      job,
      passive.flatMap((carried) => revived(carried, census, now) ?? []),
    );
  }
  for (const [upgrade, { deletedAt }] of census.upgrades) {
    if (census.resolved.has(upgrade) || deletedAt !== undefined) continue;
    await filler.add({ kind: "resolution", record: { upgrade, generation: 0, warnings: [], due: now } });
  }
  await addHistory(job);
  await filler.markCopied();
}

async function start(job: Job, pause: Pause): Promise<void> {
  const { reader, census, filler, now } = job;
  for (const { records } of readRecords(reader, STARTERS)) {
    await write(
      job,
      records.flatMap((carried) => revived(carried, census, now) ?? []),
    );
  }
  for (const [name, upgrade] of census.upgrades) {
    const pauseAll = upgrade.deletedAt === undefined ? pause : upgrade.pauseAll;
    const restored = await restoredOf(filler.state.table, census, upgrade, now);
    await write(job, [{ kind: "upgrade", record: { ...upgrade, newest: census.newestOf(name), pauseAll, restored } }]);
  }
}

/** Fills an empty pipeline and leaves it paused. Called again after an interruption, it finishes. */
export async function restoreInto(
  site: Site,
  reader: BackupReader,
  census: Census,
  by: string,
  clock: Clock,
): Promise<void> {
  const { store, vault } = site;
  if (site.onAws) refuseLocalLogins(census);
  // A key that cannot be used shows before anything is written.
  for (const kind of ["credential", "secret", ...URL_KINDS] as const) await vault.seal("{}", { kind, name: "restore" });
  // The sweep sends the messages, from what is due.
  const state: State = { store, table: createTable(store), queue: NO_QUEUE, clock, newId: idSource() };
  const { marker, pause, again } = await beginRestore(site, state, reader.id, census, by);
  const filler = new Filler(state, marker);
  const job: Job = { site, reader, census, filler, again, now: clock.now() };
  if (!marker.copied) await copy(job);
  await start(job, pause);
  const message = `The backup of ${isoTime(census.madeAt)} was restored, and everything was paused.`;
  recordEvent(filler.transaction, { type: "Restored", message, by });
  await filler.finish();
}
