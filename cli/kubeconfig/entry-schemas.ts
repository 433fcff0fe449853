import { z } from "zod";

/** As in Kubernetes, null and the empty string both mean that a field is not set. */
function optional<T>(schema: z.ZodType<T>): z.ZodType<T | undefined> {
  return z.preprocess((value) => (value === null || value === "" ? undefined : value), schema.optional()).optional();
}

const text = optional(z.string());
const flag = optional(z.stringbool({ error: "must be true or false" }));

export const contextSchema = z.object({ cluster: z.string(), user: text });

export const clusterSchema = z.object({
  server: z.string(),
  "certificate-authority": text,
  "certificate-authority-data": text,
  "tls-server-name": text,
  "insecure-skip-tls-verify": flag,
  "proxy-url": text,
  extensions: optional(z.array(z.object({ name: text, extension: z.unknown().optional() }))),
});

export const userSchema = z.object({
  "client-certificate": text,
  "client-certificate-data": text,
  "client-key": text,
  "client-key-data": text,
  token: text,
  tokenFile: text,
  "token-file": text,
  username: text,
  password: text,
  as: text,
  "as-uid": text,
  "as-groups": optional(z.array(z.string())),
  "as-user-extra": optional(z.record(z.string(), z.array(z.string()))),
  exec: optional(
    z.object({
      apiVersion: z.string().min(1),
      command: z.string().min(1),
      args: optional(z.array(z.string())),
      env: optional(z.array(z.object({ name: z.string(), value: text }))),
      installHint: text,
      provideClusterInfo: flag,
    }),
  ),
  "auth-provider": optional(z.object({ name: z.string(), config: optional(z.record(z.string(), text)) })),
});

export type ClusterFields = z.output<typeof clusterSchema>;
export type UserFields = z.output<typeof userSchema>;
