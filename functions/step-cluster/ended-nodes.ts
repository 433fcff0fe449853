// Keeps the inventory true while a cluster is half upgraded, without listing all its nodes after each one.

import { CallPostponed } from "../../shared/agent/calls.ts";
import { sameData } from "../../shared/data/digest.ts";
import type { ClusterReader } from "../../shared/engine/cluster-reader.ts";
import type { ClusterContext, Decision } from "../../shared/engine/context.ts";
import { isServer } from "../../shared/engine/roles.ts";
import { ClusterError } from "../../shared/errors.ts";
import type { NodeView } from "../../shared/model/observations.ts";
import { isPreparatoryPart } from "../../shared/model/recipe.ts";
import { updateInventoryNodes } from "../../shared/state/node-inventory.ts";
import { CLUSTER } from "../../shared/state/record-types.ts";
import { fleetRecordOfRun } from "../../shared/state/refresh-inventory.ts";
import { type State, Transaction } from "../../shared/state/transaction.ts";

/** By name. Null for one that has gone. */
export type EndedNodes = Map<string, NodeView | null>;

/** The decision has read these nodes, so its reader has them. A plan records all nodes, so none is needed before one. */
export async function readEndedNodes(reader: ClusterReader, { changes, plan }: Decision): Promise<EndedNodes> {
  const ended: EndedNodes = new Map();
  for (const { before, after } of plan ? [] : changes) {
    if (!before?.run || after?.run || isPreparatoryPart(before.part)) continue;
    ended.set(before.node, await reader.read({ kind: "node", name: before.node }));
  }
  return ended;
}

async function readApiServerVersion(client: Pick<ClusterReader, "read">): Promise<string | undefined> {
  try {
    return (await client.read({ kind: "identity" })).version;
  } catch (error) {
    // The results of the round's actions are not stored yet, and must not be lost for this.
    if (error instanceof ClusterError || error instanceof CallPostponed) return undefined;
    throw error;
  }
}

/** A conflict is not retried: the plan after the last node, or the refresh after a failure, makes up for it. */
export async function recordEndedNodes(
  state: State,
  client: Pick<ClusterReader, "read">,
  records: ClusterContext,
  ended: EndedNodes,
): Promise<void> {
  if (ended.size === 0) return;
  const hasServer = [...ended.values()].some((node) => node && isServer(node));
  const version = hasServer ? await readApiServerVersion(client) : undefined;
  for (const before of [records.cluster, fleetRecordOfRun(records.cluster, records.protections)]) {
    if (!before?.inventory) continue;
    const transaction = new Transaction(state);
    const { inventory = before.inventory } = await updateInventoryNodes(transaction, before, ended);
    const after = { ...before, inventory: { ...inventory, version: version ?? inventory.version } };
    if (!sameData(before, after)) transaction.put(CLUSTER, after, before);
    await transaction.commit();
  }
}
