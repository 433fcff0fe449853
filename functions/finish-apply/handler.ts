import { removeOrphans, replayJournal } from "../../shared/apply/journal.ts";
import type { VaultContext } from "../../shared/handler-context.ts";
import { enqueue } from "../../shared/state/transaction.ts";

/** Finishes a large apply whose caller was killed, or ran out of time. */
export async function finishApply(context: VaultContext): Promise<void> {
  if (await replayJournal(context)) await removeOrphans(context);
  else await enqueue(context, { type: "finish-apply" });
}
