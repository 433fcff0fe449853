// The audit trail's entries for a change to a cluster's record or to one of its tasks.

import { isPreparatoryPart } from "../../model/recipe.ts";
import type { ClusterRollout } from "../../model/records/cluster-rollout.ts";
import type { NewEvent } from "../../model/records/event.ts";
import type { NodeTask, Run, TaskChange } from "../../model/records/node-task.ts";
import { rolloutName } from "../../model/records/rollout.ts";
import { formatDuration } from "../../time/duration.ts";
import type { ClusterContext } from "../context.ts";
import { STALL_MS } from "../timing.ts";

export function sourceOf({ upgrade, rollout, stage, cluster }: ClusterRollout): Omit<NewEvent, "type" | "message"> {
  return { upgrade, rollout: rolloutName({ upgrade, number: rollout }), stage, cluster };
}

export function clusterRolloutEvents(before: ClusterRollout, after: ClusterRollout, rollsBack: boolean): NewEvent[] {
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
  const message = `Cluster ${after.cluster} is ${rollsBack ? "rolled back" : "upgraded"}.`;
  return [{ ...source, type: "ClusterSucceeded", message }];
}

/** The audit trail has each node's start and end, and what went wrong in between. */
export function taskEvents(clusterRollout: ClusterRollout, { before, after }: TaskChange): NewEvent[] {
  const run = before?.run ?? after?.run;
  if (!after || !run) return [];
  const warnings = (after.warnings ?? []).filter((warning) => !before?.warnings?.includes(warning));
  const events = warnings.map((message): NewEvent => ({ type: "Warning", message }));
  const startOrEnd = describeStartOrEnd(before, after);
  if (startOrEnd) events.push({ ...startOrEnd, plan: after.plan, ...versionsChangedBy(after, run) });
  const source = sourceOf({ ...clusterRollout, rollout: run.rollout ?? clusterRollout.rollout });
  return events.map((event) => ({ ...source, node: after.node, ...event }));
}

/** `to` is what the run aims for, whether or not it gets there. A kernel is known only once the node runs it. */
function versionsChangedBy({ part, from, version: to, phase, os }: NodeTask, run: Run): Partial<NewEvent> {
  if (isPreparatoryPart(part)) return {};
  if (run.kubernetes || part) return { component: run.kubernetes ? "kubelet" : "control-plane", from, to };
  if (!run.os) return { component: "plan", from: run.replaces, to };
  const result = phase === "Succeeded" && { to: os?.rebooted ? os.kernel : run.replaces, os };
  return { component: "kernel", from: run.replaces, ...result };
}

/** A hold that was given during the rollout has its own event. */
export function heldEvents(
  { rollout, cluster: { hold } }: Pick<ClusterContext, "rollout" | "cluster">,
  before: ClusterRollout | undefined,
  after: ClusterRollout,
): NewEvent[] {
  const wasHeld = before?.rollout === after.rollout && before.why?.reason === "Held";
  if (!hold || hold.at >= rollout.createdAt || after.why?.reason !== "Held" || wasHeld) return [];
  const { reason, message } = after.why;
  return [{ ...sourceOf(after), type: "ClusterHeld", by: hold.by, note: hold.reason, reason, message }];
}

function describeStartOrEnd(before: NodeTask | undefined, after: NodeTask): NewEvent | undefined {
  const { node, plan, version, part, phase, snapshot } = after;
  if (part === "snapshot" && phase === "Succeeded") {
    const where = snapshot === undefined ? "Its Job's log could not be read for its path." : `It is ${snapshot}.`;
    return { type: "SnapshotTaken", message: `Node ${node} has taken a snapshot before ${version}. ${where}` };
  }
  if (isPreparatoryPart(part) && phase !== "Failed") return undefined;
  const subject = `Plan ${plan} at ${version}`;
  if (!before?.run) return { type: "NodeStarted", message: `Node ${node} starts ${subject}.` };
  if (after.run) return undefined;
  if (phase === "Succeeded") return { type: "NodeSucceeded", message: `Node ${node} has finished ${subject}.` };
  const { reason, message = "" } = after.why ?? before.run.ending ?? {};
  if (phase === "Failed") return { type: "NodeFailed", reason, message };
  return { type: "NodeGivenBack", reason, message: `Node ${node} was released. ${message}` };
}
