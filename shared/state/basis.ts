import type { Basis } from "../model/records/agent.ts";
import type { ClusterRecord, ClusterRef } from "../model/records/cluster-record.ts";
import { keys } from "./keys.ts";
import { CLUSTER, UPGRADE } from "./kinds.ts";
import type { Table } from "./table.ts";
import { inFleet } from "./upgrade-clusters.ts";

/** A run's cluster is paused in the fleet's record of it, so both count. */
export function revisionOfCluster(table: Table, cluster: ClusterRecord, fleets: ClusterRecord | undefined): string {
  return cluster.fromRun && fleets
    ? `${table.revisionOf(cluster)} ${table.revisionOf(fleets)}`
    : table.revisionOf(cluster);
}

/** Whether the records that an action was decided on are unchanged. Every pause, abort and deletion changes one. */
export async function basisHolds(table: Table, cluster: ClusterRecord, basis: Basis): Promise<boolean> {
  const fleets = cluster.fromRun ? await inFleet(table, cluster) : undefined;
  if (revisionOfCluster(table, cluster, fleets) !== basis.ofCluster) return false;
  const upgrade = await table.get(UPGRADE, keys.upgrade(basis.upgrade));
  return upgrade !== undefined && table.revisionOf(upgrade) === basis.ofUpgrade;
}

/** The same, with the cluster's record read anew. */
export async function basisStillHolds(table: Table, { name, fromRun }: ClusterRef, basis: Basis): Promise<boolean> {
  const cluster = await table.get(CLUSTER, keys.cluster(name, fromRun));
  return cluster !== undefined && basisHolds(table, cluster, basis);
}
