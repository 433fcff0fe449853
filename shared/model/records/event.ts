import * as z from "zod";
import { ALERT_EVENTS, NOTIFY_EVENTS, notificationSchema } from "../notification.ts";
import { osResultSchema } from "../os-result.ts";
import { reasonSchema } from "../reasons.ts";

/** The types that can be notified, and those that only the audit trail keeps. */
const eventTypeSchema = z.enum([
  ...NOTIFY_EVENTS,
  "Applied",
  "Deleted",
  "Imported",
  "Paused",
  "Resumed",
  "Approved",
  "Retried",
  "Skipped",
  "Held",
  "Unheld",
  "Expedited",
  "Labelled",
  "BlockerIgnored",
  "ClusterHeld",
  "NodeStarted",
  "NodeSucceeded",
  "NodeFailed",
  "NodeGivenBack",
  "SnapshotTaken",
  "HookPassed",
  "HookFailed",
  "TokenCreated",
  "TokenRevoked",
  "Redriven",
  "Restored",
  "Test",
  "Warning",
]);
export type EventType = z.infer<typeof eventTypeSchema>;

export const eventSchema = z.object({
  id: z.string(),
  at: z.number(),
  type: eventTypeSchema,
  message: z.string(),
  reason: reasonSchema.optional(),
  upgrade: z.string().optional(),
  rollout: z.string().optional(),
  stage: z.string().optional(),
  cluster: z.string().optional(),
  node: z.string().optional(),
  /** Who gave the command, and the reason that they gave. */
  by: z.string().optional(),
  note: z.string().optional(),
  /** The fields that an apply has changed. */
  fields: z.array(z.string()).optional(),
  /** The generation of the Upgrade that an apply has made. */
  generation: z.number().optional(),
  /** The reasons to wait or to stop that it lifts. */
  overrides: z.array(reasonSchema).optional(),
  /** For a node's start or end: the Plan, and which version it changes. A pull or a snapshot changes none. */
  plan: z.string().optional(),
  component: z.enum(["kubelet", "control-plane", "kernel", "plan"]).optional(),
  from: z.string().optional(),
  to: z.string().optional(),
  os: osResultSchema.optional(),
  /** For `Resolved`: the type of the event that reported the trouble. */
  resolves: z.enum(ALERT_EVENTS).optional(),
});

export type Event = z.infer<typeof eventSchema>;
export type NewEvent = Omit<Event, "id" | "at"> & {
  /** Another event has already told the receivers of the same trouble. */
  auditOnly?: boolean;
  /** It is sent, but other alerts stand for its trouble. */
  noAlert?: boolean;
};

/** Such an event is logged as a warning. */
export function isWorrying({ type }: Pick<Event, "type">): boolean {
  return ["Failed", "NodeFailed", "HookFailed", "Stalled", "Warning", "BlockerIgnored", "CredentialExpiring"].includes(
    type,
  );
}

/** A notification that has not been fully delivered. */
export const deliverySchema = z.object({
  upgrade: z.string(),
  event: eventSchema,
  /** The receivers that have not accepted it yet. */
  targets: z.array(notificationSchema),
  /** Set if its one receiver is paced: that receiver's id. Deliveries with the same are sent as one message. */
  batch: z.string().optional(),
  attempts: z.number(),
  /** In a batch: when its own next attempt is. It also goes with any earlier message, which uses up no attempt. */
  retryAt: z.number().optional(),
  due: z.number(),
});
export type EventDelivery = z.infer<typeof deliverySchema>;

export function deliveryId({ batch, event }: Pick<EventDelivery, "batch" | "event">): string {
  return batch === undefined ? event.id : `${batch}-${event.id}`;
}

/** When a paced receiver may get its next message, from any Upgrade. */
export const receiverPaceSchema = z.object({
  id: z.string(),
  sentAt: z.number(),
  gapMs: z.number(),
  /** From its `Retry-After`. */
  closedUntil: z.number().optional(),
  /** Since when a handler has been sending. */
  claimedAt: z.number().optional(),
});
export type ReceiverPace = z.infer<typeof receiverPaceSchema>;
