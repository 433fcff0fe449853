import type { Condition } from "../../model/reasons.ts";
import type { WorkloadWaits } from "../../model/records/baseline.ts";
import type { ClusterCondition, ClusterState } from "../../model/records/cluster-rollout.ts";
import type { TaskChange } from "../../model/records/node-task.ts";
import type { ClusterContext, Intent, ReconcileContext } from "../context.ts";
import type { Closed } from "../gate.ts";
import type { Unhealthy } from "../health/cluster-health.ts";
import { lookAgain } from "../timing.ts";

/** What a cluster becomes, once it has no node in progress. */
export interface Idle {
  kind: "rest";
  standing: ClusterState;
  why?: ClusterCondition;
  requeueAt?: number;
  /** What holds it up may be the upgrade's own doing, so no other cluster takes its place. */
  keepSlot?: boolean;
  /** For how long checks have said no. */
  checkFailingSince?: number;
  workloadWaits?: WorkloadWaits;
  /** Every workload has been seen back after the last node. */
  verified?: boolean;
  failure?: Condition;
}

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
  return { kind: "rest", standing: "blocked", why, requeueAt: lookAgain(now, clusterRollout.blockedSince ?? now) };
}

/** For a sign of harm, such as a node that is down or a check that says no. It counts only after an upgrade here. */
export function unwell(situation: Pick<ClusterContext, "now" | "clusterRollout">, why: ClusterCondition): Idle {
  return { ...blocked(situation, why), standing: situation.clusterRollout.begun ? "ailing" : "blocked" };
}

export function idleWhileUnhealthy(unhealthy: Unhealthy): Idle {
  if (unhealthy.kind === "waiting") return { ...unhealthy, kind: "rest", standing: "ailing" };
  return { kind: "rest", standing: "failed", why: unhealthy.why, failure: unhealthy.why };
}

export function restAt(
  { clusterRollout }: Pick<ClusterContext, "clusterRollout">,
  { standing, why, changesAt }: Closed,
): Idle {
  if (standing !== "waiting") return { kind: "rest", standing, why, requeueAt: changesAt };
  // Its reason is the rollout's, and is worked out when it is asked for.
  return { kind: "rest", standing: clusterRollout.begun ? "halted" : "waiting" };
}

export function failureOf({
  failed: [task],
  clusterRollout,
}: Pick<ReconcileContext, "failed" | "clusterRollout">): Idle | undefined {
  const why = task?.why ? { ...task.why, node: task.node } : clusterRollout.failure;
  return (
    why && { kind: "rest", standing: "failed", why: { reason: why.reason, message: why.message, node: task?.node } }
  );
}
