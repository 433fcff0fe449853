import type { ClusterRollout } from "../model/records/cluster-rollout.ts";
import { MINUTE, SECOND } from "../time/clock.ts";

/** A cluster that is blocked for this long is reported as stalled. */
export const STALL_MS = 30 * MINUTE;

/** A cluster whose hooks have yet to hear of its end is reconciled at least this often. */
export const HOOKS_CHECK_MS = 5 * MINUTE;

/** When to check again on something that began at `since`. The wait is a quarter of its age, within the limits. */
export function backOff(now: number, since: number, minMs = SECOND, maxMs = 5 * MINUTE): number {
  return now + Math.min(maxMs, Math.max(minMs, Math.round((now - since) / 4)));
}

/** Backs off by how long the cluster has been blocked. */
export function backOffBlocked(
  { now, clusterRollout }: { now: number; clusterRollout: ClusterRollout },
  minMs?: number,
  maxMs?: number,
): number {
  return backOff(now, clusterRollout.blockedSince ?? now, minMs, maxMs);
}

/** The due time for work that was handed to another handler, in case the message is lost. */
export function inCaseLost(now: number): number {
  return now + MINUTE;
}

export function earliest(...times: (number | undefined)[]): number | undefined {
  const known = times.filter((time) => time !== undefined);
  return known.length > 0 ? Math.min(...known) : undefined;
}

/** Keeps a timer that is set and soon enough. Moving it would cost a write and a message on every reconcile. */
export function nextDue(current: number | undefined, wanted: number | undefined, now: number): number | undefined {
  if (wanted === undefined) return undefined;
  return current !== undefined && current > now && current <= wanted ? current : Math.max(wanted, now + 1);
}
