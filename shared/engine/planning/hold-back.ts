import { sameData } from "../../model/digest.ts";
import type { Why } from "../../model/reasons.ts";
import { isChore } from "../../model/recipe.ts";
import type { Task } from "../../model/records/node-task.ts";
import type { Situation } from "../context.ts";
import { type Busy, waitingFor } from "../other-tools.ts";

function idOf({ node, plan }: Task): string {
  return `${node} ${plan}`;
}

/** A retry, or an edit of the Plan, ends it early. */
function postponementOf({ member: { retry }, now }: Situation, task: Task, old: Task | undefined): Task["postponed"] {
  if (!old?.postponed || now >= old.postponed.until || retry === "all" || retry?.includes(task.node)) return undefined;
  const same = old.uid === task.uid && old.rolloutId === task.rolloutId && old.revision === task.revision;
  return same ? old.postponed : undefined;
}

/**
 * Sets aside the nodes whose drain is postponed, and those that another tool is `busy` with. Other workers go first.
 * Nothing overtakes a server, and no server overtakes a worker, which could leave that one too many minors behind.
 */
export function holdBack(situation: Situation, tasks: Task[], existing: Task[], busy: Busy[]): Task[] {
  const recorded = new Map(existing.map((task) => [idOf(task), task]));
  const held = new Map<string, Why>(
    busy.map((each) => [each.node, { reason: "RivalController", message: waitingFor(each) }]),
  );
  let first: Task | undefined;
  let barrier: Task | undefined;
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
    const aside: Task = { ...task, why, blocked: true, postponed };
    return old && sameData({ ...old, since: aside.since }, aside) ? old : aside;
  });
}
