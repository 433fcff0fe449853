import type { Message } from "../../shared/model/messages.ts";
import { messageForDueKey } from "../../shared/state/keys.ts";
import { enqueue, type State } from "../../shared/state/transaction.ts";
import { SECOND } from "../../shared/time/clock.ts";
import { prune } from "./prune.ts";

const PAGE = 500;
/** A record that is only just due still has its own message on the way. */
const GRACE_MS = 5 * SECOND;

type Wanted = (message: Message) => boolean;

/** Sends a message for every record that is due by then. If time runs out, returns where to continue. */
export async function wakeDue(state: State, by: number, wanted: Wanted, from?: string): Promise<string | undefined> {
  let after = from;
  do {
    const { entries, next } = await state.store.due(by, PAGE, after);
    await enqueue(state, ...entries.flatMap(({ key }) => messageForDueKey(key) ?? []).filter(wanted));
    after = next;
  } while (after !== undefined && !state.timeIsUp?.());
  return after;
}

/** Makes up for lost messages and for waits longer than the queue's longest delay, then prunes history. */
export async function sweep(
  state: State,
  wanted: Wanted,
  options: { after?: string; retentionMs?: number } = {},
): Promise<void> {
  const after = await wakeDue(state, state.clock.now() - GRACE_MS, wanted, options.after);
  if (after === undefined) await prune(state, options.retentionMs);
  else await enqueue(state, { type: "sweep", after });
}
