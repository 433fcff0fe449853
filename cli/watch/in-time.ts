import { SECOND } from "../../shared/time/clock.ts";
import { DeadlinePassed, withDeadline } from "../../shared/time/deadline.ts";
import { TimedOut } from "../exit.ts";

/** However short `--timeout` is, a pipeline gets this long for its first answer. */
export const FIRST_ANSWER_MS = 2 * SECOND;

export interface Patience {
  /** Epoch milliseconds. */
  deadline?: number;
  /** What the call gets even if the deadline is nearer. */
  leastMs: number;
  /** What the user is to know if the time runs out. */
  ifLate: string;
  /** Rejects with this signal's reason. */
  stop?: AbortSignal;
}

/** Stops waiting for a call at the deadline. The call itself ends with the process. */
export async function inTime<T>(call: () => Promise<T>, patience: Patience): Promise<T> {
  const { deadline = Infinity, leastMs, ifLate, stop } = patience;
  try {
    return await withDeadline(Math.max(deadline - Date.now(), leastMs), stop, call);
  } catch (error) {
    throw error instanceof DeadlinePassed ? new TimedOut(ifLate, "unavailable") : error;
  }
}
