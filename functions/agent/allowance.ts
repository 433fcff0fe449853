import { LRUCache } from "lru-cache";
import { type Clock, SECOND } from "../../shared/time/clock.ts";

const AT_ONCE = 30;
const EVERY_MS = SECOND;
const CLUSTERS_KEPT = 10_000;

/** Limits, within one process, the requests of each cluster's agents that the pipeline has not asked for. */
export class Allowances {
  readonly #clock: Clock;
  /** When each would be whole again. */
  readonly #wholeAt = new LRUCache<string, number>({ max: CLUSTERS_KEPT });

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  spend(cluster: string): boolean {
    const now = this.#clock.now();
    const wholeAt = Math.max(now, this.#wholeAt.get(cluster) ?? 0) + EVERY_MS;
    if (wholeAt - now > AT_ONCE * EVERY_MS) return false;
    this.#wholeAt.set(cluster, wholeAt);
    return true;
  }

  refund(cluster: string): void {
    this.#wholeAt.set(cluster, (this.#wholeAt.get(cluster) ?? 0) - EVERY_MS);
  }
}
