import { nextScheduledTime } from "../../shared/engine/calendar/schedule.ts";
import { RECORDING_RESULT, runNameReused } from "../../shared/engine/conditions/cluster.ts";
import { RESOLVING } from "../../shared/engine/conditions/target.ts";
import {
  type Assessment,
  assess,
  checkStageVerified,
  type RolloutContext,
} from "../../shared/engine/rollout/assess.ts";
import type { StageAssessment } from "../../shared/engine/rollout/assess-stage.ts";
import { rolloutRevision, type ShownRecords } from "../../shared/engine/rollout/commands.ts";
import { checkPaused, checkStopped, isApproved, isCatchingUp } from "../../shared/engine/rollout/stage-gate.ts";
import { isWaiting } from "../../shared/engine/rollout/waiting.ts";
import { specOf, stagesOf } from "../../shared/engine/strategy.ts";
import { whyNoRollout } from "../../shared/engine/target/resolution.ts";
import { UserError } from "../../shared/errors.ts";
import type { Input } from "../../shared/model/api/operations.ts";
import type { StageStatus, Status, Waiting } from "../../shared/model/api/views.ts";
import { hasEnded, type RolloutPhase } from "../../shared/model/phases.ts";
import type { Condition } from "../../shared/model/reasons.ts";
import type { Opening } from "../../shared/model/records/analysis.ts";
import { type Rollout, rolloutName, slotPool } from "../../shared/model/records/rollout.ts";
import type { UpgradeRecord } from "../../shared/model/records/upgrade-record.ts";
import type { Stage } from "../../shared/model/upgrade.ts";
import { loadFindings, loadOpenings } from "../../shared/state/analysis.ts";
import { readStateCounts } from "../../shared/state/cluster-rollouts.ts";
import { keys, ranges } from "../../shared/state/keys.ts";
import { endsByCalendar } from "../../shared/state/openings.ts";
import { RESOLUTION, ROLLOUT } from "../../shared/state/record-types.ts";
import { loadRolloutContext, newestRollout } from "../../shared/state/rollouts.ts";
import type { State } from "../../shared/state/transaction.ts";
import { count, quoted } from "../../shared/text/wording.ts";
import { durationMs, formatDuration } from "../../shared/time/duration.ts";
import { upgradeNamed } from "./lookup.ts";
import { pastStatus } from "./past-status.ts";
import { listClusters } from "./status-clusters.ts";
import { loadShownCondition } from "./status-condition.ts";
import type { RolloutRecords } from "./steer/command.ts";
import { conditionFor, explained, phaseCounts, rollbackIn, targetsIn, textFor, timeOf } from "./views.ts";

const MAX_ROLLOUTS_SEARCHED = 100;

/** `summary` leaves out the clusters. `brief`, for lists of Upgrades and rollouts, also leaves out the findings. */
type Detail = "full" | "summary" | "brief";

function withoutRollout(shown: ShownRecords, why: Condition, now: number): Status {
  const { upgrade, resolution } = shown;
  const { metadata, spec } = upgrade.resource;
  const pause = checkPaused(upgrade);
  const ended = upgrade.deletedAt !== undefined || why.reason === "Aborted";
  const since = upgrade.deletedAt ?? resolution?.waiting?.since ?? upgrade.appliedAt;
  const next = why.reason === "NotScheduled" && spec.schedule ? nextScheduledTime(spec.schedule, now) : undefined;
  return {
    upgrade: metadata.name,
    phase: ended ? "Aborted" : pause ? "Paused" : "Pending",
    ...explained(conditionFor(shown, why), since, resolution?.due),
    waiting: !ended && !pause && isWaiting(why) ? { reason: why.reason, until: timeOf(next) } : undefined,
    ...{ ended, inProgress: 0, targets: [], counts: {}, deferred: 0, truncated: false, clusters: [] },
    stages: stagesOf(spec).map((stage) => ({
      name: stage.name,
      phase: "Pending",
      ...explained(conditionFor(shown, pause && !ended ? pause : why), since),
      stopped: ended || pause ? true : undefined,
      counts: {},
      ...stageSettings(stage),
    })),
    warnings: [
      ...(resolution?.warnings ?? []).filter((warning) => warning !== why.message),
      ...(pause && !ended ? [pause.message] : []),
    ].map((warning) => textFor(shown, warning)),
  };
}

function stageSettings(stage: Stage | undefined): Pick<StageStatus, "approval" | "soak"> {
  const soakMs = durationMs(stage?.soak);
  return { approval: stage?.approval || undefined, soak: soakMs > 0 ? formatDuration(soakMs) : undefined };
}

