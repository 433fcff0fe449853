import { CORDON_MARK, cordonIsOurs, STEP_MARK } from "../../model/marks.ts";
import type { JobPodView, JobView, NodeView } from "../../model/observations.ts";
import type { Condition } from "../../model/reasons.ts";
import type { ActiveTask, NodeTask, Run } from "../../model/records/node-task.ts";
import { targetOf } from "../../text/wording.ts";
import { SECOND } from "../../time/clock.ts";
import type { ClusterReader } from "../cluster-reader.ts";
import { expiries, isLive, mayHaveRun, tookEffect } from "./job-state.ts";
import { markReleased } from "./patches.ts";
import { doing, type StepResult, withRun } from "./step-result.ts";

/** A pod that is being deleted starts nothing, but on a dead node it never goes. */
const POD_WAIT_MS = 30 * SECOND;

type Ending = NonNullable<Run["ending"]>;

export function withRemedy(
  task: Pick<NodeTask, "upgrade" | "cluster" | "node" | "part">,
  why: Condition,
  node: NodeView | null,
): Condition {
  if (!node)
    return { reason: why.reason, message: `${why.message} To go on without it: fleetroll skip ${targetOf(task)}` };
  const cordon = !node.unschedulable
    ? "The node is not cordoned."
    : cordonIsOurs(node)
      ? "The node stays cordoned."
      : "The node keeps the cordon that somebody else set.";
  const remedy = `${task.part ? "Mend that, and then" : "Apply a mended Plan, or mend the cause and then"}: fleetroll retry ${targetOf(task)}`;
  return { reason: why.reason, message: `${why.message} ${cordon} ${remedy}` };
}

function ended(task: ActiveTask, { phase, reason, message }: Ending, node: NodeView | null): NodeTask {
  const base = { ...task, phase, run: undefined, blocked: undefined };
  // Its drain may have displaced pods, which its next start must not take for broken before.
  const earlierBaseline = task.phase === "Preparing" ? task.earlierBaseline : task.run.baseline;
  if (phase === "Pending") return { ...base, why: undefined, earlierBaseline };
  if (phase === "Skipped") {
    const cordon = `Node ${task.node} stays cordoned. Once it is sound: kubectl uncordon ${task.node}`;
    return { ...base, why: { reason, message: node && cordonIsOurs(node) ? `${message} ${cordon}` : message } };
  }
  return {
    ...base,
    why: withRemedy(task, { reason, message }, node),
    cordoned: (node && cordonIsOurs(node)) || undefined,
    touched: task.run.touched || undefined,
  };
}

/** When in doubt, the upgrade container ran. */
function mayHaveStarted(
  { job: record }: Run,
  node: NodeView | null,
  job: JobView | undefined,
  pods: JobPodView[],
): boolean {
  const deletedByOther = !job && record?.confirmed === true && !record.takenBack;
  // What a NotReady node last said of its pod may be out of date, and the container may be what took it down.
  const unreported = node?.ready === false && !record?.takenBack && pods.some(isLive);
  return deletedByOther || unreported || mayHaveRun(record, job, pods);
}

/** Ends a run that has not succeeded: its Job goes, then its marks, and its cordon unless the node was touched. */
export async function releaseNode(
  reader: ClusterReader,
  task: ActiveTask,
  end: Ending,
  node: NodeView | null,
  now: number,
): Promise<StepResult> {
  const { run } = task;
  const why: Condition = { reason: "Releasing", message: `Letting go of node ${task.node}. ${end.message}` };
  if (run.unsettled && now < run.unsettled.until) return doing(task, why, { requeueAt: run.unsettled.until });

  const seen = await reader.read({ kind: "jobs", node: task.node, fresh: run.job !== undefined && !run.touched });
  const job = seen.jobs.find(({ name, deleting }) => name === run.job?.name && !deleting);
  const pods = seen.pods.filter((pod) => pod.job === run.job?.name);
  if (
    !run.touched &&
    run.job?.step === "upgrade" &&
    (mayHaveStarted(run, node, job, pods) || (node && (await tookEffect(reader, task, node))))
  ) {
    // The container started after all, or may have. Its Job decides from here, or is found to be lost.
    return { task: withRun(task, { touched: true, step: "upgrade", ending: undefined }), onward: true };
  }
  const releasing = job && run.job ? withRun(task, { job: { ...run.job, takenBack: true } }) : task;
  if (job && !job.verdict) {
    const { namespace, name, uid } = job;
    return doing(releasing, why, { intents: [{ kind: "deleteJob", namespace, name, uid }] });
  }
  if (node && !run.touched && pods.some(isLive) && now < run.stepAt + POD_WAIT_MS) {
    return doing(releasing, why, { requeueAt: now + SECOND / 2 });
  }

  const unmarked = !node || !(STEP_MARK in node.annotations || CORDON_MARK in node.annotations);
  // With nothing to undo, a node that may not be patched only goes without its failure mark.
  const patches = !node || (unmarked && run.refusal?.action === "patchNode") ? [] : markReleased(node, task);
  const intents = [...patches, ...expiries(seen, task)];
  return intents.length > 0 ? doing(releasing, why, { intents }) : { task: ended(task, end, node) };
}
