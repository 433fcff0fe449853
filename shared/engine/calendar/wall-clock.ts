// A "reading" is what a zone's clocks show, counted like epoch milliseconds. Every day of readings has 24 hours.
import { Temporal } from "temporal-polyfill";
import { DAY } from "../../time/clock.ts";

/** From `start` up to, but without, `end`. */
export interface Span {
  start: number;
  end: number;
}

interface Stretch extends Span {
  offset: number;
}

const PAGE = 128 * DAY;
const MAX_PAGES = 4096;
/** Asking Temporal costs tens of microseconds, and a search through a year asks thousands of times. */
const pages = new Map<string, Stretch[]>();

function stretchesOfPage(zone: string, page: number): Stretch[] {
  const key = `${page} ${zone}`;
  const known = pages.get(key);
  if (known) return known;
  const stretches: Stretch[] = [];
  const last = (page + 1) * PAGE;
  for (let start = page * PAGE; start < last; ) {
    const time = Temporal.Instant.fromEpochMilliseconds(start).toZonedDateTimeISO(zone);
    const end = Math.min(time.getTimeZoneTransition("next")?.epochMilliseconds ?? last, last);
    stretches.push({ start, end, offset: time.offsetNanoseconds / 1e6 });
    start = end;
  }
  if (pages.size >= MAX_PAGES) pages.clear();
  pages.set(key, stretches);
  return stretches;
}

/** The stretches of unchanging offset around `time`, which may be an instant or a reading, in order. */
function stretchesAround(zone: string, time: number): Stretch[] {
  if (zone === "UTC") return [{ start: -Infinity, end: Infinity, offset: 0 }];
  const [first, last] = [Math.floor((time - 2 * DAY) / PAGE), Math.floor((time + 2 * DAY) / PAGE)];
  const stretches = stretchesOfPage(zone, first);
  return first === last ? stretches : [...stretches, ...stretchesOfPage(zone, last)];
}

export function readingAt(zone: string, instant: number): number {
  return instant + (stretchesAround(zone, instant).find(({ end }) => instant < end)?.offset ?? 0);
}

/** When the clocks first reach a reading: the first of a repeated time, and for a skipped one the jump past it. */
export function whenClocksReach(zone: string, reading: number): number {
  const stretch = stretchesAround(zone, reading).find(({ end, offset }) => reading - offset < end);
  return stretch ? Math.max(stretch.start, reading - stretch.offset) : reading;
}

/** Every span in which the clocks show one of `readings`, which cover at most a day. In order. */
export function whenClocksShow(zone: string, readings: Span): Span[] {
  return stretchesAround(zone, readings.start)
    .map(({ start, end, offset }) => ({
      start: Math.max(start, readings.start - offset),
      end: Math.min(end, readings.end - offset),
    }))
    .filter(({ start, end }) => start < end);
}

/** Like `Sat 2026-12-26 22:00 Europe/Berlin`. */
export function formatInZone(zone: string, instant: number): string {
  const reading = new Date(readingAt(zone, instant));
  const [date, time = ""] = reading.toISOString().split("T");
  return `${reading.toUTCString().slice(0, 3)} ${date} ${time.slice(0, 8).replace(/:00$/, "")} ${zone}`;
}