/** A rollout or a stage in which nothing moves, and the state of the clusters that it waits for. */
interface Wait extends Pick<Assessment, "culprit" | "requeueAt"> {
  why: Condition;
}

async function waitingFor({ why, culprit, requeueAt }: Wait, openings: () => Promise<Opening[]>): Promise<Waiting> {
  const { reason } = why;
  if (reason === "Soaking") return { reason, until: timeOf(requeueAt) };
  const known = culprit && endsByCalendar(reason) ? await openings() : [];
  const first = known.find(({ stage, standing }) => stage === culprit?.stage && standing === culprit.standing);
  return { reason: first?.reason ?? reason, until: timeOf(first?.at) };
}

async function stageStatus(
  state: State,
  context: RolloutContext,
  stage: StageAssessment,
  openings: () => Promise<Opening[]>,
  ofRollout?: Condition,
): Promise<StageStatus> {
  const { upgrade, rollout } = context;
  const { name, phase, counts, record, culprit: standing } = stage;
  const specified = stagesOf(specOf(context));
  const unverified = checkStageVerified(stage, specified.at(-1)?.name === name);
  const open = phase === "Pending" || phase === "Running";
  const stopped = open ? checkStopped(upgrade, rollout) : undefined;
  const culprit = standing && { stage: name, standing };
  const { why, clusterRollout, allIntended } = await loadShownCondition(state, context, {
    why: stopped ?? stage.why ?? (standing ? undefined : unverified),
    culprit,
  });
  const waits = open && !stopped && why && isWaiting(why, [counts], context.slots.get(name), allIntended);
  return {
    name,
    phase,
    ...explained(
      conditionFor(context, why ?? (phase === "Pending" ? ofRollout : undefined)),
      record.passedAt ?? record.doneAt ?? clusterRollout?.since ?? rollout.createdAt,
      stage.requeueAt ?? clusterRollout?.due,
    ),
    waiting: waits ? await waitingFor({ why, culprit, requeueAt: stage.requeueAt }, openings) : undefined,
    stopped: stopped && true,
    counts: phaseCounts(rollout, [counts]),
    ...stageSettings(specified.find((each) => each.name === name)),
    approvedBy: isApproved(rollout, name) ? record.approval?.by : undefined,
    soaksUntil: timeOf(stage.soakEndsAt),
  };
}

/** An end is shown only once it is recorded, so that whatever is read afterwards agrees. */
function shownPhase(assessed: RolloutPhase, stored: RolloutPhase): RolloutPhase {
  return hasEnded(assessed) && assessed !== stored ? "Running" : assessed;
}

export async function statusOf(state: State, upgrade: UpgradeRecord, detail: Detail = "brief"): Promise<Status> {
  const { name } = upgrade.resource.metadata;
  const resolution = await state.table.get(RESOLUTION, keys.resolution(name));
  const rollout = await newestRollout(state, upgrade);
  const missing = whyNoRollout(upgrade, resolution, rollout);
  const shown = { upgrade, resolution, rollout };
  if (missing || !rollout) {
    const revision = rolloutRevision(shown, rollout && (await readStateCounts(state.table, rollout)));
    return { ...withoutRollout(shown, missing ?? RESOLVING, state.clock.now()), revision };
  }
  return statusOfRollout(state, { ...shown, rollout }, detail);
}

