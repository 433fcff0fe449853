import * as z from "zod";
import { NODE_LABEL } from "../../model/labels.ts";

// A view is the part of a Kubernetes object that the engine needs. The schemas in this folder parse objects into views.

/** Kubernetes omits empty fields, or writes null for them. */
export function orElse<T, F>(schema: z.ZodType<T>, fallback: F): z.ZodType<T | F> {
  return schema.nullish().transform((value) => value ?? fallback);
}

export const text = orElse(z.string(), "");
export const textMap = z
  .record(z.string(), z.string())
  .nullish()
  .transform((map) => map ?? {});
/** Epoch milliseconds. */
export const instant = orElse(z.string().transform(Date.parse), undefined);

export function listOf<T>(item: z.ZodType<T>): z.ZodType<T[]> {
  return z
    .array(item)
    .nullish()
    .transform((items) => items ?? []);
}

/** A nested object. If it is missing, it parses like an empty one. */
export function section<Shape extends z.ZodRawShape>(shape: Shape): z.ZodType<z.output<z.ZodObject<Shape>>> {
  return z.preprocess((value) => value ?? {}, z.object(shape));
}

export const metadataSchema = z.object({
  name: z.string(),
  namespace: text,
  uid: text,
  resourceVersion: text,
  labels: textMap,
  annotations: textMap,
  creationTimestamp: instant,
  deletionTimestamp: instant,
  ownerReferences: listOf(z.object({ apiVersion: text, kind: text, name: text, controller: z.boolean().nullish() })),
});

export const anyObjectSchema = z.object({ metadata: metadataSchema });
export const conditionsSchema = listOf(
  z.object({ type: text, status: text, reason: text, message: text, lastTransitionTime: instant }),
);

export interface Tracked<View> {
  /** The name, after the namespace if there is one. */
  key: string;
  uid: string;
  resourceVersion: string;
  /** The label value of the node that a Job or its pod is for. */
  nodeLabel: string | undefined;
  view: View;
}

export function keyOf({ namespace, name }: { namespace?: string; name: string }): string {
  return namespace ? `${namespace}/${name}` : name;
}

export function track<View>(metadata: z.output<typeof metadataSchema>, view: View): Tracked<View> {
  const { uid, resourceVersion, labels } = metadata;
  return { key: keyOf(metadata), uid, resourceVersion, nodeLabel: labels[NODE_LABEL], view };
}

export function sortedViews<View>(objects: Tracked<View>[]): View[] {
  return objects.toSorted((a, b) => (a.key < b.key ? -1 : 1)).map((object) => object.view);
}

export function viewsByKey<View>(objects: Tracked<View>[] | undefined): Map<string, View> | undefined {
  return objects && new Map(objects.map(({ key, view }) => [key, view]));
}

export const secretSchema = z.object({
  metadata: metadataSchema,
  type: orElse(z.string(), "Opaque"),
  immutable: orElse(z.boolean(), undefined),
  data: textMap,
});
