import type { Condition } from "../../model/reasons.ts";
import type { ActiveTask, Ending, Step } from "../../model/records/node-task.ts";
import { SECOND } from "../../time/clock.ts";
import type { PlannedAction } from "../context.ts";
import type { TaskContext } from "./context.ts";

// What a step returns.

/** The steps on the way to success. */
export type ForwardStep = Exclude<Step, "release">;

interface WaitOptions {
  /** Actions to send once the task is written: in turn, or all `atOnce`. */
  actions?: PlannedAction[];
  atOnce?: boolean;
  requeueAt?: number;
}

export interface Waiting extends WaitOptions {
  kind: "waiting";
  task: ActiveTask;
}

/** The run ends without success, and its node is released. */
export interface Ended {
  kind: "failed" | "stopped";
  task: ActiveTask;
  ending: Ending;
}

export type StepResult =
  /** `clusterFailure` fails the cluster, though the node has succeeded. */
  | { kind: "done"; task: ActiveTask; clusterFailure?: Condition }
  | Waiting
  | Ended
  /** Decide again at once on the changed task: at its current step, or from the start of `step`. */
  | { kind: "again"; task: ActiveTask; step?: ForwardStep };

export function done(task: ActiveTask): StepResult {
  return { kind: "done", task };
}

/** The step is making progress. */
export function waiting(task: ActiveTask, condition: Condition, options?: WaitOptions): Waiting {
  return { kind: "waiting", task: { ...task, why: condition, blocked: undefined }, ...options };
}

/** The step waits for something that may need a person. */
export function blocked(task: ActiveTask, condition: Condition, options?: WaitOptions): Waiting {
  return { kind: "waiting", task: { ...task, why: condition, blocked: true }, ...options };
}

export function failed(task: ActiveTask, { reason, message }: Condition): Ended {
  return { kind: "failed", task, ending: { phase: "Failed", reason, message } };
}

export function skipped(task: ActiveTask, { reason, message }: Condition): Ended {
  return { kind: "stopped", task, ending: { phase: "Skipped", reason, message } };
}

/** Undoes the start of a node whose upgrade container has not run. It is started again later. */
export function backToPending(task: ActiveTask, { reason, message }: Condition): Ended {
  return { kind: "stopped", task, ending: { phase: "Pending", reason, message } };
}

export function again(task: ActiveTask, step?: ForwardStep): StepResult {
  return { kind: "again", task, step };
}

/** The result of a gate that is not open. An undecided gate waits a moment, until an edit has been taken in. */
export function checkGate({ task, gate, now }: TaskContext): StepResult | undefined {
  if (gate.kind === "open") return undefined;
  if (gate.kind === "closed") return backToPending(task, gate.why);
  return { kind: "waiting", task, requeueAt: now + SECOND / 4 };
}
