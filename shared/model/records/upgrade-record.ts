import * as z from "zod";
import { clusterSpecSchema } from "../cluster.ts";
import { distributionSchema } from "../distributions.ts";
import { conditionSchema } from "../reasons.ts";
import { upgradeSchema } from "../upgrade.ts";
import { abortedVersionSchema } from "./rollout.ts";

const pauseSchema = z.object({ by: z.string(), at: z.number(), reason: z.string().optional() });
export type Pause = z.infer<typeof pauseSchema>;

const restoredPlanSchema = z.object({
  name: z.string(),
  /** Digests of its version or channel, and of the rest of its hash, as the backup has them. Absent once edited. */
  source: z.string().optional(),
  inputs: z.string().optional(),
  /** The restores that it has come through, oldest first, each with the time of its backup. */
  restores: z.array(z.object({ at: z.number(), madeAt: z.number() })),
});
export type RestoredPlan = z.infer<typeof restoredPlanSchema>;

const restoredSchema = z.object({
  at: z.number(),
  plans: z.array(restoredPlanSchema),
  /** Runs of earlier targets that the backup has in progress. Their end is no news. */
  runs: z.array(z.string()),
});
export type Restored = z.infer<typeof restoredSchema>;

const runSchema = z.object({
  /** The Upgrade's name in its file. It is stored under another if that one is taken. */
  name: z.string(),
  /** Those of its `scope` for which it was given no credential, and uses the fleet's record. */
  imported: z.array(z.string()).optional(),
  /** Its Cluster documents, by cluster. They hold for this run alone, beside what is stored. */
  documents: z
    .record(z.string(), z.object({ labels: z.record(z.string(), z.string()).optional(), spec: clusterSpecSchema }))
    .optional(),
  /** `--ignore Frozen` lifts the freezes that were in force when it was given, and no later one. */
  ignoresFreezesAt: z.number().optional(),
});
export type RunSettings = z.infer<typeof runSchema>;

/** It changes only by a person's order or a new rollout, so a write can be made conditional on it. */
export const upgradeRecordSchema = z.object({
  resource: upgradeSchema,
  /** Goes up whenever the Upgrade, its Plans or their Secrets change, and on every `run`. */
  generation: z.number(),
  /** A digest of those, to tell a change from a repeat. */
  inputs: z.string(),
  appliedAt: z.number(),
  /** It came from `run`, and has Plans and Secrets of its own. Without this it is a standing Upgrade. */
  run: runSchema.optional(),
  /** The only clusters that it may touch, as `run` named them. */
  scope: z.array(z.string()).optional(),
  /** The last `run`, which wants channels read and clusters looked at afresh. */
  recheck: z.object({ generation: z.number(), at: z.number() }).optional(),
  /** The number of its newest rollout; 0 before the first. */
  newest: z.number(),
  /** Rollouts up to this number belong to a deleted Upgrade of the same name. */
  buried: z.number(),
  pause: pauseSchema.optional(),
  /** A copy of `pause --all`. */
  pauseAll: pauseSchema.optional(),
  /** A large apply is being stored. Until all of it is, nothing starts and no target is chosen. */
  applying: z.boolean().optional(),
  /** It came from a backup, whose targets may be behind its nodes. */
  restored: restoredSchema.optional(),
  /** The record stays, so that nodes in progress are seen through and their cordons explained. */
  deletedAt: z.number().optional(),
});
export type UpgradeRecord = z.infer<typeof upgradeRecordSchema>;

/** The owner in the keys of its Plans and Secrets. None, for a standing Upgrade. */
export function ownerOf({ run, resource }: UpgradeRecord): string | undefined {
  return run && resource.metadata.name;
}

/** Whether it reaches that cluster with a kubeconfig that `run` was given, and not as a member of the fleet. */
export function usesRunCluster({ run, scope }: UpgradeRecord, name: string): boolean {
  return run !== undefined && scope?.includes(name) === true && !run.imported?.includes(name);
}

/** The run's own Cluster document for it. */
export function documentFor(
  { run }: UpgradeRecord,
  name: string,
): NonNullable<RunSettings["documents"]>[string] | undefined {
  return run?.documents && Object.hasOwn(run.documents, name) ? run.documents[name] : undefined;
}

/** Which channels an Upgrade with `kubernetes` has to read. */
const fleetVersionsSchema = z.object({
  /** The oldest minor among its clusters, for each distribution that they have. */
  oldest: z.partialRecord(distributionSchema, z.number()),
  /** The rollout that had succeeded when they were counted. */
  after: z.number().optional(),
});
export type FleetVersions = z.infer<typeof fleetVersionsSchema>;

/** What became of the last look for an Upgrade's target. */
export const resolutionSchema = z.object({
  upgrade: z.string(),
  generation: z.number(),
  /** Why no rollout reflects what was applied. */
  waiting: conditionSchema.extend({ since: z.number() }).optional(),
  stallReported: z.boolean().optional(),
  warnings: z.array(z.string()),
  /** Targets whose rollouts failed. A channel that comes back to one does not start it again. */
  barred: z.array(z.string()).optional(),
  /** From the rollouts before the newest. One that `holds` is wanted now, so `status` names it and `retry` lifts it. */
  aborted: z.array(abortedVersionSchema.extend({ holds: z.boolean().optional() })).optional(),
  /** An `apply` since which some channel has given no usable answer. Pending until they have all been asked. */
  refresh: z.object({ at: z.number(), pending: z.boolean().optional() }).optional(),
  census: fleetVersionsSchema.optional(),
  /** Ticks of this schedule up to that time have been answered. */
  ticks: z
    .object({
      schedule: z.string(),
      through: z.number(),
      /** A tick that these Plans or distributions may still use, once their release is old enough. */
      kept: z.object({ at: z.number(), names: z.array(z.string()) }).optional(),
    })
    .optional(),
  due: z.number().optional(),
});
export type Resolution = z.infer<typeof resolutionSchema>;

export const channelSchema = z.object({
  url: z.string(),
  /** It was told this cluster's UID, so its answer may be meant for that one alone. */
  clusterId: z.string().optional(),
  /** Its last good answer, and since when it has given that one. */
  answer: z.object({ version: z.string(), codename: z.boolean().optional(), since: z.number() }).optional(),
  problem: z.object({ message: z.string(), since: z.number() }).optional(),
  /** When its last reading began and ended, and when it last answered. */
  askedAt: z.number().optional(),
  readAt: z.number(),
  answeredAt: z.number().optional(),
  /** Somebody is reading it, so that Upgrades which share a channel ask once. */
  readingUntil: z.number().optional(),
});
export type Channel = z.infer<typeof channelSchema>;

export const settingsSchema = z.object({
  pause: pauseSchema.optional(),
  /** How long events, and rollouts that are no longer the newest, are kept. */
  retentionMs: z.number().optional(),
});
export type Settings = z.infer<typeof settingsSchema>;
