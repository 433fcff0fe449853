import { digestOf } from "../data/digest.ts";
import { cordonIsOurs, stepMarkOf } from "../model/marks.ts";
import type { NodeView } from "../model/observations.ts";
import type { Inventory } from "../model/records/cluster-record.ts";
import type { InventoryNode } from "../model/records/node-inventory.ts";
import { compareToTarget, parseVersion } from "../model/version.ts";
import { type ClusterReader, unlessForbidden } from "./cluster-reader.ts";
import { detectDistribution, UNKNOWN_DISTRIBUTION } from "./distribution.ts";
import { isServer } from "./roles.ts";

const MAX_VERSIONS = 20;
const MAX_CORDONED = 10;
const MAX_TEXT = 200;

/** Changes with anything about the nodes that planning could depend on. */
export function digestOfNodes(nodes: NodeView[]): string {
  return digestOf(nodes.map((node) => ({ ...node, resourceVersion: undefined })));
}

export function inventoryNodeOf(node: NodeView): InventoryNode {
  const { name, ready, unschedulable, labels } = node;
  return {
    ...{ name, server: isServer(node), ready, unschedulable },
    leftCordoned: (cordonIsOurs(node) && !stepMarkOf(node)) || undefined,
    version: node.kubeletVersion,
    os: node.osImage?.slice(0, MAX_TEXT),
    kernel: node.kernel?.slice(0, MAX_TEXT),
    // The kubelet sets this label, and every agent sends labels.
    architecture: labels["kubernetes.io/arch"],
    runtime: node.runtime?.slice(0, MAX_TEXT),
    labels,
  };
}

/** The summary after some nodes were `removed` and others `added`. A node that has changed is in both. */
export function withChangedNodes(inventory: Inventory, removed: InventoryNode[], added: InventoryNode[]): Inventory {
  const kubelets = new Map(Object.entries(inventory.kubelets));
  const unlisted = inventory.oldest === undefined || kubelets.has(inventory.oldest) ? [] : [inventory.oldest];
  for (const { version } of removed) kubelets.set(version, (kubelets.get(version) ?? 0) - 1);
  for (const { version } of added) kubelets.set(version, (kubelets.get(version) ?? 0) + 1);
  const running = [...kubelets].filter(([, nodes]) => nodes > 0).sort(([, a], [, b]) => b - a);
  const [oldest] = [...running.map(([version]) => version), ...unlisted]
    .filter(parseVersion)
    .sort((a, b) => (compareToTarget(a, b) === "older" ? -1 : 1));
  const cordoned = [
    ...(inventory.cordoned ?? []).filter((name) => !removed.some((node) => node.name === name)),
    ...added.flatMap(({ name, leftCordoned }) => (leftCordoned ? name : [])),
  ];
  return {
    ...inventory,
    nodes: inventory.nodes - removed.length + added.length,
    kubelets: Object.fromEntries(running.slice(0, MAX_VERSIONS)),
    oldest,
    cordoned: cordoned.length > 0 ? cordoned.sort().slice(0, MAX_CORDONED) : undefined,
  };
}

/** `version` is the API server's. */
export async function inventoryOf(
  reader: Pick<ClusterReader, "read">,
  version: string,
  nodes: NodeView[],
  at: number,
): Promise<Inventory> {
  const detected = await unlessForbidden(detectDistribution(reader, version, nodes), () => undefined);
  const empty = { distribution: detected?.name ?? UNKNOWN_DISTRIBUTION, version, nodes: 0, kubelets: {}, at };
  return withChangedNodes(empty, [], nodes.map(inventoryNodeOf));
}
