import type { Plan } from "../../model/plan.ts";
import type { Why } from "../../model/reasons.ts";
import { calendarAt } from "../calendar.ts";
import { stageOf } from "../rollout/enrolment.ts";
import { clusterDeleted, endOf, holdOf, isCatchingUp, turnOf } from "../rollout/stage-gate.ts";
import type { Situation } from "./work.ts";

export interface Closed {
  kind: "closed";
  /** What the cluster becomes once it has no node in progress. */
  standing: "skipped" | "waiting" | "blocked";
  why: Why;
  /** It will not open by itself, so nothing waits for it. */
  forGood?: boolean;
  /** When it opens, or stays closed for another reason. */
  changesAt?: number;
}

/** Whether a cordon or a Job may begin. While it is on hold, nothing begins and nothing is given back. */
export type Gate = { kind: "open"; until?: number } | { kind: "hold" } | Closed;

export function gateOf({ upgrade, rollout, cluster, member }: Omit<Situation, "revisions">): Gate {
  const dropped = cluster.deletedAt === undefined ? member.dropped : clusterDeleted(cluster.name);
  if (dropped) return { kind: "closed", standing: "skipped", why: dropped, forGood: true };

  const end = endOf(upgrade, rollout);
  if (end) {
    const revivable = end.reason === "Aborted" || end.reason === "RolloutFailed";
    return { kind: "closed", standing: revivable ? "waiting" : "skipped", why: end, forGood: true };
  }
  // A cluster that was relabelled a moment ago does not start under its old stage.
  if (isCatchingUp(upgrade, rollout) || stageOf(upgrade, rollout.scope, cluster) !== member.stage)
    return { kind: "hold" };

  const wait = holdOf(upgrade, rollout) ?? turnOf(upgrade, rollout, member.stage);
  if (wait) {
    const forGood = wait.reason === "PlanMissing" || wait.reason === "VersionExcluded";
    return { kind: "closed", standing: "waiting", why: wait, forGood };
  }
  const pause = clusterPause(cluster);
  return pause ? { kind: "closed", standing: "blocked", why: pause } : { kind: "open" };
}

export function clusterPause({ name, spec }: Situation["cluster"]): Why | undefined {
  return spec.paused
    ? { reason: "Paused", message: `Cluster ${name} is paused. To go on, apply it with paused: false.` }
    : undefined;
}

export function calendarGate(
  { upgrade, cluster, now }: Pick<Situation, "upgrade" | "cluster" | "now">,
  plan: Plan | undefined,
): Exclude<Gate, { kind: "hold" }> {
  const state = calendarAt(
    { cluster: cluster.spec, upgrade: upgrade.resource.spec, planWindow: plan?.spec.window },
    now,
  );
  if (state.open) return { kind: "open", until: state.until };
  const { reason, message, opensAt, relievedAt } = state;
  return { kind: "closed", standing: "blocked", why: { reason, message }, changesAt: relievedAt ?? opensAt };
}
