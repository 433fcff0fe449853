import { LRUCache } from "lru-cache";
import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from "prom-client";
import { HomeFault } from "../../../shared/adapters/sqlite/faults.ts";
import type { LocalQueue } from "../../../shared/adapters/sqlite/queue.ts";
import { messageOf } from "../../../shared/errors.ts";
import { QUEUES } from "../../../shared/model/messages.ts";
import { type Clock, MINUTE, SECOND } from "../../../shared/time/clock.ts";
import type { log } from "../../process.ts";

/** What this process itself has done. */
export class Metrics {
  readonly registry = new Registry();
  readonly messages = this.#counter("messages_total", "Messages that each handler has taken.", ["handler"]);
  readonly errors = this.#counter("handler_errors_total", "Messages on which a handler has failed.", ["handler"]);
  readonly events = this.#counter("events_total", "Entries that this process has made in the audit trail.", ["type"]);
  readonly requests = new Histogram({
    name: "fleetroll_http_request_duration_seconds",
    help: "Time to answer a request.",
    labelNames: ["operation", "status"],
    buckets: [0.01, 0.05, 0.1, 0.5, 2, 10],
    registers: [this.registry],
  });
  readonly #lag = this.#gauge("queue_lag_seconds", "How long the oldest message has waited for a handler.", []);

  constructor() {
    collectDefaultMetrics({ register: this.registry });
    // Prometheus sees no increase in a series that begins at 1.
    for (const handler of [...QUEUES, "none"]) this.errors.inc({ handler }, 0);
  }

  async text(clock: Clock, queue: LocalQueue, ofFleet: Registry): Promise<string> {
    const now = clock.now();
    this.#lag.set(Math.max(0, now - ((await queue.nextVisibleAt()) ?? now)) / SECOND);
    return Registry.merge([this.registry, ofFleet]).metrics();
  }

  #counter(name: string, help: string, labelNames: string[]): Counter {
    return new Counter({ name: `fleetroll_${name}`, help, labelNames, registers: [this.registry] });
  }

  #gauge(name: string, help: string, labelNames: string[]): Gauge {
    return new Gauge({ name: `fleetroll_${name}`, help, labelNames, registers: [this.registry] });
  }
}

const MAX_REMEMBERED = 1000;

type FailureLog = (what: string, error: unknown, fields?: object) => void;

/** Logs the same failure once a minute, with a count of repeats, since the log may be on the very disk that is full. */
export function failureLog(clock: Clock, write: typeof log): FailureLog {
  const logged = new LRUCache<string, { at: number; repeats: number }>({ max: MAX_REMEMBERED });
  return (what, error, fields = {}) => {
    const message = `${what}: ${messageOf(error)}`;
    const key = error instanceof HomeFault ? error.message : message + JSON.stringify(fields);
    const [last, now] = [logged.get(key), clock.now()];
    if (last && now >= last.at && now < last.at + MINUTE) {
      last.repeats++;
      return;
    }
    logged.set(key, { at: now, repeats: 0 });
    write("error", message, { ...fields, repeats: last?.repeats || undefined });
  };
}
