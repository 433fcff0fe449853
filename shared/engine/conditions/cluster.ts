import type { Condition } from "../../model/reasons.ts";
import type { NodeTask } from "../../model/records/node-task.ts";
import { excerpt, targetOf } from "../../text/wording.ts";
import { SECOND } from "../../time/clock.ts";
import { formatDuration } from "../../time/duration.ts";

// --- Why a cluster starts no node

export function clusterPaused(cluster: string): Condition {
  return { reason: "Paused", message: `Cluster ${cluster} is paused. To continue, apply it with paused: false.` };
}

export function clusterPausedByRun(cluster: string): Condition {
  const message = `Cluster ${cluster} is paused in the files of this run. To continue, run them with paused: false.`;
  return { reason: "Paused", message };
}

/** `freeze` is the calendar's description of it. Only a run can ignore one. */
export function frozenRun(freeze: string): Condition {
  return { reason: "Frozen", message: `${freeze} To go ahead anyway, run it with --ignore Frozen.` };
}

export function clusterBusy(upgrade: string): Condition {
  const message = `Upgrade ${upgrade} has nodes in progress in this cluster, or is waiting for a node there that has been down since its upgrade. Only one Upgrade works on a cluster at a time. If that one was interrupted, run it again or abort it.`;
  return { reason: "ClusterBusy", message };
}

export function leaseHeldByOther(holder: string): Condition {
  const message = `Another fleetroll, ${excerpt(holder, 200)}, is upgrading this cluster and holds the Lease kube-system/fleetroll. This one continues when that one finishes, or 30s after it stops (2m, on AWS or through an agent).`;
  return { reason: "HeldByOther", message };
}

export function concurrencyZero(plan: string): Condition {
  const message = `Plan ${plan} has concurrency: 0, so no node starts. Apply it with 1 or more.`;
  return { reason: "ConcurrencyZero", message };
}

export function dryRunForbidden(node: string, cause: string): Condition {
  const message = `The dry run of the Job for node ${node} is forbidden: ${excerpt(cause)}. Grant that permission.`;
  return { reason: "Forbidden", message };
}

interface PodRejection {
  plan: string;
  node: string;
  cause: string;
  temporary: boolean;
  /** Set if it was Pod Security admission that refused the pod. */
  restrictedNamespace?: string;
}

export function podRejected({ plan, node, cause, temporary, restrictedNamespace }: PodRejection): Condition {
  const allow =
    restrictedNamespace &&
    ` To allow it: kubectl label namespace ${restrictedNamespace} pod-security.kubernetes.io/enforce=privileged --overwrite.`;
  const remedy = temporary ? " Will be retried." : (allow ?? "");
  const message = `The API server refuses the pod of Plan ${plan} for node ${node}: ${excerpt(cause)}.${remedy}`;
  return { reason: "PodRejected", message };
}

interface CheckFailure {
  check: string;
  cause: string;
  evaluated: boolean;
  /** Set once it has failed for this long, which is its timeout. */
  timedOutAfterMs?: number;
  afterNode?: string;
}

export function checkFailed({ check, cause, evaluated, timedOutAfterMs, afterNode }: CheckFailure): Condition {
  const failing = evaluated ? "fails" : "cannot be evaluated";
  const state = timedOutAfterMs === undefined ? failing : `still fails after ${formatDuration(timedOutAfterMs)}`;
  const prefix = afterNode === undefined ? "" : `After node ${afterNode}: `;
  return { reason: "CheckFailed", message: `${prefix}Check ${check} ${state}: ${excerpt(cause)}.` };
}

// --- Why one node waits, starts or stops

export function queued(node: string, behind: string | undefined): Condition {
  return {
    reason: "Queued",
    message: `Node ${node} waits its turn${behind === undefined ? "" : `, after ${behind}`}.`,
  };
}

export function queuedBehindFailure(failedNode: string): Condition {
  return { reason: "Queued", message: `Node ${failedNode} has failed, so no further node starts.` };
}

export function waitingForPlan({ plan, node }: NodeTask, earlierPlan: string): Condition {
  const message = `Plan ${plan} runs on node ${node} after Plan ${earlierPlan}, which has not finished there.`;
  return { reason: "WaitingForPlan", message };
}

export function nodeStarting(node: string): Condition {
  return { reason: "InProgress", message: `Node ${node} is starting.` };
}

export function nodeTakenOver(node: string): Condition {
  return { reason: "InProgress", message: `Node ${node} is taken over from another fleetroll.` };
}

export function taskSuperseded({ plan, version }: NodeTask): Condition {
  return { reason: "Superseded", message: `Plan ${plan} at ${version} is no longer the target.` };
}

export function nodeSkipped(node: string): Condition {
  return { reason: "SkippedByUser", message: `Node ${node} was skipped.` };
}

/** Without `failedNode`, it was a check that failed. */
export function stoppedByFailure(failedNode: string | undefined): Condition {
  return { reason: "Queued", message: `${failedNode === undefined ? "A check" : `Node ${failedNode}`} has failed.` };
}

interface Loss {
  task: NodeTask;
  /** The error of the last call to the cluster. */
  cause: string;
  silentMs: number;
  clusterDeleted: boolean;
}

export function lostDuringUpgrade({ task, cause, silentMs, clusterDeleted }: Loss): Condition {
  const silence = formatDuration(Math.round(silentMs / SECOND) * SECOND);
  const cordon = task.run?.step === "check" ? "" : " The node may still be cordoned.";
  const remedy = clusterDeleted
    ? `It was deleted, so once it is back: import it again, or kubectl uncordon ${task.node}`
    : `Once the cluster is back: fleetroll retry ${targetOf(task)}. To continue without it: fleetroll skip ${targetOf({ ...task, node: undefined })}`;
  const message = `The cluster went away while node ${task.node} was ${task.phase}, and has not answered for ${silence}. ${cause}${cordon} ${remedy}`;
  return { reason: "LostDuringUpgrade", message };
}
