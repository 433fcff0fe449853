import * as z from "zod";
import { digestOf } from "../../data/digest.ts";
import { distributionSchema } from "../distributions.ts";
import { rolloutPhaseSchema } from "../phases.ts";
import { conditionSchema, reasonSchema } from "../reasons.ts";
import type { ClusterState } from "./cluster-rollout.ts";

/** An aborted version of a Plan or a distribution, with the name of its rollout. */
export const abortedVersionSchema = z.object({
  name: z.string(),
  version: z.string(),
  rollout: z.string(),
  at: z.number(),
  /** A run inherited this abort from another Upgrade. */
  inherited: z.boolean().optional(),
});
export type AbortedVersion = z.infer<typeof abortedVersionSchema>;

/** A Plan's target, or a distribution's. */
const targetPlanSchema = z.object({
  name: z.string(),
  version: z.string(),
  /** Where the version came from. */
  channel: z.string().optional(),
  /** The Plan's hash, leaving out the Secrets that only the clusters have. */
  hash: z.string(),
  /** The digest of the Plan's revision, or of a distribution's settings, version and stops. */
  revision: z.string(),
  distribution: distributionSchema.optional(),
  /** The versions to install on the way to the target, oldest first: at most one for each earlier minor. */
  stops: z.array(z.string()).optional(),
  /** The stops that were once aborted as a target. A cluster that needs one waits. */
  abortedStops: z.array(abortedVersionSchema).optional(),
  /** The Upgrade names the stops, so none came from a channel. */
  via: z.boolean().optional(),
  /** A digest of the recipe's settings. */
  settings: z.string().optional(),
});
export type TargetPlan = z.infer<typeof targetPlanSchema>;

const stageRecordSchema = z.object({
  name: z.string(),
  /** When its last cluster finished, which starts the soak. */
  doneAt: z.number().optional(),
  /** When the final check of its clusters, which ends the soak, was requested. */
  lastLookAt: z.number().optional(),
  /** The end of its soak, which still applies if its clusters leave or the stage is removed. */
  soakUntil: z.number().optional(),
  /** Final once a later stage has started: a late cluster does not stop the stages after it. */
  passedAt: z.number().optional(),
  /** At least one of its clusters was at the target when it passed. */
  proved: z.boolean().optional(),
  /** Valid only for the Plans with this digest. */
  approval: z.object({ by: z.string(), at: z.number(), plans: z.string() }).optional(),
  /** The digest of the Plans for which approval was requested. */
  asked: z.string().optional(),
  /** `skip --stage`: it may pass with no cluster at the target. */
  skipped: z.object({ by: z.string(), at: z.number() }).optional(),
  /**
   * Since when it has blocked later stages for lack of evidence, and whether that was reported as a stall. It is kept
   * for a while after `endedAt`, so that a cluster that comes and goes is reported once.
   */
  lacking: z.object({ since: z.number(), stalled: z.boolean().optional(), endedAt: z.number().optional() }).optional(),
  /** When the recheck of the previous stage's clusters was requested, for this one to start. */
  recheckAt: z.number().optional(),
  /** The stage that keeps it from starting, although its turn has come. */
  waitsFor: z.string().optional(),
  /** When it granted its first slot. */
  openedAt: z.number().optional(),
  /** The same, but kept when a pause or a failure makes the stage open again. */
  startedAt: z.number().optional(),
});
export type StageRecord = z.infer<typeof stageRecordSchema>;

/** A cluster that left a stage while it was failed or, if `failed` is false, unhealthy. */
const unresolvedFailureSchema = z.object({
  cluster: z.string(),
  stage: z.string(),
  reason: reasonSchema,
  failed: z.boolean(),
});
export type UnresolvedFailure = z.infer<typeof unresolvedFailureSchema>;

/** A `retry` or `skip` of more clusters than one API call changes. `advance-rollout` carries it out. */
const bulkCommandSchema = z.object({
  id: z.string(),
  action: z.enum(["retry", "skip"]),
  by: z.string(),
  /** When its clusters were selected. */
  at: z.number(),
  /** How many it has selected, and how many of them are done. */
  total: z.number(),
  done: z.number(),
});
export type BulkCommand = z.infer<typeof bulkCommandSchema>;

/** A request to check many clusters, which is made a page at a time. */
const checkRequestSchema = z.object({
  /** Of every waiting cluster, of a stage at the end of its soak, or of a stage before the next one starts. */
  kind: z.enum(["survey", "final", "recheck"]),
  /** The stage whose clusters are checked, and the stage that waits for that. */
  stage: z.string().optional(),
  requester: z.string().optional(),
  /** When the first page was done, and the latest. */
  at: z.number(),
  pagedAt: z.number(),
  /** The last key of the state index that is done. */
  after: z.string().optional(),
});
export type CheckRequest = z.infer<typeof checkRequestSchema>;

/** How many slots a pool has ever granted, and how many were given up by a cluster that was failed or unhealthy. */
const slotChangesSchema = z.object({ granted: z.number(), setbacks: z.number() });
export type SlotChanges = z.infer<typeof slotChangesSchema>;

/** It takes back the nodes that earlier rollouts have taken to its `plans`. */
const rollbackSchema = z.object({
  /** The numbers of the last and the first of those rollouts. */
  of: z.number(),
  since: z.number(),
  by: z.string(),
  /** The Upgrade's generation when it was ordered. A later one asks for the release again, and is not served by it. */
  generation: z.number(),
  /** It is for every cluster in which the release has begun, and besides for what is `named`. */
  all: z.boolean(),
  named: z.array(z.object({ cluster: z.string(), node: z.string().optional() })),
  ignoresFreezesAt: z.number().optional(),
});
export type Rollback = z.infer<typeof rollbackSchema>;

