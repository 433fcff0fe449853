import { sameData } from "../../data/digest.ts";
import type { Condition } from "../../model/reasons.ts";
import { isChore } from "../../model/recipe.ts";
import type { NodeTask } from "../../model/records/node-task.ts";
import type { BusyNode } from "../conditions/node.ts";
import { otherToolBusy } from "../conditions/node.ts";
import type { ClusterContext } from "../context.ts";

function idOf({ node, plan }: NodeTask): string {
  return `${node} ${plan}`;
}

/** A retry, or an edit of the Plan, ends it early. */
function postponementOf(
  { clusterRollout: { retry }, now }: ClusterContext,
  task: NodeTask,
  old: NodeTask | undefined,
): NodeTask["postponed"] {
  if (!old?.postponed || now >= old.postponed.until || retry === "all" || retry?.includes(task.node)) return undefined;
  const same = old.uid === task.uid && old.rolloutId === task.rolloutId && old.revision === task.revision;
  return same ? old.postponed : undefined;
}

/**
 * Sets aside the nodes whose drain is postponed, and those that another tool is `busy` with. Other workers go first.
 * Nothing overtakes a server, and no server overtakes a worker, which could leave that one too many minors behind.
 */
export function holdBack(
  situation: ClusterContext,
  tasks: NodeTask[],
  existing: NodeTask[],
  busy: BusyNode[],
): NodeTask[] {
  const recorded = new Map(existing.map((task) => [idOf(task), task]));
  const held = new Map<string, Condition>(busy.map((each) => [each.node, otherToolBusy(each)]));
  let first: NodeTask | undefined;
  let barrier: NodeTask | undefined;
  return tasks.map((task) => {
    if (task.phase !== "Pending" || task.run) return task;
    const old = recorded.get(idOf(task));
    const postponed = postponementOf(situation, task, old);
    if (postponed) held.set(task.node, { reason: postponed.reason, message: postponed.message });
    const own = held.get(task.node);
    if (own && !isChore(task.part)) first ??= task;
    if (task.server) barrier ??= own ? task : first;
    const behind = barrier && `Node ${task.node} waits for node ${barrier.node}, which goes first.`;
    const why = own ?? (behind && { reason: "Queued" as const, message: behind });
    if (!why) return task;
    const aside: NodeTask = { ...task, why, blocked: true, postponed };
    return old && sameData({ ...old, since: aside.since }, aside) ? old : aside;
  });
}
