import type { Hosting } from "../../../functions/agent/desk.ts";
import { type Signals, systemSignals } from "../../../shared/agent/signals.ts";
import { MAX_LONG_POLL_MS } from "../../../shared/model/agent/protocol.ts";
import { SECOND } from "../../../shared/time/clock.ts";

// A held request costs a TLS connection's memory. Past these, agents doze as they do on AWS.
const MAX_IDLE = 500;
const MAX_ATTENTIVE = 1500;
/** Only a `plan` beside `serve` makes calls that ring no bell here. */
const POLL_MS = 3 * SECOND;

/** The agents' requests that `serve` holds open. */
export class LongPolls {
  readonly #signals: Signals;
  readonly #held = new Set<{ cluster: string }>();
  #closed = false;

  constructor(signals = systemSignals) {
    this.#signals = signals;
  }

  readonly host = async <T>(
    cluster: string,
    work: (hosting: Hosting, isOver: () => boolean) => Promise<T>,
  ): Promise<T> => {
    const seat = { cluster };
    const holdFor = (attentive: boolean): number => {
      this.#held.delete(seat);
      if (this.#closed || this.#held.size >= (attentive ? MAX_ATTENTIVE : MAX_IDLE)) return 0;
      this.#held.add(seat);
      return MAX_LONG_POLL_MS;
    };
    try {
      return await work({ holdFor, pollMs: POLL_MS }, () => this.#closed);
    } finally {
      this.#held.delete(seat);
    }
  };

  close(): void {
    this.#closed = true;
    for (const { cluster } of this.#held) this.#signals.notify(`agent ${cluster}`);
  }
}
