import type { JobStep } from "../../model/job-manifest.ts";
import type { JobPodView, JobView } from "../../model/observations.ts";
import type { Condition } from "../../model/reasons.ts";
import type { ActiveTask, JobRecord } from "../../model/records/node-task.ts";
import { MINUTE, SECOND } from "../../time/clock.ts";
import type { PodOutput } from "../conditions/job.ts";
import * as conditions from "../conditions/job.ts";
import { uncordonedByOther, upgradedElsewhere } from "../conditions/node.ts";
import { EXIT } from "../jobs/node-scripts.ts";
import { onlyPullsImage } from "../jobs/plan-job.ts";
import { retriesOf, verifyTimeoutMs } from "../strategy.ts";
import {
  changesNode,
  cordons,
  installedBy,
  type NodeContext,
  nextPoll,
  progressOf,
  wasEdited,
  withGrace,
  withRun,
  withWarning,
} from "./context.ts";
import { checkCanContinue } from "./hazards.ts";
import {
  deleteJob,
  explainStuckJob,
  findLastStarted,
  findRejection,
  isRunning,
  isUnfinishedPod,
  isUnstarted,
  type JobContext,
  mayHaveRun,
  readJobLog,
  readSnapshotPath,
} from "./job-state.ts";
import { buildStepJob, launchJob, refusedBeforeUpgrade, stepJobName } from "./launch-job.ts";
import { hasSomethingToSay, recordPrepare } from "./prepare.ts";
import { again, backToPending, blocked, done, failed, type StepResult, waiting } from "./results.ts";
import { askNode, failAsReverted, hasReverted, timeToRevertMs, withRevertOutlook } from "./revert.ts";

// A step that is a Job: launch it, follow it, and handle each way in which it can end.

/** A younger Job is probably about to start, and deleting it could cut its container off. */
const ABOUT_TO_START_MS = 10 * SECOND;
/** The deadline deletes a Job's pod and log, so they are read for the last time this long before. */
const LAST_READ_MS = 5 * SECOND;
/** An upgrade that is running seldom ends sooner. */
const RUNNING_POLL_MS = 5 * SECOND;
const PULL_WAIT_MS = 30 * SECOND;
/** A kubelet reports a pod's end a moment after its container's. A failure gets longer, since the Job would retry it. */
const SIDECAR_MS = { succeeded: 10 * SECOND, failed: MINUTE };

/** A succeeded pod ends the step. Only the Job's own result fails it, since a node's restart may kill a pod. */
export async function runJob(start: NodeContext, step: JobStep): Promise<StepResult> {
  const { reader, node } = start;
  const name = stepJobName(start.task, step);
  const confirmed = start.task.run.job?.confirmed;
  let seen = await reader.read({ kind: "jobs", node: node.name });
  if (confirmed && !seen.jobs.some((job) => job.name === name && !job.deleting))
    seen = await reader.read({ kind: "jobs", node: node.name, fresh: true });
  const job = seen.jobs.find((each) => each.name === name);
  const pods = seen.pods.filter((pod) => pod.job === name);
  if (!job && pods.length === 0 && !confirmed) return await launchJob(start, step, seen);

  const context = recordJob(start, { name, step }, job, pods);
  const { task, record } = context;
  if (job && !job.deleting) {
    if (record.closed) return waiting(task, conditions.deletingJob(node.name, name), { actions: [deleteJob(job)] });
    if (hasSomethingToSay(context)) return closeJob(await recordResult(context), record);
    const result = (await handleSidecar(context, job)) ?? (await skipStuckPull(context, job));
    if (result) return result;
  }
  const pulled = isPlainPull(context) && pods.some((pod) => pod.started || pod.exitCode !== undefined);
  if (record.closed || pulled || job?.verdict?.succeeded || pods.some((pod) => pod.phase === "Succeeded")) {
    const ended = record.closed ? task : await recordResult(context);
    const succeededAt = pods.find((pod) => pod.succeededAt)?.succeededAt;
    return done(changesNode(task.run, step) ? withRun(ended, { touched: true, succeededAt }) : ended);
  }
  if (job?.verdict) return await handleFailedJob(context, job);
  return !job || job.deleting ? handleLostJob(context) : await awaitJob(context, job);
}

/** What a Job that is done has to tell. It is read before the Job may be deleted. */
async function recordResult(context: JobContext): Promise<ActiveTask> {
  const { task, record } = context;
  if (record.step === "snapshot") return { ...task, snapshot: await readSnapshotPath(context) };
  return record.step === "prepare" ? await recordPrepare(context) : task;
}

