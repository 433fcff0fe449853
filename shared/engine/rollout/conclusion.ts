import { hasEnded } from "../../model/phases.ts";
import { type Condition, lacksEvidence } from "../../model/reasons.ts";
import type { NewEvent } from "../../model/records/event.ts";
import {
  plansDigest,
  type Rollback,
  type Rollout,
  rolloutName,
  type StageRecord,
  stageRecordOf,
} from "../../model/records/rollout.ts";
import { listOf } from "../../text/wording.ts";
import { MINUTE } from "../../time/clock.ts";
import { releaseName } from "../conditions/rollback.ts";
import { earliest, nextDue, STALL_MS } from "../timing.ts";
import { type Assessment, checkStageVerified, needsSurvey, type RolloutContext } from "./assess.ts";
import { countClusters, type StageAssessment } from "./assess-stage.ts";
import { checkEnded } from "./stage-gate.ts";
import { removedDuringSoak } from "./stage-start.ts";

/** Clusters send their rollout a message at every change. These timers only cover a lost message. */
const REQUEUE_MS = 5 * MINUTE;
const REQUEUE_AFTER_SUCCESS_MS = 15 * MINUTE;

export function describeTargets({ plans }: Pick<Rollout, "plans">): string {
  return plans.map(({ name, version }) => `${name} ${version}`).join(", ") || "Kubernetes";
}

export function eventSubject(rollout: Rollout): Pick<NewEvent, "upgrade" | "rollout"> {
  return { upgrade: rollout.upgrade, rollout: rolloutName(rollout) };
}

/** Such a cluster is reported itself, so a stage that waits because of it has not stalled. */
export function hasTroubledCluster({ counts }: StageAssessment): boolean {
  return countClusters(counts, ["failed", "unreachable"]) > 0;
}

function stageEvents(rollout: Rollout, stage: StageAssessment, last: boolean): NewEvent[] {
  const [before, after] = [stageRecordOf(rollout, stage.name), stage.record];
  if (stage.why && after.asked !== before?.asked) return [{ type: "ApprovalNeeded", stage: stage.name, ...stage.why }];
  const [was, lacking] = [before?.lacking, after.lacking];
  if (stage.why && lacking && (lacking.since !== was?.since || lacking.stalled !== was.stalled)) {
    return [{ type: lacking.stalled ? "Stalled" : "Warning", stage: stage.name, ...stage.why }];
  }
  const unverified = before?.passedAt === undefined ? checkStageVerified(stage, last) : undefined;
  return unverified ? [{ type: "Warning", stage: stage.name, ...unverified }] : [];
}

function trackMissingEvidence(stage: StageAssessment, lacks: boolean, now: number): StageRecord["lacking"] {
  const { lacking } = stage.record;
  const recent = now - (lacking?.endedAt ?? now) < STALL_MS ? lacking : undefined;
  if (!lacks) return recent && { ...recent, endedAt: recent.endedAt ?? now };
  const since = recent?.since ?? now;
  return { since, stalled: recent?.stalled || (now - since >= STALL_MS && !hasTroubledCluster(stage)) || undefined };
}

function rolledBack(rollout: Rollout, rollback: Rollback): NewEvent {
  const release = `Rollout ${releaseName(rollout, rollback)} (${describeTargets(rollout)})`;
  const named = rollback.named.map(({ cluster, node }) => (node === undefined ? cluster : `${cluster}/${node}`));
  const where = rollback.all ? "" : ` in ${listOf(named)}`;
  const outcome = rollout.worked ? "has been rolled back" : "is stopped, and had no node to take back";
  return { type: "RolledBack", message: `${release} ${outcome}${where}.` };
}

export function rolloutFailure(rollout: Rollout): Pick<NewEvent, "reason" | "message"> {
  const { rollback, why } = rollout;
  const subject = rollback ? `The rollback of ${releaseName(rollout, rollback)}` : `Rollout ${rolloutName(rollout)}`;
  return { reason: why?.reason, message: `${subject} (${describeTargets(rollout)}) has failed. ${why?.message}` };
}

