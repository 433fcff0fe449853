// Follows each decision about a cluster with what it means for the hooks: a maintenance begins or ends, and calls fall
// due. It goes by the records alone, so it works for a cluster that does not answer.

import { digestOf, sameData } from "../../data/digest.ts";
import type { Hook } from "../../model/hook.ts";
import { type Condition, isIntendedWait } from "../../model/reasons.ts";
import type { ClusterRollout } from "../../model/records/cluster-rollout.ts";
import type { LatestCall, Maintenance, MaintenanceEnd, SilenceRecord } from "../../model/records/maintenance.ts";
import { isActive } from "../../model/records/node-task.ts";
import { MINUTE, SECOND } from "../../time/clock.ts";
import { superseded } from "../conditions/rollout.ts";
import type { ClusterContext, Decision, HookWait, ReconcileRecords } from "../context.ts";
import { HOOK_CALL, type HookCall, hooksAt, hooksOf, hookTimeoutMs } from "../hooks.ts";
import { backOff, earliest, HOOKS_CHECK_MS, nextDue } from "../timing.ts";
import { clusterGate } from "./gate.ts";
import { isOver, progressOf } from "./hook-steps.ts";

const RENEWALS_PER_TIMEOUT = 3;

/** Collects the calls that are due, and the time at which the next one will be. */
class Calls {
  readonly due: Pick<HookCall, "purpose" | "hook" | "id">[] = [];
  nextAt: number | undefined;
  readonly #now: number;

  constructor(now: number) {
    this.#now = now;
  }

