import type { ClusterReader } from "../engine/cluster-reader.ts";
import { duplicateCluster, serverIsOtherCluster } from "../engine/conditions/rollout.ts";
import type { Protections } from "../engine/context.ts";
import { inventoryOf } from "../engine/inventory.ts";
import type { NodeView } from "../model/observations.ts";
import type { Condition } from "../model/reasons.ts";
import type { ClusterRecord } from "../model/records/cluster-record.ts";
import type { Verdict } from "../model/records/cluster-rollout.ts";
import { claimUid, findAgentCluster } from "./agent-identities.ts";
import { keys } from "./keys.ts";
import { IDENTITY } from "./record-types.ts";
import type { Table } from "./table.ts";
import type { State, Transaction } from "./transaction.ts";

export interface RefreshedCluster {
  cluster: ClusterRecord;
  /** Absent if the cluster has a problem. */
  nodes?: NodeView[];
}

export function withProblem(cluster: ClusterRecord, why: Condition, now: number): ClusterRecord {
  return { ...cluster, problem: { ...why, since: cluster.problem?.since ?? now } };
}

/** What a run sees goes into this record too. Otherwise it would list the versions from before until its own refresh. */
export function fleetRecordOfRun(own: ClusterRecord, protections: Protections | undefined): ClusterRecord | undefined {
  return own.fromRun && own.uid !== undefined && protections?.cluster.uid === own.uid ? protections.cluster : undefined;
}

/** A cluster that was unreachable when `run` named it may already be known, with its own labels and freezes. */
async function findDuplicate(table: Table, cluster: ClusterRecord, uid: string): Promise<Condition | undefined> {
  if (cluster.uid !== undefined) return undefined;
  const byAgent = cluster.fromRun ? await findAgentCluster(table, uid) : undefined;
  const imported = (await table.get(IDENTITY, keys.identity(uid))) ?? (byAgent && { uid, cluster: byAgent.name });
  const ofRuns = cluster.fromRun ? await table.get(IDENTITY, keys.identity(uid, true)) : undefined;
  const known = [imported, ofRuns].find((identity) => identity && identity.cluster !== cluster.name);
  return known && duplicateCluster(cluster, known);
}

/** Why nothing may be upgraded under this name. An agent's is checked each time: another may come to outrank it, or go. */
export async function checkSecondName(
  state: State,
  cluster: ClusterRecord,
  uid: string,
): Promise<(Verdict & { why: Condition }) | undefined> {
  if (!cluster.agent) {
    const why = await findDuplicate(state.table, cluster, uid);
    return why && { standing: "failed", why };
  }
  const known = (cluster.uid ?? uid) === uid ? await claimUid(state, cluster, uid) : undefined;
  return known && { standing: "blocked", why: duplicateCluster(cluster, known) };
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
  const { clock } = transaction.state;
  const { uid, version } = await reader.read({ kind: "identity" });
  if (cluster.uid !== undefined && cluster.uid !== uid) {
    return { cluster: withProblem(cluster, serverIsOtherCluster(cluster.server), clock.now()) };
  }
  const second = await checkSecondName(transaction.state, cluster, uid);
  if (second) return { cluster: withProblem(cluster, second.why, clock.now()) };
  const nodes = await reader.read({ kind: "nodes", which: "all" });
  const inventory = await inventoryOf(reader, version, nodes, clock.now());
  // What an agent reports is indexed apart, so that it cannot lock out the cluster that really has that UID.
  if (cluster.uid === undefined && !cluster.agent)
    transaction.put(IDENTITY, { uid, cluster: cluster.name, fromRun: cluster.fromRun }, undefined);
  return { cluster: { ...cluster, uid, inventory, problem: undefined }, nodes };
}
