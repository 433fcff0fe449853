import { unlessLost } from "../../../shared/adapters/vault.ts";
import type { HandlerContext } from "../../../shared/handler-context.ts";
import type { Input } from "../../../shared/model/api/operations.ts";
import type { Journal } from "../../../shared/model/records/journal.ts";
import type { Pause, UpgradeRecord } from "../../../shared/model/records/upgrade-record.ts";
import { keys, ranges } from "../../../shared/state/keys.ts";
import { JOURNAL, JOURNAL_PART, UPGRADE } from "../../../shared/state/record-types.ts";
import { retryOnConflict, Transaction } from "../../../shared/state/transaction.ts";
import type { Call } from "../call.ts";
import { bundleOf } from "./bundle.ts";
import { batchOf, editorsOf } from "./changes.ts";
import { readJournal, removeParts } from "./journal.ts";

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
