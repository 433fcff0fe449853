import * as z from "zod";
import { NOTIFY_EVENTS, notificationSchema } from "../notification.ts";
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
  "ClusterSucceeded",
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
});

export type Event = z.infer<typeof eventSchema>;
export type NewEvent = Omit<Event, "id" | "at">;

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
  attempts: z.number(),
  due: z.number(),
});
export type EventDelivery = z.infer<typeof deliverySchema>;
