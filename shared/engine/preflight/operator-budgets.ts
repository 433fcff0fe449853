import type { BudgetView, PodView } from "../../model/observations.ts";
import { isServing, workloadName, workloadOf } from "../../model/workload.ts";
import { matches } from "../selectors.ts";

// Some budgets allow no eviction only until the node is cordoned. Longhorn then deletes its instance manager's, Rook
// swaps its OSDs', and CloudNativePG moves the primary's label to another pod. None says so on the budget, so any sign
// of an operator counts: a wrong guess costs a drain that is given up, and the opposite one blocks for ever.

/** Kubernetes' own controllers, none of which ever lifts a budget. */
const BUILT_IN = /^(v1 (ReplicationController|Node)|(apps|batch)\/v1 \w+)$/;
/** Tools that only apply what a person wrote, such as kubectl, Helm, Argo CD and Flux, match none of these. */
const OPERATOR_NAME = /operator|longhorn|rook/i;

export function covers({ namespace, selector }: BudgetView, pod: PodView): boolean {
  return namespace === pod.namespace && selector !== null && matches(selector, pod.labels);
}

function isCustom(owner: { apiVersion: string; kind: string } | undefined): boolean {
  return owner !== undefined && !BUILT_IN.test(`${owner.apiVersion} ${owner.kind}`);
}

/** The budget follows a role, such as a database's primary, that another replica can take. */
function followsRole(budget: BudgetView, pod: PodView, replicas: Map<string, PodView[]>): boolean {
  const others = replicas.get(workloadName(workloadOf(pod))) ?? [];
  return others.some((other) => isServing(other) && !covers(budget, other));
}

/** Whether something may lift this budget from this pod once its node is cordoned. `replicas` is by workload. */
export function mayBeLifted(budget: BudgetView, pod: PodView, replicas: Map<string, PodView[]>): boolean {
  return (
    isCustom(budget.owner) ||
    isCustom(pod.controller) ||
    (budget.managers ?? []).some((manager) => OPERATOR_NAME.test(manager)) ||
    Object.entries(budget.selector?.matchLabels ?? {}).some(
      ([key, value]) => /node|host/.test(key) && value === pod.node,
    ) ||
    followsRole(budget, pod, replicas)
  );
}
