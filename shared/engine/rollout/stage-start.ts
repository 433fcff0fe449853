import type { Condition } from "../../model/reasons.ts";
import type { Rollout, StageRecord } from "../../model/records/rollout.ts";
import { isoTime, MINUTE, SECOND } from "../../time/clock.ts";
import type { RolloutContext } from "./assess.ts";
import { countClusters, type StageAssessment } from "./assess-stage.ts";
import { unresolvedFailure, unresolvedFailuresOf } from "./assignment.ts";
import { checkEnded, checkStageOrder, checkSuspended, isCatchingUp } from "./stage-gate.ts";

// A stage may have passed days before the next one has a node to start: there are approvals, pauses and windows. So the
// first slot of a stage is given only after the clusters of the stage before have been checked again.

/** A check counts for this long, unless clusters are still answering it. */
const RECENT_MS = 5 * MINUTE;
const POLL_MS = 30 * SECOND;
/** A rollout that is this late for its own timer has had nobody running it. */
const DOWNTIME_MS = 2 * MINUTE;

function isSoaking({ passedAt, soakUntil = 0 }: StageRecord, now: number): boolean {
  return passedAt === undefined && soakUntil > now;
}

/** The records of stages that were renamed or removed in their soak. */
export function removedInSoak({ stages }: Rollout, current: { name: string }[], now: number): StageRecord[] {
  return stages.filter((record) => isSoaking(record, now) && !current.some(({ name }) => name === record.name));
}

interface Obstacle {
  stage: string;
  why: Condition;
  requeueAt?: number;
}

/** An edit of the stages neither ends a soak nor clears a failure. */
function leftByEdit({ rollout, now }: RolloutContext, stages: StageAssessment[], index: number): Obstacle | undefined {
  const gone = rollout.departures?.find(({ stage }) => !stages.some(({ name }) => name === stage))?.stage;
  if (gone !== undefined)
    return { stage: gone, why: unresolvedFailure(rollout.upgrade, gone, unresolvedFailuresOf(rollout, gone)) };
  const movedBehind = stages.slice(index + 1).filter(({ record, size }) => size === 0 && isSoaking(record, now));
  const [soaking] = [...removedInSoak(rollout, stages, now), ...movedBehind.map(({ record }) => record)];
  if (soaking?.soakUntil === undefined) return undefined;
  const { name, soakUntil } = soaking;
  const message = `Stage ${name} was edited away in its soak, which still lasts until ${isoTime(soakUntil)}. To go on now: fleetroll skip ${rollout.upgrade} --stage ${name}`;
  return { stage: name, why: { reason: "Soaking", message }, requeueAt: soakUntil };
}

/** A cluster that is blocked may be unhealthy or only silent, so it is charged to whichever budget has room. */
function isWithinBudgets({ counts, budgets, departures, record }: StageAssessment): boolean {
  const failures = budgets.failures - departures.length - countClusters(counts, ["failed", "rechecking", "ailing"]);
  const silences = budgets.unreachable - (record.skipped ? 0 : countClusters(counts, ["unreachable"]));
  return failures >= 0 && silences >= 0 && countClusters(counts, ["blocked"]) <= failures + silences;
}

function isHealthy(stage: StageAssessment): boolean {
  const { counts, required, culprit } = stage;
  if (!counts.succeeded && culprit && required && !counts.looking) return false;
  return isWithinBudgets(stage);
}

function waiting(
  stage: StageAssessment,
  record: StageRecord,
  { stage: waitsFor, why, requeueAt }: Obstacle,
): StageAssessment {
  return { ...stage, phase: "Pending", why, requeueAt, record: { ...record, waitsFor } };
}

export function waitsForRecheck(stage: string, before: string): Condition {
  return {
    reason: "WaitingForStage",
    message: `Stage ${stage} starts once stage ${before} has been checked again, and is healthy.`,
  };
}

/** After a pause, an abort or a failure it opens anew, and so it does if its first slot started nothing. */
function isStillOpen(
  { upgrade, rollout, slots, now }: RolloutContext,
  { name, counts, record }: StageAssessment,
): boolean {
  if (record.openedAt === undefined) return false;
  if (record.passedAt !== undefined) return true;
  if (checkEnded(upgrade, rollout) ?? checkSuspended(upgrade, rollout)) return false;
  const begun = slots.has(name) || countClusters(counts, ["succeeded", "failed", "ailing", "halted"]) > 0;
  return begun || now - record.openedAt < RECENT_MS;
}

/** The stage, with what its first cluster has to wait for. */
export function assessOpening(
  facts: RolloutContext,
  stages: StageAssessment[],
  stage: StageAssessment,
): StageAssessment {
  const { upgrade, rollout, now } = facts;
  if (isCatchingUp(upgrade, rollout) || isStillOpen(facts, stage)) return stage;
  const closed: StageRecord = { ...stage.record, openedAt: undefined, recheckAt: undefined, waitsFor: undefined };
  const assessed = { ...rollout, stages: stages.map(({ record }) => record) };
  const shut =
    checkEnded(upgrade, rollout) ?? checkSuspended(upgrade, rollout) ?? checkStageOrder(upgrade, assessed, stage.name);
  if (shut || !stage.counts.ready || stage.phase === "Failed") return { ...stage, record: closed };

  const index = stages.indexOf(stage);
  const obstacle = leftByEdit(facts, stages, index);
  if (obstacle) return waiting(stage, closed, obstacle);
  const before = stages
    .slice(0, index)
    .findLast(({ counts, record, size }) => counts.succeeded || (record.proved && size > 0 && !record.skipped));
  if (!before) return { ...stage, record: closed };

  const recheck = { stage: before.name, why: waitsForRecheck(stage.name, before.name) };
  const healthy = isHealthy(before);
  const { recheckAt } = stage.record;
  const wasDown = now - (rollout.due ?? now) > DOWNTIME_MS;
  const outdated = recheckAt === undefined || wasDown || (!healthy && now - recheckAt > RECENT_MS);
  if (outdated) return { ...waiting(stage, closed, recheck), recheck: healthy ? before.name : undefined };
  const asked = { ...closed, recheckAt };
  if (healthy && !before.counts.looking) return { ...stage, record: asked };
  return waiting(stage, asked, { ...recheck, requeueAt: now + POLL_MS });
}
