import type { Outgoing } from "../../shared/adapters/queue.ts";
import type { HandlerContext } from "../../shared/handler-context.ts";
import { encodeMessage, type Message } from "../../shared/model/messages.ts";

/**
 * Of the timers that a handler sets for itself, sends only the last, when it has ended. None could be handled sooner,
 * and a busy pipeline's slower rounds would each set one. After a crash the record's due time stands in for it.
 */
export async function withLastOwnTimer(
  context: HandlerContext,
  message: Message,
  work: (context: HandlerContext) => Promise<void>,
): Promise<void> {
  const { queue, clock } = context;
  const own = encodeMessage(message);
  let last: { timer: Outgoing; due: number } | undefined;

  function send(messages: Outgoing[]): Promise<void> {
    const isOwn = ({ timer, body }: Outgoing): boolean => timer === true && body === own;
    const timer = messages.findLast(isOwn);
    if (timer) last = { timer, due: clock.now() + (timer.delayMs ?? 0) };
    return queue.send(messages.filter((each) => !isOwn(each)));
  }

  try {
    await work({ ...context, queue: { ...queue, send } });
  } finally {
    if (last) await queue.send([{ ...last.timer, delayMs: Math.max(0, last.due - clock.now()) }]);
  }
}
