import type { Condition } from "../../model/reasons.ts";
import { isChore } from "../../model/recipe.ts";
import type { ActiveTask, NodeTask } from "../../model/records/node-task.ts";
import type { ClusterReader } from "../cluster-reader.ts";
import { isLive, mayHaveRun, waitsForMoreThanTime } from "./job-state.ts";
import { ending, fail, type NodeContext, type StepResult, withRun } from "./step-result.ts";
import { awaitWorkloadsOfGoneNode } from "./workloads.ts";

// A Node that is deleted during its upgrade may have been killed by it: a cloud controller deletes dead machines' Nodes.

export function nodeGone(node: string, taint?: string): Condition {
  const announced = taint === undefined ? "" : `, as its taint ${taint} had announced`;
  return { reason: "NodeGone", message: `Node ${node} was deleted from the cluster${announced}.` };
}

export function nodeLost({ node, server, from, version }: NodeTask, when: string): Condition {
  return {
    reason: "NodeLost",
    message: `${server ? "Server" : "Node"} ${node} vanished from the cluster ${when}. It was Ready on ${from} before it was given ${version}. Find out what became of the machine.`,
  };
}

/** A node may die before it reports that the container has started, so only a pod that was held up clears it. */
async function upgradeMayHaveBegun(reader: ClusterReader, { node, run }: ActiveTask): Promise<boolean> {
  const { touched, job: record } = run;
  if (touched || record?.step !== "upgrade") return touched;
  const seen = await reader.read({ kind: "jobs", node, fresh: true });
  const job = seen.jobs.find(({ name }) => name === record.name);
  const pods = seen.pods.filter((pod) => pod.job === record.name);
  if (!job && pods.length === 0) return record.confirmed;
  return mayHaveRun(record, job, pods) || pods.some((pod) => isLive(pod) && !waitsForMoreThanTime(pod));
}

export async function whenNodeIsGone(reader: ClusterReader, turn: Omit<NodeContext, "node">): Promise<StepResult> {
  const { task, now } = turn;
  const { step, part, verifiedAt, removalTaint } = task.run;
  const verified = step === "check" || verifiedAt !== undefined;
  const excused = isChore(part) || (!task.server && (verified || removalTaint !== undefined));
  if (excused || !(await upgradeMayHaveBegun(reader, task))) {
    const health = await awaitWorkloadsOfGoneNode(reader, turn);
    return health.move ?? ending(health.task, "Skipped", nodeGone(task.node, removalTaint), now);
  }
  const when = verified ? "just after its upgrade" : "during its upgrade";
  return fail(withRun(task, { touched: true }), nodeLost(task, when), now);
}
