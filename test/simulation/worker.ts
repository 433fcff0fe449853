import { type Clock, SECOND } from "../../shared/time/clock.ts";
import type { CallFault } from "./faults.ts";
import type { World } from "./world.ts";

/** One process. It has its own clock, waits its turn at every call, and can stall or die there. */
export class Worker {
  readonly world: World;
  readonly name: string;
  readonly clock: Clock;
  dead = false;
  onCrash: () => void = () => {};
  #stalledUntil = 0;
  #made = 0;

  constructor(world: World, name: string) {
    const { dice, clockSkewMs, timeline } = world;
    this.world = world;
    this.name = name;
    const skewed = this.strikes("clockSkew");
    const offMs = skewed ? dice.pick([-clockSkewMs, clockSkewMs, dice.between(-clockSkewMs, clockSkewMs)]) : 0;
    this.clock = { now: () => timeline.now() + offMs };
  }

  readonly newId = (): string => `${this.name}-${(this.#made++).toString(36).padStart(6, "0")}`;

  strikes(fault: CallFault): boolean {
    return this.world.faults.strikes(fault, this.name);
  }

  /** Nothing that a dead worker waits for ever comes, so not even its `finally` runs. */
  crashes(fault: CallFault): boolean {
    if (this.dead || !this.strikes(fault)) return this.dead;
    this.die();
    return true;
  }

  die(): void {
    if (this.dead) return;
    this.dead = true;
    this.onCrash();
  }

  /** Takes that step when its turn comes. */
  turn(step: () => void, afterMs = 0): void {
    const { scheduler, timeline, dice } = this.world;
    const attempt = (): void => {
      if (this.dead) return;
      if (this.#stalledUntil > timeline.now()) scheduler.after(this.#stalledUntil - timeline.now(), attempt);
      else step();
    };
    if (this.strikes("workerStalls")) {
      this.#stalledUntil = timeline.now() + dice.between(SECOND, dice.pick([15, 45, 45, 150]) * SECOND);
    }
    const waitMs = afterMs + (this.strikes("callDelayed") ? dice.between(1, dice.pick([20, 300, 1500])) : 0);
    if (waitMs > 0) scheduler.after(waitMs, attempt);
    else scheduler.soon(attempt);
  }

  /** The call takes effect in one turn. Now and then its answer takes another, and is old news when it comes. */
  call<T>(work: () => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      const answer = (value: T): void => {
        if (this.dead) return;
        if (this.world.dice.chance(0.15)) this.turn(() => resolve(value));
        else resolve(value);
      };
      this.turn(() => void work().then(answer, (error) => this.dead || reject(error)));
    });
  }
}
