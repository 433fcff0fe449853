import * as z from "zod";
import type { Outgoing, Queue } from "../../shared/adapters/queue.ts";
import { isFinal } from "../../shared/engine/cluster-state.ts";
import { encodeMessage, type Message } from "../../shared/model/messages.ts";
import type { ClusterRollout } from "../../shared/model/records/cluster-rollout.ts";
import { recordEvent } from "../../shared/state/events.ts";
import { ranges } from "../../shared/state/keys.ts";
import { RUNAWAY } from "../../shared/state/record-types.ts";
import { type State, Transaction, transact } from "../../shared/state/transaction.ts";
import { type Clock, HOUR, SECOND } from "../../shared/time/clock.ts";

// Lambda's own loop detection stops a chain of messages after 16 hops, and a rollout is such a chain, so it is off.
// Instead each message counts its hops since the last wait or progress, and is dropped at MAX_HOPS.

export const MAX_HOPS = 500;
const COOLDOWN_MS = HOUR;

const envelopeSchema = z.object({ hops: z.int().min(0).default(0) });

/** How many messages in a row have led to this one with neither a wait nor progress. */
export function hopsOf(body: string): number {
  return envelopeSchema.parse(JSON.parse(body)).hops;
}

/** The cluster has just reached a state that it leaves only after a wait or a command. */
export function hasJustSettled({ standing, since }: ClusterRollout, handledFrom: number): boolean {
  return since >= handledFrom && (isFinal(standing) || standing === "blocked" || standing === "unreachable");
}

/** Records the loop in the audit trail, and keeps the sweep from restarting it during the cooldown. */
export async function recordLoop(state: State, message: Message): Promise<void> {
  const transaction = new Transaction(state);
  transaction.overwrite(RUNAWAY, { message: encodeMessage(message), until: state.clock.now() + COOLDOWN_MS });
  recordEvent(transaction, {
    type: "Warning",
    upgrade: "upgrade" in message ? message.upgrade : undefined,
    cluster: "cluster" in message ? message.cluster : undefined,
    message: `${message.type} was stopped after ${MAX_HOPS} messages in a row without progress, which is a bug in fleetroll. It is retried in an hour, or at the next command or event.`,
  });
  await transaction.commit();
}

/** Gives a filter for the sweep that leaves out loops in their cooldown. Deletes the records of older ones. */
export async function loopFilter(state: State): Promise<(message: Message) => boolean> {
  const loops = await state.table.all(RUNAWAY, ranges.runaways);
  const now = state.clock.now();
  for (const expired of loops.filter(({ until }) => until <= now))
    await transact(state, (transaction) => transaction.remove(RUNAWAY, expired));
  const coolingDown = new Set(loops.filter(({ until }) => until > now).map(({ message }) => message));
  return (message) => !coolingDown.has(encodeMessage(message));
}

/** SQS bills a batch of this many as one request. */
const FULL_BATCH = 10;
/** A chain that waits this long between messages is polling, not looping. */
const REAL_WAIT_MS = 2 * SECOND;

/**
 * Buffers what one handler sends until a batch is full or the handler ends, which is safe because any message may be
 * lost. Stamps each message with its hop count.
 */
export class SendBuffer {
  readonly queue: Queue;
  readonly #real: Queue;
  readonly #clock: Clock;
  readonly #buffered = new Map<string, Outgoing & { bufferedAt: number }>();
  #hops: number;

  /** `hops` is that of the message being handled. */
  constructor(real: Queue, clock: Clock, hops: number) {
    this.#real = real;
    this.#clock = clock;
    this.#hops = hops + 1;
    this.queue = { ...real, send: (messages) => this.#buffer(messages) };
  }

  /** Resets the hop count, after progress that cannot repeat for ever. */
  progressed(): void {
    this.#hops = 0;
  }

  async flush(): Promise<void> {
    const now = this.#clock.now();
    const buffered = [...this.#buffered.values()];
    this.#buffered.clear();
    if (buffered.length === 0) return;
    await this.#real.send(
      buffered.map(({ queue, body, delayMs = 0, bufferedAt }) => ({
        queue,
        body: withHops(body, delayMs >= REAL_WAIT_MS ? 0 : this.#hops),
        delayMs: Math.max(0, bufferedAt + delayMs - now),
      })),
    );
  }

  async #buffer(messages: Outgoing[]): Promise<void> {
    const bufferedAt = this.#clock.now();
    for (const message of messages) {
      // A record has one timer, so a later one replaces an earlier. Other duplicates are sent once.
      const id = `${message.timer ? "timer" : (message.delayMs ?? 0)} ${message.body}`;
      this.#buffered.set(id, { ...message, bufferedAt });
    }
    if (this.#buffered.size >= FULL_BATCH) await this.flush();
  }
}

function withHops(body: string, hops: number): string {
  return hops === 0 ? body : JSON.stringify(Object.assign(JSON.parse(body), { hops }));
}
