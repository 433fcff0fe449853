import { formatInClusterZone } from "../../../shared/engine/calendar/hold.ts";
import { describeCalendar } from "../../../shared/engine/cluster/calendar-gate.ts";
import { clusterPause, heldGate } from "../../../shared/engine/cluster/gate.ts";
import { mayBeExpedited, requestExpedite } from "../../../shared/engine/cluster-state.ts";
import type { ClusterContext } from "../../../shared/engine/context.ts";
import { assess } from "../../../shared/engine/rollout/assess.ts";
import { describeTargets } from "../../../shared/engine/rollout/conclusion.ts";
import { unhealthyStageBefore } from "../../../shared/engine/rollout/slots.ts";
import { checkApproval, checkStageOrder, checkStopped } from "../../../shared/engine/rollout/stage-gate.ts";
import { UserError } from "../../../shared/errors.ts";
import type { ApiContext } from "../../../shared/handler-context.ts";
import type { Input } from "../../../shared/model/api/operations.ts";
import type { Receipt } from "../../../shared/model/api/replies.ts";
import type { Reason } from "../../../shared/model/reasons.ts";
import { rolloutName } from "../../../shared/model/records/rollout.ts";
import { loadClusterContext } from "../../../shared/state/cluster-context.ts";
import { putClusterRollout, stepMessage } from "../../../shared/state/cluster-rollouts.ts";
import { ROLLOUT, UPGRADE } from "../../../shared/state/record-types.ts";
import { assignInAllRollouts, loadCondition, loadRolloutContext } from "../../../shared/state/rollouts.ts";
import type { State } from "../../../shared/state/transaction.ts";
import { retryTransaction } from "../../../shared/state/transaction.ts";
import { DAY } from "../../../shared/time/clock.ts";
import { clusterNamed } from "../lookup.ts";
import { loadRollout, type RolloutRecords, recordCommand, resolveFirst } from "./command.ts";

/** Every pass over the rollout reads them all. */
const MAX_EXPEDITED = 50;
/** Long enough for a large cluster. One that is offline must not start at noon next week. */
const IGNORES_CALENDAR_MS = DAY;

function refusal(name: string, cause: string): UserError {
  return new UserError(`Cluster ${name} was not expedited. ${cause}`, "conflict");
}

function checkRollout({ upgrade, rollout, resolution }: RolloutRecords): string | undefined {
  if (rollout.rollback) return `Rollout ${rolloutName(rollout)} is a rollback, in which no cluster waits for a stage.`;
  return (
    checkStopped(upgrade, rollout) ?? (resolution?.waiting?.reason === "Aborted" ? resolution.waiting : undefined)
  )?.message;
}

function checkCluster(records: ClusterContext): string | undefined {
  const { upgrade, cluster, standing, dropped, why } = records.clusterRollout;
  if (standing === "failed")
    return `It has failed (${why?.reason}). To try again: fleetroll retry ${upgrade} ${cluster}`;
  const skipped = mayBeExpedited(records.clusterRollout) ? undefined : why;
  return (dropped ?? skipped ?? heldGate(records)?.why ?? clusterPause(records))?.message;
}

async function checkEarlierStages(
  state: State,
  { upgrade, rollout }: RolloutRecords,
  own: string,
): Promise<string | undefined> {
  const context = await loadRolloutContext(state, upgrade, rollout);
  const stage = unhealthyStageBefore(assess(context).stages, own);
  if (stage === undefined) return undefined;
  const { why } = await loadCondition(state, context, { culprit: { stage, standing: "ailing" } });
  return `A cluster of stage ${stage} is unhealthy since its upgrade. ${why?.message} If the release is not the cause, first: fleetroll skip ${rollout.upgrade} CLUSTER`;
}

function checkRoom({ rollout: { expedited = [] } }: RolloutRecords, cluster: string): string | undefined {
  if (expedited.length < MAX_EXPEDITED || expedited.includes(cluster)) return undefined;
  return `${MAX_EXPEDITED} clusters are expedited and unfinished. Wait for them, or give these a stage of their own.`;
}

/** Says why the cluster cannot be expedited. */
export async function checkExpedite(
  state: State,
  shown: RolloutRecords,
  records: ClusterContext,
): Promise<string | undefined> {
  const { stage, cluster } = records.clusterRollout;
  return (
    checkRollout(shown) ??
    checkCluster(records) ??
    (await checkEarlierStages(state, shown, stage)) ??
    checkRoom(shown, cluster)
  );
}

/** Lets one cluster go ahead of the stages before its own, and first within it. Its stage's limits still apply. */
export async function expedite(context: ApiContext, command: Input<"expedite">): Promise<Receipt> {
  const { name, fromRun } = await clusterNamed(context.table, command.cluster);
  await resolveFirst(context, command);
  // A new rollout may not have reached this cluster yet.
  await assignInAllRollouts(context, name, fromRun);
  return retryTransaction(context, async (transaction) => {
    const shown = await loadRollout(context, command);
    const { upgrade, rollout } = shown;
    const stopped = checkRollout(shown);
    if (stopped) throw refusal(name, stopped);
    const loaded = await loadClusterContext(context, { upgrade: command.upgrade, cluster: name });
    if (loaded?.rollout.number !== rollout.number)
      throw refusal(name, `It is not in rollout ${rolloutName(rollout)}. To see why: fleetroll explain ${name}`);
    const { clusterRollout: before, cluster, now } = loaded;
    if (before.standing === "succeeded") return { message: `Cluster ${name} is at the target already.`, warnings: [] };
    const obstacle = await checkExpedite(context, shown, loaded);
    if (obstacle) throw refusal(name, obstacle);

    const expedited = [...new Set([...(rollout.expedited ?? []), name])];
    const until = command.ignoreCalendar ? now + IGNORES_CALENDAR_MS : undefined;
    const after = requestExpedite(before, until, now);
    const { stage } = before;
    const ahead = checkStageOrder(upgrade, rollout, stage)?.reason === "WaitingForStage";
    const message = [
      `Cluster ${name} was expedited to ${describeTargets(rollout)}, ${ahead ? "ahead of its stage" : "first in its stage"} ${stage}.`,
      ...(until === undefined ? [] : [`No window or freeze binds it until ${formatInClusterZone(cluster, until)}.`]),
    ].join(" ");
    const overrides: Reason[] = [
      ...(ahead ? (["WaitingForStage"] as const) : []),
      ...(until === undefined ? [] : (["OutsideWindow", "Frozen"] as const)),
    ];
    const event = { cluster: name, stage, overrides: overrides.length > 0 ? overrides : undefined, message };
    recordCommand(context, transaction, command, shown, { type: "Expedited", ...event });
    putClusterRollout(transaction, after, before);
    transaction.put(ROLLOUT, { ...rollout, expedited }, rollout);
    transaction.requireUnchanged(UPGRADE, upgrade);
    transaction.send(stepMessage(after));

    const closed = describeCalendar({ ...loaded, clusterRollout: after }).closed.map(
      (why) => `${why.message} An admin can lift that with --ignore-calendar.`,
    );
    const unproved = ahead
      ? [`The stages before ${stage} have not passed, so they are no evidence for this release yet.`]
      : [];
    const approval = checkApproval(upgrade, rollout, stage)?.message ?? [];
    return { message, warnings: [approval, closed, unproved].flat() };
  });
}
