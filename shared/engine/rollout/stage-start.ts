import type { Condition } from "../../model/reasons.ts";
import type { Rollout, StageRecord } from "../../model/records/rollout.ts";
import { MINUTE, SECOND } from "../../time/clock.ts";
import { removedStageSoaking, unresolvedFailure, waitingForRecheck } from "../conditions/rollout.ts";
import type { RolloutContext } from "./assess.ts";
import { countClusters, type StageAssessment } from "./assess-stage.ts";
import { unresolvedFailuresOf } from "./assignment.ts";
import { checkStageGate, checkStopped, isCatchingUp } from "./stage-gate.ts";

// Approvals, pauses and windows can put days between one stage's pass and the next stage's first node. So a stage
// grants its first slot only after the previous stage's clusters have been checked again.

/** A check stays valid this long, or for as long as clusters are still answering it. */
const RECENT_MS = 5 * MINUTE;
const POLL_MS = 30 * SECOND;
/** If the rollout's timer is this overdue, fleetroll was not running, so earlier checks are stale. */
const DOWNTIME_MS = 2 * MINUTE;

function isSoaking({ passedAt, soakUntil = 0 }: StageRecord, now: number): boolean {
  return passedAt === undefined && soakUntil > now;
}

/** The records of stages that were renamed or removed during their soak. */
export function removedDuringSoak({ stages }: Rollout, current: { name: string }[], now: number): StageRecord[] {
  return stages.filter((record) => isSoaking(record, now) && !current.some(({ name }) => name === record.name));
}

interface Obstacle {
  stage: string;
  why: Condition;
  requeueAt?: number;
}

/** Editing the stages neither ends a soak nor clears a failure. */
export function checkEditedStages(
  context: RolloutContext,
  stages: StageAssessment[],
  index: number,
): Obstacle | undefined {
  const { rollout, now } = context;
  const removed = rollout.departures?.find(({ stage }) => !stages.some(({ name }) => name === stage))?.stage;
  if (removed !== undefined)
    return { stage: removed, why: unresolvedFailure(rollout.upgrade, removed, unresolvedFailuresOf(rollout, removed)) };
  const movedBehind = stages.slice(index + 1).filter(({ record, size }) => size === 0 && isSoaking(record, now));
  const [soaking] = [...removedDuringSoak(rollout, stages, now), ...movedBehind.map(({ record }) => record)];
  if (soaking?.soakUntil === undefined) return undefined;
  const { name, soakUntil } = soaking;
  return { stage: name, why: removedStageSoaking(rollout.upgrade, name, soakUntil), requeueAt: soakUntil };
}

/** A blocked cluster may be unhealthy or just unreachable, so it counts against whichever budget has room. */
function isWithinBudgets({ counts, budgets, unresolved, record }: StageAssessment): boolean {
  const failures = budgets.failures - unresolved.length - countClusters(counts, ["failed", "rechecking", "ailing"]);
  const unreachable = budgets.unreachable - (record.skipped ? 0 : countClusters(counts, ["unreachable"]));
  return failures >= 0 && unreachable >= 0 && countClusters(counts, ["blocked"]) <= failures + unreachable;
}

function isHealthy(stage: StageAssessment): boolean {
  const { counts, required, culprit } = stage;
  if (!counts.succeeded && culprit && required && !counts.looking) return false;
  return isWithinBudgets(stage);
}

function waitFor(stage: StageAssessment, record: StageRecord, obstacle: Obstacle): StageAssessment {
  const { stage: waitsFor, why, requeueAt } = obstacle;
  return { ...stage, phase: "Pending", why, requeueAt, record: { ...record, waitsFor } };
}

/** A stage must start again after a pause, an abort or a failure, and if its first slot led to no work. */
function hasStarted(
  { upgrade, rollout, slots, now }: RolloutContext,
  { name, counts, record }: StageAssessment,
): boolean {
  if (record.openedAt === undefined) return false;
  if (record.passedAt !== undefined) return true;
  if (checkStopped(upgrade, rollout)) return false;
  const begun = slots.has(name) || countClusters(counts, ["succeeded", "failed", "ailing", "halted"]) > 0;
  return begun || now - record.openedAt < RECENT_MS;
}

/** Adds to a stage's assessment what its first cluster must wait for. `index` is its position in `stages`. */
export function assessStageStart(
  context: RolloutContext,
  stages: StageAssessment[],
  stage: StageAssessment,
  index: number,
): StageAssessment {
  const { upgrade, rollout, now } = context;
  if (rollout.rollback || isCatchingUp(upgrade, rollout) || hasStarted(context, stage)) return stage;
  const unstarted: StageRecord = { ...stage.record, openedAt: undefined, recheckAt: undefined, waitsFor: undefined };
  const assessed = { ...rollout, stages: stages.map(({ record }) => record) };
  const gate = checkStageGate(upgrade, assessed, stage.name);
  if (gate || !stage.counts.ready || stage.phase === "Failed") return { ...stage, record: unstarted };

  const obstacle = checkEditedStages(context, stages, index);
  if (obstacle) return waitFor(stage, unstarted, obstacle);
  const previous = stages
    .slice(0, index)
    .findLast(({ counts, record, size }) => counts.succeeded || (record.proved && size > 0 && !record.skipped));
  if (!previous) return { ...stage, record: unstarted };

  const recheck = { stage: previous.name, why: waitingForRecheck(stage.name, previous.name) };
  const healthy = isHealthy(previous);
  const { recheckAt } = stage.record;
  const wasDown = now - (rollout.due ?? now) > DOWNTIME_MS;
  const outdated = recheckAt === undefined || wasDown || (!healthy && now - recheckAt > RECENT_MS);
  if (outdated) return { ...waitFor(stage, unstarted, recheck), recheck: healthy ? previous.name : undefined };
  const rechecking = { ...unstarted, recheckAt };
  if (healthy && !previous.counts.looking) return { ...stage, record: rechecking };
  return waitFor(stage, rechecking, { ...recheck, requeueAt: now + POLL_MS });
}
