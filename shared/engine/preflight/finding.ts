import type { NodeView } from "../../model/observations.ts";
import type { ClusterCondition } from "../../model/records/cluster-rollout.ts";
import type { NodeTask } from "../../model/records/node-task.ts";
import type { Revision } from "../../model/records/plan-record.ts";
import type { ClusterContext } from "../context.ts";

/** A task that has yet to start, and that will change its node. */
export interface Ahead {
  task: NodeTask;
  node: NodeView;
  revision: Revision;
}

/** A cluster, and the work that is ahead of it. */
export interface Prospect extends ClusterContext {
  nodes: NodeView[];
  tasks: NodeTask[];
  /** In the order in which they start. */
  ahead: Ahead[];
}

export interface Finding extends ClusterCondition {
  /** A blocker `blocks` until it is gone, or `fails` its task as the step itself would. */
  effect: "warns" | "blocks" | "fails";
  /** The task that would meet it, and shows it. */
  task?: NodeTask;
  /** Having blocked its task for so long, it fails it. */
  limit?: { ms: number; why: ClusterCondition };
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
