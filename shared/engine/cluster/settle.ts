import { isIntendedWait } from "../../model/reasons.ts";
import { type ClusterWhy, type Member, phaseOf, type Standing } from "../../model/records/cluster-rollout.ts";
import type { Task, TaskChange } from "../../model/records/node-task.ts";
import { earliest, nextDue, STALL_MS } from "../timing.ts";

const PHASES_KEPT = 10;

/** Gives a member its standing and its timer, and keeps the dates that go with them. */
export function settle(
  member: Member,
  now: number,
  { standing, why, checkAt }: { standing: Standing; why?: ClusterWhy; checkAt?: number },
): Member {
  const same = standing === member.standing && why?.reason === member.why?.reason;
  const obstructed = phaseOf(standing) === "Blocked" && why !== undefined && !isIntendedWait(why.reason);
  // Asking for a slot is no progress: it may end at the same obstacle.
  const inBetween = standing === "ready" || standing === "looking" || (standing === "running" && !why?.node);
  const blockedSince = obstructed ? (member.blockedSince ?? now) : inBetween ? member.blockedSince : undefined;
  const stallAt = blockedSince !== undefined && !member.stallReported ? blockedSince + STALL_MS : undefined;
  const stalled = obstructed && stallAt !== undefined && now >= stallAt;
  return {
    ...member,
    standing,
    why,
    since: same ? member.since : now,
    blockedSince,
    stallReported: blockedSince === undefined ? undefined : member.stallReported || stalled || undefined,
    due: nextDue(member.due, earliest(checkAt, obstructed && !stalled ? stallAt : undefined), now),
  };
}

/** A cluster with nodes in progress repeats the reason of one of them, and is Blocked when all of them are. */
export function standingWith(active: Task[]): { standing: Standing; why?: ClusterWhy } {
  const task = active.find(({ blocked }) => blocked) ?? active[0];
  const standing = active.length > 0 && active.every(({ blocked }) => blocked) ? "blocked" : "running";
  return { standing, why: task?.why && { ...task.why, node: task.node } };
}

export function dated({ before, after }: TaskChange, now: number): TaskChange {
  if (!before || !after || (before.phase === after.phase && before.why?.reason === after.why?.reason))
    return { before, after };
  const timeline: Task["timeline"] =
    before.phase === after.phase
      ? after.timeline
      : [...(before.timeline ?? []).slice(-PHASES_KEPT), [after.phase, now]];
  return { before, after: { ...after, since: now, timeline } };
}
