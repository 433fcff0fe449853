import type { NodeView } from "../../model/observations.ts";
import type { NodePhase } from "../../model/phases.ts";
import type { Plan } from "../../model/plan.ts";
import type { Condition } from "../../model/reasons.ts";
import type { ActiveTask, NodeTask, Run, Step } from "../../model/records/node-task.ts";
import { MINUTE, SECOND } from "../../time/clock.ts";
import type { ClusterReader } from "../cluster-reader.ts";
import type { PlannedAction, ReconcileContext } from "../context.ts";
import type { Gate } from "../gate.ts";
import { verifyTimeoutMs } from "../strategy.ts";

/** What one step of one node decides on. */
export interface NodeContext {
  work: ReconcileContext;
  reader: ClusterReader;
  now: number;
  task: ActiveTask;
  node: NodeView;
  /** Absent for a run that another pipeline began on a Plan unknown here. Its gate is closed for good. */
  plan?: Plan;
  gate: Gate;
}

export interface StepResult {
  task: NodeTask;
  /** The task has come to another step, which decides in this same round. */
  onward?: boolean;
  intents?: PlannedAction[];
  atOnce?: boolean;
  requeueAt?: number;
  /** It fails the cluster, and not the node. */
  clusterFailure?: Condition;
}

const PHASES: Record<Exclude<Step, "release">, NodePhase> = {
  pull: "Preparing",
  snapshot: "Preparing",
  prepare: "Preparing",
  drain: "Draining",
  upgrade: "Upgrading",
  verify: "Verifying",
  check: "Verifying",
};

export function phaseAt(step: Exclude<Step, "release">): NodePhase {
  return PHASES[step];
}

export function withRun(task: ActiveTask, change: Partial<Run>): ActiveTask {
  return { ...task, run: { ...task.run, ...change } };
}

export function withWarning<T extends NodeTask>(task: T, warning: string): T {
  return task.warnings?.includes(warning) ? task : { ...task, warnings: [...(task.warnings ?? []).slice(-4), warning] };
}

export function toStep(task: ActiveTask, step: Exclude<Step, "release">, now: number): StepResult {
  const fresh = { step, stepAt: now, attempt: 1, spent: 0, job: undefined, pods: undefined, refusal: undefined };
  const why: Condition = { reason: "InProgress", message: `Node ${task.node} goes on to its ${step} step.` };
  return { task: { ...withRun(task, fresh), phase: PHASES[step], why, blocked: undefined }, onward: true };
}

export function doing(task: ActiveTask, why: Condition, rest: Omit<StepResult, "task"> = {}): StepResult {
  return { task: { ...task, why, blocked: undefined }, ...rest };
}

export function blockedBy(task: ActiveTask, why: Condition, rest: Omit<StepResult, "task"> = {}): StepResult {
  return { task: { ...task, why, blocked: true }, ...rest };
}

export function ending(
  task: ActiveTask,
  phase: "Pending" | "Failed" | "Skipped",
  why: Condition,
  now: number,
): StepResult {
  const end = { phase, reason: why.reason, message: why.message };
  return { task: withRun(task, { step: "release", stepAt: now, ending: end, refusal: undefined }), onward: true };
}

export function fail(task: ActiveTask, why: Condition, now: number): StepResult {
  return ending(task, "Failed", why, now);
}

/** Undoes the start of a node whose software has not been touched. It is next in line again. */
export function giveBack(task: ActiveTask, why: Condition, now: number): StepResult {
  return ending(task, "Pending", why, now);
}

/** For a gate on hold: an edit is being taken in. */
export function holdOn(task: ActiveTask, now: number): StepResult {
  return { task, requeueAt: now + SECOND / 4 };
}

/** After half the time that the step has taken so far. Where there are no watches, each look is billed. */
export function soon({ now, task }: Pick<NodeContext, "now" | "task">, leastMs = SECOND): number {
  return now + Math.min(10 * SECOND, Math.max(leastMs, Math.round((now - task.run.stepAt) / 2)));
}

/** A deadline, put off so that a cluster that has only just come back has time to report. */
export function fairDeadline({ work }: Pick<NodeContext, "work">, deadline: number): number {
  const grace = Math.min(MINUTE, verifyTimeoutMs(work.upgrade.resource.spec));
  return Math.max(deadline, (work.clusterRollout.reachableSince ?? 0) + grace);
}
