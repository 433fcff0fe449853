import { isUpgradeImage } from "../../model/image.ts";
import type { JobView, NamespacedName } from "../../model/observations.ts";
import type { Condition } from "../../model/reasons.ts";
import type { ActiveTask, JobRecord } from "../../model/records/node-task.ts";
import { count, excerpt } from "../../text/wording.ts";
import { formatDuration } from "../../time/duration.ts";
import { fullName } from "./node.ts";

// What fleetroll says about a node's Job and its pod.

function deadlineSetting({ run }: ActiveTask): string {
  if (run.os) return "os.jobTimeout";
  return run.part ? "kubernetes.jobTimeout" : "the Plan's jobActiveDeadlineSecs";
}

function failedSoFar(failedPods: number): string {
  return failedPods > 0 ? ` So far ${count(failedPods, "pod")} failed.` : "";
}

export function jobRunning({ node, run }: ActiveTask, job: JobRecord, slowToStart = false): Condition {
  const notes = `${failedSoFar(job.failedPods)}${slowToStart ? " Its pod has not started yet." : ""}`;
  if (run.attempt === 1)
    return { reason: "JobRunning", message: `Job ${job.name} runs the ${job.step} step on node ${node}.${notes}` };
  const message = `The ${job.step} Job of node ${node} was deleted before it ended. Attempt ${run.attempt} runs as Job ${job.name}.${notes}`;
  return { reason: "JobLost", message };
}

export function jobOnDownNode({ node, run }: ActiveTask, job: JobRecord, overdue: boolean): Condition {
  const message = `Node ${node} is NotReady, so Job ${job.name} has no result yet.${failedSoFar(job.failedPods)}`;
  if (overdue) return { reason: "NodeNotReady", message: `${message} Bring it back, or delete it.` };
  return { reason: run.attempt === 1 ? "JobRunning" : "JobLost", message };
}

export function jobFailedOnDownNode({ node }: ActiveTask, job: JobRecord): Condition {
  return { reason: "JobRunning", message: `Job ${job.name} has ended, and node ${node} is NotReady.` };
}

export function waitingForOtherJob(node: string, job: string): Condition {
  return { reason: "WaitingForJob", message: `Job ${job} has not ended on node ${node}, and a node never has two.` };
}

export function jobUnconfirmed(node: string, job: string): Condition {
  const message = `Job ${job} was requested on node ${node}, and may still appear. If it does not, it is requested again.`;
  return { reason: "WaitingForJob", message };
}

export function deletingJob(node: string, job: string): Condition {
  return { reason: "JobRunning", message: `Job ${job} on node ${node} is no longer needed, and is being deleted.` };
}

// A pod that does not start

/** Why a Job has no running pod. `detail` is the cluster's own words. */
export type StartProblem =
  | { kind: "noPod" | "initContainer" | "neverEnds" | "failedEarly"; object: NamespacedName }
  | { kind: "notCreated" | "rejected" | "unschedulable" | "cannotStart"; object: NamespacedName; detail: string };

export function podNotStarting(problem: StartProblem): Condition {
  const [name, detail] = [fullName(problem.object), "detail" in problem ? excerpt(problem.detail) : ""];
  const message = {
    noPod: `Job ${name} has no pod. Check that the controller manager runs.`,
    initContainer: `Pod ${name} waits for an init container.`,
    neverEnds: `The pod of Job ${name} does not end.`,
    failedEarly: "Its pod failed before it ran.",
    notCreated: `Job ${name} cannot make its pod: ${detail}.`,
    rejected: `The kubelet rejected pod ${name}: ${detail}.`,
    unschedulable: `Pod ${name} cannot be scheduled: ${detail}.`,
    cannotStart: `Pod ${name} cannot start: ${detail}.`,
  }[problem.kind];
  if (problem.kind === "notCreated") return { reason: "PodRejected", message };
  return { reason: problem.kind === "unschedulable" ? "Unschedulable" : "PodNotStarting", message };
}

/** The user never wrote the name of a recipe's image, so the hint names the settings that it is made from. */
export function imagePullFailed({ part, version, run }: ActiveTask, image: string, cause: string): Condition {
  const source = isUpgradeImage(image) ? `that ${version} exists` : "kubernetes.image";
  const hint = run.os ? " Check os.image." : part ? ` Check ${source}, and kubernetes.registry.` : "";
  return { reason: "ImagePull", message: `The image ${image} cannot be pulled: ${excerpt(cause)}.${hint}` };
}

export function podNotStartedInTime(task: ActiveTask, pod: NamespacedName): Condition {
  const message = `Pod ${fullName(pod)} has not started. Look at the kubelet of node ${task.node}, or raise ${deadlineSetting(task)} for a slow image.`;
  return { reason: "PodNotStarting", message };
}

export function jobStuck({ reason, message }: Condition): Condition {
  const outlook = reason === "ImagePull" ? " It continues once the node can pull that image." : "";
  return { reason, message: `${message}${outlook}` };
}

