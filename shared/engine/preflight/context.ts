import { groupBy } from "../../data/collections.ts";
import type { NodeView } from "../../model/observations.ts";
import { isControlPlanePart } from "../../model/recipe.ts";
import type { ClusterCondition } from "../../model/records/cluster-rollout.ts";
import type { NodeTask } from "../../model/records/node-task.ts";
import type { Revision } from "../../model/records/plan-record.ts";
import { parseVersion } from "../../model/version.ts";
import type { PlanningContext } from "../context.ts";
import { toRunSettings } from "../node/context.ts";
import { toVersionChange, type VersionChange } from "../node/hazards.ts";

/** A task that has yet to start, and that will change its node. */
export interface UpcomingTask {
  task: NodeTask;
  node: NodeView;
  revision: Revision;
}

/** What every check is given: a cluster that has just been planned. */
export interface PreflightContext extends PlanningContext {
  tasks: NodeTask[];
  /** In the order in which they start. */
  upcoming: UpcomingTask[];
}

export interface Finding extends ClusterCondition {
  /** A blocker either `blocks` the cluster until it is gone, or `fails` its task as the step itself would. */
  effect: "warns" | "blocks" | "fails";
  /** The task that would run into it, and whose status shows it. */
  task?: NodeTask;
  /** Once it has blocked its task for so long, it fails the task with this condition. */
  timeout?: { ms: number; condition: ClusterCondition };
  /** Identifies the finding, if its message may change while it stays the same. */
  subject?: string;
  /** Tells apart the warnings of one reason, which `plan` would otherwise take for alike across a fleet. */
  kind?: string;
  /** The credential does not allow the check. All such findings are joined into one warning, with the remedy. */
  unchecked?: boolean;
}

export function uniqueBy<T>(items: T[], keyOf: (item: T) => string): T[] {
  return [...groupBy(items, keyOf).values()].flatMap((group) => group.slice(0, 1));
}

/** Undefined for a task that does not change its node's Kubernetes version. */
export function versionChange({ revision, task }: Pick<UpcomingTask, "revision" | "task">): VersionChange | undefined {
  return toVersionChange(toRunSettings(revision.plan), task.version);
}

/** NaN for text that is no version, so that every comparison with it is false. */
export function minorOrNaN(version: string): number {
  return parseVersion(version)?.minor ?? Number.NaN;
}

/** The nodes whose kubelet comes to that minor, or passes through it, from an older one. */
export function kubeletsEntering({ upcoming }: PreflightContext, minor: number): NodeView[] {
  const entering = upcoming.filter(({ node, task, revision }) => {
    const crosses = minorOrNaN(node.kubeletVersion) < minor && minorOrNaN(task.version) >= minor;
    return crosses && !isControlPlanePart(task.part) && versionChange({ revision, task });
  });
  return [...new Set(entering.map(({ node }) => node))];
}
