import type { Action } from "../../model/actions.ts";
import type { JobPodView, JobView } from "../../model/observations.ts";
import { MINUTE, SECOND } from "../../time/clock.ts";
import { isPullJob, onlyPullsImage } from "../jobs/plan-job.ts";
import { type JobContext, lastLineOf, lastLines } from "./job-endings.ts";
import { isLive, isUnstarted, type NodeJobs, whyStuck, whyTurnedAway } from "./job-state.ts";
import { snapshotMadeBy } from "./snapshot-place.ts";
import { doing, fail, type StepResult, soon, withRun, withWarning } from "./step-result.ts";

// Jobs that would never end by themselves: a pull that cannot start, and a pod that admission has given a sidecar.

const PULL_PATIENCE_MS = 30 * SECOND;
/** A kubelet reports a pod's end a moment after its container's. A failure gets longer, since the Job would retry it. */
const SIDECAR_MS = { succeeded: 10 * SECOND, failed: MINUTE };
const LEFTOVER_PULL_MS = 3 * SECOND;

/** Marks the Job as over. It is deleted next, and its step then counts as done. */
function close({ task, record }: JobContext, warning?: string): StepResult {
  const closed = withRun(task, { job: { ...record, closed: true } });
  return { task: warning === undefined ? closed : withWarning(closed, warning), onward: true };
}

export function deleteClosedJob(turn: JobContext, { namespace, name, uid }: JobView): StepResult {
  const message = `Job ${name} on node ${turn.node.name} is no longer needed, and is being deleted.`;
  return doing(
    turn.task,
    { reason: "JobRunning", message },
    { intents: [{ kind: "deleteJob", namespace, name, uid }] },
  );
}

/** Why a pull has not started, unless that is the image itself, which the upgrade needs just as much. */
async function whyPullIsHeldUp(
  { reader, record, pods, node, now }: JobContext,
  job: JobView,
): Promise<string | undefined> {
  if (!node.ready) return undefined;
  if (pods.some(({ started }) => started)) {
    const endless = now - (record.runningSince ?? now) >= PULL_PATIENCE_MS && !pods.some(outlivesItsContainer);
    return endless ? `The pod of Job ${job.namespace}/${job.name} does not end.` : undefined;
  }
  const rejection = whyTurnedAway(pods)?.message;
  if (job.verdict)
    return job.verdict.reason === "DeadlineExceeded" ? undefined : (rejection ?? "Its pod failed before it ran.");
  if (now - record.at < PULL_PATIENCE_MS) return undefined;
  const pod = pods.find(isUnstarted);
  if (pod?.waiting?.reason === "PodInitializing")
    return `Pod ${pod.namespace}/${pod.name} waits for an init container.`;
  const stuck = await whyStuck(reader, job, pods, "", now - record.at);
  return stuck?.reason === "ImagePull" ? undefined : (stuck?.message ?? rejection);
}

/** A pull only saves time, so the upgrade goes ahead without one that cannot run. */
async function withoutPull(turn: JobContext, job: JobView): Promise<StepResult | undefined> {
  const obstacle = turn.record.step === "pull" ? await whyPullIsHeldUp(turn, job) : undefined;
  if (obstacle === undefined) return undefined;
  const does = turn.record.inspects ? "is inspected, and fetches its upgrade," : "fetches its upgrade";
  return close(turn, `Node ${turn.node.name} ${does} after the drain instead of before. ${obstacle}`);
}

function outlivesItsContainer(pod: JobPodView): boolean {
  return isLive(pod) && pod.exitCode !== undefined;
}

async function despiteSidecar(turn: JobContext, job: JobView): Promise<StepResult | undefined> {
  const { task, record, pods, node, now } = turn;
  const pod = pods.find(outlivesItsContainer);
  if (!pod || job.verdict || !node.ready) return undefined;
  if (onlyPullsImage(record.step, task.run.part) && !record.inspects) return close(turn);
  const exitedAt = record.exited?.pod === pod.uid ? record.exited.at : now;
  const dueAt = exitedAt + (pod.exitCode === 0 ? SIDECAR_MS.succeeded : SIDECAR_MS.failed);
  const subject = `The ${record.step} container of pod ${pod.namespace}/${pod.name} on node ${node.name}`;
  if (now < dueAt) {
    const waiting = withRun(task, { job: { ...record, exited: { pod: pod.uid, at: exitedAt } } });
    const message = `${subject} has exited, and the pod has yet to end.`;
    return doing(waiting, { reason: "JobRunning", message }, { requeueAt: Math.min(dueAt, soon(turn)) });
  }
  if (pod.exitCode === 0) {
    const snapshot = record.step === "snapshot" ? await snapshotMadeBy(turn.reader, pods) : task.snapshot;
    return close({ ...turn, task: { ...task, snapshot } });
  }
  const logs = await lastLines(turn);
  const message = `${subject} failed with exit code ${pod.exitCode}, and a sidecar keeps the Job from trying again.${lastLineOf(logs, pod)}`;
  return fail({ ...task, logs }, { reason: "JobFailed", message }, now);
}

/** What to do instead of waiting for the Job's own verdict. */
export async function insteadOfVerdict(turn: JobContext, job: JobView): Promise<StepResult | undefined> {
  return (await despiteSidecar(turn, job)) ?? (await withoutPull(turn, job));
}

/** A pull is done once its container has started. One that then runs on must not hold up the node's next Job. */
export function leftoverPulls({ jobs, pods }: NodeJobs, waitedMs: number): Action[] {
  if (waitedMs < LEFTOVER_PULL_MS) return [];
  return jobs
    .filter(({ name, deleting }) => isPullJob(name) && !deleting && pods.some((pod) => pod.job === name && isLive(pod)))
    .map(({ namespace, name, uid }) => ({ kind: "deleteJob", namespace, name, uid }));
}
