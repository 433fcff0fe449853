import { type App, CfnOutput, Fn, Stack } from "aws-cdk-lib";
import { Table } from "aws-cdk-lib/aws-dynamodb";
import { SecurityGroup, Subnet, Vpc } from "aws-cdk-lib/aws-ec2";
import { Key } from "aws-cdk-lib/aws-kms";
import { EmailSubscription } from "aws-cdk-lib/aws-sns-subscriptions";
import * as z from "zod";
import { UserError } from "../shared/errors.ts";
import { Fleetroll } from "./fleetroll.ts";
import type { FleetrollProps } from "./props.ts";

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

type StackSettings = z.infer<typeof settingsSchema>;
export const SETTING_NAMES: string[] = Object.keys(settingsSchema.shape).map((name) => PREFIX + name);

function parseStackSettings(context: Record<string, unknown>): StackSettings {
  const given = Object.keys(context).filter((name) => name.startsWith(PREFIX));
  const unknown = given.find((name) => !SETTING_NAMES.includes(name));
  if (unknown) throw new UserError(`There is no setting ${unknown}. There are: ${SETTING_NAMES.join(", ")}.`);

  const result = settingsSchema.safeParse(
    Object.fromEntries(given.map((name) => [name.slice(PREFIX.length), context[name]])),
  );
  if (!result.success) {
    const problems = result.error.issues.map(({ path, message }) => `${PREFIX}${String(path[0])} ${message}`);
    throw new UserError(`${[...new Set(problems)].join("; ")}.`);
  }
  const { vpcId, subnetIds, securityGroupIds } = result.data;
  if ((vpcId || subnetIds || securityGroupIds) && !(vpcId && subnetIds)) {
    throw new UserError(`To run in a VPC, set both ${PREFIX}vpcId and ${PREFIX}subnetIds.`);
  }
  return result.data;
}

/** Nothing is looked up, so that synthesis needs no credentials. */
function propsOf(stack: Stack, settings: StackSettings): FleetrollProps {
  const { keyArn, tableName, vpcId, subnetIds, securityGroupIds } = settings;
  const availabilityZones = [Fn.select(0, Fn.getAzs())];
  return {
    key: keyArn ? Key.fromKeyArn(stack, "Key", keyArn) : undefined,
    table: tableName ? Table.fromTableName(stack, "Table", tableName) : undefined,
    vpc: vpcId ? Vpc.fromVpcAttributes(stack, "Vpc", { vpcId, availabilityZones }) : undefined,
    vpcSubnets: subnetIds && { subnets: [...new Set(subnetIds)].map((id) => Subnet.fromSubnetId(stack, id, id)) },
    securityGroups:
      securityGroupIds && [...new Set(securityGroupIds)].map((id) => SecurityGroup.fromSecurityGroupId(stack, id, id)),
    maxConcurrency: settings.maxConcurrency,
    agents: settings.agents,
    agentConcurrency: settings.agentConcurrency,
    retentionDays: settings.retentionDays,
    logRetention: settings.logRetentionDays,
  };
}

/** The stack that `npx cdk deploy` deploys, as the app's context describes it. */
export function createStack(app: App): Stack {
  const settings = parseStackSettings(app.node.getAllContext());
  const stack = new Stack(app, "Fleetroll", {
    stackName: settings.stackName,
    description: "fleetroll, which upgrades the nodes of Kubernetes clusters",
  });
  const pipeline = new Fleetroll(stack, "Pipeline", propsOf(stack, settings));
  if (settings.alarmEmail) pipeline.alarmTopic.addSubscription(new EmailSubscription(settings.alarmEmail));

  const outputs = {
    ViewerUrl: pipeline.viewerUrl,
    OperatorUrl: pipeline.operatorUrl,
    AdminUrl: pipeline.adminUrl,
    ...(pipeline.agentUrl && { AgentUrl: pipeline.agentUrl }),
    EventsQueueUrl: pipeline.eventsQueue.queueUrl,
    TableName: pipeline.table.tableName,
    KeyArn: pipeline.key.keyArn,
    AlarmTopicArn: pipeline.alarmTopic.topicArn,
  };
  for (const [name, value] of Object.entries(outputs)) new CfnOutput(stack, name, { value });
  return stack;
}
