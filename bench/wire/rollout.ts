import type { Credential } from "../../shared/model/credential.ts";
import { SECOND } from "../../shared/time/clock.ts";
import { ACCOUNT, NAMESPACE } from "../inputs.ts";
import { readMeanwhile } from "./load.ts";
import type { Fleet, Testimony } from "./protocol.ts";
import { type Serve, startServe } from "./serve.ts";
import { startStandIn } from "./stand-in.ts";

const UPGRADE = "k3s";
const IMPORTS_AT_ONCE = 8;

export interface WireFigures extends Testimony {
  seconds: number;
  megabytes: number;
  times: Map<string, number[]>;
}

function resourcesOf({ clusters, target }: Fleet): object[] {
  const plans = Object.entries({ "server-plan": "Exists", "agent-plan": "DoesNotExist" }).map(([name, operator]) => ({
    apiVersion: "upgrade.cattle.io/v1",
    kind: "Plan",
    metadata: { name, namespace: NAMESPACE },
    spec: {
      concurrency: 1,
      cordon: true,
      nodeSelector: { matchExpressions: [{ key: "node-role.kubernetes.io/control-plane", operator }] },
      serviceAccountName: ACCOUNT,
      version: target,
      upgrade: { image: "rancher/k3s-upgrade" },
    },
  }));
  const stages = [{ name: "all", concurrency: clusters }];
  const spec = { clusters: {}, plans: plans.map(({ metadata }) => metadata.name), stages };
  return [...plans, { apiVersion: "fleetroll/v1", kind: "Upgrade", metadata: { name: UPGRADE }, spec }];
}

async function importAll(serve: Serve, credentials: Credential[]): Promise<string[]> {
  const clusters = credentials.map((credential, index) => ({ name: `edge-${index}`, credential }));
  const waiting = clusters.values();
  const importer = async (): Promise<void> => {
    for (const cluster of waiting) await serve.ask("/v1/clusters", cluster);
  };
  await Promise.all(Array.from({ length: IMPORTS_AT_ONCE }, importer));
  return clusters.map(({ name }) => name);
}

/** Throws unless all the clusters were in flight at once, and every node was upgraded exactly once. */
export async function measureRollout(fleet: Fleet): Promise<WireFigures> {
  const standIn = await startStandIn(fleet);
  try {
    const serve = await startServe();
    const names = await importAll(serve, standIn.credentials);
    const start = performance.now();
    await serve.ask("/v1/apply", { resources: resourcesOf(fleet) });
    const times = await readMeanwhile(serve, UPGRADE, names);
    const seconds = (performance.now() - start) / SECOND;
    const { megabytes, errors } = await serve.stop();
    const testimony = await standIn.testify();
    const faults = [...testimony.faults, ...errors];
    if (testimony.mostInFlight < fleet.clusters) faults.push(`Only ${testimony.mostInFlight} were in flight at once`);
    if (faults.length > 0) throw new Error(`The run does not count:\n${faults.slice(0, 10).join("\n")}`);
    return { ...testimony, seconds, megabytes, times };
  } finally {
    await standIn.stop();
  }
}
