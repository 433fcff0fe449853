import { once } from "../../data/collections.ts";
import { type ClusterCalendar, openingsOf } from "../calendar/calendar.ts";
import type { Span } from "../calendar/wall-clock.ts";

// A forecast asks each calendar about each night, and again for each change that it tries. So it keeps the answers.

/** The open span that contains `time`, or else the next one. */
export type Openings = (time: number) => Span | undefined;

function keptOpenings(calendar: ClusterCalendar): Openings {
  const find = openingsOf(calendar);
  // Each answer holds from when it was asked for until its span ends. They are in order.
  const [froms, starts, ends]: [number[], number[], number[]] = [[], [], []];
  return (time) => {
    let [low, high] = [0, ends.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if ((ends[middle] ?? Infinity) <= time) low = middle + 1;
      else high = middle;
    }
    if ((froms[low] ?? Infinity) > time) {
      const { start, end } = find(time) ?? { start: Infinity, end: Infinity };
      const replaced = ends[low] === end ? 1 : 0;
      froms.splice(low, replaced, time);
      starts.splice(low, replaced, start);
      ends.splice(low, replaced, end);
    }
    const start = starts[low] ?? Infinity;
    return start === Infinity ? undefined : { start, end: ends[low] ?? Infinity };
  };
}

/** `change` is applied to each calendar first, and may make many of them alike. */
export function openingsUnder(
  change = (calendar: ClusterCalendar): ClusterCalendar => calendar,
): (calendar: ClusterCalendar) => Openings {
  const [byObject, byContent] = [new Map<ClusterCalendar, Openings>(), new Map<string, Openings>()];
  function add(calendar: ClusterCalendar): Openings {
    const changed = change(calendar);
    // They all have the same Upgrade.
    const content = JSON.stringify({ ...changed, upgrade: undefined });
    const openings = once(byContent, content, () => keptOpenings(changed));
    byObject.set(calendar, openings);
    return openings;
  }
  return (calendar) => byObject.get(calendar) ?? add(calendar);
}
