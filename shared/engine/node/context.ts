import { sameData } from "../../data/digest.ts";
import type { NodeView } from "../../model/observations.ts";
import { isKubernetesUpgrade, type Plan } from "../../model/plan.ts";
import type { ActiveTask, Run, Step } from "../../model/records/node-task.ts";
import type { UpgradeSpec } from "../../model/upgrade.ts";
import { compareToTarget, parseVersion, type Version, type VersionComparison } from "../../model/version.ts";
import { MINUTE, SECOND } from "../../time/clock.ts";
import { durationMs } from "../../time/duration.ts";
import type { ReconcileContext } from "../context.ts";
import type { Gate } from "../gate.ts";
import { jobDeadlineMs, jobTtlSeconds } from "../jobs/plan-job.ts";
import type { JobInput } from "../jobs/plan-pod.ts";
import { settingsDigest } from "../recipe-plan.ts";
import { jobTimeoutMs, verifyTimeoutMs } from "../strategy.ts";

// What every step works with: its context, and the run, which is one pass of a node through its steps.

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
export function toRunSettings(
  plan: Plan,
): Pick<Run, "kubernetes" | "part" | "rollback" | "os" | "settleMs" | "ttlSeconds"> {
  return {
    kubernetes: isKubernetesUpgrade(plan),
    part: plan.recipe?.part,
    rollback: plan.recipe?.rollback,
    os: plan.os,
    settleMs: durationMs(plan.spec.postCompleteDelay),
    ttlSeconds: jobTtlSeconds(plan),
  };
}

/** The deadline of each of the run's Jobs. Undefined if the Plan asks for none. */
export function runDeadlineMs(plan: Plan, spec: UpgradeSpec): number | undefined {
  return plan.recipe || plan.os ? jobTimeoutMs(spec) : jobDeadlineMs(plan);
}

export function scriptInputOf({ from, run }: ActiveTask): JobInput["run"] {
  return { id: run.id, from, revert: run.revert, saves: run.saves, saved: run.rollback && run.saved };
}

/** Once this step's container has started, the node can no longer go back to Pending. */
export function changesNode({ os }: Run, step: Step | undefined): boolean {
  return step === "upgrade" || (step === "prepare" && os !== undefined && os.updates !== "none");
}

/** How the node's kubelet compares with the task's version, where `older` is the side that it starts from. */
export function progressOf({ run, from, version }: ActiveTask, { kubeletVersion }: NodeView): VersionComparison {
  const comparison = compareToTarget(kubeletVersion, version);
  if (!run.rollback) return comparison;
  if (comparison === "older") return "newer";
  // A half-changed node may report the version that it returns to all along.
  return comparison === "newer" || compareToTarget(from, version) === "same" ? "older" : comparison;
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
