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
  sequence: number;
  /** Undefined once cancelled. */
  callback: (() => void) | undefined;
}

export function virtualTimeline(startMs: number): VirtualTimeline {
  const heap: Timer[] = [];
  let now = startMs;
  let asked = 0;

  function next(): Timer | undefined {
    while (heap[0] !== undefined && heap[0].callback === undefined) removeFirst(heap);
    return heap[0];
  }

  return {
    now: () => now,
    nextAt: () => next()?.at,
    after(ms, callback): () => void {
      const timer: Timer = { at: now + Math.max(ms, 0), sequence: asked++, callback };
      insert(heap, timer);
      return () => {
        timer.callback = undefined;
      };
    },
    advanceTo(epochMs): void {
      for (let timer = next(); timer !== undefined && timer.at <= epochMs; timer = next()) {
        removeFirst(heap);
        now = timer.at;
        timer.callback?.();
      }
      now = Math.max(now, epochMs);
    },
  };
}

function earlier(a: Timer | undefined, b: Timer | undefined): boolean {
  return a !== undefined && b !== undefined && (a.at < b.at || (a.at === b.at && a.sequence < b.sequence));
}

function insert(heap: Timer[], timer: Timer): void {
  let index = heap.length;
  while (index > 0) {
    const above = (index - 1) >> 1;
    const parent = heap[above];
    if (parent === undefined || !earlier(timer, parent)) break;
    heap[index] = parent;
    index = above;
  }
  heap[index] = timer;
}

function removeFirst(heap: Timer[]): void {
  const last = heap.pop();
  if (last === undefined || heap.length === 0) return;
  let index = 0;
  for (;;) {
    const left = 2 * index + 1;
    const below = earlier(heap[left + 1], heap[left]) ? left + 1 : left;
    const child = heap[below];
    if (child === undefined || !earlier(child, last)) break;
    heap[index] = child;
    index = below;
  }
  heap[index] = last;
}
