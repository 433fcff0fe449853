import { pinCommands } from "../engine/conditions/commands.ts";
import { ALERT_EVENTS, distinctReceivers, receiverId, wantsAlerts, wantsEvent } from "../model/notification.ts";
import type { Event, NewEvent } from "../model/records/event.ts";
import { rolloutName } from "../model/records/rollout.ts";
import type { UpgradeRecord } from "../model/records/upgrade-record.ts";
import type { Notification } from "../model/upgrade.ts";
import { ALERT, DELIVERY, EVENT } from "./record-types.ts";
import type { Transaction } from "./transaction.ts";

/** Whether anybody is to hear that its troubles are over. If not, no alert is kept. */
export function hasAlerts({ resource, deletedAt }: UpgradeRecord): boolean {
  return deletedAt === undefined && (resource.spec.notify ?? []).some(wantsAlerts);
}

/** For a change that may have ended a trouble. If the message is lost, the alerts' own timer finds that out. */
export function wakeAlerts(transaction: Transaction, upgrade: UpgradeRecord): void {
  if (hasAlerts(upgrade)) transaction.send({ type: "notify", upgrade: upgrade.resource.metadata.name });
}

/** Opens the alert in the event's own transaction, so that no crash can come between the two. */
function openAlert(transaction: Transaction, upgrade: string, event: Event): void {
  const { message, reason, rollout, stage, cluster, node, at } = event;
  const type = ALERT_EVENTS.find((each) => each === event.type);
  if (type)
    transaction.overwrite(ALERT, { upgrade, type, message, reason, rollout, stage, cluster, node, since: at, due: at });
}

function addDeliveries(transaction: Transaction, upgrade: string, event: Event, listed: Notification[]): void {
  const wanting = listed.filter((target) => !target.alertmanager && wantsEvent(target, event.type));
  const targets = distinctReceivers(wanting);
  const delivery = { upgrade, event, attempts: 0, due: event.at };
  const direct = targets.filter(({ slack }) => !slack);
  if (direct.length > 0) transaction.put(DELIVERY, { ...delivery, targets: direct }, undefined);
  for (const target of targets.filter(({ slack }) => slack))
    transaction.put(DELIVERY, { ...delivery, targets: [target], batch: receiverId(target) }, undefined);
}

/**
 * Adds an audit event, and the Upgrade's notifications for it, to the transaction that records what happened.
 * `told` are receivers that have heard of the same thing from another Upgrade.
 */
export function recordEvent(
  transaction: Transaction,
  { auditOnly, noAlert, ...happened }: NewEvent,
  upgrade?: UpgradeRecord,
  told: Notification[] = [],
): void {
  // It may be read days later, when another rollout is the newest.
  const newest = upgrade?.newest && rolloutName({ upgrade: upgrade.resource.metadata.name, number: upgrade.newest });
  const rollout = happened.rollout ?? newest;
  const message = rollout ? pinCommands(happened.message, rollout) : happened.message;
  const event = { ...happened, message, id: transaction.state.newId(), at: transaction.state.clock.now() };
  transaction.overwrite(EVENT, event);
  transaction.events.push(event);
  if (!upgrade) return;
  const { metadata, spec } = upgrade.resource;
  if (!["ClusterStarted", "ClusterSucceeded", "Resolved"].includes(event.type)) wakeAlerts(transaction, upgrade);
  if (auditOnly) return;
  if (hasAlerts(upgrade) && !noAlert) openAlert(transaction, metadata.name, event);
  const untold = (spec.notify ?? []).filter((target) => !told.map(receiverId).includes(receiverId(target)));
  addDeliveries(transaction, metadata.name, event, untold);
}

/** The most writes that one event of this Upgrade takes, so that a caller can tell how many fit in a transaction. */
export function writesPerEvent({ resource }: UpgradeRecord): number {
  return 3 + (resource.spec.notify ?? []).filter(({ slack }) => slack).length;
}
