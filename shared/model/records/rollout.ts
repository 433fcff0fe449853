import * as z from "zod";
import { digestOf } from "../../data/digest.ts";
import { distributionSchema } from "../distributions.ts";
import { rolloutPhaseSchema } from "../phases.ts";
import { conditionSchema, reasonSchema } from "../reasons.ts";
import type { ClusterState } from "./cluster-rollout.ts";

/** The version of a Plan or a distribution, with the name of the rollout that was aborted. */
export const abortedVersionSchema = z.object({
  name: z.string(),
  version: z.string(),
  rollout: z.string(),
  at: z.number(),
  /** A run has it from another Upgrade. */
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
  /** For a distribution it names no record, and changes with the recipe's settings and its stops. */
  revision: z.string(),
  distribution: distributionSchema.optional(),
  /** The versions on a distribution's way, oldest first: one at most for each minor below the target's. */
  stops: z.array(z.string()).optional(),
  /** Those of them that were aborted as a target. A cluster that needs one waits. */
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
  /** When its clusters were sent for the look that ends the soak. */
  lastLookAt: z.number().optional(),
  /** The end of its soak, which stands if its clusters leave it or it is removed. */
  soakUntil: z.number().optional(),
  /** Final once a later stage has opened: a late cluster does not close the stages after it. */
  passedAt: z.number().optional(),
  /** Some cluster of it was on the target when it passed. */
  proved: z.boolean().optional(),
  /** It covers these Plans, and no others. */
  approval: z.object({ by: z.string(), at: z.number(), plans: z.string() }).optional(),
  /** The Plans for which approval has been asked. */
  asked: z.string().optional(),
  /** `skip --stage`: it may pass with no cluster at the target. */
  skipped: z.object({ by: z.string(), at: z.number() }).optional(),
  /** Since when it has held later stages for lack of evidence, and whether that has been reported as a stall. */
  lacking: z.object({ since: z.number(), stalled: z.boolean().optional() }).optional(),
  /** When the clusters of the stage before were sent to be checked again, for this one to open. */
  recheckAt: z.number().optional(),
  /** The stage that keeps it from opening, though its turn has come. */
  waitsFor: z.string().optional(),
  /** When it gave its first slot. */
  openedAt: z.number().optional(),
});
export type StageRecord = z.infer<typeof stageRecordSchema>;

/** A cluster that left a stage while it had failed, or else was unhealthy. */
const departureSchema = z.object({ cluster: z.string(), stage: z.string(), reason: reasonSchema, failed: z.boolean() });
export type UnresolvedFailure = z.infer<typeof departureSchema>;

export const rolloutSchema = z.object({
  upgrade: z.string(),
  number: z.number(),
  /** Random, so that Jobs' names differ from those of any other home. */
  id: z.string(),
  createdAt: z.number(),
  phase: rolloutPhaseSchema,
  /** Why it ended. The reason of a live rollout is worked out when it is asked for. */
  why: conditionSchema.optional(),
  since: z.number(),
  plans: z.array(targetPlanSchema),
  /** The names of those that an earlier rollout has finished with. An abort is not meant for them. */
  unchanged: z.array(z.string()).optional(),
  /** Why a distribution has no target, or no stops further back. */
  gaps: z.partialRecord(distributionSchema, conditionSchema).optional(),
  /** The tick of a repeating schedule that started it. */
  tick: z.number().optional(),
  /** The only clusters that it may touch, as `run` named them. */
  scope: z.array(z.string()).optional(),
  /** The Upgrade's generation that it reflects. Nothing starts while the Upgrade is ahead. */
  generation: z.number(),
  /** Why it cannot go on with what has been applied since, while no newer rollout can start yet. */
  held: conditionSchema.optional(),
  /** Goes up when every cluster has to be planned again. */
  look: z.number(),
  /** Present until every cluster has been matched against this generation; `after` is how far that has come. */
  enrolling: z.object({ after: z.string().optional() }).optional(),
  stages: z.array(stageRecordSchema),
  departures: z.array(departureSchema).optional(),
  /** Some cluster has had a slot in it. */
  worked: z.boolean().optional(),
  /** Clusters have been read ahead of their turn, to find out whether there is any work at all. */
  surveyed: z.boolean().optional(),
  /** When clusters were last sent to be planned. */
  wokenAt: z.number().optional(),
  /** How many clusters it has moved in the second that ends then. */
  paced: z.object({ until: z.number(), moved: z.number() }).optional(),
  /** What holds up all of its stages, as its clusters in progress were last told. */
  told: reasonSchema.optional(),
  /** The words of the last failure that was notified. Finding the same one again is no news. */
  reportedFailure: z.string().optional(),
  succeededOnce: z.boolean().optional(),
  /** The Upgrade's generation in which it last had succeeded. */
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

/** One that names Plans has at least one. */
export function usesRecipes(rollout: Pick<Rollout, "plans">): boolean {
  return rollout.plans.every(({ distribution }) => distribution !== undefined);
}

/** The stored revisions that it names. Those of a recipe are made when a cluster is planned, and named by its tasks. */
export function revisionsOf(rollout: Pick<Rollout, "plans">): string[] {
  return rollout.plans.flatMap(({ distribution, revision }) => (distribution ? [] : revision));
}

/** Slots are counted apart for each scope, so that an interrupted `run` on one cluster holds up no `run` on another. */
export function slotPool(rollout: Pick<Rollout, "scope">): string {
  return rollout.scope ? digestOf(rollout.scope) : "all";
}

/** How many clusters stand where, by stage. */
export type StateCounts = Map<string, Partial<Record<ClusterState, number>>>;

export function stageRecordOf({ stages }: Pick<Rollout, "stages">, name: string): StageRecord | undefined {
  return stages.find((record) => record.name === name);
}
