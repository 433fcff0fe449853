import { UserError } from "../../shared/errors.ts";
import { isShortName } from "../../shared/model/names.ts";
import type { ClusterRecord } from "../../shared/model/records/cluster-record.ts";
import type { PlanRecord } from "../../shared/model/records/plan-record.ts";
import type { UpgradeRecord } from "../../shared/model/records/upgrade-record.ts";
import { keys, ranges } from "../../shared/state/keys.ts";
import { CLUSTER, PLAN, UPGRADE } from "../../shared/state/record-types.ts";
import { liveUpgrades } from "../../shared/state/rollouts.ts";
import type { RecordPage, Table } from "../../shared/state/table.ts";
import { nearest } from "../../shared/text/suggest.ts";
import { quoted } from "../../shared/text/wording.ts";
import { similarNames } from "./similar-names.ts";

export function notFound(kind: string, name: string, known: string[], remedy?: string): UserError {
  const likely = nearest(name, known);
  const hint =
    likely === undefined ? (remedy ?? `To list them: fleetroll get ${kind.toLowerCase()}s`) : `Did you mean ${likely}?`;
  return new UserError(`There is no ${kind} named ${quoted(name)}. ${hint}`, "not-found");
}

export async function upgradeNamed(table: Table, name: string, deleted?: "or-deleted"): Promise<UpgradeRecord> {
  const upgrade = isShortName(name) ? await table.get(UPGRADE, keys.upgrade(name)) : undefined;
  if (upgrade && (upgrade.deletedAt === undefined || deleted)) return upgrade;
  const known = (await liveUpgrades(table)).map(({ resource }) => resource.metadata.name);
  throw notFound("Upgrade", name, known);
}

function isLive(cluster: ClusterRecord | undefined): boolean {
  return cluster !== undefined && cluster.deletedAt === undefined;
}

async function similarClusters(table: Table, name: string): Promise<string[]> {
  const found = [ranges.clusters, ranges.runClusters].map((range) => similarNames(table, CLUSTER, range, name, isLive));
  return (await Promise.all(found)).flat();
}

/** The fleet's cluster of that name, or else the one that `run` knows by it. */
export async function clusterNamed(table: Table, name: string, deleted?: "or-deleted"): Promise<ClusterRecord> {
  const fleets = isShortName(name) ? await table.get(CLUSTER, keys.cluster(name)) : undefined;
  const runs = isShortName(name) && !isLive(fleets) ? await table.get(CLUSTER, keys.cluster(name, true)) : undefined;
  const cluster = isLive(runs) ? runs : (fleets ?? runs);
  if (cluster && (cluster.deletedAt === undefined || deleted)) return cluster;
  throw notFound("Cluster", name, await similarClusters(table, name));
}

/** One record for each name, as `clusterNamed` would choose it. */
export async function pageOfKnownClusters(
  table: Table,
  after: string | undefined,
  limit: number,
): Promise<RecordPage<ClusterRecord>> {
  const pages = await Promise.all(
    [ranges.clusters, ranges.runClusters].map((range) => table.page(CLUSTER, { ...range, after, limit })),
  );
  const byName = new Map<string, ClusterRecord>();
  for (const cluster of pages.flatMap(({ records }) => records)) {
    const earlier = byName.get(cluster.name);
    if (!earlier || (!isLive(earlier) && isLive(cluster))) byName.set(cluster.name, cluster);
  }
  const records = [...byName.values()].sort((a, b) => (a.name < b.name ? -1 : 1)).slice(0, limit);
  const more = byName.size > limit || pages.some(({ next }) => next !== undefined);
  return { records, next: more ? records.at(-1)?.name : undefined };
}

export async function planNamed(table: Table, name: string): Promise<PlanRecord> {
  const plan = isShortName(name) ? await table.get(PLAN, keys.plan(name)) : undefined;
  if (plan) return plan;
  throw notFound("Plan", name, await similarNames(table, PLAN, ranges.plans, name));
}
