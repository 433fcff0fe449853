import { MINUTE, SECOND } from "./notation.ts";

// All the slack that the checker gives.

/** A request that was sent just before it expired, as at a window's end, can take this long to land. */
export const IN_FLIGHT_MS = 10 * SECOND;

/**
 * An action expires so as to land while the cluster's Lease holds. One that was decided before a pause, or before a
 * server went down, may land until then. A worker that took its message later has no such excuse.
 */
export const DECISION_MS = 30 * SECOND;

/** An agent is handed an action after a last look for a pause, and must send it on within this. */
export const HAND_OVER_MS = 5 * SECOND;

/**
 * An edit affects the nodes and clusters still to come. One that has its slot is no longer to come, though a crash or
 * a lost message can keep that from showing in the cluster until a sweep. An edited Plan reaches its rollout as late.
 */
export const ADMISSION_MS = 10 * MINUTE;

/** A watch's cache of nodes counts as current for this long after it was last proved so. */
export const CACHE_MS = 5 * SECOND;

/** What was broken or restarting this long before a node started need not come back. */
export const BROKEN_BEFORE_MS = 10 * MINUTE;

/** A pod that crashes is Ready between its crashes, so it need not count as back until it has stayed up this long. */
export const AFTER_CRASH_MS = 30 * SECOND;

/** A node's conditions are dated to the second, by another clock than its marks. */
export const ROUNDING_MS = 2 * SECOND;

/** Whatever waits is looked at again every five minutes, so its reason may be this much out of date. */
export const RECHECK_MS = 6 * MINUTE;
