import type { Plan } from "../../model/plan.ts";
import type { Condition } from "../../model/reasons.ts";
import { documentFor } from "../../model/records/upgrade-record.ts";
import { type Calendar, calendarAt } from "../calendar/calendar.ts";
import type { ClusterContext } from "../context.ts";
import { stageOf } from "../rollout/enrolment.ts";
import { clusterDeleted, endOf, holdOf, isCatchingUp, turnOf } from "../rollout/stage-gate.ts";

export interface Closed {
  kind: "closed";
  /** What the cluster becomes once it has no node in progress. */
  standing: "skipped" | "waiting" | "blocked";
  why: Condition;
  /** It will not open by itself, so nothing waits for it. */
  forGood?: boolean;
  /** When it opens, or stays closed for another reason. */
  changesAt?: number;
}

/** Whether a cordon or a Job may begin. While it is on hold, nothing begins and nothing is given back. */
export type Gate = { kind: "open"; until?: number } | { kind: "hold" } | Closed;

export function gateOf(situation: Omit<ClusterContext, "revisions">): Gate {
  const { upgrade, rollout, cluster, clusterRollout } = situation;
  const dropped = cluster.deletedAt === undefined ? clusterRollout.dropped : clusterDeleted(cluster.name);
  if (dropped) return { kind: "closed", standing: "skipped", why: dropped, forGood: true };

  const end = endOf(upgrade, rollout);
  if (end) {
    const revivable = end.reason === "Aborted" || end.reason === "RolloutFailed";
    return { kind: "closed", standing: revivable ? "waiting" : "skipped", why: end, forGood: true };
  }
  // A cluster that was relabelled a moment ago does not start under its old stage.
  if (isCatchingUp(upgrade, rollout) || stageOf(upgrade, rollout.scope, cluster) !== clusterRollout.stage)
    return { kind: "hold" };

  const wait = holdOf(upgrade, rollout) ?? turnOf(upgrade, rollout, clusterRollout.stage);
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
