import { Duration, Stack } from "aws-cdk-lib";
import * as cloudwatch from "aws-cdk-lib/aws-cloudwatch";
import { SnsAction } from "aws-cdk-lib/aws-cloudwatch-actions";
import { PolicyStatement, ServicePrincipal } from "aws-cdk-lib/aws-iam";
import type { IFunction } from "aws-cdk-lib/aws-lambda";
import { type ITopic, Topic } from "aws-cdk-lib/aws-sns";
import type { Construct } from "constructs";
import { METRIC_DIMENSION, METRIC_NAMESPACE, METRICS } from "../runtime/lambda/names.ts";
import { QUEUE_NAMES, type QueueName } from "../shared/model/messages.ts";
import type { Shared } from "./functions.ts";

/** The sum over five minutes of something that the functions count. */
function countMetric(pipeline: string, metric: keyof typeof METRICS): cloudwatch.Metric {
  return new cloudwatch.Metric({
    namespace: METRIC_NAMESPACE,
    metricName: METRICS[metric],
    dimensionsMap: { [METRIC_DIMENSION]: pipeline },
    statistic: cloudwatch.Stats.SUM,
    period: Duration.minutes(5),
  });
}

/** Longer than the longest delay and one visibility timeout together, both of which count as age. */
const OLD_MESSAGE_MINUTES = 30;

interface AlarmSpec extends Pick<cloudwatch.AlarmProps, "metric">, Partial<Omit<cloudwatch.AlarmProps, "metric">> {
  id: string;
  description: string;
  /** The anchor of its entry in the runbook. */
  runbook: string;
}

function alarmSpecs({ name, queues }: Shared): AlarmSpec[] {
  return [
    ...QUEUE_NAMES.flatMap((queue) => [
      {
        id: `${queue}-dead-letters`,
        description: `A message for ${queue} kept failing, and was set aside.`,
        runbook: "dead-letters",
        metric: queues[queue].deadLetters.metricApproximateNumberOfMessagesVisible(),
      },
      {
        id: `${queue}-old-message`,
        description: `A message for ${queue} has waited for ${OLD_MESSAGE_MINUTES} minutes.`,
        runbook: "old-message",
        metric: queues[queue].queue.metricApproximateAgeOfOldestMessage(),
        threshold: OLD_MESSAGE_MINUTES * 60,
      },
    ]),
    {
      id: "sweep-stopped",
      description: "No sweep has run for 15 minutes, so work that waits may never go on.",
      runbook: "sweep-stopped",
      metric: countMetric(name, "sweeps"),
      comparisonOperator: cloudwatch.ComparisonOperator.LESS_THAN_THRESHOLD,
      evaluationPeriods: 3,
      treatMissingData: cloudwatch.TreatMissingData.BREACHING,
    },
    {
      id: "rollout-failed",
      description: "A rollout has failed.",
      runbook: "rollout-failed",
      metric: countMetric(name, "rolloutsFailed"),
    },
    {
      id: "runaway",
      description: "A chain of messages went round without getting anywhere, and was cut.",
      runbook: "runaway",
      metric: countMetric(name, "runaways"),
    },
  ];
}

/** Not encrypted: it carries only the alarms' states, and CloudWatch cannot publish under the key that SNS manages. */
export function createAlarmTopic(scope: Construct): ITopic {
  const topic = new Topic(scope, "Alarms", { enforceSSL: true });
  // The policy that demands TLS replaces the default one, by which the account's alarms could publish.
  topic.addToResourcePolicy(
    new PolicyStatement({
      principals: [new ServicePrincipal("cloudwatch.amazonaws.com")],
      actions: ["sns:Publish"],
      resources: [topic.topicArn],
      conditions: { StringEquals: { "aws:SourceAccount": Stack.of(scope).account } },
    }),
  );
  return topic;
}

export function createAlarms(scope: Construct, shared: Shared, topic: ITopic): cloudwatch.Alarm[] {
  return alarmSpecs(shared).map(({ id, description, runbook, ...props }) => {
    const alarm = new cloudwatch.Alarm(scope, id, {
      alarmDescription: `${description} See docs/guides/runbook.md#${runbook} in fleetroll.`,
      threshold: 1,
      comparisonOperator: cloudwatch.ComparisonOperator.GREATER_THAN_OR_EQUAL_TO_THRESHOLD,
      evaluationPeriods: 1,
      treatMissingData: cloudwatch.TreatMissingData.NOT_BREACHING,
      ...props,
    });
    alarm.addAlarmAction(new SnsAction(topic));
    return alarm;
  });
}

function graph(title: string, left: cloudwatch.IMetric[]): cloudwatch.GraphWidget {
  return new cloudwatch.GraphWidget({ title, left, width: 8, leftYAxis: { min: 0 } });
}

function byHandler(title: string, metricOf: (label: QueueName) => cloudwatch.IMetric): cloudwatch.GraphWidget {
  return graph(title, QUEUE_NAMES.map(metricOf));
}

/** It shows at most 50 metrics, the most that a free dashboard may have. */
export function createDashboard(
  scope: Construct,
  { name, queues }: Shared,
  handlers: Record<QueueName, IFunction>,
  alarms: cloudwatch.IAlarm[],
): void {
  new cloudwatch.Dashboard(scope, "Dashboard", {
    widgets: [
      [new cloudwatch.AlarmStatusWidget({ title: "Alarms", alarms, width: 24, height: 4 })],
      [
        graph("Nodes upgraded", [countMetric(name, "nodesUpgraded")]),
        graph("Failures", [
          countMetric(name, "clustersFailed"),
          countMetric(name, "rolloutsFailed"),
          countMetric(name, "runaways"),
        ]),
        byHandler("Oldest message", (label) => queues[label].queue.metricApproximateAgeOfOldestMessage({ label })),
      ],
      [
        byHandler("Invocations", (label) => handlers[label].metricInvocations({ label })),
        byHandler("Crashes and timeouts", (label) => handlers[label].metricErrors({ label })),
        byHandler("Throttles", (label) => handlers[label].metricThrottles({ label })),
      ],
    ],
  });
}
