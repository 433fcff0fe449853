import type { BudgetView, PodView } from "../../model/observations.ts";
import { isServing, workloadName, workloadOf } from "../../model/workload.ts";
import { listOf } from "../../text/wording.ts";
import { durationMs } from "../../time/duration.ts";
import { type ClusterReader, unlessForbidden } from "../cluster-reader.ts";
import { podNames } from "../conditions/node.ts";
import * as conditions from "../conditions/preflight.ts";
import { matches } from "../selectors.ts";
import type { Finding } from "./context.ts";
import type { Removal } from "./removals.ts";

/** Kubernetes' own controllers, none of which ever lifts a budget. */
const BUILT_IN = /^(v1 (ReplicationController|Node)|(apps|batch)\/v1 \w+)$/;
/** Tools that only apply what a person wrote, such as kubectl, Helm, Argo CD and Flux, match none of these. */
const OPERATOR_NAME = /operator|longhorn|rook/i;

/** One finding for each disruption budget, or set of them, at the first node whose drain it would block. */
export async function checkBudgets(
  reader: ClusterReader,
  all: Removal[],
  workloads: Map<string, PodView[]>,
): Promise<Finding[]> {
  // Kubernetes asks no budget about a pod that has yet to start, has ended, or is terminating already.
  const evictions = all.filter(({ pod }) => ["Running", "Unknown"].includes(pod.phase) && pod.deletionAt === undefined);
  if (evictions.length === 0) return [];
  const budgets = await unlessForbidden(reader.read({ kind: "budgets" }), ({ message }) => message);
  if (typeof budgets === "string")
    return [{ ...conditions.forbiddenToCheck("Disruption budgets", budgets), effect: "warns" }];

  const groups = new Map<string, { covering: BudgetView[]; evictions: Removal[] }>();
  const operated = new Set<BudgetView>();
  for (const eviction of evictions) {
    const matching = budgets.filter((budget) => covers(budget, eviction.pod));
    const blocking = matching.filter((budget) => matching.length > 1 || needsAllPods(budget));
    const lifted = blocking.filter((budget) => mayBeLifted(budget, eviction.pod, workloads));
    for (const budget of lifted) operated.add(budget);
    const covering = matching.filter((budget) => !lifted.includes(budget));
    const key = covering.map(nameOf).join(" ");
    const group = groups.get(key) ?? { covering, evictions: [] };
    groups.set(key, group);
    group.evictions.push(eviction);
  }
  const findings = [...groups.values()].flatMap((group) => checkEvictions(group.covering, group.evictions));
  // One warning for all, since an operator may keep a budget for each node.
  if (operated.size > 0)
    findings.push({ ...conditions.budgetsKeptByOperator([...operated].map(nameOf)), effect: "warns" });
  return findings;
}

/** `evictions` are of the pods that exactly these budgets cover, in the order of their drains. */
function checkEvictions(budgets: BudgetView[], evictions: Removal[]): Finding[] {
  const [budget, second] = budgets;
  if (!budget) return [];
  const counted = evictions.filter(({ pod }) => second || countsAgainst(budget, pod));
  if (!counted[0]) return [];
  const { task, drain } = counted[0];
  const pods = podNames([...new Set(counted.filter((each) => each.task === task).map(({ pod }) => pod))]);
  const facts = { ...budget, node: task.node, pods, budgets: listOf(budgets.map(nameOf)) };
  const place = { node: task.node, task, subject: facts.budgets };
  const blocker = second
    ? conditions.budgetsOverlap(facts)
    : needsAllPods(budget) && conditions.budgetNeverAllows(facts);
  if (blocker) {
    const ms = durationMs(drain.timeout);
    const timeout = ms > 0 ? { ms, condition: conditions.budgetTimedOut(ms, blocker) } : undefined;
    return [{ ...blocker, ...place, effect: "blocks", timeout }];
  }
  if (budget.expected === 0 || budget.healthy > budget.needed) return [];
  return [{ ...conditions.budgetExhausted(facts), ...place, effect: "warns" }];
}

function nameOf({ namespace, name }: BudgetView): string {
  return `${namespace}/${name}`;
}

function covers({ namespace, selector }: BudgetView, pod: PodView): boolean {
  return namespace === pod.namespace && selector !== null && matches(selector, pod.labels);
}

/** Evicting a pod that is not Ready takes nothing from a budget that is met. */
function countsAgainst({ letsUnreadyGo, healthy, needed }: BudgetView, { ready }: PodView): boolean {
  return ready || !(letsUnreadyGo || (needed > 0 && healthy >= needed));
}

function needsAllPods({ expected, needed }: BudgetView): boolean {
  return expected > 0 && needed >= expected;
}

/**
 * Some budgets allow no eviction only until the node is cordoned. Longhorn then deletes its instance manager's, Rook
 * swaps its OSDs', and CloudNativePG moves the primary's label to another pod. None says so on the budget, so any sign
 * of an operator counts: guessing wrongly costs one abandoned drain, while the opposite mistake blocks for ever.
 */
function mayBeLifted(budget: BudgetView, pod: PodView, workloads: Map<string, PodView[]>): boolean {
  const replicas = workloads.get(workloadName(workloadOf(pod))) ?? [];
  return (
    [budget.owner, pod.controller].some((owner) => owner && !BUILT_IN.test(`${owner.apiVersion} ${owner.kind}`)) ||
    (budget.managers ?? []).some((manager) => OPERATOR_NAME.test(manager)) ||
    Object.entries(budget.selector?.matchLabels ?? {}).some(
      ([key, value]) => /node|host/.test(key) && value === pod.node,
    ) ||
    // The budget follows a role, such as a database's primary, that another replica can take.
    replicas.some((other) => isServing(other) && !covers(budget, other))
  );
}
