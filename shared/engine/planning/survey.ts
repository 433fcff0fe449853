import type { Member } from "../../model/records/cluster-rollout.ts";
import type { TaskChange } from "../../model/records/node-task.ts";
import { settle } from "../cluster/settle.ts";
import type { Situation } from "../context.ts";

interface Finding {
  member: Member;
  changes: TaskChange[];
}

/** Of a look ahead of a cluster's turn, all that is kept is that it has nothing to do. */
export function keptOfSurvey({ member, now }: Situation, found: Finding): Finding {
  if (!member.survey) return found;
  const verdict = found.member.replan ? undefined : found.member.planned?.verdict?.standing;
  if (verdict === "succeeded" || verdict === "skipped" || verdict === "unmatched")
    return { ...found, member: { ...found.member, survey: undefined } };
  return { member: settle({ ...member, survey: undefined }, now, { standing: "waiting" }), changes: [] };
}
