import { sameData } from "../../data/digest.ts";
import { isKubernetesUpgrade, type Plan } from "../../model/plan.ts";
import type { ActiveTask, Run } from "../../model/records/node-task.ts";
import type { UpgradeSpec } from "../../model/upgrade.ts";
import { parseVersion, type Version } from "../../model/version.ts";
import { durationMs } from "../../time/duration.ts";
import { jobDeadlineMs, jobTtlSeconds } from "../jobs/plan-job.ts";
import { settingsDigest } from "../recipe-plan.ts";
import { jobTimeoutMs } from "../strategy.ts";
import type { NodeContext } from "./context.ts";

// A run is one pass of a node through its steps. These are its small updates, and what it takes from its Plan.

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
