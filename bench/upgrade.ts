import { deepStrictEqual, ok } from "node:assert";
import { join, resolve } from "node:path";
import { CLI_FILE } from "../test/support/cli.ts";
import { type ControlPlane, writeKubeconfig } from "../test/support/control-plane.ts";
import { scratchFolder } from "../test/support/processes.ts";
import { ACCOUNT, NAMESPACE, TARGET, writeJobTemplate, writePlan } from "./inputs.ts";
import { measureNode } from "./measure.ts";

const JOB_MS = 200;

export type Contender = "script" | "fleetroll";

export interface Size {
  nodes: number;
  concurrency: number;
}

export interface UpgradeFigures {
  seconds: number;
  megabytes: number;
  requestsPerNode: number;
}

function commandOf(contender: Contender, kubeconfig: string, concurrency: number): string[] {
  if (contender === "script")
    return [resolve("bench/bare-script.mjs"), kubeconfig, writeJobTemplate(), `${concurrency}`];
  const home = join(scratchFolder(), "home");
  return [CLI_FILE, "run", "-f", writePlan(concurrency), "--kubeconfig", kubeconfig, "--home", home];
}

/** A time counts only if the work was done, once, and within the concurrency. */
async function verify(cluster: ControlPlane, names: string[], concurrency: number): Promise<void> {
  deepStrictEqual(
    (await cluster.nodes()).map(({ name, version, cordoned }) => ({ name, version, cordoned })),
    names.map((name) => ({ name, version: TARGET, cordoned: false })),
  );
  const history = await cluster.history();
  const steps = ["cordon", "pod-started", "pod-succeeded", "uncordon"] as const;
  for (const name of names) {
    const own = history.of(...steps).filter(({ node }) => node === name);
    deepStrictEqual({ [name]: own.map(({ type }) => type) }, { [name]: steps });
  }
  ok(history.peakNodesDown() <= concurrency, `${history.peakNodesDown()} nodes were down at once`);
}

/** Upgrades a fresh set of nodes, with a fresh home. */
export async function measureUpgrade(cluster: ControlPlane, contender: Contender, size: Size): Promise<UpgradeFigures> {
  const names = Array.from({ length: size.nodes }, (_, index) => `node-${String(index).padStart(3, "0")}`);
  await cluster.reset();
  await cluster.workloads.addNamespace(NAMESPACE, { serviceAccounts: [ACCOUNT] });
  await cluster.kubelet.addNodes(...names);
  cluster.kubelet.script({ runMs: JOB_MS });
  await cluster.mark();

  const kubeconfig = writeKubeconfig({ bench: { ...cluster.credential, server: cluster.api.url } });
  const figures = await measureNode(commandOf(contender, kubeconfig, size.concurrency));
  await verify(cluster, names, size.concurrency);
  return { ...figures, requestsPerNode: cluster.audit.requests().length / size.nodes };
}
