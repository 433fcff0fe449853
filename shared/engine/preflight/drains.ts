import { groupBy } from "../../data/collections.ts";
import type { PodView } from "../../model/observations.ts";
import type { Drain } from "../../model/plan.ts";
import { drainOf } from "../../model/plan.ts";
import type { Condition } from "../../model/reasons.ts";
import type { NodeTask } from "../../model/records/node-task.ts";
import { podsByWorkload } from "../../model/workload.ts";
import { type ClusterReader, unlessForbidden, withListedPods } from "../cluster-reader.ts";
import { podsToDrain } from "../node/drain.ts";
import { budgetFindings, type Eviction } from "./budgets.ts";
import { type Finding, firstOfEach, type Prospect } from "./finding.ts";
import { type Drains, type LocalVolumes, localVolumes } from "./losses.ts";
import { outageFindings } from "./outages.ts";
import { movedByRestart } from "./restarts.ts";
import { webhookFindings } from "./webhooks.ts";

export type PodsByNode = Map<string, PodView[]>;

export async function podsByNode(reader: ClusterReader): Promise<PodsByNode> {
  return groupBy(await reader.read({ kind: "allPods" }), ({ node }) => node);
}

/** The drain's own judgement, on one list of the whole cluster's pods. */
export function drainOnPaper(
  reader: ClusterReader,
  all: PodsByNode,
  node: string,
  drain: Drain,
  now: number,
): Promise<{ pods: PodView[]; obstacle?: Condition }> {
  return podsToDrain(withListedPods(reader, all), node, drain, now);
}

async function judge(
  reader: ClusterReader,
  all: PodsByNode,
  task: NodeTask,
  drain: Drain,
  now: number,
): Promise<{ refusals: Finding[]; removals: Eviction[] }> {
  const { pods, obstacle } = await drainOnPaper(reader, all, task.node, drain, now);
  // A pod that stops the drain hides no budget: the others go once it has been seen to.
  const lenient = { ...drain, force: true, deleteEmptydirData: true, ignoreDaemonSets: true };
  const leaving = obstacle ? (await drainOnPaper(reader, all, task.node, lenient, now)).pods : pods;
  return {
    refusals: obstacle ? [{ ...obstacle, effect: "fails", node: task.node, task }] : [],
    removals: leaving.map((pod) => ({ pod, task, drain })),
  };
}

/** What the removals take away. Without the permission for a list, it goes by the rest. */
async function lossFindings(
  reader: ClusterReader,
  prospect: Prospect,
  pods: PodView[],
  workloads: Map<string, PodView[]>,
  removals: Eviction[],
): Promise<Finding[]> {
  const unchecked: Finding[] = [];
  const warn = (message: string): void => {
    unchecked.push({ effect: "warns", reason: "Forbidden", message, unchecked: true });
  };
  const volumes = await unlessForbidden(localVolumes(reader, removals), (): LocalVolumes => {
    warn("Volumes are not checked, only counted as they detach: that needs the permission to list persistentvolumes.");
    return new Map();
  });
  const firsts = new Map(removals.toReversed().map((removal) => [removal.pod.uid, removal]));
  const drains: Drains = { nodes: prospect.nodes, pods, removals: firsts, volumes };
  const webhooks = await unlessForbidden(webhookFindings(reader, prospect, drains), (): Finding[] => {
    warn(
      "Admission webhooks are not checked: that needs the permission to list their configurations, services and namespaces.",
    );
    return [];
  });
  return [...outageFindings(workloads, drains), ...webhooks, ...unchecked];
}

/** Pods that a drain would refuse, the budgets of those that it would evict, and what is down without them. */
export async function drainFindings(reader: ClusterReader, prospect: Prospect): Promise<Finding[]> {
  const { ahead, nodes, now } = prospect;
  const draining = ahead.flatMap(({ task, revision }) => {
    const drain = drainOf(revision.plan, nodes.length);
    return drain ? { task, drain } : [];
  });
  const drains = firstOfEach(draining, ({ task, drain }) => JSON.stringify([task.node, drain]));
  if (drains.length === 0) return [];
  const all = await podsByNode(reader);
  const judged = await Promise.all(drains.map(({ task, drain }) => judge(reader, all, task, drain, now)));
  const refusals = judged.flatMap((each) => each.refusals);
  const leaving = judged.flatMap((each) => each.removals);
  if (leaving.length === 0) return refusals;
  const pods = [...all.values()].flat();
  const workloads = podsByWorkload(pods);
  const moved = await unlessForbidden(movedByRestart(reader, prospect, leaving, workloads), () => new Set<PodView>());
  const removals = leaving.filter(({ pod }) => !moved.has(pod));
  const evictions = removals.filter(({ drain }) => !drain.disableEviction);
  const [losses = [], budgets = []] = await Promise.all([
    lossFindings(reader, prospect, pods, workloads, removals),
    budgetFindings(reader, evictions, workloads),
  ]);
  return [...refusals, ...losses, ...budgets];
}
