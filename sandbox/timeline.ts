import type { Clock } from "../shared/time/clock.ts";

/** The sandbox's only source of time. */
export interface Timeline extends Clock {
  /** Never calls back before it returns. The returned function cancels. */
  after(ms: number, callback: () => void): () => void;
}

export interface VirtualTimeline extends Timeline {
  /** When the next callback is due. */
  nextAt(): number | undefined;
  /** Runs what is due by that time, each at its own moment; ties go in the order asked. Time never goes back. */
  advanceTo(epochMs: number): void;
}

/** `setTimeout` fires at once when asked for more. */
const MAX_TIMEOUT_MS = 2 ** 31 - 1;

/** Its timers keep no process alive: a Job's TTL must not delay the end of a demo. */
export function realTimeline(): Timeline {
  return {
    now: () => Date.now(),
    after(ms, callback): () => void {
      const at = Date.now() + ms;
      const arm = (): NodeJS.Timeout =>
        setTimeout(fire, Math.min(Math.max(at - Date.now(), 0), MAX_TIMEOUT_MS)).unref();
      let timer = arm();
      function fire(): void {
        if (Date.now() >= at) callback();
        else timer = arm();
      }
      return () => clearTimeout(timer);
    },
  };
}

interface Timer {
  at: number;
  /** Undefined once cancelled. */
  callback: (() => void) | undefined;
}

export function virtualTimeline(startMs: number): VirtualTimeline {
  // The latest is first, so the next is taken from the end.
  const timers: Timer[] = [];
  let now = startMs;

  function next(): Timer | undefined {
    while (timers.length > 0 && !timers.at(-1)?.callback) timers.pop();
    return timers.at(-1);
  }

  return {
    now: () => now,
    nextAt: () => next()?.at,
    after(ms, callback): () => void {
      const timer: Timer = { at: now + Math.max(ms, 0), callback };
      timers.splice(countLater(timers, timer.at), 0, timer);
      return () => {
        timer.callback = undefined;
      };
    },
    advanceTo(epochMs): void {
      for (let timer = next(); timer !== undefined && timer.at <= epochMs; timer = next()) {
        timers.pop();
        now = timer.at;
        timer.callback?.();
      }
      now = Math.max(now, epochMs);
    },
  };
}

/** A binary search. */
function countLater(timers: Timer[], at: number): number {
  let [low, high] = [0, timers.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if ((timers[middle]?.at ?? at) > at) low = middle + 1;
    else high = middle;
  }
  return low;
}
