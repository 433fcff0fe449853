import { MINUTE, SECOND } from "../../model/clock.ts";
import type { NodeView } from "../../model/observations.ts";
import type { NodePhase } from "../../model/phases.ts";
import type { Plan } from "../../model/plan.ts";
import type { Why } from "../../model/reasons.ts";
import type { ActiveTask, Run, Step, Task } from "../../model/records/node-task.ts";
import type { Gate } from "../cluster/gate.ts";
import type { Intent, Work } from "../context.ts";
import { verifyTimeoutMs } from "../strategy.ts";

/** What one step of one node decides on. */
export interface Turn {
  work: Work;
  now: number;
  task: ActiveTask;
  node: NodeView;
  /** Absent for a run that another pipeline began on a Plan unknown here. Its gate is closed for good. */
  plan?: Plan;
  gate: Gate;
}

export interface Move {
  task: Task;
  /** The task has come to another step, which decides in this same round. */
  onward?: boolean;
  intents?: Intent[];
  atOnce?: boolean;
  checkAt?: number;
  /** It fails the cluster, and not the node. */
  clusterFailure?: Why;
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

export function withWarning<T extends Task>(task: T, warning: string): T {
  return task.warnings?.includes(warning) ? task : { ...task, warnings: [...(task.warnings ?? []).slice(-4), warning] };
}

export function toStep(task: ActiveTask, step: Exclude<Step, "release">, now: number): Move {
  const fresh = { step, stepAt: now, attempt: 1, spent: 0, job: undefined, pods: undefined, refusal: undefined };
  const why: Why = { reason: "InProgress", message: `Node ${task.node} goes on to its ${step} step.` };
  return { task: { ...withRun(task, fresh), phase: PHASES[step], why, blocked: undefined }, onward: true };
}

export function doing(task: ActiveTask, why: Why, rest: Omit<Move, "task"> = {}): Move {
  return { task: { ...task, why, blocked: undefined }, ...rest };
}

export function blockedBy(task: ActiveTask, why: Why, rest: Omit<Move, "task"> = {}): Move {
  return { task: { ...task, why, blocked: true }, ...rest };
}

export function ending(task: ActiveTask, phase: "Pending" | "Failed" | "Skipped", why: Why, now: number): Move {
  const end = { phase, reason: why.reason, message: why.message };
  return { task: withRun(task, { step: "release", stepAt: now, ending: end, refusal: undefined }), onward: true };
}

export function fail(task: ActiveTask, why: Why, now: number): Move {
  return ending(task, "Failed", why, now);
}

/** Undoes the start of a node whose software has not been touched. It is next in line again. */
export function giveBack(task: ActiveTask, why: Why, now: number): Move {
  return ending(task, "Pending", why, now);
}

/** For a gate on hold: an edit is being taken in. */
export function holdOn(task: ActiveTask, now: number): Move {
  return { task, checkAt: now + SECOND / 4 };
}

/** After half the time that the step has taken so far. Where there are no watches, each look is billed. */
export function soon({ now, task }: Pick<Turn, "now" | "task">, leastMs = SECOND): number {
  return now + Math.min(10 * SECOND, Math.max(leastMs, Math.round((now - task.run.stepAt) / 2)));
}

/** A deadline, put off so that a cluster that has only just come back has time to report. */
export function fairDeadline({ work }: Pick<Turn, "work">, deadline: number): number {
  const grace = Math.min(MINUTE, verifyTimeoutMs(work.upgrade.resource.spec));
  return Math.max(deadline, (work.member.reachableSince ?? 0) + grace);
}
