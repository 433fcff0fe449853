// Keeps an Upgrade's alerts in step with its troubles, and its Alertmanagers in step with those alerts.

import { MAX_WRITES } from "../../shared/adapters/store.ts";
import { chunksOf } from "../../shared/data/collections.ts";
import { resolvedEvent } from "../../shared/engine/alerts/troubles.ts";
import { nextDue } from "../../shared/engine/timing.ts";
import type { WebContext } from "../../shared/handler-context.ts";
import { type Alert, type Alerting, alertId, subjectOf, type Trouble } from "../../shared/model/records/alert.ts";
import type { UpgradeRecord } from "../../shared/model/records/upgrade-record.ts";
import { hasAlerts, recordEvent, writesPerEvent } from "../../shared/state/events.ts";
import { keys, ranges } from "../../shared/state/keys.ts";
import { ALERT, ALERTING, UPGRADE } from "../../shared/state/record-types.ts";
import {
  putRecord,
  retryOnConflict,
  retryTransaction,
  type State,
  Transaction,
  transact,
} from "../../shared/state/transaction.ts";
import { findTroubles, loadAlertEnd } from "../../shared/state/troubles.ts";
import { DAY, MINUTE, SECOND } from "../../shared/time/clock.ts";
import { receiversOf, tellReceivers } from "./alert-receivers.ts";

/** Alertmanager keeps alerts only in memory, so this is also how soon it has them again after a restart. */
const RENEW_MS = 30 * SECOND;
/** Each alert adds this much to the time between renewals, and a tenth of it to the least time between reconciles. */
const MS_PER_ALERT = 50;
const CLAIM_MS = 5 * MINUTE;
/** DynamoDB may show a new alert a moment before the record whose trouble it reports. */
const SETTLE_MS = 2 * SECOND;
const SCAN_MS = DAY;

/** Only one handler sends at a time. Otherwise a late renewal could fire an alert again that another has resolved. */
function claim(context: WebContext, upgrade: UpgradeRecord, hurry: boolean): Promise<Alerting | false> {
  const { table, clock, aloneSince = 0 } = context;
  const { name } = upgrade.resource.metadata;
  return retryOnConflict(async () => {
    const stored = await table.get(ALERTING, keys.alerting(name));
    const now = clock.now();
    const { claimedAt, notBefore = 0 } = stored ?? {};
    const busy = claimedAt !== undefined && claimedAt >= aloneSince && now < claimedAt + CLAIM_MS;
    if (stored && (busy || (now < notBefore && notBefore < now + CLAIM_MS && !hurry))) {
      const due = busy ? stored.due : Math.min(stored.due, notBefore);
      const noted = stored.stale || (await putRecord(context, ALERTING, { ...stored, stale: true, due }, stored));
      return noted ? false : undefined;
    }
    // A receiver is on record before it is sent anything, so that its alerts can be resolved once it is removed.
    const receivers = receiversOf(upgrade, stored?.receivers ?? []);
    const { scanned, due = now + RENEW_MS } = stored ?? {};
    const claimed = { upgrade: name, receivers, scanned, claimedAt: now, due };
    return (await putRecord(context, ALERTING, claimed, stored)) ? claimed : undefined;
  });
}

/** Stores the alerts that are new, and returns all that fire, with what is now known of each. */
async function openAlerts(state: State, open: Map<string, Alert>, troubles: Trouble[]): Promise<Alert[]> {
  const now = state.clock.now();
  const firing = troubles.map((each) => ({ ...each, since: open.get(alertId(each))?.since ?? now, due: undefined }));
  const changed = firing.filter((alert) => {
    const stored = open.get(alertId(alert));
    return !stored || stored.due !== undefined || stored.rollout !== alert.rollout;
  });
  for (const some of chunksOf(changed, MAX_WRITES / 2)) {
    await transact(state, (transaction) => {
      for (const alert of some) transaction.overwrite(ALERT, alert);
    });
  }
  return firing;
}