/** A stuck upgrade pod may start at any moment, so its Job is deleted as soon as starting would be unsafe. */
export async function runUpgradeJob(context: NodeContext): Promise<StepResult> {
  const { node, plan } = context;
  const result = await runJob(context, "upgrade");
  const { task } = result;
  // A NotReady node's last report of its pod may be out of date.
  if (result.kind !== "waiting" || task.run.touched || !task.run.job?.stuck || !node.ready) return result;
  if (plan && cordons(plan) && !node.unschedulable) return backToPending(task, uncordonedByOther(node.name));
  return (await checkCanContinue({ ...context, task })) ?? result;
}

/** Copies what the Job and its pods show into the task, since they may be gone by the next reconcile. */
function recordJob(
  context: NodeContext,
  { name, step }: Pick<JobRecord, "name" | "step">,
  job: JobView | undefined,
  pods: JobPodView[],
): JobContext {
  const { node, now } = context;
  const { run } = context.task;
  const { job: known, touched, bootId } = run;
  const failedPods = job?.failedPods ?? known?.failedPods ?? 0;
  const podsSeen = Math.max(known?.podsSeen ?? 0, pods.length);
  const inspecting = step === "pull" && known?.inspects;
  const runningSince = inspecting && pods.some(isRunning) ? (known.runningSince ?? now) : undefined;
  const record = { name, step, at: now, ...known, confirmed: true, failedPods, podsSeen, runningSince };
  const task = withRun(context.task, {
    job: record,
    ...(inspecting && (job?.verdict?.succeeded || pods.some(({ exitCode }) => exitCode === 0)) && { inspected: true }),
    // A reboot that killed an earlier pod is not the one that the last pod may ask for. Our own script reboots once.
    ...(step === "upgrade" && { bootId: (failedPods > 0 && !run.os ? undefined : bootId) ?? node.bootId }),
    ...(changesNode(run, step) && { touched: touched || mayHaveRun(known, job, pods) }),
  });
  return { ...context, task, record, pods };
}

function isPlainPull({ task, record }: JobContext): boolean {
  return onlyPullsImage(record.step, task.run) && !record.inspects;
}

// A Job that is still running

async function awaitJob(context: JobContext, job: JobView): Promise<StepResult> {
  const { record, pods, node, now } = context;
  const { deadlineMs = Number.POSITIVE_INFINITY } = context.task.run;
  const deadline = record.at + deadlineMs;
  const stuck = await findObstacle(context, job, deadline - now);
  // At its deadline a Job loses its pod before it gets its result, so the last known obstacle is kept.
  const lastStuck = stuck ?? (pods.some((pod) => isUnfinishedPod(pod) || pod.started) ? undefined : record.stuck);
  const lines = now >= deadline - LAST_READ_MS && pods.some(isRunning) ? await readJobLog(context) : [];
  const logs = lines.length > 0 ? lines : context.task.logs;
  const task = withRun({ ...context.task, logs }, { job: { ...record, stuck: lastStuck } });

  const cancelled = task.run.touched ? undefined : findReasonToCancel(context, stuck);
  if (cancelled) return backToPending(task, cancelled);
  // A stuck Job is deleted shortly before its deadline, while its pod is still there to prove that it never ran.
  const cancelAt = deadline - Math.min(LAST_READ_MS, Math.max(1.5 * SECOND, deadlineMs / 4));
  if (stuck && now >= cancelAt) return failed(task, conditions.jobStuckPastDeadline(task, stuck));
  if (isLongOverdue(context)) return failed(task, conditions.jobHasNoResult(task, job, node.ready));

  const moments = [deadline - LAST_READ_MS, cancelAt, deadline].filter((at) => at > now);
  const requeueAt = Math.min(nextPoll(context, task.run.touched ? RUNNING_POLL_MS : SECOND), ...moments);
  if (lastStuck) return blocked(task, conditions.jobStuck(lastStuck), { requeueAt });
  const slowToStart = now - record.at >= ABOUT_TO_START_MS && pods.some(isUnstarted);
  if (node.ready) return waiting(task, conditions.jobRunning(task, record, slowToStart), { requeueAt });
  // A restart takes the node down for a while, which is an obstacle only if it lasts.
  const overdue = now - record.at >= timeToComeBackMs(context);
  const condition = conditions.jobOnDownNode(task, record, overdue);
  return overdue
    ? blocked(task, condition, { requeueAt })
    : waiting(task, withRevertOutlook(task, condition), { requeueAt });
}

