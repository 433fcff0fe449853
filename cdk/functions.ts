import { fileURLToPath } from "node:url";
import { Duration, RemovalPolicy, Tokenization, Validations } from "aws-cdk-lib";
import { Rule, RuleTargetInput, Schedule } from "aws-cdk-lib/aws-events";
import { LambdaFunction as LambdaTarget, SqsQueue } from "aws-cdk-lib/aws-events-targets";
import { Role, ServicePrincipal } from "aws-cdk-lib/aws-iam";
import {
  Architecture,
  Code,
  type FunctionUrl,
  FunctionUrlAuthType,
  type IFunction,
  Function as LambdaFunction,
  RecursiveLoop,
  Runtime,
  Tracing,
} from "aws-cdk-lib/aws-lambda";
import { SqsEventSource } from "aws-cdk-lib/aws-lambda-event-sources";
import { LogGroup, RetentionDays } from "aws-cdk-lib/aws-logs";
import { Construct } from "constructs";
import type { HandlerName } from "../functions/pipeline.ts";
import { ACCESS, queuesOf } from "../runtime/lambda/access.ts";
import { type FunctionName, MIGRATE_EVENT } from "../runtime/lambda/names.ts";
import { deadLetterVariable, queueVariable } from "../shared/adapters/aws/settings.ts";
import { DEFAULT_REFRESH_MS } from "../shared/engine/cluster/refresh.ts";
import { EVENTS_QUEUE, encodeMessage, QUEUE_NAMES, type QueueName } from "../shared/model/messages.ts";
import type { Role as ApiRole } from "../shared/model/records/token.ts";
import { type Resources, statementsFor } from "./policy.ts";
import type { FleetrollProps, MaxConcurrency } from "./props.ts";
import { allowNetworkInterfaces, HANDLER_TIMEOUT, type Network, type Queues } from "./resources.ts";

export interface Shared extends Resources {
  /** Names the pipeline in metrics and logs. */
  name: string;
  network: Network | undefined;
  props: FleetrollProps;
}

interface FunctionShape {
  /** A folder of `dist/lambda`. */
  bundle: HandlerName;
  timeout: Duration;
  memorySize: number;
  environment: Record<string, string>;
  recursiveLoop?: RecursiveLoop;
  reservedConcurrentExecutions?: number;
}

/** This path is right both from this file and from its build, `dist/cdk.cjs`. */
const BUNDLES = new URL("../dist/lambda/", import.meta.url);

const DEFAULT_REFRESH = Duration.millis(DEFAULT_REFRESH_MS);

function environmentOf(name: FunctionName, shared: Shared): Record<string, string> {
  const { table, key, queues, bus, name: pipeline, props } = shared;
  const { deadLetters, publishes } = ACCESS[name];
  const live = queuesOf(name);
  const dead = deadLetters ? QUEUE_NAMES : [];
  return {
    ...props.environment,
    FLEETROLL_NAME: pipeline,
    // A stack that takes over the table takes over its Leases too.
    FLEETROLL_HOLDER: table.tableArn,
    FLEETROLL_TABLE: table.tableName,
    FLEETROLL_KEY: key.keyArn,
    FLEETROLL_REFRESH_SECONDS: Tokenization.stringifyNumber((props.refreshInterval ?? DEFAULT_REFRESH).toSeconds()),
    ...(publishes && { FLEETROLL_BUS: bus.eventBusArn }),
    ...Object.fromEntries(live.map((queue) => [queueVariable(queue), queues[queue].queue.queueUrl])),
    ...Object.fromEntries(dead.map((queue) => [deadLetterVariable(queue), queues[queue].deadLetters.queueUrl])),
  };
}

/** A function with its log group, and a role that allows what `ACCESS` and `PIPELINE` list for it. */
export class PipelineFunction extends Construct {
  readonly lambda: LambdaFunction;

