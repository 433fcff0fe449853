import { readdirSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { ACCESS, writableQueues } from "../../runtime/lambda/access.ts";
import { METRIC_NAMESPACE, METRICS } from "../../runtime/lambda/names.ts";
import { parseSettings } from "../../shared/adapters/aws/settings.ts";
import { MAX_DELAY_MS, MAX_RECEIVES } from "../../shared/adapters/queue.ts";
import { decodeMessage, QUEUE_NAMES, QUEUES } from "../../shared/model/messages.ts";
import { anchorsIn, read } from "../docs/pages.ts";
import { covers } from "../support/confined.ts";
import { useTemplate } from "./template.ts";

const { template, functions, ofType, at, refTo, arnOf, lambda } = useTemplate();
const withAgents = useTemplate({ "fleetroll:agents": true });
const FUNCTIONS = Object.keys(ACCESS);
const ROLES = ["viewer", "operator", "admin"];

describe.each(FUNCTIONS)("the function %s", (name) => {
  const { functions, at, refTo, arnOf, lambda, statementsOf } = withAgents;

  it("runs one bundle on arm64, with a role and an expiring log of its own", () => {
    expect(lambda(name)).toMatchObject({
      Architectures: ["arm64"],
      Runtime: "nodejs24.x",
      Handler: "index.handler",
      Role: arnOf(`${name}/Role`),
      LoggingConfig: { LogGroup: refTo(`${name}/Logs`) },
    });
    expect(lambda(name).VpcConfig).toBeUndefined();
    expect(lambda(name).TracingConfig).toBeUndefined();
    expect(lambda(name).ReservedConcurrentExecutions).toBe(name === "agent" ? 250 : undefined);
    expect(at(`${name}/Logs`).Properties.RetentionInDays).toBe(30);
    expect(readdirSync(functions[name].folder).sort()).toEqual([
      "LICENSE",
      "THIRD-PARTY-NOTICES.txt",
      "index.mjs",
      "traced.mjs",
    ]);
  });

  it("has every setting that it asks for at its start, and hears of no other queue", () => {
    const variables = Object.entries(lambda(name).Environment.Variables);
    const env = Object.fromEntries(
      variables.map(([key, value]) => [key, value.Ref ? `https://x/${value.Ref}` : `${value}`]),
    );
    const queues = QUEUE_NAMES.filter((queue) => queue === name || writableQueues(name).includes(queue));
    const dead = ACCESS[name].deadLetters ? QUEUE_NAMES : [];
    const urls = (names, which) =>
      Object.fromEntries(names.map((each) => [each, `https://x/${at(`${each}-queue/${which}`).id}`]));
    const settings = parseSettings(env, { queues, deadLetters: dead.length > 0 });
    expect(settings.FLEETROLL_REFRESH_SECONDS).toBe(12 * 3600);
    expect(settings.queues).toEqual(urls(queues, "Live"));
    expect(settings.deadLetterQueues).toEqual(urls(dead, "Dead"));
  });

  it("has no wildcard, and no use of the table or the key without a condition", () => {
    expect(at(`${name}/Role`).Properties.ManagedPolicyArns).toBeUndefined();
    for (const { Action, Resource, Condition } of statementsOf(`${name}/Role`)) {
      expect(JSON.stringify([Action, Resource])).not.toContain("*");
      const onIndex = JSON.stringify(Resource).includes("/index/due");
      const onItems = Action.some((action) => /^(kms:|dynamodb:(.*Item|Query|Scan))/.test(action));
      if (onItems && !onIndex) expect(Condition).toBeDefined();
    }
  });
});

describe.each(QUEUE_NAMES)("the queue %s", (name) => {
  it("feeds its function, and sets aside what keeps failing", () => {
    const { Properties } = at(`${name}-queue/Live`);
    expect(Properties.VisibilityTimeout).toBeGreaterThanOrEqual(6 * lambda(name).Timeout);
    expect(Properties.RedrivePolicy).toEqual({
      deadLetterTargetArn: arnOf(`${name}-queue/Dead`),
      maxReceiveCount: MAX_RECEIVES,
    });
    const sources = ofType("Lambda::EventSourceMapping").map((source) => source.Properties);
    expect(sources.filter(({ FunctionName }) => FunctionName.Ref === functions[name].logicalId)).toMatchObject([
      {
        EventSourceArn: arnOf(`${name}-queue/Live`),
        FunctionResponseTypes: ["ReportBatchItemFailures"],
        ...(!["analyse-rollout", "finish-apply"].includes(name) && {
          ScalingConfig: { MaximumConcurrency: expect.any(Number) },
        }),
      },
    ]);
    expect(lambda(name).RecursiveLoop).toBe(QUEUES.includes(name) ? "Allow" : "Terminate");
  });
});

describe("the policies", () => {
  const { arnOf, statementsOf, allowing } = withAgents;
  const who = (action, operator, key, value) =>
    FUNCTIONS.filter((name) =>
      allowing(name, action).some(({ Condition }) => covers(Condition?.[operator][key] ?? [], value)),
    );
  const inPartition = (action, partition) => who(action, "ForAllValues:StringLike", "dynamodb:LeadingKeys", partition);
  const ofKind = (action, kind) => who(action, "StringEquals", "kms:EncryptionContext:fleetroll:kind", kind);

  it.each(["UpdateItem", "DeleteItem"])(
    "allow %s on Plans and Secrets only to the admin, and to what finishes its applies",
    (action) => {
      expect(inPartition(`dynamodb:${action}`, "plans")).toEqual(["finish-apply", "api-admin"]);
      expect(inPartition(`dynamodb:${action}`, "secrets")).toEqual(["finish-apply", "api-admin"]);
      expect(inPartition(`dynamodb:${action}`, "clusters")).toEqual([
        "plan-cluster",
        "step-cluster",
        "observe-cluster",
        "finish-apply",
        "api-operator",
        "api-admin",
      ]);
      expect(inPartition(`dynamodb:${action}`, "plans#run")).toEqual(["finish-apply", "api-admin"]);
      expect(inPartition(`dynamodb:${action}`, "applies")).toEqual(["finish-apply", "api-admin"]);
      expect(inPartition(`dynamodb:${action}`, "*")).toEqual([]);
    },
  );

  it("let only those decrypt a kind of secret that use it, and only the admin encrypt those", () => {
    expect(ofKind("kms:Decrypt", "credential")).toEqual([
      "plan-cluster",
      "step-cluster",
      "observe-cluster",
      "prepare-table",
      "api-admin",
    ]);
    expect(ofKind("kms:Decrypt", "secret")).toEqual([
      "step-cluster",
      "notify",
      "finish-apply",
      "prepare-table",
      "api-admin",
    ]);
    expect(ofKind("kms:Decrypt", "call")).toEqual(["agent"]);
    const encrypting = ["credential", "secret", "call", "apply"].map((kind) => ofKind("kms:GenerateDataKey", kind));
    expect(encrypting).toEqual([
      ["api-admin"],
      ["finish-apply", "api-admin"],
      ["plan-cluster", "step-cluster", "api-admin"],
      ["api-admin"],
    ]);
    expect(["source-url", "check-url", "webhook-url"].map((kind) => ofKind("kms:Decrypt", kind))).toEqual([
      ["resolve-channel", "plan-cluster", "step-cluster", "prepare-table", "api-operator", "api-admin"],
      ["step-cluster", "prepare-table", "api-admin"],
      ["notify", "prepare-table", "api-admin"],
    ]);
    for (const kind of ["source-url", "check-url", "webhook-url"])
      expect(ofKind("kms:GenerateDataKey", kind)).toEqual(["api-admin"]);
  });

  it("let the sweep remove a revision, but not forge one", () => {
    expect(inPartition("dynamodb:DeleteItem", "revisions")).toContain("sweep");
    expect(inPartition("dynamodb:UpdateItem", "revisions")).not.toContain("sweep");
  });

  it("let the viewer change nothing", () => {
    const actions = statementsOf("api-viewer/Role").flatMap(({ Action }) => Action);
    expect(actions.filter((action) => !action.startsWith("logs:")).sort()).toEqual([
      ...["dynamodb:ConditionCheckItem", "dynamodb:DescribeTable", "dynamodb:GetItem", "dynamodb:Query"],
      ...["sqs:ChangeMessageVisibility", "sqs:ReceiveMessage"],
    ]);
    expect(allowing("api-viewer", "sqs:ReceiveMessage").flatMap(({ Resource }) => Resource)).toEqual(
      QUEUE_NAMES.map((name) => arnOf(`${name}-queue/Dead`)),
    );
  });

  it("let the public queue's function do nothing but ask for a cluster to be read", () => {
    const actions = statementsOf("cluster-events/Role").flatMap(({ Action }) => Action);
    expect(actions.filter((action) => !/^(logs|sqs):/.test(action))).toEqual([]);
    expect(allowing("cluster-events", "sqs:SendMessage")).toMatchObject([
      { Resource: [arnOf("observe-cluster-queue/Live")] },
    ]);
  });

  it("let the agents' function, which is open to all, write only what concerns agents", () => {
    const partitions = allowing("agent", "dynamodb:UpdateItem").map(({ Condition }) => Object.values(Condition));
    expect(partitions).toEqual([[{ "dynamodb:LeadingKeys": ["agents", "agent#*"] }]]);
  });

  it("let nobody scan, and the sweep alone read the index", () => {
    expect(FUNCTIONS.flatMap((name) => allowing(name, "dynamodb:Scan"))).toEqual([]);
    const readsIndex = (name) => JSON.stringify(allowing(name, "dynamodb:Query")).includes("/index/due");
    expect(FUNCTIONS.filter(readsIndex)).toEqual(["sweep"]);
  });
});

describe("the alarms", () => {
  const alarms = ofType("CloudWatch::Alarm").map(({ Properties }) => Properties);

  it("each name a heading of the runbook, which has no entry besides", () => {
    const named = alarms.map(
      ({ AlarmDescription }) => /docs\/guides\/runbook\.md#([\w-]+)/.exec(AlarmDescription)?.[1],
    );
    expect(new Set(named)).toEqual(new Set(anchorsIn(read("docs/guides/runbook.md")).slice(1)));
  });

  it("go to a topic on which CloudWatch may publish", () => {
    for (const { AlarmActions } of alarms) expect(AlarmActions).toEqual([refTo("Alarms")]);
    expect(at("Alarms").Properties?.KmsMasterKeyId).toBeUndefined();
    expect(at("Alarms/Policy").Properties.PolicyDocument.Statement).toContainEqual(
      expect.objectContaining({
        Effect: "Allow",
        Action: "sns:Publish",
        Principal: { Service: "cloudwatch.amazonaws.com" },
      }),
    );
  });

  it.each([
    ["dead-letters", METRICS.deadLetters],
    ["overdue", METRICS.overdue],
    ["rollout-failed", METRICS.rolloutsFailed],
    ["runaway", METRICS.runaways],
    ["spinning", METRICS.spins],
  ])("%s watches what the functions count", (path, MetricName) => {
    const [ComparisonOperator, TreatMissingData] = ["GreaterThanOrEqualToThreshold", "notBreaching"];
    expect(at(path).Properties).toMatchObject({
      ...{ Namespace: METRIC_NAMESPACE, MetricName, ComparisonOperator, TreatMissingData, Threshold: 1 },
      Dimensions: [{ Name: "service", Value: lambda("sweep").Environment.Variables.FLEETROLL_NAME }],
    });
  });

  const onQueue = (name) => [
    { Name: "QueueName", Value: { "Fn::GetAtt": [at(`${name}-queue/Live`).id, "QueueName"] } },
  ];

  it("notice that no sweep ends, even if nothing runs at all", () => {
    expect(at("sweep-stopped").Properties).toMatchObject({
      ...{ MetricName: "NumberOfMessagesDeleted", Dimensions: onQueue("sweep"), Statistic: "Sum" },
      ...{ ComparisonOperator: "LessThanThreshold", Threshold: 1, TreatMissingData: "breaching" },
    });
  });

  it.each(["plan-cluster", "cluster-events"])(
    "notice a message for %s that is older than any delay explains",
    (name) => {
      const old = at(`${name}-old-message`).Properties;
      expect(old).toMatchObject({ Dimensions: onQueue(name), MetricName: "ApproximateAgeOfOldestMessage" });
      expect(old.Threshold).toBeGreaterThan(
        MAX_DELAY_MS / 1000 + at(`${name}-queue/Live`).Properties.VisibilityTimeout,
      );
    },
  );

  it.each([
    ["errors", "Url5xxCount"],
    ["throttles", "Throttles"],
  ])("notice %s at every URL", (kind, MetricName) => {
    const watched = ["api", "agent"].flatMap((id) => withAgents.at(`${id}-${kind}`).Properties.Metrics);
    expect(watched.flatMap(({ MetricStat }) => MetricStat ?? [])).toMatchObject(
      [...ROLES.map((role) => `api-${role}`), "agent"].map((name) => ({
        Stat: "Sum",
        Metric: { Namespace: "AWS/Lambda", MetricName, Dimensions: [{ Value: withAgents.refTo(`${name}/Function`) }] },
      })),
    );
  });

  it("notice conflicts that last, and events that are held up, long before the stream drops them", () => {
    expect(at("conflicts").Properties).toMatchObject({
      ...{ Namespace: "AWS/DynamoDB", MetricName: "TransactionConflict", Statistic: "Sum", EvaluationPeriods: 3 },
      Dimensions: [{ Name: "TableName", Value: refTo("Table") }],
    });
    expect(at("events-delayed").Properties).toMatchObject({
      ...{ MetricName: "IteratorAge", Statistic: "Maximum", Threshold: 30 * 60_000 },
      Dimensions: [{ Name: "FunctionName", Value: refTo("publish-events/Function") }],
    });
  });

  it("read as many metrics as the manual says are billed", () => {
    const metrics = alarms.flatMap(({ Metrics }) => Metrics?.filter(({ MetricStat }) => MetricStat) ?? [{}]);
    expect(/alarms\sread\s(\d+)\smetrics/.exec(read("docs/reference/aws.md"))?.[1]).toBe(String(metrics.length));
    expect(ofType("CloudWatch::Dashboard")).toHaveLength(1);
  });
});

it("keeps the table and the key when the stack goes, under ids that must never change", () => {
  const kept = { DeletionPolicy: "Retain", UpdateReplacePolicy: "Retain" };
  expect(at("Table")).toMatchObject({
    ...kept,
    id: "PipelineTable0C1A5F45",
    Properties: {
      BillingMode: "PAY_PER_REQUEST",
      DeletionProtectionEnabled: true,
      PointInTimeRecoverySpecification: { PointInTimeRecoveryEnabled: true },
      GlobalSecondaryIndexes: [{ IndexName: "due", Projection: { ProjectionType: "KEYS_ONLY" } }],
    },
  });
  expect(at("Key")).toMatchObject({ ...kept, id: "PipelineKeyF48EE773", Properties: { EnableKeyRotation: true } });
});

describe("the agents' URL", () => {
  const { template, at } = withAgents;

  it("outlives the stack with all that it needs, under ids that must never change", () => {
    const own = Object.entries(template.Resources).filter(([, { Metadata }]) =>
      Metadata["aws:cdk:path"].includes("/agent/"),
    );
    expect(own.map(([id]) => id).sort()).toEqual([
      "PipelineagentFunction582F7F2B",
      "PipelineagentFunctionFunctionUrlC7582DCE",
      "PipelineagentFunctioninvokefunction0A5D7834",
      "PipelineagentFunctioninvokefunctionurl8B920158",
      "PipelineagentLogs7F16A250",
      "PipelineagentRole59598D84",
      "PipelineagentRoleDefaultPolicy4FA88359",
    ]);
    for (const [, resource] of own)
      expect(resource).toMatchObject({ DeletionPolicy: "Retain", UpdateReplacePolicy: "Retain" });
    expect(at("agent/Function/FunctionUrl").Properties.AuthType).toBe("NONE");
  });

  const unreserved = useTemplate({ "fleetroll:agents": "true", "fleetroll:agentConcurrency": "none" });
  it("can do without a reservation, and then nothing has one", () => {
    expect(unreserved.template.Outputs.AgentUrl).toBeDefined();
    expect(JSON.stringify(unreserved.template)).not.toContain("ReservedConcurrentExecutions");
  });
});

describe("the check of the settings", () => {
  const [[check], [other]] = [ofType, withAgents.ofType].map((of) => of("CloudFormation::CustomResource"));

  it("comes before any other function or role changes", () => {
    const held = ["Lambda::Function", "IAM::Policy"]
      .flatMap(ofType)
      .filter(({ path }) => !path.startsWith("prepare-table/"));
    expect(held).toHaveLength(2 * (Object.keys(functions).length - 1));
    for (const { DependsOn } of held) expect(DependsOn).toContain(check.id);
    expect(check.Properties).toMatchObject({
      ServiceToken: arnOf("prepare-table/Function"),
      KeyArn: arnOf("Key"),
      Agents: "unset",
    });
  });

  it("is a new resource for new settings, so that a rollback is not checked", () => {
    expect(other.id).not.toBe(check.id);
  });

  it("cannot change a table of the stack's own", () => {
    expect(JSON.stringify(template)).not.toContain("dynamodb:UpdateTable");
  });
});

it("has CloudFormation name a region without function URLs, since the template is for any", () => {
  expect(Object.values(template.Rules).flatMap(({ Assertions }) => Assertions)).toContainEqual({
    Assert: { "Fn::Not": [{ "Fn::Equals": [{ Ref: "AWS::Region" }, "eu-south-2"] }] },
    AssertDescription: expect.stringContaining("no function URLs in eu-south-2"),
  });
});

it("takes cluster events of its own account from the default bus, and never its own events", () => {
  const { EventPattern, EventBusName, Targets } = at("ClusterEvents").Properties;
  expect(EventPattern).toEqual({
    account: [{ Ref: "AWS::AccountId" }],
    source: [{ "anything-but": ["fleetroll"] }],
    "detail-type": ["cluster-changed"],
  });
  expect([EventBusName, Targets]).toEqual([undefined, [{ Id: "Target0", Arn: arnOf("cluster-events-queue/Live") }]]);
  expect(ofType("Events::EventBusPolicy")).toEqual([]);
});

it("sends the sweep a message that it can read, every minute", () => {
  const { ScheduleExpression, Targets } = at("SweepTimer").Properties;
  expect(ScheduleExpression).toBe("rate(1 minute)");
  expect(Targets).toMatchObject([{ Arn: arnOf("sweep-queue/Live") }]);
  expect(decodeMessage(Targets[0].Input)).toEqual({ type: "sweep" });
});

it("puts each role's API behind IAM, and opens it to nobody", () => {
  expect(ofType("Lambda::Url").map(({ Properties }) => Properties)).toEqual(
    ROLES.map((role) => ({ AuthType: "AWS_IAM", TargetFunctionArn: arnOf(`api-${role}/Function`) })),
  );
  expect(ofType("Lambda::Permission").map(({ Properties }) => Properties)).toMatchObject([
    {
      Principal: "events.amazonaws.com",
      SourceArn: arnOf("MigrationTimer"),
      FunctionName: arnOf("api-admin/Function"),
    },
  ]);
  for (const role of ROLES) {
    expect(lambda(`api-${role}`).Environment.Variables.FLEETROLL_ROLE).toBe(role);
    expect(template.Outputs[`${role[0].toUpperCase()}${role.slice(1)}Url`].Value).toEqual({
      "Fn::GetAtt": [at(`api-${role}/Function/FunctionUrl`).id, "FunctionUrl"],
    });
  }
});
