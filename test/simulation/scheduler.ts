import { type Timeline, type VirtualTimeline, virtualTimeline } from "../../sandbox/timeline.ts";
import type { Random } from "./random.ts";

const { nextTick } = process;
let ticksRequested = 0;

function countedTick(callback: () => void, ...args: unknown[]): void {
  ticksRequested++;
  nextTick(callback, ...args);
}

/** Resolves when every promise that can settle has settled, those that the product delays by a tick included. */
async function settled(): Promise<void> {
  for (let seen = -1; seen !== ticksRequested; ) {
    seen = ticksRequested;
    await new Promise((resolve) => nextTick(resolve));
  }
}

/** Runs the waiting calls one at a time, in random order. The clock advances only when none is waiting. */
export class Scheduler {
  readonly timeline: VirtualTimeline;
  steps = 0;
  readonly #random: Random;
  readonly #ready: (() => void)[] = [];
  #interrupts: { atStep: number; fire(): void }[] = [];

  constructor(random: Random, startMs: number) {
    this.#random = random;
    this.timeline = virtualTimeline(startMs);
  }

  soon(step: () => void): void {
    this.#ready.push(step);
  }

  after(ms: number, step: () => void): () => void {
    return this.timeline.after(ms, () => this.soon(step));
  }

  /** Runs the step a few steps from now, and so in the middle of a handler, where a timer would seldom fire. */
  duringHandler(withinMs: number, step: () => void): void {
    const interrupt = {
      atStep: this.steps + this.#random.between(1, 60),
      fire: (): void => {
        cancel();
        this.#interrupts = this.#interrupts.filter((other) => other !== interrupt);
        step();
      },
    };
    const cancel = this.timeline.after(withinMs, interrupt.fire);
    this.#interrupts.push(interrupt);
  }

  /** Runs until that time, or until `goOn`, which is called after every step, returns false. */
  async runUntil(end: number, goOn: () => boolean): Promise<void> {
    await Promise.resolve();
    do await settled();
    while (goOn() && this.#step(end));
  }

  #step(end: number): boolean {
    const ready = this.#ready;
    if (ready.length === 0) {
      if (this.timeline.now() >= end) return false;
      this.timeline.advanceTo(Math.min(end, this.timeline.nextAt() ?? end));
      return true;
    }
    this.steps++;
    const interrupt = this.#interrupts.find(({ atStep }) => atStep <= this.steps);
    if (interrupt) interrupt.fire();
    else ready.splice(this.#random.between(0, ready.length - 1), 1)[0]();
    return true;
  }
}

function forbidRandom(): never {
  throw new Error("Math.random was called in a simulation, whose seed must decide everything");
}

/**
 * Makes the clock and timers virtual, and `Math.random` throw, while the work runs. A simulation never yields to the
 * event loop, so nothing else in the process sees this.
 */
export async function withVirtualTime<T>(timeline: Timeline, work: () => Promise<T>): Promise<T> {
  const real = { setTimeout, clearTimeout, now: Date.now, random: Math.random };
  // Whatever the process had already queued runs first.
  await new Promise((resolve) => setImmediate(resolve));
  globalThis.setTimeout = (callback, ms) => timeline.after(ms, callback);
  globalThis.clearTimeout = (cancel) => cancel?.();
  // Temporal asks for the year, to bound its search for a zone's next change.
  Date.now = timeline.now;
  Math.random = forbidRandom;
  process.nextTick = countedTick;
  try {
    return await work();
  } finally {
    globalThis.setTimeout = real.setTimeout;
    globalThis.clearTimeout = real.clearTimeout;
    Date.now = real.now;
    Math.random = real.random;
    process.nextTick = nextTick;
  }
}
