import { DAY, HOUR, MINUTE, SECOND } from "./clock.ts";

const NANOSECONDS_PER_MS = 1e6;
const UNITS: Record<string, number> = {
  ns: 1e-6,
  us: 1e-3,
  "\u00b5s": 1e-3,
  "\u03bcs": 1e-3,
  ms: 1,
  s: SECOND,
  m: MINUTE,
  h: HOUR,
  d: DAY,
};
const TERM = /(\d+(?:\.\d*)?|\.\d+)(ns|[u\u00b5\u03bc]s|ms|s|m|h|d)/gy;
/** Go counts nanoseconds in 64 bits, which is about 292 years. */
const LONGEST_MS = 2 ** 63 / NANOSECONDS_PER_MS;

/** A Go duration such as `1h30m`, in milliseconds; `d` is 24 hours. Nothing here can use a negative one. */
export function parseDuration(text: string): number | undefined {
  const terms = text.replace(/^\+/, "");
  if (terms === "0") return 0;
  let total = 0;
  let read = 0;
  for (const [term, amount, unit = ""] of terms.matchAll(TERM)) {
    total += Number(amount) * (UNITS[unit] ?? Number.NaN);
    read += term.length;
  }
  if (read === 0 || read < terms.length || !(total <= LONGEST_MS)) return undefined;
  // Rounded up, because a timeout of 0 means none. toFixed first removes the noise of binary fractions.
  return Math.ceil(Number(total.toFixed(6)));
}

/** For a value that a schema has passed. A number is nanoseconds, as in a Plan's `drain.timeout`. */
export function durationMs(value: string | number | undefined, fallbackMs = 0): number {
  if (value === undefined) return fallbackMs;
  return typeof value === "number" ? Math.ceil(value / NANOSECONDS_PER_MS) : (parseDuration(value) ?? fallbackMs);
}

/** Like `1h30m`: whole seconds, or milliseconds below one second. */
export function formatDuration(ms: number): string {
  if (ms >= 1 && ms < SECOND) return `${Math.floor(ms)}ms`;
  let rest = Math.max(0, Math.round(ms / SECOND) * SECOND);
  let text = "";
  for (const [unit, size] of Object.entries({ d: DAY, h: HOUR, m: MINUTE, s: SECOND })) {
    if (rest >= size) text += `${Math.floor(rest / size)}${unit}`;
    rest %= size;
  }
  return text || "0s";
}
