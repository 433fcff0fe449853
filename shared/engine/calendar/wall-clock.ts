// A "wall time" is what a zone's clocks show, counted like epoch milliseconds. In wall time every day has 24 hours.
import { Temporal } from "temporal-polyfill";
import { DAY } from "../../time/clock.ts";

/** Includes `start`, excludes `end`. */
export interface Span {
  start: number;
  end: number;
}

interface OffsetSpan extends Span {
  offset: number;
}

const PAGE = 128 * DAY;
const MAX_PAGES = 4096;
/** Asking Temporal costs tens of microseconds, and a search through a year asks thousands of times. */
const pages = new Map<string, OffsetSpan[]>();

function offsetSpansOfPage(zone: string, page: number): OffsetSpan[] {
  const key = `${page} ${zone}`;
  const known = pages.get(key);
  if (known) return known;
  const spans: OffsetSpan[] = [];
  const last = (page + 1) * PAGE;
  for (let start = page * PAGE; start < last; ) {
    const time = Temporal.Instant.fromEpochMilliseconds(start).toZonedDateTimeISO(zone);
    const end = Math.min(time.getTimeZoneTransition("next")?.epochMilliseconds ?? last, last);
    spans.push({ start, end, offset: time.offsetNanoseconds / 1e6 });
    start = end;
  }
  if (pages.size >= MAX_PAGES) pages.clear();
  pages.set(key, spans);
  return spans;
}

/** The spans of constant UTC offset around `time`, in order. `time` may be an instant or a wall time. */
function offsetSpansAround(zone: string, time: number): OffsetSpan[] {
  if (zone === "UTC") return [{ start: -Infinity, end: Infinity, offset: 0 }];
  const [first, last] = [Math.floor((time - 2 * DAY) / PAGE), Math.floor((time + 2 * DAY) / PAGE)];
  const spans = offsetSpansOfPage(zone, first);
  return first === last ? spans : [...spans, ...offsetSpansOfPage(zone, last)];
}

export function wallTimeAt(zone: string, instant: number): number {
  return instant + (offsetSpansAround(zone, instant).find(({ end }) => instant < end)?.offset ?? 0);
}

/** When the clocks first reach a wall time: the earlier of a repeated time, or the jump past a skipped one. */
export function whenClocksReach(zone: string, wallTime: number): number {
  const span = offsetSpansAround(zone, wallTime).find(({ end, offset }) => wallTime - offset < end);
  return span ? Math.max(span.start, wallTime - span.offset) : wallTime;
}

/** Every span in which the clocks show one of `wallTimes`, which cover at most a day. In order. */
export function whenClocksShow(zone: string, wallTimes: Span): Span[] {
  return offsetSpansAround(zone, wallTimes.start)
    .map(({ start, end, offset }) => ({
      start: Math.max(start, wallTimes.start - offset),
      end: Math.min(end, wallTimes.end - offset),
    }))
    .filter(({ start, end }) => start < end);
}
