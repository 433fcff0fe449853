import { isFinal, phaseOf } from "../../shared/engine/cluster-state.ts";
import { displayChannel } from "../../shared/engine/conditions/target.ts";
import type { Counts } from "../../shared/engine/rollout/assess-stage.ts";
import { clusterCondition } from "../../shared/engine/rollout/stage-gate.ts";
import type { ClusterStatus, Explained, NodeStatus, PhaseCounts, Target } from "../../shared/model/api/views.ts";
import type { ClusterPhase } from "../../shared/model/phases.ts";
import { type Condition, isIntendedWait, type Reason } from "../../shared/model/reasons.ts";
import {
  CLUSTER_STATES,
  type ClusterRollout,
  type ClusterState,
  isStageName,
} from "../../shared/model/records/cluster-rollout.ts";
import type { NodeTask } from "../../shared/model/records/node-task.ts";
import type { Rollout } from "../../shared/model/records/rollout.ts";
import type { UpgradeRecord } from "../../shared/model/records/upgrade-record.ts";
import { isoTime } from "../../shared/time/clock.ts";

// From records to what users read.

export function timeOf(epochMs: number | undefined): string | undefined {
  return epochMs === undefined ? undefined : isoTime(epochMs);
}

export function explained(why: Condition | undefined, since: number | undefined, nextCheckAt?: number): Explained {
  return { reason: why?.reason, message: why?.message, since: timeOf(since), nextCheckAt: timeOf(nextCheckAt) };
}

/** A cluster in which no node is selected is passed over, unless that is what the rollout has failed by. */
export function phaseIn({ phase, why }: Rollout, standing: ClusterState): ClusterPhase {
  const selectsNothing = phase === "Failed" && (why?.reason === "NoNodesSelected" || why?.reason === "NodeExcluded");
  return standing === "unmatched" && selectsNothing ? "Failed" : phaseOf(standing);
}

export function phaseCounts(rollout: Rollout, ofStages: Counts[]): PhaseCounts {
  const total: PhaseCounts = {};
  for (const counts of ofStages) {
    for (const standing of CLUSTER_STATES) {
      const phase = phaseIn(rollout, standing);
      if (counts[standing]) total[phase] = (total[phase] ?? 0) + counts[standing];
    }
  }
  return total;
}

export function targetsIn({ plans }: Rollout): Target[] {
  return plans.map(({ name, version, channel, stops }) => ({
    plan: name,
    version,
    channel: channel && displayChannel(channel),
    stops,
  }));
}

export function stageNameOf({ stage }: Pick<ClusterRollout, "stage">): string | undefined {
  return isStageName(stage) ? stage : undefined;
}

/** A cluster in a rollout. */
export interface Membership {
  upgrade: UpgradeRecord;
  rollout: Rollout;
  clusterRollout: ClusterRollout;
}

function nextCheckOf({ rollout, clusterRollout }: Membership): number | undefined {
  return isFinal(clusterRollout.standing) ? undefined : (clusterRollout.due ?? rollout.due);
}

/** Until a cluster is planned anew, its tasks are those of the rollout before. Only what still matters of them is shown. */
export function isCurrent({ rollout }: Membership, task: NodeTask): boolean {
  return task.rolloutId === rollout.id || task.run !== undefined || task.phase === "Failed";
}

function whyPending(membership: Membership, task: NodeTask): Condition {
  const { upgrade, rollout, clusterRollout } = membership;
  const why = clusterCondition(upgrade, rollout, clusterRollout);
  const other = why?.node === task.node ? undefined : why?.node;
  if (clusterRollout.standing === "failed" && other !== undefined && !clusterRollout.planned?.verdict) {
    return { reason: "Queued", message: `Node ${other} has failed, so no further node starts.` };
  }
  if (why && clusterRollout.standing !== "running" && !(clusterRollout.slot && why.node !== undefined)) return why;
  return {
    reason: "Queued",
    message: `Node ${task.node} waits its turn${other === undefined ? "" : `, after ${other}`}.`,
  };
}

const UNSEEN: ClusterState[] = ["waiting", "halted", "ready", "unreachable", "skipped"];
const BEFORE_ANY_NODE: Reason[] = ["WindowNeverOpens", "ConcurrencyZero", "ClusterBusy"];
const NO_ANSWER: Reason[] = ["Unreachable", "Unauthorized"];

/** Nobody looks at the nodes of a cluster that waits as a whole, so what held one up may have long cleared. */
function nodesGoUnseen({ standing, why }: ClusterRollout): boolean {
  if (standing !== "blocked" || !why) return UNSEEN.includes(standing);
  return isIntendedWait(why.reason) || [...BEFORE_ANY_NODE, ...NO_ANSWER].includes(why.reason);
}

function whyOfTask(membership: Membership, task: NodeTask): Condition | undefined {
  const { standing, why } = membership.clusterRollout;
  // What holds up the whole cluster, such as a silent API server, says more than what the node was last doing.
  if (task.run && standing === "blocked" && why && why.node === undefined) return why;
  if (task.phase === "Pending" && nodesGoUnseen(membership.clusterRollout)) return whyPending(membership, task);
  // Nor does anybody look at those of a cluster that has failed.
  const besideFailure = standing === "failed" && task.why?.reason !== why?.reason;
  if (task.phase === "Pending" && besideFailure) return whyPending(membership, task);
  return task.why ?? (task.phase === "Pending" ? whyPending(membership, task) : undefined);
}

export function nodeStatus(membership: Membership, task: NodeTask): NodeStatus {
  const waits = task.run !== undefined || task.phase === "Pending";
  return {
    ...{ name: task.node, plan: task.plan, phase: task.phase, from: task.from, to: task.version },
    ...explained(whyOfTask(membership, task), task.since, waits ? nextCheckOf(membership) : undefined),
    snapshot: task.snapshot,
    warnings: task.warnings,
  };
}

export function clusterStatus(membership: Membership, tasks: NodeTask[]): ClusterStatus {
  const { upgrade, rollout, clusterRollout } = membership;
  const { planned } = clusterRollout;
  return {
    name: clusterRollout.cluster,
    stage: stageNameOf(clusterRollout),
    phase: phaseIn(rollout, clusterRollout.standing),
    ...explained(clusterCondition(upgrade, rollout, clusterRollout), clusterRollout.since, nextCheckOf(membership)),
    progress: planned && { done: planned.done, total: planned.total },
    stops: planned?.stops,
    warnings: planned?.warnings.length ? planned.warnings : undefined,
    nodes: tasks.filter((task) => isCurrent(membership, task)).map((task) => nodeStatus(membership, task)),
  };
}
