import type { Why } from "../../model/reasons.ts";
import type { WorkloadWaits } from "../../model/records/baseline.ts";
import type { ClusterWhy, Standing } from "../../model/records/cluster-rollout.ts";
import type { TaskChange } from "../../model/records/node-task.ts";
import type { Intent, Situation, Work } from "../context.ts";
import { lookAgain } from "../timing.ts";
import type { Closed } from "./gate.ts";

/** What a cluster becomes, once it has no node in progress. */
export interface Rest {
  kind: "rest";
  standing: Standing;
  why?: ClusterWhy;
  checkAt?: number;
  /** What holds it up may be the upgrade's own doing, so no other cluster takes its place. */
  keepSlot?: boolean;
  /** For how long checks have said no. */
  checkFailingSince?: number;
  workloadWaits?: WorkloadWaits;
  /** Every workload has been seen back after the last node. */
  verified?: boolean;
  failure?: Why;
}

/** What comes next for a cluster, beside its nodes in progress. */
export type Next =
  | Rest
  | { kind: "plan" }
  /** Nothing, until a node ends or that time comes. */
  | { kind: "hold"; checkAt?: number }
  /** A node could start, if the cluster had a slot. */
  | { kind: "ready" }
  | { kind: "act"; intents: Intent[] }
  | { kind: "change"; changes: TaskChange[] };

export function blocked({ now, member }: Pick<Situation, "now" | "member">, why: ClusterWhy): Rest {
  return { kind: "rest", standing: "blocked", why, checkAt: lookAgain(now, member.blockedSince ?? now) };
}

/** For a sign of harm, such as a node that is down or a check that says no. It counts only after an upgrade here. */
export function unwell(situation: Pick<Situation, "now" | "member">, why: ClusterWhy): Rest {
  return { ...blocked(situation, why), standing: situation.member.begun ? "ailing" : "blocked" };
}

export function restAt({ member }: Pick<Situation, "member">, { standing, why, changesAt }: Closed): Rest {
  if (standing !== "waiting") return { kind: "rest", standing, why, checkAt: changesAt };
  // Its reason is the rollout's, and is worked out when it is asked for.
  return { kind: "rest", standing: member.begun ? "halted" : "waiting" };
}

export function failureOf({ failed: [task], member }: Pick<Work, "failed" | "member">): Rest | undefined {
  const why = task?.why ? { ...task.why, node: task.node } : member.failure;
  return (
    why && { kind: "rest", standing: "failed", why: { reason: why.reason, message: why.message, node: task?.node } }
  );
}
