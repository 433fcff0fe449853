import type { ClusterReader } from "../engine/cluster-reader.ts";
import { duplicateCluster, serverIsOtherCluster } from "../engine/conditions/rollout.ts";
import { inventoryOf } from "../engine/inventory.ts";
import type { NodeView } from "../model/observations.ts";
import type { Condition } from "../model/reasons.ts";
import type { ClusterRecord } from "../model/records/cluster-record.ts";
import { keys } from "./keys.ts";
import { IDENTITY } from "./record-types.ts";
import type { Table } from "./table.ts";
import type { Transaction } from "./transaction.ts";

export interface RefreshedCluster {
  cluster: ClusterRecord;
  /** Absent if the cluster has a problem. */
  nodes?: NodeView[];
}

export function withProblem(cluster: ClusterRecord, why: Condition, now: number): ClusterRecord {
  return { ...cluster, problem: { ...why, since: cluster.problem?.since ?? now } };
}

/** A cluster that was unreachable when `run` named it may already be known, with its own labels and freezes. */
export async function findDuplicate(
  table: Table,
  cluster: ClusterRecord,
  reader: Pick<ClusterReader, "read">,
): Promise<Condition | undefined> {
  if (cluster.uid !== undefined) return undefined;
  const { uid } = await reader.read({ kind: "identity" });
  const imported = await table.get(IDENTITY, keys.identity(uid));
  const ofRuns = cluster.fromRun ? await table.get(IDENTITY, keys.identity(uid, true)) : undefined;
  const known = [imported, ofRuns].find((identity) => identity && identity.cluster !== cluster.name);
  return known && duplicateCluster(cluster, known);
}

/**
 * Reads a cluster and returns its updated record. On its first answer, its identity is added to the transaction. Throws
 * a `ClusterError` if it does not answer.
 */
export async function refreshInventory(
  transaction: Transaction,
  cluster: ClusterRecord,
  reader: Pick<ClusterReader, "read">,
): Promise<RefreshedCluster> {
  const { table, clock } = transaction.state;
  const { uid, version } = await reader.read({ kind: "identity" });
  if (cluster.uid !== undefined && cluster.uid !== uid) {
    return { cluster: withProblem(cluster, serverIsOtherCluster(cluster.server), clock.now()) };
  }
  const duplicate = await findDuplicate(table, cluster, reader);
  if (duplicate) return { cluster: withProblem(cluster, duplicate, clock.now()) };
  const nodes = await reader.read({ kind: "nodes", which: "all" });
  const inventory = await inventoryOf(reader, version, nodes, clock.now());
  // An agent could report any UID, and so lock out the cluster that really has it.
  if (cluster.uid === undefined && !cluster.agent)
    transaction.put(IDENTITY, { uid, cluster: cluster.name, fromRun: cluster.fromRun }, undefined);
  return { cluster: { ...cluster, uid, inventory, problem: undefined }, nodes };
}
