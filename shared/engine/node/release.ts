import { CORDON_MARK, cordonIsOurs, STEP_MARK } from "../../model/marks.ts";
import type { NodeView } from "../../model/observations.ts";
import { isPreparatoryPart } from "../../model/recipe.ts";
import type { ActiveTask, Ending, NodeTask } from "../../model/records/node-task.ts";
import { SECOND } from "../../time/clock.ts";
import { nodeFailed, nodeGone, nodeLost, releasing, skippedAndCordoned } from "../conditions/node.ts";
import { changesNode, type TaskContext, withRun } from "./context.ts";
import { deleteJob, expireEndedJobs, isStuck, isUnfinishedPod, mayHaveRun, tookEffect } from "./job-state.ts";
import { markReleased } from "./patches.ts";
import { again, done, type Ended, failed, type StepResult, skipped, waiting } from "./results.ts";
import { awaitWorkloadsElsewhere } from "./workloads.ts";

// How a run ends without success: the release step, and a Node that is deleted while it is in progress.

/** A pod that is being deleted starts nothing, but on a dead node it never goes away. */
const POD_WAIT_MS = 30 * SECOND;

export function startRelease({ task, ending }: Ended, now: number): ActiveTask {
  return withRun(task, { step: "release", stepAt: now, ending, refusal: undefined });
}

/** Deletes the run's Job, and then removes its marks. The node is uncordoned, unless its upgrade container has run. */
export async function releaseNode(context: TaskContext, ending: Ending, node: NodeView | null): Promise<StepResult> {
  const { reader, task, now } = context;
  const { run } = task;
  const condition = releasing(task.node, ending);
  if (run.unsettled && now < run.unsettled.until) return waiting(task, condition, { requeueAt: run.unsettled.until });

  const seen = await reader.read({ kind: "jobs", node: task.node, fresh: run.job !== undefined && !run.touched });
  const job = seen.jobs.find(({ name, deleting }) => name === run.job?.name && !deleting);
  const pods = seen.pods.filter((pod) => pod.job === run.job?.name);
  if (!run.touched && run.job && changesNode(run, run.job.step)) {
    const { step, confirmed, takenBack } = run.job;
    const deletedByOther = !job && confirmed && !takenBack;
    // A NotReady node's last report of its pod may be out of date, and the container may be what took the node down.
    const unreported = node?.ready === false && !takenBack && pods.some(isUnfinishedPod);
    const inDoubt = deletedByOther || unreported || mayHaveRun(run.job, job, pods);
    // When in doubt, the container ran. Its Job decides from here.
    if (inDoubt || (node && (await tookEffect(reader, task, node))))
      return again(withRun(task, { touched: true, step, ending: undefined }));
  }
  const updated = job && run.job ? withRun(task, { job: { ...run.job, takenBack: true } }) : task;
  if (job && !job.verdict) return waiting(updated, condition, { actions: [deleteJob(job)] });
  if (node && !run.touched && pods.some(isUnfinishedPod) && now < run.stepAt + POD_WAIT_MS)
    return waiting(updated, condition, { requeueAt: now + SECOND / 2 });

  const unmarked = !node || !(STEP_MARK in node.annotations || CORDON_MARK in node.annotations);
  // If there is nothing to undo and the patch is refused, the node just goes without its failure mark.
  const patches = !node || (unmarked && run.refusal?.action === "patchNode") ? [] : markReleased(node, task);
  const actions = [...patches, ...expireEndedJobs(seen, task)];
  return actions.length > 0 ? waiting(updated, condition, { actions }) : done(task);
}

export function toReleasedTask(task: ActiveTask, { phase, ...cause }: Ending, node: NodeView | null): NodeTask {
  const ended = { ...task, phase, run: undefined, blocked: undefined };
  const cordoned = node !== null && cordonIsOurs(node);
  if (phase === "Skipped") return { ...ended, why: cordoned ? skippedAndCordoned(task.node, cause) : cause };
  if (phase === "Failed") {
    const touched = task.run.touched || undefined;
    return { ...ended, why: nodeFailed(task, cause, node), cordoned: cordoned || undefined, touched };
  }
  // The drain may have displaced pods, and the next run must not take them for already broken.
  const earlierBaseline = task.phase === "Preparing" ? task.earlierBaseline : task.run.baseline;
  return { ...ended, why: undefined, earlierBaseline };
}

/** A cloud controller deletes the Node of a dead machine, so a deletion during the upgrade counts as a failure. */
export async function handleDeletedNode(context: TaskContext): Promise<StepResult> {
  const { task } = context;
  const { step, part, verifiedAt, removalTaint } = task.run;
  const verified = step === "check" || verifiedAt !== undefined;
  const excused = isPreparatoryPart(part) || (!task.server && (verified || removalTaint !== undefined));
  if (!excused && (await upgradeMayHaveStarted(context))) {
    const when = verified ? "just after its upgrade" : "during its upgrade";
    return failed(withRun(task, { touched: true }), nodeLost(task, when));
  }
  const result = await awaitWorkloadsElsewhere(context);
  return result.kind === "done" ? skipped(result.task, nodeGone(task.node, removalTaint)) : result;
}

/** A node may die before it reports that the container started, so only a pod that was stuck proves that it did not. */
async function upgradeMayHaveStarted({ reader, task }: TaskContext): Promise<boolean> {
  const { touched, job: record } = task.run;
  if (touched || !record || !changesNode(task.run, record.step)) return touched;
  const seen = await reader.read({ kind: "jobs", node: task.node, fresh: true });
  const job = seen.jobs.find(({ name }) => name === record.name);
  const pods = seen.pods.filter((pod) => pod.job === record.name);
  if (!job && pods.length === 0) return record.confirmed;
  return mayHaveRun(record, job, pods) || pods.some((pod) => isUnfinishedPod(pod) && !isStuck(pod));
}

/** Each announces that the node is about to be removed. A mere candidate's taint, or a spot label, does not. */
const REMOVAL_TAINTS = [
  "ToBeDeletedByClusterAutoscaler",
  "karpenter.sh/disrupted",
  // Karpenter before 1.0.
  "karpenter.sh/disruption",
  "aws-node-termination-handler/spot-itn",
  "aws-node-termination-handler/asg-lifecycle-termination",
  "aws-node-termination-handler/rebalance-recommendation",
  "aws-node-termination-handler/scheduled-maintenance",
  "cloud.google.com/impending-node-termination",
  "remediator.kubernetes.azure.com/unschedulable",
  "remediator.aks.microsoft.com/unschedulable",
];

export function findRemovalTaint(node: NodeView): string | undefined {
  return node.taints?.find(({ key }) => REMOVAL_TAINTS.includes(key))?.key;
}
