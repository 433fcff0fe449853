import { Logger } from "@aws-lambda-powertools/logger";
import { Metrics, MetricUnit } from "@aws-lambda-powertools/metrics";
import type { Context as Invocation } from "aws-lambda";
import { METRIC_NAMESPACE, METRICS } from "../../shared/adapters/aws/functions.ts";
import { type Event, isWorrying } from "../../shared/model/records/event.ts";

type Metric = keyof typeof METRICS;

function metricOf({ type, cluster }: Event): Metric | undefined {
  if (type === "Failed") return cluster === undefined ? "rolloutsFailed" : "clustersFailed";
  return type === "NodeSucceeded" ? "nodesUpgraded" : undefined;
}

/** A function's log, and its metrics, which CloudWatch takes from that log. */
export class Telemetry {
  readonly logger: Logger;
  readonly #metrics: Metrics;

  constructor(pipeline: string) {
    this.logger = new Logger({ serviceName: pipeline });
    this.#metrics = new Metrics({ namespace: METRIC_NAMESPACE, serviceName: pipeline });
  }

  /** Published at once, so that it is not lost with an invocation that is cut off. */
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
