import * as z from "zod";
import { endpointSchema, kindReader } from "./check.ts";
import { closedObject, requireOneOf } from "./fields.ts";
import { objectNameSchema } from "./names.ts";

export const NOTIFY_EVENTS = [
  "Started",
  "Succeeded",
  "Failed",
  "Aborted",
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
  webhook: endpointSchema,
  slack: closedObject({ secret: objectNameSchema }),
});
export type NotifierSettings = z.output<typeof kindsSchema>;
const KINDS = kindsSchema.keyof().options;

export const notificationSchema = closedObject({
  ...kindsSchema.partial().shape,
  secret: objectNameSchema.optional(),
  events: z.array(z.enum(NOTIFY_EVENTS)).optional(),
}).superRefine((notification, context) => requireOneOf(context, notification, KINDS));

export const notifierKindOf = kindReader<NotifierSettings>(KINDS);
