import { RESOLVING } from "../../../shared/engine/conditions/target.ts";
import { assess } from "../../../shared/engine/rollout/assess.ts";
import { reviveRollout } from "../../../shared/engine/rollout/commands.ts";
import { checkSuspended } from "../../../shared/engine/rollout/stage-gate.ts";
import type { ApiContext } from "../../../shared/handler-context.ts";
import type { Receipt } from "../../../shared/model/api/replies.ts";
import type { NewEvent } from "../../../shared/model/records/event.ts";
import type { Rollout } from "../../../shared/model/records/rollout.ts";
import type { Resolution } from "../../../shared/model/records/upgrade-record.ts";
import { RESOLUTION, ROLLOUT } from "../../../shared/state/record-types.ts";
import { loadRolloutContext } from "../../../shared/state/rollouts.ts";
import { retryOnConflict } from "../../../shared/state/transaction.ts";
import { count, listOf } from "../../../shared/text/wording.ts";
import { type Addressed, addresseeOf, type Order, resolveNow, rolloutFor, transactionFor } from "./order.ts";

export interface Revival {
  /** As they were when the order was checked. */
  seen: Addressed;
  /** The phases that the order takes a rollout out of. */
  from: Rollout["phase"][];
  /** It also allows the targets again that earlier rollouts hold back. */
  lifts?: boolean;
  event: NewEvent;
}

/** The versions of earlier rollouts that `status` shows as held back by their abort. */
export function heldBack(resolution: Resolution | undefined): string[] {
  return [...new Set(resolution?.aborted?.flatMap(({ version, holds }) => (holds ? version : [])))];
}

function lifted(resolution: Resolution, seen: Resolution | undefined): Resolution {
  const aborted = resolution.aborted?.filter(
    ({ name, version }) => !seen?.aborted?.some((each) => each.holds && each.name === name && each.version === version),
  );
  return { ...resolution, aborted, barred: undefined };
}

/** For a run that has had no rollout, because of an abort that it has inherited. Nothing, if there is none. */
export async function allowInherited(call: ApiContext, order: Order): Promise<Receipt | undefined> {
  const { message } = await retryOnConflict(async (): Promise<{ message?: string } | undefined> => {
    const addressee = await addresseeOf(call, order);
    const { resolution } = addressee;
    if (!resolution || heldBack(resolution).length === 0) return {};
    const now = call.clock.now();
    const message = `Upgrade ${order.upgrade} may install ${listOf(heldBack(resolution), 10)}.`;
    const transaction = transactionFor(call, order, addressee, { type: "Retried", message });
    transaction.put(
      RESOLUTION,
      { ...lifted(resolution, resolution), waiting: { ...RESOLVING, since: now }, due: now },
      resolution,
    );
    transaction.send({ type: "resolve-channel", upgrade: order.upgrade });
    return (await transaction.commit()) ? { message } : undefined;
  });
  return message === undefined ? undefined : { message, warnings: [] };
}

/** An abort that was given while the order was being carried out stands, and so does a newer rollout. */
function isCovered(rollout: Rollout, { seen, from }: Revival): boolean {
  if (rollout.number !== seen.rollout.number || !from.includes(rollout.phase)) return false;
  return rollout.phase !== "Aborted" || (seen.rollout.phase === "Aborted" && seen.rollout.since === rollout.since);
}

/** True if the target has to be chosen anew. */
function record(call: ApiContext, order: Order, revival: Revival): Promise<boolean> {
  return retryOnConflict(async () => {
    const addressee = await rolloutFor(call, order);
    const { rollout, resolution } = addressee;
    const now = call.clock.now();
    const covered = isCovered(rollout, revival);
    const transaction = transactionFor(call, order, addressee, revival.event);
    transaction.put(ROLLOUT, covered ? reviveRollout(rollout, now) : { ...rollout }, rollout);
    const anew = revival.lifts === true || (covered && rollout.phase === "Aborted");
    if (resolution && anew) {
      // Until it is chosen, `wait` must not take the abort for the end.
      const waiting = revival.lifts || resolution.waiting ? { ...RESOLVING, since: now } : undefined;
      const after = revival.lifts ? lifted(resolution, revival.seen.resolution) : resolution;
      transaction.put(RESOLUTION, { ...after, waiting, due: now }, resolution);
    }
    return (await transaction.commit()) ? anew : undefined;
  });
}

/** Comes after the clusters' own changes, or else their failures would end the rollout again at once. */
export async function revive(call: ApiContext, { upgrade: name, reason }: Order, revival: Revival): Promise<Receipt> {
  const order = { upgrade: name, reason };
  if (await record(call, order, revival)) await resolveNow(call, order);
  const { upgrade, rollout } = await rolloutFor(call, order);
  const failed = assess(await loadRolloutContext(call, upgrade, rollout)).stages.find(
    ({ phase }) => phase === "Failed",
  );
  const warnings = [
    failed &&
      `Stage ${failed.name} still has ${count(failed.counts.failed ?? 0, "failed cluster")}, past its maxFailures, so no node starts. Retry or skip those too.`,
    rollout.phase === "Aborted" ? rollout.why?.message : checkSuspended(upgrade, rollout)?.message,
  ];
  return { message: revival.event.message, warnings: warnings.filter((warning) => warning !== undefined) };
}
