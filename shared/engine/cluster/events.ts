import { isChore } from "../../model/recipe.ts";
import type { ClusterRollout } from "../../model/records/cluster-rollout.ts";
import type { NewEvent } from "../../model/records/event.ts";
import type { NodeTask, TaskChange } from "../../model/records/node-task.ts";
import { rolloutName } from "../../model/records/rollout.ts";
import { formatDuration } from "../../time/duration.ts";
import { STALL_MS } from "../timing.ts";

function placeOf({ upgrade, rollout, stage, cluster }: ClusterRollout): Omit<NewEvent, "type" | "message"> {
  return { upgrade, rollout: rolloutName({ upgrade, number: rollout }), stage, cluster };
}

export function clusterRolloutEvents(before: ClusterRollout, after: ClusterRollout): NewEvent[] {
  const place = { ...placeOf(after), node: after.why?.node, reason: after.why?.reason };
  const words = after.why?.message ?? "";
  if (after.stallReported && !before.stallReported) {
    return [
      {
        ...place,
        type: "Stalled",
        message: `Cluster ${after.cluster} has been blocked for ${formatDuration(STALL_MS)}. ${words}`,
      },
    ];
  }
  if (after.standing === before.standing) return [];
  if (before.standing === "rechecking" && before.why?.message === after.why?.message) return [];
  if (after.standing === "failed")
    return [{ ...place, type: "Failed", message: `Cluster ${after.cluster} has failed. ${words}` }];
  if (after.standing !== "succeeded" || !after.begun || before.standing === "looking") return [];
  return [{ ...place, type: "ClusterSucceeded", message: `Cluster ${after.cluster} is upgraded.` }];
}

function snapshotEvents(
  place: Omit<NewEvent, "type" | "message">,
  { part, phase, node, version, snapshot }: NodeTask,
): NewEvent[] {
  if (part !== "snapshot" || phase !== "Succeeded") return [];
  const where = snapshot === undefined ? "Its Job's log could not be read for its path." : `It is ${snapshot}.`;
  return [
    { ...place, type: "SnapshotTaken", message: `Node ${node} has taken a snapshot before ${version}. ${where}` },
  ];
}

/** The audit trail has each node's start and end, and what went wrong in between. */
export function taskEvents(clusterRollout: ClusterRollout, { before, after }: TaskChange): NewEvent[] {
  if (!after || !(before?.run || after.run)) return [];
  const place = { ...placeOf(clusterRollout), node: after.node };
  const subject = `Plan ${after.plan} at ${after.version}`;
  const warnings = (after.warnings ?? []).filter((warning) => !before?.warnings?.includes(warning));
  const events = warnings.map((message): NewEvent => ({ ...place, type: "Warning", message }));
  if (isChore(after.part) && after.phase !== "Failed") return [...events, ...snapshotEvents(place, after)];
  if (!before?.run)
    return [...events, { ...place, type: "NodeStarted", message: `Node ${after.node} starts ${subject}.` }];
  if (after.run) return events;

  const { reason, message = "" } = after.why ?? before.run.ending ?? {};
  if (after.phase === "Succeeded") {
    return [...events, { ...place, type: "NodeSucceeded", message: `Node ${after.node} has finished ${subject}.` }];
  }
  if (after.phase === "Failed") return [...events, { ...place, type: "NodeFailed", reason, message }];
  return [...events, { ...place, type: "NodeGivenBack", reason, message: `Node ${after.node} was let go. ${message}` }];
}
