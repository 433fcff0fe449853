import { type Clock, SECOND } from "../../time/clock.ts";
import { finishesWithin } from "../../time/deadline.ts";

/** Up to this many objects, a list is cheaper than waiting for a watch. */
const SMALL = 20;
const MAX_AGE_MS = { small: SECOND / 2, large: 5 * SECOND };
const ECHO_WAIT_MS = { small: SECOND / 4, large: SECOND };
/** A watch that has not delivered this client's own write within this time has stalled. */
const STALL_MS = 2 * SECOND;

interface WatchedCache {
  size(): number;
  /** Whether the watch has delivered everything up to this resourceVersion. */
  hasReached(resourceVersion: string): boolean;
  /** Runs a short second watch. True if the server ended it, and so had nothing more to send. */
  catchUp(): Promise<boolean>;
  restart(): void;
}

interface Write {
  resourceVersion: string;
  at: number;
  timer: NodeJS.Timeout;
  echoed: Promise<void>;
  onEcho(): void;
}

/**
 * A stalled watch looks just like a quiet one. So a cache is used only while it is proved current: by a list, by the
 * watch echoing this client's own write, or by a short watch that ran to its end.
 */
export class Freshness {
  readonly #clock: Clock;
  readonly #cache: WatchedCache;
  #provedAt = Number.NEGATIVE_INFINITY;
  /** Writes that the watch has not echoed yet, oldest first. */
  #writes: Write[] = [];
  /** A write was never echoed, so a quiet watch proves nothing until one is. */
  #suspect = false;
  #catchingUp: Promise<void> | undefined;

  constructor(clock: Clock, cache: WatchedCache) {
    this.#clock = clock;
    this.#cache = cache;
  }

  /** The cache has loaded a full list, which was requested at that time. */
  listed(at: number): void {
    this.#provedAt = at;
  }

  wrote(resourceVersion: string): void {
    let onEcho = (): void => {};
    const echoed = new Promise<void>((resolve) => {
      onEcho = resolve;
    });
    const timer = setTimeout(() => this.#stalled(), STALL_MS).unref();
    this.#writes.push({ resourceVersion, at: this.#clock.now(), timer, echoed, onEcho });
    this.advanced();
  }

  /** The watch has delivered an event. */
  advanced(): void {
    const echoed = this.#writes.filter(({ resourceVersion }) => this.#cache.hasReached(resourceVersion));
    if (echoed.length === 0) return;
    this.#suspect = false;
    this.#provedAt = Math.max(this.#provedAt, ...echoed.map(({ at }) => at));
    this.#forget(echoed);
  }

  /** The watch has ended, and will echo no more writes. */
  reset(): void {
    this.#provedAt = Number.NEGATIVE_INFINITY;
    this.#forget(this.#writes);
  }

  /** With `mayCatchUp`, a large cache is worth a second's wait, since the alternative is to list it all. */
  async isCurrent(mayCatchUp: boolean): Promise<boolean> {
    const size = this.#cache.size() > SMALL ? "large" : "small";
    const write = this.#writes.at(-1);
    if (write && write.at >= this.#provedAt && !(await finishesWithin(ECHO_WAIT_MS[size], write.echoed))) return false;
    const within = (ms: number): boolean => Math.abs(this.#clock.now() - this.#provedAt) <= ms;
    if (size === "large" && mayCatchUp && !this.#suspect && !within(MAX_AGE_MS.large / 2)) {
      // It starts early, so that a run of reads never waits for it.
      this.#catchingUp ??= this.#catchUp();
      if (!within(MAX_AGE_MS.large)) await this.#catchingUp;
    }
    return within(MAX_AGE_MS[size]);
  }

  async #catchUp(): Promise<void> {
    const at = this.#clock.now();
    if (await this.#cache.catchUp()) this.#provedAt = Math.max(this.#provedAt, at);
    this.#catchingUp = undefined;
  }

  #stalled(): void {
    this.#suspect = true;
    this.reset();
    this.#cache.restart();
  }

  #forget(writes: Write[]): void {
    this.#writes = this.#writes.filter((write) => !writes.includes(write));
    for (const { timer, onEcho } of writes) {
      clearTimeout(timer);
      onEcho();
    }
  }
}
