import { type Clock, SECOND } from "../time/clock.ts";

/** The API server's clock, as its `Date` headers show it: rounded down to the second. */
export class ServerTime {
  #last: { date: number; receivedAt: number } | undefined;

  observe(dateHeader: string | undefined): void {
    const date = Date.parse(dateHeader ?? "");
    if (!Number.isNaN(date)) this.#last = { date, receivedAt: performance.now() };
  }

  /** It is at least this late on the server. Undefined until a reply has told the time. */
  earliest(): number | undefined {
    return this.#last && Math.floor(this.#last.date + performance.now() - this.#last.receivedAt);
  }

  /** The local clock has the milliseconds, so it is believed as far as it agrees with the server's. */
  estimate(clock: Clock): number {
    const earliest = this.earliest();
    return earliest === undefined ? clock.now() : Math.min(Math.max(clock.now(), earliest), earliest + SECOND);
  }
}
