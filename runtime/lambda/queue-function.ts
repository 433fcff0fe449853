import { once } from "../../shared/data/collections.ts";
import { UserError } from "../../shared/errors.ts";
import type { Progress } from "../../shared/handler-context.ts";
import { decodeMessage, encodeMessage, Malformed, type Message } from "../../shared/model/messages.ts";
import type { Event } from "../../shared/model/records/event.ts";
import type { State } from "../../shared/state/transaction.ts";
import { SECOND } from "../../shared/time/clock.ts";
import { LAMBDA_PACE } from "../../shared/time/pace.ts";
import { batchFunction, type QueueFunction } from "./batches.ts";
import type { LambdaHome } from "./home.ts";
import { NotMigrated } from "./migration.ts";
import { Outbox } from "./outbox.ts";
import { endsNode, hasComeToRest, hopsOf, MAX_HOPS, recordRunaway } from "./runaways.ts";

/** Enough for one more round of calls to a cluster that has gone silent. */
const WINDING_UP_MS = 30 * SECOND;

type MessageOf<T extends Message["type"]> = Extract<Message, { type: T }>;
type Handler<S, M> = (state: S, message: M) => Promise<void>;

function isOfType<T extends Message["type"]>(message: Message, type: T): message is MessageOf<T> {
  return message.type === type;
}

function parse<T extends Message["type"]>(body: string, type: T): { message: MessageOf<T>; hops: number } {
  try {
    const message = decodeMessage(body);
    if (isOfType(message, type)) return { message, hops: hopsOf(body) };
  } catch (error) {
    // A newer format, as while a deployment is under way. A later try may find this function up to date.
    if (error instanceof UserError) throw error;
  }
  throw new Malformed(`It is no ${type} message`);
}

async function handleOne<S extends State, M>(base: S, handler: Handler<S, M>, message: M, hops: number): Promise<void> {
  const from = base.clock.now();
  const outbox = new Outbox(base.queue, base.clock, hops);
  const onEvent = (event: Event): void => {
    if (endsNode(event)) outbox.progressed();
    base.onEvent?.(event);
  };
  const onProgress = ({ clusterRollout }: Progress): void => {
    if (hasComeToRest(clusterRollout, from)) outbox.progressed();
  };
  try {
    await handler({ ...base, queue: outbox.queue, onEvent, onProgress }, message);
  } catch (error) {
    // Any message may be lost, whereas one that failed for minutes would end as a dead letter.
    if (!(error instanceof NotMigrated)) throw error;
  } finally {
    await outbox.flush();
  }
}

/** The Lambda function that gives the messages of one queue to its handler. */
export function queueFunction<T extends Message["type"], S extends State>(
  home: Pick<LambdaHome, "queue" | "telemetry">,
  type: T,
  stateNow: () => S,
  handler: Handler<S, MessageOf<T>>,
): QueueFunction {
  return batchFunction(home, type, (invocation) => {
    const base = stateNow();
    const stopAt = base.clock.now() + invocation.getRemainingTimeInMillis() - WINDING_UP_MS;
    const state: S = { ...base, pace: LAMBDA_PACE, timeIsUp: () => base.clock.now() >= stopAt };
    const passes = new Map<string, Promise<void>>();
    return async (body) => {
      const { message, hops } = parse(body, type);
      if (hops >= MAX_HOPS) {
        home.telemetry.count("runaways");
        return recordRunaway(state, message);
      }
      // All of a batch were sent before any is handled, so one pass answers all that say the same.
      return once(passes, encodeMessage(message), () => handleOne(state, handler, message, hops));
    };
  });
}
