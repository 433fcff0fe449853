import type { JobStep } from "../../model/job-manifest.ts";
import type { JobView } from "../../model/observations.ts";
import type { Plan } from "../../model/plan.ts";
import type { Condition } from "../../model/reasons.ts";
import { isChore } from "../../model/recipe.ts";
import type { NodeTask } from "../../model/records/node-task.ts";
import { standing } from "../../model/version.ts";
import { count } from "../../text/wording.ts";
import { SECOND } from "../../time/clock.ts";
import { onlyPullsImage } from "../jobs/plan-job.ts";
import { imageFor } from "../jobs/plan-pod.ts";
import { retriesOf, verifyTimeoutMs } from "../strategy.ts";
import { earliest } from "../timing.ts";
import { wasEdited } from "./edits.ts";
import { deleteClosedJob, insteadOfVerdict } from "./helper-pods.ts";
import { givingUpAt, type JobContext, lastLines, stuckToTheEnd, whenFailed, whenLost } from "./job-endings.ts";
import { isLive, isUnstarted, mayHaveRun, whyStuck, whyTurnedAway } from "./job-state.ts";
import { jobNameOf, jobOf, jobRunning, launchJob } from "./launch-job.ts";
import { snapshotMadeBy } from "./snapshot-place.ts";
import {
  blockedBy,
  doing,
  fail,
  giveBack,
  type NodeContext,
  type StepResult,
  soon,
  toStep,
  withRun,
} from "./step-result.ts";
import { deadlineField, installedBy, stepAfter } from "./steps.ts";

/** A younger Job is about to start, and taking it back could cut its container off. */
const ABOUT_TO_START_MS = 10 * SECOND;
const LAST_LOOK_MS = 5 * SECOND;

/** A stuck Job is taken back this long before its deadline, while its pod is still there to show that it never ran. */
function marginOf(deadlineMs: number): number {
  return Math.min(LAST_LOOK_MS, Math.max(1.5 * SECOND, deadlineMs / 4));
}

/** An edit to what the pod is made of is the cure for a pod that cannot start, so such a node begins again. */
function podWasEdited(turn: NodeContext): boolean {
  const podOf = ({ spec }: Plan): unknown => [
    spec.upgrade,
    spec.prepare,
    spec.imagePullSecrets,
    spec.priorityClassName,
  ];
  return wasEdited(turn, podOf);
}

/** The user has never written this image's name, so they are told what it is made of. */
function withRecipeAdvice({ part, version }: NodeTask, why: Condition | undefined): Condition | undefined {
  if (!part || why?.reason !== "ImagePull") return why;
  const check = part === "image" || part === "node" ? `that ${version} exists` : "kubernetes.image";
  return {
    ...why,
    message: why.message.replace(" It goes on", ` Check ${check}, and kubernetes.registry. It goes on`),
  };
}

async function obstacleOf(turn: JobContext, job: JobView, leftMs: number): Promise<Condition | undefined> {
  const { task, record, pods, plan, node, work, now } = turn;
  // The deadline has taken its pod, which says nothing of whether that could start.
  const podless = !pods.some(isLive);
  if (podless && leftMs <= 0 && record.podsSeen) return undefined;
  const rejection = podless ? whyTurnedAway(pods) : undefined;
  if (rejection) return rejection;
  const container = record.step === "prepare" ? plan?.spec.prepare : plan?.spec.upgrade;
  const image = container ? imageFor(container, task.version) : `of Job ${job.name}`;
  const stuck = withRecipeAdvice(task, await whyStuck(turn.reader, job, pods, image, now - record.at));
  // The deadline is about to take the pod, and with it the proof that it never ran.
  const unstarted =
    leftMs <= LAST_LOOK_MS && node.ready && now - record.at >= SECOND ? pods.find(isUnstarted) : undefined;
  if (!stuck && unstarted) {
    const message = `Pod ${unstarted.namespace}/${unstarted.name} has not started. Look at the kubelet of node ${node.name}, or raise ${deadlineField(task.run)} for a slow image.`;
    return { reason: "PodNotStarting", message };
  }
  const hadPod = Boolean(record.podsSeen) || (task.run.touched && task.run.attempt === 1);
  // The Job controller counts from a whole second, and by its own clock, so its deadline may come before ours.
  if (podless && stuck?.reason === "PodNotStarting" && (hadPod || leftMs <= LAST_LOOK_MS))
    return hadPod ? undefined : record.stuck;
  if (stuck?.reason !== "PodRejected" || !hadPod || !plan) return stuck;
  // The event may be from before the pod that the Job did make.
  const again = jobOf(task, plan, node, record.step, retriesOf(work.upgrade.resource.spec));
  return (await turn.reader.read({ kind: "dryRun", job: again })) ? stuck : undefined;
}

