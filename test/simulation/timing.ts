import { SECOND } from "../../shared/time/clock.ts";
import type { World } from "./world.ts";

/** Gives false if it found nothing to strike, and is then tried again. */
type Blow = () => unknown;

export function strikeAfter(world: World, ms: number, blow: Blow): void {
  const { scheduler, dice } = world;
  const strike = (): void => {
    if (world.healedAt === undefined && blow() === false) strikeAfter(world, dice.between(0, 2 * SECOND), blow);
  };
  scheduler.after(ms, () => scheduler.amidWork(dice.pick([1, 3 * SECOND]), strike));
}

/** Mostly on the heels of one of fleetroll's actions, which is when it hurts. */
export function strikeSometime(world: World, withinMs: number, blow: Blow): void {
  const { dice } = world;
  if (dice.chance(0.35)) {
    // Early more often than late, since many rollouts are over soon.
    strikeAfter(world, Math.floor(dice.fraction() ** 2 * withinMs), blow);
    return;
  }
  let actions = dice.between(1, dice.pick([3, 8, 20]));
  world.onAction.push(() => --actions === 0 && strikeAfter(world, 0, blow));
}
