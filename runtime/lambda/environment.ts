import { Logger } from "@aws-lambda-powertools/logger";
import { Metrics, MetricUnit } from "@aws-lambda-powertools/metrics";
import type { Context as Invocation } from "aws-lambda";
import { sqsClient } from "../../shared/adapters/aws/clients.ts";
import { sqsQueue } from "../../shared/adapters/aws/queue.ts";
import { parseSettings, type Settings } from "../../shared/adapters/aws/settings.ts";
import type { Queue } from "../../shared/adapters/queue.ts";
import { type Event, isWorrying } from "../../shared/model/records/event.ts";
import { ACCESS, queuesOf } from "./access.ts";
import { type FunctionName, METRIC_NAMESPACE, METRICS } from "./names.ts";

type Metric = keyof typeof METRICS;

function metricOf({ type, cluster }: Event): Metric | undefined {
  if (type === "Failed") return cluster === undefined ? "rolloutsFailed" : "clustersFailed";
  return type === "NodeSucceeded" ? "nodesUpgraded" : undefined;
}

/** A function's log, and its metrics, which CloudWatch extracts from that log. */
export class Telemetry {
  readonly logger: Logger;
  readonly #metrics: Metrics;

  constructor(pipeline: string) {
    this.logger = new Logger({ serviceName: pipeline });
    this.#metrics = new Metrics({ namespace: METRIC_NAMESPACE, serviceName: pipeline });
  }

  /** Published at once, so that it is not lost with an invocation that times out. */
  count(metric: Metric): void {
    this.#metrics.singleMetric().addMetric(METRICS[metric], MetricUnit.Count, 1);
  }

  begin(invocation: Invocation): void {
    this.logger.addContext(invocation);
  }

  event(event: Event): void {
    const { message, at: _at, ...fields } = event;
    this.logger[isWorrying(event) ? "warn" : "info"](message, fields);
    const metric = metricOf(event);
    if (metric) this.count(metric);
  }
}

/** What every function sets up once, at its cold start. */
export interface LambdaEnvironment {
  name: FunctionName;
  settings: Settings;
  telemetry: Telemetry;
  queue: Queue;
}

/** A missing setting fails the cold start, and is named in the function's log. */
export function loadEnvironment(name: FunctionName): LambdaEnvironment {
  const { deadLetters } = ACCESS[name];
  const settings = parseSettings(process.env, { queues: queuesOf(name), deadLetters: deadLetters !== undefined });
  return { name, settings, telemetry: new Telemetry(settings.FLEETROLL_NAME), queue: sqsQueue(sqsClient(), settings) };
}
