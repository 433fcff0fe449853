import { CALL_DEADLINE_MS } from "../../model/cluster-client.ts";
import type { Condition } from "../../model/reasons.ts";
import type { NodeTask } from "../../model/records/node-task.ts";
import { CLOCK_SPREAD_MS, SECOND } from "../../time/clock.ts";
import { unlessForbidden } from "../cluster-reader.ts";
import { blockedByWebhook, cannot, jobWouldBeRefused } from "../conditions/node.ts";
import type { ActionBatch } from "../context.ts";
import { isDisruptive, isFromWebhook, whyRefused } from "../refusals.ts";
import { earliest } from "../timing.ts";
import { type NodeContext, type TaskContext, withRun } from "./context.ts";
import { buildStepJob } from "./launch-job.ts";
import { blocked, failed, type StepResult, type Waiting } from "./results.ts";

// Turns a waiting step's actions into a batch to send, and deals with those that the API server has refused.

/** Long enough for a webhook's pod to move to another node, and short enough to uncordon within 2 minutes. */
const WEBHOOK_WAIT_MS = 80 * SECOND;
const PROBE_AFTER_MS = 25 * SECOND;

export interface NodeDecision {
  task: NodeTask;
  batch?: ActionBatch;
  requeueAt?: number;
  /** Fails the cluster, though the node has succeeded. */
  clusterFailure?: Condition;
}

export function toDecision({ now, gate }: TaskContext, result: Waiting, sendBy: number): NodeDecision {
  const { task, actions, atOnce, requeueAt } = backOffIfRefused(result, now);
  if (!actions?.length) return { task, requeueAt };
  const batch: ActionBatch = { run: task.run.id, actions, atOnce, expiresAt: sendBy };
  if (!actions.some(isDisruptive)) return { task, batch, requeueAt };

  // Record that a cordon, an eviction or a Job is in flight, so that a release waits until it can no longer land.
  // It expires by this worker's clock, and another worker may do the waiting.
  const earlier = task.run.unsettled;
  const until = Math.max(earlier?.until ?? 0, sendBy + CALL_DEADLINE_MS + CLOCK_SPREAD_MS);
  const unsettled = { count: (earlier && earlier.until > now ? earlier.count : 0) + 1, until };
  const expiresAt = gate.kind === "open" && gate.until !== undefined ? Math.min(sendBy, gate.until - 1) : sendBy;
  return { task: withRun(task, { unsettled }), batch: { ...batch, expiresAt }, requeueAt };
}

/** Shows a refused action as the obstacle, and does not send it again before its retry time. */
function backOffIfRefused(result: Waiting, now: number): Waiting {
  const { task, actions, atOnce, requeueAt } = result;
  const { refusal } = task.run;
  if (!refusal) return result;
  if (!actions?.some(({ kind }) => kind === refusal.action)) {
    // The refusal of a TTL is kept, so that it is not tried again.
    return refusal.action === "expireJob" ? result : { ...result, task: withRun(task, { refusal: undefined }) };
  }
  const next =
    now >= refusal.retryAt ? { actions, atOnce, requeueAt } : { requeueAt: earliest(refusal.retryAt, requeueAt) };
  return blocked(task, whyRefused(refusal), next);
}

/**
 * A drain may have evicted an admission webhook's last pod, which only the uncordon can bring back. So a cordoned node
 * whose upgrade has not started waits only briefly for a webhook.
 */
export async function limitWebhookWait(context: NodeContext, result: Waiting): Promise<StepResult> {
  const { node, now } = context;
  const { task } = result;
  const { run } = task;
  const idle = node.unschedulable && !run.touched && (run.step === "drain" || run.step === "upgrade");
  const refusal = idle ? (findWebhookRefusal(result) ?? (await probeWebhooks(context, result))) : undefined;
  if (refusal === undefined) {
    return run.rejectedSince === undefined ? result : { ...result, task: withRun(task, { rejectedSince: undefined }) };
  }
  const rejectedSince = run.rejectedSince ?? now;
  const deadline = rejectedSince + WEBHOOK_WAIT_MS;
  if (now >= deadline) return failed(task, blockedByWebhook(node.name, WEBHOOK_WAIT_MS, refusal));
  return { ...result, task: withRun(task, { rejectedSince }), requeueAt: earliest(result.requeueAt, deadline) };
}

function findWebhookRefusal({ task, actions }: Waiting): string | undefined {
  const { refusal, job } = task.run;
  if (refusal && actions?.some(({ kind }) => kind === refusal.action) && isFromWebhook(refusal)) return cannot(refusal);
  // `stuck` quotes the API server, by way of the Job's event.
  return job?.stuck?.reason === "PodRejected" && isFromWebhook(job.stuck) ? job.stuck.message : undefined;
}

/**
 * fleetroll does not see a webhook refuse others, such as a kubelet that deletes an evicted pod, or a controller that
 * creates one. So a long wait is tested with a dry run of the node's Job.
 */
async function probeWebhooks(context: NodeContext, { task, actions }: Waiting): Promise<string | undefined> {
  const { reader, node, plan, now } = context;
  const { step, stepAt, volumes, job } = task.run;
  const waitsForPods = step === "drain" ? volumes?.since === undefined : job?.stuck?.reason === "PodNotStarting";
  if (!plan || !waitsForPods || actions?.length || now - stepAt < PROBE_AFTER_MS) return undefined;
  const read = reader.read({ kind: "dryRun", job: buildStepJob(task, plan, node, "upgrade", 0) });
  const dryRun = await unlessForbidden(read, () => null);
  return dryRun && isFromWebhook(dryRun) ? jobWouldBeRefused(dryRun) : undefined;
}
