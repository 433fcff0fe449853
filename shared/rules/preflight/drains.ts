import type { PodView } from "../../model/observations.ts";
import type { Drain } from "../../model/plan.ts";
import type { Why } from "../../model/reasons.ts";
import { podsByWorkload } from "../../model/workload.ts";
import { podsToDrain } from "../node/drain-filters.ts";
import { knowing, look, type Observing, together } from "../observing.ts";
import { budgetFindings, type Eviction } from "./budgets.ts";
import { type Finding, firstOfEach, type Prospect } from "./finding.ts";

export type PodsByNode = Map<string, PodView[]>;

export function* podsByNode(): Observing<PodsByNode> {
  const byNode: PodsByNode = new Map();
  for (const pod of yield* look({ kind: "allPods" })) {
    const pods = byNode.get(pod.node);
    if (pods) pods.push(pod);
    else byNode.set(pod.node, [pod]);
  }
  return byNode;
}

/** The drain's own judgement, on one list of the whole cluster's pods. */
export function drainOnPaper(
  all: PodsByNode,
  node: string,
  drain: Drain,
  now: number,
): Observing<{ pods: PodView[]; obstacle?: Why }> {
  return knowing({ pods: (read) => all.get(read.node) ?? [] }, podsToDrain(node, drain, now));
}

/** Pods that a drain would refuse, and then the budgets of those that it would evict. */
export function* drainFindings({ ahead, now }: Prospect): Observing<Finding[]> {
  const draining = ahead.flatMap(({ task, revision: { plan } }) =>
    plan.spec.drain ? { task, drain: plan.spec.drain } : [],
  );
  const drains = firstOfEach(draining, ({ task, drain }) => JSON.stringify([task.node, drain]));
  if (drains.length === 0) return [];
  const all = yield* podsByNode();
  const judged = yield* together(
    drains.map(function* ({ task, drain }): Observing<{ refusals: Finding[]; evictions: Eviction[] }> {
      const { pods, obstacle } = yield* drainOnPaper(all, task.node, drain, now);
      // A pod that stops the drain hides no budget: the others go once it has been seen to.
      const lenient = { ...drain, force: true, deleteEmptydirData: true, ignoreDaemonSets: true };
      const leaving = new Set(obstacle ? (yield* drainOnPaper(all, task.node, lenient, now)).pods : pods);
      const evicted = drain.disableEviction ? [] : (all.get(task.node) ?? []).filter((pod) => leaving.has(pod));
      return {
        refusals: obstacle ? [{ ...obstacle, effect: "fails", node: task.node, task }] : [],
        evictions: evicted.map((pod) => ({ pod, task, drain })),
      };
    }),
  );
  return [
    ...judged.flatMap(({ refusals }) => refusals),
    ...(yield* budgetFindings(
      judged.flatMap(({ evictions }) => evictions),
      podsByWorkload([...all.values()].flat()),
    )),
  ];
}
