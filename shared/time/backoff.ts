export interface BackoffPolicy {
  firstMs: number;
  maxMs?: number;
  /** The largest share of a delay, from 0 to 1, that is taken off at random so that callers do not retry in step. */
  jitter?: number;
}

/** The delay before a retry. It doubles with each one, counted from 0. */
export function backoffMs(retry: number, policy: BackoffPolicy, random: () => number = Math.random): number {
  const { firstMs, maxMs = Number.POSITIVE_INFINITY, jitter } = policy;
  const delay = Math.min(firstMs * 2 ** retry, maxMs);
  return jitter ? delay * (1 - jitter + jitter * random()) : delay;
}
