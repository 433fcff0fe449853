import { isActive, type Run } from "../../model/records/node-task.ts";
import { excerpt } from "../../text/wording.ts";
import { SECOND } from "../../time/clock.ts";
import { formatDuration } from "../../time/duration.ts";
import { unlessForbidden } from "../cluster-reader.ts";
import { isFromWebhook } from "../refusals.ts";
import { earliest } from "../timing.ts";
import { jobOf } from "./launch-job.ts";
import { fail, type NodeContext, type StepResult, withRun } from "./step-result.ts";

/** Enough for a webhook's pod to move to another node, and short enough to uncordon within 2 minutes. */
const WEBHOOK_WAIT_MS = 80 * SECOND;
const PROBE_AFTER_MS = 25 * SECOND;

/** What an admission webhook keeps from happening now, in its own words. */
function refusalBy({ refusal, job }: Run, { intents }: StepResult): string | undefined {
  if (refusal && intents?.some(({ kind }) => kind === refusal.action) && isFromWebhook(refusal)) {
    return `Cannot ${refusal.subject}: ${excerpt(refusal.message)}.`;
  }
  // It quotes the Job's event.
  return job?.stuck?.reason === "PodRejected" && isFromWebhook(job.stuck) ? job.stuck.message : undefined;
}

/**
 * Others' requests are refused out of sight: the kubelet's to delete an evicted pod, and a controller's to make one. So
 * a wait that lasts is put to the test with a dry run of the node's Job.
 */
async function hiddenRefusal(
  { reader, task, node, plan, now }: NodeContext,
  { intents }: StepResult,
): Promise<string | undefined> {
  const { step, stepAt, volumes, job } = task.run;
  const waits = step === "drain" ? volumes?.since === undefined : job?.stuck?.reason === "PodNotStarting";
  if (!plan || !waits || intents?.length || now - stepAt < PROBE_AFTER_MS) return undefined;
  const dryRun = reader.read({ kind: "dryRun", job: jobOf(task, plan, node, "upgrade", 0) });
  const refusal = await unlessForbidden(dryRun, () => null);
  return refusal && isFromWebhook(refusal) ? `Its Job would be refused: ${excerpt(refusal.message)}.` : undefined;
}

/**
 * A drain may have taken a webhook's last pod, and only the uncordon can bring that back. So a cordoned node whose
 * software is untouched does not wait long for one.
 */
export async function heedWebhooks(turn: NodeContext, move: StepResult): Promise<StepResult> {
  const { node, now } = turn;
  const { task } = move;
  if (move.onward || !isActive(task)) return move;
  const { run } = task;
  const idle = node.unschedulable && !run.touched && (run.step === "drain" || run.step === "upgrade");
  const refusal = idle ? (refusalBy(run, move) ?? (await hiddenRefusal({ ...turn, task }, move))) : undefined;
  if (refusal === undefined) {
    return run.rejectedSince === undefined ? move : { ...move, task: withRun(task, { rejectedSince: undefined }) };
  }
  const rejectedSince = run.rejectedSince ?? now;
  const deadline = rejectedSince + WEBHOOK_WAIT_MS;
  if (now < deadline)
    return { ...move, task: withRun(task, { rejectedSince }), requeueAt: earliest(move.requeueAt, deadline) };
  const message = `An admission webhook has held node ${node.name} up for ${formatDuration(WEBHOOK_WAIT_MS)}. ${refusal} If the drain took its last pod, run a replica on another node, or set its failurePolicy to Ignore.`;
  return fail(task, { reason: "PodRejected", message }, now);
}
