import * as z from "zod";
import { hookSchema } from "../hook.ts";
import { conditionSchema } from "../reasons.ts";

/** A hook's latest call. It is stored before it is made, and is in flight until it has `answeredAt`. */
const latestCall = {
  sentAt: z.number().optional(),
  answeredAt: z.number().optional(),
  /** Why it did not succeed, as part of a sentence. */
  problem: z.string().optional(),
};
export type LatestCall = z.infer<z.ZodObject<typeof latestCall>>;

const hookJobSchema = z.object({
  /** When it was first known to exist. */
  at: z.number(),
  failedPods: z.number(),
  /** What it waits for, or has last printed, which outlasts its pods. */
  detail: z.string().optional(),
});
export type HookJob = z.infer<typeof hookJobSchema>;

const currentHookSchema = z.object({
  /** As it was when it began, so that its Job can be followed after an edit. */
  hook: hookSchema,
  since: z.number(),
  ...latestCall,
  failingSince: z.number().optional(),
  job: hookJobSchema.optional(),
  /** The lost Jobs, and their failed pods. */
  spent: z.number(),
  /** It is not tried again until a retry or an edit. */
  failed: z.boolean().optional(),
});
export type CurrentHook = z.infer<typeof currentHookSchema>;

const silenceSchema = z.object({
  /** As it was when the silence began, so that it can be ended after an edit. */
  hook: hookSchema,
  ...latestCall,
  /** The latest call ends it. */
  ending: z.boolean().optional(),
  /** The last call that may have created or renewed it. */
  renewedAt: z.number().optional(),
  /** Some call has had its answer, good or bad. */
  tried: z.boolean().optional(),
});
export type SilenceRecord = z.infer<typeof silenceSchema>;

const endSchema = z.object({
  outcome: z.enum(["Succeeded", "Failed", "Skipped", "Aborted"]),
  why: conditionSchema.optional(),
  at: z.number(),
  /** The `http` hooks that have yet to hear of it. */
  untold: z.array(z.object({ name: z.string(), ...latestCall })),
});
export type MaintenanceEnd = z.infer<typeof endSchema>;

/** The time from a cluster's first hook until its hooks have been told the outcome. Pauses and holds are part of it. */
export const maintenanceSchema = z.object({
  id: z.string(),
  /** It only repeats the `afterCluster` hooks of this maintenance, which is the one that receivers know. */
  continues: z.string().optional(),
  since: z.number(),
  /** These stay as they were, since it may end in a later rollout. */
  rollout: z.number(),
  stage: z.string(),
  targets: z.array(z.object({ name: z.string(), version: z.string() })),
  rollback: z.boolean(),
  /** The `beforeCluster` hooks that have passed. */
  passed: z.array(z.string()),
  /** The `http` hooks that are to hear of its end. */
  receivers: z.array(z.string()),
  /** The hook that the cluster waits for. */
  current: currentHookSchema.optional(),
  silences: z.array(silenceSchema),
  end: endSchema.optional(),
});
export type Maintenance = z.infer<typeof maintenanceSchema>;
