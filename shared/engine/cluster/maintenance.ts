// Follows each decision about a cluster with what it means for the hooks: a maintenance begins or ends, and calls fall
// due. It goes by the records alone, so it works for a cluster that does not answer.

import { digestOf } from "../../data/digest.ts";
import type { Condition } from "../../model/reasons.ts";
import type { ClusterRollout } from "../../model/records/cluster-rollout.ts";
import type { NewEvent } from "../../model/records/event.ts";
import type { Maintenance, MaintenanceEnd } from "../../model/records/maintenance.ts";
import { isActive } from "../../model/records/node-task.ts";
import { MINUTE } from "../../time/clock.ts";
import { receiverRemoved } from "../conditions/hooks.ts";
import { superseded } from "../conditions/rollout.ts";
import type { ClusterContext, Decision, ReconcileRecords } from "../context.ts";
import { type HookCall, hookInProgress, hooksAt, hooksOf } from "../hooks.ts";
import { backOff, earliest, HOOKS_CHECK_MS, nextDue } from "../timing.ts";
import { sourceOf } from "./events.ts";
import { clusterGate } from "./gate.ts";
import { Calls, scheduleEnd, scheduleStep } from "./hook-calls.ts";
import { isOver } from "./hook-steps.ts";
import { needsSilence, scheduleSilences } from "./silences.ts";

/** `records` are those that the decision was made on, with the time as it is now. */
export function trackMaintenance(
  records: ReconcileRecords,
  decision: Decision,
): Decision & { calls: HookCall[]; events: NewEvent[] } {
  const { hookWait, changes } = decision;
  const { maintenance: stored, afterHooks: owed } = decision.clusterRollout;
  if (!stored && !owed && hooksOf(records).length === 0) return { ...decision, calls: [], events: [] };
  const changed = new Set(changes.map(({ before }) => before));
  const unchanged = [...records.active, ...records.failed].filter((task) => !changed.has(task));
  const tasks = [...unchanged, ...changes.flatMap(({ after }) => after ?? [])];
  const inProgress = tasks.some(isActive);
  const context = { ...records, clusterRollout: begin(records, decision, inProgress) };
  const { clusterRollout, now } = context;
  const afterHooks = clusterRollout.standing === "succeeded" ? undefined : clusterRollout.afterHooks;
  const open = clusterRollout.maintenance;
  if (!open) return { ...decision, clusterRollout: { ...clusterRollout, afterHooks }, calls: [], events: [] };

  const receivers = hooksAt(context, "afterCluster").flatMap(({ name, http }) => (http ? name : []));
  const events = (open.end?.untold.map(({ name }) => name) ?? open.receivers)
    .filter((name) => !receivers.includes(name) && !isTold(clusterRollout, name))
    .map(
      (name): NewEvent => ({
        ...sourceOf(clusterRollout),
        type: "Warning",
        message: receiverRemoved(name, clusterRollout.cluster),
      }),
    );
  const calls = new Calls(now);
  const end =
    open.end ?? (inProgress || hookInProgress(clusterRollout) ? undefined : findEnd(context, open, receivers));
  const silenced = !end && (hookWait === "silences" || needsSilence(context, open, tasks));
  const maintenance: Maintenance = {
    ...open,
    receivers,
    current: end ? undefined : scheduleStep(context, open, hookWait, calls),
    silences: scheduleSilences(context, open, silenced, calls),
    end: end && scheduleEnd(context, open, end, calls),
  };
  if (isOver(maintenance) && maintenance.silences.length === 0) {
    // A cluster with a slot may be waiting for this.
    const due = clusterRollout.slot ? nextDue(clusterRollout.due, now, now) : clusterRollout.due;
    return {
      ...decision,
      clusterRollout: { ...clusterRollout, afterHooks, maintenance: undefined, due },
      calls: [],
      events,
    };
  }
  const checkAt = backOff(now, clusterRollout.since, MINUTE, HOOKS_CHECK_MS);
  const due = nextDue(records.clusterRollout.due, earliest(clusterRollout.due, calls.nextAt, checkAt), now);
  return {
    ...decision,
    clusterRollout: { ...clusterRollout, afterHooks, maintenance, due },
    calls: calls.due.map((call) => ({ ...call, sentAt: now, maintenance })),
    events,
  };
}

/** With the first hook, or else with the first node. */
function begin(context: ClusterContext, { clusterRollout, hookWait }: Decision, inProgress: boolean): ClusterRollout {
  const { rollout, now } = context;
  if (hooksOf(context).length === 0 || !(hookWait || inProgress)) return clusterRollout;
  const { cluster, stage, maintenance: last, afterHooks } = clusterRollout;
  const maintenance: Maintenance =
    last && !isOver(last)
      ? last
      : {
          ...{ id: digestOf([rollout.id, cluster, now], 20), continues: afterHooks?.maintenance, since: now },
          ...{ rollout: rollout.number, stage, rollback: rollout.rollback !== undefined },
          targets: rollout.plans.map(({ name, version }) => ({ name, version })),
          ...{ passed: [], receivers: [], silences: last?.silences ?? [] },
        };
  // A retry of an `afterCluster` hook does not repeat those before it. After another node, it does.
  if (!inProgress && typeof hookWait === "object" && hookWait.when === "afterCluster")
    return { ...clusterRollout, maintenance };
  return {
    ...clusterRollout,
    afterHooks: inProgress || afterHooks ? { passed: [], maintenance: maintenance.id } : undefined,
    maintenance: maintenance.end ? maintenance : { ...maintenance, continues: undefined },
  };
}

function isTold({ afterHooks }: ClusterRollout, name: string): boolean {
  return afterHooks?.passed.includes(name) ?? false;
}

/** For a cluster with nothing in progress. */
function findEnd(context: ClusterContext, maintenance: Maintenance, receivers: string[]): MaintenanceEnd | undefined {
  const ended = findOutcome(context, maintenance);
  if (!ended) return undefined;
  const { outcome, why } = ended;
  const untold = receivers.flatMap((name) => (isTold(context.clusterRollout, name) ? [] : { name }));
  return { outcome, why: why && { reason: why.reason, message: why.message }, at: context.now, untold };
}

function findOutcome(
  context: ClusterContext,
  maintenance: Maintenance,
): { outcome: MaintenanceEnd["outcome"]; why?: Condition } | undefined {
  const { upgrade, rollout, standing, why, slot, dropped } = context.clusterRollout;
  if (maintenance.rollout !== rollout)
    return { outcome: "Aborted", why: superseded({ upgrade, number: maintenance.rollout }) };
  if (slot) return undefined;
  if (standing === "succeeded") return { outcome: "Succeeded" };
  if (standing === "failed") return { outcome: "Failed", why };
  const gate = clusterGate(context);
  if (
    gate.kind === "closed" &&
    (gate.state === "skipped" || gate.why.reason === "Aborted" || gate.why.reason === "RolloutFailed")
  )
    return { outcome: dropped && dropped.reason !== "ClusterDeleted" ? "Skipped" : "Aborted", why: gate.why };
  return standing === "skipped" || standing === "unmatched" ? { outcome: "Skipped", why } : undefined;
}
