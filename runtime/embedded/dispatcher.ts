import { type Delivery, type Queue, retryDelayMs } from "../../shared/adapters/queue.ts";
import { decodeMessage, encodeMessage, type Message, QUEUES } from "../../shared/model/messages.ts";
import { MINUTE } from "../../shared/time/clock.ts";

/** No other process receives from this queue, and a restart releases what was in hand, so this can be long. */
const VISIBILITY_MS = 15 * MINUTE;
/** For each queue. It is high so that clusters which never answer leave room for those that do. */
const MAX_IN_HAND = 1000;
const RECEIVE_AT_ONCE = 100;

export interface Handling {
  run(message: Message): Promise<void>;
  /** Others are dropped. Their records stay due, and the sweep of a pipeline that wants them finds them. */
  wants(message: Message): boolean;
  onError(error: unknown, message: Message | undefined): void;
  onHandled(message: Message): void;
  /** Waited for before each handler starts. Nudges that come meanwhile join the job that waits. */
  pace?(): Promise<void>;
}

interface Job {
  message: Message;
  deliveries: Delivery[];
}

/** Messages of one lane are handled one at a time. Planning and stepping share one, as they write the same records. */
function laneOf(message: Message): string {
  const sameWriter = message.type === "plan-cluster" || message.type === "step-cluster";
  return sameWriter ? `${message.upgrade} ${message.cluster}` : encodeMessage(message);
}

/** Takes messages from the queues to the handlers. It has no timer of its own. */
export class Dispatcher {
  readonly #queue: Queue;
  readonly #handling: Handling;
  /** What waits in each busy lane, by message type: a burst of nudges becomes one job. */
  readonly #lanes = new Map<string, Map<string, Job>>();
  readonly #running = new Set<Promise<void>>();
  readonly #inHand = new Map<string, number>();
  #stopped = false;

  constructor(queue: Queue, handling: Handling) {
    this.#queue = queue;
    this.#handling = handling;
  }

  /** Hands out what is visible now. False if there was nothing, or no room for it. */
  async pump(): Promise<boolean> {
    const received = await Promise.all(
      QUEUES.map((name) => {
        const room = Math.min(RECEIVE_AT_ONCE, MAX_IN_HAND - (this.#inHand.get(name) ?? 0));
        return this.#queue.receive(name, this.#stopped ? 0 : room, VISIBILITY_MS);
      }),
    );
    await Promise.all(received.flat().map((delivery) => this.#take(delivery)));
    return received.some((deliveries) => deliveries.length > 0);
  }

  /** A nudge that need not outlive this process, such as a watch's. */
  wake(message: Message): void {
    if (this.#handling.wants(message)) this.#enqueue(message, []);
  }

  /** Resolves once no handler runs and no message is visible. */
  async drain(): Promise<void> {
    while ((await this.pump()) || this.#running.size > 0) {
      if (this.#running.size > 0) await Promise.race(this.#running);
    }
  }

  /** Starts nothing more, and resolves once the handlers that are running have ended. */
  async stop(): Promise<void> {
    this.#stopped = true;
    await Promise.all(this.#running);
  }

  async #take(delivery: Delivery): Promise<void> {
    let message: Message;
    try {
      message = decodeMessage(delivery.body);
    } catch (error) {
      this.#handling.onError(error, undefined);
      return this.#queue.postpone(delivery, MINUTE);
    }
    if (!this.#handling.wants(message)) return this.#queue.acknowledge([delivery]);
    this.#enqueue(message, [delivery]);
  }

  #enqueue(message: Message, deliveries: Delivery[]): void {
    const key = laneOf(message);
    const busy = this.#lanes.get(key);
    const lane = busy ?? new Map<string, Job>();
    const waiting = lane.get(message.type);
    if (waiting) {
      waiting.deliveries.push(...deliveries);
      return;
    }
    lane.set(message.type, { message, deliveries });
    this.#count(message, 1);
    if (busy) return;
    this.#lanes.set(key, lane);
    const running: Promise<void> = this.#work(key, lane).finally(() => this.#running.delete(running));
    this.#running.add(running);
  }

  async #work(key: string, lane: Map<string, Job>): Promise<void> {
    // The rest of a burst joins the first job.
    await Promise.resolve();
    for (const [type, job] of lane) {
      if (this.#handling.pace) await this.#handling.pace();
      if (this.#stopped) break;
      lane.delete(type);
      await this.#handle(job).catch((error: unknown) => this.#handling.onError(error, job.message));
      this.#count(job.message, -1);
      this.#handling.onHandled(job.message);
    }
    this.#lanes.delete(key);
  }

  async #handle({ message, deliveries }: Job): Promise<void> {
    try {
      await this.#handling.run(message);
    } catch (error) {
      await Promise.all(deliveries.map((delivery) => this.#queue.postpone(delivery, retryDelayMs(delivery.receives))));
      throw error;
    }
    await this.#queue.acknowledge(deliveries);
  }

  #count({ type }: Message, change: number): void {
    this.#inHand.set(type, (this.#inHand.get(type) ?? 0) + change);
  }
}
