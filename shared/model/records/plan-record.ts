import * as z from "zod";
import { URL_USES } from "../../secrets/urls.ts";
import { planSchema, storedPlanSchema } from "../plan.ts";

/** The name of the run's Upgrade, if this is that run's own copy. */
const run = z.string().optional();
/** The set that last applied it, and that alone may prune it. */
const applySet = z.string().optional();

export const planRecordSchema = z.object({ resource: planSchema, run, applySet });
export type PlanRecord = z.infer<typeof planRecordSchema>;

/** A Plan as it once was. It never changes, so a node that has begun keeps the Plan that it began with. */
export const revisionSchema = z.object({
  digest: z.string(),
  plan: storedPlanSchema,
  /** The hashes of its Secrets that fleetroll holds, by name. The others are read from each cluster. */
  secrets: z.record(z.string(), z.string()),
});
export type Revision = z.infer<typeof revisionSchema>;

export const secretRecordSchema = z.object({
  namespace: z.string(),
  name: z.string(),
  hash: z.string(),
  sealed: z.string(),
  run,
  applySet,
});
export type SecretRecord = z.infer<typeof secretRecordSchema>;

/** The secret parts of a URL, which other records have as `(sealed-ID)`. */
export const urlRecordSchema = z.object({
  id: z.string(),
  use: z.enum(URL_USES),
  sealed: z.string(),
  /** An apply is about to use it, so it must not be pruned before then. */
  reservedUntil: z.number().optional(),
});
export type UrlRecord = z.infer<typeof urlRecordSchema>;

/** The sweep's last search for records that nothing uses. */
export const pruningSchema = z.object({
  at: z.number(),
  /** The digests of the revisions that it found unused. */
  unused: z.array(z.string()),
});
export type Pruning = z.infer<typeof pruningSchema>;
