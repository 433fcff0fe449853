import type { Action } from "../../model/actions.ts";
import type { Answer, JobPodView, JobView, NodeView } from "../../model/observations.ts";
import type { Condition } from "../../model/reasons.ts";
import type { ActiveTask, Run } from "../../model/records/node-task.ts";
import { standing } from "../../model/version.ts";
import { excerpt } from "../../text/wording.ts";
import { SECOND } from "../../time/clock.ts";
import type { ClusterReader } from "../cluster-reader.ts";
import { apiServerVersion, componentsOf } from "../control-plane.ts";

export type NodeJobs = Answer<"jobs">;

const IMAGE_TROUBLE = /^(ErrImage|ImagePull|InvalidImageName|ImageInspectError|RegistryUnavailable)/;
const ON_ITS_WAY = ["ContainerCreating", "PodInitializing"];
const NO_POD_MS = 3 * SECOND;
const SLOW_START_MS = 30 * SECOND;

export function isLive(pod: JobPodView): boolean {
  return pod.phase !== "Succeeded" && pod.phase !== "Failed";
}

export function isUnstarted(pod: JobPodView): boolean {
  return isLive(pod) && !pod.started;
}

/** Something other than a slow start keeps its container from running. */
export function waitsForMoreThanTime({ started, waiting }: JobPodView): boolean {
  return !started && Boolean(waiting?.reason) && !ON_ITS_WAY.includes(waiting?.reason ?? "");
}

/** A pod that has gone may have started since it was last seen, however long it had been stuck by then. */
export function mayHaveRun(record: Run["job"], job: JobView | undefined, pods: JobPodView[]): boolean {
  const turnedAway = pods.filter(({ rejected }) => rejected !== undefined).length;
  // fleetroll deletes a Job only just after a look at its pods.
  const vanished = pods.length < (record?.podsSeen ?? 0) && (job !== undefined || !record?.takenBack);
  return pods.some(({ started }) => started) || (job?.failedPods ?? 0) > turnedAway || vanished;
}

/** The node shows that its upgrade Job ran, even if that Job was deleted before anybody saw it. */
export async function tookEffect(
  reader: ClusterReader,
  { run, version }: ActiveTask,
  node: NodeView,
): Promise<boolean> {
  if (run.job?.step !== "upgrade") return false;
  if (run.kubernetes) return standing(node.kubeletVersion, version) === "same";
  if (run.part !== "apply" && run.part !== "control-plane") return false;
  return standing(apiServerVersion(node, await componentsOf(reader, [node])), version) === "same";
}

/** The kubelet's words, if it refused the newest pod. */
export function whyTurnedAway(pods: JobPodView[]): Condition | undefined {
  const pod = pods.toSorted((a, b) => a.createdAt - b.createdAt).at(-1);
  if (pod?.rejected === undefined) return undefined;
  return {
    reason: "PodNotStarting",
    message: `The kubelet turned pod ${pod.namespace}/${pod.name} away: ${excerpt(pod.rejected)}.`,
  };
}

/** The name of a Job that could still run something on the node. */
export function liveJobAmong({ jobs, pods }: NodeJobs): string | undefined {
  return jobs.find((job) => !job.verdict && !job.deleting)?.name ?? pods.find(isLive)?.job;
}

/** Sets the TTL of Jobs that have ended. Only for when their results are recorded. */
export function expiries({ jobs, pods }: NodeJobs, { run }: ActiveTask): Action[] {
  if (run.refusal?.action === "expireJob") return [];
  const ended = (job: JobView): boolean =>
    job.verdict !== undefined || pods.some((pod) => pod.job === job.name && pod.phase === "Succeeded");
  return jobs
    .filter((job) => !job.hasTtl && !job.deleting && ended(job))
    .map(({ namespace, name, uid }) => ({ kind: "expireJob", namespace, name, uid, ttlSeconds: run.ttlSeconds }));
}

/** Why a Job has no running pod, once that is more than the usual moment. */
export async function whyStuck(
  reader: ClusterReader,
  job: JobView,
  pods: JobPodView[],
  image: string,
  ageMs: number,
): Promise<Condition | undefined> {
  const pod = pods.find(isLive);
  if (!pod) {
    if (ageMs < NO_POD_MS) return undefined;
    const event = await reader.read({ kind: "warning", namespace: job.namespace, uid: job.uid });
    const subject = `Job ${job.namespace}/${job.name}`;
    if (event?.reason === "FailedCreate") {
      return { reason: "PodRejected", message: `${subject} cannot make its pod: ${excerpt(event.message)}.` };
    }
    if (pods.length > 0 || job.failedPods > 0 || ageMs < SLOW_START_MS) return undefined;
    return { reason: "PodNotStarting", message: `${subject} has no pod. Check that the controller manager runs.` };
  }
  if (pod.started) return undefined;

  const subject = `Pod ${pod.namespace}/${pod.name}`;
  const { reason = "", message = "" } = pod.waiting ?? {};
  const words = excerpt(message || reason);
  if (IMAGE_TROUBLE.test(reason)) {
    return {
      reason: "ImagePull",
      message: `The image ${image} cannot be pulled: ${words}. It goes on once the node can pull that image.`,
    };
  }
  if (reason === "Unschedulable") return { reason, message: `${subject} cannot be scheduled: ${words}.` };
  if (reason && !ON_ITS_WAY.includes(reason)) {
    return { reason: "PodNotStarting", message: `${subject} cannot start: ${words}.` };
  }
  if (ageMs < SLOW_START_MS) return undefined;
  const event = await reader.read({ kind: "warning", namespace: pod.namespace, uid: pod.uid });
  return event
    ? { reason: "PodNotStarting", message: `${subject} cannot start: ${excerpt(event.message)}.` }
    : undefined;
}
