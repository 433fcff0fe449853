import { isUpgradeImage } from "../../model/image.ts";
import type { Plan } from "../../model/plan.ts";
import { classifyPrepare } from "./plan-steps.ts";

/** Warnings about a `prepare` that is valid but rarely intended. `plans` names the Upgrade's Plans. */
export function adviceOn(plan: Plan, plans: string[]): string[] {
  const prepare = classifyPrepare(plan, plans);
  if (prepare.kind === "after" && !isUpgradeImage(plan.spec.prepare?.image ?? "")) {
    return [
      `The prepare of Plan ${plan.metadata.name} names the Plan ${prepare.plan}, so it is taken to wait for that Plan, and its container is not run.`,
    ];
  }
  if (prepare.kind !== "outside") return [];
  return [
    `Plan ${plan.metadata.name} waits for the Plan ${prepare.plan}, which is not part of this Upgrade. Workers still wait for servers that are a minor behind their target.`,
  ];
}
