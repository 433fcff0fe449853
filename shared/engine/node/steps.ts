import { isKubernetesUpgrade, type Plan } from "../../model/plan.ts";
import { isChore, isPull } from "../../model/recipe.ts";
import type { ActiveTask, Run } from "../../model/records/node-task.ts";
import { plansOf, type UpgradeSpec } from "../../model/upgrade.ts";
import { parseVersion, type Version } from "../../model/version.ts";
import { durationMs } from "../../time/duration.ts";
import { jobDeadlineMs, jobTtlSeconds } from "../jobs/plan-job.ts";
import { prepareOf } from "../jobs/plan-steps.ts";
import { jobTimeoutMs } from "../strategy.ts";

const ORDER = ["pull", "snapshot", "prepare", "drain", "upgrade", "verify"] as const;
type PlannedStep = (typeof ORDER)[number];

export function cordons(plan: Plan): boolean {
  return plan.spec.cordon === true || plan.spec.drain !== undefined;
}

/**
 * A cordon without a drain is no step of its own: it is set just before the upgrade Job is made.
 * A node that is `toInspect` gets a pull for that, unless a Plan of pulls has come before.
 */
export function stepsOf(plan: Plan, spec: UpgradeSpec, toInspect = false): PlannedStep[] {
  const part = plan.recipe?.part;
  const { prePull = part !== undefined } = spec.strategy ?? {};
  const wanted: Record<PlannedStep, boolean> = {
    pull: isPull(part) || (prePull ? !part : toInspect),
    snapshot: part === "snapshot",
    prepare: prepareOf(plan, plansOf(spec)).kind === "job",
    drain: plan.spec.drain !== undefined,
    upgrade: !isChore(part),
    verify: true,
  };
  return ORDER.filter((step) => wanted[step]);
}

export function stepAfter(done: PlannedStep, plan: Plan | undefined, spec: UpgradeSpec): PlannedStep {
  // Without its Plan a run is given back at its next step, unless that is `verify`.
  const steps = plan ? stepsOf(plan, spec) : ORDER.filter((step) => step !== "snapshot");
  return steps.find((step) => ORDER.indexOf(step) > ORDER.indexOf(done)) ?? "verify";
}

/** The distribution of a node whose Kubernetes is being upgraded, if that is k3s or RKE2. */
export function installedBy({ run, from }: ActiveTask): Version["flavor"] {
  return run.kubernetes ? parseVersion(from)?.flavor : undefined;
}

/** Nothing, for a Plan that asks for no deadline. */
export function deadlineOf(plan: Plan, spec: UpgradeSpec): number | undefined {
  return plan.recipe ? jobTimeoutMs(spec) : jobDeadlineMs(plan);
}

/** The field that sets it, for advice. */
export function deadlineField({ part }: Pick<Run, "part">): string {
  return part ? "kubernetes.jobTimeout" : "the Plan's jobActiveDeadlineSecs";
}

/** What a run keeps of its Plan, so that it can be seen through without it. */
export function termsOf(plan: Plan): Pick<Run, "kubernetes" | "part" | "settleMs" | "ttlSeconds"> {
  return {
    kubernetes: isKubernetesUpgrade(plan),
    part: plan.recipe?.part,
    settleMs: durationMs(plan.spec.postCompleteDelay),
    ttlSeconds: jobTtlSeconds(plan),
  };
}
