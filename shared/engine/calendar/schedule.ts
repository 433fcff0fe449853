import { Cron } from "croner";
import type { Schedule } from "../../model/upgrade.ts";
import { readingAt, whenClocksReach } from "./wall-clock.ts";

type TickFinder = (after: number) => number | undefined;

/** The first tick later than `after`. */
export function nextScheduledTime(schedule: Schedule, after: number): number | undefined {
  return tickFinder(schedule)(after);
}

/** The newest tick later than `after` and no later than `now`. */
export function lastScheduledTime(schedule: Schedule, after: number, now: number): number | undefined {
  const next = tickFinder(schedule);
  let tick = next(after);
  if (tick === undefined || tick > now) return undefined;
  // Bisects, so that the cost does not grow with the ticks missed. No tick lies between `bound` and `now`.
  for (let bound = Math.floor(now); tick < bound; ) {
    const middle: number = Math.floor((tick + bound) / 2);
    const later = next(middle);
    if (later !== undefined && later <= now) tick = later;
    else bound = middle;
  }
  return tick;
}

function tickFinder({ cron, at = "", timeZone = "UTC" }: Schedule): TickFinder {
  if (cron === undefined) {
    const instant = Date.parse(at);
    return (after: number): number | undefined => (instant > after ? instant : undefined);
  }
  // Croner only matches clock readings here. Given the zone, it would fire some patterns twice in a repeated hour,
  // and not at all in a skipped one.
  const pattern = new Cron(cron, { utcOffset: 0 });
  return (after: number): number | undefined => {
    let reading = pattern.nextRun(new Date(readingAt(timeZone, after)));
    for (; reading; reading = pattern.nextRun(reading)) {
      const tick = whenClocksReach(timeZone, reading.getTime());
      if (tick > after) return tick;
    }
    return undefined;
  };
}
