export interface Clock {
  /** Epoch milliseconds. */
  now(): number;
}

export const systemClock: Clock = { now: (): number => Date.now() };

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

/** The safety guarantees assume that no two workers' clocks differ by more. @alias */
export const CLOCK_SPREAD_MS = SECOND;

/** How long before its end a credential counts as expiring. */
export const EXPIRY_NOTICE_MS = 30 * DAY;

/** A freeze through the year 9999 ends in a year that no reader of ISO times takes. */
const LAST_TIME = Date.UTC(10_000, 0) - SECOND;

export function isoTime(epochMs: number): string {
  return new Date(Math.min(epochMs, LAST_TIME)).toISOString();
}
