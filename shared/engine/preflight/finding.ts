import type { NodeView } from "../../model/observations.ts";
import type { ClusterWhy } from "../../model/records/cluster-rollout.ts";
import type { Task } from "../../model/records/node-task.ts";
import type { Revision } from "../../model/records/plan-record.ts";
import type { Situation } from "../context.ts";

/** A task that has yet to start, and that will change its node. */
export interface Ahead {
  task: Task;
  node: NodeView;
  revision: Revision;
}

/** A cluster, and the work that is ahead of it. */
export interface Prospect extends Situation {
  nodes: NodeView[];
  tasks: Task[];
  /** In the order in which they start. */
  ahead: Ahead[];
}

export interface Finding extends ClusterWhy {
  /** A blocker `blocks` until it is gone, or `fails` its task as the step itself would. */
  effect: "warns" | "blocks" | "fails";
  /** The task that would meet it, and shows it. */
  task?: Task;
  /** Having blocked its task for so long, it fails it. */
  limit?: { ms: number; why: ClusterWhy };
  /** What it is about, where the message may change while the finding stays the same. */
  subject?: string;
  /** A check that the credential does not allow. All of these make one warning, which has the cure. */
  unchecked?: boolean;
}

/** Keeps the order. */
export function firstOfEach<T>(items: T[], keyOf: (item: T) => string): T[] {
  const firsts = new Map<string, T>();
  for (const item of items) {
    const key = keyOf(item);
    if (!firsts.has(key)) firsts.set(key, item);
  }
  return [...firsts.values()];
}
