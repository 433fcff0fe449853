/** `setTimeout` fires at once if it is given more. */
const MAX_TIMER_MS = 2 ** 31 - 1;

export class DeadlinePassed extends Error {}

/** Runs `work` with a signal that aborts after `ms`, or when `parent` does. Rejects then, even if `work` hangs. */
export async function withDeadline<T>(
  ms: number,
  parent: AbortSignal | undefined,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  parent?.throwIfAborted();
  const deadline = new AbortController();
  const stop = (): void => deadline.abort(parent?.reason);
  const timer = setTimeout(() => deadline.abort(new DeadlinePassed()), Math.min(ms, MAX_TIMER_MS));
  parent?.addEventListener("abort", stop);
  try {
    return await new Promise<T>((resolve, reject) => {
      deadline.signal.addEventListener("abort", () => reject(deadline.signal.reason));
      work(deadline.signal).then(resolve, reject);
    });
  } finally {
    clearTimeout(timer);
    parent?.removeEventListener("abort", stop);
  }
}

/** Waits for `work` for at most `ms`, and says whether it finished. Unfinished work keeps running. */
export async function finishesWithin(ms: number, work: Promise<unknown>): Promise<boolean> {
  const finished = work.then(() => true);
  try {
    return await withDeadline(ms, undefined, () => finished);
  } catch (error) {
    if (error instanceof DeadlinePassed) return false;
    throw error;
  }
}
