import { silenceWarnings } from "../../shared/engine/cluster/hook-steps.ts";
import { isFinal, observesNodes, phaseOf } from "../../shared/engine/cluster-state.ts";
import { queued, queuedBehindFailure } from "../../shared/engine/conditions/cluster.ts";
import { pinCommands, withoutCommands } from "../../shared/engine/conditions/commands.ts";
import { releaseName } from "../../shared/engine/conditions/rollback.ts";
import { displayChannel } from "../../shared/engine/conditions/target.ts";
import type { ClusterContext } from "../../shared/engine/context.ts";
import type { Counts } from "../../shared/engine/rollout/assess-stage.ts";
import type { ShownRecords } from "../../shared/engine/rollout/commands.ts";
import { clusterCondition } from "../../shared/engine/rollout/stage-gate.ts";
import type { NodeFacts } from "../../shared/model/api/replies.ts";
import type {
  ClusterStatus,
  Explained,
  NodeStatus,
  PhaseCounts,
  Status,
  Target,
} from "../../shared/model/api/views.ts";
import type { ClusterPhase } from "../../shared/model/phases.ts";
import type { Condition } from "../../shared/model/reasons.ts";
import {
  CLUSTER_STATES,
  type ClusterRollout,
  type ClusterState,
  isStageName,
} from "../../shared/model/records/cluster-rollout.ts";
import type { InventoryNode } from "../../shared/model/records/node-inventory.ts";
import type { NodeTask } from "../../shared/model/records/node-task.ts";
import { type Rollout, rolloutName } from "../../shared/model/records/rollout.ts";
import type { UpgradeRecord } from "../../shared/model/records/upgrade-record.ts";
import { isoTime } from "../../shared/time/clock.ts";

// Turns stored records into the parts of API replies.

export function timeOf(epochMs: number | undefined): string | undefined {
  return epochMs === undefined ? undefined : isoTime(epochMs);
}

export function explained(why: Condition | undefined, since: number | undefined, nextCheckAt?: number): Explained {
  return { reason: why?.reason, message: why?.message, since: timeOf(since), nextCheckAt: timeOf(nextCheckAt) };
}

/** A message about this rollout, with no command that could act on another. */
export function textFor({ upgrade, rollout }: ShownRecords, text: string): string {
  if (!rollout) return text;
  return (isPast(upgrade, rollout) ? withoutCommands : pinCommands)(text, rolloutName(rollout));
}

export function conditionFor(records: ShownRecords, why: Condition | undefined): Condition | undefined {
  return why && { reason: why.reason, message: textFor(records, why.message) };
}

/** A newer rollout has replaced it, or its Upgrade was deleted. */
function isPast(upgrade: UpgradeRecord, { number }: Rollout): boolean {
  return number < upgrade.newest || number <= upgrade.buried || upgrade.deletedAt !== undefined;
}

/** A cluster in which no node is selected counts as Skipped, unless that is why the rollout has failed. One that cannot be rolled back has failed. */
export function phaseIn({ phase, why, rollback }: Rollout, standing: ClusterState): ClusterPhase {
  const selectsNothing = phase === "Failed" && (why?.reason === "NoNodesSelected" || why?.reason === "NodeExcluded");
  return standing === "unmatched" && (selectsNothing || rollback) ? "Failed" : phaseOf(standing);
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

export function rollbackIn(rollout: Rollout): Status["rollback"] {
  const { rollback } = rollout;
  return rollback && { of: releaseName(rollout, rollback), by: rollback.by };
}

export function stageNameOf({ stage }: Pick<ClusterRollout, "stage">): string | undefined {
  return isStageName(stage) ? stage : undefined;
}

type ClusterRecords = Pick<ClusterContext, "upgrade" | "rollout" | "clusterRollout">;

function nextCheckOf({ rollout, clusterRollout }: ClusterRecords): number | undefined {
  const { standing, due } = clusterRollout;
  return isFinal(standing) && standing !== "held" ? undefined : (due ?? rollout.due);
}

/** Until a cluster is planned again it has the last rollout's tasks. Of those, only the active and failed are shown. */
export function isCurrent({ rollout }: ClusterRecords, task: NodeTask): boolean {
  return task.rolloutId === rollout.id || task.run !== undefined || task.phase === "Failed";
}

/** A task's own condition counts only while the cluster's nodes are being observed, or once the task has ended. */
function whyOfTask({ upgrade, rollout, clusterRollout }: ClusterRecords, task: NodeTask): Condition | undefined {
  if (!isPendingOrActive(task) || (task.why && observesNodes(clusterRollout))) return task.why;
  const { standing, slot, planned } = clusterRollout;
  const why = clusterCondition(upgrade, rollout, clusterRollout);
  // A node in progress takes on only a reason of the whole cluster, such as a silent API server.
  if (task.run) return why?.node === undefined && standing === "blocked" ? why : task.why;
  const otherNode = why?.node === task.node ? undefined : why?.node;
  if (standing === "failed" && otherNode !== undefined && !planned?.verdict) return queuedBehindFailure(otherNode);
  const nodesInProgress = standing === "running" || (slot && why?.node !== undefined);
  return why && !nodesInProgress ? why : queued(task.node, otherNode);
}

function isPendingOrActive({ run, phase }: NodeTask): boolean {
  return run !== undefined || phase === "Pending";
}

export function nodeFacts(node: InventoryNode): NodeFacts {
  const { name, server, ready, unschedulable, version, os: osImage, kernel, architecture, runtime } = node;
  return { name, server, ready, unschedulable, version, osImage, kernel, architecture, runtime };
}

export function nodeStatus(records: ClusterRecords, task: NodeTask): NodeStatus {
  return {
    ...{ name: task.node, plan: task.plan, phase: task.phase, from: task.from, to: task.version },
    ...explained(
      conditionFor(records, whyOfTask(records, task)),
      task.since,
      isPendingOrActive(task) ? nextCheckOf(records) : undefined,
    ),
    snapshot: task.snapshot,
    os: task.os,
    warnings: task.warnings?.map((text) => textFor(records, text)),
  };
}

export function clusterStatus(records: ClusterRecords, tasks: NodeTask[]): ClusterStatus {
  const { upgrade, rollout, clusterRollout } = records;
  const { planned } = clusterRollout;
  const why = conditionFor(records, clusterCondition(upgrade, rollout, clusterRollout));
  const warnings = [...silenceWarnings(records), ...(planned?.warnings ?? [])].map((text) => textFor(records, text));
  return {
    name: clusterRollout.cluster,
    stage: stageNameOf(clusterRollout),
    phase: phaseIn(rollout, clusterRollout.standing),
    ...explained(why, clusterRollout.since, nextCheckOf(records)),
    progress: planned?.total ? { done: planned.done, total: planned.total } : undefined,
    stops: planned?.stops,
    expedited: clusterRollout.expedited && true,
    warnings: warnings.length > 0 ? warnings : undefined,
    nodes: tasks.filter((task) => isCurrent(records, task)).map((task) => nodeStatus(records, task)),
  };
}
