import { sameData } from "../../data/digest.ts";
import { hasEnded } from "../../model/phases.ts";
import { type Condition, lacksEvidence } from "../../model/reasons.ts";
import type { NewEvent } from "../../model/records/event.ts";
import { plansDigest, type Rollout, rolloutName, type StageRecord } from "../../model/records/rollout.ts";
import { MINUTE } from "../../time/clock.ts";
import { earliest, nextDue, STALL_MS } from "../timing.ts";
import { type Assessment, checkStageVerified, needsSurvey, type RolloutContext } from "./assess.ts";
import type { StageAssessment } from "./assess-stage.ts";
import { checkEnded, checkSuspended } from "./stage-gate.ts";
import { removedInSoak } from "./stage-start.ts";

/** Clusters tell their rollout of every change. These looks only cover a message that was lost. */
const LOOK_MS = 5 * MINUTE;
const LOOK_AFTER_SUCCESS_MS = 15 * MINUTE;

export function describeTargets({ plans }: Pick<Rollout, "plans">): string {
  return plans.map(({ name, version }) => `${name} ${version}`).join(", ") || "Kubernetes";
}

function stageEvents(
  before: StageRecord | undefined,
  stage: StageAssessment,
  after: StageRecord,
  last: boolean,
): NewEvent[] {
  if (stage.why && after.asked !== before?.asked) return [{ type: "ApprovalNeeded", stage: stage.name, ...stage.why }];
  if (stage.why && after.lacking && !sameData(after.lacking, before?.lacking)) {
    return [{ type: after.lacking.stalled ? "Stalled" : "Warning", stage: stage.name, ...stage.why }];
  }
  const hollow = before?.passedAt === undefined ? checkStageVerified(stage, last) : undefined;
  return hollow ? [{ type: "Warning", stage: stage.name, ...hollow }] : [];
}

function stillLacking({ lacking }: StageRecord, now: number): StageRecord["lacking"] {
  const since = lacking?.since ?? now;
  return { since, stalled: now - since >= STALL_MS || undefined };
}

function phaseEvents(before: Rollout, after: Rollout): NewEvent[] {
  const name = rolloutName(after);
  if (after.phase === "Succeeded" && !before.succeededOnce) {
    return [{ type: "Succeeded", message: `Rollout ${name} (${describeTargets(after)}) has succeeded.` }];
  }
  if (after.phase !== "Failed" || before.phase === "Failed" || after.reportedFailure === before.reportedFailure)
    return [];
  const message = `Rollout ${name} (${describeTargets(after)}) has failed. ${after.why?.message}`;
  return [{ type: "Failed", reason: after.why?.reason, message }];
}

/** The rollout's record after an assessment, and what to put in the audit trail. `why` is its reason. */
export function conclude(
  { now, upgrade, rollout, slots }: RolloutContext,
  { phase, stages, requeueAt }: Assessment,
  why: Condition | undefined,
): { rollout: Rollout; events: NewEvent[] } {
  // Nobody is called while it may yet turn out that there is nothing to do.
  const surveying = !rollout.worked && stages.some(({ counts }) => counts.looking);
  const calls = !hasEnded(phase) && !needsSurvey(rollout, { why });
  const records = stages.map(({ record, why: own }) => ({
    ...record,
    asked: calls && own?.reason === "ApprovalNeeded" ? plansDigest(rollout) : record.asked,
    lacking:
      lacksEvidence(own?.reason) && (record.lacking || (calls && !surveying)) ? stillLacking(record, now) : undefined,
  }));
  const settled: Rollout = {
    ...rollout,
    phase,
    why: hasEnded(phase) ? why : undefined,
    since: phase === rollout.phase ? rollout.since : now,
    stages: [...records, ...removedInSoak(rollout, stages, now)],
    worked: rollout.worked || slots.size > 0 || undefined,
    reportedFailure: phase === "Failed" ? why?.message : rollout.reportedFailure,
    succeededOnce: rollout.succeededOnce || phase === "Succeeded" || undefined,
    succeededIn: phase === "Succeeded" ? rollout.generation : rollout.succeededIn,
  };
  const end = checkEnded(upgrade, settled);
  const lookAt = end ? undefined : earliest(requeueAt, now + (phase === "Succeeded" ? LOOK_AFTER_SUCCESS_MS : LOOK_MS));
  const after = {
    ...settled,
    told: (end ?? checkSuspended(upgrade, settled))?.reason,
    due: nextDue(rollout.due, lookAt, now),
  };
  const events = [
    ...stages.flatMap((stage, index) => {
      const before = rollout.stages.find(({ name }) => name === stage.name);
      return stageEvents(before, stage, records[index] ?? stage.record, index === stages.length - 1);
    }),
    ...phaseEvents(rollout, after),
  ];
  const place = { upgrade: rollout.upgrade, rollout: rolloutName(rollout) };
  return { rollout: after, events: events.map((event) => ({ ...place, ...event })) };
}
