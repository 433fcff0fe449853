import { calendarAt } from "../../shared/engine/calendar/calendar.ts";
import { calendarFor } from "../../shared/engine/cluster/gate.ts";
import type { ClusterContext } from "../../shared/engine/context.ts";
import type { Account, AccountNode } from "../../shared/model/api/views.ts";
import type { Plan } from "../../shared/model/plan.ts";
import type { PreflightRecord } from "../../shared/model/records/cluster-rollout.ts";
import type { NodeTask } from "../../shared/model/records/node-task.ts";
import { isoTime } from "../../shared/time/clock.ts";
import { timeOf } from "./views.ts";

// The parts of an explanation that are data, and not words.

export function timelineOf({ timeline }: NodeTask): AccountNode["timeline"] {
  return timeline?.map(([phase, at]) => ({ phase, at: isoTime(at) }));
}

/** A recipe's Plans are not among the rollout's revisions, and have no window. */
export function nextPlanOf({ rollout, revisions }: ClusterContext, tasks: NodeTask[]): Plan | undefined {
  const next = tasks.find(({ phase }) => phase === "Pending") ?? rollout.plans[0];
  return next && revisions.get(next.revision)?.plan;
}

export function windowOf(
  setting: Pick<ClusterContext, "upgrade" | "cluster" | "protections" | "now">,
  plan?: Plan,
): Account["window"] {
  const state = calendarAt(calendarFor(setting, plan), setting.now);
  return { open: state.open, changesAt: timeOf(state.open ? state.until : state.opensAt) };
}

export function preflightOf({ passed, blockers = [], ignored, warnings }: PreflightRecord): Account["preflight"] {
  return {
    passedAt: timeOf(passed?.at),
    findings: [
      ...blockers.map((why) => ({ effect: "blocks" as const, ...why })),
      ...ignored.map(({ reason, message }) => ({ effect: "ignored" as const, reason, message })),
      ...warnings.map((message) => ({ effect: "warns" as const, message })),
    ],
  };
}
