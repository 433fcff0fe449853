import pMap from "p-map";
import { type Change, editLoaders, transactionOfEdits } from "../../../shared/apply/change.ts";
import type { Bundle, Edit, EditLoader } from "../../../shared/apply/edits.ts";
import { namesOfFields } from "../../../shared/apply/fields.ts";
import { replayJournal, writeJournal } from "../../../shared/apply/journal.ts";
import { UserError } from "../../../shared/errors.ts";
import type { ApiContext } from "../../../shared/handler-context.ts";
import type { AppliedItem } from "../../../shared/model/api/changes.ts";
import { BOUNDED } from "../../../shared/state/cluster-rollouts.ts";
import { keys } from "../../../shared/state/keys.ts";
import { firstThatFit, MAX_LIST_BYTES } from "../reply-size.ts";

export async function loadAll(loaders: EditLoader[]): Promise<Edit[]> {
  return (await pMap(loaders, (load) => load(), BOUNDED)).flat();
}

export async function loadEdits(context: ApiContext, bundle: Bundle, change: Change): Promise<Edit[]> {
  return loadAll(await editLoaders(context, bundle, change));
}

const RECORDED_ANYWAY = "This apply was recorded before that, and fleetroll stores the rest as soon as it can.";

/** One transaction if it fits, and else a journal. Either way, one write commits all of it. False after a race. */
export async function commitChange(context: ApiContext, change: Change, edits: Edit[]): Promise<boolean> {
  const { by } = context;
  const transaction = await transactionOfEdits(context, edits, by, change);
  if (transaction.size === 0) return true;
  transaction.requireAbsent(keys.journal());
  const calendars = edits.some(({ id, write }) => id.kind === "Calendar" && write);
  if (transaction.fits() && !calendars) return transaction.commit();
  const guards = edits.flatMap(({ guard }) => guard ?? []);
  if (!(await writeJournal(context, change, { by, calendars }, guards))) return false;
  await replayJournal(context).catch((error: unknown) => {
    throw error instanceof UserError ? new UserError(`${error.message} ${RECORDED_ANYWAY}`, error.code) : error;
  });
  return true;
}

/** Past what a reply can hold, the fields are left to the audit trail. */
export function itemsOf(edits: Edit[]): AppliedItem[] {
  const items = edits.flatMap(({ id, result, fields = [] }): AppliedItem[] =>
    result ? [{ ...id, result, ...(result === "changed" && { fields: namesOfFields(fields) }) }] : [],
  );
  const whole = firstThatFit(items, 1.5 * MAX_LIST_BYTES).length;
  return items.map((item, index) => (index < whole ? item : { ...item, fields: undefined }));
}
