import * as z from "zod";
import { conditionSchema } from "../reasons.ts";
import { workloadWaitsSchema } from "./baseline.ts";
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
  "unmatched",
  "skipped",
  "succeeded",
] as const;

export const clusterStateSchema = z.enum(CLUSTER_STATES);
export type ClusterState = z.infer<typeof clusterStateSchema>;

/** With the node at fault, if one is. */
const clusterConditionSchema = conditionSchema.extend({ node: z.string().optional() });
export type ClusterCondition = z.infer<typeof clusterConditionSchema>;

const verdictSchema = z.object({
  standing: z.enum(["succeeded", "skipped", "unmatched", "failed", "blocked"]),
  why: clusterConditionSchema.optional(),
  /** Every node that a Plan selects is newer than the target. */
  allNewer: z.boolean().optional(),
});
export type Verdict = z.infer<typeof verdictSchema>;

const preflightSchema = z.object({
  /** The Upgrade's `ignore` that it went by. */
  ignore: z.string(),
  /** `work` is a digest of the tasks that it judged. */
  passed: z.object({ at: z.number(), work: z.string() }).optional(),
  /** Those that stop it. */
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

/** One cluster under one Upgrade. It outlives rollouts, so that a slot and a cordon pass to the next one. */
export const clusterRolloutSchema = z.object({
  upgrade: z.string(),
  cluster: z.string(),
  /** As in the cluster's record, which tells a run's from the fleet's of the same name. */
  fromRun: z.boolean().optional(),
  rollout: z.number(),
  stage: z.string(),
  standing: clusterStateSchema,
  why: clusterConditionSchema.optional(),
  since: z.number(),
  /** With a slot comes the claim on the cluster. */
  slot: z.object({ stage: z.string(), pool: z.string() }).optional(),
  /** The cluster's Lease. No action lands after `validUntil`; an empty token means that it was asked for. */
  lease: z.object({ token: z.string(), validUntil: z.number() }).optional(),
  /** The rollout's `look` that this cluster has been told of. */
  look: z.number(),
  replan: z.boolean(),
  /** It is read ahead of its turn, and goes back to waiting unless it has nothing to do. */
  survey: z.boolean().optional(),
  /** Absent until it is planned in this rollout. A verdict is there when the plan leaves nothing to start. */
  planned: z
    .object({
      at: z.number(),
      verdict: verdictSchema.optional(),
      warnings: z.array(z.string()),
      total: z.number(),
      done: z.number(),
      /** The versions that a built-in upgrade takes it through before the target. */
      stops: z.array(z.string()).optional(),
      /** A digest of the nodes, if the plan left nothing to do and rests on nothing else in the cluster. */
      nodes: z.string().optional(),
      /** The first few nodes that have a cordon or a mark of fleetroll's, and no task to account for it. */
      leftBehind: z.array(z.string()).optional(),
    })
    .optional(),
  /** The newest in this rollout. */
  preflight: preflightSchema.optional(),
  /** A node has started in this rollout. */
  begun: z.boolean().optional(),
  /** The servers that this rollout has upgraded, until their stage has passed. */
  upgradedServers: z.array(z.object({ name: z.string(), uid: z.string() })).optional(),
  /** Why it takes no further part. */
  dropped: conditionSchema.optional(),
  skippedNodes: z.array(z.string()).optional(),
  /** An order that planning has yet to carry out. */
  retry: z.union([z.literal("all"), z.array(z.string())]).optional(),
  /** The id of the rollout that a person has let take nodes back to what a restored backup asks for. */
  overruled: z.string().optional(),
  /** A failure of no single node. It stands until a retry, or until these Plans change. */
  failure: conditionSchema.extend({ plans: z.string() }).optional(),
  /** What was being installed when it went silent for good. Kept until it answers again. */
  lostTo: z.object({ plan: z.string(), version: z.string() }).optional(),
  refusal: refusalSchema.optional(),
  /** Since when nothing has moved, whatever the reasons were meanwhile. */
  blockedSince: z.number().optional(),
  stallReported: z.boolean().optional(),
  unreachableSince: z.number().optional(),
  reachableSince: z.number().optional(),
  checkFailingSince: z.number().optional(),
  /** Present once a node with workloads has succeeded. */
  health: z
    .object({
      /** The nodes' baselines from this time on are this rollout's. */
      since: z.number(),
      /** The first and the latest of those nodes. */
      nodes: z.array(z.string()),
      /** Every workload was seen to be back after the last node. */
      verified: z.boolean().optional(),
    })
    .optional(),
  /** Workloads that are short between nodes, or after the last. */
  workloadWaits: workloadWaitsSchema.optional(),
  due: z.number().optional(),
});

export type ClusterRollout = z.infer<typeof clusterRolloutSchema>;
