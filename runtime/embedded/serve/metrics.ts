import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from "prom-client";
import { statusOf } from "../../../functions/api/status.ts";
import type { LocalQueue } from "../../../shared/adapters/sqlite/queue.ts";
import { clusterPhaseSchema, rolloutPhaseSchema } from "../../../shared/model/phases.ts";
import type { State } from "../../../shared/state/transaction.ts";
import { liveUpgrades } from "../../../shared/state/upgrades.ts";
import { SECOND } from "../../../shared/time/clock.ts";

/** No metric names a cluster or a node, so their number does not grow with the fleet. */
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
  readonly #phase = this.#gauge("rollout_phase", "1 for the phase of an Upgrade's newest rollout.", [
    "upgrade",
    "phase",
  ]);
  readonly #clusters = this.#gauge("rollout_clusters", "Clusters of that rollout, by phase.", ["upgrade", "phase"]);
  readonly #deferred = this.#gauge("rollout_deferred_clusters", "Unreachable clusters that its stages ended without.", [
    "upgrade",
  ]);
  readonly #lag = this.#gauge("queue_lag_seconds", "How long the oldest message has waited for a handler.", []);

  constructor() {
    collectDefaultMetrics({ register: this.registry });
  }

  async text(state: State, queue: LocalQueue): Promise<string> {
    const statuses = await Promise.all(
      (await liveUpgrades(state.table)).map((upgrade) => statusOf(state, upgrade, true)),
    );
    const now = state.clock.now();
    this.#lag.set(Math.max(0, now - ((await queue.nextVisibleAt()) ?? now)) / SECOND);
    for (const gauge of [this.#phase, this.#clusters, this.#deferred]) gauge.reset();
    for (const { upgrade, phase: current, counts, deferred } of statuses) {
      for (const phase of rolloutPhaseSchema.options) this.#phase.set({ upgrade, phase }, Number(phase === current));
      for (const phase of clusterPhaseSchema.options) this.#clusters.set({ upgrade, phase }, counts[phase] ?? 0);
      this.#deferred.set({ upgrade }, deferred);
    }
    return this.registry.metrics();
  }

  #counter(name: string, help: string, labelNames: string[]): Counter {
    return new Counter({ name: `fleetroll_${name}`, help, labelNames, registers: [this.registry] });
  }

  #gauge(name: string, help: string, labelNames: string[]): Gauge {
    return new Gauge({ name: `fleetroll_${name}`, help, labelNames, registers: [this.registry] });
  }
}
