import type { StageStatus } from "../../shared/model/api/views.ts";
import type { ClusterPhase } from "../../shared/model/phases.ts";
import { isIntendedWait, lacksEvidence, type Reason } from "../../shared/model/reasons.ts";
import type { Rollout } from "./read-rollout.ts";

/** Clusters of any stage that are held up for one reason. */
export interface Cause {
  reason: Reason | undefined;
  /** That of one of them. */
  message: string | undefined;
  clusters: string[];
}

export interface Causes {
  approvals: StageStatus[];
  /** Stages that hold the next one back until they are skipped, or get a healthy cluster. */
  unverified: StageStatus[];
  failures: Cause[];
  /** Waits that are unlikely to end without a person. */
  obstacles: Cause[];
  waits: Cause[];
}

function byReason({ clusters }: Rollout, phase: ClusterPhase): Cause[] {
  const held = clusters.filter(([, standing]) => standing.phase === phase);
  const intended = ({ reason }: Cause): number => Number(reason !== undefined && isIntendedWait(reason));
  return [...Map.groupBy(held, ([, { reason }]) => reason)]
    .map(([reason, alike]) => ({
      reason,
      message: alike.find(([, { message }]) => message)?.[1].message,
      clusters: alike.map(([name]) => name),
    }))
    .sort((a, b) => intended(a) - intended(b) || b.clusters.length - a.clusters.length);
}

/** Part of any rollout: a lone server restarts, or somebody else has the cluster for now. */
const PASSING: Reason[] = ["Unreachable", "ApiServerNotReady", "ClusterBusy", "HeldByOther", "WaitingForJob"];

function needsPerson({ reason }: Cause, { status }: Rollout): boolean {
  if (reason === undefined || isIntendedWait(reason)) return false;
  return !PASSING.includes(reason) || (status.inProgress === 0 && status.reason === reason);
}

/** How many things wait for a person. */
export function callsIn({ approvals, unverified, failures, obstacles }: Causes): number {
  return approvals.length + unverified.length + failures.length + obstacles.length;
}

export function causesOf(rollout: Rollout): Causes {
  const { status } = rollout;
  const blocked = status.rollout && status.phase !== "Aborted" ? byReason(rollout, "Blocked") : [];
  return {
    approvals: status.rollout ? status.stages.filter(({ reason }) => reason === "ApprovalNeeded") : [],
    unverified: status.stages.filter(({ phase, reason }) => phase !== "Succeeded" && lacksEvidence(reason)),
    failures: byReason(rollout, "Failed"),
    obstacles: blocked.filter((cause) => needsPerson(cause, rollout)),
    waits: blocked.filter((cause) => !needsPerson(cause, rollout)),
  };
}
