import type { Protections } from "../engine/context.ts";
import { stageOf } from "../engine/rollout/assignment.ts";
import type { Precondition } from "../model/records/agent.ts";
import type { ClusterRecord, ClusterRef } from "../model/records/cluster-record.ts";
import { type UpgradeRecord, usesRunCluster } from "../model/records/upgrade-record.ts";
import { keys, ranges } from "./keys.ts";
import { CLUSTER, IDENTITY, UPGRADE } from "./record-types.ts";
import type { Table } from "./table.ts";

// The fleet has its records of clusters, and `run` has others for those that a kubeconfig names.

/** The record that this Upgrade goes by. */
export function clusterFor(table: Table, upgrade: UpgradeRecord, name: string): Promise<ClusterRecord | undefined> {
  return table.get(CLUSTER, keys.cluster(name, usesRunCluster(upgrade, name)));
}

export async function clustersFor(table: Table, upgrade: UpgradeRecord, names: string[]): Promise<ClusterRecord[]> {
  const found = await Promise.all(names.map((name) => clusterFor(table, upgrade, name)));
  return found.filter((cluster) => cluster !== undefined);
}

/** All among which it selects. */
export function selectableClusters(table: Table, upgrade: UpgradeRecord): Promise<ClusterRecord[]> {
  return upgrade.scope ? clustersFor(table, upgrade, upgrade.scope) : table.all(CLUSTER, ranges.clusters);
}

/** The fleet's record of a run's cluster. Where a UID is unknown the name decides, which errs towards protecting it. */
export async function inFleet(
  table: Table,
  { name, fleetName = name, uid }: Pick<ClusterRecord, "name" | "fleetName" | "uid">,
): Promise<ClusterRecord | undefined> {
  const identity = uid === undefined ? undefined : await table.get(IDENTITY, keys.identity(uid));
  const found = await table.get(CLUSTER, keys.cluster(identity?.cluster ?? fleetName));
  const isAnother = uid !== undefined && found?.uid !== undefined && found.uid !== uid;
  return isAnother || found?.deletedAt !== undefined ? undefined : found;
}

/** Read anew for each decision, so that a freeze or an `import` that comes during a run counts. */
export async function protectionsOf(
  table: Table,
  upgrade: UpgradeRecord,
  own: ClusterRecord,
): Promise<Protections | undefined> {
  if (!upgrade.run) return undefined;
  const cluster = own.fromRun ? await inFleet(table, own) : own;
  if (!cluster) return undefined;
  const upgrades = (await table.all(UPGRADE, ranges.upgrades))
    .filter(({ run, deletedAt, resource }) => !run && deletedAt === undefined && resource.spec.freezes?.length)
    .filter((standing) => stageOf(standing, undefined, cluster) !== undefined);
  return { cluster, upgrades };
}

/** A run's cluster is paused in the fleet's record of it, so both count. */
export function revisionOfCluster(table: Table, cluster: ClusterRecord, fleets: ClusterRecord | undefined): string {
  return cluster.fromRun && fleets
    ? `${table.revisionOf(cluster)} ${table.revisionOf(fleets)}`
    : table.revisionOf(cluster);
}

/** Whether the records that an action was decided on are unchanged. Every pause, abort and deletion changes one. */
export async function preconditionHolds(table: Table, cluster: ClusterRecord, basis: Precondition): Promise<boolean> {
  const fleets = cluster.fromRun ? await inFleet(table, cluster) : undefined;
  if (revisionOfCluster(table, cluster, fleets) !== basis.ofCluster) return false;
  const upgrade = await table.get(UPGRADE, keys.upgrade(basis.upgrade));
  return upgrade !== undefined && table.revisionOf(upgrade) === basis.ofUpgrade;
}

/** The same, with the cluster's record read anew. */
export async function recheckPrecondition(
  table: Table,
  { name, fromRun }: ClusterRef,
  basis: Precondition,
): Promise<boolean> {
  const cluster = await table.get(CLUSTER, keys.cluster(name, fromRun));
  return cluster !== undefined && preconditionHolds(table, cluster, basis);
}
