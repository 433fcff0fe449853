import { describeTargets } from "../../../shared/engine/rollout/conclusion.ts";
import { checkStageGate, isApproved } from "../../../shared/engine/rollout/stage-gate.ts";
import { stagesOf } from "../../../shared/engine/strategy.ts";
import { UserError } from "../../../shared/errors.ts";
import type { ApiContext } from "../../../shared/handler-context.ts";
import type { Input } from "../../../shared/model/api/operations.ts";
import type { Receipt } from "../../../shared/model/api/replies.ts";
import { plansDigest, rolloutName } from "../../../shared/model/records/rollout.ts";
import { ROLLOUT, UPGRADE } from "../../../shared/state/record-types.ts";
import { retryOnConflict } from "../../../shared/state/transaction.ts";
import { listOf } from "../../../shared/text/wording.ts";
import { notFound } from "../lookup.ts";
import { addresseeOf, requireSameFailures, resolveFirst, rolloutFor, transactionFor } from "./order.ts";

/** It covers this rollout's target and Plans, and may be given before the stage's turn. */
export async function approve(call: ApiContext, order: Input<"approve">): Promise<Receipt> {
  const { stage: name } = order;
  // Where there is a rollout, that is the one that its approver has seen.
  if (!(await addresseeOf(call, order)).rollout) await resolveFirst(call, order);
  return retryOnConflict(async () => {
    const addressee = await rolloutFor(call, order);
    const { upgrade, rollout } = addressee;
    await requireSameFailures(call, order, addressee);
    const stages = stagesOf(upgrade.resource.spec);
    const names = stages.map((stage) => stage.name);
    if (!names.includes(name))
      throw notFound("stage", name, names, `Upgrade ${order.upgrade} has ${listOf(names, 10)}.`);
    if (!stages[names.indexOf(name)]?.approval) throw new UserError(`Stage ${name} needs no approval.`, "conflict");
    const subject = `Stage ${name} of rollout ${rolloutName(rollout)} (${describeTargets(rollout)})`;
    if (isApproved(rollout, name)) return { message: `${subject} is approved already.`, warnings: [] };

    const approval = { by: call.by, at: call.clock.now(), plans: plansDigest(rollout) };
    const record = { ...rollout.stages.find((stage) => stage.name === name), name, approval };
    const approved = { ...rollout, stages: [...rollout.stages.filter((stage) => stage.name !== name), record] };
    const message = `${subject} was approved.`;
    const transaction = transactionFor(call, order, addressee, { type: "Approved", stage: name, message });
    transaction.put(ROLLOUT, approved, rollout);
    transaction.requireUnchanged(UPGRADE, upgrade);
    const still = checkStageGate(upgrade, approved, name);
    const edited = `Upgrade ${order.upgrade} or its Plans have just been edited. This approval covers the Plans as they were before.`;
    const warnings = [
      ...(rollout.generation === upgrade.generation ? [] : [edited]),
      ...(still ? [still.message] : []),
    ];
    return (await transaction.commit()) ? { message, warnings } : undefined;
  });
}
