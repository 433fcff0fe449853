import { durationMs } from "../../model/duration.ts";
import { isKubernetesUpgrade, type Plan } from "../../model/plan.ts";
import type { Run } from "../../model/records/task.ts";
import type { UpgradeSpec } from "../../model/upgrade.ts";
import { jobDeadlineMs, jobTtlSeconds } from "../../recipes/plan-job.ts";
import { prepareOf } from "../../recipes/plan-steps.ts";

const ORDER = ["pull", "prepare", "drain", "upgrade", "verify"] as const;
type PlannedStep = (typeof ORDER)[number];

export function cordons(plan: Plan): boolean {
  return plan.spec.cordon === true || plan.spec.drain !== undefined;
}

/** A cordon without a drain is no step of its own: it is set just before the upgrade Job is made. */
export function stepsOf(plan: Plan, spec: UpgradeSpec): PlannedStep[] {
  const wanted: Record<PlannedStep, boolean> = {
    pull: spec.strategy?.prePull === true,
    prepare: prepareOf(plan, spec.plans).kind === "job",
    drain: plan.spec.drain !== undefined,
    upgrade: true,
    verify: true,
  };
  return ORDER.filter((step) => wanted[step]);
}

export function stepAfter(done: PlannedStep, plan: Plan | undefined, spec: UpgradeSpec): PlannedStep {
  const steps = plan ? stepsOf(plan, spec) : ORDER;
  return steps.find((step) => ORDER.indexOf(step) > ORDER.indexOf(done)) ?? "verify";
}

/** What a run keeps of its Plan, so that it can be seen through without it. */
export function termsOf(plan: Plan): Pick<Run, "kubernetes" | "settleMs" | "deadlineMs" | "ttlSeconds"> {
  return {
    kubernetes: isKubernetesUpgrade(plan),
    settleMs: durationMs(plan.spec.postCompleteDelay),
    deadlineMs: jobDeadlineMs(plan),
    ttlSeconds: jobTtlSeconds(plan),
  };
}
