import { UserError } from "../../shared/errors.ts";
import type { ApiContext } from "../../shared/handler-context.ts";
import type { Input, Output } from "../../shared/model/api/operations.ts";
import { distinctReceivers, notifierKindOf } from "../../shared/model/notification.ts";
import type { Event } from "../../shared/model/records/event.ts";
import { ownerOf } from "../../shared/model/records/upgrade-record.ts";
import { deliverEvent, describeTarget } from "../../shared/notifiers/notifiers.ts";
import { recordEvent } from "../../shared/state/events.ts";
import { transact } from "../../shared/state/transaction.ts";
import { count } from "../../shared/text/wording.ts";
import { upgradeNamed } from "./lookup.ts";

/** One attempt for each receiver, whatever its `events`. Nothing is tried again. */
export async function testNotifications(
  context: ApiContext,
  { upgrade: name, reason }: Input<"testNotifications">,
): Promise<Output<"testNotifications">> {
  const upgrade = await upgradeNamed(context.table, name);
  const targets = distinctReceivers(upgrade.resource.spec.notify ?? []);
  if (targets.length === 0)
    throw new UserError(`Upgrade ${name} has no receiver to test. Add one under spec.notify, and apply it.`);
  const source = { type: "Test", upgrade: name, by: context.by, note: reason } as const;
  const message = `This is a test of the notifications of Upgrade ${name}. Nothing is wrong.`;
  const event: Event = { ...source, id: context.newId(), at: context.clock.now(), message };
  const items = await Promise.all(
    targets.map(async (target) => {
      const failure = await deliverEvent({ ...context, owner: ownerOf(upgrade) }, target, event);
      const { kind } = notifierKindOf(target);
      return { kind, receiver: describeTarget(target), delivered: !failure, problem: failure?.problem };
    }),
  );
  const delivered = items.filter((item) => item.delivered).length;
  const outcome = `${delivered} of ${count(items.length, "receiver")} of Upgrade ${name} accepted a test.`;
  await transact(context, (transaction) => recordEvent(transaction, { ...source, message: outcome }));
  return { message: outcome, items };
}
