import type { HandlerContext } from "../../../shared/handler-context.ts";
import { type Input, SCHEMAS } from "../../../shared/model/api/operations.ts";
import type { Journal, JournalPart } from "../../../shared/model/records/journal.ts";
import { keys, ranges } from "../../../shared/state/keys.ts";
import { JOURNAL, JOURNAL_PART } from "../../../shared/state/record-types.ts";
import { type State, Transaction } from "../../../shared/state/transaction.ts";
import { HOUR, SECOND } from "../../../shared/time/clock.ts";
import type { Call } from "../call.ts";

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
  return SCHEMAS.apply.input.parse(JSON.parse(text));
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
