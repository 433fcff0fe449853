// Describes actions, and tells from the API server's status and words why it refused one.

import { STEP_MARK, stepMarkOf } from "../model/marks.ts";
import type { Condition, Reason } from "../model/reasons.ts";
import type { StoredRefusal } from "../model/records/node-task.ts";
import { actionRefused, type Remedy } from "./conditions/cluster.ts";
import type { PlannedAction } from "./context.ts";

const TOO_MANY_REQUESTS = 429;

/** Completes "Cannot …". */
export function describeAction(action: PlannedAction): string {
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

/** A webhook that answers 429 does not count: like a PodDisruptionBudget, it only asks to wait. */
export function isFromWebhook({ status, message }: { status?: number; message: string }): boolean {
  return (
    status !== TOO_MANY_REQUESTS && /failed calling (admission )?webhook "|admission webhook ".*" denied/.test(message)
  );
}

export function whyRefused(refusal: StoredRefusal): Condition {
  const [reason, remedy] = classify(refusal);
  const overlapping = refusal.message.includes("more than one PodDisruptionBudget");
  return actionRefused(refusal, reason, overlapping ? "overlappingBudgets" : remedy);
}

function classify(refusal: StoredRefusal): [Reason, Remedy] {
  const { action, status, message } = refusal;
  if (action === "createNamespace") return ["NamespaceMissing", "create"];
  if (action === "createServiceAccount") return ["ServiceAccountMissing", "create"];
  if (lacksPermission(refusal)) return ["Forbidden", "permission"];
  const byBudget = status === TOO_MANY_REQUESTS || /disruption ?budget/i.test(message);
  if (action === "removePod" && byBudget) return ["DisruptionBudget", "budget"];
  return [action === "createJob" ? "PodRejected" : "RequestRefused", isFromWebhook(refusal) ? "webhook" : "retry"];
}

/** The start of a drain, a cordon, an eviction, a restart or a Job. None may land after its node is released. */
export function isDisruptive(action: PlannedAction): boolean {
  if (action.kind === "patchNode") {
    // A node that somebody else has cordoned gets only its mark before the drain, and a late mark would stay on it.
    const mark = action.annotations?.[STEP_MARK];
    return (
      action.unschedulable === true || (!!mark && stepMarkOf({ annotations: { [STEP_MARK]: mark } })?.step === "drain")
    );
  }
  return action.kind === "createJob" || action.kind === "removePod" || action.kind === "restartDeployment";
}
