import type { Why } from "../../model/reasons.ts";
import { isFinal, type Member } from "../../model/records/cluster-rollout.ts";
import type { Rollout, StageRecord } from "../../model/records/rollout.ts";
import { dropped, woken } from "./enrolment.ts";

/** One that has failed counts as failed until it has been looked at, so that no other cluster starts in its place. */
function reopened(member: Member, now: number): Member {
  const { standing } = member;
  const next = standing === "failed" ? "rechecking" : isFinal(standing) ? "looking" : standing;
  return woken({ ...member, replan: true }, now, next);
}

/** A retry also takes back a skip. */
export function retried(member: Member, node: string | undefined, now: number): Member {
  const earlier = member.retry ?? [];
  return reopened(
    {
      ...member,
      retry: node === undefined || earlier === "all" ? "all" : [...new Set([...earlier, node])],
      skippedNodes: node === undefined ? undefined : member.skippedNodes?.filter((other) => other !== node),
      dropped: member.dropped?.reason === "SkippedByUser" ? undefined : member.dropped,
      checkFailingSince: undefined,
    },
    now,
  );
}

export function skipped(member: Member, node: string | undefined, by: string, now: number): Member {
  if (node !== undefined) {
    if (member.dropped) return member;
    return reopened({ ...member, skippedNodes: [...new Set([...(member.skippedNodes ?? []), node])] }, now);
  }
  const cause = member.standing === "failed" && member.why ? ` It had failed: ${member.why.message}` : "";
  const why: Why = { reason: "SkippedByUser", message: `Cluster ${member.cluster} was skipped by ${by}.${cause}` };
  return dropped(member, why, now);
}

/** Forgives the failures that have left the stage. With `skipped`, it also needs no evidence, nor the rest of its soak. */
export function stageSkipped(rollout: Rollout, name: string, skipped: StageRecord["skipped"]): Rollout {
  const departures = rollout.departures?.filter(({ stage }) => stage !== name);
  if (!skipped) return { ...rollout, departures };
  const record = { ...rollout.stages.find((stage) => stage.name === name), name, skipped, soakUntil: undefined };
  return { ...rollout, departures, stages: [...rollout.stages.filter((stage) => stage.name !== name), record] };
}

/** Nobody watches the clusters of a rollout that has ended, so a soak starts over, and enrolling wakes them for it. */
export function revived(rollout: Rollout, now: number): Rollout {
  const stages = rollout.stages.map((stage) =>
    stage.passedAt === undefined ? { ...stage, doneAt: undefined } : stage,
  );
  const running = { phase: "Running" as const, why: undefined, reportedFailure: undefined, since: now, due: now };
  return { ...rollout, ...running, stages, enrolling: {} };
}
