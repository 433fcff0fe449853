import * as z from "zod";
import { commonTraitSchema, coverageSchema } from "../api/findings.ts";
import { reasonSchema } from "../reasons.ts";
import { clusterStateSchema } from "./cluster-rollout.ts";

/** When the first of a stage's blocked, or of its held, clusters can go on, and what that one waits for. */
const openingSchema = z.object({
  stage: z.string(),
  standing: clusterStateSchema,
  reason: reasonSchema,
  at: z.number(),
});
export type Opening = z.infer<typeof openingSchema>;

const findingsSchema = z.object({
  coverage: coverageSchema.optional(),
  commonToFailures: z.array(commonTraitSchema).optional(),
  estimatedEndAt: z.number().optional(),
  warnings: z.array(z.string()),
});
export type Findings = z.infer<typeof findingsSchema>;

/** Digests of what an analysis was made from. */
const observedSchema = z.object({ settings: z.string(), failures: z.string(), progress: z.string() });
export type Observed = z.infer<typeof observedSchema>;

/** What `status` says of a large rollout, and only a read of all its clusters can tell. It can always be made again. */
export const analysisSchema = z.object({
  upgrade: z.string(),
  rollout: z.number(),
  at: z.number(),
  observed: observedSchema,
  findings: findingsSchema,
  openings: z.array(openingSchema),
});
export type Analysis = z.infer<typeof analysisSchema>;