/** For a Job that has not changed the node yet. */
function findReasonToCancel(context: JobContext, stuck: Condition | undefined): Condition | undefined {
  const { task, record, node, gate, now } = context;
  if (changesNode(task.run, record.step) && !stuck && now - record.at < ABOUT_TO_START_MS) return undefined;
  if (gate.kind === "closed") return gate.why;
  if (task.run.kubernetes && progressOf(task, node) === "newer") return upgradedElsewhere(node);
  // A pod that cannot start is fixed by editing the Plan, so the node starts again with the new one.
  const edited =
    stuck && wasEdited(context, (spec) => [spec.upgrade, spec.prepare, spec.imagePullSecrets, spec.priorityClassName]);
  return edited ? stuck : undefined;
}

/** What keeps the Job's pod from starting. `leftMs` is the time until the Job's deadline. */
async function findObstacle(context: JobContext, job: JobView, leftMs: number): Promise<Condition | undefined> {
  const { reader, task, record, pods, plan, node, upgrade, now } = context;
  const podless = !pods.some(isUnfinishedPod);
  // The deadline has deleted the pod, which does not tell whether it could start.
  if (podless && leftMs <= 0 && record.podsSeen) return undefined;
  const rejection = podless ? findRejection(pods) : undefined;
  if (rejection) return rejection;
  const stuck = await explainStuckJob(context, job);
  // The deadline is about to delete the pod, and with it the proof that it never ran.
  const lastChance = leftMs <= LAST_READ_MS && node.ready && now - record.at >= SECOND;
  const unstarted = lastChance ? pods.find(isUnstarted) : undefined;
  if (!stuck && unstarted) return conditions.podNotStartedInTime(task, unstarted);
  const hadPod = Boolean(record.podsSeen) || (task.run.touched && task.run.attempt === 1);
  // The Job controller counts from a whole second and by its own clock, so its deadline may come before ours.
  if (podless && stuck?.reason === "PodNotStarting" && (hadPod || leftMs <= LAST_READ_MS))
    return hadPod ? undefined : record.stuck;
  if (stuck?.reason !== "PodRejected" || !hadPod || !plan) return stuck;
  // The event may be older than the pod that the Job did create, so a dry run tells whether it still holds.
  const manifest = buildStepJob(task, plan, node, record.step, retriesOf(upgrade.resource.spec));
  return (await reader.read({ kind: "dryRun", job: manifest })) ? stuck : undefined;
}

/** The Job controller should have ended the Job at its deadline, and the node has had time to come back too. */
function isLongOverdue(context: JobContext): boolean {
  const { task, record, now } = context;
  const { deadlineMs = Number.POSITIVE_INFINITY } = task.run;
  return now >= withGrace(context, record.at + deadlineMs + timeToComeBackMs(context));
}

function timeToComeBackMs({ task, upgrade }: JobContext): number {
  const timeoutMs = verifyTimeoutMs(upgrade.resource.spec, installedBy(task));
  return task.run.touched ? timeoutMs + timeToRevertMs(task) : timeoutMs;
}

// A Job that would never end by itself

/** The Job is deleted next, and its step then counts as done. */
function closeJob(task: ActiveTask, record: JobRecord): StepResult {
  return again(withRun(task, { job: { ...record, closed: true } }));
}

function outlivesContainer(pod: JobPodView): boolean {
  return isUnfinishedPod(pod) && pod.exitCode !== undefined;
}

/** An injected sidecar keeps a pod running after its container has exited, so the exit code decides. */
async function handleSidecar(context: JobContext, job: JobView): Promise<StepResult | undefined> {
  const { task, record, pods, node, now } = context;
  const pod = pods.find(outlivesContainer);
  if (!pod || job.verdict || !node.ready) return undefined;
  if (isPlainPull(context)) return closeJob(task, record);
  const exitedAt = record.exited?.pod === pod.uid ? record.exited.at : now;
  const dueAt = exitedAt + (pod.exitCode === 0 ? SIDECAR_MS.succeeded : SIDECAR_MS.failed);
  if (now < dueAt) {
    const exited = withRun(task, { job: { ...record, exited: { pod: pod.uid, at: exitedAt } } });
    return waiting(exited, conditions.podOutlivesContainer(task, pod), {
      requeueAt: Math.min(dueAt, nextPoll(context)),
    });
  }
  if (pod.exitCode === 0) return closeJob(await recordResult(context), record);
  const logs = await readJobLog(context);
  return failed({ ...task, logs }, conditions.podOutlivesContainer(task, pod, toPodOutput(pod, logs)));
}

/** A pull only saves time, so the upgrade goes ahead without one that cannot run. */
async function skipStuckPull(context: JobContext, job: JobView): Promise<StepResult | undefined> {
  const { task, record, node } = context;
  const cause = record.step === "pull" && node.ready ? await findPullObstacle(context, job) : undefined;
  return cause && closeJob(withWarning(task, conditions.pullSkippedWarning(node.name, record, cause)), record);
}

