import { setTimeout as sleep } from "node:timers/promises";
import { MINUTE } from "../../shared/time/clock.ts";
import { synth } from "../../test/cdk/synth.ts";
import { createAuthority } from "../../test/support/certificates.ts";
import { startControlPlane } from "../../test/support/control-plane.ts";
import { dollarsOf } from "../aws/usage.ts";
import { type Verdict, verdictTable } from "../report.ts";
import { startServe } from "../wire/serve.ts";
import { gatherCrowd } from "./crowd.ts";
import { type IdleFigures, startIdleAgent } from "./idle-agent.ts";
import { idleAgentDay } from "./on-aws.ts";

/** By then an agent dozes for as long as it ever does. */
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

function idleVerdicts(title: string, { megabytes, megabytesADay, visitsADay }: IdleFigures): Verdict[] {
  return [
    under(100, `${title}: memory`, megabytes),
    under(5, `${title}: a day's ${visitsADay.toFixed(0)} visits`, megabytesADay),
  ];
}

/** One real agent has a `serve` to itself, which holds its requests. Another comes last to a crowded one, and dozes. */
export async function agentsReport(size: number): Promise<string> {
  const [authority, cluster] = [createAuthority(), await startControlPlane()];
  try {
    await cluster.kubelet.addNodes(...Array.from({ length: 10 }, (_, index) => `w${index}`));
    const tls = { ...authority.server(), ca: authority.cert };
    const [crowded, quiet] = [await startServe(tls), await startServe(tls)];
    const crowd = await gatherCrowd(crowded, size, tls.ca);
    const [dozing, held] = await Promise.all(
      [crowded, quiet].map((serve) => startIdleAgent(serve, cluster.kubeconfig, tls.ca)),
    );
    const since = Date.now() + SETTLE_MS;
    await Promise.all([crowd.rollOut(), sleep(SETTLE_MS + MEASURE_MS)]);
    const idle = [
      ...idleVerdicts("An idle agent that is held", await held(since)),
      ...idleVerdicts("An idle agent that dozes", await dozing(since)),
    ];
    const present = await crowd.present();
    const [{ megabytes, errors }] = await Promise.all([crowded.stop(), quiet.stop()]);
    crowd.stop();
    if (present < size || errors.length > 0)
      throw new Error(`The run does not count: ${present} agents were there. ${errors[0] ?? ""}`);
    return verdictTable([...idle, under(512, `serve with ${size} agents`, megabytes)]);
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
