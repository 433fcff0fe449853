import { SECOND } from "../../shared/model/clock.ts";
import type { Message } from "../../shared/model/messages.ts";
import { nudge, type State } from "../../shared/state/batch.ts";
import { wakerOf } from "../../shared/state/keys.ts";
import { prune } from "./prune.ts";

const PAGE = 500;
/** A record that is only just due still has its own message on the way. */
const GRACE_MS = 5 * SECOND;

/** Sends a message for every record that is due by that time. */
export async function wakeDue(state: State, by: number, wanted: (message: Message) => boolean): Promise<void> {
  let after: string | undefined;
  do {
    const { entries, next } = await state.store.due(by, PAGE, after);
    await nudge(state, ...entries.flatMap(({ key }) => wakerOf(key) ?? []).filter(wanted));
    after = next;
  } while (after !== undefined);
}

/** Covers messages that were lost and waits that are longer than a queue can delay a message, and prunes history. */
export async function sweep(state: State, wanted: (message: Message) => boolean): Promise<void> {
  await wakeDue(state, state.clock.now() - GRACE_MS, wanted);
  await prune(state);
}
