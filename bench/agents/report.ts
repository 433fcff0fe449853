import { setTimeout as sleep } from "node:timers/promises";
import { MINUTE, SECOND } from "../../shared/time/clock.ts";
import { synth } from "../../test/cdk/synth.ts";
import { createAuthority } from "../../test/support/certificates.ts";
import { startControlPlane } from "../../test/support/control-plane.ts";
import { dollarsOf } from "../aws/usage.ts";
import { type Verdict, verdictTable } from "../report.ts";
import { startServe } from "../serve.ts";
import { startAgentFleet } from "./fleet.ts";
import { type IdleFigures, startIdleAgent } from "./idle-agent.ts";
import { idleAgentDay } from "./on-aws.ts";

/** By then an idle agent's polling interval has reached its maximum. */
const SETTLE_MS = 4 * MINUTE;
const MEASURE_MS = 3.5 * MINUTE;

function under(limit: number, measure: string, megabytes: number): Verdict {
  return {
    measure,
    value: `${megabytes.toFixed(limit < 10 ? 2 : 0)} MB`,
    target: `under ${limit} MB`,
    met: megabytes < limit,
  };
}

function idleVerdicts(title: string, { megabytes, megabytesADay, requestsADay }: IdleFigures): Verdict[] {
  return [
    under(100, `${title}: memory`, megabytes),
    under(5, `${title}: a day's ${requestsADay.toFixed(0)} requests`, megabytesADay),
  ];
}

/** One real agent has a `serve` to itself and long-polls it. Another joins a full one, and has to poll at intervals. */
export async function agentsReport(size: number): Promise<string> {
  const [authority, cluster] = [createAuthority(), await startControlPlane()];
  try {
    await cluster.kubelet.addNodes(...Array.from({ length: 10 }, (_, index) => `w${index}`));
    const tls = { ...authority.server(), ca: authority.cert };
    const [busy, quiet] = [await startServe(tls), await startServe(tls)];
    const fleet = await startAgentFleet(busy, size, tls.ca);
    const [polling, longPolling] = await Promise.all(
      [busy, quiet].map((serve) => startIdleAgent(serve, cluster.kubeconfig, tls.ca)),
    );
    const since = Date.now() + SETTLE_MS;
    await Promise.all([fleet.rollOut(), sleep(SETTLE_MS + MEASURE_MS)]);
    const idle = [
      ...idleVerdicts("An idle agent that long-polls", await longPolling.figures(since)),
      ...idleVerdicts("An idle agent that polls", await polling.figures(since)),
    ];
    const present = await fleet.present();
    const [{ megabytes, errors }] = await Promise.all([busy.stop(), quiet.stop()]);
    fleet.stop();
    if (present < size || errors.length > 0)
      throw new Error(`The run does not count: ${present} agents were there. ${errors[0] ?? ""}`);
    return verdictTable([...idle, under(512, `serve with ${size} agents`, megabytes)]);
  } finally {
    await cluster.stop();
  }
}

/** Only the memory of one idle agent, which takes far less time to measure than its traffic. */
export async function agentMemoryReport(seconds: number): Promise<string> {
  const [authority, cluster] = [createAuthority(), await startControlPlane()];
  try {
    await cluster.kubelet.addNodes(...Array.from({ length: 10 }, (_, index) => `w${index}`));
    const serve = await startServe({ ...authority.server(), ca: authority.cert });
    const agent = await startIdleAgent(serve, cluster.kubeconfig, authority.cert);
    await sleep(seconds * SECOND);
    const [{ status }] = JSON.parse(await serve.ask("/v1/clusters")).items;
    const megabytes = await agent.stop();
    await serve.stop();
    if (!status.nodes) throw new Error("The run does not count: the agent has not reported its nodes.");
    return verdictTable([under(100, `An agent, idle for ${seconds} s: memory`, megabytes)]);
  } finally {
    await cluster.stop();
  }
}

export async function agentCostReport(): Promise<string> {
  const { template, functions, remove } = synth({ "fleetroll:agents": true });
  remove();
  const sizes = Object.entries(functions).map(([name, { logicalId }]) => [
    name,
    template.Resources[logicalId].Properties.MemorySize,
  ]);
  const day = await idleAgentDay(Object.fromEntries(sizes));
  const counts = `${day.invocations} invocations, ${day.gigabyteSeconds.toFixed(0)} GB-seconds, ${day.readUnits} read units and ${day.writeUnits} write units`;
  return `A day of an idle agent on AWS takes ${counts}. That is $${(30 * dollarsOf(day)).toFixed(3)} a month.`;
}
