import pMap from "p-map";
import { clusterCondition } from "../../shared/engine/rollout/stage-gate.ts";
import type { Input, Output } from "../../shared/model/api/operations.ts";
import type { ClusterGroup } from "../../shared/model/api/views.ts";
import { type Rollout, rolloutName } from "../../shared/model/records/rollout.ts";
import type { UpgradeRecord } from "../../shared/model/records/upgrade-record.ts";
import { BOUNDED } from "../../shared/state/cluster-rollouts.ts";
import { clusterFor } from "../../shared/state/clusters.ts";
import { keys, ranges } from "../../shared/state/keys.ts";
import { CLUSTER_ROLLOUT, STATE_INDEX, type StateIndexEntry } from "../../shared/state/record-types.ts";
import { newestRollout } from "../../shared/state/rollouts.ts";
import type { Table } from "../../shared/state/table.ts";
import type { State } from "../../shared/state/transaction.ts";
import { upgradeNamed } from "./lookup.ts";
import { conditionFor, phaseIn, stageNameOf } from "./views.ts";

const GROUPED_PER_PAGE = 2000;

/** The index has no reason for a cluster that its rollout has halted, so such a group takes its first cluster's. */
async function withCondition(
  table: Table,
  upgrade: UpgradeRecord,
  rollout: Rollout,
  group: ClusterGroup,
): Promise<ClusterGroup> {
  const [first] = group.clusters;
  const needsOne = group.reason !== undefined || group.phase === "Blocked" || group.phase === "Failed";
  if (!needsOne || first === undefined) return group;
  const clusterRollout = await table.get(CLUSTER_ROLLOUT, keys.clusterRollout(rollout.upgrade, first));
  const why = clusterRollout && clusterCondition(upgrade, rollout, clusterRollout);
  if (!why || why.reason !== (group.reason ?? why.reason)) return group;
  return { ...group, ...conditionFor({ upgrade, rollout }, why) };
}

/** From each cluster's inventory, which also sees an uncordon by hand. A failure reports its own cordons. */
async function findCordons(
  table: Table,
  upgrade: UpgradeRecord,
  entries: StateIndexEntry[],
): Promise<Output<"listClusterGroups">["cordoned"]> {
  const candidates = entries.filter(({ mayHaveCordons, standing }) => mayHaveCordons && standing !== "failed");
  const clusters = await pMap(candidates, ({ cluster }) => clusterFor(table, upgrade, cluster), BOUNDED);
  return clusters.flatMap((cluster) =>
    cluster?.inventory?.cordoned ? { cluster: cluster.name, nodes: cluster.inventory.cordoned } : [],
  );
}

/** Beside the state index it reads only one cluster of each group, and those in which something was skipped. */
export async function listClusterGroups(
  state: State,
  { upgrade: name, after }: Input<"listClusterGroups">,
): Promise<Output<"listClusterGroups">> {
  const { table } = state;
  const upgrade = await upgradeNamed(table, name, "or-deleted");
  const rollout = await newestRollout(state, upgrade);
  if (!rollout) return { items: [] };
  const range = ranges.stateIndex(name, rollout.number);
  const { records, next } = await table.page(STATE_INDEX, { ...range, after, limit: GROUPED_PER_PAGE });
  const groups = new Map<string, ClusterGroup>();
  for (const entry of records) {
    const { standing, reason, cluster } = entry;
    const [stage, phase] = [stageNameOf(entry), phaseIn(rollout, standing)];
    const key = `${stage} ${phase} ${reason}`;
    const group = groups.get(key) ?? { stage, phase, reason, clusters: [] };
    groups.set(key, group);
    group.clusters.push(cluster);
  }
  const items = await Promise.all([...groups.values()].map((group) => withCondition(table, upgrade, rollout, group)));
  return { rollout: rolloutName(rollout), items, cordoned: await findCordons(table, upgrade, records), next };
}
