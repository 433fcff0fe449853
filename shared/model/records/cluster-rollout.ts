import * as z from "zod";
import { nodeKindsSchema } from "../node-kinds.ts";
import { conditionSchema } from "../reasons.ts";
import { workloadWaitsSchema } from "./baseline.ts";
import { maintenanceSchema } from "./maintenance.ts";
import { refusalSchema } from "./node-task.ts";

/** What each means, and every transition, is in `shared/engine/cluster-state.ts`. Replies list phases in this order. */
export const CLUSTER_STATES = [
  "failed",
  "ailing",
  "blocked",
  "unreachable",
  "running",
  "halted",
  "ready",
  "looking",
  "rechecking",
  "waiting",
  "held",
  "unmatched",
  "skipped",
  "succeeded",
] as const;

export const clusterStateSchema = z.enum(CLUSTER_STATES);
export type ClusterState = z.infer<typeof clusterStateSchema>;

const clusterConditionSchema = conditionSchema.extend({
  /** The node at fault, if one is. */
  node: z.string().optional(),
  /** It was found without reading the nodes, so their tasks' conditions are stale. Earlier versions did not set it. */
  observedOn: z.literal("cluster").optional(),
});
export type ClusterCondition = z.infer<typeof clusterConditionSchema>;

/** What planning concludes when it leaves no node to start. */
const verdictSchema = z.object({
  standing: z.enum(["succeeded", "skipped", "unmatched", "failed", "blocked"]),
  why: clusterConditionSchema.optional(),
  /** Every node that a Plan selects is newer than the target. */
  allNewer: z.boolean().optional(),
  /** For a cluster that a rollback refuses: how to take it back by hand, line by line. */
  runbook: z.array(z.string()).optional(),
});
export type Verdict = z.infer<typeof verdictSchema>;

const preflightSchema = z.object({
  /** The Upgrade's `ignore` at the time. */
  ignore: z.string(),
  /** `work` is a digest of the tasks that it checked. */
  passed: z.object({ at: z.number(), work: z.string() }).optional(),
  blockers: z.array(conditionSchema).optional(),
  warnings: z.array(z.string()),
  /** One for each reason. `about` is a digest of its findings. */
  ignored: z.array(conditionSchema.extend({ about: z.string() })),
});
export type PreflightRecord = z.infer<typeof preflightSchema>;

/** The stage of a selected cluster that matches none. */
export const NO_STAGE = "";
/** The stage of a cluster that was selected, and is not any more. No real stage can have this name. */
export const LEFT = "-";
/** The stage of a selected cluster that is only declared. It counts in no stage until it is imported. */
export const NOT_IMPORTED = "?";

/** False for the three above. */
export function isStageName(stage: string): boolean {
  return stage !== NO_STAGE && stage !== LEFT && stage !== NOT_IMPORTED;
}

/** What has been asked of the cluster. `shared/engine/cluster-state.ts` has the functions that ask. */
const requests = {
  /** Plan it again before anything else starts. */
  replan: z.boolean(),
  /** A plan is being made over a slow link, and no other is asked for before this time. */
  planLostAt: z.number().optional(),
  /** Plan it before its stage is open. It goes back to waiting unless it has nothing to do. */
  survey: z.boolean().optional(),
  /** The next plan clears the failures of these nodes. */
  retry: z.union([z.literal("all"), z.array(z.string())]).optional(),
  skippedNodes: z.array(z.string()).optional(),
  /** It is to take no further part, for this reason. */
  dropped: conditionSchema.optional(),
  /** It goes ahead of its stage, until it has succeeded. */
  expedited: z.object({ ignoresCalendarUntil: z.number().optional() }).optional(),
  /** The id of the rollout that a person has allowed to take nodes back to what a restored backup asks for. */
  overruled: z.string().optional(),
  /** The rollout's `look` counter when it last had this cluster rechecked. */
  look: z.number(),
};

