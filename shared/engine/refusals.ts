import { CALL_DEADLINE_MS } from "../model/cluster-client.ts";
import type { Condition, Reason } from "../model/reasons.ts";
import type { ClusterRollout } from "../model/records/cluster-rollout.ts";
import type { ActiveTask, Run, StoredRefusal } from "../model/records/node-task.ts";
import { excerpt } from "../text/wording.ts";
import { SECOND } from "../time/clock.ts";
import type { BatchResult, PlannedAction, ReconcileRecords } from "./context.ts";
import { backOff } from "./timing.ts";

// What came of a round's actions is folded into the records before the next round decides.

const RETRY_MS = 5 * SECOND;
const MAX_STALE = 5;
const TOO_MANY_REQUESTS = 429;

export function subjectOf(action: PlannedAction): string {
  switch (action.kind) {
    case "patchNode":
      return `change node ${action.name}`;
    case "removePod":
      return `${action.evict ? "evict" : "delete"} pod ${action.namespace}/${action.name}`;
    case "restartDeployment":
      return `restart Deployment ${action.namespace}/${action.name}`;
    case "createJob":
      return `create Job ${action.job.metadata.namespace}/${action.job.metadata.name}`;
    case "deleteJob":
      return `delete Job ${action.namespace}/${action.name}`;
    case "expireJob":
      return `set the TTL of Job ${action.namespace}/${action.name}`;
    case "createNamespace":
      return `create the missing namespace ${action.name}`;
    case "createServiceAccount":
      return `create the missing service account ${action.namespace}/${action.name}`;
    case "putSecret":
    case "copySecret":
      return `write Secret ${action.namespace}/${action.name}`;
    case "putLease":
    case "deleteLease":
      return "write the Lease kube-system/fleetroll";
  }
}

export function lacksPermission({ status, message }: { status: number; message: string }): boolean {
  return status === 403 && / cannot \w+ resource /.test(message);
}

/** By the API server's words. A webhook that answers 429 asks for patience, as a disruption budget does. */
export function isFromWebhook({ status, message }: { status?: number; message: string }): boolean {
  return (
    status !== TOO_MANY_REQUESTS && /failed calling (admission )?webhook "|admission webhook ".*" denied/.test(message)
  );
}

function reasonOf(refusal: StoredRefusal): Reason {
  if (refusal.action === "createNamespace") return "NamespaceMissing";
  if (refusal.action === "createServiceAccount") return "ServiceAccountMissing";
  if (lacksPermission(refusal)) return "Forbidden";
  if (refusal.action === "createJob") return "PodRejected";
  const budget = refusal.status === TOO_MANY_REQUESTS || /disruption ?budget/i.test(refusal.message);
  return refusal.action === "removePod" && budget ? "DisruptionBudget" : "RequestRefused";
}

const REMEDIES: Partial<Record<Reason, string>> = {
  NamespaceMissing: "Create it, or grant that permission.",
  ServiceAccountMissing: "Create it, or grant that permission.",
  Forbidden: "Grant that permission.",
  DisruptionBudget: "It goes on once the budget allows: add a healthy replica, or loosen the budget.",
};

export function whyRefused(refusal: StoredRefusal): Condition {
  const reason = reasonOf(refusal);
  const overlap = /more than one PodDisruptionBudget/.test(refusal.message);
  const again = isFromWebhook(refusal)
    ? "It is tried again. If that webhook has no pod left, give it a node, or set its failurePolicy to Ignore."
    : "It is tried again.";
  const remedy = overlap ? "Change the budgets so that only one covers it." : (REMEDIES[reason] ?? again);
  return { reason, message: `Cannot ${refusal.subject}: ${excerpt(refusal.message)}. ${remedy}` };
}

function refusalIn(result: BatchResult, retryAt: number): StoredRefusal | undefined {
  for (const { action, outcome } of result.outcomes) {
    if (outcome.result !== "refused") continue;
    const { status, message } = outcome;
    return { action: action.kind, status, message: excerpt(message), subject: subjectOf(action), retryAt };
  }
  return undefined;
}

/** A cordon, an eviction or a Job: what must not land after a node has been given back. */
export function isHazard(action: PlannedAction): boolean {
  if (action.kind === "patchNode") return action.unschedulable === true;
  return action.kind === "createJob" || action.kind === "removePod" || action.kind === "restartDeployment";
}

export function taskAfter(task: ActiveTask, results: BatchResult[], now: number): ActiveTask {
  const result = results.find(({ batch }) => batch.run === task.run.id);
  if (!result) return task;
  const run: Run = { ...task.run };
  // An answer that comes after its own action was written off must not settle a later one.
  const inTime = now < result.batch.expiresAt + CALL_DEADLINE_MS;
  if (run.unsettled && inTime && !result.unknown && result.batch.actions.some(isHazard)) {
    run.unsettled = run.unsettled.count > 1 ? { ...run.unsettled, count: run.unsettled.count - 1 } : undefined;
  }
  for (const { action, outcome } of result.outcomes) {
    if (outcome.result === "done" && action.kind === "createJob" && run.job?.name === action.job.metadata.name) {
      run.job = { ...run.job, confirmed: true };
    }
  }
  if (result.unknown) return { ...task, run };

  const stale = result.outcomes.find(({ outcome }) => outcome.result === "stale")?.action;
  run.stale = stale ? (run.stale ?? 0) + 1 : undefined;
  run.refusal = refusalIn(result, now + RETRY_MS);
  if (stale && !run.refusal && (run.stale ?? 0) >= MAX_STALE) {
    const message = "what it needs is gone, or somebody else keeps changing it";
    run.refusal = { action: stale.kind, status: 409, message, subject: subjectOf(stale), retryAt: now + SECOND };
  }
  return { ...task, run };
}

export function clusterRolloutAfter(
  { clusterRollout, active, now }: ReconcileRecords,
  results: BatchResult[],
): ClusterRollout {
  const result = results.find(({ batch }) => batch.run === undefined);
  if (!result || result.unknown) return clusterRollout;
  const [first] = result.outcomes;
  // The slot goes with it, in the write that says how the cluster stands. A Lease that cannot be deleted lapses.
  // If another worker has started a node meanwhile, the slot stays and the Lease is taken again.
  if (first?.action.kind === "deleteLease")
    return { ...clusterRollout, lease: undefined, slot: active.length > 0 ? clusterRollout.slot : undefined };
  const refusal = refusalIn(result, backOff(now, clusterRollout.blockedSince ?? now, RETRY_MS));
  if (!refusal && clusterRollout.refusal?.action !== first?.action.kind) return clusterRollout;
  return { ...clusterRollout, refusal };
}
