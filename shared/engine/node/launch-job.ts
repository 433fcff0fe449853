import type { JobManifest, JobStep } from "../../model/job-manifest.ts";
import type { NodeView } from "../../model/observations.ts";
import type { Plan } from "../../model/plan.ts";
import type { Condition } from "../../model/reasons.ts";
import type { ActiveTask } from "../../model/records/node-task.ts";
import { standing } from "../../model/version.ts";
import { SECOND } from "../../time/clock.ts";
import { buildJob, jobName, onlyPullsImage } from "../jobs/plan-job.ts";
import { whyRefused } from "../refusals.ts";
import { isServer } from "../roles.ts";
import { retriesOf } from "../strategy.ts";
import { earliest } from "../timing.ts";
import { insteadOfDisturbing } from "./clearance.ts";
import { notReady, serversDown, tooManyAtOnce } from "./hazards.ts";
import { leftoverPulls } from "./helper-pods.ts";
import { inspectionAt } from "./inspection.ts";
import { liveJobAmong, type NodeJobs, tookEffect } from "./job-state.ts";
import { markStep } from "./patches.ts";
import {
  blockedBy,
  doing,
  fail,
  giveBack,
  holdOn,
  type NodeContext,
  type StepResult,
  soon,
  toStep,
  withRun,
} from "./step-result.ts";
import { cordons, deadlineOf } from "./steps.ts";

/** The Job controller takes a second to close a Job whose pod has succeeded. Much longer is an obstacle. */
const HANDOVER_MS = 30 * SECOND;

export function jobNameOf({ node, plan, run }: ActiveTask, step: JobStep): string {
  return jobName({ runId: run.id, node, plan, step, attempt: run.attempt });
}

export function jobOf(task: ActiveTask, plan: Plan, node: NodeView, step: JobStep, retries: number): JobManifest {
  const inspection = inspectionAt(step, task, plan, node);
  const backoffLimit = onlyPullsImage(step, task.run.part) && !inspection ? 0 : Math.max(0, retries - task.run.spent);
  return buildJob({
    plan,
    version: task.version,
    hash: task.hash,
    node,
    step,
    name: jobNameOf(task, step),
    backoffLimit,
    inspection,
    deadlineMs: task.run.deadlineMs,
  });
}

export function jobRunning(task: ActiveTask, name: string, step: JobStep): Condition {
  const { attempt } = task.run;
  if (attempt === 1)
    return { reason: "JobRunning", message: `Job ${name} runs the ${step} step on node ${task.node}.` };
  const message = `The ${step} Job of node ${task.node} was deleted before it ended. Attempt ${attempt} runs as Job ${name}.`;
  return { reason: "JobLost", message };
}

/** Of two that both need another Job, the first by name goes ahead. */
function goesAhead({ node, run }: ActiveTask, of: string): boolean {
  return node !== of && run.step === "upgrade" && (run.job !== undefined || (run.touched && node < of));
}

/** Servers that are in progress together need not wait for each other, as long as the quorum allows for them all. */
async function whileOtherServerIsDown(turn: NodeContext): Promise<StepResult | undefined> {
  const { task, node, work } = turn;
  if (!isServer(node)) return undefined;
  const servers = await turn.reader.read({ kind: "nodes", which: "servers", fresh: true });
  const crowded = await tooManyAtOnce(turn.reader, node, work.active);
  const counted = [node.name, ...(crowded ? [] : work.active.map((other) => other.node))];
  const down = (await serversDown(turn.reader, node, servers)).find((hazard) => !counted.includes(hazard.node));
  const ahead = crowded ? work.active.find((other) => goesAhead(other, node.name)) : undefined;
  const lost = `The upgrade Job of node ${node.name} is gone without a result, and the next has to wait.`;
  const requeueAt = soon(turn);
  if (down) return blockedBy(task, { reason: "NodeNotReady", message: `${lost} ${down.message}` }, { requeueAt });
  if (!ahead) return undefined;
  const message = `${lost} The cluster has fewer servers now, so ${ahead.node} finishes first.`;
  return doing(task, { reason: "JobLost", message }, { requeueAt });
}

