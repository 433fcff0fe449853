import { dropCluster } from "../../engine/cluster-state.ts";
import { notInFleet } from "../../engine/conditions/cluster.ts";
import { secretsUsedBy } from "../../engine/jobs/plan-steps.ts";
import { trackStageChange } from "../../engine/rollout/assignment.ts";
import type { ClusterRecord } from "../../model/records/cluster-record.ts";
import { type ClusterRollout, LEFT } from "../../model/records/cluster-rollout.ts";
import type { UpgradeRecord } from "../../model/records/upgrade-record.ts";
import { plansOf, privateSecrets } from "../../model/upgrade.ts";
import { putClusterRollout } from "../cluster-rollouts.ts";
import { keys, ranges } from "../keys.ts";
import { CLUSTER, CLUSTER_ROLLOUT, CREDENTIAL, IDENTITY, PLAN, ROLLOUT, SECRET, UPGRADE } from "../record-types.ts";
import type { RecordType } from "../table.ts";
import { type Transaction, transact } from "../transaction.ts";
import type { Migration, Step } from "./step.ts";

/** Format 1 kept the clusters that only `run` knew among the fleet's. */
const OLD_CLUSTER: RecordType<ClusterRecord> = { ...CLUSTER, key: ({ name }) => keys.cluster(name) };

async function write(migration: Migration, fill: (transaction: Transaction) => void): Promise<void> {
  if (!(await transact(migration, fill))) throw new Error("A record has changed during the migration");
}

/** The originals stay, since nothing shows whether `apply` stored them too. */
async function copyPlansAndSecrets(migration: Migration, { resource }: UpgradeRecord): Promise<void> {
  const { table } = migration;
  const run = resource.metadata.name;
  const wanted: { name: string; namespace?: string }[] = privateSecrets(resource);
  for (const name of plansOf(resource.spec)) {
    const plan = await table.get(PLAN, keys.plan(name));
    if (!plan) continue;
    await write(migration, (transaction) => transaction.overwrite(PLAN, { ...plan, run }));
    const { namespace } = plan.resource.metadata;
    wanted.push(...secretsUsedBy(plan.resource).map((secret) => ({ name: secret.name, namespace })));
  }
  for (const { name, namespace } of wanted) {
    for (const secret of await table.all(SECRET, ranges.secrets(name))) {
      if (secret.namespace === (namespace ?? secret.namespace))
        await write(migration, (transaction) => transaction.overwrite(SECRET, { ...secret, run }));
    }
  }
}

/** In format 1 an Upgrade came from `run` if it had a scope. */
async function makePrivate(migration: Migration, upgrade: UpgradeRecord, ofRuns: Set<string>): Promise<void> {
  if (!upgrade.scope || upgrade.run) return;
  await copyPlansAndSecrets(migration, upgrade);
  const run = { name: upgrade.resource.metadata.name, imported: upgrade.scope.filter((name) => !ofRuns.has(name)) };
  await write(migration, (transaction) => transaction.put(UPGRADE, { ...upgrade, run }, upgrade));
}

/** An applied Upgrade that had selected the cluster drops it, after finishing its nodes in progress. */
async function moveClusterRollout(migration: Migration, before: ClusterRollout): Promise<void> {
  const { table, clock } = migration;
  const upgrade = await table.get(UPGRADE, keys.upgrade(before.upgrade));
  const rollout = await table.get(ROLLOUT, keys.rollout(before.upgrade, before.rollout));
  const moved = { ...before, fromRun: true };
  if (!upgrade || upgrade.run || upgrade.deletedAt !== undefined || rollout?.number !== upgrade.newest)
    return write(migration, (transaction) => putClusterRollout(transaction, moved, before));
  const now = clock.now();
  const why = notInFleet(before.cluster);
  const { clusterRollout, departures } = trackStageChange(
    { upgrade, rollout, now },
    before,
    dropCluster({ ...moved, stage: LEFT }, why, now),
  );
  await write(migration, (transaction) => {
    putClusterRollout(transaction, clusterRollout, before);
    transaction.put(ROLLOUT, { ...rollout, departures, due: now }, rollout);
  });
}

/** Whatever a Cluster document set stays in the fleet, as a cluster that is declared but not imported. */
async function moveCluster(migration: Migration, cluster: ClusterRecord): Promise<void> {
  const { table } = migration;
  const { name, uid, labels, annotations, spec, deletedAt } = cluster;
  for (const clusterRollout of await table.all(CLUSTER_ROLLOUT, ranges.clusterRollouts(name))) {
    if (!clusterRollout.fromRun) await moveClusterRollout(migration, clusterRollout);
  }
  const credential = await table.get(CREDENTIAL, keys.credential(name));
  const identity = uid === undefined ? undefined : await table.get(IDENTITY, keys.identity(uid));
  const declared = deletedAt === undefined && Object.keys({ ...labels, ...annotations, ...spec }).length > 0;
  await write(migration, (transaction) => {
    transaction.overwrite(CLUSTER, { ...cluster, annotations: undefined, spec: {} });
    if (declared) transaction.put(CLUSTER, { name, labels, annotations, spec, server: "", credentialId: "" }, cluster);
    else transaction.remove(OLD_CLUSTER, cluster);
    if (credential) {
      transaction.remove(CREDENTIAL, credential);
      transaction.overwrite(CREDENTIAL, { ...credential, fromRun: true });
    }
    if (identity?.cluster === name) {
      transaction.remove(IDENTITY, identity);
      transaction.overwrite(IDENTITY, { ...identity, fromRun: true });
    }
  });
}

/** Gives each run its own Plans and Secrets, and takes the clusters that only `run` knew out of the fleet. */
export const makeRunsPrivate: Step = {
  name: "private-runs",
  async run(migration) {
    const { table } = migration;
    const clusters = (await table.all(OLD_CLUSTER, ranges.clusters)).filter(({ fromRun }) => fromRun);
    const names = new Set(clusters.map(({ name }) => name));
    // Upgrades first, since this depends on the clusters not having moved yet.
    for (const upgrade of await table.all(UPGRADE, ranges.upgrades)) await makePrivate(migration, upgrade, names);
    for (const cluster of clusters) await moveCluster(migration, cluster);
  },
};
