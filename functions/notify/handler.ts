import type { WebContext } from "../../shared/handler-context.ts";
import type { Event, EventDelivery, NewEvent } from "../../shared/model/records/event.ts";
import { ownerOf } from "../../shared/model/records/upgrade-record.ts";
import type { Notification } from "../../shared/model/upgrade.ts";
import { deliverEvent, describeTarget } from "../../shared/notifiers/notifiers.ts";
import { recordEvent } from "../../shared/state/events.ts";
import { keys } from "../../shared/state/keys.ts";
import { DELIVERY, UPGRADE } from "../../shared/state/record-types.ts";
import type { SecretSource } from "../../shared/state/stored-secrets.ts";
import { Transaction } from "../../shared/state/transaction.ts";
import { HOUR, MINUTE, SECOND } from "../../shared/time/clock.ts";

/** About a day in all. Attempts are counted, not the event's age, so downtime of the pipeline uses none up. */
const RETRY_DELAYS_MS = [
  ...[1, 2, 4, 8, 15, 30].map((seconds) => seconds * SECOND),
  ...[2, 5, 15, 30].map((minutes) => minutes * MINUTE),
  ...[1, 2, 4, 7, 9].map((hours) => hours * HOUR),
];

interface Failure {
  target: Notification;
  problem: string;
}

/** Posts first and writes afterwards, so a crash in between repeats a notification and never loses one. */
export async function notify(context: WebContext, message: { upgrade: string; delivery: string }): Promise<void> {
  const delivery = await context.table.get(DELIVERY, keys.delivery(message.upgrade, message.delivery));
  if (!delivery || delivery.due > context.clock.now()) return;
  const { event, targets, attempts } = delivery;
  const upgrade = await context.table.get(UPGRADE, keys.upgrade(delivery.upgrade));
  const sender = { ...context, owner: upgrade && ownerOf(upgrade) };
  const failures = (await Promise.all(targets.map((target) => deliver(sender, target, event)))).flat();

  const transaction = new Transaction(context);
  const delayMs = RETRY_DELAYS_MS[attempts];
  if (failures.length === 0 || delayMs === undefined) {
    transaction.remove(DELIVERY, delivery);
  } else {
    const rest = failures.map(({ target }) => target);
    const due = context.clock.now() + delayMs;
    transaction.put(DELIVERY, { ...delivery, targets: rest, attempts: attempts + 1, due }, delivery);
  }
  if (attempts === 0 || delayMs === undefined) {
    for (const failure of failures) recordEvent(transaction, failureEvent(delivery, failure, delayMs === undefined));
  }
  // Losing the race means that a duplicate of this message has recorded the same attempt.
  await transaction.commit();
}

async function deliver(context: WebContext & SecretSource, target: Notification, event: Event): Promise<Failure[]> {
  const failure = await deliverEvent(context, target, event);
  return failure ? [{ target, problem: failure.problem }] : [];
}

function failureEvent(
  { upgrade, event, attempts }: EventDelivery,
  { target, problem }: Failure,
  last: boolean,
): NewEvent {
  const { id, type, rollout, cluster } = event;
  const whom = describeTarget(target);
  const message = last
    ? `Gave up telling ${whom} of the ${type} event ${id} after ${attempts + 1} attempts: ${problem}.`
    : `Could not tell ${whom} of the ${type} event ${id}: ${problem}. It is tried again for about a day.`;
  return { type: "Warning", message, upgrade, rollout, cluster };
}
