import { Duration } from "aws-cdk-lib";
import { Rule, RuleTargetInput, Schedule } from "aws-cdk-lib/aws-events";
import { LambdaFunction } from "aws-cdk-lib/aws-events-targets";
import { type FunctionUrl, FunctionUrlAuthType } from "aws-cdk-lib/aws-lambda";
import type { Construct } from "constructs";
import { MIGRATE_EVENT } from "../runtime/lambda/names.ts";
import type { Role } from "../shared/model/records/token.ts";
import { PipelineFunction, type Setting } from "./pipeline-function.ts";

/** Whoever IAM lets call this URL has that role. */
export function createApi(scope: Construct, role: Role, setting: Setting): FunctionUrl {
  const { lambda } = new PipelineFunction(scope, `api-${role}`, setting, {
    bundle: "api",
    timeout: Duration.minutes(5),
    memorySize: 1024,
    environment: { FLEETROLL_ROLE: role },
  });
  if (role === "admin") {
    new Rule(scope, "MigrationTimer", {
      description: "Has fleetroll migrate a table that an older version wrote",
      schedule: Schedule.rate(Duration.minutes(1)),
      targets: [new LambdaFunction(lambda, { event: RuleTargetInput.fromObject(MIGRATE_EVENT) })],
    });
  }
  return lambda.addFunctionUrl({ authType: FunctionUrlAuthType.AWS_IAM });
}

/** Anybody may call this URL, since an agent has no AWS credentials. The function checks each agent's token. */
export function createAgentEntry(scope: Construct, setting: Setting, concurrency = 250): FunctionUrl {
  const { lambda } = new PipelineFunction(scope, "agent", setting, {
    bundle: "agent",
    timeout: Duration.seconds(30),
    memorySize: 256,
    environment: {},
    // So that a flood cannot take the account's concurrency from the handlers.
    reservedConcurrentExecutions: concurrency,
  });
  return lambda.addFunctionUrl({ authType: FunctionUrlAuthType.NONE });
}