async function statusOfRollout(state: State, shown: RolloutRecords, detail: Detail): Promise<Status> {
  const { upgrade, rollout, resolution } = shown;
  const context = await loadRolloutContext(state, upgrade, rollout);
  const assessment = assess(context);
  const { why, clusterRollout, allIntended } = await loadShownCondition(state, context, assessment);
  const phase = shownPhase(assessment.phase, rollout.phase);
  const busy = [...context.slots.values()].reduce((total, held) => total + held, 0);
  const settled = upgrade.deletedAt !== undefined || !isCatchingUp(upgrade, rollout);
  const finishing =
    hasEnded(phase) && busy > 0 ? [`Nodes in progress are still finishing in ${count(busy, "cluster")}.`] : [];
  // A pause still matters after the end: it blocks late clusters and the next target.
  const pause = hasEnded(phase) && upgrade.deletedAt === undefined ? checkPaused(upgrade) : undefined;
  const waits =
    (phase === "Pending" || phase === "Running") &&
    why &&
    isWaiting(why, [...context.stateCounts.values()], busy, allIntended);
  let found: Promise<Opening[]> | undefined;
  const openings = (): Promise<Opening[]> => (found ??= loadOpenings(state, context));
  const findings = detail === "brief" ? undefined : await loadFindings(state, context, assessment);
  return {
    upgrade: rollout.upgrade,
    rollout: rolloutName(rollout),
    rollback: rollbackIn(rollout),
    revision: rolloutRevision(shown, context.stateCounts),
    phase,
    ...explained(
      conditionFor(context, why ?? (phase === "Succeeded" ? undefined : RECORDING_RESULT)),
      clusterRollout && !hasEnded(phase) ? clusterRollout.since : rollout.since,
      hasEnded(phase) ? undefined : (clusterRollout?.due ?? assessment.requeueAt ?? rollout.due),
    ),
    waiting: waits ? await waitingFor({ ...assessment, why }, openings) : undefined,
    ended: hasEnded(phase) && busy === 0 && settled,
    inProgress: busy,
    estimatedEndAt: timeOf(findings?.estimatedEndAt),
    coverage: findings?.coverage,
    commonToFailures: findings?.commonToFailures,
    analysedAt: timeOf(findings?.at),
    targets: targetsIn(rollout),
    stages: await Promise.all(assessment.stages.map((stage) => stageStatus(state, context, stage, openings, why))),
    counts: phaseCounts(rollout, [...context.stateCounts.values()]),
    deferred: assessment.deferred,
    warnings: [
      ...(resolution?.warnings ?? []),
      ...(hasEnded(phase) && resolution?.waiting?.reason === "Aborted" ? [resolution.waiting.message] : []),
      ...assessment.warnings,
      ...(findings?.warnings ?? []),
      ...finishing,
      ...(pause ? [pause.message] : []),
    ].map((warning) => textFor(context, warning)),
    ...(detail === "full"
      ? await listClusters(state, context)
      : { clusters: [], truncated: context.stateCounts.size > 0 }),
  };
}

/** The result of a run whose name is now used by another run, or by an applied Upgrade. */
async function statusOfFormerRun(state: State, upgrade: UpgradeRecord, run: string, detail: Detail): Promise<Status> {
  const { name } = upgrade.resource.metadata;
  const newestFirst = { ...ranges.rollouts(name), descending: true, limit: MAX_ROLLOUTS_SEARCHED };
  const { records } = await state.table.page(ROLLOUT, newestFirst);
  const rollout = records.find((each) => slotPool(each) === run && (upgrade.run || each.number <= upgrade.buried));
  if (rollout && hasEnded(rollout.phase) && rollout.phase !== "Superseded") {
    const { number: newest, generation, scope } = rollout;
    const former = { ...upgrade, newest, generation, scope, buried: 0 };
    return statusOfRollout(state, { upgrade: former, rollout, resolution: undefined }, detail);
  }
  return {
    ...withoutRollout({ upgrade }, runNameReused(name), state.clock.now()),
    phase: "Superseded",
    ended: true,
    waiting: undefined,
  };
}

async function rolloutOf({ table }: State, upgrade: UpgradeRecord, name: string): Promise<Rollout> {
  const own = upgrade.resource.metadata.name;
  const rollout = await table.get(ROLLOUT, keys.rollout(own, Number(/\d{1,8}$/.exec(name)?.[0] ?? 0)));
  if (rollout && rolloutName(rollout) === name) return rollout;
  const remedy = `To list those that are kept: fleetroll get rollouts ${own}`;
  throw new UserError(`Upgrade ${own} has no rollout named ${quoted(name)}. ${remedy}`, "not-found");
}

async function statusOfNamed(state: State, upgrade: UpgradeRecord, name: string, detail: Detail): Promise<Status> {
  const rollout = await rolloutOf(state, upgrade, name);
  if (rollout.number < upgrade.newest || rollout.number <= upgrade.buried)
    return pastStatus(state, upgrade, rollout, detail !== "full");
  const resolution = await state.table.get(RESOLUTION, keys.resolution(rollout.upgrade));
  return statusOfRollout(state, { upgrade, rollout, resolution }, detail);
}

export async function status(state: State, { upgrade: name, rollout, summary, run }: Input<"status">): Promise<Status> {
  const upgrade = await upgradeNamed(state.table, name, "or-deleted");
  const detail = summary ? "summary" : "full";
  if (rollout !== undefined) return statusOfNamed(state, upgrade, rollout, detail);
  const nameReused = run !== undefined && (!upgrade.run || slotPool(upgrade) !== run);
  return nameReused ? statusOfFormerRun(state, upgrade, run, detail) : statusOf(state, upgrade, detail);
}
