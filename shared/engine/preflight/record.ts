import { digestOf } from "../../data/digest.ts";
import type { ClusterRollout, PreflightRecord } from "../../model/records/cluster-rollout.ts";
import type { NewEvent } from "../../model/records/event.ts";
import { isActive } from "../../model/records/node-task.ts";
import { rolloutName } from "../../model/records/rollout.ts";
import type { UpgradeRecord } from "../../model/records/upgrade-record.ts";
import { count } from "../../text/wording.ts";
import { MINUTE } from "../../time/clock.ts";
import { calendarGate, clusterGate } from "../cluster/gate.ts";
import type { Finding, Prospect } from "./finding.ts";
import type { Findings } from "./preflight.ts";

// When the preflight is due, and what a member keeps of it.

/** A cluster is planned once to ask for a slot, and again when it has one. */
const PASS_HOLDS_MS = 2 * MINUTE;
const MAX_WARNINGS = 10;
const MAX_BLOCKERS = 5;
const MAX_NAMED = 3;

function ignoreOf({ resource }: UpgradeRecord): string {
  return (resource.spec.ignore ?? []).toSorted().join(" ");
}

function workOf({ ahead }: Prospect): string {
  return digestOf(ahead.map(({ task }) => [task.uid, task.revision, task.hash]));
}

/** Hours before its window, what a cluster runs says little. It is planned again when it gets its slot. */
function mayStart(prospect: Prospect): boolean {
  if (prospect.clusterRollout.slot) return true;
  const first = prospect.ahead[0]?.revision.plan;
  return clusterGate(prospect).kind !== "closed" && calendarGate(prospect, first).kind === "open";
}

export function isDue(prospect: Prospect): boolean {
  const { clusterRollout, upgrade, tasks, ahead, now } = prospect;
  if (clusterRollout.begun || clusterRollout.survey || ahead.length === 0 || !mayStart(prospect)) return false;
  if (tasks.some((task) => isActive(task) || task.phase === "Failed")) return false;
  const { passed, ignore } = clusterRollout.preflight ?? {};
  return (
    !passed || now - passed.at >= PASS_HOLDS_MS || ignore !== ignoreOf(upgrade) || passed.work !== workOf(prospect)
  );
}

/** Has a cluster that has not begun planned again, if `ignore` is no longer what its preflight went by. */
export function heedingIgnore(clusterRollout: ClusterRollout, upgrade: UpgradeRecord): ClusterRollout {
  const { preflight, begun, dropped, replan, standing } = clusterRollout;
  const waits = !begun && !dropped && (standing === "blocked" || standing === "ready");
  return waits && !replan && preflight && preflight.ignore !== ignoreOf(upgrade)
    ? { ...clusterRollout, replan: true }
    : clusterRollout;
}

export function ignoredWarning({ reason, message }: Pick<Finding, "reason" | "message">): string {
  return `Ignored ${reason}: ${message}`;
}

export function recordOf(prospect: Prospect, { blockers, ignored, warnings }: Findings): PreflightRecord {
  const reasons = [...new Set(ignored.map(({ reason }) => reason))];
  return {
    ignore: ignoreOf(prospect.upgrade),
    passed: blockers.length > 0 ? undefined : { at: prospect.now, work: workOf(prospect) },
    ...(blockers.length > 0 && {
      blockers: blockers.slice(0, MAX_BLOCKERS).map(({ reason, message }) => ({ reason, message })),
    }),
    warnings: warnings.slice(0, MAX_WARNINGS).map(({ message }) => message),
    ignored: reasons.map((reason) => {
      const found = ignored.filter((finding) => finding.reason === reason);
      const more = found.length > MAX_NAMED ? [`There are ${count(found.length, "such finding")} in all.`] : [];
      const message = [...found.slice(0, MAX_NAMED).map((finding) => finding.message), ...more].join(" ");
      return { reason, message, about: digestOf(found.map((finding) => finding.subject ?? finding.message)) };
    }),
  };
}

export function warningsIn(record: PreflightRecord | undefined): string[] {
  return record ? [...record.ignored.map(ignoredWarning), ...record.warnings] : [];
}

/** An override goes into the audit trail once, however often the preflight finds the same. */
export function preflightEvents(
  before: ClusterRollout,
  { upgrade, rollout, stage, cluster, preflight }: ClusterRollout,
): NewEvent[] {
  const place = { upgrade, rollout: rolloutName({ upgrade, number: rollout }), stage, cluster };
  return (preflight?.ignored ?? [])
    .filter(
      ({ reason, about }) => !before.preflight?.ignored.some((old) => old.reason === reason && old.about === about),
    )
    .map((each) => ({ ...place, type: "BlockerIgnored", reason: each.reason, message: ignoredWarning(each) }));
}
