import { sameData } from "../../../shared/data/digest.ts";
import { checkPaused } from "../../../shared/engine/rollout/stage-gate.ts";
import type { ApiContext } from "../../../shared/handler-context.ts";
import type { Input } from "../../../shared/model/api/operations.ts";
import type { Receipt } from "../../../shared/model/api/replies.ts";
import type { Pause } from "../../../shared/model/records/upgrade-record.ts";
import { recordEvent } from "../../../shared/state/events.ts";
import { keys } from "../../../shared/state/keys.ts";
import { SETTINGS, UPGRADE } from "../../../shared/state/record-types.ts";
import { liveUpgrades } from "../../../shared/state/rollouts.ts";
import { retryOnConflict, Transaction } from "../../../shared/state/transaction.ts";
import { isoTime } from "../../../shared/time/clock.ts";
import { untilUpgradesStop } from "./in-flight.ts";
import { addresseeOf, type Order, transactionFor } from "./order.ts";

const EFFECT = "No node starts, one that is draining is given back, and one whose upgrade has begun finishes.";

function pauseBy({ by, clock }: ApiContext, reason: string | undefined): Pause {
  return { by, at: clock.now(), reason };
}

function lifting({ by, at, reason }: Pause): string {
  return `That lifts the pause by ${by} at ${isoTime(at)}${reason ? ` (${reason})` : ""}.`;
}

export async function setPause(call: ApiContext, order: Order, paused: boolean): Promise<Receipt> {
  const receipt = await retryOnConflict(async () => {
    const addressee = await addresseeOf(call, order);
    const { upgrade } = addressee;
    const subject = `Upgrade ${order.upgrade}`;
    const after = { ...upgrade, pause: paused ? pauseBy(call, order.reason) : undefined };
    const still = paused ? undefined : checkPaused(after);
    const warnings = still ? [still.message] : [];
    if (paused === (upgrade.pause !== undefined)) {
      return { message: `${subject} ${paused ? "is paused already" : "has no pause of its own"}.`, warnings };
    }
    const message = `${subject} was ${paused ? "paused" : "resumed"}.`;
    const transaction = transactionFor(call, order, addressee, { type: paused ? "Paused" : "Resumed", message });
    transaction.put(UPGRADE, after, upgrade);
    return (await transaction.commit())
      ? { message: `${message} ${upgrade.pause ? lifting(upgrade.pause) : EFFECT}`, warnings }
      : undefined;
  });
  if (paused) await untilUpgradesStop(call, [order.upgrade]);
  return receipt;
}

/** Each Upgrade carries a copy of the setting, since that record is the one that every cordon is conditional on. */
async function copyToUpgrade(call: ApiContext, name: string): Promise<true | undefined> {
  const settings = await call.table.get(SETTINGS, keys.settings());
  const upgrade = await call.table.get(UPGRADE, keys.upgrade(name));
  if (!settings || !upgrade || sameData(upgrade.pauseAll, settings.pause)) return true;
  const transaction = new Transaction(call);
  transaction.put(UPGRADE, { ...upgrade, pauseAll: settings.pause }, upgrade);
  transaction.requireUnchanged(SETTINGS, settings);
  transaction.send({ type: "advance-rollout", upgrade: name });
  return (await transaction.commit()) || undefined;
}

export async function setPauseForAll(
  call: ApiContext,
  { reason }: Input<"pauseAll">,
  paused: boolean,
): Promise<Receipt> {
  const message = `Everything was ${paused ? "paused" : "resumed"}.`;
  const { before } = await retryOnConflict(async () => {
    const settings = await call.table.get(SETTINGS, keys.settings());
    if (paused === (settings?.pause !== undefined)) return { before: settings?.pause };
    const transaction = new Transaction(call);
    transaction.put(SETTINGS, { ...settings, pause: paused ? pauseBy(call, reason) : undefined }, settings);
    recordEvent(transaction, { type: paused ? "Paused" : "Resumed", message, by: call.by, note: reason });
    return (await transaction.commit()) ? { before: settings?.pause } : undefined;
  });
  const upgrades = await liveUpgrades(call.table);
  const names = upgrades.map(({ resource }) => resource.metadata.name);
  await Promise.all(names.map((name) => retryOnConflict(() => copyToUpgrade(call, name))));
  if (paused) {
    await untilUpgradesStop(call, names);
    return { message: `${message} ${EFFECT}`, warnings: [] };
  }
  return {
    message: before ? `${message} ${lifting(before)}` : message,
    warnings: upgrades.flatMap((upgrade) => checkPaused({ ...upgrade, pauseAll: undefined })?.message ?? []),
  };
}
