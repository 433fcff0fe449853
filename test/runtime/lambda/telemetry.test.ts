import { expect, it, vi } from "vitest";
import { Telemetry } from "../../../runtime/lambda/environment.ts";
import { METRIC_DIMENSION, METRIC_NAMESPACE, METRICS } from "../../../runtime/lambda/names.ts";

const PIPELINE = "Fleetroll/Pipeline";

/** The lines of the log from which CloudWatch would take metrics. */
function metricLines(work) {
  const lines = [];
  const spies = [process.stdout, process.stderr].map((stream) =>
    vi.spyOn(stream, "write").mockImplementation((line) => lines.push(String(line)) > 0),
  );
  try {
    work(new Telemetry(PIPELINE));
  } finally {
    for (const spy of spies) spy.mockRestore();
  }
  return lines.map((line) => JSON.parse(line)).filter((line) => "_aws" in line);
}

it.each(Object.entries(METRICS))("%s is written at once, with the one dimension that alarms name", (metric, Name) => {
  const declared = { Namespace: METRIC_NAMESPACE, Dimensions: [[METRIC_DIMENSION]], Metrics: [{ Name }] };
  expect(metricLines((telemetry) => telemetry.count(metric))).toMatchObject([
    { _aws: { CloudWatchMetrics: [declared] }, [METRIC_DIMENSION]: PIPELINE, [Name]: 1 },
  ]);
});

it.each([
  [{ type: "Failed" }, [METRICS.rolloutsFailed]],
  [{ type: "Failed", cluster: "edge" }, [METRICS.clustersFailed]],
  [{ type: "NodeSucceeded", cluster: "edge" }, [METRICS.nodesUpgraded]],
  [{ type: "Succeeded" }, []],
])("the event %j counts as %j", (event, names) => {
  const lines = metricLines((telemetry) => telemetry.event({ upgrade: "k3s", message: "It ended.", at: 0, ...event }));
  expect(lines.map(({ _aws }) => _aws.CloudWatchMetrics[0].Metrics[0].Name)).toEqual(names);
});