  /** `again` gives the time of the next call from that of the last answer. Returns `latest`, with the call if it is due. */
  schedule<T extends LatestCall>(latest: T, call: Calls["due"][number], again: (answeredAt: number) => number): T {
    const { sentAt, answeredAt } = latest;
    const at =
      sentAt === undefined ? this.#now : answeredAt === undefined ? sentAt + HOOK_CALL.lostMs : again(answeredAt);
    const isDue = at <= this.#now;
    this.nextAt = earliest(this.nextAt, isDue ? this.#now + HOOK_CALL.lostMs : at);
    if (!isDue) return latest;
    this.due.push(call);
    return { ...latest, sentAt: this.#now, answeredAt: undefined };
  }
}

/** `records` are those that the decision was made on, with the time as it is now. */
export function trackMaintenance(records: ReconcileRecords, decision: Decision): Decision & { calls: HookCall[] } {
  const { hookWait, changes } = decision;
  const { maintenance: stored, afterHooks: owed } = decision.clusterRollout;
  if (!stored && !owed && hooksOf(records).length === 0) return { ...decision, calls: [] };
  const changed = new Set(changes.map(({ before }) => before));
  const inProgress =
    records.active.some((task) => !changed.has(task)) || changes.some(({ after }) => after && isActive(after));
  const context = { ...records, clusterRollout: begin(records, decision, inProgress) };
  const { clusterRollout, now } = context;
  const afterHooks = clusterRollout.standing === "succeeded" ? undefined : clusterRollout.afterHooks;
  const open = clusterRollout.maintenance;
  if (!open) return { ...decision, clusterRollout: { ...clusterRollout, afterHooks }, calls: [] };

  const calls = new Calls(now);
  const end = open.end ?? (inProgress ? undefined : findEnd(context, open));
  const silenced = !end && (hookWait === "silences" || needsSilence(clusterRollout, open, inProgress));
  const maintenance: Maintenance = {
    ...open,
    current: end ? undefined : scheduleStep(context, open, hookWait, calls),
    silences: scheduleSilences(context, open, silenced, calls),
    end: end && scheduleEnd(context, open, end, calls),
  };
  if (isOver(maintenance) && maintenance.silences.length === 0) {
    // A cluster with a slot may be waiting for this.
    const due = clusterRollout.slot ? nextDue(clusterRollout.due, now, now) : clusterRollout.due;
    return { ...decision, clusterRollout: { ...clusterRollout, afterHooks, maintenance: undefined, due }, calls: [] };
  }
  const checkAt = backOff(now, clusterRollout.since, MINUTE, HOOKS_CHECK_MS);
  const due = nextDue(records.clusterRollout.due, earliest(clusterRollout.due, calls.nextAt, checkAt), now);
  return {
    ...decision,
    clusterRollout: { ...clusterRollout, afterHooks, maintenance, due },
    calls: calls.due.map((call) => ({ ...call, sentAt: now, maintenance })),
  };
}

/** With the first hook, or else with the first node. */
function begin(context: ClusterContext, { clusterRollout, hookWait }: Decision, inProgress: boolean): ClusterRollout {
  const { rollout, now } = context;
  if (hooksOf(context).length === 0 || !(hookWait || inProgress)) return clusterRollout;
  const { cluster, stage, maintenance } = clusterRollout;
  // A retry of an `afterCluster` hook does not repeat those before it. After another node, it does.
  const onlyAfter = typeof hookWait === "object" && hookWait.when === "afterCluster";
  const afterHooks =
    inProgress || (clusterRollout.afterHooks && !onlyAfter) ? { passed: [] } : clusterRollout.afterHooks;
  return {
    ...clusterRollout,
    afterHooks,
    maintenance:
      maintenance && !isOver(maintenance)
        ? maintenance
        : {
            ...{ id: digestOf([rollout.id, cluster, now], 20), since: now, rollout: rollout.number, stage },
            targets: rollout.plans.map(({ name, version }) => ({ name, version })),
            ...{ rollback: rollout.rollback !== undefined, passed: [], silences: maintenance?.silences ?? [] },
          },
  };
}

/** For a cluster with no node in progress. */
function findEnd(context: ClusterContext, maintenance: Maintenance): MaintenanceEnd | undefined {
  const ended = findOutcome(context, maintenance);
  if (!ended) return undefined;
  const { outcome, why } = ended;
  const told = context.clusterRollout.afterHooks?.passed ?? [];
  const untold = hooksAt(context, "afterCluster").flatMap(({ name, http }) =>
    http && !told.includes(name) ? { name } : [],
  );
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

function scheduleStep(
  context: ClusterContext,
  maintenance: Maintenance,
  wait: HookWait | undefined,
  calls: Calls,
): Maintenance["current"] {
  const { clusterRollout, now } = context;
  if (typeof wait !== "object") {
    // A pause does not use up a hook's time.
    const { current } = maintenance;
    return current && !clusterRollout.slot ? { ...current, failingSince: undefined } : current;
  }
  const current = progressOf(context, wait) ?? { name: wait.name, digest: digestOf(wait), since: now, spent: 0 };
  const { since, spent, failingSince = Infinity } = current;
  // A receiver that drops repeats must also drop a retry of what it has done, but a Job needs a new name.
  const id = callId(
    maintenance,
    wait,
    wait.job ? [since, spent] : wait.when === "afterCluster" ? "Succeeded" : "begin",
  );
  return calls.schedule(current, { purpose: "step", hook: wait, id }, (answeredAt) =>
    Math.min(backOff(answeredAt, since, SECOND, 10 * SECOND), failingSince + hookTimeoutMs(wait)),
  );
}

function callId({ id }: Maintenance, { name }: Hook, detail: unknown): string {
  return digestOf([id, name, detail], 32);
}

/** It lasts from one node to the next, and through the hooks after the last. */
function needsSilence(
  { slot, standing, why, stallReported }: ClusterRollout,
  { silences }: Maintenance,
  inProgress: boolean,
): boolean {
  const waits =
    standing === "blocked" && why !== undefined && (isIntendedWait(why.reason) || why.reason === "HookFailed");
  return slot !== undefined && !waits && !stallReported && (inProgress || silences.some(({ ending }) => !ending));
}

function scheduleSilences(
  context: ClusterContext,
  maintenance: Maintenance,
  silenced: boolean,
  calls: Calls,
): SilenceRecord[] {
  const { upgrade, cluster } = context.clusterRollout;
  const wanted = silenced ? hooksAt(context, undefined) : [];
  const added = wanted.filter((hook) => !maintenance.silences.some((each) => sameData(each.hook, hook)));
  return [...maintenance.silences, ...added.map((hook): SilenceRecord => ({ hook }))].flatMap((silence) => {
    const { hook, renewedAt = 0, problem } = silence;
    const ending = !wanted.some((each) => sameData(each, hook));
    const lastsMs = hookTimeoutMs(hook);
    if (ending && context.now >= renewedAt + HOOK_CALL.lostMs + lastsMs) return [];
    // A deleted cluster is not kept for an Alertmanager that is down. Its silence lapses.
    if (silence.ending && problem !== undefined && context.cluster.deletedAt !== undefined) return [];
    const waitMs = Math.min(lastsMs / RENEWALS_PER_TIMEOUT, problem === undefined ? Infinity : MINUTE);
    const call = {
      purpose: ending ? "end-silence" : "silence",
      hook,
      id: digestOf([upgrade, cluster, hook], 32),
    } as const;
    const turned = ending !== (silence.ending ?? false);
    const next = calls.schedule(silence, call, (answeredAt) => answeredAt + (turned ? 0 : Math.ceil(waitMs)));
    if (next === silence) return silence;
    const fresh = turned ? { problem: undefined, tried: undefined } : {};
    return { ...next, ...fresh, ending: ending || undefined, renewedAt: ending ? renewedAt : context.now };
  });
}

/** The next maintenance, or the removal of the cluster, waits for the end to be told. */
export function isEndAwaited({ clusterRollout, cluster }: ClusterContext): boolean {
  return clusterRollout.slot !== undefined || cluster.deletedAt !== undefined;
}

function scheduleEnd(
  context: ClusterContext,
  maintenance: Maintenance,
  end: MaintenanceEnd,
  calls: Calls,
): MaintenanceEnd {
  const maxMs = isEndAwaited(context) ? 10 * SECOND : 15 * MINUTE;
  const untold = end.untold.flatMap((receiver) => {
    const hook = hooksAt(context, "afterCluster").find(({ name, http }) => http && name === receiver.name);
    if (!hook) return [];
    const call = { purpose: "tell-end", hook, id: callId(maintenance, hook, end.outcome) } as const;
    return calls.schedule(receiver, call, (answeredAt) => backOff(answeredAt, end.at, SECOND, maxMs));
  });
  return { ...end, untold };
}
