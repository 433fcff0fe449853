import * as z from "zod";
import { eventSchema } from "../records/event.ts";
import { rolloutItemSchema } from "./items.ts";
import { nodeFactsSchema, pageOf } from "./replies.ts";
import { explainedShape, timeSchema } from "./views.ts";

/** Both are absent where the support table does not know the version. */
const supportShape = { endOfLife: z.iso.date().optional(), supported: z.boolean().optional() };

const nodeVersionsSchema = nodeFactsSchema.extend({
  ...supportShape,
  osEndOfLife: supportShape.endOfLife,
  osSupported: supportShape.supported,
});
export type NodeVersions = z.infer<typeof nodeVersionsSchema>;

const clusterVersionsSchema = z.object({
  cluster: z.string(),
  distribution: z.string().optional(),
  /** Its oldest node's. */
  version: z.string().optional(),
  ...supportShape,
  observedAt: timeSchema.optional(),
  /** Why its last read failed, so that all this may be out of date. */
  reason: explainedShape.reason,
  /** Its nodes have not been read, so their list is empty. */
  nodesUnknown: z.literal(true).optional(),
  nodes: z.array(nodeVersionsSchema),
});
export type ClusterVersions = z.infer<typeof clusterVersionsSchema>;

export const versionsReportSchema = pageOf(clusterVersionsSchema).extend({
  generatedAt: timeSchema,
  supportTable: z.object({ updated: z.iso.date(), builtIn: z.boolean(), stale: z.boolean() }),
  warnings: z.array(z.string()),
});

export const rolloutReportSchema = rolloutItemSchema.extend({
  generatedAt: timeSchema,
  /** False if retention has deleted some of its events. */
  complete: z.boolean(),
  warnings: z.array(z.string()),
});

const { type, message, reason, stage, cluster, node, by, note, overrides, plan, component, from, to, os } =
  eventSchema.shape;

export const reportedEventSchema = z.object({
  at: timeSchema,
  type: z.enum([...type.options, "RollbackOrdered"]),
  ...{ by, note, overrides, stage, cluster, node, reason, message },
});
export type ReportedEvent = z.infer<typeof reportedEventSchema>;

/** One attempt at one Plan on one node. It is listed when it starts, as InProgress, and again when it ends. */
export const nodeChangeSchema = z.object({
  cluster: z.string(),
  node: z.string(),
  ...{ stage, plan, component, from, to },
  startedAt: timeSchema.optional(),
  endedAt: timeSchema.optional(),
  outcome: z.enum(["InProgress", "Succeeded", "Failed", "Released"]),
  ...{ os, reason, message: message.optional() },
});
export type NodeChange = z.infer<typeof nodeChangeSchema>;
