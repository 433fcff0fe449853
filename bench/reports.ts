import { loadavg } from "node:os";
import { join } from "node:path";
import pMap from "p-map";
import { openHome } from "../runtime/embedded/home/home.ts";
import { NO_QUEUE } from "../shared/adapters/queue.ts";
import { inventoryNodeOf, withChangedNodes } from "../shared/engine/inventory.ts";
import type { NodeView } from "../shared/model/observations.ts";
import { recordEvent } from "../shared/state/events.ts";
import { putInventoryNodes } from "../shared/state/node-inventory.ts";
import { CLUSTER } from "../shared/state/record-types.ts";
import { createState, type Transaction, transact } from "../shared/state/transaction.ts";
import { systemClock } from "../shared/time/clock.ts";
import { CLI_FILE } from "../test/support/cli.ts";
import { NEW, OLD, plan, upgrade } from "../test/support/documents.ts";
import { eventually } from "../test/support/eventually.ts";
import { scratchFolder } from "../test/support/processes.ts";
import { measureNode } from "./measure.ts";
import { markdownTable, verdictTable } from "./report.ts";
import { startServe } from "./serve.ts";

const NODES = 5;
const FORMATS = ["table", "csv", "markdown", "json", "yaml"];
/** V8 lets garbage pile up while there is room, so peak memory alone does not show what a report keeps. */
const HEAP_MB = 48;
const MAX_GROWTH = 1.5;

function nodeOf(cluster: string, index: number): NodeView {
  const name = `${cluster}-node-${index}`;
  return {
    ...{ name, uid: name, resourceVersion: "1", annotations: {}, kubeletVersion: NEW },
    ...{ ready: true, unschedulable: false, cordonedByOther: false },
    ...{ osImage: "Ubuntu 24.04.3 LTS", kernel: "6.8.0-79-generic", runtime: "containerd://2.1.4-k3s1" },
    labels: { "kubernetes.io/hostname": name, "kubernetes.io/arch": "amd64", "kubernetes.io/os": "linux" },
  };
}

/** The records and events that a cluster has after its upgrade. Playing 10,000 upgrades would take many minutes. */
function putUpgradedCluster(transaction: Transaction, name: string): void {
  const now = systemClock.now();
  const nodes = Array.from({ length: NODES }, (_, index) => nodeOf(name, index));
  const empty = { distribution: "k3s", version: NEW, nodes: 0, kubelets: {}, at: now };
  const inventory = withChangedNodes(empty, [], nodes.map(inventoryNodeOf));
  const cluster = { name, labels: {}, spec: {}, server: `agent://${name}`, credentialId: name, agent: {} };
  transaction.put(CLUSTER, { ...cluster, importedAt: now, inventory }, undefined);
  putInventoryNodes(transaction, cluster, nodes, []);
  const source = { upgrade: "k3s", rollout: "k3s-1", stage: "all", cluster: name };
  const change = { plan: "k3s", component: "kubelet" as const, from: OLD, to: NEW };
  for (const { name: node } of nodes) {
    for (const type of ["NodeStarted", "NodeSucceeded"] as const)
      recordEvent(transaction, { ...source, ...change, node, type, message: `Node ${node} and Plan k3s at ${NEW}.` });
  }
  recordEvent(transaction, { ...source, type: "ClusterSucceeded", message: `Cluster ${name} is upgraded.` });
}

async function prepareHome(clusters: number): Promise<string> {
  const folder = scratchFolder();
  const serve = await startServe(undefined, folder);
  await serve.ask("/v1/apply", { resources: [plan("k3s"), upgrade("k3s", ["k3s"])] });
  await eventually(async () => (await serve.ask("/v1/rollouts")).includes("k3s-1"));
  await serve.stop();
  const home = await openHome(join(folder, "home"), "existing");
  const state = createState(home.store, NO_QUEUE, systemClock);
  const names = Array.from({ length: clusters }, (_, index) => `store-${String(index).padStart(5, "0")}`);
  await pMap(names, (name) => transact(state, (each) => putUpgradedCluster(each, name)), { concurrency: 50 });
  await home.close();
  return home.path;
}

interface Figures {
  title: string;
  seconds: number;
  megabytes: number;
}

async function measureSize(clusters: number): Promise<Figures[]> {
  const home = await prepareHome(clusters);
  const figures: Figures[] = [];
  for (const words of [["versions"], ["rollout", "k3s"]]) {
    for (const format of FORMATS) {
      const command = [CLI_FILE, "report", ...words, "--home", home, ...(format === "table" ? [] : ["-o", format])];
      const { seconds, megabytes, output } = await measureNode([`--max-old-space-size=${HEAP_MB}`, ...command]);
      const title = `\`report ${words[0]}\`, ${format}`;
      const listed = output.match(/-node-\d/g)?.length;
      if (listed !== clusters * NODES) throw new Error(`${title} lists ${listed} nodes:\n${output.slice(0, 2000)}`);
      figures.push({ title, seconds, megabytes });
    }
  }
  return figures;
}

/** The built command on a home, for a tenth of `clusters` and for all of them. */
export async function reportsReport(clusters: number): Promise<string> {
  const tenth = Math.ceil(clusters / 10);
  const [small, large] = [await measureSize(tenth), await measureSize(clusters)];
  const cell = ({ seconds, megabytes }: Figures): string => `${seconds.toFixed(1)} s, ${megabytes.toFixed(0)} MB`;
  const pairs = large.map((after, index) => ({ after, before: small[index] ?? after }));
  const growth = Math.max(...pairs.map(({ before, after }) => after.megabytes / before.megabytes));
  return [
    `Each cluster has ${NODES} nodes. Every report listed them all, with its heap limited to ${HEAP_MB} MB. Load average: ${loadavg()[1]?.toFixed(1)}.`,
    markdownTable(
      ["Report", `${tenth} clusters`, `${clusters} clusters`],
      pairs.map(({ before, after }) => [after.title, cell(before), cell(after)]),
    ),
    verdictTable([
      {
        measure: "Growth of peak memory",
        value: `${growth.toFixed(2)} times`,
        target: `at most ${MAX_GROWTH} times`,
        met: growth <= MAX_GROWTH,
      },
    ]),
  ].join("\n\n");
}
