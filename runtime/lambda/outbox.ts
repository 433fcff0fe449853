import type { Outgoing, Queue } from "../../shared/adapters/queue.ts";
import { type Clock, SECOND } from "../../shared/time/clock.ts";

/** SQS takes this many for the price of one. */
const FULL_BATCH = 10;
/** A loop that waits this long at every turn is a poll, and no runaway. */
const REAL_WAIT_MS = 2 * SECOND;

interface Held extends Outgoing {
  heldAt: number;
}

/**
 * What the handling of one message sends. It is held back until a batch is full or the handler has ended, which is
 * safe because any message may be lost. Each message is told how many hops it is from the last wait or progress.
 */
export class Outbox {
  /** For the handler. */
  readonly queue: Queue;
  readonly #real: Queue;
  readonly #clock: Clock;
  readonly #held = new Map<string, Held>();
  #hops: number;

  /** `hops` is that of the message being handled. */
  constructor(real: Queue, clock: Clock, hops: number) {
    this.#real = real;
    this.#clock = clock;
    this.#hops = hops + 1;
    this.queue = { ...real, send: (messages) => this.#hold(messages) };
  }

  /** Something has happened that cannot happen for ever, so this is no runaway. */
  progressed(): void {
    this.#hops = 0;
  }

  async flush(): Promise<void> {
    const now = this.#clock.now();
    const held = [...this.#held.values()];
    this.#held.clear();
    if (held.length === 0) return;
    await this.#real.send(
      held.map(({ queue, body, delayMs = 0, heldAt }) => ({
        queue,
        body: withHops(body, delayMs >= REAL_WAIT_MS ? 0 : this.#hops),
        delayMs: Math.max(0, heldAt + delayMs - now),
      })),
    );
  }

  async #hold(messages: Outgoing[]): Promise<void> {
    const heldAt = this.#clock.now();
    for (const message of messages) {
      // A record has one timer, so a later one replaces an earlier. Of other twins, one is enough.
      this.#held.set(`${message.timer ? "timer" : (message.delayMs ?? 0)} ${message.body}`, { ...message, heldAt });
    }
    if (this.#held.size >= FULL_BATCH) await this.flush();
  }
}

function withHops(body: string, hops: number): string {
  return hops === 0 ? body : JSON.stringify(Object.assign(JSON.parse(body), { hops }));
}
