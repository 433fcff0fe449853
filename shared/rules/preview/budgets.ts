import * as z from "zod";
import type { Blocker } from "../../model/api/views.ts";
import type { PodView } from "../../model/observations.ts";
import { selectorSchema } from "../../model/selector.ts";
import { podNames } from "../node/drain-filters.ts";
import { look, type Observing, unlessForbidden } from "../observing.ts";
import { matches } from "../selectors.ts";

const budgetSchema = z.object({
  metadata: z.object({ namespace: z.string(), name: z.string() }),
  spec: z.object({ selector: selectorSchema }),
  status: z.object({ disruptionsAllowed: z.number() }),
});
type Budget = z.infer<typeof budgetSchema>;

/** Disruption budgets that would refuse to let these pods go now. None, where budgets cannot be listed. */
export function* exhaustedBudgets(node: string, pods: PodView[]): Observing<Blocker[]> {
  const running = pods.filter(({ phase, deletionAt }) => phase === "Running" && deletionAt === undefined);
  if (running.length === 0) return [];
  const asked = look({ kind: "objects", apiVersion: "policy/v1", objectKind: "PodDisruptionBudget" });
  const listed = yield* unlessForbidden(asked, () => ({ objects: [] }));
  const budgets =
    "objects" in listed ? listed.objects.flatMap(({ content }) => budgetSchema.safeParse(content).data ?? []) : [];
  const covers = ({ metadata, spec }: Budget, pod: PodView): boolean =>
    pod.namespace === metadata.namespace && matches(spec.selector, pod.labels);
  const blocker = (message: string): Blocker[] => [{ reason: "DisruptionBudget", message, node }];
  const twice = running.filter((pod) => budgets.filter((budget) => covers(budget, pod)).length > 1);
  if (twice.length > 0) {
    return blocker(
      `More than one disruption budget covers ${podNames(twice)} on node ${node}, and Kubernetes evicts no such pod. Change the budgets so that only one does.`,
    );
  }
  return budgets.flatMap((budget) => {
    const { namespace, name } = budget.metadata;
    const covered = running.filter((pod) => covers(budget, pod));
    if (budget.status.disruptionsAllowed > 0 || covered.length === 0) return [];
    return blocker(
      `The disruption budget ${namespace}/${name} allows no eviction now, so the drain of node ${node} would wait for ${podNames(covered)}. Add a healthy replica, or loosen the budget.`,
    );
  });
}
