import type { Write } from "../adapters/store.ts";
import { unlessLost } from "../adapters/vault.ts";
import type { VaultContext } from "../handler-context.ts";
import type { Journal, JournalPart } from "../model/records/journal.ts";
import type { Pause, UpgradeRecord } from "../model/records/upgrade-record.ts";
import { keys, ranges } from "../state/keys.ts";
import { JOURNAL, JOURNAL_PART, UPGRADE } from "../state/record-types.ts";
import { retryOnConflict, type State, Transaction, transact } from "../state/transaction.ts";
import { HOUR, SECOND } from "../time/clock.ts";
import { type Change, changeSchema, editLoaders, transactionOfEdits } from "./change.ts";
import { groupResources } from "./edits.ts";

// An apply that is too large for one transaction is first written as an encrypted journal, and counts from then on.
// Replaying it marks every Upgrade as `applying`, stores the resources in parts, and removes the marks. A change to a
// Calendar always goes this way, since it has to reach every Upgrade, even one that is being created at that moment.

const PART_LENGTH = 300_000;
/** The writer replays its journal at once. After this long `finish-apply` does too, in case the writer was killed. */
const TAKE_OVER_AFTER_MS = 5 * SECOND;
const ORPHANED_AFTER_MS = HOUR;

/** Leaves room in the transaction for the journal itself, and for the records of the order. */
const MAX_GUARDS = 90;

/** False if another journal came first or one of `guards` has changed, and then nothing of this apply takes effect. */
export async function writeJournal(
  context: VaultContext,
  change: Change,
  { by, calendars }: Pick<Journal, "by" | "calendars">,
  guards: UpgradeRecord[],
): Promise<boolean> {
  const { vault, clock } = context;
  const id = context.newId();
  const sealed = await vault.seal(JSON.stringify(change), { kind: "apply", name: id });
  const parts = Array.from({ length: Math.ceil(sealed.length / PART_LENGTH) }, (_, index): JournalPart => {
    const piece = sealed.slice(index * PART_LENGTH, (index + 1) * PART_LENGTH);
    return { id, index, sealed: piece, due: clock.now() + ORPHANED_AFTER_MS };
  });
  for (const part of parts) await transact(context, (transaction) => transaction.overwrite(JOURNAL_PART, part));
  const transaction = new Transaction(context);
  transaction.put(JOURNAL, { id, by, calendars, step: "hold", due: clock.now() + TAKE_OVER_AFTER_MS }, undefined);
  // Orphans are removed in order, so if the first part is still there, all are.
  for (const part of parts.slice(0, 1)) transaction.requireUnchanged(JOURNAL_PART, part);
  for (const upgrade of guards.slice(0, MAX_GUARDS)) transaction.requireUnchanged(UPGRADE, upgrade);
  if (await transaction.commit()) return true;
  await removeParts(context, parts);
  return false;
}

async function readJournal({ table, vault }: VaultContext, { id }: Journal): Promise<Change> {
  const parts = await table.all(JOURNAL_PART, ranges.journalParts(id));
  const text = await vault.open(parts.map(({ sealed }) => sealed).join(""), { kind: "apply", name: id });
  return changeSchema.parse(JSON.parse(text));
}

async function removeParts(state: State, parts: JournalPart[]): Promise<void> {
  for (const part of parts) await transact(state, (transaction) => transaction.discard(JOURNAL_PART.key(part)));
}

/** The parts of an apply that was killed before it had written its journal. */
export async function removeOrphans(state: State): Promise<void> {
  for (const part of await state.table.all(JOURNAL_PART, ranges.journalParts())) {
    if (part.due > state.clock.now()) continue;
    const transaction = new Transaction(state);
    transaction.discard(JOURNAL_PART.key(part));
    transaction.requireAbsent(keys.journal());
    if (!(await transaction.commit())) return;
  }
}

// Each write below is conditional on the journal still being at its step, so several processes may replay it at once.

/** An edit and its event are two writes, and an Upgrade's are a few more. */
const EDITS_PER_TRANSACTION = 24;
const LOST = "a large apply was cut short, and its files cannot be decrypted; apply them again first";

/** Runs a read-decide-write until it commits. False if the journal has moved on, or the handler's time is up. */
function commitWhileAtStep(
  context: VaultContext,
  journal: Journal,
  decide: () => Promise<Transaction>,
): Promise<boolean> {
  return retryOnConflict(async () => {
    if (context.timeIsUp?.()) return false;
    const transaction = await decide();
    if (transaction.size === 0) return true;
    transaction.requireUnchanged(JOURNAL, journal);
    if (await transaction.commit()) return true;
    const current = await context.table.get(JOURNAL, keys.journal());
    return current && context.table.revisionOf(current) === context.table.revisionOf(journal) ? undefined : false;
  });
}

