import type { BudgetView, Refusal } from "../shared/model/observations.ts";
import { hasFinished } from "../shared/model/workload.ts";
import type { Pod } from "./objects.ts";
import type { BudgetSetup } from "./setup.ts";
import type { World } from "./world.ts";

function covers({ namespace = "default", matchLabels }: BudgetSetup, pod: Pod): boolean {
  return pod.namespace === namespace && Object.entries(matchLabels).every(([key, value]) => pod.labels[key] === value);
}

export function isHealthy(world: World, pod: Pod): boolean {
  return (
    pod.phase === "Running" &&
    !pod.crashing &&
    pod.deletionAt === undefined &&
    world.nodes.get(pod.node)?.ready === true
  );
}

/** A ReplicaSet has already made a successor for a pod that is terminating. */
function isWanted(pod: Pod): boolean {
  return pod.deletionAt === undefined || pod.controller?.kind !== "ReplicaSet";
}

export function budgetView(world: World, budget: BudgetSetup): BudgetView {
  const { namespace = "default", name, matchLabels, owner, managers } = budget;
  const covered = world.pods.all().filter((pod) => covers(budget, pod));
  const expected = "minAvailable" in budget ? covered.length : covered.filter(isWanted).length;
  return {
    ...{ namespace, name, selector: { matchLabels: { ...matchLabels } }, expected, letsUnreadyGo: false },
    needed: "minAvailable" in budget ? budget.minAvailable : Math.max(expected - budget.maxUnavailable, 0),
    healthy: covered.filter((pod) => isHealthy(world, pod)).length,
    ...structuredClone({ ...(owner && { owner }), ...(managers && { managers }) }),
  };
}

/** The Eviction API's answer, where it is no. */
export function budgetRefusal(world: World, pod: Pod): Refusal | undefined {
  if (hasFinished(pod) || pod.phase === "Pending" || pod.deletionAt !== undefined) return undefined;
  const [budget, second] = world.budgets.filter((candidate) => covers(candidate, pod));
  if (budget === undefined) return undefined;
  if (second !== undefined) {
    const message = "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.";
    return { status: 500, message };
  }

  const { healthy, needed } = budgetView(world, budget);
  if (healthy > needed || (!isHealthy(world, pod) && needed > 0 && healthy === needed)) return undefined;
  return {
    status: 429,
    message: `Cannot evict pod as it would violate the pod's disruption budget. The disruption budget ${budget.name} needs ${needed} healthy pods and has ${healthy} currently`,
  };
}
