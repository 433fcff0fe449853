// Once a command exits, nothing may be left on its home to send what is still waiting.

import { setTimeout as sleep } from "node:timers/promises";
import { notify } from "../../functions/notify/handler.ts";
import type { Home } from "../../runtime/embedded/home/home.ts";
import { tryLock } from "../../runtime/embedded/home/lock.ts";
import { createHandlerContext, type Outside } from "../../runtime/embedded/pipeline.ts";
import type { WebContext } from "../../shared/handler-context.ts";
import { deliveryId } from "../../shared/model/records/event.ts";
import { describeTarget } from "../../shared/notifiers/notifiers.ts";
import { hasAlerts } from "../../shared/state/events.ts";
import { keys, ranges } from "../../shared/state/keys.ts";
import { ALERT, ALERTING, DELIVERY, UPGRADE } from "../../shared/state/record-types.ts";
import { createTable } from "../../shared/state/table.ts";
import { listOf } from "../../shared/text/wording.ts";
import { SECOND } from "../../shared/time/clock.ts";
import { finishesWithin } from "../../shared/time/deadline.ts";
import { warn } from "../output/print.ts";
import { REAL_WORLD, type Session } from "../session.ts";

const SEND_MS = 10 * SECOND;
const POLL_MS = 200;

/** Gives each delivery its first attempt, as soon as its receiver's limit allows. */
async function sendWaiting(context: WebContext, upgrade: string, until: number): Promise<void> {
  while (Date.now() < until) {
    const waiting = await context.table.all(DELIVERY, ranges.deliveries(upgrade));
    const fresh = waiting.filter(({ attempts }) => attempts === 0);
    const onePerMessage = new Map(fresh.map((each) => [each.batch ?? each.event.id, deliveryId(each)]));
    if (onePerMessage.size === 0) return;
    await Promise.all([...onePerMessage.values()].map((delivery) => notify(context, { upgrade, delivery }, true)));
    await sleep(POLL_MS);
  }
}

async function warnOfUntold({ table }: WebContext, upgrade: string): Promise<void> {
  const { receivers = [], claimedAt } = (await table.get(ALERTING, keys.alerting(upgrade))) ?? {};
  const targets = [
    ...(await table.all(DELIVERY, ranges.deliveries(upgrade))).flatMap((delivery) => delivery.targets),
    ...receivers.flatMap(({ target, failingSince }) => ((failingSince ?? claimedAt) === undefined ? [] : target)),
  ];
  if (targets.length === 0) return;
  const whom = listOf([...new Set(targets.map(describeTarget))]);
  warn(`Not every notification of Upgrade ${upgrade} has reached ${whom}. To go on trying, start fleetroll serve.`);
}

/** The caller holds the home's lock, and runs no handler. */
export async function sendLastNotifications(
  home: Home,
  outside: Outside,
  wanted: (upgrade: string) => boolean,
): Promise<void> {
  const context = { ...createHandlerContext(home, outside), aloneSince: outside.clock.now() };
  for (const record of await context.table.all(UPGRADE, ranges.upgrades)) {
    const upgrade = record.resource.metadata.name;
    if (!wanted(upgrade)) continue;
    const alerting = hasAlerts(record) || (await context.table.get(ALERTING, keys.alerting(upgrade)));
    if (alerting) await finishesWithin(SEND_MS, notify(context, { upgrade }, true));
    await finishesWithin(SEND_MS, sendWaiting(context, upgrade, Date.now() + SEND_MS));
    await warnOfUntold(context, upgrade);
  }
}

/** After a command that may have ended a trouble, such as the `abort` of a failed `run`. */
export async function resolveAlertsIfIdle({ home }: Session): Promise<void> {
  if (!home) return;
  const table = createTable(home.store);
  const alerted: string[] = [];
  for (const { resource } of await table.all(UPGRADE, ranges.upgrades)) {
    const { records } = await table.page(ALERT, { ...ranges.alerts(resource.metadata.name), limit: 1 });
    alerted.push(...records.map(({ upgrade }) => upgrade));
  }
  const lock = alerted.length > 0 ? tryLock(home.path, "notify") : undefined;
  if (lock)
    await sendLastNotifications(home, REAL_WORLD, (name) => alerted.includes(name)).finally(() => lock.release());
}
