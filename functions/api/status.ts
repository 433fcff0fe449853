import { RECORDING_RESULT, runNameReused } from "../../shared/engine/conditions/cluster.ts";
import { RESOLVING } from "../../shared/engine/conditions/target.ts";
import { assess, checkStageVerified, estimateEnd, type RolloutContext } from "../../shared/engine/rollout/assess.ts";
import type { StageAssessment } from "../../shared/engine/rollout/assess-stage.ts";
import { rolloutRevision } from "../../shared/engine/rollout/commands.ts";
import { checkPaused, checkStopped, isApproved, isCatchingUp } from "../../shared/engine/rollout/stage-gate.ts";
import { specOf, stagesOf } from "../../shared/engine/strategy.ts";
import { whyNoRollout } from "../../shared/engine/target/resolution.ts";
import type { Input } from "../../shared/model/api/operations.ts";
import type { StageStatus, Status } from "../../shared/model/api/views.ts";
import { hasEnded, type RolloutPhase } from "../../shared/model/phases.ts";
import type { Condition } from "../../shared/model/reasons.ts";
import { rolloutName, slotPool } from "../../shared/model/records/rollout.ts";
import type { Resolution, UpgradeRecord } from "../../shared/model/records/upgrade-record.ts";
import type { Stage } from "../../shared/model/upgrade.ts";
import { readClusterRollouts, readStateCounts } from "../../shared/state/cluster-rollouts.ts";
import { keys, ranges } from "../../shared/state/keys.ts";
import { RESOLUTION, ROLLOUT, TASK } from "../../shared/state/record-types.ts";
import { loadCondition, loadRolloutContext, newestRollout } from "../../shared/state/rollouts.ts";
import type { State } from "../../shared/state/transaction.ts";
import { count } from "../../shared/text/wording.ts";
import { durationMs, formatDuration } from "../../shared/time/duration.ts";
import { upgradeNamed } from "./lookup.ts";
import { bytesOf, firstThatFit, MAX_LIST_BYTES } from "./reply-size.ts";
import type { RolloutRecords } from "./steer/command.ts";
import { clusterStatus, explained, phaseCounts, rollbackIn, targetsIn, timeOf } from "./views.ts";

const MAX_CLUSTERS = 100;
export const MAX_NODES = 100;
const MAX_ROLLOUTS_SEARCHED = 100;

function withoutRollout(upgrade: UpgradeRecord, resolution: Resolution | undefined, why: Condition): Status {
  const { metadata, spec } = upgrade.resource;
  const pause = checkPaused(upgrade);
  const ended = upgrade.deletedAt !== undefined || why.reason === "Aborted";
  const since = upgrade.deletedAt ?? resolution?.waiting?.since ?? upgrade.appliedAt;
  return {
    upgrade: metadata.name,
    phase: ended ? "Aborted" : pause ? "Paused" : "Pending",
    ...explained(why, since, resolution?.due),
    ...{ ended, inProgress: 0, targets: [], counts: {}, deferred: 0, truncated: false, clusters: [] },
    stages: stagesOf(spec).map((stage) => ({
      name: stage.name,
      phase: "Pending",
      ...explained(why, since),
      counts: {},
      ...stageSettings(stage),
    })),
    warnings: [
      ...(resolution?.warnings ?? []).filter((warning) => warning !== why.message),
      ...(pause && !ended ? [pause.message] : []),
    ],
  };
}

function stageSettings(stage: Stage | undefined): Pick<StageStatus, "approval" | "soak"> {
  const soakMs = durationMs(stage?.soak);
  return { approval: stage?.approval || undefined, soak: soakMs > 0 ? formatDuration(soakMs) : undefined };
}

async function stageStatus(
  state: State,
  context: RolloutContext,
  stage: StageAssessment,
  ofRollout?: Condition,
): Promise<StageStatus> {
  const { upgrade, rollout } = context;
  const { name, phase, counts, record, culprit: standing } = stage;
  const specified = stagesOf(specOf(context));
  const unverified = checkStageVerified(stage, specified.at(-1)?.name === name);
  const stopped = phase === "Pending" || phase === "Running" ? checkStopped(upgrade, rollout) : undefined;
  const { why, clusterRollout } = await loadCondition(state, context, {
    why: stopped ?? stage.why ?? (standing ? undefined : unverified),
    culprit: standing && { stage: name, standing },
  });
  return {
    name,
    phase,
    ...explained(
      why ?? (phase === "Pending" ? ofRollout : undefined),
      record.passedAt ?? record.doneAt ?? clusterRollout?.since ?? rollout.createdAt,
      stage.requeueAt ?? clusterRollout?.due,
    ),
    counts: phaseCounts(rollout, [counts]),
    ...stageSettings(specified.find((each) => each.name === name)),
    approvedBy: isApproved(rollout, name) ? record.approval?.by : undefined,
    soaksUntil: timeOf(stage.soakEndsAt),
  };
}