/** An image that cannot be pulled does not count, since the upgrade needs it just as much. */
async function findPullObstacle(context: JobContext, job: JobView): Promise<Condition | undefined> {
  const { record, pods, now } = context;
  if (pods.some(({ started }) => started)) {
    const endless = now - (record.runningSince ?? now) >= PULL_WAIT_MS && !pods.some(outlivesContainer);
    return endless ? conditions.podNotStarting({ kind: "neverEnds", object: job }) : undefined;
  }
  if (job.verdict?.reason === "DeadlineExceeded") return undefined;
  if (job.verdict) return findRejection(pods) ?? conditions.podNotStarting({ kind: "failedEarly", object: job });
  if (now - record.at < PULL_WAIT_MS) return undefined;
  const pod = pods.find(isUnstarted);
  if (pod?.waiting?.reason === "PodInitializing")
    return conditions.podNotStarting({ kind: "initContainer", object: pod });
  const stuck = await explainStuckJob(context, job);
  return stuck?.reason === "ImagePull" ? undefined : (stuck ?? findRejection(pods));
}

// A Job that has failed, or that somebody else has deleted

function toPodOutput(pod: JobPodView | undefined, logs: string[]): PodOutput {
  return { logs, exitCode: pod?.exitCode, refused: pod?.exitCode === EXIT.refused };
}

async function handleFailedJob(context: JobContext, job: JobView): Promise<StepResult> {
  const { task, record, pods, plan } = context;
  const timedOut = job.verdict?.reason === "DeadlineExceeded";
  if (timedOut && record.stuck && job.failedPods === 0 && !record.podsSeen)
    return failed(task, conditions.jobStuckPastDeadline(task, record.stuck));
  const reverted = await checkRevertAfterFailure(context, timedOut);
  if (reverted) return reverted;
  const last = findLastStarted(pods);
  const rejection = last ? undefined : findRejection(pods);
  if (rejection) return failed(task, rejection);
  const logs = timedOut && task.logs?.length ? task.logs : await readJobLog(context);
  // An inspection changes nothing. Its Job is forgotten, or the release would count the container's start as a change.
  const ended = refusedBeforeUpgrade(task.run, plan, pods) ? withRun(task, { touched: false, job: undefined }) : task;
  return failed({ ...ended, logs }, conditions.jobFailed(task, record, job, toPodOutput(last, logs)));
}

/** A node that is away reports nothing of its pod, so its Job may run out of time before it has gone back. */
async function checkRevertAfterFailure(context: JobContext, timedOut: boolean): Promise<StepResult | undefined> {
  const { task, record, pods, node } = context;
  const { revert, touched } = task.run;
  if (!revert || !touched || record.step !== "upgrade") return undefined;
  if (hasReverted(pods)) return failAsReverted(task, await readJobLog(context));
  if (!node.ready) {
    const condition = withRevertOutlook(task, conditions.jobFailedOnDownNode(task, record));
    return isLongOverdue(context) ? undefined : waiting(task, condition, { requeueAt: nextPoll(context) });
  }
  const mayHave = revert.wasAway && !revert.answered && node.kubeletVersion === task.from;
  return mayHave ? await askNode(context, timedOut) : undefined;
}

function handleLostJob(context: JobContext): StepResult {
  const { record, pods, node, upgrade, now } = context;
  // Nobody saw how far it got, so a lost upgrade Job counts as having run.
  const task = withRun(context.task, {
    touched: context.task.run.touched || changesNode(context.task.run, record.step),
  });
  const { touched, kubernetes, deadlineMs, attempt } = task.run;
  const pod = pods.find(isUnfinishedPod);
  if (pod) {
    if (isLongOverdue(context)) return failed(task, conditions.lostJobHasPod(node.name, record.name, pod, true));
    const overdue = deadlineMs !== undefined && now >= record.at + deadlineMs;
    const condition = conditions.lostJobHasPod(node.name, record.name, pod, false);
    return (overdue ? blocked : waiting)(task, condition, { requeueAt: nextPoll(context) });
  }
  if (touched && kubernetes && progressOf(task, node) === "same")
    return again(withWarning(task, conditions.jobLostWarning(node.name, record.name, node.kubeletVersion)), "verify");
  // A restored snapshot is older than the Job. The next one finds out, so it runs even with no retries.
  const mayBeRestored = task.run.revert?.restoreSnapshot && attempt === 1;
  const spent = task.run.spent + record.failedPods + 1;
  const retries = retriesOf(upgrade.resource.spec);
  if (spent > retries && !mayBeRestored) return failed(task, conditions.lostTooOften(node.name, record.name, retries));
  const retried = withRun(task, { spent, attempt: attempt + 1, job: undefined, stepAt: now });
  return again(withWarning(retried, conditions.jobLostWarning(node.name, record.name)));
}
