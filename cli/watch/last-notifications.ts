// Once a command exits, nothing may be left on its home to send what is still waiting.

import { setTimeout as sleep } from "node:timers/promises";
import { notify } from "../../functions/notify/handler.ts";
import type { Home } from "../../runtime/embedded/home/home.ts";
import { tryLock } from "../../runtime/embedded/home/lock.ts";
import { createHandlerContext, type Outside } from "../../runtime/embedded/pipeline.ts";
import type { WebContext } from "../../shared/handler-context.ts";
import { deliveryId } from "../../shared/model/records/event.ts";
import type { UpgradeRecord } from "../../shared/model/records/upgrade-record.ts";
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

/** Gives each delivery its first attempt, as soon as its receiver's limit allows. `alerts` may still add some. */
async function sendWaiting(context: WebContext, upgrade: string, until: number, alerts?: Promise<void>): Promise<void> {
  const sending = new Map<string, Promise<void>>();
  const failures: unknown[] = [];
  function track(id: string, work: Promise<void>): void {
    const noted = work.catch((error: unknown) => void failures.push(error));
    sending.set(
      id,
      noted.finally(() => sending.delete(id)),
    );
  }
  if (alerts) track("alerts", alerts);
  while (Date.now() < until && failures.length === 0) {
    const idle = sending.size === 0;
    const waiting = await context.table.all(DELIVERY, ranges.deliveries(upgrade));
    const fresh = waiting.filter(({ attempts }) => attempts === 0);
    if (idle && fresh.length === 0) return;
    for (const each of fresh) {
      const id = each.batch ?? each.event.id;
      if (!sending.has(id)) track(id, notify(context, { upgrade, delivery: deliveryId(each) }, true));
    }
    await sleep(POLL_MS);
  }
  if (failures.length > 0) throw failures[0];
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
  async function send(record: UpgradeRecord): Promise<void> {
    const upgrade = record.resource.metadata.name;
    const alerting = hasAlerts(record) || (await context.table.get(ALERTING, keys.alerting(upgrade)));
    await sendWaiting(context, upgrade, until, alerting ? notify(context, { upgrade }, true) : undefined);
  }
  // All at once, so that a receiver that hangs holds up no other.
  const until = Date.now() + SEND_MS;
  const upgrades = await context.table.all(UPGRADE, ranges.upgrades);
  const chosen = upgrades.filter(({ resource }) => wanted(resource.metadata.name));
  await finishesWithin(SEND_MS, Promise.all(chosen.map(send)));
  for (const { resource } of chosen) await warnOfUntold(context, resource.metadata.name);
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
