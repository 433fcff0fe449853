import type { JobPodView, JobView } from "../../model/observations.ts";
import type { Condition } from "../../model/reasons.ts";
import type { Run } from "../../model/records/node-task.ts";
import { standing } from "../../model/version.ts";
import { secretUrlsOf } from "../../secrets/urls.ts";
import { maskedAgain, valuesInUrls } from "../../secrets/values.ts";
import { count, excerpt } from "../../text/wording.ts";
import { formatDuration } from "../../time/duration.ts";
import { REFUSED_EXIT_CODE } from "../jobs/node-scripts.ts";
import { secretsUsedBy } from "../jobs/plan-steps.ts";
import { retriesOf, verifyTimeoutMs } from "../strategy.ts";
import { refusedBeforeUpgrade } from "./inspection.ts";
import { isLive, whyTurnedAway } from "./job-state.ts";
import {
  blockedBy,
  doing,
  fail,
  fairDeadline,
  type NodeContext,
  type StepResult,
  soon,
  toStep,
  withRun,
  withWarning,
} from "./step-result.ts";
import { deadlineField, installedBy } from "./steps.ts";

// What becomes of a node whose Job has failed, is gone, or never got a pod running.

/** A turn whose Job is known to have existed. */
export interface JobContext extends NodeContext {
  record: NonNullable<Run["job"]>;
  pods: JobPodView[];
}

/** When to stop waiting for a verdict that the Job controller should have given at the deadline. */
export function givingUpAt(turn: JobContext): number | undefined {
  const { deadlineMs } = turn.task.run;
  if (deadlineMs === undefined) return undefined;
  return fairDeadline(
    turn,
    turn.record.at + deadlineMs + verifyTimeoutMs(turn.work.upgrade.resource.spec, installedBy(turn.task)),
  );
}

export function whenLost(turn: JobContext): StepResult {
  const { record, pods, node, now, work } = turn;
  // Nobody saw how far it came.
  const task = withRun(turn.task, { touched: turn.task.run.touched || record.step === "upgrade" });
  const deleted = `Job ${record.name} of node ${task.node} was deleted before it ended`;
  const live = pods.find(isLive);
  if (live) {
    if (now >= (givingUpAt(turn) ?? Number.POSITIVE_INFINITY)) {
      return fail(task, { reason: "JobLost", message: `${deleted}, and its pod ${live.name} does not end.` }, now);
    }
    const message = `${deleted}. The next attempt waits until its pod ${live.name} has ended. If that hangs: kubectl delete pod -n ${live.namespace} ${live.name}`;
    const overdue = task.run.deadlineMs !== undefined && now >= record.at + task.run.deadlineMs;
    return (overdue ? blockedBy : doing)(task, { reason: "JobLost", message }, { requeueAt: soon(turn) });
  }
  if (task.run.touched && task.run.kubernetes && standing(node.kubeletVersion, task.version) === "same") {
    return toStep(
      withWarning(task, `${deleted} (JobLost), but the node reports ${node.kubeletVersion}.`),
      "verify",
      now,
    );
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

function lastStarted(pods: JobPodView[]): JobPodView | undefined {
  return pods.toSorted((a, b) => a.createdAt - b.createdAt).findLast(({ started }) => started);
}

export async function lastLines({ reader, pods, plan }: JobContext): Promise<string[]> {
  const last = lastStarted(pods);
  // Without the Plan, nobody knows which values to blank.
  if (!last || !plan) return [];
  const mask = secretsUsedBy(plan).map(({ name }) => name);
  const lines = await reader.read({ kind: "logs", namespace: last.namespace, pod: last.name, mask });
  const urls = secretUrlsOf(plan).map(({ url }) => url);
  return maskedAgain(lines, valuesInUrls(urls.join(" ")));
}

/** A script's refusal is longer, and ends in its cure. */
export function lastLineOf(logs: string[], pod: JobPodView | undefined): string {
  const line = logs.at(-1);
  return line === undefined ? "" : ` Its last line: ${excerpt(line, pod?.exitCode === REFUSED_EXIT_CODE ? 400 : 200)}.`;
}

export async function whenFailed(turn: JobContext, job: JobView): Promise<StepResult> {
  const { task, record, pods, now } = turn;
  const late = job.verdict?.reason === "DeadlineExceeded";
  const within = `within its deadline of ${formatDuration(task.run.deadlineMs ?? 0)}`;
  if (late && record.stuck && job.failedPods === 0 && !record.podsSeen) return stuckToTheEnd(turn, record.stuck);
  const last = lastStarted(pods);
  const rejection = last ? undefined : whyTurnedAway(pods);
  if (rejection) return fail(task, rejection, now);
  const logs = late && task.logs?.length ? task.logs : await lastLines(turn);
  const exit = last?.exitCode === undefined ? "" : `, the last with exit code ${last.exitCode}`;
  const how = late
    ? `did not end ${within}`
    : job.failedPods > 0
      ? `failed after ${count(job.failedPods, "pod")}${exit}`
      : `failed: ${excerpt(job.verdict?.message ?? "")}`;
  const message = `The ${record.step} Job ${job.namespace}/${job.name} on node ${task.node} ${how}.`;
  const unseen =
    late && record.stuck ? ` Its pod was waiting (${record.stuck.reason}) when last seen, and may have run since.` : "";
  const advice = late ? ` If it only needs longer, raise ${deadlineField(task.run)}.` : "";
  // Without its Job on record, the release does not take the container's start for a change.
  const failed = refusedBeforeUpgrade(task.run, turn.plan, pods)
    ? withRun(task, { touched: false, job: undefined })
    : task;
  return fail(
    { ...failed, logs },
    { reason: "JobFailed", message: `${message}${unseen}${lastLineOf(logs, last)}${advice}` },
    now,
  );
}

export function stuckToTheEnd({ task, now }: JobContext, stuck: Condition): StepResult {
  const cause = stuck.message.replace(/ It goes on once .*$/, "");
  const message = `${cause} The Job's deadline of ${formatDuration(task.run.deadlineMs ?? 0)} has passed on node ${task.node}.`;
  return fail(task, { reason: stuck.reason, message }, now);
}
