import * as z from "zod";
import type { Outcome } from "../shared/model/actions.ts";
import { JOB_NODE_ANNOTATION, type JobManifest } from "../shared/model/job-manifest.ts";
import { CONTROLLER_LABEL, CONTROLLER_NAME, NODE_LABEL } from "../shared/model/labels.ts";
import type { JobView, Refusal } from "../shared/model/observations.ts";
import { hasFinished } from "../shared/model/workload.ts";
import { MINUTE, SECOND } from "../shared/time/clock.ts";
import { jobRefusal, podRefusal, templateOf } from "./admission.ts";
import { runPod, takeScript } from "./job-pods.ts";
import {
  type Actor,
  aboutJob,
  DONE,
  isSchedulable,
  type Job,
  type JobPod,
  type Pod,
  refused,
  STALE,
} from "./objects.ts";
import { deletePod } from "./pods.ts";
import type { World } from "./world.ts";

const MAX_BACKOFF_MS = 10 * MINUTE;

const VERDICTS = {
  complete: { succeeded: true, reason: "CompletionsReached", message: "Reached expected number of succeeded pods" },
  spent: { succeeded: false, reason: "BackoffLimitExceeded", message: "Job has reached the specified backoff limit" },
  fatal: {
    succeeded: false,
    reason: "PodFailurePolicy",
    message: "Container failed with exit code matching FailJob rule",
  },
  overdue: { succeeded: false, reason: "DeadlineExceeded", message: "Job was active longer than specified deadline" },
} satisfies Record<string, JobView["verdict"]>;

/** The only kind of rule that fleetroll writes. */
const failJobSchema = z.object({
  action: z.literal("FailJob"),
  onExitCodes: z.object({ operator: z.literal("In"), values: z.array(z.number()) }),
});
const failurePolicySchema = z.object({ rules: z.array(failJobSchema) }).optional();

export function createJob(world: World, manifest: JobManifest): Outcome {
  const { metadata, spec } = manifest;
  const refusal = jobRefusal(world, manifest);
  if (refusal) return refused(refusal);
  if (world.jobs.get(metadata)) return STALE;

  const job: Job = {
    namespace: metadata.namespace,
    name: metadata.name,
    uid: world.newUid(),
    node: metadata.annotations[JOB_NODE_ANNOTATION] ?? metadata.labels[NODE_LABEL] ?? "",
    own: metadata.labels[CONTROLLER_LABEL] === CONTROLLER_NAME,
    template: templateOf(manifest),
    backoffLimit: spec.backoffLimit,
    fatalExitCodes:
      failurePolicySchema.parse(spec.podFailurePolicy)?.rules.flatMap((rule) => rule.onExitCodes.values) ?? [],
    ttlSeconds: typeof spec.ttlSecondsAfterFinished === "number" ? spec.ttlSecondsAfterFinished : undefined,
    pods: [],
    failedPods: 0,
  };
  world.jobs.add(job);
  if (world.history) world.record({ type: "jobCreated", manifest: structuredClone(manifest), ...aboutJob(job) });
  world.changed();
  world.timeline.after(0, () => makePodWhenAdmitted(world, job));
  if (spec.activeDeadlineSeconds !== undefined) {
    job.cancelTimer = world.timeline.after(spec.activeDeadlineSeconds * SECOND, () => passDeadline(world, job));
  }
  return DONE;
}

/** A Job whose pod is refused neither runs nor fails: only an event says so. */
function makePodWhenAdmitted(world: World, job: Job): void {
  const over = (): boolean => Boolean(job.deleted || job.overdue);
  const refusal = (): Refusal | undefined =>
    podRefusal(world, { namespace: job.namespace, name: `${job.name}-` }, job.template);
  const first = refusal();
  if (first) world.warn(job, "FailedCreate", `Error creating: ${first.message}`);
  const admitted = (): boolean => refusal() === undefined;
  world.whenUnless(over, admitted, () => makePod(world, job));
}

function makePod(world: World, job: Job): void {
  const pod: JobPod = {
    namespace: job.namespace,
    name: `${job.name.slice(0, 57)}-${world.nextSerial().toString(36).padStart(5, "0")}`,
    uid: world.newUid(),
    node: job.template.step === "hook" ? ([...world.nodes.values()].find(isSchedulable)?.name ?? "") : job.node,
    bound: false,
    labels: job.template.labels,
    phase: "Pending",
    controller: { apiVersion: "batch/v1", kind: "Job", name: job.name },
    hasEmptyDir: false,
    createdAt: world.timestamp(),
    run: { job, script: takeScript(world, job), started: false },
  };
  job.pods.push(pod);
  job.unsettled = true;
  world.pods.add(pod);
  world.changed();
  runPod(world, pod);
}

export function noticeEnd(world: World, job: Job, pod: Pod): void {
  const { verdictMs, backoffMs } = world.timings;
  world.timeline.after(verdictMs, () => {
    if (job.deleted) return;
    job.unsettled = false;
    if (pod.phase === "Failed") job.failedPods++;
    world.changed();
    if (job.overdue) conclude(world, job, VERDICTS.overdue);
    else if (pod.phase === "Succeeded") conclude(world, job, VERDICTS.complete);
    else if (job.fatalExitCodes.includes(pod.run?.exitCode ?? 0)) conclude(world, job, VERDICTS.fatal);
    else if (job.failedPods > job.backoffLimit) conclude(world, job, VERDICTS.spent);
    else {
      const wait = Math.min(backoffMs * 2 ** (job.failedPods - 1), MAX_BACKOFF_MS);
      world.timeline.after(wait - verdictMs, () => makePodWhenAdmitted(world, job));
    }
  });
}

/** The verdict waits until the pod has stopped, which on a dead node it never does. */
function passDeadline(world: World, job: Job): void {
  job.overdue = true;
  for (const pod of job.pods) if (!hasFinished(pod)) deletePod(world, pod);
  if (!job.unsettled) conclude(world, job, VERDICTS.overdue);
  world.recheck();
}

function conclude(world: World, job: Job, verdict: NonNullable<JobView["verdict"]>): void {
  if (!verdict.succeeded) world.warn(job, verdict.reason, verdict.message);
  job.verdict = verdict;
  job.finishedAt = world.timeline.now();
  job.cancelTimer?.();
  setTtl(world, job, job.ttlSeconds);
}

export function setTtl(world: World, job: Job, ttlSeconds: number | undefined): void {
  job.ttlSeconds = ttlSeconds;
  world.changed();
  if (ttlSeconds === undefined || job.finishedAt === undefined) return;
  job.cancelTimer?.();
  const left = job.finishedAt + ttlSeconds * SECOND - world.timeline.now();
  job.cancelTimer = world.timeline.after(left, () => deleteJob(world, job, "ttl"));
}

/** The Job is gone at once; a pod that still runs takes a while. */
export function deleteJob(world: World, job: Job, by: Actor | "ttl"): void {
  job.deleted = true;
  job.cancelTimer?.();
  world.jobs.remove(job);
  world.record({ type: "jobDeleted", by, ...aboutJob(job) });
  for (const pod of job.pods) deletePod(world, pod);
  world.changed();
  world.recheck();
}
