// The audit trail's entries for a change to a cluster's record or to one of its tasks.

import { isPreparatoryPart } from "../../model/recipe.ts";
import type { ClusterRollout } from "../../model/records/cluster-rollout.ts";
import type { NewEvent } from "../../model/records/event.ts";
import type { NodeTask, TaskChange } from "../../model/records/node-task.ts";
import { rolloutName } from "../../model/records/rollout.ts";
import { formatDuration } from "../../time/duration.ts";
import { STALL_MS } from "../timing.ts";

type Source = Omit<NewEvent, "type" | "message">;

function sourceOf({ upgrade, rollout, stage, cluster }: ClusterRollout): Source {
  return { upgrade, rollout: rolloutName({ upgrade, number: rollout }), stage, cluster };
}

export function clusterRolloutEvents(before: ClusterRollout, after: ClusterRollout): NewEvent[] {
  const source = { ...sourceOf(after), node: after.why?.node, reason: after.why?.reason };
  const cause = after.why?.message ?? "";
  if (after.stallReported && !before.stallReported) {
    const message = `Cluster ${after.cluster} has been blocked for ${formatDuration(STALL_MS)}. ${cause}`;
    return [{ ...source, type: "Stalled", message }];
  }
  if (after.standing === before.standing) return [];
  // A recheck that finds the same failure is no news.
  if (before.standing === "rechecking" && before.why?.message === after.why?.message) return [];
  if (after.standing === "failed")
    return [{ ...source, type: "Failed", message: `Cluster ${after.cluster} has failed. ${cause}` }];
  if (after.standing !== "succeeded" || !after.begun || before.standing === "looking") return [];
  return [{ ...source, type: "ClusterSucceeded", message: `Cluster ${after.cluster} is upgraded.` }];
}

function snapshotEvents(source: Source, { part, phase, node, version, snapshot }: NodeTask): NewEvent[] {
  if (part !== "snapshot" || phase !== "Succeeded") return [];
  const where = snapshot === undefined ? "Its Job's log could not be read for its path." : `It is ${snapshot}.`;
  return [
    { ...source, type: "SnapshotTaken", message: `Node ${node} has taken a snapshot before ${version}. ${where}` },
  ];
}

/** The audit trail has each node's start and end, and what went wrong in between. */
export function taskEvents(clusterRollout: ClusterRollout, { before, after }: TaskChange): NewEvent[] {
  if (!after || !(before?.run || after.run)) return [];
  const source = { ...sourceOf(clusterRollout), node: after.node };
  const subject = `Plan ${after.plan} at ${after.version}`;
  const warnings = (after.warnings ?? []).filter((warning) => !before?.warnings?.includes(warning));
  const events = warnings.map((message): NewEvent => ({ ...source, type: "Warning", message }));
  if (isPreparatoryPart(after.part) && after.phase !== "Failed") return [...events, ...snapshotEvents(source, after)];
  if (!before?.run)
    return [...events, { ...source, type: "NodeStarted", message: `Node ${after.node} starts ${subject}.` }];
  if (after.run) return events;

  const { reason, message = "" } = after.why ?? before.run.ending ?? {};
  if (after.phase === "Succeeded") {
    return [...events, { ...source, type: "NodeSucceeded", message: `Node ${after.node} has finished ${subject}.` }];
  }
  if (after.phase === "Failed") return [...events, { ...source, type: "NodeFailed", reason, message }];
  return [
    ...events,
    { ...source, type: "NodeGivenBack", reason, message: `Node ${after.node} was released. ${message}` },
  ];
}
