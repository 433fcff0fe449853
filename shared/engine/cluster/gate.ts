import type { Plan } from "../../model/plan.ts";
import type { Condition } from "../../model/reasons.ts";
import type { ActiveTask } from "../../model/records/node-task.ts";
import { documentFor } from "../../model/records/upgrade-record.ts";
import { type Calendar, calendarAt } from "../calendar/calendar.ts";
import { type ClusterContext, type ReconcileContext, revisionOf } from "../context.ts";
import type { Closed, Gate } from "../gate.ts";
import { stageOf } from "../rollout/assignment.ts";
import { checkEnded, checkStageOrder, checkSuspended, clusterDeleted, isCatchingUp } from "../rollout/stage-gate.ts";

export function gateOf(situation: Omit<ClusterContext, "revisions">): Gate {
  const { upgrade, rollout, cluster, clusterRollout } = situation;
  const dropped = cluster.deletedAt === undefined ? clusterRollout.dropped : clusterDeleted(cluster.name);
  if (dropped) return { kind: "closed", standing: "skipped", why: dropped, forGood: true };

  const end = checkEnded(upgrade, rollout);
  if (end) {
    const revivable = end.reason === "Aborted" || end.reason === "RolloutFailed";
    return { kind: "closed", standing: revivable ? "waiting" : "skipped", why: end, forGood: true };
  }
  // A cluster that was relabelled a moment ago does not start under its old stage.
  if (isCatchingUp(upgrade, rollout) || stageOf(upgrade, rollout.scope, cluster) !== clusterRollout.stage)
    return { kind: "hold" };

  const wait = checkSuspended(upgrade, rollout) ?? checkStageOrder(upgrade, rollout, clusterRollout.stage);
  if (wait) {
    const forGood = wait.reason === "PlanMissing" || wait.reason === "VersionExcluded";
    return { kind: "closed", standing: "waiting", why: wait, forGood };
  }
  const pause = clusterPause(situation);
  return pause ? { kind: "closed", standing: "blocked", why: pause } : { kind: "open" };
}

type Setting = Pick<ClusterContext, "upgrade" | "cluster" | "protections">;

export function clusterPause({ upgrade, cluster, protections }: Setting): Condition | undefined {
  const { name, spec } = protections?.cluster ?? cluster;
  if (spec.paused)
    return { reason: "Paused", message: `Cluster ${name} is paused. To go on, apply it with paused: false.` };
  const message = `Cluster ${cluster.name} is paused in the files of this run. To go on, run them with paused: false.`;
  return documentFor(upgrade, cluster.name)?.spec.paused ? { reason: "Paused", message } : undefined;
}

/** A run's own Cluster document adds to what is stored, and lifts none of it. */
export function calendarFor({ upgrade, cluster, protections }: Setting, plan?: Plan): Calendar {
  const stored = (protections?.cluster ?? cluster).spec;
  const own = documentFor(upgrade, cluster.name)?.spec;
  const { timeZone } = stored;
  const standing = (protections?.upgrades ?? []).map(({ resource: { metadata, spec } }) => ({
    owner: `standing Upgrade ${metadata.name}`,
    spec: { timeZone, freezes: spec.freezes },
  }));
  return {
    cluster: own ? { ...own, timeZone: own.timeZone ?? timeZone } : stored,
    upgrade: upgrade.resource.spec,
    planWindow: plan?.spec.window,
    others: own ? [...standing, { owner: "stored Cluster", spec: stored }] : standing,
    ignoresFreezesAt: upgrade.run?.ignoresFreezesAt,
  };
}

export function calendarGate(
  setting: Setting & { now: number },
  plan: Plan | undefined,
): Exclude<Gate, { kind: "hold" }> {
  const state = calendarAt(calendarFor(setting, plan), setting.now);
  if (state.open) return { kind: "open", until: state.until };
  const { reason, opensAt, relievedAt } = state;
  const remedy = reason === "Frozen" && setting.upgrade.run ? " To go ahead anyway, run it with --ignore Frozen." : "";
  const why = { reason, message: state.message + remedy };
  return { kind: "closed", standing: "blocked", why, changesAt: relievedAt ?? opensAt };
}

/** The freeze that would hold the cluster now, but for `--ignore Frozen`. */
export function ignoredFreeze(setting: Setting & { now: number }): Condition | undefined {
  const calendar = calendarFor(setting);
  if (calendar.ignoresFreezesAt === undefined) return undefined;
  const state = calendarAt({ ...calendar, ignoresFreezesAt: undefined }, setting.now);
  return !state.open && state.reason === "Frozen" ? { reason: state.reason, message: state.message } : undefined;
}

function closedForGood(why: Condition): Closed {
  return { kind: "closed", standing: "waiting", why, forGood: true };
}

/** The cluster's gate, narrowed to one node. */
export function nodeGate(work: ReconcileContext, clusterGate: Gate, task: ActiveTask): Gate {
  const { run } = task;
  if (run.revision === undefined || task.rolloutId !== work.rollout.id) {
    return closedForGood({
      reason: "Superseded",
      message: `Plan ${task.plan} at ${task.version} is no longer the target.`,
    });
  }
  if (clusterGate.kind === "closed") return clusterGate;
  if (work.clusterRollout.skippedNodes?.includes(task.node)) {
    return closedForGood({ reason: "SkippedByUser", message: `Node ${task.node} was skipped.` });
  }
  const failing = work.active.find((other) => other.run.ending?.phase === "Failed") ?? work.failed[0];
  if ((failing || work.clusterRollout.failure) && !run.touched) {
    return closedForGood({ reason: "Queued", message: `${failing ? `Node ${failing.node}` : "A check"} has failed.` });
  }
  return clusterGate.kind === "hold" ? clusterGate : calendarGate(work, revisionOf(work, run.revision).plan);
}