  constructor(scope: Construct, name: FunctionName, shared: Shared, { bundle, environment, ...shape }: FunctionShape) {
    super(scope, name);
    const { logRetention = RetentionDays.ONE_MONTH, runtime = Runtime.NODEJS_24_X, memorySize, tracing } = shared.props;
    const logGroup = new LogGroup(this, "Logs", {
      retention: logRetention,
      removalPolicy: RemovalPolicy.DESTROY,
    });
    const role = new Role(this, "Role", { assumedBy: new ServicePrincipal("lambda.amazonaws.com") });
    logGroup.grantWrite(role);
    for (const statement of statementsFor(name, shared)) role.addToPolicy(statement);
    const network = ACCESS[name].callsOut ? shared.network : undefined;
    if (network) allowNetworkInterfaces(role);

    this.lambda = new LambdaFunction(this, "Function", {
      ...shape,
      ...network,
      description: `fleetroll ${name}`,
      code: Code.fromAsset(fileURLToPath(new URL(bundle, BUNDLES))),
      handler: tracing ? "traced.handler" : "index.handler",
      tracing: tracing ? Tracing.ACTIVE : undefined,
      runtime,
      memorySize: (typeof memorySize === "object" ? memorySize[name] : memorySize) ?? shape.memorySize,
      architecture: Architecture.ARM_64,
      environment: { ...environmentOf(name, shared), ...environment },
      role,
      logGroup,
    });
    Validations.of(this.lambda).acknowledge({
      id: "AwsSolutions-L1",
      reason: "The newest runtime may be a preview. The prop runtime chooses another.",
    });
    if (!tracing) return;
    Validations.of(role).acknowledge({
      id: "AwsSolutions-IAM5[Resource::*]",
      reason: "X-Ray's actions for writing traces take no resource.",
    });
  }
}

/** Lambda polls a queue with a limit more often, which is billed, so one that cannot fill up has none. */
const MAX_CONCURRENCY: MaxConcurrency = {
  "resolve-channel": 5,
  "advance-rollout": 5,
  "plan-cluster": 10,
  "step-cluster": 50,
  "observe-cluster": 10,
  notify: 5,
  sweep: 2,
  "cluster-events": 2,
};

/** One invocation of these may have all the nodes of ten clusters, or more, in memory. */
const READS_EVERY_NODE: QueueName[] = ["plan-cluster", "observe-cluster", "analyse-rollout"];

export function createHandler(scope: Construct, name: QueueName, shared: Shared): IFunction {
  const { retentionDays, maxConcurrency } = shared.props;
  const { lambda } = new PipelineFunction(scope, name, shared, {
    bundle: name,
    timeout: HANDLER_TIMEOUT,
    memorySize: READS_EVERY_NODE.includes(name) ? 1024 : 512,
    environment: name === "sweep" && retentionDays ? { FLEETROLL_RETENTION_DAYS: String(retentionDays) } : {},
    // Lambda would end a chain of messages after about 16 hops. The handlers count hops, and cut a loop themselves.
    recursiveLoop: name === EVENTS_QUEUE ? RecursiveLoop.TERMINATE : RecursiveLoop.ALLOW,
  });
  lambda.addEventSource(
    new SqsEventSource(shared.queues[name].queue, {
      batchSize: 10,
      reportBatchItemFailures: true,
      maxConcurrency: maxConcurrency?.[name] ?? MAX_CONCURRENCY[name],
    }),
  );
  return lambda;
}

export function sweepEveryMinute(scope: Construct, queues: Queues): void {
  const message = RuleTargetInput.fromObject(JSON.parse(encodeMessage({ type: "sweep" })));
  new Rule(scope, "SweepTimer", {
    description: "Has fleetroll look for overdue work",
    schedule: Schedule.rate(Duration.minutes(1)),
    targets: [new SqsQueue(queues.sweep.queue, { message })],
  });
}

export interface Endpoint {
  lambda: IFunction;
  functionUrl: FunctionUrl;
}

/** Whoever IAM lets call this URL has that role. */
export function createApi(scope: Construct, role: ApiRole, shared: Shared): Endpoint {
  const { lambda } = new PipelineFunction(scope, `api-${role}`, shared, {
    bundle: "api",
    timeout: Duration.minutes(5),
    memorySize: 1024,
    environment: { FLEETROLL_ROLE: role },
  });
  if (role === "admin") {
    new Rule(scope, "MigrationTimer", {
      description: "Has fleetroll check its table and key, and migrate or recount the table",
      schedule: Schedule.rate(Duration.minutes(1)),
      targets: [new LambdaTarget(lambda, { event: RuleTargetInput.fromObject(MIGRATE_EVENT) })],
    });
  }
  return { lambda, functionUrl: lambda.addFunctionUrl({ authType: FunctionUrlAuthType.AWS_IAM }) };
}
