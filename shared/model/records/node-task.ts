import * as z from "zod";
import { JOB_STEPS } from "../job-manifest.ts";
import { osSettingsSchema } from "../os.ts";
import { osResultSchema } from "../os-result.ts";
import { nodePhaseSchema } from "../phases.ts";
import { conditionSchema } from "../reasons.ts";
import { partSchema } from "../recipe.ts";
import { baselineSchema, workloadWaitsSchema } from "./baseline.ts";

export const stepSchema = z.enum(["pull", "snapshot", "prepare", "drain", "upgrade", "verify", "check", "release"]);
export type Step = z.infer<typeof stepSchema>;

/** The API server refused an action. The same kind of action is not sent again before `retryAt`. */
export const refusalSchema = z.object({
  action: z.string(),
  status: z.number(),
  message: z.string(),
  /** What was tried, such as "evict pod shop/web-1". */
  subject: z.string(),
  retryAt: z.number(),
});
export type StoredRefusal = z.infer<typeof refusalSchema>;

const claimSchema = z.object({
  namespace: z.string(),
  name: z.string(),
  volume: z.string().optional(),
  csi: z.object({ driver: z.string(), handle: z.string() }).optional(),
});

/** What the timer on a node has been told, and what fleetroll has seen of the node since. */
export const revertSchema = z.object({
  afterMs: z.number().min(0),
  restoreSnapshot: z.boolean().optional(),
  /** When it was armed, and then when the upgrade Job was made. */
  at: z.number().optional(),
  /** The node's `readySince` when that Job was made. A later one means that it has been away. */
  readySince: z.number().optional(),
  wasAway: z.boolean().optional(),
  /** Since when it shows Ready on the version that it had. */
  backAt: z.number().optional(),
  /** When the node was asked whether it has reverted, and whether that is over. */
  askedAt: z.number().optional(),
  answered: z.boolean().optional(),
});
export type Revert = z.infer<typeof revertSchema>;

/** One pass of a node through its steps. A retry is a new run. */
const runSchema = z.object({
  /** Names its Jobs, and identifies its marks on the node. */
  id: z.string(),
  /** The Plan as it was when the node started. Absent when another pipeline started it on a Plan unknown here. */
  revision: z.string().optional(),
  /** The number of the rollout that began it. Its cluster may join another before it ends. */
  rollout: z.number().optional(),
  /** What it replaces, unless that is the kubelet: the version of the kernel, of the API server, or of the Plan. */
  replaces: z.string().optional(),
  /** It moves the node's kubelet to the task's version. */
  kubernetes: z.boolean(),
  part: partSchema.optional(),
  rollback: z.literal(true).optional(),
  os: osSettingsSchema.optional(),
  /** For a recipe: the version of the whole rollout, and the one that the node had before any hop towards it. */
  target: z.string().optional(),
  origin: z.string().optional(),
  /** Its scripts keep what they replace. */
  saves: z.boolean().optional(),
  /** The node has kept the version that it leaves, or in a rollback the one that it returns to. */
  saved: z.boolean().optional(),
  /** The node has a timer that takes it back, or is about to get one. */
  revert: revertSchema.optional(),
  /** The static pods that the node showed when it began, and so has to show again. */
  staticPods: z.array(z.string()).optional(),
  settleMs: z.number(),
  deadlineMs: z.number().optional(),
  ttlSeconds: z.number(),
  /** The tick of a repeating schedule that this run is for. */
  tick: z.number().optional(),
  /** When the pipeline that began it was restored from a backup, if it was. */
  restore: z.number().optional(),
  step: stepSchema,
  stepAt: z.number(),
  attempt: z.number(),
  /** Failed pods and lost Jobs of this step's earlier attempts. */
  spent: z.number(),
  job: z
    .object({
      name: z.string(),
      step: z.enum(JOB_STEPS),
      at: z.number(),
      /** It is known to have existed, so its name is never used again. */
      confirmed: z.boolean(),
      failedPods: z.number(),
      /** Its container inspects the node, and may refuse it. */
      inspects: z.boolean().optional(),
      /** When the container of a pull that inspects was first seen to run. */
      runningSince: z.number().optional(),
      /** Why its pod did not start, when last seen. It is no proof that the pod never ran. */
      stuck: conditionSchema.optional(),
      /** The most pods that it was seen to have. */
      podsSeen: z.number().optional(),
      /** When the container of that pod was first seen to have exited, while the pod ran on. */
      exited: z.object({ pod: z.string(), at: z.number() }).optional(),
      /** Its step is done without waiting for the Job to end, and the Job is deleted. */
      closed: z.boolean().optional(),
      /** It still existed when its node was released, so its absence does not mean that somebody else deleted it. */
      takenBack: z.boolean().optional(),
    })
    .optional(),
  /** A pull has inspected the node, and found no problem. */
  inspected: z.boolean().optional(),
  /** The container that changes the node has started, or may have. */
  touched: z.boolean(),
  /** The node's boot ID while its upgrade container ran. */
  bootId: z.string().optional(),
  /** The taint with which an autoscaler or a spot notice had marked the node for removal, when it was last seen. */
  removalTaint: z.string().optional(),
  /** UIDs of the pods to drain. A later pod of the same name is not among them. */
  pods: z.array(z.string()).optional(),
  /** The volume claims of those pods, how many volumes the node had before the drain, and since when it waits for them. */
  volumes: z.object({ claims: z.array(claimSchema), attached: z.number(), since: z.number().optional() }).optional(),
  /** Since when an admission webhook has refused what the cordoned node needs next. */
  rejectedSince: z.number().optional(),
  /** When its upgrade container succeeded, by the node's clock, if the pod said so. */
  succeededAt: z.number().optional(),
  /** When its `postCompleteDelay` ends. */
  settledAt: z.number().optional(),
  /** The node's Lease as first seen after the Job's end. Only a later renewal proves that the node lives. */
  heartbeat: z.object({ at: z.number(), renewTime: z.string().nullable() }).optional(),
  /** When it showed Ready and its version. From then on only its workloads are awaited. */
  verifiedAt: z.number().optional(),
  /** The node's `readySince` at that moment. */
  readySince: z.number().optional(),
  /** Absent for a pull or a snapshot, with `health: false`, and for a run that began without one. */
  baseline: baselineSchema.optional(),
  workloadWaits: workloadWaitsSchema.optional(),
  /** When its node was found to have left the cluster. */
  goneAt: z.number().optional(),
  /** `drain.timeout` counts from here, if the drain has had to wait for fleetroll itself. */
  drainTimedFrom: z.number().optional(),
  /** A rolling restart was refused, so its drain evicts instead. */
  restartRefused: z.boolean().optional(),
  /** The Lease's latest renewal, and when it was first seen. */
  renewal: z.object({ at: z.number(), renewTime: z.string().nullable() }).optional(),
  /** What the node becomes once it is released. */
  ending: conditionSchema.extend({ phase: z.enum(["Pending", "Failed", "Skipped"]) }).optional(),
  refusal: refusalSchema.optional(),
  /** Actions in a row whose object had changed or gone. */
  stale: z.number().optional(),
  /** Cordons, evictions and Jobs that were sent without an answer, and may take effect until then. */
  unsettled: z.object({ count: z.number(), until: z.number() }).optional(),
  /** Taken over from the node's marks, so the cluster's plan may not account for it. */
  adopted: z.boolean().optional(),
});
export type Run = z.infer<typeof runSchema>;
export type JobRecord = NonNullable<Run["job"]>;
export type Ending = NonNullable<Run["ending"]>;

