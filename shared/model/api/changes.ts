import * as z from "zod";
import { dnsLabelSchema, objectNameSchema } from "../names.ts";
import type { Resource } from "../resource.ts";

// What `diff`, `apply` and `delete -f` say of each resource.

export const resourceIdSchema = z.strictObject({
  kind: z.enum(["Calendar", "Cluster", "Plan", "Secret", "Upgrade"]),
  name: objectNameSchema,
  /** Only Secrets are told apart by theirs. */
  namespace: dnsLabelSchema.optional(),
});
export type ResourceId = z.infer<typeof resourceIdSchema>;

export function idOf({ kind, metadata: { name, namespace } }: Resource): ResourceId {
  return kind === "Secret" ? { kind, name, namespace } : { kind, name };
}

/** Such as `Plan server` or `Secret system-upgrade/registry`. No two resources have the same. */
export function titleOf({ kind, name, namespace }: { kind: string; name: string; namespace?: string }): string {
  return `${kind} ${namespace === undefined ? "" : `${namespace}/`}${name}`;
}

const texts = z.array(z.string());
const idShape = { kind: z.string(), name: z.string(), namespace: z.string().optional() };

/** `from` is absent for a field that is added, and `to` for one that is removed. A list counts as one field. */
const fieldChangeSchema = z.object({ path: z.string(), from: z.unknown().optional(), to: z.unknown().optional() });
export type FieldChange = z.infer<typeof fieldChangeSchema>;

export const diffItemSchema = z.object({
  ...idShape,
  action: z.enum(["create", "change", "delete"]),
  fields: z.array(fieldChangeSchema),
  effects: texts,
  /** How many of the effects, from the first, lift a safeguard or let nodes start. Absent if none does. */
  freeing: z.number().optional(),
});
export type DiffItem = z.infer<typeof diffItemSchema>;

/** Secret fields that the caller's role may not compare. They count as unchanged. */
export const notComparedSchema = z.object({ ...idShape, paths: texts });
export type NotCompared = z.infer<typeof notComparedSchema>;

export const appliedItemSchema = z.object({
  ...idShape,
  result: z.enum(["created", "changed", "unchanged", "deleted"]),
  /** What has changed. An entry of a list goes by its name, as in `spec.freezes[holidays].to`. */
  fields: texts.optional(),
});
export type AppliedItem = z.infer<typeof appliedItemSchema>;
