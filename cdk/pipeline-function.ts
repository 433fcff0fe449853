import { fileURLToPath } from "node:url";
import { type Duration, RemovalPolicy } from "aws-cdk-lib";
import { Role, ServicePrincipal } from "aws-cdk-lib/aws-iam";
import { Architecture, Code, Function as LambdaFunction, type RecursiveLoop, Runtime } from "aws-cdk-lib/aws-lambda";
import { LogGroup, type RetentionDays } from "aws-cdk-lib/aws-logs";
import { Construct } from "constructs";
import type { HandlerName } from "../functions/pipeline.ts";
import { ACCESS, queuesOf } from "../runtime/lambda/access.ts";
import type { FunctionName } from "../runtime/lambda/names.ts";
import { deadLetterVariable, queueVariable } from "../shared/adapters/aws/settings.ts";
import { QUEUE_NAMES } from "../shared/model/messages.ts";
import { allowNetworkInterfaces, type Network } from "./network.ts";
import { type Resources, statementsFor } from "./policy.ts";

/** What all of a pipeline's functions share. */
export interface Setting extends Resources {
  /** Names the pipeline in metrics and logs. */
  name: string;
  network: Network | undefined;
  logRetention: RetentionDays;
}

interface Shape {
  /** A folder of `dist/lambda`. */
  bundle: HandlerName;
  timeout: Duration;
  memorySize: number;
  environment: Record<string, string>;
  recursiveLoop?: RecursiveLoop;
  reservedConcurrentExecutions?: number;
}

/** The same from this file and from its build, `dist/cdk.cjs`. */
const BUNDLES = new URL("../dist/lambda/", import.meta.url);

function environmentOf(name: FunctionName, { table, key, queues, name: pipeline }: Setting): Record<string, string> {
  const { deadLetters } = ACCESS[name];
  const live = queuesOf(name);
  const dead = deadLetters ? QUEUE_NAMES : [];
  return {
    FLEETROLL_NAME: pipeline,
    // A stack that takes over the table takes over its Leases too.
    FLEETROLL_HOLDER: table.tableArn,
    FLEETROLL_TABLE: table.tableName,
    FLEETROLL_KEY: key.keyArn,
    ...Object.fromEntries(live.map((queue) => [queueVariable(queue), queues[queue].queue.queueUrl])),
    ...Object.fromEntries(dead.map((queue) => [deadLetterVariable(queue), queues[queue].deadLetters.queueUrl])),
  };
}

/** A function with its log group, and a role that allows what `ACCESS` lists for it. */
export class PipelineFunction extends Construct {
  readonly lambda: LambdaFunction;

  constructor(scope: Construct, name: FunctionName, setting: Setting, { bundle, environment, ...shape }: Shape) {
    super(scope, name);
    const logGroup = new LogGroup(this, "Logs", {
      retention: setting.logRetention,
      removalPolicy: RemovalPolicy.DESTROY,
    });
    const role = new Role(this, "Role", { assumedBy: new ServicePrincipal("lambda.amazonaws.com") });
    logGroup.grantWrite(role);
    for (const statement of statementsFor(name, setting)) role.addToPolicy(statement);
    const network = ACCESS[name].callsOut ? setting.network : undefined;
    if (network) allowNetworkInterfaces(role);

    this.lambda = new LambdaFunction(this, "Function", {
      ...shape,
      ...network,
      description: `fleetroll ${name}`,
      code: Code.fromAsset(fileURLToPath(new URL(bundle, BUNDLES))),
      handler: "index.handler",
      runtime: Runtime.NODEJS_26_X,
      architecture: Architecture.ARM_64,
      environment: { ...environmentOf(name, setting), ...environment },
      role,
      logGroup,
    });
  }
}
