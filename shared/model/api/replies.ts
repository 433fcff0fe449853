import * as z from "zod";
import { rolloutPhaseSchema } from "../phases.ts";
import { reasonSchema } from "../reasons.ts";
import { roleSchema } from "../records/token.ts";
import { explainedShape, nodeStatusSchema, timeSchema, waitingSchema } from "./views.ts";

// The parts of replies that need no resource's schema. The dashboard bundles them.

export const clusterStateSchema = z.object({
  /** Absent, as is `importedAt`, for a cluster that is only declared. */
  server: z.string().optional(),
  uid: z.string().optional(),
  distribution: z.string().optional(),
  version: z.string().optional(),
  nodes: z.number().optional(),
  /** How many nodes run each version. */
  kubelets: z.record(z.string(), z.number()).optional(),
  /** Up to 10 nodes that fleetroll has left cordoned, with no step running on them. */
  cordoned: z.array(z.string()).optional(),
  importedAt: timeSchema.optional(),
  /** Only `run` knows it, and it is no part of the fleet. */
  fromRun: z.boolean().optional(),
  observedAt: timeSchema.optional(),
  credentialExpiresAt: timeSchema.optional(),
  /** Only if it is reached through an agent. Empty until the agent has called. */
  agent: z.object({ version: z.string().optional(), lastHeardAt: timeSchema.optional() }).optional(),
  /** Only while it lasts. */
  hold: z.object({ until: timeSchema, by: z.string(), reason: z.string().optional() }).optional(),
  /** Why the last read of it failed. */
  ...explainedShape,
});

/** A node as it was last seen. What its kubelet does not report is absent. */
export const nodeFactsSchema = z.object({
  name: z.string(),
  server: z.boolean(),
  ready: z.boolean(),
  unschedulable: z.boolean(),
  /** Its kubelet's. */
  version: z.string(),
  osImage: z.string().optional(),
  kernel: z.string().optional(),
  architecture: z.string().optional(),
  runtime: z.string().optional(),
});
export type NodeFacts = z.infer<typeof nodeFactsSchema>;

/** It has a rollout's fields only where it is in one, and its facts once the cluster's nodes have been read. */
export const nodeItemSchema = z.object({
  cluster: z.string(),
  upgrade: z.string().optional(),
  rollout: z.string().optional(),
  ...nodeStatusSchema.partial().shape,
  ...nodeFactsSchema.partial().shape,
  name: z.string(),
});
export type NodeItem = z.infer<typeof nodeItemSchema>;

export const upgradeStateSchema = z.object({
  rollout: z.string().optional(),
  phase: rolloutPhaseSchema,
  ...explainedShape,
  waiting: waitingSchema.optional(),
  paused: z.boolean(),
  /** It came from `run`, and was not applied. */
  fromRun: z.boolean().optional(),
  /** The only clusters that it may touch, when `run` named them. */
  clusters: z.array(z.string()).optional(),
});

export const callerSchema = z.object({
  name: z.string(),
  role: roleSchema,
  /** The pipeline's. */
  version: z.string(),
  /** Each call is billed, so a client should ask less often. */
  metered: z.boolean().optional(),
  /** It honours Idempotency-Key. An older version ignores that header. */
  idempotencyKeys: z.boolean().optional(),
  /** For a dashboard: the `--home` that reaches its pipeline. `serve` tells only its first admin. */
  home: z.string().optional(),
  /** For the dashboard of `ui`: the `--server` that reaches its pipeline. */
  server: z.string().optional(),
});
export type CallerItem = z.infer<typeof callerSchema>;

export const sessionSchema = z.object({ token: z.string(), expiresAt: timeSchema });

export const receiptSchema = z.object({ message: z.string(), warnings: z.array(z.string()) });
export type Receipt = z.infer<typeof receiptSchema>;

/** An operation, with the fields of its input that say what it acts on. */
const availableCommandSchema = z.object({
  operation: z.enum(["pause", "resume", "abort", "approve", "retry", "skip", "expedite", "hold", "unhold"]),
  upgrade: z.string().optional(),
  stage: z.string().optional(),
  cluster: z.string().optional(),
  node: z.string().optional(),
  failedWith: reasonSchema.optional(),
});
export type AvailableCommand = z.infer<typeof availableCommandSchema>;

export const availableCommandsSchema = z.object({ items: z.array(availableCommandSchema) });

export type PageSchema<Item extends z.ZodType> = z.ZodObject<{
  items: z.ZodArray<Item>;
  next: z.ZodOptional<z.ZodString>;
}>;

export function pageOf<Item extends z.ZodType>(item: Item): PageSchema<Item> {
  // A page may be short, or empty, and still have a next.
  return z.object({ items: z.array(item), next: z.string().optional() });
}
