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

type Change = (calendar: ClusterCalendar) => ClusterCalendar;

export interface Calendars {
  openings(calendar: ClusterCalendar): Openings;
  /** Those of its windows alone, which far more clusters share. Calendars that are alike give the same function. */
  windows(calendar: ClusterCalendar): Openings;
}

function withoutFreezes(calendar: ClusterCalendar): ClusterCalendar {
  const thawed = <Spec>(spec: Spec): Spec => ({ ...spec, freezes: undefined });
  const others = calendar.others?.map(({ owner, spec }) => ({ owner, spec: thawed(spec) }));
  return {
    ...calendar,
    cluster: thawed(calendar.cluster),
    upgrade: thawed(calendar.upgrade),
    others,
    keepsMinor: undefined,
  };
}

function openingsUnder(change: Change): Calendars["openings"] {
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

/** `change` is applied to each calendar first. */
export function calendarsUnder(change: Change = (calendar) => calendar): Calendars {
  return { openings: openingsUnder(change), windows: openingsUnder((calendar) => withoutFreezes(change(calendar))) };
}
