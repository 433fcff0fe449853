import type { Action } from "../../model/actions.ts";
import type { Answer, JobPodView, JobView, NodeView } from "../../model/observations.ts";
import type { Condition } from "../../model/reasons.ts";
import { isControlPlanePart } from "../../model/recipe.ts";
import type { ActiveTask, JobRecord } from "../../model/records/node-task.ts";
import { compareToTarget } from "../../model/version.ts";
import { hasFinished } from "../../model/workload.ts";
import { secretUrlsOf } from "../../secrets/urls.ts";
import { remaskLog, valuesInUrls } from "../../secrets/values.ts";
import { excerpt } from "../../text/wording.ts";
import { SECOND } from "../../time/clock.ts";
import type { ClusterReader } from "../cluster-reader.ts";
import { imagePullFailed, podNotStarting } from "../conditions/job.ts";
import { apiServerVersion, readComponents } from "../control-plane.ts";
import { STARTING_REASONS } from "../health/workloads.ts";
import { containerFor, imageFor } from "../jobs/plan-pod.ts";
import { secretsUsedBy } from "../jobs/plan-steps.ts";
import { type NodeContext, progressOf } from "./context.ts";

// What a node's Jobs and their pods show: whether the container has run, and why a pod does not start.

export type NodeJobs = Answer<"jobs">;

/** For a step whose Job is known to have existed. */
export interface JobContext extends NodeContext {
  record: JobRecord;
  pods: JobPodView[];
}

const IMAGE_ERROR = /^(ErrImage|ImagePull|InvalidImageName|ImageInspectError|RegistryUnavailable)/;
const NO_POD_MS = 3 * SECOND;
const SLOW_START_MS = 30 * SECOND;

export function isUnfinishedPod(pod: JobPodView): boolean {
  return !hasFinished(pod);
}

export function isRunning(pod: JobPodView): boolean {
  return pod.started && !hasFinished(pod);
}

export function isUnstarted(pod: JobPodView): boolean {
  return !pod.started && !hasFinished(pod);
}

/** Something other than a slow start keeps its container from running. */
export function isStuck({ started, waiting }: JobPodView): boolean {
  return !started && Boolean(waiting?.reason) && !STARTING_REASONS.includes(waiting?.reason ?? "");
}

/** A pod that has disappeared may have started since it was last seen, however long it was stuck before. */
export function mayHaveRun(record: JobRecord | undefined, job: JobView | undefined, pods: JobPodView[]): boolean {
  const rejectedPods = pods.filter(({ rejected }) => rejected !== undefined).length;
  // Pods that went with a Job deleted by fleetroll do not count: it read them just before.
  const vanished = pods.length < (record?.podsSeen ?? 0) && (job !== undefined || !record?.takenBack);
  return pods.some(({ started }) => started) || (job?.failedPods ?? 0) > rejectedPods || vanished;
}

/** The node's version shows that its upgrade Job ran, even if the Job was deleted before fleetroll saw it. */
export async function tookEffect(reader: ClusterReader, task: ActiveTask, node: NodeView): Promise<boolean> {
  const { run, version } = task;
  if (run.job?.step !== "upgrade") return false;
  if (run.kubernetes) return progressOf(task, node) === "same";
  if (run.os) return run.bootId !== undefined && node.bootId !== run.bootId;
  if (!isControlPlanePart(run.part)) return false;
  return compareToTarget(apiServerVersion(node, await readComponents(reader, [node])), version) === "same";
}

/** Whether the kubelet rejected the newest pod. */
export function findRejection(pods: JobPodView[]): Condition | undefined {
  const pod = pods.toSorted((a, b) => a.createdAt - b.createdAt).at(-1);
  return pod?.rejected === undefined
    ? undefined
    : podNotStarting({ kind: "rejected", object: pod, detail: pod.rejected });
}

