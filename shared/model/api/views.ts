import * as z from "zod";
import { nodeKindsSchema } from "../node-kinds.ts";
import { osResultSchema } from "../os-result.ts";
import { clusterPhaseSchema, nodePhaseSchema, rolloutPhaseSchema, stagePhaseSchema } from "../phases.ts";
import { reasonSchema } from "../reasons.ts";
import { commonTraitSchema, coverageSchema } from "./findings.ts";

// What users read. Their scripts depend on every field here.

export const timeSchema = z.iso.datetime();

/** Whatever has not succeeded says why. */
export const explainedShape = {
  reason: reasonSchema.optional(),
  message: z.string().optional(),
  since: timeSchema.optional(),
  nextCheckAt: timeSchema.optional(),
};
export type Explained = z.infer<z.ZodObject<typeof explainedShape>>;

/** Nothing moves until `reason` has cleared. `until` is when the first cluster can go on, if the calendar tells. */
export const waitingSchema = z.object({ reason: reasonSchema, until: timeSchema.optional() });
export type Waiting = z.infer<typeof waitingSchema>;

export const nodeStatusSchema = z.object({
  name: z.string(),
  plan: z.string(),
  phase: nodePhaseSchema,
  from: z.string(),
  to: z.string(),
  ...explainedShape,
  /** Where on the node the snapshot is that this Plan took. */
  snapshot: z.string().optional(),
  /** With `os`, once its updates are installed. */
  os: osResultSchema.optional(),
  warnings: z.array(z.string()).optional(),
});
export type NodeStatus = z.infer<typeof nodeStatusSchema>;

/** The versions that a built-in upgrade takes this cluster through before its target, with any that etcd needs. */
const clusterStopsSchema = z.array(z.string()).optional();

/** It goes ahead of its stage. Absent once it has succeeded. */
const expeditedSchema = z.boolean().optional();

const clusterStatusSchema = z.object({
  name: z.string(),
  /** Absent for a cluster that is in no stage. */
  stage: z.string().optional(),
  phase: clusterPhaseSchema,
  ...explainedShape,
  /** A node counts once for each Plan that selects it. Absent until there is one to count. */
  progress: z.object({ done: z.number(), total: z.number() }).optional(),
  stops: clusterStopsSchema,
  expedited: expeditedSchema,
  warnings: z.array(z.string()).optional(),
  nodes: z.array(nodeStatusSchema),
});
export type ClusterStatus = z.infer<typeof clusterStatusSchema>;

export const countsSchema = z.partialRecord(clusterPhaseSchema, z.number());
export type PhaseCounts = z.infer<typeof countsSchema>;

const stageStatusSchema = z.object({
  name: z.string(),
  phase: stagePhaseSchema,
  ...explainedShape,
  waiting: waitingSchema.optional(),
  /** It has not ended, and starts nothing: its rollout is paused or has ended. `reason` says which. */
  stopped: z.boolean().optional(),
  counts: countsSchema,
  /** It starts only once it is approved. */
  approval: z.boolean().optional(),
  approvedBy: z.string().optional(),
  soak: z.string().optional(),
  soaksUntil: timeSchema.optional(),
});
export type StageStatus = z.infer<typeof stageStatusSchema>;

export const targetSchema = z.object({
  /** A Plan's name, or in a built-in upgrade a distribution's. */
  plan: z.string(),
  version: z.string(),
  channel: z.string().optional(),
  /** Only in a built-in upgrade: the versions that older clusters go through first, oldest first. */
  stops: z.array(z.string()).optional(),
});
export type Target = z.infer<typeof targetSchema>;

export const statusSchema = z.object({
  upgrade: z.string(),
  /** Absent while the Upgrade waits for a target. */
  rollout: z.string().optional(),
  /** Only if `rollout` is an older one: the Upgrade's newest. */
  newest: z.string().optional(),
  /** The rollout takes nodes back from its `targets`, to which the rollout `of` had taken them. */
  rollback: z.object({ of: z.string(), by: z.string() }).optional(),
  /** A command that is sent with it is refused if what it would affect has changed since. */
  revision: z.string().optional(),
  phase: rolloutPhaseSchema,
  ...explainedShape,
  waiting: waitingSchema.optional(),
  /** The phase is final, and no node is still in progress. */
  ended: z.boolean(),
  /** Clusters that have a node in progress, or are about to. */
  inProgress: z.number(),
  /** The `end` of its forecast. Absent if that has none, and once the rollout has ended. */
  estimatedEndAt: timeSchema.optional(),
  /** For the stages that have yet to pass. Absent if there is nothing to say. */
  coverage: coverageSchema.optional(),
  /** The most telling first. Absent without both a failed and an upgraded cluster, or if nothing sets them apart. */
  commonToFailures: z.array(commonTraitSchema).optional(),
  /** In a large fleet, when those three were worked out. */
  analysedAt: timeSchema.optional(),
  targets: z.array(targetSchema),
  stages: z.array(stageStatusSchema),
  counts: countsSchema,
  deferred: z.number(),
  truncated: z.boolean(),
  warnings: z.array(z.string()),
  clusters: z.array(clusterStatusSchema),
});
export type Status = z.infer<typeof statusSchema>;

/** Clusters of one stage in the same phase. Those that are waiting or failed also share a reason. */
const clusterGroupSchema = z.object({
  stage: z.string().optional(),
  phase: clusterPhaseSchema,
  reason: reasonSchema.optional(),
  /** That of its first cluster. */
  message: z.string().optional(),
  clusters: z.array(z.string()),
});
export type ClusterGroup = z.infer<typeof clusterGroupSchema>;

