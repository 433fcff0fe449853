import { sameData } from "../../data/digest.ts";
import type { NodeView } from "../../model/observations.ts";
import { isKubernetesUpgrade, type Plan } from "../../model/plan.ts";
import type { Condition } from "../../model/reasons.ts";
import type { ActiveTask, Ending, Run, Step } from "../../model/records/node-task.ts";
import type { UpgradeSpec } from "../../model/upgrade.ts";
import { parseVersion, type Version } from "../../model/version.ts";
import { MINUTE, SECOND } from "../../time/clock.ts";
import { durationMs } from "../../time/duration.ts";
import type { PlannedAction, ReconcileContext } from "../context.ts";
import type { Gate } from "../gate.ts";
import { jobDeadlineMs, jobTtlSeconds } from "../jobs/plan-job.ts";
import { settingsDigest } from "../recipe-plan.ts";
import { jobTimeoutMs, verifyTimeoutMs } from "../strategy.ts";

// What every step works with: its context, its result, and the run, which is one pass of a node through its steps.

/** For a task whose Node may have been deleted. */
export interface TaskContext extends ReconcileContext {
  task: ActiveTask;
  /** Absent if another pipeline started the run on a Plan unknown here. The gate is then closed for good. */
  plan?: Plan;
  gate: Gate;
}

export interface NodeContext extends TaskContext {
  node: NodeView;
}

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

/** Backs off by half the time that the step has taken so far. On Lambda there is no watch, and each poll is billed. */
export function nextPoll({ now, task }: TaskContext, minMs = SECOND): number {
  return now + Math.min(10 * SECOND, Math.max(minMs, Math.round((now - task.run.stepAt) / 2)));
}

/** Extends a deadline, so that a cluster which has only just become reachable again has time to report. */
export function withGrace({ upgrade, clusterRollout }: TaskContext, deadline: number): number {
  const grace = Math.min(MINUTE, verifyTimeoutMs(upgrade.resource.spec));
  return Math.max(deadline, (clusterRollout.reachableSince ?? 0) + grace);
}

// The run

export function withRun(task: ActiveTask, change: Partial<Run>): ActiveTask {
  return { ...task, run: { ...task.run, ...change } };
}

export function withWarning(task: ActiveTask, warning: string): ActiveTask {
  return task.warnings?.includes(warning) ? task : { ...task, warnings: [...(task.warnings ?? []).slice(-4), warning] };
}

/** What a run copies from its Plan, so that it can finish without the Plan. */
export function toRunSettings(plan: Plan): Pick<Run, "kubernetes" | "part" | "settleMs" | "ttlSeconds"> {
  return {
    kubernetes: isKubernetesUpgrade(plan),
    part: plan.recipe?.part,
    settleMs: durationMs(plan.spec.postCompleteDelay),
    ttlSeconds: jobTtlSeconds(plan),
  };
}

/** The deadline of each of the run's Jobs. Undefined if the Plan asks for none. */
export function runDeadlineMs(plan: Plan, spec: UpgradeSpec): number | undefined {
  return plan.recipe ? jobTimeoutMs(spec) : jobDeadlineMs(plan);
}

export function cordons(plan: Plan): boolean {
  return plan.spec.cordon === true || plan.spec.drain !== undefined;
}

/** The distribution of a node whose Kubernetes is being upgraded, if that is k3s or RKE2. */
export function installedBy({ run, from }: ActiveTask): Version["flavor"] {
  return run.kubernetes ? parseVersion(from)?.flavor : undefined;
}

/** Whether the picked fields of the Plan have changed since the node started. For a recipe, any setting counts. */
export function wasEdited(context: NodeContext, pick: (spec: Plan["spec"]) => unknown[]): boolean {
  const { upgrade, rollout, revisions, plan, task } = context;
  if (plan?.recipe) return plan.recipe.settings !== settingsDigest(upgrade.resource.spec);
  const target = rollout.plans.find(({ name }) => name === task.plan);
  const current = target && revisions.get(target.revision)?.plan;
  return plan !== undefined && current !== undefined && !sameData(pick(plan.spec), pick(current.spec));
}