/**
 * Each failed cluster has been notified. The rollout's end is news if several have used up `maxFailures`, or if it
 * comes with no new failure, as when it has inherited one or an edit allows fewer.
 */
function repeatsClusterFailure(before: Rollout, after: Rollout, stages: StageAssessment[]): boolean {
  if (before.reportedFailure === undefined && (after.failedClusters ?? 0) <= (before.failedClusters ?? 0)) return false;
  const failing = stages.filter(({ counts }) => counts.failed);
  const failed = failing.reduce((total, { counts }) => total + (counts.failed ?? 0), 0);
  return failed === 1 || failing.some(({ budgets }) => budgets.failures === 0);
}

function phaseEvents(before: Rollout, after: Rollout, stages: StageAssessment[]): NewEvent[] {
  const name = rolloutName(after);
  if (after.phase === "Succeeded" && !before.succeededOnce) {
    if (after.rollback) return [rolledBack(after, after.rollback)];
    return [{ type: "Succeeded", message: `Rollout ${name} (${describeTargets(after)}) has succeeded.` }];
  }
  if (after.phase !== "Failed" || before.phase === "Failed" || after.reportedFailure === before.reportedFailure)
    return [];
  const auditOnly = repeatsClusterFailure(before, after, stages);
  return [{ type: "Failed", ...rolloutFailure(after), auditOnly, noAlert: after.failedClusters !== undefined }];
}

/** The record to store after an assessment, and its audit events. `why` is the rollout's condition. */
export function conclude(
  { now, upgrade, rollout, slots }: RolloutContext,
  { phase, stages, requeueAt }: Assessment,
  why: Condition | undefined,
): { rollout: Rollout; events: NewEvent[] } {
  // Notify nobody while it may still turn out that there is nothing to do.
  const surveying = !rollout.worked && stages.some(({ counts }) => counts.looking);
  const notifies = !hasEnded(phase) && !needsSurvey(rollout, { why });
  const noted = stages.map((stage): StageAssessment => {
    const { record, why: own } = stage;
    const asked = notifies && own?.reason === "ApprovalNeeded" ? plansDigest(rollout) : record.asked;
    const lacked = record.lacking !== undefined && record.lacking.endedAt === undefined;
    const lacks = lacksEvidence(own?.reason) && (lacked || (notifies && !surveying));
    return { ...stage, record: { ...record, asked, lacking: trackMissingEvidence(stage, lacks, now) } };
  });
  const updated: Rollout = {
    ...rollout,
    phase,
    why: hasEnded(phase) ? why : undefined,
    since: phase === rollout.phase ? rollout.since : now,
    stages: [...noted.map(({ record }) => record), ...removedDuringSoak(rollout, stages, now)],
    worked: rollout.worked || slots.size > 0 || undefined,
    failedClusters:
      stages.reduce((all, { counts }) => all + countClusters(counts, ["failed", "rechecking"]), 0) || undefined,
    reportedFailure: phase === "Failed" ? why?.message : rollout.reportedFailure,
    succeededOnce: rollout.succeededOnce || phase === "Succeeded" || undefined,
    succeededIn: phase === "Succeeded" ? rollout.generation : rollout.succeededIn,
  };
  const idle = checkEnded(upgrade, updated) !== undefined && !rollout.commands;
  const nextCheckAt = idle
    ? undefined
    : earliest(requeueAt, now + (phase === "Succeeded" ? REQUEUE_AFTER_SUCCESS_MS : REQUEUE_MS));
  const after = { ...updated, due: nextDue(rollout.due, nextCheckAt, now) };
  const ofStages = noted.flatMap((stage) => stageEvents(rollout, stage, stage === noted.at(-1)));
  const events = [...ofStages, ...phaseEvents(rollout, after, noted)];
  return { rollout: after, events: events.map((event) => ({ ...eventSubject(rollout), ...event })) };
}
