import { groupBy } from "../../model/group-by.ts";
import type { PodView } from "../../model/observations.ts";
import type { Drain } from "../../model/plan.ts";
import { drainOf } from "../../model/plan.ts";
import type { Condition } from "../../model/reasons.ts";
import type { NodeTask } from "../../model/records/node-task.ts";
import { podsByWorkload } from "../../model/workload.ts";
import { knowing, look, type Observing, together, unlessForbidden } from "../cluster-reader.ts";
import { podsToDrain } from "../node/drain-filters.ts";
import { budgetFindings, type Eviction } from "./budgets.ts";
import { type Finding, firstOfEach, type Prospect } from "./finding.ts";
import { type Drains, type LocalVolumes, localVolumes } from "./losses.ts";
import { outageFindings } from "./outages.ts";
import { movedByRestart } from "./restarts.ts";
import { webhookFindings } from "./webhooks.ts";

export type PodsByNode = Map<string, PodView[]>;

export function* podsByNode(): Observing<PodsByNode> {
  return groupBy(yield* look({ kind: "allPods" }), ({ node }) => node);
}

/** The drain's own judgement, on one list of the whole cluster's pods. */
export function drainOnPaper(
  all: PodsByNode,
  node: string,
  drain: Drain,
  now: number,
): Observing<{ pods: PodView[]; obstacle?: Condition }> {
  return knowing({ pods: (read) => all.get(read.node) ?? [] }, podsToDrain(node, drain, now));
}

function* judge(
  all: PodsByNode,
  task: NodeTask,
  drain: Drain,
  now: number,
): Observing<{ refusals: Finding[]; removals: Eviction[] }> {
  const { pods, obstacle } = yield* drainOnPaper(all, task.node, drain, now);
  // A pod that stops the drain hides no budget: the others go once it has been seen to.
  const lenient = { ...drain, force: true, deleteEmptydirData: true, ignoreDaemonSets: true };
  const leaving = obstacle ? (yield* drainOnPaper(all, task.node, lenient, now)).pods : pods;
  return {
    refusals: obstacle ? [{ ...obstacle, effect: "fails", node: task.node, task }] : [],
    removals: leaving.map((pod) => ({ pod, task, drain })),
  };
}

/** What the removals take away. Without the permission for a list, it goes by the rest. */
function* lossFindings(
  prospect: Prospect,
  pods: PodView[],
  workloads: Map<string, PodView[]>,
  removals: Eviction[],
): Observing<Finding[]> {
  const unchecked: Finding[] = [];
  const warn = (message: string): void => {
    unchecked.push({ effect: "warns", reason: "Forbidden", message, unchecked: true });
  };
  const volumes = yield* unlessForbidden(localVolumes(removals), (): LocalVolumes => {
    warn("Volumes are not checked, only counted as they detach: that needs the permission to list persistentvolumes.");
    return new Map();
  });
  const firsts = new Map(removals.toReversed().map((removal) => [removal.pod.uid, removal]));
  const drains: Drains = { nodes: prospect.nodes, pods, removals: firsts, volumes };
  const webhooks = yield* unlessForbidden(webhookFindings(prospect, drains), (): Finding[] => {
    warn(
      "Admission webhooks are not checked: that needs the permission to list their configurations, services and namespaces.",
    );
    return [];
  });
  return [...outageFindings(workloads, drains), ...webhooks, ...unchecked];
}

/** Pods that a drain would refuse, the budgets of those that it would evict, and what is down without them. */
export function* drainFindings(prospect: Prospect): Observing<Finding[]> {
  const { ahead, nodes, now } = prospect;
  const draining = ahead.flatMap(({ task, revision }) => {
    const drain = drainOf(revision.plan, nodes.length);
    return drain ? { task, drain } : [];
  });
  const drains = firstOfEach(draining, ({ task, drain }) => JSON.stringify([task.node, drain]));
  if (drains.length === 0) return [];
  const all = yield* podsByNode();
  const judged = yield* together(drains.map(({ task, drain }) => judge(all, task, drain, now)));
  const refusals = judged.flatMap((each) => each.refusals);
  const leaving = judged.flatMap((each) => each.removals);
  if (leaving.length === 0) return refusals;
  const pods = [...all.values()].flat();
  const workloads = podsByWorkload(pods);
  const moved = yield* unlessForbidden(movedByRestart(prospect, leaving, workloads), () => new Set<PodView>());
  const removals = leaving.filter(({ pod }) => !moved.has(pod));
  const evictions = removals.filter(({ drain }) => !drain.disableEviction);
  const [losses = [], budgets = []] = yield* together([
    lossFindings(prospect, pods, workloads, removals),
    budgetFindings(evictions, workloads),
  ]);
  return [...refusals, ...losses, ...budgets];
}
