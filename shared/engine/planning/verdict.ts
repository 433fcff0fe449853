import type { NodeView } from "../../model/observations.ts";
import type { Plan } from "../../model/plan.ts";
import type { Condition, Reason } from "../../model/reasons.ts";
import { isChore } from "../../model/recipe.ts";
import type { ClusterRollout, Verdict } from "../../model/records/cluster-rollout.ts";
import { bucketOf, type NodeTask } from "../../model/records/node-task.ts";
import { count, listOf, targetOf } from "../../text/wording.ts";
import { formatSelector, nearestLabels } from "../selectors.ts";

export function selectsNothing(plan: Plan, nodes: NodeView[]): string {
  const { nodeSelector } = plan.spec;
  const labelSets = nodes.map(({ labels }) => labels);
  const reality = nodes.length > 0 ? nearestLabels(nodeSelector, labelSets) : "the cluster has no nodes";
  return `Plan ${plan.metadata.name} selects no node with ${formatSelector(nodeSelector)}: ${reality}.`;
}

/** A pull or a snapshot upgrades nothing. */
function isUpgraded({ phase, part }: NodeTask): boolean {
  return phase === "Succeeded" && !isChore(part);
}

/** The nodes that are there and have the target. One that was skipped may have got no further than a stop on the way. */
function atTarget(nodes: NodeView[], tasks: NodeTask[]): NodeView[] {
  const namesOf = (which: NodeTask[]): Set<string> => new Set(which.map(({ node }) => node));
  const done = namesOf(tasks.filter(isUpgraded));
  const skipped = namesOf(tasks.filter(({ why }) => why?.reason === "SkippedByUser"));
  return nodes.filter(({ name }) => done.has(name) && !skipped.has(name));
}

/** Success needs a Ready node at the target. Where a node was upgraded, the checks after the last node see to that. */
function verdictOnDone(clusterRollout: ClusterRollout, done: NodeView[], first: NodeView): Verdict {
  if (done.some(({ ready }) => ready)) return { standing: "succeeded" };
  const down = done.find(({ name }) => !clusterRollout.skippedNodes?.includes(name));
  if (!down) {
    const message = `Node ${first.name} is NotReady and was skipped, and no other node at the target is Ready.`;
    return { standing: "skipped", why: { reason: "SkippedByUser", message } };
  }
  if (clusterRollout.begun) return { standing: "succeeded" };
  const message = `Node ${down.name} has the target but is NotReady, and no other node at the target is Ready. Bring it back, or: fleetroll skip ${clusterRollout.upgrade} ${clusterRollout.cluster}`;
  return { standing: "blocked", why: { reason: "NodeNotReady", message, node: down.name } };
}

/** For a cluster in which no node has the target, and none will get it. */
function verdictOnRest(nodes: NodeView[], tasks: NodeTask[]): Verdict {
  const first = (reason: Reason): Condition | undefined => tasks.find(({ why }) => why?.reason === reason)?.why;
  const present = new Set(nodes.map(({ name }) => name));
  const selected = tasks.filter(({ node, why }) => present.has(node) && why?.reason !== "NodeExcluded");
  const newer = first("AlreadyNewer");
  // Labels alone make no success of a cluster in which no node has the target.
  const mislabelled = first("LabelledAsDone");
  if (mislabelled && !newer) return { standing: "failed", why: mislabelled };
  if (newer)
    return { standing: "skipped", why: newer, allNewer: selected.every(({ why }) => why?.reason === "AlreadyNewer") };

  const upgraded = tasks.filter(isUpgraded);
  if (selected.length > 0 || upgraded.length === 0) {
    const why = first("SkippedByUser") ?? tasks.find((task) => task.why)?.why;
    return { standing: selected.length > 0 ? "skipped" : "unmatched", why: why ?? allGone(tasks) };
  }
  // A pool that has been scaled to zero since its upgrade has not failed, but shows nothing either.
  return { standing: "skipped", why: allGone(upgraded) };
}

function allGone(tasks: NodeTask[]): Condition {
  const names = listOf([...new Set(tasks.map(({ node }) => node))]);
  return { reason: "NodeGone", message: `No node at the target is left in the cluster. It had ${names}.` };
}

/** A Plan that selects a node of another distribution is likely meant for another cluster, so no node starts. */
export function verdictOnWrongDistribution(tasks: NodeTask[]): Verdict | undefined {
  const task = tasks.find(({ why }) => why?.reason === "WrongDistribution");
  if (!task?.why) return undefined;
  const message = `${task.why.message} To go on without that node: fleetroll skip ${targetOf(task)}`;
  return { standing: "blocked", why: { reason: task.why.reason, message, node: task.node } };
}

/** How a cluster ends or waits when its tasks leave nothing to start. Failed tasks speak for themselves. */
export function verdictOn(
  clusterRollout: ClusterRollout,
  nodes: NodeView[],
  tasks: NodeTask[],
  emptyPlans: string[],
): Verdict | undefined {
  if (tasks.length === 0) {
    const remedy = "Mend the nodeSelector, or label the nodes.";
    const message =
      emptyPlans.length > 0 ? `${emptyPlans.slice(0, 5).join(" ")} ${remedy}` : "The cluster has no nodes.";
    return { standing: "unmatched", why: { reason: "NoNodesSelected", message } };
  }
  if (tasks.some((task) => ["failed", "active", "todo"].includes(bucketOf(task)))) return undefined;
  const aside = tasks.find((task) => bucketOf(task) === "aside");
  if (aside?.why) return { standing: "blocked", why: { ...aside.why, node: aside.node } };
  // Workers may be scaled to zero. Servers are not.
  if (nodes.length === 0 && clusterRollout.begun && tasks.some((task) => task.server && isUpgraded(task))) {
    const message = `Every node has vanished from cluster ${clusterRollout.cluster} since its upgrade began. Once they are back: fleetroll retry ${clusterRollout.upgrade} ${clusterRollout.cluster}`;
    return { standing: "failed", why: { reason: "NodeLost", message } };
  }
  const done = atTarget(nodes, tasks);
  return done[0] ? verdictOnDone(clusterRollout, done, done[0]) : verdictOnRest(nodes, tasks);
}

export function skippedNodes(tasks: NodeTask[]): string[] {
  const byReason = new Map<string, Set<string>>();
  for (const { phase, why, node } of tasks) {
    if (phase === "Skipped" && why) byReason.set(why.reason, (byReason.get(why.reason) ?? new Set()).add(node));
  }
  return [...byReason].map(
    ([reason, nodes]) => `Skipped ${count(nodes.size, "node")} as ${reason}: ${listOf([...nodes])}.`,
  );
}
