import { ok } from "node:assert";
import { join } from "node:path";
import Database from "libsql";
import * as z from "zod";
import { inParallel } from "../shared/model/in-parallel.ts";
import { CLI_FILE } from "../test/support/cli.ts";
import { type ControlPlane, startControlPlane } from "../test/support/control-plane.ts";
import { scratchFolder } from "../test/support/processes.ts";
import { ACCOUNT, NAMESPACE, TARGET, writePlan } from "./inputs.ts";
import { timeNode } from "./measure.ts";
import { markdownTable, verdictTable } from "./report.ts";

// What the health checks cost for each node, on a real control plane, in a small cluster and a large one.

const SIZES = [50, 500];
const PODS_PER_NODE = 10;
const CONCURRENCY = 10;
const MAX_GROWTH = 1.3;
const GIVE_UP_MS = 3_600_000;

const FIGURES = {
  requests: "Requests a node",
  kilobytes: "kB read a node",
  recordBytes: "Largest record, bytes",
  markBytes: "Largest node's marks, bytes",
};
type Figures = Record<keyof typeof FIGURES, number>;

/** Of each node's ten pods, two are DaemonSets', two are of one Deployment that spans the cluster, and six of small ones. */
async function populate({ kubelet, workloads }: ControlPlane, nodes: number): Promise<void> {
  const numbers = (length: number): string[] => Array.from({ length }, (_, index) => String(index).padStart(4, "0"));
  await workloads.addNamespace(NAMESPACE, { serviceAccounts: [ACCOUNT] });
  await inParallel(numbers(nodes), 20, (number) => kubelet.addNodes(`node-${number}`));
  for (const name of ["cni", "logs"]) await workloads.addDaemonSet({ name });
  await workloads.addDeployment({ name: "frontend", replicas: 2 * nodes });
  await inParallel(numbers(2 * nodes), 20, (number) => workloads.addDeployment({ name: `app-${number}`, replicas: 3 }));
}

function largestRecord(home: string): number {
  const database = new Database(join(home, "fleetroll.db"), { readonly: true });
  try {
    return z.tuple([z.number()]).parse(database.prepare("SELECT max(length(item)) FROM items").raw().get())[0];
  } finally {
    database.close();
  }
}

async function measure(nodes: number): Promise<Figures> {
  const cluster = await startControlPlane();
  try {
    await populate(cluster, nodes);
    await cluster.mark();
    const home = join(scratchFolder(), "home");
    const args = [CLI_FILE, "run", "-f", writePlan(CONCURRENCY, { drain: {} }), "--kubeconfig", cluster.kubeconfig];
    const seconds = await timeNode([...args, "--home", home], {}, GIVE_UP_MS);
    console.error(`${nodes} nodes took ${seconds.toFixed(0)} s`);
    const after = await cluster.nodes();
    ok(after.length === nodes && after.every(({ version, cordoned }) => version === TARGET && !cordoned));
    return {
      requests: cluster.audit.requests().length / nodes,
      kilobytes: cluster.gate.bytesFromServer() / 1000 / nodes,
      recordBytes: largestRecord(home),
      markBytes: Math.max(...after.map(({ annotations }) => JSON.stringify(annotations).length)),
    };
  } finally {
    await cluster.stop();
  }
}

export async function workloadsReport(): Promise<string> {
  const runs: Figures[] = [];
  for (const nodes of SIZES) runs.push(await measure(nodes));
  const names = ["requests", "kilobytes", "recordBytes", "markBytes"] as const;
  const rows = runs.map((run, index) => [
    `${SIZES[index]} nodes, ${(SIZES[index] ?? 0) * PODS_PER_NODE} pods`,
    ...names.map((name) => run[name].toFixed(0)),
  ]);
  const verdicts = names.map((name) => {
    const growth = (runs.at(-1)?.[name] ?? Number.NaN) / (runs[0]?.[name] ?? Number.NaN);
    const target = `at most ${MAX_GROWTH} times`;
    return {
      measure: `${FIGURES[name]}, large against small`,
      value: growth.toFixed(2),
      target,
      met: growth <= MAX_GROWTH,
    };
  });
  return `${markdownTable(["Cluster", ...names.map((name) => FIGURES[name])], rows)}\n\n${verdictTable(verdicts)}`;
}
