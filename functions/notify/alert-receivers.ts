import { sameData } from "../../shared/data/digest.ts";
import type { WebContext } from "../../shared/handler-context.ts";
import type { WebProblem } from "../../shared/http/request.ts";
import { wantsEvent } from "../../shared/model/notification.ts";
import type { Alert, AlertReceiver } from "../../shared/model/records/alert.ts";
import type { NewEvent } from "../../shared/model/records/event.ts";
import { ownerOf, type UpgradeRecord } from "../../shared/model/records/upgrade-record.ts";
import type { Notification } from "../../shared/model/upgrade.ts";
import { ALERT_LIFETIME_MS, sendAlerts } from "../../shared/notifiers/alertmanager.ts";
import { describeTarget } from "../../shared/notifiers/notifiers.ts";
import { DAY } from "../../shared/time/clock.ts";

/** For an Alertmanager that the Upgrade no longer lists, and that may well be gone. */
const GIVE_UP_MS = DAY;

function listedIn({ resource, deletedAt }: UpgradeRecord): Notification[] {
  return deletedAt === undefined ? (resource.spec.notify ?? []).filter(({ alertmanager }) => alertmanager) : [];
}

/** Those on record, and the Upgrade's new ones. */
export function receiversOf(upgrade: UpgradeRecord, known: AlertReceiver[]): AlertReceiver[] {
  const added = listedIn(upgrade).filter((target) => !known.some((each) => sameData(each.target, target)));
  return [...known, ...added.map((target) => ({ target }))];
}

/** One that was removed gets its alerts as resolved, but for those that another entry still sends to the same place. */
function alertsFor(target: Notification, listed: Notification[], alerts: Alert[], now: number): Alert[] {
  const wanted = alerts.filter(({ type }) => wantsEvent(target, type));
  if (listed.some((each) => sameData(each, target))) return wanted;
  const heirs = listed.filter(({ alertmanager }) => alertmanager?.url === target.alertmanager?.url);
  const orphans = wanted.filter(({ type }) => !heirs.some((heir) => wantsEvent(heir, type)));
  return orphans.map((alert) => ({ ...alert, endedAt: now }));
}

interface Outcome {
  /** Those that may still have an alert. */
  receivers: AlertReceiver[];
  warnings: NewEvent[];
  /** The ended alerts that no receiver has any more. */
  told: Alert[];
}

export async function tellReceivers(
  context: WebContext,
  upgrade: UpgradeRecord,
  receivers: AlertReceiver[],
  alerts: Alert[],
): Promise<Outcome> {
  const now = context.clock.now();
  const listed = listedIn(upgrade);
  const outcome: Omit<Outcome, "told"> = { receivers: [], warnings: [] };
  const warn = (message: string): void =>
    void outcome.warnings.push({ type: "Warning", upgrade: upgrade.resource.metadata.name, message });

  const isListed = (target: Notification): boolean => listed.some((each) => sameData(each, target));

  async function tell(target: Notification): Promise<WebProblem | undefined> {
    const own = alertsFor(target, listed, alerts, now);
    const sender = { ...context, owner: ownerOf(upgrade), secret: target.secret };
    return own.length > 0 && target.alertmanager ? sendAlerts(sender, target.alertmanager, own) : undefined;
  }

  const failures = await Promise.all(receivers.map(({ target }) => tell(target)));
  // Two URLs may lead to one Alertmanager, in which the removed one has just resolved what still fires.
  if (receivers.some(({ target }, index) => !isListed(target) && !failures[index])) await Promise.all(listed.map(tell));

  for (const [index, { target, failingSince }] of receivers.entries()) {
    const [failure, whom] = [failures[index], describeTarget(target)];
    if (!failure) {
      if (isListed(target)) outcome.receivers.push({ target });
    } else if (!isListed(target) && now - (failingSince ?? now) >= GIVE_UP_MS) {
      warn(`Gave up resolving the alerts in ${whom}, which is no longer a receiver: ${failure.problem}.`);
    } else {
      if (failingSince === undefined) warn(`Could not send alerts to ${whom}: ${failure.problem}. It is tried again.`);
      outcome.receivers.push({ target, failingSince: failingSince ?? now });
    }
  }
  const accepted = outcome.receivers.every(({ failingSince }) => failingSince === undefined);
  const told = alerts.filter(({ endedAt }) => endedAt !== undefined && (accepted || now - endedAt > ALERT_LIFETIME_MS));
  return { ...outcome, told };
}
