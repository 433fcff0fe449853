import type { NodeView } from "../../model/observations.ts";
import type { Condition, Reason } from "../../model/reasons.ts";
import { isPreparatoryPart } from "../../model/recipe.ts";
import type { Verdict } from "../../model/records/cluster-rollout.ts";
import { bucketOf, type NodeTask } from "../../model/records/node-task.ts";
import { targetOf } from "../../text/wording.ts";
import * as conditions from "../conditions/planning.ts";
import { commandTarget, type PlanningContext } from "../context.ts";

/**
 * The state that a cluster takes when its tasks leave nothing to start. There is none while a task can start, is in
 * progress, or has failed. `emptyPlans` has a sentence for each Plan that selects no node.
 */
export function decideVerdict(context: PlanningContext, tasks: NodeTask[], emptyPlans: string[]): Verdict | undefined {
  const { clusterRollout, nodes } = context;
  if (tasks.length === 0) return { standing: "unmatched", why: conditions.noNodesSelected(emptyPlans) };
  if (tasks.some((task) => ["failed", "active", "todo"].includes(bucketOf(task)))) return undefined;
  const blocked = tasks.find((task) => bucketOf(task) === "aside");
  if (blocked?.why) return { standing: "blocked", why: { ...blocked.why, node: blocked.node } };
  // Workers may be scaled to zero, but servers never are.
  if (nodes.length === 0 && clusterRollout.begun && tasks.some((task) => task.server && isUpgraded(task))) {
    return { standing: "failed", why: conditions.allNodesLost(targetOf(clusterRollout)) };
  }
  // A node that was skipped may have been upgraded only as far as an intermediate version.
  const upgraded = nodeNames(tasks.filter(isUpgraded));
  const skipped = nodeNames(tasks.filter(({ why }) => why?.reason === "SkippedByUser"));
  const atTarget = nodes.filter(({ name }) => upgraded.has(name) && !skipped.has(name));
  return atTarget[0] ? withNodesAtTarget(context, atTarget, atTarget[0]) : withNoNodeAtTarget(nodes, tasks);
}

/** A pull or a snapshot upgrades nothing. */
function isUpgraded({ phase, part }: NodeTask): boolean {
  return phase === "Succeeded" && !isPreparatoryPart(part);
}

function nodeNames(tasks: NodeTask[]): Set<string> {
  return new Set(tasks.map(({ node }) => node));
}

/** Success needs a Ready node at the target. Once a node has started, the checks after the last node ensure that. */
function withNodesAtTarget(context: PlanningContext, atTarget: NodeView[], first: NodeView): Verdict {
  const { skippedNodes, begun } = context.clusterRollout;
  if (atTarget.some(({ ready }) => ready)) return { standing: "succeeded" };
  const down = atTarget.find(({ name }) => !skippedNodes?.includes(name));
  if (!down) return { standing: "skipped", why: conditions.onlyUpgradedNodeSkipped(first.name) };
  if (begun) return { standing: "succeeded" };
  return { standing: "blocked", why: conditions.noUpgradedNodeReady(down.name, commandTarget(context)) };
}

function withNoNodeAtTarget(nodes: NodeView[], tasks: NodeTask[]): Verdict {
  const first = (reason: Reason): Condition | undefined => tasks.find(({ why }) => why?.reason === reason)?.why;
  const present = new Set(nodes.map(({ name }) => name));
  const selected = tasks.filter(({ node, why }) => present.has(node) && why?.reason !== "NodeExcluded");
  const newer = first("AlreadyNewer");
  if (newer)
    return { standing: "skipped", why: newer, allNewer: selected.every(({ why }) => why?.reason === "AlreadyNewer") };
  // Labels alone are no evidence of success.
  const mislabelled = first("LabelledAsDone");
  if (mislabelled) return { standing: "failed", why: mislabelled };

  const upgraded = tasks.filter(isUpgraded);
  // A pool that was scaled to zero after its upgrade has not failed, but is no evidence of success either.
  if (selected.length === 0 && upgraded.length > 0)
    return { standing: "skipped", why: conditions.upgradedNodesGone([...nodeNames(upgraded)]) };
  const why =
    first("SkippedByUser") ??
    tasks.find((task) => task.why)?.why ??
    conditions.upgradedNodesGone([...nodeNames(tasks)]);
  return { standing: selected.length > 0 ? "skipped" : "unmatched", why };
}