async function listClusters(
  { table }: State,
  context: RolloutContext,
): Promise<Pick<Status, "clusters" | "truncated">> {
  const { clusterRollouts } = await readClusterRollouts(table, context.rollout, { limit: MAX_CLUSTERS + 1 });
  let truncated = clusterRollouts.length > MAX_CLUSTERS;
  const clusters = await Promise.all(
    clusterRollouts.slice(0, MAX_CLUSTERS).map(async (clusterRollout) => {
      const range = ranges.tasks(clusterRollout.upgrade, clusterRollout.cluster);
      const { records } = await table.page(TASK, { ...range, limit: MAX_NODES + 1 });
      truncated ||= records.length > MAX_NODES;
      return clusterStatus({ ...context, clusterRollout }, records.slice(0, MAX_NODES));
    }),
  );
  if (bytesOf(clusters) <= MAX_LIST_BYTES) return { clusters, truncated };
  const share = MAX_LIST_BYTES / clusters.length;
  const shortened = clusters.map(({ nodes, ...own }) => ({ ...own, nodes: firstThatFit(nodes, share - bytesOf(own)) }));
  return { clusters: shortened, truncated: true };
}

/** An end is shown only once it is recorded, so that whatever is read afterwards agrees. */
function shownPhase(assessed: RolloutPhase, stored: RolloutPhase): RolloutPhase {
  return hasEnded(assessed) && assessed !== stored ? "Running" : assessed;
}

export async function statusOf(state: State, upgrade: UpgradeRecord, summary: boolean): Promise<Status> {
  const { name } = upgrade.resource.metadata;
  const resolution = await state.table.get(RESOLUTION, keys.resolution(name));
  const rollout = await newestRollout(state, upgrade);
  const missing = whyNoRollout(upgrade, resolution, rollout);
  const shown = { upgrade, resolution, rollout };
  if (missing || !rollout) {
    const revision = rolloutRevision(shown, rollout && (await readStateCounts(state.table, rollout)));
    return { ...withoutRollout(upgrade, resolution, missing ?? RESOLVING), revision };
  }
  return statusOfRollout(state, { ...shown, rollout }, summary);
}

async function statusOfRollout(state: State, shown: RolloutRecords, summary: boolean): Promise<Status> {
  const { upgrade, rollout, resolution } = shown;
  const context = await loadRolloutContext(state, upgrade, rollout);
  const assessment = assess(context);
  const { why, clusterRollout } = await loadCondition(state, context, assessment);
  const phase = shownPhase(assessment.phase, rollout.phase);
  const busy = [...context.slots.values()].reduce((total, held) => total + held, 0);
  const settled = upgrade.deletedAt !== undefined || !isCatchingUp(upgrade, rollout);
  const finishing =
    hasEnded(phase) && busy > 0 ? [`Nodes in progress are still finishing in ${count(busy, "cluster")}.`] : [];
  // A pause still matters after the end: it blocks late clusters and the next target.
  const pause = hasEnded(phase) && upgrade.deletedAt === undefined ? checkPaused(upgrade) : undefined;
  return {
    upgrade: rollout.upgrade,
    rollout: rolloutName(rollout),
    rollback: rollbackIn(rollout),
    revision: rolloutRevision(shown, context.stateCounts),
    phase,
    ...explained(
      why ?? (phase === "Succeeded" ? undefined : RECORDING_RESULT),
      clusterRollout && !hasEnded(phase) ? clusterRollout.since : rollout.since,
      hasEnded(phase) ? undefined : (clusterRollout?.due ?? assessment.requeueAt ?? rollout.due),
    ),
    ended: hasEnded(phase) && busy === 0 && settled,
    inProgress: busy,
    estimatedEndAt: phase === "Running" ? timeOf(estimateEnd(context, assessment.stages)) : undefined,
    targets: targetsIn(rollout),
    stages: await Promise.all(assessment.stages.map((stage) => stageStatus(state, context, stage, why))),
    counts: phaseCounts(rollout, [...context.stateCounts.values()]),
    deferred: assessment.deferred,
    warnings: [
      ...(resolution?.warnings ?? []),
      ...(hasEnded(phase) && resolution?.waiting?.reason === "Aborted" ? [resolution.waiting.message] : []),
      ...assessment.warnings,
      ...finishing,
      ...(pause ? [pause.message] : []),
    ],
    ...(summary ? { clusters: [], truncated: context.stateCounts.size > 0 } : await listClusters(state, context)),
  };
}

/** The result of a run whose name is now used by another run, or by an applied Upgrade. */
async function statusOfFormerRun(state: State, upgrade: UpgradeRecord, run: string, summary: boolean): Promise<Status> {
  const { name } = upgrade.resource.metadata;
  const newestFirst = { ...ranges.rollouts(name), descending: true, limit: MAX_ROLLOUTS_SEARCHED };
  const { records } = await state.table.page(ROLLOUT, newestFirst);
  const rollout = records.find((each) => slotPool(each) === run && (upgrade.run || each.number <= upgrade.buried));
  if (rollout && hasEnded(rollout.phase) && rollout.phase !== "Superseded") {
    const { number: newest, generation, scope } = rollout;
    const former = { ...upgrade, newest, generation, scope, buried: 0 };
    return statusOfRollout(state, { upgrade: former, rollout, resolution: undefined }, summary);
  }
  return { ...withoutRollout(upgrade, undefined, runNameReused(name)), phase: "Superseded", ended: true };
}

export async function status(state: State, { upgrade: name, summary = false, run }: Input<"status">): Promise<Status> {
  const upgrade = await upgradeNamed(state.table, name, "or-deleted");
  const nameReused = run !== undefined && (!upgrade.run || slotPool(upgrade) !== run);
  return nameReused ? statusOfFormerRun(state, upgrade, run, summary) : statusOf(state, upgrade, summary);
}
