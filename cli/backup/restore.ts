import { NO_QUEUE } from "../../shared/adapters/queue.ts";
import type { Key } from "../../shared/adapters/store.ts";
import { URL_KINDS } from "../../shared/adapters/vault.ts";
import { chunksOf } from "../../shared/data/collections.ts";
import { UserError } from "../../shared/errors.ts";
import type { Pause } from "../../shared/model/records/upgrade-record.ts";
import { recordEvent } from "../../shared/state/events.ts";
import { keys } from "../../shared/state/keys.ts";
import { SETTINGS } from "../../shared/state/record-types.ts";
import { type BackupRecord, KINDS, type KindName } from "../../shared/state/restore/kinds.ts";
import { prepareForRestore } from "../../shared/state/restore/record-index.ts";
import { RecordWriter, restoredUpgrade } from "../../shared/state/restore/record-writer.ts";
import { RESTORING, RESTORING_KEY, type Restoring } from "../../shared/state/restoring.ts";
import { createTable } from "../../shared/state/table.ts";
import { idSource, retryOnConflict, type State, Transaction } from "../../shared/state/transaction.ts";
import { listOf } from "../../shared/text/wording.ts";
import type { Clock } from "../../shared/time/clock.ts";
import { formatTime } from "../../shared/time/format-time.ts";
import type { BackupIndex } from "./backup-index.ts";
import type { BackupReader } from "./file.ts";
import { PLAINTEXT_VAULT, readRecords, reseal, VAULT_CALLS_AT_ONCE } from "./records.ts";
import type { Storage } from "./storage.ts";

/** An unused pipeline may already have these, from itself or from `pause --all`. A restore keeps them. */
const FRESH_PARTITIONS = ["settings", "events", "runaways", "orders", "migration"];
const MAX_NAMED = 50;

function refuseLocalLogins({ localOnly }: BackupIndex): void {
  if (localOnly.length === 0) return;
  throw new UserError(
    `The credentials of these clusters run a command (exec) or read a file (tokenFile, or an OIDC kubeconfig), which a pipeline on AWS cannot do: ${listOf(localOnly.toSorted(), MAX_NAMED)}. Nothing was written. In the old home, give each a token with \`fleetroll import NAME --kubeconfig FILE --service-account\`, or delete it, and then make a new backup.`,
  );
}

async function requireEmpty({ name, store }: Storage): Promise<void> {
  for await (const entry of store.everything()) {
    const { partition } = entry.type === "item" ? entry.item.key : entry.key;
    if (FRESH_PARTITIONS.includes(partition)) continue;
    throw new UserError(
      `There is state in ${name} already, and a restore never merges or overwrites. Restore into a new home, with --home, or into a new stack.`,
      "conflict",
    );
  }
}

/** The first write. It pauses the pipeline and marks it as unfinished, or takes over from an interrupted restore. */
function beginRestore(
  storage: Storage,
  state: State,
  backup: string,
  index: BackupIndex,
  by: string,
): Promise<{ marker: Restoring; pause: Pause; resumed: boolean }> {
  const { table, clock } = state;
  return retryOnConflict(async () => {
    const earlier = await table.get(RESTORING, RESTORING_KEY);
    if (!earlier) await requireEmpty(storage);
    else if (earlier.backup !== backup) {
      throw new UserError(
        `The restore of another backup, that of ${formatTime(earlier.madeAt)}, into ${storage.name} has not finished. Run restore again with that file, or restore this one into a new home or stack.`,
        "conflict",
      );
    }
    const own = await table.get(SETTINGS, keys.settings());
    const reason = `restored from the backup of ${formatTime(index.madeAt)}`;
    const pause = (earlier && own?.pause) ?? index.settings.pause ?? { by, at: clock.now(), reason };
    const marker = { backup, madeAt: index.madeAt, copied: earlier?.copied ?? false };
    const transaction = new Transaction(state);
    transaction.put(RESTORING, marker, earlier);
    transaction.put(SETTINGS, { ...own, ...index.settings, pause }, own);
    return (await transaction.commit()) ? { marker, pause, resumed: earlier !== undefined } : undefined;
  });
}

/** Each of its transactions fails if a later restore has taken over. */
class RestoreWriter extends RecordWriter {
  #marker: Restoring;

  constructor(state: State, marker: Restoring) {
    super(state);
    this.#marker = marker;
  }

