import { SECOND } from "../../model/clock.ts";
import { sameData } from "../../model/digest.ts";
import { formatDuration } from "../../model/duration.ts";
import type { JobStep } from "../../model/job-manifest.ts";
import type { JobPodView, JobView } from "../../model/observations.ts";
import type { Plan } from "../../model/plan.ts";
import type { Why } from "../../model/reasons.ts";
import type { Run } from "../../model/records/task.ts";
import { count, excerpt } from "../../model/wording.ts";
import { imageFor } from "../../recipes/plan-job.ts";
import { secretsUsedBy } from "../../recipes/plan-steps.ts";
import { look, type Observing } from "../observing.ts";
import { retriesOf, verifyTimeoutMs } from "../strategy.ts";
import { earliest } from "../timing.ts";
import { isLive, whyStuck } from "./job-state.ts";
import { jobNameOf, jobRunning, launchJob } from "./launch-job.ts";
import { stepAfter } from "./steps.ts";
import {
  blockedBy,
  doing,
  fail,
  fairDeadline,
  giveBack,
  type Move,
  soon,
  type Turn,
  toStep,
  withRun,
  withWarning,
} from "./turn.ts";

/** A younger Job is about to start, and taking it back could cut its container off. */
const ABOUT_TO_START_MS = 10 * SECOND;

/** A turn whose Job is known to have existed. */
interface JobTurn extends Turn {
  record: NonNullable<Run["job"]>;
  pods: JobPodView[];
}

/** When to stop waiting for a verdict that the Job controller should have given at the deadline. */
function givingUpAt(turn: JobTurn): number | undefined {
  const { deadlineMs } = turn.task.run;
  if (deadlineMs === undefined) return undefined;
  return fairDeadline(turn, turn.record.at + deadlineMs + verifyTimeoutMs(turn.work.upgrade.resource.spec));
}

function whenLost(turn: JobTurn): Move {
  const { record, pods, now, work } = turn;
  // Nobody saw how far it came, unless it was stuck when last seen.
  const task = withRun(turn.task, { touched: turn.task.run.touched || (record.step === "upgrade" && !record.stuck) });
  const deleted = `Job ${record.name} of node ${task.node} was deleted before it ended`;
  const live = pods.find(isLive);
  if (live) {
    if (now >= (givingUpAt(turn) ?? Number.POSITIVE_INFINITY)) {
      return fail(task, { reason: "JobLost", message: `${deleted}, and its pod ${live.name} does not end.` }, now);
    }
    const message = `${deleted}. The next attempt waits until its pod ${live.name} has ended.`;
    return doing(task, { reason: "JobLost", message }, { checkAt: soon(turn) });
  }
  const spent = task.run.spent + record.failedPods + 1;
  const retries = retriesOf(work.upgrade.resource.spec);
  if (spent > retries) {
    const message = `${deleted}, and strategy.retries (${retries}) is spent. Find out what deletes it.`;
    return fail(task, { reason: "JobLost", message }, now);
  }
  const again = withRun(task, { spent, attempt: task.run.attempt + 1, job: undefined, stepAt: now });
  return { task: withWarning(again, `${deleted} (JobLost), and was tried again.`), onward: true };
}

function* whenFailed(turn: JobTurn, job: JobView): Observing<Move> {
  const { task, record, pods, plan, now } = turn;
  const late = job.verdict?.reason === "DeadlineExceeded";
  const within = `within its deadline of ${formatDuration(task.run.deadlineMs ?? 0)}`;
  if (late && record.stuck) return stuckToTheEnd(turn, record.stuck);
  const last = pods.toSorted((a, b) => a.createdAt - b.createdAt).findLast(({ started }) => started);
  const mask = plan ? secretsUsedBy(plan).map(({ name }) => name) : undefined;
  // Without the Plan, nobody knows which values to blank.
  const logs = last && mask ? yield* look({ kind: "logs", namespace: last.namespace, pod: last.name, mask }) : [];
  const exit = last?.exitCode === undefined ? "" : `, the last with exit code ${last.exitCode}`;
  const how = late
    ? `did not end ${within}`
    : job.failedPods > 0
      ? `failed after ${count(job.failedPods, "pod")}${exit}`
      : `failed: ${excerpt(job.verdict?.message ?? "")}`;
  const message = `The ${record.step} Job ${job.namespace}/${job.name} on node ${task.node} ${how}.`;
  const lastLine = logs.at(-1) === undefined ? "" : ` Its last line: ${excerpt(logs.at(-1) ?? "", 200)}.`;
  return fail({ ...task, logs }, { reason: "JobFailed", message: `${message}${lastLine}` }, now);
}

