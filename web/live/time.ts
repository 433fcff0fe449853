import { DAY, HOUR, MINUTE, SECOND } from "../../shared/time/clock.ts";
import { SharedValue, useShared } from "./shared-value.ts";

/** A Date header has whole seconds, and is late by the time of the reply. */
const NOTICEABLE_MS = 5 * SECOND;
const UNITS: [name: string, ms: number][] = [
  ["d", DAY],
  ["h", HOUR],
  ["m", MINUTE],
  ["s", SECOND],
];

let offsetMs = 0;
const tick = new SharedValue(0);
setInterval(() => tick.set(tick.value + 1), SECOND);

/** Countdowns go by the server's clock, which the browser's may be far from. */
export function noteServerTime(date: string | null): void {
  const difference = Date.parse(date ?? "") - Date.now();
  if (Math.abs(difference - offsetMs) > NOTICEABLE_MS) offsetMs = difference;
}

export function serverNow(): number {
  return Date.now() + offsetMs;
}

/** Draws the component again every second. */
export function useNow(): number {
  useShared(tick);
  return serverNow();
}

/** In its two largest units. */
export function formatSpan(ms: number): string {
  const whole = Math.max(0, Math.round(ms / SECOND) * SECOND);
  const index = UNITS.findIndex(([, size]) => whole >= size);
  const [large, small] = [UNITS[index], UNITS[index + 1]];
  if (!large) return "0s";
  const rest = small ? Math.floor((whole % large[1]) / small[1]) : 0;
  return `${Math.floor(whole / large[1])}${large[0]}${rest > 0 ? ` ${rest}${small?.[0]}` : ""}`;
}

/** In the browser's zone, and with the day unless that is today. */
export function formatMoment(at: number, seconds = false): string {
  const today = new Date(at).toDateString() === new Date(serverNow()).toDateString();
  return new Date(at).toLocaleString(undefined, {
    ...(!today && { weekday: "short", day: "numeric", month: "short" }),
    hour: "2-digit",
    minute: "2-digit",
    second: seconds ? "2-digit" : undefined,
  });
}
