import type { ActiveTask, Run } from "../../model/records/node-task.ts";
import { SECOND } from "../../time/clock.ts";
import { formatDuration } from "../../time/duration.ts";
import { verifyTimeoutMs } from "../strategy.ts";
import { earliest } from "../timing.ts";
import { markStep } from "./patches.ts";
import { doing, fail, fairDeadline, type NodeContext, type StepResult, soon } from "./step-result.ts";

// A user's Plan may end by asking for a reboot, and the node stays Ready and renews its Lease while it shuts down.

const SHUTDOWN_MS = 30 * SECOND;
/** How often a kubelet renews its Lease. */
const RENEWAL_MS = 10 * SECOND;

/** By the node's own clock. Where the pod did not say when it ended, that was within a renewal of the first one seen. */
function outlivedShutdown({ succeededAt }: Run, first: string | null, latest: string, waitedMs: number): boolean {
  if (succeededAt !== undefined) return Date.parse(latest) >= succeededAt + SHUTDOWN_MS;
  return waitedMs >= SHUTDOWN_MS && (!first || Date.parse(latest) >= Date.parse(first) + RENEWAL_MS + SHUTDOWN_MS);
}

/** For a node that is Ready after its Job. Nothing, once it has rebooted or is not going to. */
export function awaitReboot(turn: NodeContext, task: ActiveTask, renewTime: string | null): StepResult | undefined {
  const { node, now, work } = turn;
  const { run } = task;
  const { kubernetes, part, settleMs, heartbeat, bootId } = run;
  if (kubernetes || part || settleMs > 0 || renewTime === null || !heartbeat) return undefined;
  if (bootId !== undefined && node.bootId !== undefined && node.bootId !== bootId) return undefined;
  if (outlivedShutdown(run, heartbeat.renewTime, renewTime, now - heartbeat.at)) return undefined;

  const timeoutMs = Math.max(verifyTimeoutMs(work.upgrade.resource.spec), 2 * SHUTDOWN_MS);
  const deadline = fairDeadline(turn, heartbeat.at + timeoutMs);
  if (now >= deadline) {
    const message = `Node ${node.name} has stopped renewing its Lease, and is not back ${formatDuration(timeoutMs)} after its upgrade Job ended. Look at its kubelet's service.`;
    return fail(task, { reason: "NodeNotReady", message }, now);
  }
  const message = `The upgrade Job has ended, and node ${node.name} may be about to reboot. It is verified on a new boot ID, or after ${formatDuration(SHUTDOWN_MS)} of Lease renewals.`;
  const requeueAt = earliest(soon(turn), now + 3 * SECOND, deadline);
  return doing(task, { reason: "Verifying", message }, { intents: markStep(node, task, false), requeueAt });
}
