/** Runs `work` with a signal that is aborted after `ms`, or with `parent`. It rejects then, even if `work` hangs. */
export async function withDeadline<T>(
  ms: number,
  parent: AbortSignal,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  parent.throwIfAborted();
  const deadline = new AbortController();
  const stop = (): void => deadline.abort(parent.reason);
  const timer = setTimeout(() => deadline.abort(new DeadlinePassed()), ms);
  parent.addEventListener("abort", stop);
  try {
    return await new Promise<T>((resolve, reject) => {
      deadline.signal.addEventListener("abort", () => reject(deadline.signal.reason));
      work(deadline.signal).then(resolve, reject);
    });
  } finally {
    clearTimeout(timer);
    parent.removeEventListener("abort", stop);
  }
}

export class DeadlinePassed extends Error {}