export const clusterGroupsSchema = z.object({
  rollout: z.string().optional(),
  items: z.array(clusterGroupSchema),
  /** Nodes that fleetroll has left cordoned and no longer works on, as after a skip. */
  cordoned: z.array(z.object({ cluster: z.string(), nodes: z.array(z.string()) })).optional(),
  next: z.string().optional(),
});

const accountNodeSchema = nodeStatusSchema.extend({
  logs: z.array(z.string()).optional(),
  /** Its latest phases, oldest first. */
  timeline: z.array(z.object({ phase: nodePhaseSchema, at: timeSchema })).optional(),
});
export type AccountNode = z.infer<typeof accountNodeSchema>;

const findingSchema = z.object({
  effect: z.enum(["blocks", "ignored", "warns"]),
  reason: reasonSchema.optional(),
  message: z.string(),
});

/** One Upgrade's answer to why a cluster, or a node, is or is not being upgraded. */
const accountSchema = z.object({
  upgrade: z.string(),
  rollout: z.string().optional(),
  /** As in a status, for a command about this cluster. */
  revision: z.string().optional(),
  stage: z.string().optional(),
  phase: z.union([clusterPhaseSchema, nodePhaseSchema]),
  ...explainedShape,
  expedited: expeditedSchema,
  /** When the calendar lets nodes start, and the checks that they wait for. */
  notes: z.array(z.string()),
  warnings: z.array(z.string()),
  truncated: z.boolean(),
  nodes: z.array(accountNodeSchema),
  /** Whether the calendar lets its next node start. Without a time, that does not change. */
  window: z.object({ open: z.boolean(), changesAt: timeSchema.optional() }).optional(),
  /** For a cluster that a rollback refuses: how to take it back by hand, line by line. */
  runbook: z.array(z.string()).optional(),
  /** Absent until it has run in this rollout. */
  preflight: z.object({ passedAt: timeSchema.optional(), findings: z.array(findingSchema) }).optional(),
});
export type Account = z.infer<typeof accountSchema>;

export const explanationSchema = z.object({
  cluster: z.string(),
  node: z.string().optional(),
  /** Those of the Upgrade that matters most. */
  phase: accountSchema.shape.phase.optional(),
  ...explainedShape,
  warnings: z.array(z.string()),
  upgrades: z.array(accountSchema),
});
export type Explanation = z.infer<typeof explanationSchema>;

const blockerSchema = z.object({ reason: reasonSchema, message: z.string(), node: z.string().optional() });
export type Blocker = z.infer<typeof blockerSchema>;

const nodePreviewSchema = z.object({
  name: z.string(),
  plan: z.string(),
  from: z.string(),
  to: z.string(),
  phase: nodePhaseSchema,
  reason: reasonSchema.optional(),
  message: z.string().optional(),
  /** Empty for a node that is left alone. */
  steps: z.array(z.enum(["pull", "snapshot", "prepare", "cordon", "drain", "upgrade", "verify", "uncordon"])),
  /** The pods that its drain would remove. */
  evicts: z.array(z.string()).optional(),
});
export type NodePreview = z.infer<typeof nodePreviewSchema>;

const clusterPreviewSchema = z.object({
  name: z.string(),
  stage: z.string().optional(),
  stops: clusterStopsSchema,
  /** What would stop it, until that is fixed. */
  blockers: z.array(blockerSchema),
  /** What it would wait for by design: a window, an approval, a stage before it. */
  waits: z.array(blockerSchema),
  /** What would be made in the cluster, and the checks that would be evaluated. */
  notes: z.array(z.string()),
  warnings: z.array(z.string()),
  /** Those of `warnings` whose wording may differ between clusters, by what they warn of. */
  warningsByKind: z.record(z.string(), z.array(z.string())).optional(),
  /** Why the rollout would go on without it. Its message is among `warnings` too. */
  passedOver: blockerSchema.optional(),
  /** For a cluster that does not answer, or has failed already: how its stage counts it. */
  countsAs: z.enum(["unreachable", "failed", "succeeded"]).optional(),
  /** In the order in which they start. */
  nodes: z.array(nodePreviewSchema),
  /** Of the nodes that the rollout upgrades, as they were before: each a trait, its value, and a number of nodes. */
  nodeKinds: nodeKindsSchema.optional(),
  /** For a cluster that a rollback refuses: how to take it back by hand, line by line. */
  runbook: z.array(z.string()).optional(),
});
export type ClusterPreview = z.infer<typeof clusterPreviewSchema>;

/** A number of clusters, or a percentage. */
const amountSchema = z.union([z.number(), z.string()]).optional();

/** A stage, with its settings as the Upgrade has them. */
const stagePreviewSchema = z.object({
  name: z.string(),
  selector: z.string().optional(),
  approval: z.boolean().optional(),
  optional: z.boolean().optional(),
  concurrency: amountSchema,
  maxFailures: amountSchema,
  maxUnreachable: amountSchema,
  soak: z.string().optional(),
  /** It has passed by `skip --stage`. */
  skipped: z.boolean().optional(),
});
export type StagePreview = z.infer<typeof stagePreviewSchema>;

export const previewSchema = z.object({
  upgrade: z.string(),
  targets: z.array(targetSchema),
  blockers: z.array(blockerSchema),
  waits: z.array(blockerSchema),
  warnings: z.array(z.string()),
  clusters: z.array(clusterPreviewSchema),
  /** In order. Absent without a target, and in a rollback. */
  stages: z.array(stagePreviewSchema).optional(),
  /** Absent if there is nothing to say, and from each page of a large fleet, whose client works it out. */
  coverage: coverageSchema.optional(),
  /** Stages that no longer block later ones, for a client that joins the pages of a large fleet. */
  settledStages: z.array(z.string()).optional(),
});
export type Preview = z.infer<typeof previewSchema>;
