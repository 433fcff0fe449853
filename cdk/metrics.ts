import { Duration } from "aws-cdk-lib";
import { Metric, Stats } from "aws-cdk-lib/aws-cloudwatch";
import { METRIC_DIMENSION, METRIC_NAMESPACE, METRICS } from "../runtime/lambda/names.ts";

/** The sum over five minutes of something that the functions count. */
export function counted(pipeline: string, metric: keyof typeof METRICS): Metric {
  return new Metric({
    namespace: METRIC_NAMESPACE,
    metricName: METRICS[metric],
    dimensionsMap: { [METRIC_DIMENSION]: pipeline },
    statistic: Stats.SUM,
    period: Duration.minutes(5),
  });
}
