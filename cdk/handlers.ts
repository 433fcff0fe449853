import { Duration } from "aws-cdk-lib";
import { Rule, RuleTargetInput, Schedule } from "aws-cdk-lib/aws-events";
import { SqsQueue } from "aws-cdk-lib/aws-events-targets";
import { type IFunction, RecursiveLoop } from "aws-cdk-lib/aws-lambda";
import { SqsEventSource } from "aws-cdk-lib/aws-lambda-event-sources";
import type { Construct } from "constructs";
import { EVENTS_QUEUE, encodeMessage, type QueueName } from "../shared/model/messages.ts";
import { PipelineFunction, type Setting } from "./pipeline-function.ts";
import type { FleetrollProps, MaxConcurrency } from "./props.ts";
import { HANDLER_TIMEOUT, type Queues } from "./queues.ts";

const MAX_CONCURRENCY: Required<MaxConcurrency> = {
  "resolve-channel": 5,
  "advance-rollout": 5,
  "plan-cluster": 10,
  "step-cluster": 50,
  "observe-cluster": 10,
  notify: 5,
  "finish-apply": 2,
  sweep: 2,
  "cluster-events": 2,
};

/** One invocation of these may hold all the nodes of ten clusters. */
const READS_EVERY_NODE: QueueName[] = ["plan-cluster", "observe-cluster"];

export function createHandler(scope: Construct, name: QueueName, setting: Setting, props: FleetrollProps): IFunction {
  const { retentionDays, maxConcurrency } = props;
  const { lambda } = new PipelineFunction(scope, name, setting, {
    bundle: name,
    timeout: HANDLER_TIMEOUT,
    memorySize: READS_EVERY_NODE.includes(name) ? 1024 : 512,
    environment: name === "sweep" && retentionDays ? { FLEETROLL_RETENTION_DAYS: String(retentionDays) } : {},
    // Lambda would end a chain of messages after about 16 hops. The handlers count hops, and end a runaway themselves.
    recursiveLoop: name === EVENTS_QUEUE ? RecursiveLoop.TERMINATE : RecursiveLoop.ALLOW,
  });
  lambda.addEventSource(
    new SqsEventSource(setting.queues[name].queue, {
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
