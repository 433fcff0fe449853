import * as z from "zod";
import { UserError } from "../shared/errors.ts";

const PREFIX = "fleetroll:";

// A value from `cdk.json` may be any JSON. One from `--context` is always text.

function text(pattern: RegExp, what: string): z.ZodString {
  return z.string(`must be ${what}`).regex(pattern, `must be ${what}`);
}

function list(item: z.ZodString): z.ZodType<string[]> {
  const split = (value: unknown): unknown => (typeof value === "string" ? value.split(/\s*,\s*/) : value);
  return z.preprocess(split, z.array(item, "must be a list").min(1, "is empty"));
}

const number = z.union(
  [z.number(), z.string().regex(/^\d+$/, "must be a number").transform(Number)],
  "must be a number",
);

const settingsSchema = z
  .object({
    stackName: text(/^[A-Za-z][A-Za-z0-9-]{0,127}$/, "a letter, then letters, digits and hyphens"),
    keyArn: text(/^arn:[\w-]+:kms:[\w-]+:\d{12}:key\/[\w-]+$/, "the ARN of a KMS key, not of an alias"),
    tableName: text(/^[\w.-]{3,255}$/, "the name of a DynamoDB table"),
    vpcId: text(/^vpc-[0-9a-f]+$/, "the id of a VPC"),
    subnetIds: list(text(/^subnet-[0-9a-f]+$/, "the ids of subnets")),
    securityGroupIds: list(text(/^sg-[0-9a-f]+$/, "the ids of security groups")),
    maxConcurrency: z.record(z.string(), number, 'must be set in cdk.json, as in {"step-cluster": 100}'),
    agents: z.union([z.boolean(), z.stringbool({ truthy: ["true"], falsy: ["false"] })], "must be true or false"),
    agentConcurrency: number,
    retentionDays: number,
    logRetentionDays: number,
    alarmEmail: z.email("must be an email address"),
  })
  .partial();

export type StackSettings = z.infer<typeof settingsSchema>;
export const SETTING_NAMES: string[] = Object.keys(settingsSchema.shape).map((name) => PREFIX + name);

/** The `fleetroll:` values of an app's context. */
export function parseStackSettings(context: Record<string, unknown>): StackSettings {
  const given = Object.keys(context).filter((name) => name.startsWith(PREFIX));
  const unknown = given.find((name) => !SETTING_NAMES.includes(name));
  if (unknown) throw new UserError(`There is no setting ${unknown}. There are: ${SETTING_NAMES.join(", ")}.`);

  const result = settingsSchema.safeParse(
    Object.fromEntries(given.map((name) => [name.slice(PREFIX.length), context[name]])),
  );
  if (!result.success) {
    const faults = result.error.issues.map(({ path, message }) => `${PREFIX}${String(path[0])} ${message}`);
    throw new UserError(`${[...new Set(faults)].join("; ")}.`);
  }
  const { vpcId, subnetIds, securityGroupIds } = result.data;
  if ((vpcId || subnetIds || securityGroupIds) && !(vpcId && subnetIds)) {
    throw new UserError(`To run in a VPC, set both ${PREFIX}vpcId and ${PREFIX}subnetIds.`);
  }
  return result.data;
}
