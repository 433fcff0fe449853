import * as z from "zod";
import { selectorSchema } from "./selector.ts";

// The parts of a cluster's own objects that say what its admission webhooks see, and which pods serve them.

const texts = z.array(z.string()).default([]);
const placeSchema = z.object({ namespace: z.string(), name: z.string() });
const labelsSchema = z.record(z.string(), z.string());

const webhookSchema = z.object({
  name: z.string(),
  failurePolicy: z.string().default("Fail"),
  clientConfig: z.object({ service: placeSchema.optional() }),
  rules: z
    .array(z.object({ operations: texts, apiGroups: texts, resources: texts, scope: z.string().default("*") }))
    .default([]),
  namespaceSelector: selectorSchema.catch({}),
  objectSelector: selectorSchema.catch({}),
});
export type Webhook = z.infer<typeof webhookSchema>;

/** Validating or mutating. */
export const webhookConfigurationSchema = z.object({
  kind: z.string(),
  metadata: z.object({ name: z.string() }),
  webhooks: z.array(webhookSchema),
});

/** Only a Service with a selector, since an empty one selects no pod. */
export const serviceSchema = z.object({
  metadata: placeSchema,
  spec: z.object({ selector: labelsSchema.refine((selector) => Object.keys(selector).length > 0) }),
});

export const namespaceSchema = z.object({ metadata: z.object({ name: z.string(), labels: labelsSchema.default({}) }) });
