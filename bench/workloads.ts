import { ok } from "node:assert";
import { join } from "node:path";
import Database from "libsql";
import pMap from "p-map";
import * as z from "zod";
import { CLI_FILE } from "../test/support/cli.ts";
import { type ControlPlane, startControlPlane } from "../test/support/control-plane.ts";
import { scratchFolder } from "../test/support/processes.ts";
import { ACCOUNT, NAMESPACE, TARGET, writePlan } from "./inputs.ts";
import { timeNode } from "./measure.ts";
import { markdownTable, verdictTable } from "./report.ts";

// What the health checks cost for each node, on a real control plane, in a small cluster and a large one.

const PODS_PER_NODE = 10;
/** The same number in both. The tests' etcd makes the API server scan every pod for each list, so all 500 take an hour. */
const UPGRADED = 30;
const CONCURRENCY = 5;
const MAX_GROWTH = 1.3;
const GIVE_UP_MS = 3_600_000;

const FIGURES = {
  requests: "Requests a node",
  kilobytes: "kB read a node",
  onceKilobytes: "kB read before and after, over all nodes",
  recordBytes: "Largest record, bytes",
  markBytes: "Largest node's marks, bytes",
};
type Figures = Record<keyof typeof FIGURES, number>;

/** Of each node's ten pods, two are DaemonSets', two are of one Deployment that spans the cluster, and six of small ones. */
async function populate({ kubelet, workloads }: ControlPlane, nodes: number): Promise<void> {
  const numbers = (length: number): string[] => Array.from({ length }, (_, index) => String(index).padStart(4, "0"));
  await workloads.addNamespace(NAMESPACE, { serviceAccounts: [ACCOUNT] });
  await pMap(
    numbers(nodes),
    (number) => kubelet.addNodes({ name: `node-${number}`, labels: { upgrade: String(Number(number) < UPGRADED) } }),
    { concurrency: 20 },
  );
  for (const name of ["cni", "logs"]) await workloads.addDaemonSet({ name });
  await workloads.addDeployment({ name: "frontend", replicas: 2 * nodes });
  await pMap(numbers(2 * nodes), (number) => workloads.addDeployment({ name: `app-${number}`, replicas: 3 }), {
    concurrency: 20,
  });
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
    const readings: { requests: number; bytes: number }[] = [];
    const onStart = (): void =>
      void readings.push({ requests: cluster.audit.requests().length, bytes: cluster.gate.bytesFromServer() });
    cluster.kubelet.script({ onStart });
    await cluster.mark();
    const home = join(scratchFolder(), "home");
    const plan = writePlan(CONCURRENCY, { drain: {}, nodeSelector: { matchLabels: { upgrade: "true" } } });
    const args = [CLI_FILE, "run", "-f", plan, "--kubeconfig", cluster.kubeconfig];
    const seconds = await timeNode([...args, "--home", home], {}, GIVE_UP_MS);
    console.error(`${UPGRADED} of ${nodes} nodes took ${seconds.toFixed(0)} s`);
    const after = await cluster.nodes();
    const [first, last] = [readings[0], readings.at(-1)];
    ok(first && last && readings.length === UPGRADED && !after.some(({ cordoned }) => cordoned));
    ok(after.filter(({ version }) => version === TARGET).length === UPGRADED);
    // From the first node's Job to the last one's. Before and after, the whole cluster is read, once for all its nodes.
    const bytes = last.bytes - first.bytes;
    return {
      requests: (last.requests - first.requests) / (UPGRADED - 1),
      kilobytes: bytes / 1000 / (UPGRADED - 1),
      onceKilobytes: (cluster.gate.bytesFromServer() - bytes) / 1000 / nodes,
      recordBytes: largestRecord(home),
      markBytes: Math.max(...after.map(({ annotations }) => JSON.stringify(annotations).length)),
    };
  } finally {
    await cluster.stop();
  }
}

/** `sizes` are the clusters' numbers of nodes, smallest first. */
export async function workloadsReport(sizes: number[]): Promise<string> {
  ok(Math.min(...sizes) >= UPGRADED, `Each cluster needs at least ${UPGRADED} nodes.`);
  const runs: Figures[] = [];
  for (const nodes of sizes) runs.push(await measure(nodes));
  const names = ["requests", "kilobytes", "onceKilobytes", "recordBytes", "markBytes"] as const;
  const rows = runs.map((run, index) => [
    `${sizes[index]} nodes, ${(sizes[index] ?? 0) * PODS_PER_NODE} pods`,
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
