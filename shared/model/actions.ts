import * as z from "zod";
import { jobManifestSchema, refusalSchema } from "./observations.ts";

const text = z.string();
/** Null removes a key. */
const mapPatch = z.record(text, text.nullable()).optional();
const place = { namespace: text, name: text };

/** `data` is in base64. */
const secretContent = z.strictObject({ type: text, data: z.record(text, text), immutable: z.boolean().optional() });
export type SecretContent = z.infer<typeof secretContent>;

/** Strict, because a field that an agent does not know may be a precondition. */
function action<Kind extends string, Shape extends z.ZodRawShape>(
  kind: Kind,
  shape: Shape,
): z.ZodObject<{ kind: z.ZodLiteral<Kind> } & Shape, z.core.$strict> {
  return z.strictObject({ kind: z.literal(kind), ...shape });
}

/** What can be done to a cluster. Each action is safe to repeat, and carries its own preconditions. */
export const actionSchema = z.discriminatedUnion("kind", [
  // One patch, so that a cordon and its mark land together.
  action("patchNode", {
    name: text,
    resourceVersion: text.min(1),
    unschedulable: z.boolean().optional(),
    labels: mapPatch,
    annotations: mapPatch,
  }),
  // Through the Eviction API, or by a plain delete, which ignores disruption budgets.
  action("removePod", { ...place, uid: text, evict: z.boolean(), gracePeriodSeconds: z.number().optional() }),
  // A rolling restart. Asking again for the same `run` changes nothing.
  action("restartDeployment", { ...place, uid: text, run: text }),
  action("createJob", { job: jobManifestSchema }),
  // With its pods.
  action("deleteJob", { ...place, uid: text }),
  // Sets the TTL, and repeats it in the annotation that system-upgrade-controller uses.
  action("expireJob", { ...place, uid: text, ttlSeconds: z.number() }),
  // With fleetroll's label, and the Pod Security level `privileged`.
  action("createNamespace", { name: text }),
  action("createServiceAccount", place),
  // Labelled as fleetroll's. With a `resourceVersion` it replaces that Secret; without, it creates one.
  action("putSecret", { ...place, resourceVersion: text.optional(), content: secretContent }),
  // Renewed as of now. With a `resourceVersion` it replaces the Lease; without, it creates it.
  action("putLease", {
    resourceVersion: text.optional(),
    holder: text,
    transitions: z.number(),
    durationSeconds: z.number(),
  }),
  action("deleteLease", { resourceVersion: text }),
]);
export type Action = z.infer<typeof actionSchema>;

export const outcomeSchema = z.union([
  z.object({ result: z.literal("done") }),
  // A precondition failed, the object was gone, or it already existed. Read the cluster again.
  z.object({ result: z.literal("stale") }),
  // Its deadline passed before it was sent.
  z.object({ result: z.literal("expired") }),
  refusalSchema.extend({ result: z.literal("refused") }),
]);
export type Outcome = z.infer<typeof outcomeSchema>;
