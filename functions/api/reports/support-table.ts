import { sameData } from "../../../shared/data/digest.ts";
import { BUILT_IN_SUPPORT } from "../../../shared/distributions/support-dates.ts";
import { UserError } from "../../../shared/errors.ts";
import type { ApiContext } from "../../../shared/handler-context.ts";
import type { Input } from "../../../shared/model/api/operations.ts";
import type { Receipt } from "../../../shared/model/api/replies.ts";
import { recordEvent } from "../../../shared/state/events.ts";
import { keys } from "../../../shared/state/keys.ts";
import { SUPPORT } from "../../../shared/state/record-types.ts";
import { retryTransaction } from "../../../shared/state/transaction.ts";
import { DAY } from "../../../shared/time/clock.ts";

/** Without a table, it goes back to the built-in one. */
export function setSupportTable(
  context: ApiContext,
  { table, reason }: Partial<Input<"setSupportTable">>,
): Promise<Receipt> {
  return retryTransaction(context, async (transaction) => {
    // It would never be called stale. A day's margin is for the zones ahead of UTC.
    if (table && Date.parse(table.updated) > context.clock.now() + DAY)
      throw new UserError(`updated: ${table.updated} is in the future. Give the day on which you checked the dates.`);
    const before = await context.table.get(SUPPORT, keys.support());
    const which = table
      ? `a custom one, dated ${table.updated}`
      : `the built-in one, dated ${BUILT_IN_SUPPORT.updated}`;
    if (sameData(before?.table, table)) return { message: `The support table is already ${which}.`, warnings: [] };
    if (table) transaction.put(SUPPORT, { table }, before);
    else if (before) transaction.remove(SUPPORT, before);
    const message = `The support table is now ${which}.`;
    recordEvent(transaction, { type: table ? "Applied" : "Deleted", by: context.by, note: reason, message });
    return { message, warnings: [] };
  });
}