/** What has been observed and decided. */
const facts = {
  standing: clusterStateSchema,
  why: clusterConditionSchema.optional(),
  /** When the state or its reason last changed. */
  since: z.number(),
  /** When it is reconciled next, if no message or poll comes first. */
  due: z.number().optional(),
  /** One unit of its stage's concurrency. The cluster's lock comes and goes with it. */
  slot: z.object({ stage: z.string(), pool: z.string() }).optional(),
  /**
   * The cluster's Lease. No action takes effect after `validUntil`. The token is empty while it is being taken. With
   * `deletionsLeft` it is being released: a deletion may be on its way, so no worker relies on it or renews it.
   * `roundTripMs` is that of an agent's slow link.
   */
  lease: z
    .object({
      token: z.string(),
      validUntil: z.number(),
      deletionsLeft: z.number().optional(),
      roundTripMs: z.number().optional(),
    })
    .optional(),
  /** Absent until it is planned in this rollout. */
  planned: z
    .object({
      at: z.number(),
      verdict: verdictSchema.optional(),
      warnings: z.array(z.string()),
      total: z.number(),
      done: z.number(),
      /** The versions that a built-in upgrade takes it through before the target. */
      stops: z.array(z.string()).optional(),
      /** A digest of the nodes, if the plan left nothing to do and depends on nothing else in the cluster. */
      nodes: z.string().optional(),
      /** The first few nodes that have a cordon or a mark of fleetroll's, and no task to account for it. */
      leftBehind: z.array(z.string()).optional(),
    })
    .optional(),
  /** The latest in this rollout. */
  preflight: preflightSchema.optional(),
  /** A node has started in this rollout. */
  begun: z.boolean().optional(),
  /** The latest earlier rollout in which one had. */
  begunIn: z.number().optional(),
  /** Of the nodes that it has to upgrade, as they were before the first one started. */
  nodeKinds: nodeKindsSchema.optional(),
  /** The servers that this rollout has upgraded, until their stage has passed. */
  upgradedServers: z.array(z.object({ name: z.string(), uid: z.string() })).optional(),
  /** A failure that belongs to no single node. It lasts until a retry, or until the digest of the Plans changes. */
  failure: conditionSchema.extend({ plans: z.string() }).optional(),
  /** What was being installed when the cluster was given up as lost. Kept until it answers again. */
  lostTo: z.object({ plan: z.string(), version: z.string() }).optional(),
  refusal: refusalSchema.optional(),
  /** Since when it has made no progress, even if the reason has changed meanwhile. */
  blockedSince: z.number().optional(),
  stallReported: z.boolean().optional(),
  unreachableSince: z.number().optional(),
  reachableSince: z.number().optional(),
  checkFailingSince: z.number().optional(),
  /** Present once a node with workloads has succeeded. */
  health: z
    .object({
      /** The baselines on nodes belong to this rollout if they were taken at this time or later. */
      since: z.number(),
      /** The first and the latest node that has such a baseline. */
      nodes: z.array(z.string()),
      /** Every workload was seen to be healthy after the last node. */
      verified: z.boolean().optional(),
    })
    .optional(),
  /** Workloads that lack Ready pods between nodes, or after the last one. */
  workloadWaits: workloadWaitsSchema.optional(),
  /** Only under an Upgrade with hooks. It passes on to the next rollout, which ends it. */
  maintenance: maintenanceSchema.optional(),
  /** A node has started since the cluster last succeeded, in any rollout. These `afterCluster` hooks have passed since. */
  afterHooks: z.object({ passed: z.array(z.string()), maintenance: z.string() }).optional(),
};

/** One cluster under one Upgrade. It outlives rollouts, so that a slot and a cordon pass to the next one. */
export const clusterRolloutSchema = z.object({
  upgrade: z.string(),
  cluster: z.string(),
  /** The cluster's record is a run's, and not the fleet's of the same name. */
  fromRun: z.boolean().optional(),
  rollout: z.number(),
  stage: z.string(),
  ...facts,
  ...requests,
  /** The tasks that were last written with it, until a worker that has seen them all writes it again. */
  lastWrite: z.object({ revision: z.string(), put: z.array(z.string()), deleted: z.array(z.string()) }).optional(),
  /** When `step-cluster` last wrote it. Only the polls that began then go on. */
  writtenAt: z.number().optional(),
});

export type ClusterRollout = z.infer<typeof clusterRolloutSchema>;
