import { clusterCondition } from "../../shared/engine/rollout/stage-gate.ts";
import type { Input, Output } from "../../shared/model/api/operations.ts";
import type { ClusterGroup } from "../../shared/model/api/views.ts";
import { rolloutName } from "../../shared/model/records/rollout.ts";
import { keys, ranges } from "../../shared/state/keys.ts";
import { CLUSTER_ROLLOUT, STATE_INDEX } from "../../shared/state/record-types.ts";
import { newestRollout } from "../../shared/state/rollouts.ts";
import type { State } from "../../shared/state/transaction.ts";
import { upgradeNamed } from "./lookup.ts";
import { phaseIn, stageNameOf } from "./views.ts";

const GROUPED_PER_PAGE = 2000;

/** Reads only the state index, and one cluster's message for each group that has a reason. */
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

  async function withMessage(group: ClusterGroup): Promise<ClusterGroup> {
    const [first] = group.clusters;
    const clusterRollout =
      group.reason && first !== undefined
        ? await table.get(CLUSTER_ROLLOUT, keys.clusterRollout(name, first))
        : undefined;
    const why = clusterRollout && rollout && clusterCondition(upgrade, rollout, clusterRollout);
    return why && why.reason === group.reason ? { ...group, message: why.message } : group;
  }

  return { rollout: rolloutName(rollout), items: await Promise.all([...groups.values()].map(withMessage)), next };
}
