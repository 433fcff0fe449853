import * as z from "zod";
import { endpointSchema, kindReader } from "./check.ts";
import { closedObject, described, optional, requireOneOf } from "./fields.ts";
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
] as const;

/**
 * The settings of each kind of notifier; shared/notifiers/notifiers.ts says how to add one. Settings that are a string
 * are a URL, whose token and query string are stored encrypted. A field `secret` names a Secret.
 */
const kindsSchema = z.object({
  webhook: described(endpointSchema, "A URL that gets a POST of JSON."),
  slack: described(
    closedObject({ secret: described(objectNameSchema, "Holds the incoming webhook's URL.") }),
    "Sends plain text to Slack.",
  ),
});
export type NotifierSettings = z.output<typeof kindsSchema>;
const KINDS = kindsSchema.keyof().options;

export const notificationSchema = closedObject({
  ...kindsSchema.partial().shape,
  secret: optional(objectNameSchema, "An applied Secret with the webhook's signing key."),
  events: optional(
    z.array(z.enum(NOTIFY_EVENTS)),
    "The events to send.",
    "[Failed, Stalled, ApprovalNeeded, CredentialExpiring]",
  ),
}).superRefine((notification, context) => requireOneOf(context, notification, KINDS));

export const notifierKindOf = kindReader<NotifierSettings>(KINDS);