/** A node whose upgrade has begun needs another Job only because the first was lost. */
async function insteadOfRelaunching(turn: NodeContext): Promise<StepResult | undefined> {
  const { task, node, gate, now } = turn;
  if (task.run.kubernetes && standing(node.kubeletVersion, task.version) !== "older")
    return toStep(task, "verify", now);
  if (gate.kind === "open") return await whileOtherServerIsDown(turn);
  if (gate.kind === "hold") return holdOn(task, now);
  const lost = `The upgrade Job of node ${node.name} is gone without a result, and no new one may start: ${gate.why.message}`;
  if (gate.forGood) return fail(task, { reason: "JobLost", message: lost }, now);
  return blockedBy(task, { reason: gate.why.reason, message: lost }, { requeueAt: gate.changesAt });
}

async function insteadOfLaunching(turn: NodeContext, step: JobStep): Promise<StepResult | undefined> {
  const { task, gate, now } = turn;
  if (task.run.touched) return await insteadOfRelaunching(turn);
  if (await tookEffect(turn.reader, task, turn.node)) return { task: withRun(task, { touched: true }), onward: true };
  if (step === "upgrade") return await insteadOfDisturbing(turn);
  if (gate.kind === "open") return undefined;
  return gate.kind === "hold" ? holdOn(task, now) : giveBack(task, gate.why, now);
}

export async function launchJob(turn: NodeContext, step: JobStep, seen: NodeJobs): Promise<StepResult> {
  const { task, node, plan, now, work } = turn;
  const { run } = task;
  const instead = await insteadOfLaunching(turn, step);
  if (instead) return instead;
  if (!plan) throw new Error(`The gate is open for node ${node.name}, whose Plan is unknown`);
  // Somebody has lifted the cordon since the drain. Only before the first Job, so that no name is used again.
  if (step === "upgrade" && plan.spec.drain && !node.unschedulable && !run.job && run.attempt === 1) {
    return toStep(task, "drain", now);
  }

  const live = liveJobAmong(seen);
  if (live !== undefined) {
    // No pod ends on a node that is down.
    if (!node.ready && !run.touched) return giveBack(task, notReady(node), now);
    const why: Condition = {
      reason: "WaitingForJob",
      message: `Job ${live} has yet to end on node ${node.name}, and a node never has two.`,
    };
    const intents = leftoverPulls(seen, now - run.stepAt);
    return (now - run.stepAt > HANDOVER_MS ? blockedBy : doing)(task, why, {
      intents,
      requeueAt: soon(turn, SECOND / 2),
    });
  }
  // Were it sent twice, and deleted in between, the second would run beside the first one's pod.
  if (run.job && run.unsettled && now < run.unsettled.until) {
    const message = `Job ${run.job.name} was asked for on node ${node.name}, and may yet arrive. If it does not, it is asked for again.`;
    return doing(task, { reason: "WaitingForJob", message }, { requeueAt: earliest(soon(turn), run.unsettled.until) });
  }
  if (run.refusal?.action === "createJob" && run.deadlineMs !== undefined && now >= run.stepAt + run.deadlineMs) {
    return fail(task, whyRefused(run.refusal), now);
  }

  const { spec } = work.upgrade.resource;
  const timed = withRun(task, { deadlineMs: deadlineOf(plan, spec) });
  const job = jobOf(timed, plan, node, step, retriesOf(spec));
  const { name } = job.metadata;
  const at = run.refusal && run.job && now < run.refusal.retryAt ? run.job.at : now;
  const bootId = step === "upgrade" ? node.bootId : undefined;
  const inspects = inspectionAt(step, task, plan, node) && true;
  const launched = withRun(timed, { bootId, job: { name, step, at, confirmed: false, failedPods: 0, inspects } });
  return doing(launched, jobRunning(task, name, step), {
    intents: [...markStep(node, launched, step === "upgrade" && cordons(plan)), { kind: "createJob", job }],
  });
}
