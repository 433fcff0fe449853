import { MINUTE, SECOND } from "../time/clock.ts";

/** When to look again at something that has been so since `since`: often at first, and then less so. */
export function lookAgain(now: number, since: number, leastMs = SECOND, mostMs = 5 * MINUTE): number {
  return now + Math.min(mostMs, Math.max(leastMs, Math.round((now - since) / 4)));
}

/** For work that was handed to another handler by a message, in case that message is lost. */
export function inCaseLost(now: number): number {
  return now + MINUTE;
}

export function earliest(...times: (number | undefined)[]): number | undefined {
  const known = times.filter((time) => time !== undefined);
  return known.length > 0 ? Math.min(...known) : undefined;
}

/** A timer that is already set, and soon enough, is kept: moving it would cost a write and a message on every nudge. */
export function nextDue(current: number | undefined, wanted: number | undefined, now: number): number | undefined {
  if (wanted === undefined) return undefined;
  return current !== undefined && current > now && current <= wanted ? current : Math.max(wanted, now + 1);
}

export const STALL_MS = 30 * MINUTE;