function stuckToTheEnd({ task, now }: JobTurn, stuck: Why): Move {
  const cause = stuck.message.replace(/ It goes on once .*$/, "");
  const message = `${cause} The Job's deadline of ${formatDuration(task.run.deadlineMs ?? 0)} has passed on node ${task.node}.`;
  return fail(task, { reason: stuck.reason, message }, now);
}

/** An edit to what the pod is made of is the cure for a pod that cannot start, so such a node begins again. */
function podWasEdited({ work, plan, task }: Turn): boolean {
  const target = work.rollout.plans.find(({ name }) => name === task.plan);
  const current = target && work.revisions.get(target.revision)?.plan;
  const podOf = ({ spec }: Plan): unknown => [
    spec.upgrade,
    spec.prepare,
    spec.imagePullSecrets,
    spec.priorityClassName,
  ];
  return plan !== undefined && current !== undefined && !sameData(podOf(plan), podOf(current));
}

function* whileRunning(turn: JobTurn, job: JobView): Observing<Move> {
  const { record, pods, plan, node, gate, now } = turn;
  const container = record.step === "prepare" ? plan?.spec.prepare : plan?.spec.upgrade;
  const image = container ? imageFor(container, turn.task.version) : `of Job ${job.name}`;
  const stuck = yield* whyStuck(job, pods, image, now - record.at);
  // At its deadline a Job loses its pod before it gets its verdict, and the reason must outlast that.
  const remembered = stuck ?? (pods.some(isLive) ? undefined : record.stuck);
  const task = withRun(turn.task, { job: { ...record, stuck: remembered } });
  const deadline = task.run.deadlineMs === undefined ? undefined : record.at + task.run.deadlineMs;

  if (!task.run.touched) {
    const mayTakeBack = record.step !== "upgrade" || stuck !== undefined || now - record.at >= ABOUT_TO_START_MS;
    if (gate.kind === "closed" && mayTakeBack) return giveBack(task, gate.why, now);
    if (stuck && podWasEdited(turn)) return giveBack(task, stuck, now);
    if (stuck && deadline !== undefined && now >= deadline) return stuckToTheEnd({ ...turn, task }, stuck);
  }
  if (now >= (givingUpAt(turn) ?? Number.POSITIVE_INFINITY)) {
    const overdue = `Job ${job.namespace}/${job.name} has no result, long past its deadline`;
    const why: Why = node.ready
      ? { reason: "JobFailed", message: `${overdue}, on node ${node.name}.` }
      : { reason: "NodeNotReady", message: `Node ${node.name} is NotReady, and ${overdue}.` };
    return fail(task, why, now);
  }
  const checkAt = earliest(soon(turn), deadline !== undefined && deadline > now ? deadline : undefined);
  if (remembered) return blockedBy(task, remembered, { checkAt });
  return doing(task, jobRunning(task, job.name, record.step), { checkAt });
}

/** A pod that has succeeded settles its Job. Failure is the Job's verdict alone, since a restart may kill a pod. */
export function* runJob(turn: Turn, step: JobStep): Observing<Move> {
  const { node, now, work } = turn;
  const name = jobNameOf(turn.task, step);
  const known = turn.task.run.job;
  let seen = yield* look({ kind: "jobs", node: node.name });
  if (known?.confirmed && !seen.jobs.some((job) => job.name === name && !job.deleting)) {
    seen = yield* look({ kind: "jobs", node: node.name, fresh: true });
  }
  const job = seen.jobs.find((each) => each.name === name);
  const pods = seen.pods.filter((pod) => pod.job === name);
  if (!job && pods.length === 0 && !known?.confirmed) return yield* launchJob(turn, step, seen);

  const ran = pods.some(({ started }) => started) || ((job?.failedPods ?? 0) > 0 && !known?.stuck);
  const failedPods = job?.failedPods ?? known?.failedPods ?? 0;
  const record = { name, step, at: now, ...known, confirmed: true, failedPods };
  const task = withRun(turn.task, { job: record, touched: turn.task.run.touched || (step === "upgrade" && ran) });

  // A pull has done its work once a container could be made from the image, whatever that then does.
  const pulled = step === "pull" && pods.some((pod) => pod.started || pod.exitCode !== undefined);
  if (pulled || job?.verdict?.succeeded || pods.some((pod) => pod.phase === "Succeeded")) {
    const done = withRun(task, { touched: task.run.touched || step === "upgrade" });
    return toStep(done, stepAfter(step, turn.plan, work.upgrade.resource.spec), now);
  }
  const jobTurn: JobTurn = { ...turn, task, record, pods };
  if (job?.verdict) return yield* whenFailed(jobTurn, job);
  return !job || job.deleting ? whenLost(jobTurn) : yield* whileRunning(jobTurn, job);
}
