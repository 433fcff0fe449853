import { once } from "../../data/collections.ts";
import { type ClusterCalendar, openingsOf } from "../calendar/calendar.ts";
import type { Span } from "../calendar/wall-clock.ts";

// A forecast asks each calendar about each night, and again for each change that it tries. So it keeps the answers.

/** The open span that contains `time`, or else the next one. */
export type Openings = (time: number) => Span | undefined;

function keptOpenings(calendar: ClusterCalendar, since: number): Openings {
  const find = openingsOf(calendar);
  const [starts, ends]: [number[], number[]] = [[], []];
  return (time) => {
    for (let last = ends.at(-1) ?? -Infinity; last <= time; ) {
      const { start, end } = find(Math.max(last, since)) ?? { start: Infinity, end: Infinity };
      starts.push(start);
      ends.push(end);
      last = end;
    }
    let [low, high] = [0, ends.length - 1];
    while (low < high) {
      const middle = (low + high) >> 1;
      if ((ends[middle] ?? Infinity) <= time) low = middle + 1;
      else high = middle;
    }
    const start = starts[low] ?? Infinity;
    return start === Infinity ? undefined : { start, end: ends[low] ?? Infinity };
  };
}

/** For times from `since` on. `change` is applied to each calendar first, and may make many of them alike. */
export function openingsFrom(
  since: number,
  change = (calendar: ClusterCalendar): ClusterCalendar => calendar,
): (calendar: ClusterCalendar) => Openings {
  const [byObject, byContent] = [new Map<ClusterCalendar, Openings>(), new Map<string, Openings>()];
  function add(calendar: ClusterCalendar): Openings {
    const changed = change(calendar);
    // They all have the same Upgrade.
    const content = JSON.stringify({ ...changed, upgrade: undefined });
    const openings = once(byContent, content, () => keptOpenings(changed, since));
    byObject.set(calendar, openings);
    return openings;
  }
  return (calendar) => byObject.get(calendar) ?? add(calendar);
}