/** A restart takes a node down for a while, and that is an obstacle only once it lasts. */
function progressOf({ task, record, pods, node, work, now }: JobContext, requeueAt: number | undefined): StepResult {
  const { reason, message } = jobRunning(task, record.name, record.step);
  const failed = record.failedPods > 0 ? ` So far ${count(record.failedPods, "pod")} failed.` : "";
  const slow = now - record.at >= ABOUT_TO_START_MS && pods.some(isUnstarted) ? " Its pod has yet to start." : "";
  if (node.ready) return doing(task, { reason, message: `${message}${failed}${slow}` }, { requeueAt });
  const down = `Node ${node.name} is NotReady, so Job ${record.name} has no result yet.${failed}`;
  return now - record.at < verifyTimeoutMs(work.upgrade.resource.spec, installedBy(task))
    ? doing(task, { reason, message: down }, { requeueAt })
    : blockedBy(task, { reason: "NodeNotReady", message: `${down} Bring it back, or delete it.` }, { requeueAt });
}

async function whileRunning(turn: JobContext, job: JobView): Promise<StepResult> {
  const { record, pods, node, gate, now } = turn;
  const deadline = turn.task.run.deadlineMs === undefined ? undefined : record.at + turn.task.run.deadlineMs;
  const stuck = await obstacleOf(turn, job, (deadline ?? Number.POSITIVE_INFINITY) - now);
  // At its deadline a Job loses its pod before it gets its verdict, and the reason must outlast that.
  const remembered = stuck ?? (pods.some((pod) => isLive(pod) || pod.started) ? undefined : record.stuck);
  // The pod's log goes with it.
  const cutOffAt = deadline === undefined ? undefined : deadline - LAST_LOOK_MS;
  const cutOff = cutOffAt !== undefined && now >= cutOffAt && pods.some((pod) => pod.started && isLive(pod));
  const lines = cutOff ? await lastLines(turn) : [];
  const logs = lines.length > 0 ? lines : turn.task.logs;
  const task = withRun({ ...turn.task, logs }, { job: { ...record, stuck: remembered } });

  if (!task.run.touched) {
    const mayTakeBack = record.step !== "upgrade" || stuck !== undefined || now - record.at >= ABOUT_TO_START_MS;
    if (gate.kind === "closed" && mayTakeBack) return giveBack(task, gate.why, now);
    if (mayTakeBack && task.run.kubernetes && standing(node.kubeletVersion, task.version) === "newer") {
      const message = `Node ${node.name} has come to run ${node.kubeletVersion} by other means.`;
      return giveBack(task, { reason: "AlreadyNewer", message }, now);
    }
    if (stuck && podWasEdited(turn)) return giveBack(task, stuck, now);
  }
  const takeBackAt = deadline === undefined ? undefined : deadline - marginOf(deadline - record.at);
  if (stuck && now >= (takeBackAt ?? Number.POSITIVE_INFINITY)) return stuckToTheEnd({ ...turn, task }, stuck);
  if (now >= (givingUpAt(turn) ?? Number.POSITIVE_INFINITY)) {
    const overdue = `Job ${job.namespace}/${job.name} has no result, long past its deadline`;
    const why: Condition = node.ready
      ? { reason: "JobFailed", message: `${overdue}, on node ${node.name}.` }
      : {
          reason: "NodeNotReady",
          message: `Node ${node.name} is NotReady, and ${overdue}. If it only needs longer to come back, raise ${deadlineField(task.run)}.`,
        };
    return fail(task, why, now);
  }
  const requeueAt = earliest(
    soon(turn),
    ...[cutOffAt, takeBackAt, deadline].filter((at) => at !== undefined && at > now),
  );
  if (remembered) return blockedBy(task, remembered, { requeueAt });
  return progressOf({ ...turn, task }, requeueAt);
}

