import {
  type Freeze,
  formatFreezeDates,
  isDate,
  mayBeDays,
  parseDay,
  parseTimeOfDay,
  type Window,
} from "../../model/calendar.ts";
import type { PlanWindow } from "../../model/plan.ts";
import { DAY, SECOND } from "../../time/clock.ts";
import { durationMs } from "../../time/duration.ts";
import { type Span, whenClocksReach, whenClocksShow } from "./wall-clock.ts";

/** The open span that contains `time`, or else the next one. */
type Opening = (time: number) => Span | undefined;

/** One thing that must be open for a node to start: a resource's windows, or the time outside a freeze. */
export interface Gate {
  kind: "window" | "freeze";
  title: string;
  zone: string;
  opening: Opening;
}

/** Two weeks and a margin, since a daylight saving change can skip one week's opening. */
const DAYS_TO_NEXT_OPENING = 17;
const MAX_WINDOWS_NAMED = 3;
const EPOCH_WEEKDAY = 4;

function weekdayTest(days: string[]): (day: number) => boolean {
  const weekdays = new Set(days.map(parseDay));
  return (day: number): boolean => weekdays.has((((day + EPOCH_WEEKDAY) % 7) + 7) % 7);
}

function timeOfDayMs(text: string): number {
  return (parseTimeOfDay(text) ?? 0) * SECOND;
}

/** The first span to end after `time`, when each ends at most `lengthMs` after the end of its day. */
function firstSpan(time: number, lengthMs: number, spansOfDay: (day: number) => Span[]): Span | undefined {
  // No zone is a whole day from UTC.
  const first = Math.floor((time - lengthMs) / DAY) - 1;
  for (let day = first; day < first + DAYS_TO_NEXT_OPENING; day++) {
    const span = spansOfDay(day).find(({ end }) => end > time);
    if (span) return span;
  }
  return undefined;
}

/** A window belongs to the day on which it starts, and its duration is elapsed time. */
function openingOf(window: Window, zone: string): Opening {
  const opensOn = window.days ? weekdayTest(window.days) : (): boolean => true;
  const [startMs, lengthMs] = [timeOfDayMs(window.start), durationMs(window.duration)];
  return (time: number): Span | undefined =>
    firstSpan(time, lengthMs, (day) => {
      if (!opensOn(day)) return [];
      const start = whenClocksReach(zone, day * DAY + startMs);
      return [{ start, end: start + lengthMs }];
    });
}

export function windowsGate(owner: string, windows: Window[], defaultZone: string): Gate {
  const openings = windows.map((window) => openingOf(window, window.timeZone ?? defaultZone));
  const named = windows.slice(0, MAX_WINDOWS_NAMED).map(({ days, start, duration, timeZone = defaultZone }) => {
    return `${days?.join(", ") ?? "daily"} from ${start} for ${duration}, ${timeZone}`;
  });
  if (windows.length > named.length) named.push(`and ${windows.length - named.length} more`);
  return {
    kind: "window",
    title: `the ${owner}'s window${windows.length > 1 ? "s" : ""} (${named.join("; ")})`,
    zone: windows[0]?.timeZone ?? defaultZone,
    opening: firstOpening(openings),
  };
}

/** As in system-upgrade-controller: `days` is tested against the current day, and the last second is included. */
export function planWindowGate({ days = [], startTime, endTime, timeZone: zone = "UTC" }: PlanWindow): Gate {
  const opensOn = weekdayTest(days);
  const [start, end] = [timeOfDayMs(startTime), timeOfDayMs(endTime) + SECOND];
  const afterMidnight: Span[] = start < end ? [] : [{ start: 0, end }];
  const parts = [...afterMidnight, { start, end: start < end ? end : DAY }];
  const spansOfDay = (day: number): Span[] =>
    (opensOn(day) ? parts : [])
      .flatMap((part) => whenClocksShow(zone, { start: day * DAY + part.start, end: day * DAY + part.end }))
      .sort((a, b) => a.start - b.start);
  return {
    kind: "window",
    title: `the Plan's window (${days.join(", ") || "no days"} from ${startTime} to ${endTime}, ${zone})`,
    zone,
    opening: (time: number): Span | undefined => firstSpan(time, 0, spansOfDay),
  };
}

/** When the day after `date` begins in that zone. */
export function endOfDay(zone: string, date: string): number {
  return whenClocksReach(zone, Date.parse(date) + DAY);
}

export function frozenSpan(freeze: Freeze, zone: string): Span {
  const instants = { start: Date.parse(freeze.from), end: Date.parse(freeze.to) };
  if (!isDate(freeze.from) && !mayBeDays(freeze)) return instants;
  const days = { start: whenClocksReach(zone, instants.start), end: endOfDay(zone, freeze.to) };
  if (isDate(freeze.from) || instants.start === instants.end) return days;
  // Cover both interpretations. In every zone they overlap, and the whole days end later.
  return { start: Math.min(instants.start, days.start), end: days.end };
}

export function freezeGate(owner: string, freeze: Freeze, defaultZone: string): Gate {
  const { name, scope, reason, timeZone: zone = defaultZone } = freeze;
  const { start, end } = frozenSpan(freeze, zone);
  const called = name === undefined ? "" : ` ${JSON.stringify(name)}`;
  const reading = mayBeDays(freeze) ? ", read as whole days too" : "";
  return {
    kind: "freeze",
    title: `the ${owner}'s freeze${called}${scope === "minor" ? " of minor versions" : ""} from ${formatFreezeDates(freeze, zone)}${reading}${reason ? ` (${reason})` : ""}`,
    zone,
    opening: (time: number): Span => (time < start ? { start: -Infinity, end: start } : { start: end, end: Infinity }),
  };
}

export function liftedUntil(gate: Gate, until: number): Gate {
  return {
    ...gate,
    opening: (time: number): Span | undefined => (time < until ? { start: -Infinity, end: until } : gate.opening(time)),
  };
}

interface HeapEntry extends Span {
  opening: Opening;
}

function heapEntry(opening: Opening, time: number): HeapEntry {
  const { start = Infinity, end = Infinity } = opening(time) ?? {};
  return { start, end, opening };
}

/** `heap` is a binary heap with the earliest start on top. */
function replaceTop(heap: HeapEntry[], next: HeapEntry): void {
  const startAt = (index: number): number => heap[index]?.start ?? Infinity;
  for (let hole = 0; ; ) {
    const left = 2 * hole + 1;
    const child = startAt(left + 1) < startAt(left) ? left + 1 : left;
    const earlier = heap[child];
    if (!earlier || earlier.start >= next.start) {
      heap[hole] = next;
      return;
    }
    heap[hole] = earlier;
    hole = child;
  }
}

/** Merges several openings. A search moves forwards through up to a year, so only ended ones are recomputed. */
export function firstOpening(openings: Opening[]): Opening {
  let heap: HeapEntry[] = [];
  let askedAt = Infinity;
  return (time: number): Span | undefined => {
    if (time < askedAt) heap = openings.map((opening) => heapEntry(opening, time)).sort((a, b) => a.start - b.start);
    askedAt = time;
    for (let top = heap[0]; top && top.start < Infinity; top = heap[0]) {
      if (top.end > time) return { start: top.start, end: top.end };
      replaceTop(heap, heapEntry(top.opening, time));
    }
    return undefined;
  };
}
