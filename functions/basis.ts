import type { Basis } from "../shared/model/records/agent.ts";
import type { ClusterRecord } from "../shared/model/records/cluster-record.ts";
import { keys } from "../shared/state/keys.ts";
import { CLUSTER, UPGRADE } from "../shared/state/kinds.ts";
import type { Table } from "../shared/state/table.ts";

/** Whether the records that an action was decided on are unchanged. Every pause, abort and deletion changes one. */
export async function basisHolds(table: Table, cluster: ClusterRecord, basis: Basis): Promise<boolean> {
  if (table.revisionOf(cluster) !== basis.ofCluster) return false;
  const upgrade = await table.get(UPGRADE, keys.upgrade(basis.upgrade));
  return upgrade !== undefined && table.revisionOf(upgrade) === basis.ofUpgrade;
}

/** The same, with the cluster's record read anew. */
export async function basisStillHolds(table: Table, name: string, basis: Basis): Promise<boolean> {
  const cluster = await table.get(CLUSTER, keys.cluster(name));
  return cluster !== undefined && basisHolds(table, cluster, basis);
}
