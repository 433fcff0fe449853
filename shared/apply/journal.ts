import { unlessLost } from "../adapters/vault.ts";
import type { Call, HandlerContext } from "../handler-context.ts";
import { type Input, OPERATIONS } from "../model/api/operations.ts";
import type { Journal, JournalPart } from "../model/records/journal.ts";
import type { Pause, UpgradeRecord } from "../model/records/upgrade-record.ts";
import { keys, ranges } from "../state/keys.ts";
import { JOURNAL, JOURNAL_PART, UPGRADE } from "../state/record-types.ts";
import { retryOnConflict, type State, Transaction } from "../state/transaction.ts";
import { HOUR, SECOND } from "../time/clock.ts";
import { batchOf, editorsOf } from "./changes.ts";
import { bundleOf } from "./edits.ts";

const PART_LENGTH = 300_000;
/** Its writer goes on with it at once. After this long `finish-apply` does too, in case the writer was killed. */
const HEAD_START_MS = 5 * SECOND;
const ORPHANED_AFTER_MS = HOUR;

/** False if another journal came first, and then nothing of this apply takes effect. */
export async function writeJournal(call: Call, input: Input<"apply">): Promise<boolean> {
  const { vault, clock, by } = call;
  const id = call.newId();
  const sealed = await vault.seal(JSON.stringify(input), { kind: "apply", name: id });
  const parts = Array.from({ length: Math.ceil(sealed.length / PART_LENGTH) }, (_, index): JournalPart => {
    const piece = sealed.slice(index * PART_LENGTH, (index + 1) * PART_LENGTH);
    return { id, index, sealed: piece, due: clock.now() + ORPHANED_AFTER_MS };
  });
  for (const part of parts) {
    const transaction = new Transaction(call);
    transaction.overwrite(JOURNAL_PART, part);
    await transaction.commit();
  }
  const transaction = new Transaction(call);
  transaction.put(JOURNAL, { id, by, step: "hold", due: clock.now() + HEAD_START_MS }, undefined);
  // Orphans are removed in order, so the first part vouches for the rest.
  for (const part of parts.slice(0, 1)) transaction.requireUnchanged(JOURNAL_PART, part);
  if (await transaction.commit()) return true;
  await removeParts(call, parts);
  return false;
}

export async function readJournal({ table, vault }: HandlerContext, { id }: Journal): Promise<Input<"apply">> {
  const parts = await table.all(JOURNAL_PART, ranges.journalParts(id));
  const text = await vault.open(parts.map(({ sealed }) => sealed).join(""), { kind: "apply", name: id });
  return OPERATIONS.apply.input.parse(JSON.parse(text));
}

export async function removeParts(state: State, parts: JournalPart[]): Promise<void> {
  for (const part of parts) {
    const transaction = new Transaction(state);
    transaction.discard(JOURNAL_PART.key(part));
    await transaction.commit();
  }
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

// Each write here holds only if the journal is still at its step, so several processes may replay it at once.

/** An edit and its event are two writes, and an Upgrade's are a few more. */
const EDITS_PER_TRANSACTION = 24;
const LOST = "a large apply was cut short, and its files cannot be decrypted; apply them again first";

/** Runs a read-decide-write until it holds. False if the journal has moved on, or the handler's time is up. */
function whileAt(call: Call, journal: Journal, decide: () => Promise<Transaction>): Promise<boolean> {
  return retryOnConflict(async () => {
    if (call.timeIsUp?.()) return false;
    const transaction = await decide();
    if (transaction.size === 0) return true;
    transaction.requireUnchanged(JOURNAL, journal);
    if (await transaction.commit()) return true;
    const current = await call.table.get(JOURNAL, keys.journal());
    return current && call.table.revisionOf(current) === call.table.revisionOf(journal) ? undefined : false;
  });
}

async function forEachUpgrade(
  call: Call,
  journal: Journal,
  change: (transaction: Transaction, upgrade: UpgradeRecord) => void | Promise<void>,
): Promise<boolean> {
  for (const listed of await call.table.all(UPGRADE, ranges.upgrades)) {
    const done = await whileAt(call, journal, async () => {
      const transaction = new Transaction(call);
      const upgrade = await call.table.get(UPGRADE, UPGRADE.key(listed));
      if (upgrade && upgrade.deletedAt === undefined) await change(transaction, upgrade);
      return transaction;
    });
    if (!done) return false;
  }
  return true;
}

function hold(transaction: Transaction, upgrade: UpgradeRecord): void {
  if (!upgrade.applying) transaction.put(UPGRADE, { ...upgrade, applying: true }, upgrade);
}

/** What is stored already comes out as unchanged, so this may start over at any point. */
async function store(call: Call, journal: Journal, input: Input<"apply">): Promise<boolean> {
  const editors = await editorsOf(call, bundleOf(input.resources, call.table), input);
  for (let from = 0; from < editors.length; ) {
    let size = EDITS_PER_TRANSACTION;
    const decide = async (): Promise<Transaction> => {
      const transaction = await batchOf(
        call,
        (await Promise.all(editors.slice(from, from + size).map((edit) => edit()))).flat(),
      );
      if (transaction.size > 0) transaction.requireUnchanged(JOURNAL, journal);
      if (size === 1 || transaction.fits()) return transaction;
      size = Math.ceil(size / 2);
      return decide();
    };
    if (!(await whileAt(call, journal, decide))) return false;
    from += size;
  }
  return true;
}

function release(call: Call, journal: Journal): Promise<boolean> {
  const lost: Pause | undefined = journal.lost ? { by: "fleetroll", at: call.clock.now(), reason: LOST } : undefined;
  return forEachUpgrade(call, journal, (transaction, upgrade) => {
    if (!upgrade.applying) return;
    const { name } = upgrade.resource.metadata;
    transaction.put(UPGRADE, { ...upgrade, applying: undefined, pause: upgrade.pause ?? lost }, upgrade);
    transaction.send({ type: "resolve-channel", upgrade: name });
    transaction.send({ type: "advance-rollout", upgrade: name });
  });
}

async function takeStep(call: Call, journal: Journal): Promise<void> {
  const next = new Transaction(call);
  if (journal.step === "hold") {
    if (await forEachUpgrade(call, journal, hold)) next.put(JOURNAL, { ...journal, step: "store" }, journal);
  } else if (journal.step === "store") {
    const input = await unlessLost(readJournal(call, journal));
    if (!input) next.put(JOURNAL, { ...journal, step: "release", lost: true }, journal);
    else if (await store(call, journal, input)) next.put(JOURNAL, { ...journal, step: "release" }, journal);
  } else if (await release(call, journal)) {
    await removeParts(call, await call.table.all(JOURNAL_PART, ranges.journalParts(journal.id)));
    next.remove(JOURNAL, journal);
  }
  await next.commit();
}

/** Stores the rest of a large apply, if one is under way or was cut short. False if the handler's time is up first. */
export async function replayJournal(context: HandlerContext): Promise<boolean> {
  for (;;) {
    const journal = await context.table.get(JOURNAL, keys.journal());
    if (!journal) return true;
    if (context.timeIsUp?.()) return false;
    await takeStep({ ...context, by: journal.by }, journal);
  }
}
