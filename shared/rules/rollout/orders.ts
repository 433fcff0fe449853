import type { Why } from "../../model/reasons.ts";
import { isFinal, type Member } from "../../model/records/member.ts";
import { dropped, woken } from "./enrolment.ts";

function reopened(member: Member, now: number): Member {
  const closed = isFinal(member.standing) || member.standing === "rechecking";
  return woken({ ...member, replan: true }, now, closed ? "looking" : member.standing);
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
    const marked = { ...member, skippedNodes: [...new Set([...(member.skippedNodes ?? []), node])] };
    // Another failure in this cluster may stand, so it counts as failed until that is known.
    return member.standing === "failed" ? woken({ ...marked, replan: true }, now, "rechecking") : reopened(marked, now);
  }
  const cause = member.standing === "failed" && member.why ? ` It had failed: ${member.why.message}` : "";
  const why: Why = { reason: "SkippedByUser", message: `Cluster ${member.cluster} was skipped by ${by}.${cause}` };
  return dropped(member, why, now);
}
