import { describeUnresolved } from "../../../shared/engine/conditions/rollout.ts";
import { assess } from "../../../shared/engine/rollout/assess.ts";
import { countClusters, type StageAssessment, UNFINISHED_STATES } from "../../../shared/engine/rollout/assess-stage.ts";
import { unresolvedFailuresOf } from "../../../shared/engine/rollout/assignment.ts";
import { markStageSkipped } from "../../../shared/engine/rollout/commands.ts";
import { checkEnded, checkSuspended } from "../../../shared/engine/rollout/stage-gate.ts";
import { UserError } from "../../../shared/errors.ts";
import type { ApiContext } from "../../../shared/handler-context.ts";
import type { Input } from "../../../shared/model/api/operations.ts";
import type { Receipt } from "../../../shared/model/api/replies.ts";
import { type Rollout, rolloutName } from "../../../shared/model/records/rollout.ts";
import { ROLLOUT, UPGRADE } from "../../../shared/state/record-types.ts";
import { loadRolloutContext } from "../../../shared/state/rollouts.ts";
import { retryOnConflict } from "../../../shared/state/transaction.ts";
import { listOf } from "../../../shared/text/wording.ts";
import { notFound } from "../lookup.ts";
import { addresseeOf, requireSameFailures, resolveFirst, rolloutFor, transactionFor } from "./order.ts";

/** Why the order does not apply. It is no way around a soak, or around clusters that have work left. */
function objectionTo(
  { name, counts, unresolved: departures }: StageAssessment,
  { upgrade }: Rollout,
  last: boolean,
): string | undefined {
  if (last) return `Stage ${name} is the last, so it holds no other stage back.`;
  if (departures.length > 0) return undefined;
  if (counts.succeeded) return `Stage ${name} has verified a cluster, so there is nothing to skip.`;
  if (countClusters(counts, UNFINISHED_STATES) === 0) return undefined;
  return `Stage ${name} still has clusters to upgrade. To go on without one: fleetroll skip ${upgrade} CLUSTER`;
}

/** Lets later stages start although this one has verified nothing, or has lost a failed cluster. For this rollout only. */
export async function skipStage(call: ApiContext, order: Input<"skip">, name: string): Promise<Receipt> {
  if ((order.cluster ?? order.node ?? order.failedWith ?? order.clusters) !== undefined)
    throw new UserError("Skip either a stage, or clusters and nodes, and not both in one order.");
  if (!(await addresseeOf(call, order)).rollout) await resolveFirst(call, order);
  return retryOnConflict(async () => {
    const addressee = await rolloutFor(call, order);
    const { upgrade, rollout } = addressee;
    await requireSameFailures(call, order, addressee);
    const { stages } = assess(await loadRolloutContext(call, upgrade, rollout));
    const stage = stages.find((each) => each.name === name);
    const record = rollout.stages.find((each) => each.name === name);
    const departures = unresolvedFailuresOf(rollout, name);
    if (!stage && !record && departures.length === 0) {
      const names = stages.map((each) => each.name);
      throw notFound("stage", name, names, `Upgrade ${order.upgrade} has ${listOf(names, 10)}.`);
    }
    const subject = `Stage ${name} of rollout ${rolloutName(rollout)}`;
    if (record?.skipped && departures.length === 0) return { message: `${subject} is skipped already.`, warnings: [] };
    const objection = stage && objectionTo(stage, rollout, stage === stages.at(-1) && !record?.soakUntil);
    if (objection) throw new UserError(objection, "conflict");

    const verified = Boolean(stage?.counts.succeeded);
    const message = verified
      ? `${describeUnresolved(name, departures)}. Rollout ${rolloutName(rollout)} no longer waits for that.`
      : `${subject} was skipped. Later stages start without evidence from it.`;
    const transaction = transactionFor(call, order, addressee, { type: "Skipped", stage: name, message });
    const skip = verified ? undefined : { by: call.by, at: call.clock.now() };
    transaction.put(ROLLOUT, markStageSkipped(rollout, name, skip), rollout);
    transaction.requireUnchanged(UPGRADE, upgrade);
    const still = checkEnded(upgrade, rollout) ?? checkSuspended(upgrade, rollout);
    return (await transaction.commit()) ? { message, warnings: still ? [still.message] : [] } : undefined;
  });
}
