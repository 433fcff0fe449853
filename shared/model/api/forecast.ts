import * as z from "zod";
import { DAY } from "../../time/clock.ts";
import { reasonSchema } from "../reasons.ts";
import { targetSchema, timeSchema } from "./views.ts";

export const MAX_NODE_TIME_MS = 7 * DAY;

/** Says why there is no `end`. */
const noEndShape = { reason: reasonSchema.optional(), message: z.string().optional() };

const stageForecastSchema = z.object({
  name: z.string(),
  clusters: z.number(),
  /** When its first node starts, and its last one ends. A stage with nothing to upgrade has neither. */
  start: timeSchema.optional(),
  end: timeSchema.optional(),
  soakEnd: timeSchema.optional(),
  /** It has yet to be approved, and will ask for that at `approvalAt`. */
  approval: z.boolean().optional(),
  approvalAt: timeSchema.optional(),
  ...noEndShape,
});
export type StageForecast = z.infer<typeof stageForecastSchema>;

/** Something that delays the end. `gain` is the duration that the change in `message` would save, and `end` the result. */
const limitSchema = z.object({
  kind: z.enum(["concurrency", "nodeConcurrency", "windows", "freezes", "soak", "approval", "holds"]),
  stage: z.string().optional(),
  message: z.string(),
  gain: z.string(),
  end: timeSchema,
});
export type Limit = z.infer<typeof limitSchema>;

export const forecastSchema = z.object({
  upgrade: z.string(),
  /** Absent for a rollout that has yet to begin. */
  rollout: z.string().optional(),
  targets: z.array(targetSchema),
  /** Its first node's start. */
  start: timeSchema.optional(),
  /** When the rollout succeeds, which is after any last soak. */
  end: timeSchema.optional(),
  ...noEndShape,
  stages: z.array(stageForecastSchema),
  assumptions: z.array(z.string()),
  /** The largest gain first. */
  limits: z.array(limitSchema),
  warnings: z.array(z.string()),
});
export type Forecast = z.infer<typeof forecastSchema>;

/** How an apply would move an Upgrade's end. `endBefore` is absent if it had none, or had no work left. */
export const forecastChangeSchema = forecastSchema
  .pick({ upgrade: true, end: true, reason: true, message: true, assumptions: true, warnings: true })
  .extend({ endBefore: timeSchema.optional() });
export type ForecastChange = z.infer<typeof forecastChangeSchema>;
