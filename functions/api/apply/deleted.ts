import pMap from "p-map";
import type { Applied } from "../../../shared/apply/deletions.ts";
import { once } from "../../../shared/data/collections.ts";
import type { ApiContext } from "../../../shared/handler-context.ts";
import type { ClusterRef } from "../../../shared/model/records/cluster-record.ts";
import type { ClusterRollout } from "../../../shared/model/records/cluster-rollout.ts";
import { type UpgradeRecord, usesRunCluster } from "../../../shared/model/records/upgrade-record.ts";
import { plansOf } from "../../../shared/model/upgrade.ts";
import { BOUNDED } from "../../../shared/state/cluster-rollouts.ts";
import { keys } from "../../../shared/state/keys.ts";
import { pruneChannels, pruneRunFiles, pruneUrls } from "../../../shared/state/prune.ts";
import { CLUSTER } from "../../../shared/state/record-types.ts";
import { clusterRolloutsOf, removeDeletedCluster } from "../../../shared/state/remove-cluster.ts";
import { assignInAllRollouts, liveUpgrades, newestRollout } from "../../../shared/state/rollouts.ts";
import { leftBehind, leftBehindBy } from "../left-behind.ts";
import { upgradeNamed } from "../lookup.ts";
import { untilClustersStop, untilUpgradesStop } from "../steer/in-flight.ts";

// What every way of deleting has in common: the warnings before it, and the waiting and cleaning up after it.

export interface DeleteContext extends ApiContext {
  /** By rollout. They take long to find in a large fleet, so a deletion that loses a race does not look again. */
  nodesLeft: Map<string, Promise<string[]>>;
}

export async function warnOfNodesLeft(context: DeleteContext, upgrade: UpgradeRecord): Promise<string[]> {
  const rollout = await newestRollout(context, upgrade);
  return rollout ? once(context.nodesLeft, rollout.id, () => leftBehindBy(context, rollout)) : [];
}

function unhealthyWarning({ cluster, standing, upgrade, stage, why }: ClusterRollout): string[] {
  if (standing !== "ailing") return [];
  return [
    `Cluster ${cluster} was unhealthy after its upgrade (${why?.reason}), and still counts against the maxFailures of stage ${stage}, whose other clusters now go on. If the release may be at fault: fleetroll pause ${upgrade}`,
  ];
}

/** A run has its own record and credential for a cluster, so it continues. */
async function runWarnings({ table }: ApiContext, clusters: ClusterRef[]): Promise<string[]> {
  const names = clusters.flatMap(({ name, fromRun }) => (fromRun ? [] : name));
  return (await liveUpgrades(table)).flatMap((upgrade) => {
    const { name } = upgrade.resource.metadata;
    return names
      .filter((cluster) => usesRunCluster(upgrade, cluster))
      .map(
        (cluster) =>
          `Upgrade ${name}, from fleetroll run, still reaches ${names.length > 1 ? cluster : "it"} with its own credential. To end that: fleetroll delete upgrade ${name}`,
      );
  });
}

function clustersAmong(deleted: Applied[]): ClusterRef[] {
  return deleted.flatMap(({ kind, record }) => (kind === "Cluster" ? record : []));
}

function upgradesAmong(deleted: Applied[]): UpgradeRecord[] {
  return deleted.flatMap(({ kind, record }) => (kind === "Upgrade" ? record : []));
}

/** What happens to the nodes of these Upgrades and Clusters. Call it before they are deleted. */
export async function deletionWarnings(context: DeleteContext, deleted: Applied[]): Promise<string[]> {
  const ofUpgrades = await pMap(upgradesAmong(deleted), (upgrade) => warnOfNodesLeft(context, upgrade), BOUNDED);
  const clusters = clustersAmong(deleted);
  if (clusters.length === 0) return ofUpgrades.flat();
  const clusterRollouts = (await pMap(clusters, (cluster) => clusterRolloutsOf(context, cluster), BOUNDED)).flat();
  return [
    ...ofUpgrades.flat(),
    ...(await leftBehind(context, clusterRollouts)),
    ...clusterRollouts.flatMap(unhealthyWarning),
    ...(await runWarnings(context, clusters)),
  ];
}

/** `observe-cluster` would do this too, but a credential should not wait for a pipeline that may not be running. */
async function removeCluster(context: ApiContext, { name, fromRun }: ClusterRef): Promise<void> {
  await assignInAllRollouts(context, name, fromRun);
  const cluster = await context.table.get(CLUSTER, keys.cluster(name, fromRun));
  if (cluster?.deletedAt !== undefined) await removeDeletedCluster(context, cluster);
}

/** Waits until what was deleted can cordon no further node, and removes what only it has used. */
export async function afterDeletions(context: ApiContext, deleted: Applied[]): Promise<void> {
  const plans = deleted.flatMap(({ kind, record }) => (kind === "Plan" ? record.resource.metadata.name : []));
  const upgrades = upgradesAmong(deleted);
  if (plans.length + upgrades.length > 0) {
    const users = (await liveUpgrades(context.table)).filter(({ resource }) =>
      plansOf(resource.spec).some((name) => plans.includes(name)),
    );
    await untilUpgradesStop(
      context,
      [...upgrades, ...users].map(({ resource }) => resource.metadata.name),
    );
    for (const { resource } of upgrades.filter(({ run }) => run))
      await pruneRunFiles(context, await upgradeNamed(context.table, resource.metadata.name, "or-deleted"));
    await Promise.all([pruneUrls(context), pruneChannels(context)]);
  }
  const clusters = clustersAmong(deleted);
  await untilClustersStop(
    context,
    clusters.map(({ name }) => name),
  );
  for (const cluster of clusters) if (!context.timeIsUp?.()) await removeCluster(context, cluster);
}