/** Why a Job has no running pod, once that has lasted longer than usual. */
export async function explainStuckJob(context: JobContext, job: JobView): Promise<Condition | undefined> {
  const { reader, task, plan, record, pods, now } = context;
  const ageMs = now - record.at;
  const pod = pods.find(isUnfinishedPod);
  if (!pod) {
    if (ageMs < NO_POD_MS) return undefined;
    const event = await reader.read({ kind: "warning", namespace: job.namespace, uid: job.uid });
    if (event?.reason === "FailedCreate")
      return podNotStarting({ kind: "notCreated", object: job, detail: event.message });
    const neverHadPod = pods.length === 0 && job.failedPods === 0;
    return neverHadPod && ageMs >= SLOW_START_MS ? podNotStarting({ kind: "noPod", object: job }) : undefined;
  }
  if (pod.started) return undefined;

  const { reason = "", message = "" } = pod.waiting ?? {};
  const detail = message || reason;
  if (IMAGE_ERROR.test(reason)) {
    const container = plan && containerFor(plan, record.step, task.run.rollback && task.run.saved);
    return imagePullFailed(task, container ? imageFor(container, task.version) : `of Job ${job.name}`, detail);
  }
  if (isStuck(pod))
    return podNotStarting({ kind: reason === "Unschedulable" ? "unschedulable" : "cannotStart", object: pod, detail });
  if (ageMs < SLOW_START_MS) return undefined;
  const event = await reader.read({ kind: "warning", namespace: pod.namespace, uid: pod.uid });
  return event ? podNotStarting({ kind: "cannotStart", object: pod, detail: event.message }) : undefined;
}

export function findLastStarted(pods: JobPodView[]): JobPodView | undefined {
  return pods.toSorted((a, b) => a.createdAt - b.createdAt).findLast(({ started }) => started);
}

/** The end of the last pod's log, with the Plan's secrets masked. Without the Plan nothing can be masked, or read. */
export function readJobLog(context: JobContext): Promise<string[]> {
  return readPodLog(context, findLastStarted(context.pods));
}

export async function readPodLog({ reader, plan }: NodeContext, pod: JobPodView | undefined): Promise<string[]> {
  if (!pod || !plan) return [];
  const mask = secretsUsedBy(plan).map(({ name }) => name);
  const lines = await reader.read({ kind: "logs", namespace: pod.namespace, pod: pod.name, mask });
  const urls = secretUrlsOf(plan).map(({ url }) => url);
  return remaskLog(lines, valuesInUrls(urls.join(" ")));
}

/** The snapshot script's last line says where it saved the snapshot. Undefined if the pod is gone or unreadable. */
export async function readSnapshotPath({ reader, pods }: JobContext): Promise<string | undefined> {
  const pod = pods.find(({ phase, exitCode }) => phase === "Succeeded" || exitCode === 0);
  const lines = pod ? await reader.read({ kind: "logs", namespace: pod.namespace, pod: pod.name, mask: [] }) : [];
  const path = lines.map((line) => /^snapshot: (\S.*)$/.exec(line)?.[1]).findLast((found) => found !== undefined);
  return path && excerpt(path, 300);
}

export function deleteJob({ namespace, name, uid }: JobView): Action {
  return { kind: "deleteJob", namespace, name, uid };
}

/** Sets the TTL of Jobs that have ended. Call it only once their results are recorded. */
export function expireEndedJobs({ jobs, pods }: NodeJobs, { run }: ActiveTask): Action[] {
  if (run.refusal?.action === "expireJob") return [];
  const hasEnded = (job: JobView): boolean =>
    job.verdict !== undefined || pods.some((pod) => pod.job === job.name && pod.phase === "Succeeded");
  return jobs
    .filter((job) => !job.hasTtl && !job.deleting && hasEnded(job))
    .map(({ namespace, name, uid }) => ({ kind: "expireJob", namespace, name, uid, ttlSeconds: run.ttlSeconds }));
}