/** Returns those that it has ended. It leaves one that an event has opened again meanwhile. */
async function endAlerts(state: State, upgrade: UpgradeRecord, over: Alert[], firing: Alert[]): Promise<Alert[]> {
  const reported = new Set(firing.map(subjectOf));
  const ended: Alert[] = [];
  for (const some of chunksOf(over, Math.ceil(MAX_WRITES / 2 / (1 + writesPerEvent(upgrade))))) {
    if (state.timeIsUp?.()) break;
    const transaction = new Transaction(state);
    const written: Alert[] = [];
    for (const alert of some) {
      const after = { ...alert, endedAt: state.clock.now(), due: undefined };
      transaction.put(ALERT, after, alert);
      written.push(after);
      // The trouble is not over if it only has another reason now, or if nobody listens any more.
      const unwatched = upgrade.deletedAt === undefined && !hasAlerts(upgrade);
      if (reported.has(subjectOf(alert)) || alert.type === "ApprovalNeeded" || unwatched) continue;
      reported.add(subjectOf(alert));
      recordEvent(transaction, resolvedEvent(alert, await loadAlertEnd(state, upgrade, alert)), upgrade);
    }
    if (await transaction.commit()) ended.push(...written);
  }
  return ended;
}

interface Reconciled {
  alerts: Alert[];
  /** Some alert could not be decided yet. */
  unsettled: boolean;
}

async function updateAlerts(state: State, upgrade: UpgradeRecord, scan: boolean, hurry: boolean): Promise<Reconciled> {
  const stored = await state.table.all(ALERT, ranges.alerts(upgrade.resource.metadata.name));
  const open = new Map(stored.flatMap((alert) => (alert.endedAt === undefined ? [[alertId(alert), alert]] : [])));
  const troubles = hasAlerts(upgrade) ? await findTroubles(state, upgrade, [...open.values()], scan) : [];
  const firing = await openAlerts(state, open, troubles);
  const firingIds = new Set(firing.map(alertId));
  const gone = stored.filter((alert) => !firingIds.has(alertId(alert)));
  const over = gone.filter(({ endedAt }) => endedAt === undefined);
  const settled = over.filter(({ since }) => hurry || Math.abs(state.clock.now() - since) >= SETTLE_MS);
  const ended = await endAlerts(state, upgrade, settled, firing);
  return {
    alerts: [...gone.filter(({ endedAt }) => endedAt !== undefined), ...ended, ...firing],
    unsettled: ended.length < over.length,
  };
}

async function removeAlerts(state: State, alerts: Alert[]): Promise<boolean> {
  let all = true;
  for (const some of chunksOf(alerts, MAX_WRITES / 2)) {
    const removed = await transact(state, (transaction) => {
      for (const alert of some) transaction.remove(ALERT, alert);
    });
    all &&= removed;
  }
  return all;
}

export async function reconcileAlerts(context: WebContext, name: string, hurry: boolean): Promise<void> {
  const { table, clock } = context;
  const before = await table.get(UPGRADE, keys.upgrade(name));
  const claimed = before && (await claim(context, before, hurry));
  if (!claimed) return;
  // Read again, since an apply or a new rollout from before the claim has marked nothing as stale.
  const upgrade = (await table.get(UPGRADE, keys.upgrade(name))) ?? before;
  const { generation } = upgrade;
  const last = claimed.scanned;
  const scanned = last?.generation === generation && clock.now() < last.at + SCAN_MS ? last : undefined;
  const { alerts, unsettled } = await updateAlerts(context, upgrade, !scanned, hurry);
  const { receivers, warnings, told } = await tellReceivers(context, upgrade, claimed.receivers, alerts);
  const cleared = (await removeAlerts(context, told)) && told.length === alerts.length && !unsettled;

  await retryTransaction(context, async (transaction) => {
    const stored = await table.get(ALERTING, keys.alerting(name));
    if (!stored || stored.claimedAt !== claimed.claimedAt) return;
    for (const warning of warnings) recordEvent(transaction, warning);
    const stale = stored.stale || generation !== before.generation;
    if (cleared && !stale && !hasAlerts(upgrade)) return transaction.remove(ALERTING, stored);
    const now = clock.now();
    const notBefore = now + Math.floor((alerts.length * MS_PER_ALERT) / 10);
    const renewAt = cleared ? (scanned?.at ?? now) + SCAN_MS : now + RENEW_MS + alerts.length * MS_PER_ALERT;
    // A timer that is set stays, or each message would leave another one behind, for ever.
    const due = nextDue(stored.due, stale ? notBefore : unsettled ? notBefore + SETTLE_MS : renewAt, now) ?? now;
    const released = { upgrade: name, receivers: cleared ? [] : receivers, notBefore, due };
    transaction.put(ALERTING, { ...released, scanned: scanned ?? { at: now, generation } }, stored);
  });
}
