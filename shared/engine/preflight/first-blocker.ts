import { sameData } from "../../data/digest.ts";
import type { Condition } from "../../model/reasons.ts";
import type { Verdict } from "../../model/records/cluster-rollout.ts";
import type { NodeTask } from "../../model/records/node-task.ts";
import { nodeFailed } from "../conditions/node.ts";
import type { Finding, Prospect } from "./finding.ts";

/** What a blocker makes of a cluster, and of the task that would have met it. A failed task speaks for itself. */
export function stopOn(
  prospect: Prospect,
  existing: NodeTask[],
  blocker: Finding,
): { tasks: NodeTask[]; verdict?: Verdict } {
  const { tasks, nodes, clusterRollout, now } = prospect;
  const { effect, reason, message, node, task, limit } = blocker;
  const verdict: Verdict = { standing: "blocked", why: { reason, message, node } };
  if (!task) return { tasks, verdict };
  const replacedBy = (other: NodeTask): NodeTask[] => tasks.map((each) => (each === task ? other : each));
  const failed = (why: Condition): { tasks: NodeTask[] } => {
    const cured = nodeFailed(task, why, nodes.find(({ name }) => name === task.node) ?? null);
    return { tasks: replacedBy({ ...task, phase: "Failed", why: cured, since: now, foreseen: true }) };
  };
  // A cluster fails only in its turn, when it is planned again: until then, the pod at fault may well go.
  if (effect === "fails") return clusterRollout.slot ? failed({ reason, message }) : { tasks };

  const old = existing.find((each) => each.node === task.node && each.plan === task.plan);
  const lasting = old?.blocked && old.why?.reason === reason && old.rolloutId === task.rolloutId;
  const since = lasting && old.revision === task.revision ? old.since : now;
  if (limit && now - since >= limit.ms) return failed(limit.why);
  const held: NodeTask = { ...task, why: { reason, message }, blocked: true, since };
  return { tasks: replacedBy(old && sameData(old, held) ? old : held), verdict };
}
