import { isIntendedWait } from "../../model/reasons.ts";
import {
  type ClusterCondition,
  type ClusterRollout,
  type ClusterState,
  phaseOf,
} from "../../model/records/cluster-rollout.ts";
import type { NodeTask, TaskChange } from "../../model/records/node-task.ts";
import { earliest, nextDue, STALL_MS } from "../timing.ts";

const PHASES_KEPT = 10;

/** Gives a member its standing and its timer, and keeps the dates that go with them. */
export function settle(
  clusterRollout: ClusterRollout,
  now: number,
  { standing, why, requeueAt }: { standing: ClusterState; why?: ClusterCondition; requeueAt?: number },
): ClusterRollout {
  const same = standing === clusterRollout.standing && why?.reason === clusterRollout.why?.reason;
  const obstructed = phaseOf(standing) === "Blocked" && why !== undefined && !isIntendedWait(why.reason);
  // Asking for a slot is no progress: it may end at the same obstacle.
  const inBetween = standing === "ready" || standing === "looking" || (standing === "running" && !why?.node);
  const blockedSince = obstructed
    ? (clusterRollout.blockedSince ?? now)
    : inBetween
      ? clusterRollout.blockedSince
      : undefined;
  const stallAt = blockedSince !== undefined && !clusterRollout.stallReported ? blockedSince + STALL_MS : undefined;
  const stalled = obstructed && stallAt !== undefined && now >= stallAt;
  return {
    ...clusterRollout,
    standing,
    why,
    since: same ? clusterRollout.since : now,
    blockedSince,
    stallReported: blockedSince === undefined ? undefined : clusterRollout.stallReported || stalled || undefined,
    due: nextDue(clusterRollout.due, earliest(requeueAt, obstructed && !stalled ? stallAt : undefined), now),
  };
}

/** A cluster with nodes in progress repeats the reason of one of them, and is Blocked when all of them are. */
export function standingWith(active: NodeTask[]): { standing: ClusterState; why?: ClusterCondition } {
  const task = active.find(({ blocked }) => blocked) ?? active[0];
  const standing = active.length > 0 && active.every(({ blocked }) => blocked) ? "blocked" : "running";
  return { standing, why: task?.why && { ...task.why, node: task.node } };
}

export function dated({ before, after }: TaskChange, now: number): TaskChange {
  if (!before || !after || (before.phase === after.phase && before.why?.reason === after.why?.reason))
    return { before, after };
  const timeline: NodeTask["timeline"] =
    before.phase === after.phase
      ? after.timeline
      : [...(before.timeline ?? []).slice(-PHASES_KEPT), [after.phase, now]];
  return { before, after: { ...after, since: now, timeline } };
}
