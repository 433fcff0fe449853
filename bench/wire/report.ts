import { SECOND } from "../../shared/time/clock.ts";
import { TARGET } from "../inputs.ts";
import { markdownTable } from "../report.ts";
import { CALLS_PER_SECOND } from "./load.ts";
import { measureRollout } from "./rollout.ts";

const NODES = 10;
const MAX_MEGABYTES = 512;
const P99_UNDER_MS = 100;

function percentile(values: number[], share: number): number {
  return values.toSorted((a, b) => a - b)[Math.ceil(share * values.length) - 1] ?? Number.NaN;
}

function verdict(met: boolean): string {
  if (!met) process.exitCode = 1;
  return met ? "met" : "MISSED";
}

export async function httpsReport(clusters: number, jobSeconds: number): Promise<string> {
  const figures = await measureRollout({ clusters, nodes: NODES, jobMs: jobSeconds * SECOND, target: TARGET });
  const { seconds, megabytes, mostInFlight, mostConnections, handshakes, nodeBytes } = figures;
  const requests = Object.values(figures.requests).reduce((total, count) => total + count, 0);
  const latencies = [...figures.times].map(([call, times]) => [
    call,
    String(times.length),
    ...[0.5, 0.99, 1].map((share) => `${percentile(times, share).toFixed(0)} ms`),
    `p99 under ${P99_UNDER_MS} ms: ${verdict(percentile(times, 0.99) < P99_UNDER_MS)}`,
  ]);
  return [
    `${mostInFlight} clusters of ${NODES} nodes were in flight at once over HTTPS, with Jobs of ${jobSeconds} s. Every node was upgraded once, in ${seconds.toFixed(0)} s.`,
    `The stand-in saw ${requests} requests, ${handshakes} handshakes and up to ${mostConnections} connections. A Node is ${nodeBytes} bytes.`,
    `Peak memory of serve: ${megabytes.toFixed(0)} MB. At most ${MAX_MEGABYTES} MB: ${verdict(megabytes <= MAX_MEGABYTES)}.`,
    "",
    markdownTable([`${CALLS_PER_SECOND} calls a second`, "Calls", "p50", "p99", "Longest", "Target"], latencies),
  ].join("\n");
}
