import * as z from "zod";
import type { SecretContent } from "./actions.ts";
import { optional } from "./fields.ts";
import { labelledShape, namespaceSchema, withoutServerFields } from "./metadata.ts";
import { objectNameSchema } from "./names.ts";

/** Stands for a value in output. It is not base64, so a printed Secret cannot be applied over the real one. */
export const HIDDEN = "(hidden)";
const WAS_HIDDEN = "was hidden when fleetroll printed this; use the file that has the real value";

export function isSecretKey(key: string): boolean {
  return /^[-._A-Za-z0-9]{1,253}$/.test(key) && key !== "." && !key.startsWith("..");
}

// No message here repeats its input: in a mistyped Secret, even a key may be a value.
const keySchema = z
  .string()
  .refine(isSecretKey, 'has a key that is not valid: use only letters, digits, "-", "_" and "."');

function isBase64(text: string): boolean {
  const joined = text.replaceAll(/[\r\n]/g, "");
  return joined.length % 4 === 0 && /^[A-Za-z0-9+/]*={0,2}$/.test(joined);
}

const base64Schema = z.string().refine(isBase64, {
  error: ({ input }) => (input === HIDDEN ? WAS_HIDDEN : "is not base64; encode it, or move it to stringData"),
});

export const secretSchema = z.preprocess(
  withoutServerFields,
  z.object({
    apiVersion: z.literal("v1"),
    kind: z.literal("Secret"),
    metadata: z.object({ name: objectNameSchema, namespace: namespaceSchema, ...labelledShape }),
    type: optional(z.string(), "As in Kubernetes.", "Opaque"),
    immutable: optional(z.boolean(), "As in Kubernetes."),
    data: optional(z.record(keySchema, base64Schema), "Values in base64."),
    stringData: optional(z.record(keySchema, z.string()), "Values as text. They win over `data`."),
  }),
);

export type Secret = z.output<typeof secretSchema>;

/** As the API server would store it, with the keys sorted. `stringData` wins over `data`. */
export function secretContent(secret: Secret): SecretContent {
  const bytes = new Map<string, Buffer>();
  for (const [key, value] of Object.entries(secret.data ?? {})) bytes.set(key, Buffer.from(value, "base64"));
  for (const [key, value] of Object.entries(secret.stringData ?? {})) bytes.set(key, Buffer.from(value));
  const sorted = [...bytes].sort(([a], [b]) => (a < b ? -1 : 1));
  return {
    type: secret.type || "Opaque",
    data: Object.fromEntries(sorted.map(([key, value]) => [key, value.toString("base64")])),
    ...(secret.immutable !== undefined && { immutable: secret.immutable }),
  };
}
