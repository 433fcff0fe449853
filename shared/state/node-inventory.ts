// The stored list of each cluster's nodes. It is apart from the ClusterRecord, which every reconcile reads.

import * as z from "zod";
import { damagedRecord, MAX_ITEM_BYTES, MAX_TRANSACTION_BYTES } from "../adapters/store.ts";
import { compress, decompress } from "../agent/compression.ts";
import { digestOf } from "../data/digest.ts";
import { inventoryNodeOf, withChangedNodes } from "../engine/inventory.ts";
import { MAX_UNPACKED_BYTES } from "../model/limits.ts";
import type { NodeView } from "../model/observations.ts";
import { type ClusterRecord, type ClusterRef, isLive } from "../model/records/cluster-record.ts";
import { type InventoryNode, inventoryNodeSchema, type NodeInventory } from "../model/records/node-inventory.ts";
import { keys, ranges } from "./keys.ts";
import { recordsOf } from "./migration/pages.ts";
import { CLUSTER, NODE_INVENTORY } from "./record-types.ts";
import type { RecordPage, Table } from "./table.ts";
import type { Transaction } from "./transaction.ts";

const NODES_PER_PART = 200;
const MAX_PARTS = 32;
/** More than one cluster can have, so a page that starts at a cluster has all of its parts. */
const PARTS_PER_PAGE = 100;

const nodesSchema = z.array(inventoryNodeSchema);

function byName(a: InventoryNode, b: InventoryNode): number {
  return a.name < b.name ? -1 : 1;
}

/** A power of two, so that few changes of size move nodes between parts. */
function partsFor(nodes: number): number {
  return Math.min(MAX_PARTS, 2 ** Math.ceil(Math.log2(Math.max(1, nodes / NODES_PER_PART))));
}

function partOf(node: string, parts: number): number {
  return parts === 1 ? 0 : Number.parseInt(digestOf(node, 4), 16) % parts;
}

function nodesIn(record: NodeInventory): InventoryNode[] {
  const nodes = nodesSchema.safeParse(decompress(record.nodes, MAX_UNPACKED_BYTES)).data;
  if (!nodes) throw damagedRecord(NODE_INVENTORY.key(record), "nodes");
  return nodes;
}

/** Returns `before` itself if it has these nodes, and nothing if they are too large to store. */
function toPart(
  place: Omit<NodeInventory, "digest" | "nodes">,
  nodes: InventoryNode[],
  before: NodeInventory | undefined,
): NodeInventory | undefined {
  const json = JSON.stringify(nodes.sort(byName));
  const digest = digestOf(json);
  if (before?.digest === digest && before.parts === place.parts) return before;
  if (Buffer.byteLength(json) > MAX_UNPACKED_BYTES / 8) return undefined;
  const record = { ...place, digest, nodes: compress(nodes) };
  // All parts share one transaction with the cluster's other records.
  return record.nodes.length > 0.75 * Math.min(MAX_ITEM_BYTES, MAX_TRANSACTION_BYTES / place.parts)
    ? undefined
    : record;
}

/** Read them before the cluster itself, so that `putInventoryNodes` loses to whoever has seen it later. */
export function readInventoryParts(table: Table, { name, fromRun }: ClusterRef): Promise<NodeInventory[]> {
  return table.all(NODE_INVENTORY, ranges.nodeInventory(fromRun, name));
}

/** Writes only the parts that differ from `stored`. Nodes that are too large to store become unknown. */
export function putInventoryNodes(
  transaction: Transaction,
  { name: cluster, fromRun }: ClusterRef,
  nodes: NodeView[],
  stored: NodeInventory[],
): void {
  const parts = partsFor(nodes.length);
  const groups = Array.from({ length: parts }, (): InventoryNode[] => []);
  for (const node of nodes) groups[partOf(node.name, parts)]?.push(inventoryNodeOf(node));
  const before = new Map(stored.map((record) => [record.part, record]));
  const made = groups.flatMap(
    (group, part) => toPart({ cluster, fromRun, part, parts }, group, before.get(part)) ?? [],
  );
  const kept = made.length === parts ? made : [];
  for (const record of kept)
    if (record !== before.get(record.part)) transaction.put(NODE_INVENTORY, record, before.get(record.part));
  for (const record of stored) if (record.part >= kept.length) transaction.remove(NODE_INVENTORY, record);
}

/**
 * Updates a few nodes, given by name and null if they have gone, without reading all parts. Returns the cluster with
 * its summary updated to match, for the caller to store.
 */
export async function updateInventoryNodes(
  transaction: Transaction,
  cluster: ClusterRecord,
  seen: Map<string, NodeView | null>,
): Promise<ClusterRecord> {
  const { table } = transaction.state;
  const read = (part: number): Promise<NodeInventory | undefined> =>
    table.get(NODE_INVENTORY, keys.nodeInventory(cluster.name, part, cluster.fromRun));
  const first = await read(0);
  let { inventory } = cluster;
  if (!first || !inventory) return cluster;
  for (const part of new Set([...seen.keys()].map((name) => partOf(name, first.parts)))) {
    const before = part === 0 ? first : await read(part);
    if (before?.parts !== first.parts) continue;
    const nodes = nodesIn(before);
    const added = [...seen.values()].flatMap((node) =>
      node && partOf(node.name, first.parts) === part ? inventoryNodeOf(node) : [],
    );
    const after = toPart(before, [...nodes.filter(({ name }) => !seen.has(name)), ...added], before);
    if (!after || after === before) continue;
    transaction.put(NODE_INVENTORY, after, before);
    const removed = nodes.filter(({ name }) => seen.has(name));
    inventory = withChangedNodes(inventory, removed, added);
  }
  return { ...cluster, inventory };
}

/** Parts disagree on their number only while DynamoDB shows half of the write that changes it. */
function nodesOf({ inventory }: ClusterRecord, stored: NodeInventory[]): InventoryNode[] | undefined {
  const complete = stored.length > 0 && stored.every(({ parts }) => parts === stored.length);
  return inventory && complete ? stored.flatMap(nodesIn).sort(byName) : undefined;
}

/** In name order. Undefined if they have not been read yet. */
export async function readInventoryNodes(table: Table, cluster: ClusterRecord): Promise<InventoryNode[] | undefined> {
  return nodesOf(cluster, await readInventoryParts(table, cluster));
}

/** Like `readInventoryNodes`, for clusters that are asked for in name order. One query serves many of them. */
export function inventoryScanner(table: Table): (cluster: ClusterRecord) => Promise<InventoryNode[] | undefined> {
  let page: RecordPage<NodeInventory> | undefined;
  return async (cluster) => {
    if (cluster.fromRun) return readInventoryNodes(table, cluster);
    const { name } = cluster;
    if (!page || (page.next !== undefined && (page.records.at(-1)?.cluster ?? "") <= name))
      page = await table.page(NODE_INVENTORY, { ...ranges.nodeInventory(), after: name, limit: PARTS_PER_PAGE });
    const own = page.records.filter((record) => record.cluster === name);
    return nodesOf(cluster, own);
  };
}

export interface ClusterWithNodes {
  cluster: ClusterRecord;
  /** Undefined if they have not been read yet. */
  nodes: InventoryNode[] | undefined;
}

/** The fleet's clusters after that name, without the deleted ones, in name order and in constant memory. */
export async function* clustersWithNodes(table: Table, after?: string): AsyncIterable<ClusterWithNodes> {
  const scan = inventoryScanner(table);
  for await (const cluster of recordsOf(table, CLUSTER, { ...ranges.clusters, after }))
    if (isLive(cluster)) yield { cluster, nodes: await scan(cluster) };
}
