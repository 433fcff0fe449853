import pMap from "p-map";
import { type UpgradeRecord, usesRunCluster } from "../../shared/model/records/upgrade-record.ts";
import { wakeClusters, wakeClustersInProgress } from "../../shared/state/cluster-rollouts.ts";
import { keys } from "../../shared/state/keys.ts";
import { CLUSTER } from "../../shared/state/record-types.ts";
import { dropRetiredCredential } from "../../shared/state/remove-cluster.ts";
import { liveUpgrades, newestRollout } from "../../shared/state/rollouts.ts";
import { putRecord, retryOnConflict, type State } from "../../shared/state/transaction.ts";

const CONCURRENCY = 16;

/** After an edit of the fleet, which may have set or lifted a pause, a hold or a freeze that binds a run. */
export async function wakeRuns(state: State): Promise<void> {
  const runs = (await liveUpgrades(state.table)).filter(({ run }) => run);
  async function wake(run: UpgradeRecord): Promise<void> {
    const rollout = await newestRollout(state, run);
    if (!rollout) return;
    await wakeClustersInProgress(state, rollout);
    await wakeClusters(state, rollout, [{ standing: "held" }]);
  }
  await pMap(runs, wake, { concurrency: CONCURRENCY });
}

async function clustersOfRuns({ table }: State): Promise<Set<string>> {
  const upgrades = await liveUpgrades(table);
  return new Set(upgrades.flatMap((upgrade) => (upgrade.scope ?? []).filter((name) => usesRunCluster(upgrade, name))));
}

function retire(state: State, name: string): Promise<true> {
  return retryOnConflict(async () => {
    const cluster = await state.table.get(CLUSTER, keys.cluster(name, true));
    if (!cluster || cluster.deletedAt !== undefined) return true;
    const retired = { ...cluster, retired: true, problem: undefined, credentialExpiresAt: undefined, due: undefined };
    if (!(await putRecord(state, CLUSTER, retired, cluster))) return undefined;
    await dropRetiredCredential(state, retired);
    return true;
  });
}

/** Makes a change, and then drops the credentials of the clusters that no run uses any more. */
export async function withUnusedClustersRetired<T>(state: State, change: () => Promise<T>): Promise<T> {
  const before = await clustersOfRuns(state);
  const result = await change();
  const after = before.size > 0 ? await clustersOfRuns(state) : before;
  const unused = [...before].filter((name) => !after.has(name));
  await pMap(unused, (name) => retire(state, name), { concurrency: CONCURRENCY });
  return result;
}
