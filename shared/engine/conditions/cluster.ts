import type { CheckResult } from "../../model/check.ts";
import type { Plan } from "../../model/plan.ts";
import type { Condition, Reason } from "../../model/reasons.ts";
import type { ClusterRecord, Hold } from "../../model/records/cluster-record.ts";
import type { NodeTask, StoredRefusal } from "../../model/records/node-task.ts";
import { URL_LOST } from "../../secrets/urls.ts";
import { excerpt, listOf, targetOf } from "../../text/wording.ts";
import { SECOND } from "../../time/clock.ts";
import { formatDuration } from "../../time/duration.ts";
import { formatTime } from "../../time/format-time.ts";
import { cannot } from "./node.ts";

// --- Why a cluster starts no node

export function clusterPaused(cluster: string): Condition {
  return { reason: "Paused", message: `Cluster ${cluster} is paused. To go on, apply it with paused: false.` };
}

/** `until` is worded, in the cluster's zone. */
export function clusterHeld(cluster: string, { by, reason }: Hold, until: string): Condition {
  const message = `Cluster ${cluster} is held until ${until}, by ${by}${reason ? ` (${reason})` : ""}. To end that sooner: fleetroll unhold ${cluster}`;
  return { reason: "Held", message };
}

export function silentThoughHeld(
  { reason, message }: Condition,
  { upgrade, cluster }: { upgrade: string; cluster: string },
): Condition {
  const remedy = `To go on without it: fleetroll skip ${upgrade} ${cluster}`;
  return {
    reason,
    message: `${message} It is held, but this rollout has changed it, and must see that it is healthy. ${remedy}`,
  };
}

export function clusterPausedByRun(cluster: string): Condition {
  const message = `Cluster ${cluster} is paused in the files of this run. To go on, run them with paused: false.`;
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

export function podRejected({ metadata }: Plan, node: string, cause: string, temporary: boolean): Condition {
  const allow = ` To allow it: kubectl label namespace ${metadata.namespace} pod-security.kubernetes.io/enforce=privileged --overwrite.`;
  const remedy = temporary ? " Will be retried." : cause.includes("PodSecurity") ? allow : "";
  const message = `The API server refuses the pod of Plan ${metadata.name} for node ${node}: ${excerpt(cause)}.${remedy}`;
  return { reason: "PodRejected", message };
}

type NotPassed = Exclude<CheckResult, { result: "pass" }>;

/** `timedOutAfterMs` is given once the check has failed for its whole timeout. */
export function checkFailed(
  check: string,
  outcome: NotPassed,
  timedOutAfterMs?: number,
  afterNode?: string,
): Condition {
  const failing = outcome.result === "fail" ? "fails" : "cannot be evaluated";
  const state = timedOutAfterMs === undefined ? failing : `still fails after ${formatDuration(timedOutAfterMs)}`;
  const prefix = afterNode === undefined ? "" : `After node ${afterNode}: `;
  return { reason: "CheckFailed", message: `${prefix}Check ${check} ${state}: ${excerpt(outcome.message)}.` };
}

export function secretMissing({ metadata }: Plan, secret: string): Condition {
  const message = `Plan ${metadata.name} needs the Secret ${metadata.namespace}/${secret}, which is neither in its files nor in the cluster. Add it to either.`;
  return { reason: "SecretMissing", message };
}

export function secretConflict({ metadata }: Plan, secret: string): Condition {
  const message = `The cluster has a Secret ${metadata.namespace}/${secret} that differs from the one in the files, and that fleetroll did not make. Delete it there, make the two the same, or give yours another name.`;
  return { reason: "SecretConflict", message };
}

export function urlUnreadable({ metadata }: Plan, field: string): Condition {
  const message = `The URL in ${field} of Plan ${metadata.name} ${URL_LOST}. Apply the Plan again.`;
  return { reason: "SecretMissing", message };
}

const REMEDIES = {
  create: "Create it, or grant that permission.",
  permission: "Grant that permission.",
  budget: "It continues once the budget allows: add a healthy replica, or loosen the budget.",
  overlappingBudgets: "Change the budgets so that only one covers it.",
  webhook: "Will be retried. If that webhook has no pod left, give it a node, or set its failurePolicy to Ignore.",
  retry: "Will be retried.",
};
export type Remedy = keyof typeof REMEDIES;

export function actionRefused(refusal: StoredRefusal, reason: Reason, remedy: Remedy): Condition {
  return { reason, message: `${cannot(refusal)} ${REMEDIES[remedy]}` };
}

// --- Why one node waits, starts or stops

export function queued(node: string, behind: string | undefined): Condition {
  const after = behind === undefined ? "" : `, after ${behind}`;
  return { reason: "Queued", message: `Node ${node} waits its turn${after}.` };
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

/** `cause` is the error of the last call to the cluster. */
export function lostDuringUpgrade(cluster: ClusterRecord, task: NodeTask, cause: string, silentMs: number): Condition {
  const silence = formatDuration(Math.round(silentMs / SECOND) * SECOND);
  const cordon = task.run?.step === "check" ? "" : " The node may still be cordoned.";
  const deleted = cluster.deletedAt !== undefined;
  const remedy = deleted
    ? `It was deleted, so once it is back: import it again, or kubectl uncordon ${task.node}`
    : `Once the cluster is back: fleetroll retry ${targetOf(task)}. To go on without it: fleetroll skip ${targetOf({ ...task, node: undefined })}`;
  const message = `The cluster went away while node ${task.node} was ${task.phase}, and has not answered for ${silence}. ${cause}${cordon} ${remedy}`;
  return { reason: "LostDuringUpgrade", message };
}

// --- Worked out for `status` and `explain`, and never stored

export const RECORDING_RESULT: Condition = {
  reason: "InProgress",
  message: "The last cluster has ended, and the result is being recorded.",
};

export function runNameReused(name: string): Condition {
  return { reason: "Superseded", message: `The name ${name} has passed to another Upgrade. Run this again.` };
}

function notSelected(message: string): Condition {
  return { reason: "NotSelected", message };
}

export const NO_UPGRADE: Condition = notSelected("There is no Upgrade. Apply one that selects this cluster.");

export function notInFleet(cluster: string): Condition {
  return notSelected(
    `Only fleetroll run knows cluster ${cluster}. To put it in the fleet: fleetroll import ${cluster} --kubeconfig FILE`,
  );
}

export function importedAfterRun(upgrade: string, cluster: string): Condition {
  return notSelected(`Upgrade ${upgrade} was last run before cluster ${cluster} was imported.`);
}

export function outsideRun(upgrade: string, clusters: string[]): Condition {
  return notSelected(`Upgrade ${upgrade} was last run on ${listOf(clusters)} only.`);
}

export function labelsDoNotMatch(upgrade: string, selector: string, mismatch: string): Condition {
  return notSelected(`Upgrade ${upgrade} selects clusters with ${selector}: ${mismatch}.`);
}

/** `plans` is absent for a built-in upgrade, which selects every node. */
export function nodeNotSelected(
  cluster: string,
  node: string,
  at: number,
  plans?: string[],
  similar?: string,
): Condition {
  const asOf = `as of the last check at ${formatTime(at)}`;
  const hint = similar === undefined || similar === node ? "" : ` Did you mean ${similar}?`;
  if (!plans) return notSelected(`Cluster ${cluster} has no node named ${node}, ${asOf}.${hint}`);
  return notSelected(
    `No Plan of this Upgrade (${listOf(plans)}) selects a node named ${node} in cluster ${cluster}, ${asOf}. If it was there then, check its name and its labels.${hint}`,
  );
}