  protected async commit(transaction: Transaction): Promise<void> {
    if (transaction.size === 0) return;
    transaction.requireUnchanged(RESTORING, this.#marker);
    if (!(await transaction.commit()))
      throw new UserError("Another restore into this pipeline has taken over. Let that one finish.", "conflict");
  }

  async markCopied(): Promise<void> {
    const copied = { ...this.#marker, copied: true };
    this.transaction.put(RESTORING, copied, this.#marker);
    await this.flush();
    this.#marker = copied;
  }

  async finish(): Promise<void> {
    this.transaction.remove(RESTORING, this.#marker);
    await this.flush();
  }
}

/** These and Upgrades make handlers start working, so they are written last. */
const ACTIVE_KINDS: KindName[] = ["cluster", "delivery", "alert", "alerting"];

interface RestoreContext {
  storage: Storage;
  reader: BackupReader;
  index: BackupIndex;
  writer: RestoreWriter;
  /** An earlier restore of this backup was interrupted. */
  resumed: boolean;
  now: number;
}

function recordKey<Name extends KindName>({ kind, record }: BackupRecord<Name>): Key {
  return KINDS[kind].key(record);
}

/** A resumed restore must not count a ClusterRollout twice, or undo what a handler has changed since. */
async function isAlreadyWritten({ storage, resumed }: RestoreContext, entry: BackupRecord): Promise<boolean> {
  const once = entry.kind === "member" || entry.kind === "upgrade" || ACTIVE_KINDS.includes(entry.kind);
  return resumed && once && (await storage.store.get(recordKey(entry))) !== undefined;
}

async function writeRecords(context: RestoreContext, saved: BackupRecord[]): Promise<void> {
  const records = saved.flatMap((entry) => prepareForRestore(entry, context.index, context.now) ?? []);
  for (const chunk of chunksOf(records, VAULT_CALLS_AT_ONCE)) {
    const ready = await Promise.all(
      chunk.map(async (each) =>
        (await isAlreadyWritten(context, each)) ? [] : reseal(each, PLAINTEXT_VAULT, context.storage.vault),
      ),
    );
    for (const entry of ready.flat()) await context.writer.add(entry);
  }
}

async function copyRecords(context: RestoreContext): Promise<void> {
  const { reader, index, writer, now } = context;
  for (const { records } of readRecords(reader)) {
    const passive = records.filter(({ kind }) => !ACTIVE_KINDS.includes(kind));
    await writeRecords(context, passive);
  }
  for (const upgrade of index.upgrades.values()) await writer.addMissingResolution(index, upgrade, now);
  for (const saved of index.stateCounts) await writer.addFinishedClusters(index, saved);
  await writer.markCopied();
}

async function writeActiveRecords(context: RestoreContext, pause: Pause): Promise<void> {
  const { reader, index, writer } = context;
  for (const { records } of readRecords(reader, ACTIVE_KINDS)) await writeRecords(context, records);
  for (const [name, upgrade] of index.upgrades) {
    const restore = { at: context.now, madeAt: index.madeAt, pause, runs: index.supersededRuns(name) };
    const record = await restoredUpgrade(writer.state.table, index, upgrade, restore);
    if (!(await isAlreadyWritten(context, { kind: "upgrade", record }))) await writer.add({ kind: "upgrade", record });
  }
}

/** Fills an empty pipeline and leaves it paused. Called again after an interruption, it finishes. */
export async function restoreInto(
  storage: Storage,
  reader: BackupReader,
  index: BackupIndex,
  by: string,
  clock: Clock,
): Promise<void> {
  const { store, vault } = storage;
  if (storage.onAws) refuseLocalLogins(index);
  // Fails before anything is written if the key cannot be used.
  for (const kind of ["credential", "secret", ...URL_KINDS] as const) await vault.seal("{}", { kind, name: "restore" });
  // No queue is needed: the sweep sends messages for the records that are due.
  const state: State = { store, table: createTable(store), queue: NO_QUEUE, clock, newId: idSource() };
  const { marker, pause, resumed } = await beginRestore(storage, state, reader.id, index, by);
  const writer = new RestoreWriter(state, marker);
  const context: RestoreContext = { storage, reader, index, writer, resumed, now: clock.now() };
  if (!marker.copied) await copyRecords(context);
  await writeActiveRecords(context, pause);
  const message = `The backup of ${formatTime(index.madeAt)} was restored, and everything was paused.`;
  recordEvent(writer.transaction, { type: "Restored", message, by });
  await writer.finish();
}
