import { digestOf, sameData } from "../../data/digest.ts";
import type { Condition } from "../../model/reasons.ts";
import type { ClusterRollout, PreflightRecord, Verdict } from "../../model/records/cluster-rollout.ts";
import type { NewEvent } from "../../model/records/event.ts";
import { isActive, type NodeTask } from "../../model/records/node-task.ts";
import { rolloutName } from "../../model/records/rollout.ts";
import type { UpgradeRecord } from "../../model/records/upgrade-record.ts";
import { count } from "../../text/wording.ts";
import { MINUTE } from "../../time/clock.ts";
import { calendarGate } from "../cluster/calendar-gate.ts";
import { clusterGate } from "../cluster/gate.ts";
import { requestReplan } from "../cluster-state.ts";
import { nodeFailed } from "../conditions/node.ts";
import type { Finding, PreflightContext } from "./context.ts";
import type { PreflightResult } from "./preflight.ts";

// When the preflight runs, and what is recorded of its result.

/** A cluster is planned once to ask for a slot, and again when it has one. A recent pass serves for both. */
const PASS_VALID_MS = 2 * MINUTE;
const MAX_WARNINGS = 10;
const MAX_BLOCKERS = 5;
const MAX_NAMED = 3;

function ignoredReasons({ resource }: UpgradeRecord): string {
  return (resource.spec.ignore ?? []).toSorted().join(" ");
}

function upcomingDigest({ upcoming }: PreflightContext): string {
  return digestOf(upcoming.map(({ task }) => [task.uid, task.revision, task.hash]));
}

/** Hours before its window, a cluster's state says little. It is planned again when it gets its slot. */
function mayStart(context: PreflightContext): boolean {
  if (context.clusterRollout.slot) return true;
  const [first] = context.upcoming;
  return (
    clusterGate(context).kind !== "closed" && calendarGate(context, first?.revision.plan, first?.task).kind === "open"
  );
}

export function isPreflightDue(context: PreflightContext): boolean {
  const { clusterRollout, upgrade, tasks, upcoming, now } = context;
  if (clusterRollout.begun || clusterRollout.survey || upcoming.length === 0 || !mayStart(context)) return false;
  if (tasks.some((task) => isActive(task) || task.phase === "Failed")) return false;
  const { passed, ignore } = clusterRollout.preflight ?? {};
  if (!passed || now - passed.at >= PASS_VALID_MS) return true;
  return ignore !== ignoredReasons(upgrade) || passed.work !== upcomingDigest(context);
}

/** A cluster that has not begun is planned again if `ignore` has changed since its preflight. */
export function replanIfIgnoreChanged(clusterRollout: ClusterRollout, upgrade: UpgradeRecord): ClusterRollout {
  const { preflight, begun, dropped, replan, standing } = clusterRollout;
  const waits = !begun && !dropped && (standing === "blocked" || standing === "ready");
  const changed = preflight && preflight.ignore !== ignoredReasons(upgrade);
  return waits && !replan && changed ? requestReplan(clusterRollout) : clusterRollout;
}

export function preflightRecord(context: PreflightContext, result: PreflightResult): PreflightRecord {
  const { blockers, ignored, warnings } = result;
  return {
    ignore: ignoredReasons(context.upgrade),
    passed: blockers.length > 0 ? undefined : { at: context.now, work: upcomingDigest(context) },
    ...(blockers.length > 0 && {
      blockers: blockers.slice(0, MAX_BLOCKERS).map(({ reason, message }) => ({ reason, message })),
    }),
    warnings: warnings.slice(0, MAX_WARNINGS).map(({ message }) => message),
    ignored: [...new Set(ignored.map(({ reason }) => reason))].map((reason) => {
      const found = ignored.filter((finding) => finding.reason === reason);
      const more = found.length > MAX_NAMED ? [`There are ${count(found.length, "such finding")} in all.`] : [];
      const message = [...found.slice(0, MAX_NAMED).map((finding) => finding.message), ...more].join(" ");
      return { reason, message, about: digestOf(found.map((finding) => finding.subject ?? finding.message)) };
    }),
  };
}

/** Blocks the cluster and the task that would run into the blocker, or else fails that task. */
export function applyBlocker(
  { tasks, existing, nodes, clusterRollout, now }: PreflightContext,
  { effect, reason, message, node, task, timeout }: Finding,
): { tasks: NodeTask[]; verdict: Verdict | undefined } {
  const verdict: Verdict = { standing: "blocked", why: { reason, message, node } };
  if (!task) return { tasks, verdict };
  const replaceTask = (other: NodeTask): NodeTask[] => tasks.map((each) => (each === task ? other : each));
  const failTask = (cause: Condition): NodeTask[] => {
    const why = nodeFailed(task, cause, nodes.find(({ name }) => name === task.node) ?? null);
    return replaceTask({ ...task, phase: "Failed", why, since: now, foreseen: true });
  };
  // A cluster fails only once it has a slot, and is planned again. Until then, the pod at fault may well go away.
  if (effect === "fails")
    return { tasks: clusterRollout.slot ? failTask({ reason, message }) : tasks, verdict: undefined };

  const old = existing.find((each) => each.node === task.node && each.plan === task.plan);
  const stillBlocked = old?.blocked && old.why?.reason === reason && old.rolloutId === task.rolloutId;
  const since = stillBlocked && old.revision === task.revision ? old.since : now;
  if (timeout && now - since >= timeout.ms) return { tasks: failTask(timeout.condition), verdict: undefined };
  const blocked: NodeTask = { ...task, why: { reason, message }, blocked: true, since };
  return { tasks: replaceTask(old && sameData(old, blocked) ? old : blocked), verdict };
}

export function ignoredWarning({ reason, message }: Condition): string {
  return `Ignored ${reason}: ${message}`;
}

export function preflightWarnings(record: PreflightRecord | undefined): string[] {
  return record ? [...record.ignored.map(ignoredWarning), ...record.warnings] : [];
}

/** An ignored blocker goes into the audit trail once, however often the preflight finds it. */
export function preflightEvents(
  before: ClusterRollout,
  { upgrade, rollout, stage, cluster, preflight }: ClusterRollout,
): NewEvent[] {
  const place = { upgrade, rollout: rolloutName({ upgrade, number: rollout }), stage, cluster };
  return (preflight?.ignored ?? [])
    .filter(
      ({ reason, about }) => !before.preflight?.ignored.some((old) => old.reason === reason && old.about === about),
    )
    .map((each) => {
      const { reason } = each;
      return { ...place, type: "BlockerIgnored", reason, overrides: [reason], message: ignoredWarning(each) };
    });
}
