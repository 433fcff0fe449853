import { Cron } from "croner";
import type { Schedule } from "../../model/upgrade.ts";
import { wallTimeAt, whenClocksReach } from "./wall-clock.ts";

export function nextScheduledTime(schedule: Schedule, after: number): number | undefined {
  return timeFinder(schedule)(after);
}

/** The latest scheduled time that is later than `after` and no later than `now`. */
export function lastScheduledTime(schedule: Schedule, after: number, now: number): number | undefined {
  const next = timeFinder(schedule);
  let time = next(after);
  if (time === undefined || time > now) return undefined;
  // Bisects, so that the cost does not grow with the times missed. None lies between `bound` and `now`.
  for (let bound = Math.floor(now); time < bound; ) {
    const middle: number = Math.floor((time + bound) / 2);
    const later = next(middle);
    if (later !== undefined && later <= now) time = later;
    else bound = middle;
  }
  return time;
}

function timeFinder({ cron, at = "", timeZone = "UTC" }: Schedule): (after: number) => number | undefined {
  if (cron === undefined) {
    const instant = Date.parse(at);
    return (after: number): number | undefined => (instant > after ? instant : undefined);
  }
  // Croner only matches wall-clock times here. Given the zone, it would fire some patterns twice in a repeated hour,
  // and not at all in a skipped one.
  const pattern = new Cron(cron, { utcOffset: 0 });
  return (after: number): number | undefined => {
    let wallTime = pattern.nextRun(new Date(wallTimeAt(timeZone, after)));
    for (; wallTime; wallTime = pattern.nextRun(wallTime)) {
      const time = whenClocksReach(timeZone, wallTime.getTime());
      if (time > after) return time;
    }
    return undefined;
  };
}
