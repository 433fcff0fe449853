import type { PollPolicy } from "../../../functions/agent/exchange.ts";
import { type Signals, systemSignals } from "../../../shared/agent/signals.ts";
import { MAX_LONG_POLL_MS } from "../../../shared/model/agent/protocol.ts";
import { SECOND } from "../../../shared/time/clock.ts";

// An open request costs a TLS connection's memory. Past these limits, agents poll at intervals as they do on AWS.
const MAX_IDLE = 500;
const MAX_ACTIVE = 1500;
/** Only a `plan` beside `serve` places calls without a signal in this process. */
const POLL_MS = 3 * SECOND;

/** The agents' requests that `serve` keeps open. */
export class LongPolls {
  readonly #signals: Signals;
  readonly #open = new Set<{ cluster: string }>();
  #closed = false;

  constructor(signals = systemSignals) {
    this.#signals = signals;
  }

  readonly host = async <T>(
    cluster: string,
    work: (policy: PollPolicy, isOver: () => boolean) => Promise<T>,
  ): Promise<T> => {
    const request = { cluster };
    const holdFor = (active: boolean): number => {
      this.#open.delete(request);
      if (this.#closed || this.#open.size >= (active ? MAX_ACTIVE : MAX_IDLE)) return 0;
      this.#open.add(request);
      return MAX_LONG_POLL_MS;
    };
    try {
      return await work({ holdFor, pollMs: POLL_MS }, () => this.#closed);
    } finally {
      this.#open.delete(request);
    }
  };

  close(): void {
    this.#closed = true;
    for (const { cluster } of this.#open) this.#signals.notify(`agent ${cluster}`);
  }
}
