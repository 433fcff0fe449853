import type { ClusterCondition } from "../../model/records/cluster-rollout.ts";
import type { TaskChange } from "../../model/records/node-task.ts";
import { type Idle, toAiling, toBlocked, toFailed, toSkipped, toUnhealthy, toWaiting } from "../cluster-state.ts";
import type { ClusterContext, Intent, ReconcileContext } from "../context.ts";
import type { Closed } from "../gate.ts";
import type { Unhealthy } from "../health/cluster-health.ts";
import { lookAgain } from "../timing.ts";

/** What comes next for a cluster, beside its nodes in progress. */
export type Next =
  | Idle
  | { kind: "plan" }
  /** Nothing, until a node ends or that time comes. */
  | { kind: "hold"; requeueAt?: number }
  /** A node could start, if the cluster had a slot. */
  | { kind: "ready" }
  | { kind: "act"; intents: Intent[] }
  | { kind: "change"; changes: TaskChange[] };

export function blocked(
  { now, clusterRollout }: Pick<ClusterContext, "now" | "clusterRollout">,
  why: ClusterCondition,
): Idle {
  return toBlocked(why, lookAgain(now, clusterRollout.blockedSince ?? now));
}

/** For a sign of harm, such as a node that is down or a check that says no. It counts only after an upgrade here. */
export function unwell(
  { now, clusterRollout }: Pick<ClusterContext, "now" | "clusterRollout">,
  why: ClusterCondition,
): Idle {
  return toUnhealthy(clusterRollout, why, lookAgain(now, clusterRollout.blockedSince ?? now));
}

export function idleWhileUnhealthy(unhealthy: Unhealthy): Idle {
  if (unhealthy.kind === "waiting") return { ...unhealthy, ...toAiling(unhealthy.why, unhealthy.requeueAt) };
  return { ...toFailed(unhealthy.why), failure: unhealthy.why };
}

export function restAt(
  { clusterRollout }: Pick<ClusterContext, "clusterRollout">,
  { standing, why, changesAt }: Closed,
): Idle {
  if (standing !== "waiting") return standing === "skipped" ? toSkipped(why) : toBlocked(why, changesAt);
  // Its reason is the rollout's, and is worked out when it is asked for.
  return toWaiting(clusterRollout);
}

export function failureOf({
  failed: [task],
  clusterRollout,
}: Pick<ReconcileContext, "failed" | "clusterRollout">): Idle | undefined {
  const why = task?.why ? { ...task.why, node: task.node } : clusterRollout.failure;
  return why && toFailed({ reason: why.reason, message: why.message, node: task?.node });
}
