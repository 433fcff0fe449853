import type { BudgetView, PodView } from "../../model/observations.ts";
import type { Drain } from "../../model/plan.ts";
import type { NodeTask } from "../../model/records/node-task.ts";
import { count, listOf } from "../../text/wording.ts";
import { durationMs, formatDuration } from "../../time/duration.ts";
import { type ClusterReader, unlessForbidden } from "../cluster-reader.ts";
import { podNames } from "../conditions/node.ts";
import type { Finding } from "./finding.ts";
import { covers, mayBeLifted } from "./operator-budgets.ts";

export interface Eviction {
  pod: PodView;
  task: NodeTask;
  drain: Drain;
}

function nameOf({ namespace, name }: BudgetView): string {
  return `${namespace}/${name}`;
}

/** Evicting a pod that is not ready takes nothing from a budget that is met. */
function holds({ letsUnreadyGo, healthy, needed }: BudgetView, { ready }: PodView): boolean {
  return ready || !(letsUnreadyGo || (needed > 0 && healthy >= needed));
}

function needsAllPods({ expected, needed }: BudgetView): boolean {
  return expected > 0 && needed >= expected;
}

/** One warning for all, since an operator may keep a budget for each node. */
function leftToOperators(budgets: BudgetView[]): Finding[] {
  if (budgets.length === 0) return [];
  const message = `An operator seems to keep ${count(budgets.length, "disruption budget")} under which no pod can be evicted now: ${listOf(budgets.map(nameOf))}. The drain waits for it to make way once the node is cordoned.`;
  return [{ effect: "warns", reason: "DisruptionBudget", message }];
}

/** `evictions` are of pods under just these budgets, in the order of their drains. */
function findingOn(budgets: BudgetView[], evictions: Eviction[]): Finding[] {
  const [budget, second] = budgets;
  const held = evictions.filter(({ pod }) => second || (budget && holds(budget, pod)));
  const [first] = held;
  if (!budget || !first) return [];
  const { task, drain } = first;
  const { node } = task;
  const subject = listOf(budgets.map(nameOf));
  const pods = podNames([...new Set(held.filter((each) => each.task === task).map(({ pod }) => pod))]);
  const found = { reason: "DisruptionBudget", node, task, subject } as const;
  const cannot = `Node ${node} cannot be drained of ${pods}:`;
  const blocker = (message: string): Finding[] => {
    const ms = durationMs(drain.timeout);
    const overdue = `A budget has held the drain back for its timeout of ${formatDuration(ms)}. ${message}`;
    const limit = ms > 0 ? { ms, why: { reason: "DrainTimeout" as const, message: overdue } } : undefined;
    return [{ ...found, effect: "blocks", message, limit }];
  };

  if (second) {
    return blocker(
      `${cannot} Kubernetes evicts no pod that more than one disruption budget covers, as ${subject} do. Change them so that only one does.`,
    );
  }
  const { expected, needed, healthy } = budget;
  if (needsAllPods(budget)) {
    return blocker(
      `${cannot} the disruption budget ${subject} needs ${count(needed, "healthy pod")} of ${expected}, and so can never allow an eviction. Add a replica, or loosen the budget.`,
    );
  }
  if (expected === 0 || healthy > needed) return [];
  const message = `The disruption budget ${subject} allows no eviction now, with ${healthy} of its ${expected} pods healthy, so the drain of node ${node} may wait for ${pods}. See to the pods that are not.`;
  return [{ ...found, effect: "warns", message }];
}

/** One finding for each budget, or set of budgets, at the first node where it would be met. */
export async function budgetFindings(
  reader: ClusterReader,
  all: Eviction[],
  replicas: Map<string, PodView[]>,
): Promise<Finding[]> {
  // No budget is asked about a pod that has yet to start, has ended, or is leaving already.
  const evictions = all.filter(({ pod }) => ["Running", "Unknown"].includes(pod.phase) && pod.deletionAt === undefined);
  if (evictions.length === 0) return [];
  const budgets = await unlessForbidden<BudgetView[] | string>(
    reader.read({ kind: "budgets" }),
    ({ message }) => message,
  );
  if (typeof budgets === "string") {
    return [{ effect: "warns", reason: "Forbidden", message: `Disruption budgets were not checked. ${budgets}` }];
  }
  const groups = new Map<string, { covering: BudgetView[]; under: Eviction[] }>();
  const operated = new Set<BudgetView>();
  for (const eviction of evictions) {
    const over = budgets.filter((budget) => covers(budget, eviction.pod));
    const inTheWay = over.filter((budget) => over.length > 1 || needsAllPods(budget));
    const lifted = inTheWay.filter((budget) => mayBeLifted(budget, eviction.pod, replicas));
    for (const budget of lifted) operated.add(budget);
    const covering = over.filter((budget) => !lifted.includes(budget));
    const key = covering.map(nameOf).join(" ");
    const group = groups.get(key) ?? { covering, under: [] };
    groups.set(key, group);
    group.under.push(eviction);
  }
  const findings = [...groups.values()].flatMap(({ covering, under }) => findingOn(covering, under));
  return [...findings, ...leftToOperators([...operated])];
}
