// The commands that concern one stage: `approve` and `skip --stage`.

import { describeUnresolved } from "../../../shared/engine/conditions/rollout.ts";
import { assess } from "../../../shared/engine/rollout/assess.ts";
import { countClusters, type StageAssessment, UNFINISHED_STATES } from "../../../shared/engine/rollout/assess-stage.ts";
import { unresolvedFailuresOf } from "../../../shared/engine/rollout/assignment.ts";
import { markStageSkipped } from "../../../shared/engine/rollout/commands.ts";
import { describeTargets } from "../../../shared/engine/rollout/conclusion.ts";
import { checkStageGate, checkStopped, isApproved } from "../../../shared/engine/rollout/stage-gate.ts";
import { stagesOf } from "../../../shared/engine/strategy.ts";
import { UserError } from "../../../shared/errors.ts";
import type { ApiContext } from "../../../shared/handler-context.ts";
import type { Input } from "../../../shared/model/api/operations.ts";
import type { Receipt } from "../../../shared/model/api/replies.ts";
import type { Reason } from "../../../shared/model/reasons.ts";
import { plansDigest, type Rollout, rolloutName, stageRecordOf } from "../../../shared/model/records/rollout.ts";
import { ROLLOUT, UPGRADE } from "../../../shared/state/record-types.ts";
import { loadRolloutContext } from "../../../shared/state/rollouts.ts";
import { retryTransaction } from "../../../shared/state/transaction.ts";
import { listOf } from "../../../shared/text/wording.ts";
import { notFound } from "../lookup.ts";
import { loadRecords, loadRollout, recordCommand, requireSameFailures, resolveFirst } from "./command.ts";

/** An approval covers this rollout's target and Plans. It may be given before the stage opens. */
export async function approve(context: ApiContext, command: Input<"approve">): Promise<Receipt> {
  const { stage: name } = command;
  // An existing rollout is the one that the approver has seen, so no newer one is made first.
  if (!(await loadRecords(context, command)).rollout) await resolveFirst(context, command);
  return retryTransaction(context, async (transaction) => {
    const records = await loadRollout(context, command);
    const { upgrade, rollout } = records;
    await requireSameFailures(context, command, records);
    const stages = stagesOf(upgrade.resource.spec);
    const names = stages.map((stage) => stage.name);
    if (!names.includes(name))
      throw notFound("stage", name, names, `Upgrade ${command.upgrade} has ${listOf(names, 10)}.`);
    if (!stages[names.indexOf(name)]?.approval) throw new UserError(`Stage ${name} needs no approval.`, "conflict");
    const subject = `Stage ${name} of rollout ${rolloutName(rollout)} (${describeTargets(rollout)})`;
    if (isApproved(rollout, name)) return { message: `${subject} is approved already.`, warnings: [] };

    const approval = { by: context.by, at: context.clock.now(), plans: plansDigest(rollout) };
    const record = { ...stageRecordOf(rollout, name), name, approval };
    const approved = { ...rollout, stages: [...rollout.stages.filter((stage) => stage.name !== name), record] };
    const message = `${subject} was approved.`;
    recordCommand(context, transaction, command, records, { type: "Approved", stage: name, message });
    transaction.put(ROLLOUT, approved, rollout);
    transaction.requireUnchanged(UPGRADE, upgrade);
    const obstacle = checkStageGate(upgrade, approved, name);
    const edited = `Upgrade ${command.upgrade} or its Plans have just been edited. This approval covers the Plans as they were before.`;
    const warnings = rollout.generation === upgrade.generation ? [] : [edited];
    if (obstacle) warnings.push(obstacle.message);
    return { message, warnings };
  });
}

/** Says why the stage cannot be skipped. A skip is no way around a soak, or around clusters that have work left. */
export function checkCanSkip(stage: StageAssessment, all: StageAssessment[], rollout: Rollout): string | undefined {
  const { name, counts, unresolved } = stage;
  if (stage === all.at(-1) && !stageRecordOf(rollout, name)?.soakUntil)
    return `Stage ${name} is the last, so no other stage waits for it.`;
  if (unresolved.length > 0) return undefined;
  if (counts.succeeded) return `Stage ${name} has verified a cluster, so there is nothing to skip.`;
  if (countClusters(counts, UNFINISHED_STATES) === 0) return undefined;
  return `Stage ${name} still has clusters to upgrade. To go on without one: fleetroll skip ${rollout.upgrade} CLUSTER`;
}

/** Lets this rollout's later stages start, although this one has verified nothing or a failed cluster has left it. */
export async function skipStage(context: ApiContext, command: Input<"skip">, name: string): Promise<Receipt> {
  if ((command.cluster ?? command.node ?? command.failedWith ?? command.clusters) !== undefined)
    throw new UserError("Skip either a stage, or clusters and nodes, and not both in one command.");
  if (!(await loadRecords(context, command)).rollout) await resolveFirst(context, command);
  return retryTransaction(context, async (transaction) => {
    const records = await loadRollout(context, command);
    const { upgrade, rollout } = records;
    await requireSameFailures(context, command, records);
    const { stages } = assess(await loadRolloutContext(context, upgrade, rollout));
    const stage = stages.find((each) => each.name === name);
    const record = stageRecordOf(rollout, name);
    const unresolved = unresolvedFailuresOf(rollout, name);
    if (!stage && !record && unresolved.length === 0) {
      const names = stages.map((each) => each.name);
      throw notFound("stage", name, names, `Upgrade ${command.upgrade} has ${listOf(names, 10)}.`);
    }
    const subject = `Stage ${name} of rollout ${rolloutName(rollout)}`;
    if (record?.skipped && unresolved.length === 0) return { message: `${subject} is skipped already.`, warnings: [] };
    const objection = stage && checkCanSkip(stage, stages, rollout);
    if (objection) throw new UserError(objection, "conflict");

    const verified = Boolean(stage?.counts.succeeded);
    const message = verified
      ? `${describeUnresolved(name, unresolved)}. Rollout ${rolloutName(rollout)} no longer waits for that.`
      : `${subject} was skipped. Later stages start without evidence from it.`;
    const overrides: Reason[] = [verified ? "UnresolvedFailure" : "NothingVerified"];
    recordCommand(context, transaction, command, records, { type: "Skipped", stage: name, overrides, message });
    const skip = verified ? undefined : { by: context.by, at: context.clock.now() };
    transaction.put(ROLLOUT, markStageSkipped(rollout, name, skip), rollout);
    transaction.requireUnchanged(UPGRADE, upgrade);
    const obstacle = checkStopped(upgrade, rollout);
    return { message, warnings: obstacle ? [obstacle.message] : [] };
  });
}
