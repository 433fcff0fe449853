import * as z from "zod";
import { calendarSchema } from "../calendar.ts";
import { clusterSpecSchema } from "../cluster.ts";
import { distributionSchema } from "../distributions.ts";
import { conditionSchema } from "../reasons.ts";
import { upgradeSchema } from "../upgrade.ts";
import { abortedVersionSchema } from "./rollout.ts";

const pauseSchema = z.object({ by: z.string(), at: z.number(), reason: z.string().optional() });
export type Pause = z.infer<typeof pauseSchema>;

const authorSchema = z.object({ by: z.string(), note: z.string().optional() });
export type Author = z.infer<typeof authorSchema>;

const restoredPlanSchema = z.object({
  name: z.string(),
  /** Digests of its version or channel, and of the rest of its hash, as the backup has them. Absent once edited. */
  source: z.string().optional(),
  inputs: z.string().optional(),
  /** The restores that it has been through, oldest first, each with the time of its backup. */
  restores: z.array(z.object({ at: z.number(), madeAt: z.number() })),
});
export type RestoredPlan = z.infer<typeof restoredPlanSchema>;

const restoredSchema = z.object({
  at: z.number(),
  plans: z.array(restoredPlanSchema),
  /** Node runs for earlier targets that were in progress in the backup. They are expected to have ended since. */
  runs: z.array(z.string()),
});
export type Restored = z.infer<typeof restoredSchema>;

const runSchema = z.object({
  /** The Upgrade's name in its file. It is stored under another if that one is taken. */
  name: z.string(),
  /** The clusters in its `scope` for which it was given no credential, so it uses the fleet's records. */
  imported: z.array(z.string()).optional(),
  /** Its Cluster documents, by cluster. They apply only to this run, in addition to what is stored. */
  documents: z
    .record(z.string(), z.object({ labels: z.record(z.string(), z.string()).optional(), spec: clusterSpecSchema }))
    .optional(),
  /** Its Calendars, which likewise add to the stored ones. */
  calendars: z.array(calendarSchema).optional(),
  /** `--ignore Frozen` lifts the freezes that were in force when it was given, and no later one. */
  ignoresFreezesAt: z.number().optional(),
});
export type RunSettings = z.infer<typeof runSchema>;

/** Only a user's command or a new rollout changes this record, so other writes can be conditional on it. */
export const upgradeRecordSchema = z.object({
  resource: upgradeSchema,
  /** Goes up whenever the Upgrade, its Plans or their Secrets change, and on every `run`. */
  generation: z.number(),
  /** A digest of those, to tell a change from a repeat. */
  inputs: z.string(),
  appliedAt: z.number(),
  /** Who made this generation, and the reason that they gave. */
  appliedBy: authorSchema.optional(),
  /** The set that last applied it, and that alone may prune it. */
  applySet: z.string().optional(),
  /** Set if it came from `run` and not from `apply`. It then has its own Plans and Secrets. */
  run: runSchema.optional(),
  /** The only clusters that it may touch, as `run` named them. */
  scope: z.array(z.string()).optional(),
  /** The last `run`, which asks for channels and clusters to be read again. */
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
  /**
   * The id of the last change to a Calendar. Writing it here makes that change void the cordons that were decided
   * before it, as a pause does, and lets a process keep the Calendars for as long as this record is the same.
   */
  calendarChange: z.string().optional(),
  /** It came from a backup, whose targets may be behind its nodes. */
  restored: restoredSchema.optional(),
  /** The record stays, so that nodes in progress can finish and their cordons can be explained. */
  deletedAt: z.number().optional(),
});
export type UpgradeRecord = z.infer<typeof upgradeRecordSchema>;

/** The owner in the keys of its Plans and Secrets. Undefined for an Upgrade from `apply`. */
export function ownerOf({ run, resource }: UpgradeRecord): string | undefined {
  return run && resource.metadata.name;
}

/** Whether it reaches that cluster with a kubeconfig that `run` was given, and not through the fleet's record. */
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

/** What an Upgrade's clusters run, which decides the channels that `kubernetes` needs. Stored as `census`. */
export const fleetVersionsSchema = z.object({
  /** The oldest minor among its clusters, for each distribution that they have. */
  oldest: z.partialRecord(distributionSchema, z.number()),
  /** The rollout that had succeeded when they were counted. */
  after: z.number().optional(),
});
export type FleetVersions = z.infer<typeof fleetVersionsSchema>;

/** The result of the last search for an Upgrade's target. */
export const resolutionSchema = z.object({
  upgrade: z.string(),
  generation: z.number(),
  /** Why no rollout reflects what was applied. */
  waiting: conditionSchema.extend({ since: z.number() }).optional(),
  stallReported: z.boolean().optional(),
  warnings: z.array(z.string()),
  /** Digests of the targets whose rollouts failed. A channel that comes back to one does not start it again. */
  barred: z.array(z.string()).optional(),
  /** Aborts from earlier rollouts. One that `holds` blocks a version now, so `status` names it and `retry` lifts it. */
  aborted: z.array(abortedVersionSchema.extend({ holds: z.boolean().optional() })).optional(),
  /** Set by `apply`, until every channel has given a usable answer. It is `pending` until they have all been read. */
  refresh: z.object({ at: z.number(), pending: z.boolean().optional() }).optional(),
  census: fleetVersionsSchema.optional(),
  /** The scheduled times up to `through` have been handled. `schedule` is a digest of the schedule. */
  ticks: z
    .object({
      schedule: z.string(),
      through: z.number(),
      /** A scheduled time that these Plans or distributions may still use, once their release is old enough. */
      kept: z.object({ at: z.number(), names: z.array(z.string()) }).optional(),
    })
    .optional(),
  due: z.number().optional(),
});
export type Resolution = z.infer<typeof resolutionSchema>;

export const channelSchema = z.object({
  url: z.string(),
  /** The channel was sent this cluster's UID, so its answer may apply only to that cluster. */
  clusterId: z.string().optional(),
  /** Its last good answer, and since when it has given that one. */
  answer: z.object({ version: z.string(), codename: z.boolean().optional(), since: z.number() }).optional(),
  problem: z.object({ message: z.string(), since: z.number() }).optional(),
  /** When its last read began and ended, and when it last answered. */
  askedAt: z.number().optional(),
  readAt: z.number(),
  answeredAt: z.number().optional(),
  /** A handler is reading it, so that Upgrades that share a channel make one request. */
  readingUntil: z.number().optional(),
});
export type Channel = z.infer<typeof channelSchema>;

export const settingsSchema = z.object({
  pause: pauseSchema.optional(),
  /** How long events, and rollouts that are no longer the newest, are kept. */
  retentionMs: z.number().optional(),
});
export type Settings = z.infer<typeof settingsSchema>;
