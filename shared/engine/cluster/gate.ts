// Whether a cordon or a Job may begin: by the rollout, by pauses and holds, and by the calendar.

import type { Condition } from "../../model/reasons.ts";
import type { ActiveTask } from "../../model/records/node-task.ts";
import { documentFor } from "../../model/records/upgrade-record.ts";
import { listOf } from "../../text/wording.ts";
import { checkHold } from "../calendar/hold.ts";
import { type Idle, observedOnCluster, toBlocked, toHeld, toSkipped, toWaiting } from "../cluster-state.ts";
import * as conditions from "../conditions/cluster.ts";
import { clusterDeleted } from "../conditions/rollout.ts";
import { type ClusterContext, type ReconcileContext, revisionOf } from "../context.ts";
import type { Closed, Gate } from "../gate.ts";
import { stageOf } from "../rollout/assignment.ts";
import { checkClusterTurn, checkEnded, checkSuspended, isCatchingUp } from "../rollout/stage-gate.ts";
import { specOf } from "../strategy.ts";
import { type ClusterSettings, calendarGate } from "./calendar-gate.ts";

/** Leaves out the calendar, which depends on the Plan. */
export function clusterGate(context: Omit<ClusterContext, "revisions">): Gate {
  const { upgrade, rollout, cluster, clusterRollout } = context;
  const dropped = cluster.deletedAt === undefined ? clusterRollout.dropped : clusterDeleted(cluster.name);
  if (dropped) return closedForGood(dropped, "skipped");

  const end = checkEnded(upgrade, rollout);
  // `retry` can restart a rollout that was aborted or has failed.
  if (end)
    return closedForGood(end, end.reason === "Aborted" || end.reason === "RolloutFailed" ? "waiting" : "skipped");

  // Until the rollout has taken in an edit, nothing begins: a relabelled cluster must not start under its old stage.
  const stage = stageOf(upgrade, rollout.scope, cluster);
  if (isCatchingUp(upgrade, rollout) || stage !== clusterRollout.stage) return { kind: "undecided" };

  const held = heldGate(context);
  if (held) return held;

  const wait = checkSuspended(upgrade, rollout) ?? checkClusterTurn(upgrade, rollout, clusterRollout);
  if (wait) {
    const forGood = wait.reason === "PlanMissing" || wait.reason === "VersionExcluded";
    return { kind: "closed", state: "waiting", why: wait, forGood };
  }
  const pause = clusterPause(context);
  return pause ? { kind: "closed", state: "blocked", why: pause } : { kind: "open" };
}

/** A rollback waits for the cluster instead of passing over it, since it would else succeed with the release still there. */
export function heldGate({
  rollout,
  cluster,
  protections,
  now,
}: ClusterSettings & { now: number }): Closed | undefined {
  const hold = checkHold(protections?.cluster ?? cluster, now);
  return (
    hold && { kind: "closed", state: rollout?.rollback ? "blocked" : "held", why: hold.why, changesAt: hold.until }
  );
}

/** The cluster's gate, narrowed to one node in progress. */
export function nodeGate(context: ReconcileContext, gate: Gate, task: ActiveTask): Gate {
  const { rollout, clusterRollout, active, failed } = context;
  const { run } = task;
  if (run.revision === undefined || task.rolloutId !== rollout.id)
    return closedForGood(conditions.taskSuperseded(task));
  if (gate.kind === "closed") return gate;
  if (clusterRollout.skippedNodes?.includes(task.node)) return closedForGood(conditions.nodeSkipped(task.node));
  const failing = active.find((other) => other.run.ending?.phase === "Failed") ?? failed[0];
  if ((failing || clusterRollout.failure) && !run.touched)
    return closedForGood(conditions.stoppedByFailure(failing?.node));
  return gate.kind === "undecided" ? gate : calendarGate(context, revisionOf(context, run.revision).plan, task);
}

function closedForGood(why: Condition, state: Closed["state"] = "waiting"): Closed {
  return { kind: "closed", state, why, forGood: true };
}

export function idleAtGate({ clusterRollout }: Pick<ClusterContext, "clusterRollout">, gate: Closed): Idle {
  if (gate.state === "waiting") return toWaiting(clusterRollout);
  if (gate.state === "held") return toHeld(gate.why, gate.changesAt);
  return gate.state === "skipped" ? toSkipped(gate.why) : toBlocked(observedOnCluster(gate.why), gate.changesAt);
}

export function clusterPause({ upgrade, cluster, protections }: ClusterSettings): Condition | undefined {
  const { name, spec } = protections?.cluster ?? cluster;
  if (spec.paused) return conditions.clusterPaused(name);
  return documentFor(upgrade, cluster.name)?.spec.paused ? conditions.clusterPausedByRun(cluster.name) : undefined;
}

export function describeChecks(context: Pick<ClusterContext, "upgrade" | "rollout">): string[] {
  const names = (specOf(context).checks ?? []).map(({ name }) => name);
  return names.length > 0 ? [`Checked before and after each node: ${listOf(names, 10)}.`] : [];
}
