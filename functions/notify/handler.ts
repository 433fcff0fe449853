import type { WebContext } from "../../shared/handler-context.ts";
import type { MessageOf } from "../../shared/model/messages.ts";
import type { EventDelivery } from "../../shared/model/records/event.ts";
import { ownerOf } from "../../shared/model/records/upgrade-record.ts";
import type { Notification } from "../../shared/model/upgrade.ts";
import { deliverEvent, type Sender } from "../../shared/notifiers/notifiers.ts";
import { recordEvent } from "../../shared/state/events.ts";
import { keys } from "../../shared/state/keys.ts";
import { DELIVERY, UPGRADE } from "../../shared/state/record-types.ts";
import { Transaction } from "../../shared/state/transaction.ts";
import { reconcileAlerts } from "./alerts.ts";
import { deliverBatch } from "./batches.ts";
import { type Failure, failureEvents, retryDelayMs } from "./retries.ts";

/** Posts first and writes afterwards, so a crash in between repeats a notification and never loses one. */
async function deliverAlone(sender: Sender, delivery: EventDelivery): Promise<void> {
  const { event, targets, attempts } = delivery;
  async function deliver(target: Notification): Promise<Failure[]> {
    const failure = await deliverEvent(sender, target, event);
    return failure ? [{ ...failure, target }] : [];
  }
  const failures = (await Promise.all(targets.map(deliver))).flat();

  const transaction = new Transaction(sender);
  const delayMs = retryDelayMs(delivery, failures);
  if (failures.length === 0 || delayMs === undefined) {
    transaction.remove(DELIVERY, delivery);
  } else {
    const rest = failures.map(({ target }) => target);
    const due = sender.clock.now() + delayMs;
    transaction.put(DELIVERY, { ...delivery, targets: rest, attempts: attempts + 1, due }, delivery);
  }
  for (const warning of failures.flatMap((failure) => failureEvents(delivery, failure)))
    recordEvent(transaction, warning);
  // Losing the race means that a duplicate of this message has recorded the same attempt.
  await transaction.commit();
}

/** `hurry` is for a process that is about to exit: it waits for nothing more to group or to settle. */
export async function notify(
  context: WebContext,
  message: Omit<MessageOf<"notify">, "type">,
  hurry = false,
): Promise<void> {
  if (message.delivery === undefined) return reconcileAlerts(context, message.upgrade, hurry);
  const delivery = await context.table.get(DELIVERY, keys.delivery(message.upgrade, message.delivery));
  if (!delivery || (delivery.due > context.clock.now() && !(hurry && delivery.batch))) return;
  const upgrade = await context.table.get(UPGRADE, keys.upgrade(delivery.upgrade));
  const sender = { ...context, owner: upgrade && ownerOf(upgrade) };
  return delivery.batch === undefined
    ? deliverAlone(sender, delivery)
    : deliverBatch(sender, delivery, delivery.batch, hurry);
}
