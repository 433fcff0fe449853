import { sameData } from "../../../shared/data/digest.ts";
import { toGoOn } from "../../../shared/engine/conditions/rollback.ts";
import { checkPaused } from "../../../shared/engine/rollout/stage-gate.ts";
import { abortedIn } from "../../../shared/engine/target/aborts.ts";
import type { ApiContext } from "../../../shared/handler-context.ts";
import type { Input } from "../../../shared/model/api/operations.ts";
import type { Receipt } from "../../../shared/model/api/replies.ts";
import type { Condition } from "../../../shared/model/reasons.ts";
import { type Rollout, rolloutName } from "../../../shared/model/records/rollout.ts";
import type { Pause } from "../../../shared/model/records/upgrade-record.ts";
import { recordEvent } from "../../../shared/state/events.ts";
import { keys } from "../../../shared/state/keys.ts";
import { ROLLOUT, SETTINGS, UPGRADE } from "../../../shared/state/record-types.ts";
import { liveUpgrades } from "../../../shared/state/rollouts.ts";
import { retryTransaction, type Transaction } from "../../../shared/state/transaction.ts";
import { listOf } from "../../../shared/text/wording.ts";
import { formatTime } from "../../../shared/time/format-time.ts";
import { leftBehindBy } from "../left-behind.ts";
import { type Command, loadRecords, loadRollout, recordCommand, resolveFirst } from "./command.ts";
import { untilUpgradesStop } from "./in-flight.ts";

const PAUSE_EFFECT = "No node starts, one that is draining is uncordoned, and one whose upgrade has begun finishes.";

function pauseBy({ by, clock }: ApiContext, reason: string | undefined): Pause {
  return { by, at: clock.now(), reason };
}

function describeLifted({ by, at, reason }: Pause): string {
  return `That lifts the pause by ${by} at ${formatTime(at)}${reason ? ` (${reason})` : ""}.`;
}

export async function setPause(context: ApiContext, command: Command, paused: boolean): Promise<Receipt> {
  const receipt = await retryTransaction(context, async (transaction) => {
    const records = await loadRecords(context, command);
    const { upgrade } = records;
    const subject = `Upgrade ${command.upgrade}`;
    const after = { ...upgrade, pause: paused ? pauseBy(context, command.reason) : undefined };
    const obstacle = paused ? undefined : checkPaused(after);
    const warnings = obstacle ? [obstacle.message] : [];
    if (paused === (upgrade.pause !== undefined)) {
      return { message: `${subject} ${paused ? "is paused already" : "has no pause of its own"}.`, warnings };
    }
    const message = `${subject} was ${paused ? "paused" : "resumed"}.`;
    recordCommand(context, transaction, command, records, { type: paused ? "Paused" : "Resumed", message });
    transaction.put(UPGRADE, after, upgrade);
    return { message: `${message} ${upgrade.pause ? describeLifted(upgrade.pause) : PAUSE_EFFECT}`, warnings };
  });
  if (paused) await untilUpgradesStop(context, [command.upgrade]);
  return receipt;
}

/** Each Upgrade carries a copy of the setting, because that record is read again before every cordon. */
async function copyToUpgrade(context: ApiContext, transaction: Transaction, name: string): Promise<void> {
  const settings = await context.table.get(SETTINGS, keys.settings());
  const upgrade = await context.table.get(UPGRADE, keys.upgrade(name));
  if (!settings || !upgrade || sameData(upgrade.pauseAll, settings.pause)) return;
  transaction.put(UPGRADE, { ...upgrade, pauseAll: settings.pause }, upgrade);
  transaction.requireUnchanged(SETTINGS, settings);
  transaction.send({ type: "advance-rollout", upgrade: name });
}

export async function setPauseForAll(
  context: ApiContext,
  { reason }: Input<"pauseAll">,
  paused: boolean,
): Promise<Receipt> {
  const message = `Everything was ${paused ? "paused" : "resumed"}.`;
  const before = await retryTransaction(context, async (transaction) => {
    const settings = await context.table.get(SETTINGS, keys.settings());
    if (paused === (settings?.pause !== undefined)) return settings?.pause;
    transaction.put(SETTINGS, { ...settings, pause: paused ? pauseBy(context, reason) : undefined }, settings);
    recordEvent(transaction, { type: paused ? "Paused" : "Resumed", message, by: context.by, note: reason });
    return settings?.pause;
  });
  const upgrades = await liveUpgrades(context.table);
  const names = upgrades.map(({ resource }) => resource.metadata.name);
  // One at a time, since each is conditional on the settings.
  for (const name of names) await retryTransaction(context, (each) => copyToUpgrade(context, each, name));
  if (paused) {
    await untilUpgradesStop(context, names);
    return { message: `${message} ${PAUSE_EFFECT}`, warnings: [] };
  }
  return {
    message: before ? `${message} ${describeLifted(before)}` : message,
    warnings: upgrades.flatMap((upgrade) => checkPaused({ ...upgrade, pauseAll: undefined })?.message ?? []),
  };
}

export async function abort(context: ApiContext, command: Command): Promise<Receipt> {
  await resolveFirst(context, command);
  const { rollout, message } = await retryTransaction(context, async (transaction) => {
    const records = await loadRollout(context, command);
    const { upgrade, rollout } = records;
    const subject = `Rollout ${rolloutName(rollout)}`;
    if (rollout.phase === "Aborted") return { message: `${subject} is aborted already.`, rollout };

    const now = context.clock.now();
    const summary = `${subject} was aborted by ${context.by}${command.reason ? ` (${command.reason})` : ""}.`;
    const remedy = toGoOn(rollout);
    const why: Condition = { reason: "Aborted", message: `${summary} ${remedy}` };
    const aborted: Rollout = { ...rollout, phase: "Aborted", why, since: now, due: now };
    recordCommand(context, transaction, command, records, { type: "Aborted", ...why });
    transaction.put(ROLLOUT, aborted, rollout);
    // Rewritten unchanged, so that the write for a cordon that was decided a moment ago fails its condition.
    transaction.put(UPGRADE, { ...upgrade }, upgrade);
    const blocked = upgrade.resource.spec.os ? [] : abortedIn(aborted);
    const versions = listOf([...new Set(blocked.map(({ version }) => version))], 10);
    return { message: `${summary}${versions && ` Nothing more is upgraded to ${versions}.`} ${remedy}`, rollout };
  });
  await untilUpgradesStop(context, [command.upgrade]);
  // This reads every unfinished cluster, so it comes after the abort is stored.
  return { message, warnings: await leftBehindBy(context, rollout) };
}