async function forEachUpgrade(
  context: VaultContext,
  journal: Journal,
  change: (transaction: Transaction, upgrade: UpgradeRecord) => void | Promise<void>,
): Promise<boolean> {
  for (const listed of await context.table.all(UPGRADE, ranges.upgrades)) {
    const done = await commitWhileAtStep(context, journal, async () => {
      const transaction = new Transaction(context);
      const upgrade = await context.table.get(UPGRADE, UPGRADE.key(listed));
      if (upgrade && upgrade.deletedAt === undefined) await change(transaction, upgrade);
      return transaction;
    });
    if (!done) return false;
  }
  return true;
}

function markApplying(transaction: Transaction, upgrade: UpgradeRecord): void {
  if (!upgrade.applying) transaction.put(UPGRADE, { ...upgrade, applying: true }, upgrade);
}

/** What is stored already comes out as unchanged, so this may start over at any point. */
async function store(context: VaultContext, journal: Journal, change: Change): Promise<boolean> {
  const loaders = await editLoaders(context, groupResources(change, context.table), change);
  for (let from = 0; from < loaders.length; ) {
    let size = EDITS_PER_TRANSACTION;
    const decide = async (): Promise<Transaction> => {
      const edits = await Promise.all(loaders.slice(from, from + size).map((load) => load()));
      const transaction = await transactionOfEdits(context, edits.flat(), journal.by, change);
      if (transaction.size > 0) transaction.requireUnchanged(JOURNAL, journal);
      if (size === 1 || transaction.fits()) return transaction;
      size = Math.ceil(size / 2);
      return decide();
    };
    if (!(await commitWhileAtStep(context, journal, decide))) return false;
    from += size;
  }
  return true;
}

function unmarkUpgrades(context: VaultContext, journal: Journal): Promise<boolean> {
  const lost: Pause | undefined = journal.lost ? { by: "fleetroll", at: context.clock.now(), reason: LOST } : undefined;
  return forEachUpgrade(context, journal, (transaction, upgrade) => {
    const calendarChange = journal.calendars ? journal.id : upgrade.calendarChange;
    if (!upgrade.applying && calendarChange === upgrade.calendarChange) return;
    const { name } = upgrade.resource.metadata;
    transaction.put(
      UPGRADE,
      { ...upgrade, applying: undefined, calendarChange, pause: upgrade.pause ?? lost },
      upgrade,
    );
    transaction.send({ type: "resolve-channel", upgrade: name });
    transaction.send({ type: "advance-rollout", upgrade: name });
  });
}

async function takeStep(context: VaultContext, journal: Journal): Promise<void> {
  const next = new Transaction(context);
  if (journal.step === "hold") {
    if (await forEachUpgrade(context, journal, markApplying)) next.put(JOURNAL, { ...journal, step: "store" }, journal);
  } else if (journal.step === "store") {
    const change = await unlessLost(readJournal(context, journal));
    if (!change) next.put(JOURNAL, { ...journal, step: "release", lost: true }, journal);
    else if (await store(context, journal, change)) next.put(JOURNAL, { ...journal, step: "release" }, journal);
  } else if (await unmarkUpgrades(context, journal)) {
    await removeParts(context, await context.table.all(JOURNAL_PART, ranges.journalParts(journal.id)));
    next.remove(JOURNAL, journal);
  }
  await next.commit();
}

/** Its time is not up before it has written something, or it could hand the same work on for ever. */
function withProgress(context: VaultContext): VaultContext {
  const { store, timeIsUp } = context;
  if (!timeIsUp) return context;
  let hasWritten = false;
  async function noteWrites(writes: Write[]): Promise<boolean> {
    const committed = await store.transact(writes);
    hasWritten ||= committed;
    return committed;
  }
  return { ...context, store: { ...store, transact: noteWrites }, timeIsUp: () => hasWritten && timeIsUp() };
}

/** Stores the rest of a large apply, if there is one. False if the handler's time is up first. */
export async function replayJournal(given: VaultContext): Promise<boolean> {
  const context = withProgress(given);
  for (;;) {
    const journal = await context.table.get(JOURNAL, keys.journal());
    if (!journal) return true;
    if (context.timeIsUp?.()) return false;
    await takeStep(context, journal);
  }
}
