import { sameData } from "../../data/digest.ts";
import type { Plan } from "../../model/plan.ts";
import { settingsDigest } from "../recipe-plan.ts";
import type { NodeContext } from "./step-result.ts";

/** Whether that aspect of a node's Plan has been edited since the node began. For a recipe, any of its settings counts. */
export function wasEdited({ work, plan, task }: NodeContext, aspectOf: (plan: Plan) => unknown): boolean {
  if (plan?.recipe) return plan.recipe.settings !== settingsDigest(work.upgrade.resource.spec);
  const target = work.rollout.plans.find(({ name }) => name === task.plan);
  const current = target && work.revisions.get(target.revision)?.plan;
  return plan !== undefined && current !== undefined && !sameData([aspectOf(plan)], [aspectOf(current)]);
}
