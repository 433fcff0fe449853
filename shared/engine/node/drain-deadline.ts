import type { PodView } from "../../model/observations.ts";
import type { Drain } from "../../model/plan.ts";
import type { ActiveTask } from "../../model/records/node-task.ts";
import { SECOND } from "../../time/clock.ts";
import { durationMs } from "../../time/duration.ts";
import { fairDeadline, type NodeContext, withRun } from "./step-result.ts";

// `drain.timeout` is for pods that will not go. It does not count the time in which fleetroll was not asking them to.

/** A refusal whose retry is this late says nothing of the budget as it is now. */
const OVERDUE_MS = 15 * SECOND;

function anyTerminating(left: PodView[]): boolean {
  return left.some(({ deletionAt }) => deletionAt !== undefined);
}

export function drainDeadline(turn: NodeContext, { timeout }: Drain): number | undefined {
  const { stepAt, drainTimedFrom = stepAt } = turn.task.run;
  const timeoutMs = durationMs(timeout);
  return timeoutMs > 0 ? fairDeadline(turn, Math.max(stepAt, drainTimedFrom) + timeoutMs) : undefined;
}

/** Whether a pod has been asked to go, and is still there. */
export function isResisted({ task: { run }, now }: NodeContext, left: PodView[]): boolean {
  return anyTerminating(left) || (run.refusal !== undefined && now < run.refusal.retryAt + OVERDUE_MS);
}

/** For the round that ends a wait for a workload, or for another replica to leave: the next pod gets the whole timeout. */
export function afterPacing({ task: before, now }: NodeContext, task: ActiveTask, left: PodView[]): ActiveTask {
  const { drainTimedFrom, workloadWaits = {}, refusal } = before.run;
  const noneAsked = refusal === undefined && !anyTerminating(left);
  const waited = drainTimedFrom !== undefined && (Object.keys(workloadWaits).length > 0 || noneAsked);
  return waited ? withRun(task, { drainTimedFrom: now }) : task;
}

/** For a round in which pods stay for their workload's sake. A wait for a workload has its own timeout. */
export function whilePacing(task: ActiveTask, left: PodView[], now: number): ActiveTask {
  const waiting = Object.keys(task.run.workloadWaits ?? {}).length > 0 || !anyTerminating(left);
  // It is set even where the clock runs on, since that tells `afterPacing` that pods were held back.
  const { stepAt, drainTimedFrom = stepAt } = task.run;
  return withRun(task, { drainTimedFrom: waiting ? now : drainTimedFrom });
}