/** One Plan on one node. */
export const nodeTaskSchema = z.object({
  upgrade: z.string(),
  cluster: z.string(),
  node: z.string(),
  uid: z.string(),
  plan: z.string(),
  rolloutId: z.string(),
  revision: z.string(),
  /** Sorts tasks into the order in which they start. */
  rank: z.string(),
  server: z.boolean(),
  from: z.string(),
  version: z.string(),
  hash: z.string(),
  /** For a recipe's Plan: what it does, and on how many of this cluster's nodes at once. */
  part: partSchema.optional(),
  concurrency: z.number().optional(),
  /** Plans that must have finished on this node first. */
  after: z.array(z.object({ plan: z.string(), hash: z.string() })),
  phase: nodePhaseSchema,
  why: conditionSchema.optional(),
  since: z.number(),
  /** Its latest phases, each with the time at which it began. Pairs, since DynamoDB bills each write by size. */
  timeline: z.array(z.tuple([nodePhaseSchema, z.number()])).optional(),
  /** Its `why` is an obstacle, and not just what it is doing. A Pending task is then passed over. */
  blocked: z.boolean().optional(),
  run: runSchema.optional(),
  /** Its drain was given up, and it does not start again before then. */
  postponed: conditionSchema.extend({ until: z.number() }).optional(),
  /** It failed, and fleetroll's cordon was left on, or may have been. */
  cordoned: z.boolean().optional(),
  /** It failed after its upgrade container had started, or may have. */
  touched: z.boolean().optional(),
  /** The baseline of its last run, which ended with the node Pending again. */
  earlierBaseline: baselineSchema.optional(),
  /** The preflight failed it, before it had started. */
  foreseen: z.boolean().optional(),
  /** The run whose failure mark a person has chosen to retry. */
  forgiven: z.string().optional(),
  /** How often it has been released because another node went down, since it was last postponed. */
  interruptions: z.number().optional(),
  /** It ran in this rollout, rather than being found done. */
  ran: z.boolean().optional(),
  /** Where on the node its snapshot is. */
  snapshot: z.string().optional(),
  os: osResultSchema.optional(),
  warnings: z.array(z.string()).optional(),
  logs: z.array(z.string()).optional(),
});

export type NodeTask = z.infer<typeof nodeTaskSchema>;
export type ActiveTask = NodeTask & { run: Run };

export function isActive(task: NodeTask): task is ActiveTask {
  return task.run !== undefined;
}

/** It has yet to succeed or be skipped. */
export function isOpen({ phase }: NodeTask): boolean {
  return phase !== "Succeeded" && phase !== "Skipped";
}

/** Unique within one cluster and Upgrade. */
export function taskId({ node, plan }: Pick<NodeTask, "node" | "plan">): string {
  return `${node} ${plan}`;
}

/** A bucket's position is part of stored keys, so this order never changes. `status` lists tasks in it. */
export const BUCKETS = ["failed", "active", "aside", "todo", "done"] as const;
export type Bucket = (typeof BUCKETS)[number];

export function bucketOf(task: NodeTask): Bucket {
  if (task.run) return "active";
  if (task.phase === "Failed") return "failed";
  if (task.phase === "Pending") return task.blocked ? "aside" : "todo";
  return "done";
}

/** Without `before` it adds a task; without `after` it removes one. */
export interface TaskChange {
  before?: NodeTask;
  after?: NodeTask;
}
