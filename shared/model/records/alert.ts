import * as z from "zod";
import { digestOf } from "../../data/digest.ts";
import { ALERT_EVENTS, notificationSchema } from "../notification.ts";
import { eventSchema } from "./event.ts";

/** Something that lasts until it is fixed, in the words of the event that reports it. */
const troubleSchema = eventSchema
  .pick({ message: true, reason: true, rollout: true, stage: true, cluster: true, node: true })
  .extend({ upgrade: z.string(), type: z.enum(ALERT_EVENTS) });
export type Trouble = z.infer<typeof troubleSchema>;

export const alertSchema = troubleSchema.extend({
  since: z.number(),
  /** It is resolved, and stays until every Alertmanager has accepted that. */
  endedAt: z.number().optional(),
  /** Set only until `notify` has seen it. */
  due: z.number().optional(),
});
export type Alert = z.infer<typeof alertSchema>;

/** What is in trouble. One alert may follow another for the same subject, as when a stall becomes a failure. */
export function subjectOf({ type, cluster, stage }: Trouble): string {
  if (cluster !== undefined) return `${type === "CredentialExpiring" ? "credential" : "cluster"} ${cluster}`;
  return stage === undefined ? type : `${type} ${stage}`;
}

/** The same for two troubles exactly if their alerts have the same labels. */
export function alertId(trouble: Trouble): string {
  return digestOf([subjectOf(trouble), trouble.type, trouble.reason ?? ""]);
}

/** An Alertmanager that may have some of an Upgrade's alerts, even if the Upgrade no longer lists it. */
const alertReceiverSchema = z.object({ target: notificationSchema, failingSince: z.number().optional() });
export type AlertReceiver = z.infer<typeof alertReceiverSchema>;

/** One for each Upgrade that has alerts. It has their timer, and lets one handler at a time send them. */
export const alertingSchema = z.object({
  upgrade: z.string(),
  receivers: z.array(alertReceiverSchema),
  /** Since when a handler has had the alerts to itself. */
  claimedAt: z.number().optional(),
  /** Something has changed since the last reconcile began. */
  stale: z.boolean().optional(),
  /** No reconcile begins before this, so that a mass failure is not read again for each cluster. */
  notBefore: z.number().optional(),
  /** When every cluster's credential was last checked, and for which generation of the Upgrade. */
  scanned: z.object({ at: z.number(), generation: z.number() }).optional(),
  due: z.number(),
});
export type Alerting = z.infer<typeof alertingSchema>;
