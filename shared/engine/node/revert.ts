import type { JobPodView } from "../../model/observations.ts";
import type { Condition } from "../../model/reasons.ts";
import type { ActiveTask, Revert } from "../../model/records/node-task.ts";
import { HOUR, MINUTE, SECOND } from "../../time/clock.ts";
import * as conditions from "../conditions/revert.ts";
import { EXIT } from "../jobs/node-scripts.ts";
import { buildJob, jobName } from "../jobs/plan-job.ts";
import { type NodeContext, nextPoll, scriptInputOf, withRun } from "./context.ts";
import { isUnfinishedPod, readPodLog } from "./job-state.ts";
import { again, failed, type StepResult, waiting } from "./results.ts";

// A node with a timer may go back by itself while nobody watches. This file finds out afterwards whether it has.

/** A kubelet that has just restarted may report its old version once more. */
const SETTLE_MS = 10 * SECOND;
const REPORT_MS = 2 * MINUTE;
/** The timer gives up on an upgrade that has not come after a day of uptime. */
const ARMED_FOR_MS = 12 * HOUR;

export function withRevert(task: ActiveTask, change: Partial<Revert>): ActiveTask {
  return task.run.revert ? withRun(task, { revert: { ...task.run.revert, ...change } }) : task;
}

export function mayHaveExpired({ run: { revert, touched } }: ActiveTask, now: number): boolean {
  return !touched && now - (revert?.at ?? now) > ARMED_FOR_MS;
}

/** Every deadline for a node that is away is longer by this. */
export function timeToRevertMs({ run }: ActiveTask): number {
  return run.revert?.afterMs ?? 0;
}

/** Tells whoever waits for a node that is away what it will do. */
export function withRevertOutlook(task: ActiveTask, { reason, message }: Condition): Condition {
  const { revert, step } = task.run;
  const outlook = revert && step !== "prepare" ? ` ${conditions.awayAndArmed(task, revert.afterMs)}` : "";
  return { reason, message: message + outlook };
}

/** Notes what the node shows now. Call it on every read, from the upgrade Job on. */
export function observeRevert({ task, node, now }: NodeContext): ActiveTask {
  const { revert, step, job } = task.run;
  if (!revert || !(step === "verify" || job?.step === "upgrade")) return task;
  const flapped = revert.readySince !== undefined && (node.readySince ?? 0) > revert.readySince;
  const isBack = node.ready && node.kubeletVersion === task.from && step === "verify";
  return withRevert(task, {
    wasAway: revert.wasAway || !node.ready || flapped || undefined,
    backAt: isBack ? (revert.backAt ?? now) : undefined,
    ...(!node.ready && { askedAt: undefined, answered: undefined }),
  });
}

export function hasReverted(pods: JobPodView[]): boolean {
  return pods.some(({ exitCode }) => exitCode === EXIT.reverted);
}

/** The node is as it was before, so it is released like one whose upgrade never ran. */
function released(task: ActiveTask, logs: string[] = []): ActiveTask {
  return withRun({ ...task, logs: logs.length > 0 ? logs : undefined }, { touched: false, job: undefined });
}

export function failAsReverted(task: ActiveTask, logs: string[]): StepResult {
  return failed(released(task, logs), conditions.reverted(task, logs));
}

/** For a node that is alive on its old version after its Job has succeeded. Undefined if that may be no revert. */
export async function checkRevertAfterJob(context: NodeContext): Promise<StepResult | undefined> {
  const { task, now } = context;
  const { afterMs = 0, at = now, backAt, wasAway, answered } = task.run.revert ?? {};
  if (backAt === undefined) return undefined;
  // A cluster's only server is never marked NotReady, since what would mark it is down too.
  const mayHaveBeenAway = now >= at + afterMs;
  if (!wasAway && !mayHaveBeenAway) return undefined;
  if (now < backAt + SETTLE_MS) return waiting(task, conditions.askingNode(task), { requeueAt: backAt + SETTLE_MS });
  const wasSilent = mayHaveBeenAway && (context.clusterRollout.reachableSince ?? 0) > at;
  if (!answered) return await askNode(context, wasAway || wasSilent);
  // Nothing says what state its files are in, so it keeps its cordon.
  return wasAway || wasSilent ? failed(task, conditions.backWithNoRecord(task)) : undefined;
}

/**
 * Runs a Job that changes nothing, and prints the service's last lines if the node has reverted. Where that is
 * `evident` from what the node has shown, it counts as reverted even if the Job cannot run.
 */
export async function askNode(context: NodeContext, evident: boolean): Promise<StepResult> {
  const { reader, node, plan, gate, now } = context;
  const askedAt = context.task.run.revert?.askedAt ?? now;
  const task = withRevert(context.task, { askedAt });
  const { run, version, hash } = task;
  const name = jobName({
    runId: `${run.id} ${askedAt}`,
    node: node.name,
    plan: task.plan,
    step: "prepare",
    attempt: 1,
  });
  const { jobs, pods: all } = await reader.read({ kind: "jobs", node: node.name });
  const [job, pods] = [jobs.find((each) => each.name === name), all.filter((pod) => pod.job === name)];
  const ended = pods.find(({ exitCode }) => exitCode !== undefined);
  if (ended && hasReverted([ended])) return failAsReverted(task, await readPodLog(context, ended));
  if (ended?.exitCode === 0) return again(withRevert(task, { answered: true }));

  const mayAsk = job !== undefined || gate.kind !== "closed";
  if (!plan || !mayAsk || ended || job?.verdict || now >= askedAt + REPORT_MS)
    return evident ? failed(released(task), conditions.backUnasked(task)) : again(withRevert(task, { answered: true }));
  const busy = jobs.some(({ verdict, deleting }) => !verdict && !deleting) || all.some(isUnfinishedPod);
  if (job || busy || gate.kind !== "open" || now < (run.unsettled?.until ?? 0))
    return waiting(task, conditions.askingNode(task), { requeueAt: nextPoll({ ...context, task }) });
  const input = { plan, version, hash, node, name, run: scriptInputOf(task), backoffLimit: 0, deadlineMs: REPORT_MS };
  const manifest = buildJob({ ...input, step: "prepare", reports: true });
  return waiting(task, conditions.askingNode(task), { actions: [{ kind: "createJob", job: manifest }] });
}
