import * as z from "zod";
import { traitSchema } from "../node-kinds.ts";

// What `plan` and `status` find by comparing the clusters of a rollout.

/** A kind of node that a stage upgrades, and no stage before it does. */
const uncoveredKindSchema = z.object({
  stage: z.string(),
  trait: traitSchema,
  value: z.string(),
  nodes: z.number(),
  clusters: z.number(),
  /** The first two of those clusters. */
  examples: z.array(z.string()),
  message: z.string(),
});
export type UncoveredKind = z.infer<typeof uncoveredKindSchema>;

export const coverageSchema = z.object({
  /** By stage, and then those with the most nodes first. */
  uncovered: z.array(uncoveredKindSchema),
  /** How many more there are. */
  omitted: z.number(),
  /** Clusters whose nodes are not known, and which are left out. */
  unread: z.number(),
});
export type Coverage = z.infer<typeof coverageSchema>;

/** A kind of node, or a cluster's label, that the failed clusters have and no upgraded one has. */
export const commonTraitSchema = z.object({
  trait: z.union([traitSchema, z.literal("label")]),
  /** For a label, `key=value`. */
  value: z.string(),
  /** How many failed clusters have it, and how many have failed. */
  failed: z.number(),
  ofFailed: z.number(),
  /** How many upgraded clusters they were compared with. */
  succeeded: z.number(),
  /** How many of the clusters that have yet to be upgraded have it. */
  waiting: z.number(),
  message: z.string(),
});
export type CommonTrait = z.infer<typeof commonTraitSchema>;
