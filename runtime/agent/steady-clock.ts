import type { Clock } from "../../shared/time/clock.ts";

/**
 * An action must expire on time whatever happens to the machine's clocks. The wall clock can be set back, and the
 * monotonic one stands still while a machine is suspended, so this follows whichever has advanced more.
 */
export function steadyClock(wall = Date.now, monotonic = (): number => performance.now()): Clock {
  let offset = Number.NEGATIVE_INFINITY;
  return {
    now(): number {
      const elapsed = monotonic();
      offset = Math.max(offset, wall() - elapsed);
      return Math.floor(elapsed + offset);
    },
  };
}