export function jobStuckPastDeadline({ node, run }: ActiveTask, cause: Condition): Condition {
  const message = `${cause.message} The Job's deadline of ${formatDuration(run.deadlineMs ?? 0)} has passed on node ${node}.`;
  return { reason: cause.reason, message };
}

export function pullSkippedWarning(node: string, { inspects }: JobRecord, cause: Condition): string {
  const does = inspects ? "is inspected, and fetches its upgrade," : "fetches its upgrade";
  return `Node ${node} ${does} after the drain instead of before. ${cause.message}`;
}

// A Job that fails

/** The end of a pod's log. When a script `refused` the node, its last line is longer and ends in the remedy. */
export interface PodOutput {
  logs: string[];
  exitCode?: number;
  refused: boolean;
}

function lastLine({ logs, refused }: PodOutput): string {
  const line = logs.at(-1);
  return line === undefined ? "" : ` Its last line: ${excerpt(line, refused ? 400 : 200)}.`;
}

export function jobFailed(task: ActiveTask, { step, stuck }: JobRecord, job: JobView, output: PodOutput): Condition {
  const subject = `The ${step} Job ${fullName(job)} on node ${task.node}`;
  if (job.verdict?.reason === "DeadlineExceeded") {
    const unseen = stuck ? ` Its pod was waiting (${stuck.reason}) when last seen, and may have run since.` : "";
    const message = `${subject} did not end within its deadline of ${formatDuration(task.run.deadlineMs ?? 0)}.${unseen}${lastLine(output)} If it only needs longer, raise ${deadlineSetting(task)}.`;
    return { reason: "JobFailed", message };
  }
  const exit = output.exitCode === undefined ? "" : `, the last with exit code ${output.exitCode}`;
  const how =
    job.failedPods > 0 ? ` after ${count(job.failedPods, "pod")}${exit}` : `: ${excerpt(job.verdict?.message ?? "")}`;
  return { reason: "JobFailed", message: `${subject} failed${how}.${lastLine(output)}` };
}

export function jobHasNoResult(task: ActiveTask, job: NamespacedName, nodeReady: boolean): Condition {
  const overdue = `Job ${fullName(job)} has no result, long past its deadline`;
  if (nodeReady) return { reason: "JobFailed", message: `${overdue}, on node ${task.node}.` };
  const message = `Node ${task.node} is NotReady, and ${overdue}. If it only needs longer to come back, raise ${deadlineSetting(task)}.`;
  return { reason: "NodeNotReady", message };
}

/** With `failure`, the container failed and the wait for its pod is over. */
export function podOutlivesContainer({ node, run }: ActiveTask, pod: NamespacedName, failure?: PodOutput): Condition {
  const subject = `The ${run.step} container of pod ${fullName(pod)} on node ${node}`;
  if (!failure) return { reason: "JobRunning", message: `${subject} has exited, and the pod has not ended yet.` };
  const message = `${subject} failed with exit code ${failure.exitCode}, and a sidecar keeps the Job from trying again.${lastLine(failure)}`;
  return { reason: "JobFailed", message };
}

// A Job that somebody else deleted

function deleted(node: string, job: string): string {
  return `Job ${job} of node ${node} was deleted before it ended`;
}

export function lostJobHasPod(node: string, job: string, pod: NamespacedName, gaveUp: boolean): Condition {
  const rest = gaveUp
    ? `, and its pod ${pod.name} does not end.`
    : `. The next attempt waits until its pod ${pod.name} has ended. If that hangs: kubectl delete pod -n ${pod.namespace} ${pod.name}`;
  return { reason: "JobLost", message: `${deleted(node, job)}${rest}` };
}

export function lostTooOften(node: string, job: string, retries: number): Condition {
  const message = `${deleted(node, job)}, and strategy.retries (${retries}) is used up. Find out what deletes it.`;
  return { reason: "JobLost", message };
}

export function jobLostWarning(node: string, job: string, reachedVersion?: string): string {
  const outcome = reachedVersion ? `but the node reports ${reachedVersion}` : "and was tried again";
  return `${deleted(node, job)} (JobLost), ${outcome}.`;
}

export function relaunchForbidden(node: string, cause: Condition, forGood: boolean): Condition {
  const message = `The upgrade Job of node ${node} is gone without a result, and no new one may start: ${cause.message}`;
  return { reason: forGood ? "JobLost" : cause.reason, message };
}

export function relaunchWaits(node: string, cause: { down: Condition } | { ahead: string }): Condition {
  const lost = `The upgrade Job of node ${node} is gone without a result, and the next has to wait.`;
  if ("down" in cause) return { reason: "NodeNotReady", message: `${lost} ${cause.down.message}` };
  return { reason: "JobLost", message: `${lost} The cluster has fewer servers now, so ${cause.ahead} finishes first.` };
}
