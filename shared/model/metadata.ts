import * as z from "zod";
import { isObject } from "./bounded.ts";
import { closedObject } from "./fields.ts";
import { dnsLabelSchema, isLabelKey, labelsSchema, refinedString, shortNameSchema } from "./names.ts";

export const DEFAULT_NAMESPACE = "system-upgrade";
export const OWN_API_VERSION = "fleetroll/v1";

const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";
export const SERVER_METADATA = new Set([
  "creationTimestamp",
  "deletionGracePeriodSeconds",
  "deletionTimestamp",
  "finalizers",
  "generateName",
  "generation",
  "managedFields",
  "ownerReferences",
  "resourceVersion",
  "selfLink",
  "uid",
]);

export function isServerField([first, second, ...deeper]: readonly (string | number)[]): boolean {
  return first === "status" || (first === "metadata" && deeper.length === 0 && SERVER_METADATA.has(String(second)));
}

/** Drops what `kubectl get` adds to a resource. The last-applied annotation of a Secret repeats its values. */
export function withoutServerFields(resource: unknown): unknown {
  if (!isObject(resource)) return resource;
  const { status: _status, ...rest } = resource;
  if (!isObject(rest.metadata)) return rest;
  const metadata = Object.fromEntries(Object.entries(rest.metadata).filter(([key]) => !SERVER_METADATA.has(key)));
  if (isObject(metadata.annotations) && LAST_APPLIED in metadata.annotations) {
    const { [LAST_APPLIED]: _applied, ...annotations } = metadata.annotations;
    if (Object.keys(annotations).length > 0) metadata.annotations = annotations;
    else delete metadata.annotations;
  }
  return { ...rest, metadata };
}

const annotationKeySchema = refinedString(
  (key) => isLabelKey(key.toLowerCase()),
  "is not a valid annotation key: write one like example.com/owner",
);

export const labelledShape = {
  labels: labelsSchema.optional(),
  annotations: z.record(annotationKeySchema, z.string()).optional(),
};

export const namespaceSchema = z
  .string()
  .transform((text) => text || DEFAULT_NAMESPACE)
  .pipe(dnsLabelSchema)
  .default(DEFAULT_NAMESPACE);

/** fleetroll's own kinds are in no namespace. One is allowed because kustomize puts it on everything. */
export const ownMetadataSchema = closedObject({
  name: shortNameSchema,
  namespace: dnsLabelSchema.optional(),
  ...labelledShape,
});
