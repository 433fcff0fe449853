// The audit trail's entries for a change to a cluster's record or to one of its tasks.

import { hasStopped } from "../../model/phases.ts";
import { isPreparatoryPart } from "../../model/recipe.ts";
import type { ClusterRollout } from "../../model/records/cluster-rollout.ts";
import type { NewEvent } from "../../model/records/event.ts";
import type { NodeTask, Run, TaskChange } from "../../model/records/node-task.ts";
import { rolloutName } from "../../model/records/rollout.ts";
import type { Stage } from "../../model/upgrade.ts";
import { formatDuration } from "../../time/duration.ts";
import type { ClusterContext } from "../context.ts";
import { budgetsOf, specOf, stagesOf } from "../strategy.ts";
import { STALL_MS } from "../timing.ts";

export function sourceOf({ upgrade, rollout, stage, cluster }: ClusterRollout): Omit<NewEvent, "type" | "message"> {
  return { upgrade, rollout: rolloutName({ upgrade, number: rollout }), stage, cluster };
}

function eventAbout(record: ClusterRollout, type: NewEvent["type"], state: string): NewEvent {
  const { cluster, why } = record;
  const message = `Cluster ${cluster} ${state}.${why ? ` ${why.message}` : ""}`;
  return { ...sourceOf(record), node: why?.node, reason: why?.reason, type, message };
}

export function clusterStall(record: ClusterRollout): NewEvent {
  return eventAbout(record, "Stalled", `has been blocked for ${formatDuration(STALL_MS)}`);
}

/** `stops`: its stage allows no failure. The rollout's own end is then not notified, so this says it. */
export function clusterFailure(record: ClusterRollout, stops = false): NewEvent {
  return eventAbout(record, "Failed", stops ? "has failed, which stops the rollout" : "has failed");
}

/** A recheck that finds the same failure is no news, even if its message has changed. */
function isSameFailure({ standing, why }: ClusterRollout, after: ClusterRollout): boolean {
  return standing === "rechecking" && why?.reason === after.why?.reason && why?.node === after.why?.node;
}

export function clusterRolloutEvents(
  context: Pick<ClusterContext, "upgrade" | "rollout">,
  before: ClusterRollout,
  after: ClusterRollout,
): NewEvent[] {
  const { rollback, phase } = context.rollout;
  const plain = (type: NewEvent["type"], state: string): NewEvent[] => [
    { ...sourceOf(after), type, message: `Cluster ${after.cluster} ${state}.` },
  ];
  const started = after.begun && !before.begun;
  const events = started ? plain("ClusterStarted", `starts its ${rollback ? "rollback" : "upgrade"}`) : [];
  if (after.stallReported && !before.stallReported) return [...events, clusterStall(after)];
  if (after.standing === before.standing || isSameFailure(before, after)) return events;
  if (after.standing === "failed") {
    const stage = stagesOf(specOf(context)).find(({ name }) => name === after.stage);
    return [...events, clusterFailure(after, stage && allowsNoFailure(stage) && !hasStopped(phase))];
  }
  if (after.standing !== "succeeded" || !after.begun || before.standing === "looking") return events;
  return [...events, ...plain("ClusterSucceeded", `is ${rollback ? "rolled back" : "upgraded"}`)];
}

function allowsNoFailure(stage: Stage): boolean {
  return budgetsOf(stage, Number.MAX_SAFE_INTEGER).failures === 0;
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
  if (run.kubernetes) return { component: "kubelet", from, to };
  if (part) return { component: "control-plane", from: run.replaces, to };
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
