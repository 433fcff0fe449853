import { type Clock, SECOND } from "../../shared/time/clock.ts";
import type { CallFault } from "./faults/call-faults.ts";
import type { World } from "./world.ts";

/** One process, with its own clock. Each of its calls waits for the scheduler, and it can stall or crash there. */
export class Worker {
  readonly world: World;
  readonly name: string;
  readonly role: string;
  readonly clock: Clock;
  dead = false;
  onCrash: () => void = () => {};
  #stalledUntil = 0;
  #made = 0;

  constructor(world: World, name: string, role: string) {
    const { random, clockSkewMs, timeline } = world;
    this.world = world;
    this.name = name;
    this.role = role;
    const skewed = this.occurs("clockSkew");
    const offMs = skewed ? random.pick([-clockSkewMs, clockSkewMs, random.between(-clockSkewMs, clockSkewMs)]) : 0;
    this.clock = { now: () => timeline.now() + offMs };
  }

  readonly newId = (): string => `${this.name}-${(this.#made++).toString(36).padStart(6, "0")}`;

  occurs(fault: CallFault): boolean {
    return this.world.faults.occurs(fault, this.name);
  }

  /** A dead worker's promises never settle, so not even its `finally` blocks run. */
  crashes(fault: CallFault): boolean {
    if (this.dead || !this.occurs(fault)) return this.dead;
    this.die();
    return true;
  }

  die(): void {
    if (this.dead) return;
    this.dead = true;
    this.onCrash();
  }

  /** Runs the step once the scheduler picks it, unless the worker has died by then. */
  schedule(step: () => void, afterMs = 0): void {
    const { scheduler, timeline, random } = this.world;
    const attempt = (): void => {
      if (this.dead) return;
      if (this.#stalledUntil > timeline.now()) scheduler.after(this.#stalledUntil - timeline.now(), attempt);
      else step();
    };
    if (this.occurs("workerStalls")) {
      this.#stalledUntil = timeline.now() + random.between(SECOND, random.pick([15, 45, 45, 150]) * SECOND);
    }
    const waitMs = afterMs + (this.occurs("callDelayed") ? random.between(1, random.pick([20, 300, 1500])) : 0);
    if (waitMs > 0) scheduler.after(waitMs, attempt);
    else scheduler.soon(attempt);
  }

  /** The call takes effect in one step. Sometimes its answer takes another, and may be stale on arrival. */
  call<T>(work: () => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      const answer = (value: T): void => {
        if (this.dead) return;
        if (this.world.random.chance(0.15)) this.schedule(() => resolve(value));
        else resolve(value);
      };
      this.schedule(() => void work().then(answer, (error) => this.dead || reject(error)));
    });
  }
}
