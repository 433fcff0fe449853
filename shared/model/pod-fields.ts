import * as z from "zod";
import { nonEmptyString } from "./fields.ts";
import { objectNameSchema, refinedString } from "./names.ts";

// The parts of a pod that a Plan passes on. The API server has the last word, in a dry run before any cordon.

const text = z.string().optional();
const flag = z.boolean().optional();
const sourceSchema = z.object({ name: objectNameSchema, optional: flag });
const keySchema = z.object({ name: objectNameSchema, key: nonEmptyString, optional: flag });
const profileSchema = z.object({ type: z.enum(["RuntimeDefault", "Localhost", "Unconfined"]), localhostProfile: text });

export const envVarSchema = z.object({
  name: refinedString((name) => /^[ -<>-~]+$/.test(name), 'is not a variable\'s name: use printable ASCII without "="'),
  value: text,
  valueFrom: z
    .object({
      configMapKeyRef: keySchema.optional(),
      fieldRef: z.object({ apiVersion: text, fieldPath: nonEmptyString }).optional(),
      fileKeyRef: z
        .object({ volumeName: nonEmptyString, path: nonEmptyString, key: nonEmptyString, optional: flag })
        .optional(),
      resourceFieldRef: z.object({ containerName: text, resource: nonEmptyString, divisor: text }).optional(),
      secretKeyRef: keySchema.optional(),
    })
    .optional(),
});

export const envFromSchema = z.object({
  prefix: text,
  configMapRef: sourceSchema.optional(),
  secretRef: sourceSchema.optional(),
});

export const securityContextSchema = z.object({
  allowPrivilegeEscalation: flag,
  appArmorProfile: profileSchema.optional(),
  capabilities: z.object({ add: z.array(z.string()).optional(), drop: z.array(z.string()).optional() }).optional(),
  privileged: flag,
  procMount: text,
  readOnlyRootFilesystem: flag,
  runAsGroup: z.int().min(0).optional(),
  runAsNonRoot: flag,
  runAsUser: z.int().min(0).optional(),
  seLinuxOptions: z.object({ level: text, role: text, type: text, user: text }).optional(),
  seccompProfile: profileSchema.optional(),
  windowsOptions: z
    .object({ gmsaCredentialSpec: text, gmsaCredentialSpecName: text, hostProcess: flag, runAsUserName: text })
    .optional(),
});

export const tolerationSchema = z.object({
  key: text,
  operator: text,
  value: text,
  effect: text,
  tolerationSeconds: z.int().optional(),
});