/** A pod that has succeeded settles its Job. Failure is the Job's verdict alone, since a restart may kill a pod. */
export async function runJob(turn: NodeContext, step: JobStep): Promise<StepResult> {
  const { node, now, work } = turn;
  const name = jobNameOf(turn.task, step);
  const known = turn.task.run.job;
  let seen = await turn.reader.read({ kind: "jobs", node: node.name });
  if (known?.confirmed && !seen.jobs.some((job) => job.name === name && !job.deleting)) {
    seen = await turn.reader.read({ kind: "jobs", node: node.name, fresh: true });
  }
  const job = seen.jobs.find((each) => each.name === name);
  const pods = seen.pods.filter((pod) => pod.job === name);
  if (!job && pods.length === 0 && !known?.confirmed) return await launchJob(turn, step, seen);

  const ran = mayHaveRun(known, job, pods);
  const failedPods = job?.failedPods ?? known?.failedPods ?? 0;
  const podsSeen = Math.max(known?.podsSeen ?? 0, pods.length);
  const inspecting = step === "pull" && known?.inspects;
  const runningSince =
    inspecting && pods.some((pod) => pod.started && isLive(pod)) ? (known.runningSince ?? now) : undefined;
  const record = { name, step, at: now, ...known, confirmed: true, failedPods, podsSeen, runningSince };
  // A reboot that has killed an earlier pod is not the one that the last pod may ask for.
  const bootId = (failedPods > 0 ? undefined : turn.task.run.bootId) ?? node.bootId;
  const task = withRun(turn.task, {
    job: record,
    ...(inspecting && (job?.verdict?.succeeded || pods.some(({ exitCode }) => exitCode === 0)) && { inspected: true }),
    ...(step === "upgrade" && { bootId, touched: turn.task.run.touched || ran }),
  });

  const jobTurn: JobContext = { ...turn, task, record, pods };
  if (job && !job.deleting) {
    const instead = record.closed ? deleteClosedJob(jobTurn, job) : await insteadOfVerdict(jobTurn, job);
    if (instead) return instead;
  }

  const pulled =
    onlyPullsImage(step, task.run.part) && !inspecting && pods.some((pod) => pod.started || pod.exitCode !== undefined);
  if (record.closed || pulled || job?.verdict?.succeeded || pods.some((pod) => pod.phase === "Succeeded")) {
    const done =
      step === "upgrade"
        ? withRun(task, { touched: true, succeededAt: pods.find((pod) => pod.succeededAt)?.succeededAt })
        : task;
    if (step === "snapshot" && !record.closed) {
      return toStep({ ...task, snapshot: await snapshotMadeBy(turn.reader, pods) }, "verify", now);
    }
    return toStep(
      done,
      isChore(task.run.part) ? "verify" : stepAfter(step, turn.plan, work.upgrade.resource.spec),
      now,
    );
  }
  if (job?.verdict) return await whenFailed(jobTurn, job);
  return !job || job.deleting ? whenLost(jobTurn) : await whileRunning(jobTurn, job);
}
