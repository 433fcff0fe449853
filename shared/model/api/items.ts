import * as z from "zod";
import { calendarSpecSchema } from "../calendar.ts";
import { clusterSpecSchema } from "../cluster.ts";
import { rolloutPhaseSchema } from "../phases.ts";
import { eventSchema } from "../records/event.ts";
import { roleSchema } from "../records/token.ts";
import { clusterStateSchema, upgradeStateSchema } from "./replies.ts";
import { countsSchema, explainedShape, statusSchema, targetSchema, timeSchema, waitingSchema } from "./views.ts";

// What `get` lists. A resource has the shape that it has in a file, and `status` is ignored when it is applied again.

const labels = z.record(z.string(), z.string());
const metadata = z.looseObject({ name: z.string(), labels: labels.optional() });

export const clusterItemSchema = z.object({
  apiVersion: z.string(),
  kind: z.literal("Cluster"),
  metadata,
  spec: clusterSpecSchema,
  status: clusterStateSchema,
});
export type ClusterItem = z.infer<typeof clusterItemSchema>;

export const calendarItemSchema = z.object({
  apiVersion: z.string(),
  kind: z.literal("Calendar"),
  metadata,
  spec: calendarSpecSchema,
});

export const secretItemSchema = z.object({
  apiVersion: z.string(),
  kind: z.literal("Secret"),
  metadata: z.object({ name: z.string(), namespace: z.string() }),
  type: z.string().optional(),
  /** Each value is `(hidden)`. Absent if the Secret cannot be decrypted. */
  data: z.record(z.string(), z.string()).optional(),
});

export const planItemSchema = z.object({
  apiVersion: z.string(),
  kind: z.literal("Plan"),
  metadata,
  spec: z.looseObject({ version: z.string().optional(), channel: z.string().optional(), concurrency: z.number() }),
  status: z.object({ upgrades: z.array(z.string()) }),
});

export const upgradeItemSchema = z.object({
  apiVersion: z.string(),
  kind: z.literal("Upgrade"),
  metadata,
  spec: z.looseObject({ plans: z.array(z.string()).optional() }),
  status: upgradeStateSchema,
});
export type UpgradeItem = z.infer<typeof upgradeItemSchema>;

export const rolloutItemSchema = z.object({
  name: z.string(),
  upgrade: z.string(),
  phase: rolloutPhaseSchema,
  ...explainedShape,
  waiting: waitingSchema.optional(),
  createdAt: timeSchema,
  targets: z.array(targetSchema),
  rollback: statusSchema.shape.rollback,
  counts: countsSchema,
});
export type RolloutItem = z.infer<typeof rolloutItemSchema>;

export const eventItemSchema = eventSchema.extend({ at: timeSchema });
export type EventItem = z.infer<typeof eventItemSchema>;

export const deadLetterItemSchema = z.object({
  queue: z.string(),
  sentAt: timeSchema,
  /** What its sender wrote, which need not be JSON. */
  body: z.string(),
  /** The body is only the start of a longer one. */
  truncated: z.boolean(),
});
export type DeadLetterItem = z.infer<typeof deadLetterItemSchema>;

export const tokenItemSchema = z.object({
  name: z.string(),
  role: roleSchema,
  createdAt: timeSchema,
  createdBy: z.string(),
});
