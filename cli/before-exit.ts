const unfinished = new Set<Promise<unknown>>();

/** For work that loses something if it is cut short, even when nobody waits for its result any more. */
export function finishBeforeExit<T>(work: Promise<T>): Promise<T> {
  unfinished.add(work);
  return work.finally(() => unfinished.delete(work));
}

export async function readyToExit(): Promise<void> {
  await Promise.allSettled(unfinished);
}