/** The apply that a rollout began with, or the command that ordered a rollback. */
const originSchema = z.object({
  at: z.number(),
  by: z.string().optional(),
  note: z.string().optional(),
  generation: z.number(),
  /** The reasons to wait or to stop that were lifted when it began, and the Upgrade's `override` among them. */
  overrides: z.array(reasonSchema).optional(),
  override: z
    .object({
      freezes: z.array(z.string()).optional(),
      windows: z.boolean().optional(),
      until: z.string(),
      reason: z.string(),
    })
    .optional(),
});
export type Origin = z.infer<typeof originSchema>;

export const rolloutSchema = z.object({
  upgrade: z.string(),
  number: z.number(),
  /** Random, so that Jobs' names differ from those of any other home. */
  id: z.string(),
  createdAt: z.number(),
  origin: originSchema.optional(),
  phase: rolloutPhaseSchema,
  /** Why it ended. The reason of a live rollout is worked out when it is asked for. */
  why: conditionSchema.optional(),
  since: z.number(),
  plans: z.array(targetPlanSchema),
  /** The names of the Plans that an earlier rollout had already completed. An abort does not block them. */
  unchanged: z.array(z.string()).optional(),
  /** Why a distribution has no target, or is missing a stop. */
  gaps: z.partialRecord(distributionSchema, conditionSchema).optional(),
  rollback: rollbackSchema.optional(),
  /** A `retry` has started it after a rollback, so it clears the failures from before. */
  retries: z.boolean().optional(),
  /** The scheduled time that started it, if the schedule repeats. Every rollout of `os` has one. */
  tick: z.number().optional(),
  /** The only clusters that it may touch, as `run` named them. */
  scope: z.array(z.string()).optional(),
  /** The Upgrade's generation that it reflects. Nothing starts while the Upgrade is ahead. */
  generation: z.number(),
  /** Why it is suspended: what was applied no longer leads to its target, and no newer rollout can start yet. */
  held: conditionSchema.optional(),
  /** A counter that goes up whenever every cluster must be planned again. */
  look: z.number(),
  /** Present until every cluster has been assigned for this generation. `after` is the last one done. */
  enrolling: z.object({ after: z.string().optional() }).optional(),
  /** Assignment has met clusters that an edit affects. They are woken once it has ended. */
  edited: z.boolean().optional(),
  /** The Upgrade's `calendarChange` that its clusters were last woken for. */
  calendarChange: z.string().optional(),
  checking: checkRequestSchema.optional(),
  /** Those that are not done yet, newest first. */
  commands: z.array(bulkCommandSchema).optional(),
  /** The clusters that were expedited and have yet to finish, in the order of their commands. */
  expedited: z.array(z.string()).optional(),
  stages: z.array(stageRecordSchema),
  departures: z.array(unresolvedFailureSchema).optional(),
  /** Some cluster has had a slot in it. */
  worked: z.boolean().optional(),
  /** Later stages' clusters have been read early, to find out whether there is any work at all. */
  surveyed: z.boolean().optional(),
  /** When waiting clusters were last woken to be planned. */
  wokenAt: z.number().optional(),
  /** For the rate limit: how many clusters it has moved in the second that ends at `until`. */
  paced: z.object({ until: z.number(), moved: z.number() }).optional(),
  /** Until when one handler has the rollout to itself, for a page of clusters. */
  turnUntil: z.number().optional(),
  /** How many turns in a row, before the latest, were never ended. */
  lostTurns: z.number().optional(),
  /** Those that the counters are known to show whole. With any others, no slot is granted until that is known. */
  slotChanges: slotChangesSchema.optional(),
  /** The reason for ending or suspending that its clusters in progress were last woken for. */
  told: reasonSchema.optional(),
  /** The message of the last failure that was notified, so that the same one is not notified twice. */
  reportedFailure: z.string().optional(),
  /** How many had failed at its last assessment. */
  failedClusters: z.number().optional(),
  succeededOnce: z.boolean().optional(),
  /** The Upgrade's generation when it last succeeded. */
  succeededIn: z.number().optional(),
  due: z.number().optional(),
});

export type Rollout = z.infer<typeof rolloutSchema>;

export function rolloutName({ upgrade, number }: Pick<Rollout, "upgrade" | "number">): string {
  return `${upgrade}-${number}`;
}

export function plansDigest(rollout: Pick<Rollout, "plans">): string {
  return digestOf(rollout.plans.map(({ revision }) => revision));
}

/** A rollout of Plans always has at least one target, so one with none uses recipes. */
export function usesRecipes(rollout: Pick<Rollout, "plans">): boolean {
  return rollout.plans.every(({ distribution }) => distribution !== undefined);
}

/** The stored revisions that it refers to. A recipe's are made during planning, and only tasks refer to them. */
export function revisionsOf(rollout: Pick<Rollout, "plans">): string[] {
  return rollout.plans.flatMap(({ distribution, revision }) => (distribution ? [] : revision));
}

/** Each scope has its own slots, so that an interrupted `run` on one cluster does not block a `run` on another. */
export function slotPool(rollout: Pick<Rollout, "scope">): string {
  return rollout.scope ? digestOf(rollout.scope) : "all";
}

/** How many clusters are in each state, by stage. */
export type StateCounts = Map<string, Partial<Record<ClusterState, number>>>;

export function stageRecordOf({ stages }: Pick<Rollout, "stages">, name: string): StageRecord | undefined {
  return stages.find((record) => record.name === name);
}
