import * as z from "zod";
import { digestOf } from "../data/digest.ts";
import { listOf } from "../text/wording.ts";
import { endpointSchema, kindReader, urlWithoutLoginSchema } from "./check.ts";
import { closedObject, described, optional, refuse, requireOneOf } from "./fields.ts";
import { objectNameSchema } from "./names.ts";

export const NOTIFY_EVENTS = [
  "Started",
  "Succeeded",
  "Failed",
  "Aborted",
  "RolledBack",
  "Superseded",
  "Stalled",
  "ApprovalNeeded",
  "CredentialExpiring",
  "ClusterStarted",
  "ClusterSucceeded",
  "Resolved",
] as const;

/** The events that report something which lasts, and so can be an alert. */
export const ALERT_EVENTS = ["Failed", "Stalled", "ApprovalNeeded", "CredentialExpiring"] as const;
/** An approval is no trouble, so it pages only those who ask for that. */
const PAGED_BY_DEFAULT = ALERT_EVENTS.filter((type) => type !== "ApprovalNeeded");

export const REASON_PLACEHOLDER = "$(REASON)";

const alertmanagerSchema = closedObject({
  url: described(
    endpointSchema.refine(
      (url) => !/^[^?#]*\/api\/v[12](\/alerts)?\/?([?#]|$)/.test(url),
      "ends in the path of Alertmanager's API, which is added to it; give only the base URL",
    ),
    "Alertmanager's base URL.",
  ),
  runbook: optional(
    urlWithoutLoginSchema.refine(
      (url) => !url.replaceAll(REASON_PLACEHOLDER, "").includes("$("),
      `has a placeholder that is not filled here; only ${REASON_PLACEHOLDER} is`,
    ),
    `A page of yours, for each alert's \`runbook_url\`. \`${REASON_PLACEHOLDER}\` is its reason, in lower case.`,
  ),
});

/**
 * The settings of each kind of notifier; shared/notifiers/notifiers.ts says how to add one. Settings that are a string,
 * and a field `url`, are a URL whose token and query string are stored encrypted. A field `secret` names a Secret.
 */
const kindsSchema = z.object({
  webhook: described(endpointSchema, "A URL that gets a POST of JSON."),
  slack: described(
    closedObject({ secret: described(objectNameSchema, "Holds the incoming webhook's URL.") }),
    "Sends plain text to Slack.",
  ),
  alertmanager: described(alertmanagerSchema, "Keeps an alert firing for each trouble, until it is over."),
});
export type NotifierSettings = z.output<typeof kindsSchema>;
const KINDS = kindsSchema.keyof().options;

export const notificationSchema = closedObject({
  ...kindsSchema.partial().shape,
  secret: optional(objectNameSchema, "An applied Secret: the signing key for `webhook`, the login for `alertmanager`."),
  events: optional(
    z.array(z.enum(NOTIFY_EVENTS)),
    "The events to send. For `alertmanager`, the default leaves out `ApprovalNeeded`.",
    "[Failed, Stalled, ApprovalNeeded, CredentialExpiring]",
  ),
}).superRefine((notification, context) => {
  requireOneOf(context, notification, KINDS);
  const lasting: string[] = [...ALERT_EVENTS, "Resolved"];
  for (const [index, type] of (notification.alertmanager ? (notification.events ?? []) : []).entries()) {
    if (lasting.includes(type)) continue;
    const remedy = `send it to a webhook or to Slack, and here name only ${listOf([...ALERT_EVENTS], 4)}`;
    refuse(context, ["events", index], `is over at once, so it cannot be an alert; ${remedy}`);
  }
});
type Target = z.output<typeof notificationSchema>;

export function wantsEvent({ events, alertmanager }: Target, type: string): boolean {
  const wanted: readonly string[] = events ?? (alertmanager ? PAGED_BY_DEFAULT : ALERT_EVENTS);
  return wanted.includes(type);
}

/** Whether it is to hear that a trouble is over. */
export function wantsAlerts(target: Target): boolean {
  return target.alertmanager !== undefined || wantsEvent(target, "Resolved");
}

/** The same for entries that differ only in their events. */
export function receiverId({ events: _events, ...receiver }: Target): string {
  return digestOf(receiver);
}

export const notifierKindOf = kindReader<NotifierSettings>(KINDS);

export function distinctReceivers(targets: Target[]): Target[] {
  return [...new Map(targets.map((target) => [receiverId(target), target])).values()];
}
