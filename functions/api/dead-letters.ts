import type { DeadLetter } from "../../shared/adapters/queue.ts";
import { UserError } from "../../shared/errors.ts";
import type { ApiContext } from "../../shared/handler-context.ts";
import type { DeadLetterItem } from "../../shared/model/api/items.ts";
import type { Input, Output } from "../../shared/model/api/operations.ts";
import { recordEvent } from "../../shared/state/events.ts";
import { transact } from "../../shared/state/transaction.ts";
import { suggestChoice } from "../../shared/text/suggest.ts";
import { count, listOf, quoted } from "../../shared/text/wording.ts";
import { isoTime } from "../../shared/time/clock.ts";

// These limits are per queue, so that a flood in the public queue cannot hide the others.
const MAX_LISTED = 50;
const MAX_MOVED = 500;
/** The pipeline's own messages are shorter. */
const MAX_CHARACTERS = 1000;

function queuesNamed({ queues }: ApiContext, name: string | undefined): string[] {
  if (name === undefined) return queues;
  if (queues.some((queue) => queue === name)) return [name];
  throw new UserError(`There is no queue ${quoted(name)}. ${suggestChoice(name, queues)}`, "not-found");
}

function itemOf({ queue, body, sentAt }: DeadLetter): DeadLetterItem {
  const truncated = body.length > MAX_CHARACTERS;
  // The cut may fall inside a character.
  const shown = truncated ? body.slice(0, MAX_CHARACTERS).replace(/\p{Surrogate}$/u, "") : body;
  return { queue, sentAt: isoTime(sentAt), body: shown, truncated };
}

export async function listDeadLetters(
  context: ApiContext,
  input: Input<"listDeadLetters">,
): Promise<Output<"listDeadLetters">> {
  const queues = queuesNamed(context, input.queue);
  const found = await Promise.all(queues.map((queue) => context.queue.deadLetters(queue, MAX_LISTED + 1)));
  const letters = found.flatMap((ofQueue) => ofQueue.slice(0, MAX_LISTED));
  return {
    items: letters.sort((a, b) => a.sentAt - b.sentAt).map(itemOf),
    truncated: found.some(({ length }) => length > MAX_LISTED),
  };
}

function redriveMessage(moved: { queue: string; amount: number }[], interrupted: boolean): string {
  const parts = moved.map(({ queue, amount }) => `${count(amount, "dead letter")} of ${queue}`);
  const done = parts.length > 0 ? [`Sent back ${listOf(parts, parts.length)}.`] : [];
  const sentences = interrupted ? [...done, "The redrive failed part of the way, and may have moved others."] : done;
  return sentences.join(" ") || "There are no dead letters.";
}

export async function redrive(context: ApiContext, input: Input<"redrive">): Promise<Output<"redrive">> {
  const results = await Promise.allSettled(
    queuesNamed(context, input.queue).map(async (queue) => ({
      queue,
      amount: await context.queue.redrive(queue, MAX_MOVED),
    })),
  );
  const moved = results.flatMap((result) => (result.status === "fulfilled" && result.value.amount ? result.value : []));
  const failure = results.find((result) => result.status === "rejected");
  const message = redriveMessage(moved, failure !== undefined);
  const event = { type: "Redriven", message, by: context.by, note: input.reason } as const;
  if (moved.length > 0 || failure) await transact(context, (transaction) => recordEvent(transaction, event));
  if (failure) throw failure.reason;
  return {
    message,
    moved: moved.reduce((sum, { amount }) => sum + amount, 0),
    warnings: moved
      .filter(({ amount }) => amount >= MAX_MOVED)
      .map(({ queue }) => `One redrive moves ${MAX_MOVED} of a queue, and ${queue} may have more. Redrive again.`),
  };
}
