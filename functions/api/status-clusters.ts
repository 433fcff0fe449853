import type { RolloutContext } from "../../shared/engine/rollout/assess.ts";
import type { Status } from "../../shared/model/api/views.ts";
import { readClusterRollouts } from "../../shared/state/cluster-rollouts.ts";
import { ranges } from "../../shared/state/keys.ts";
import { TASK } from "../../shared/state/record-types.ts";
import type { State } from "../../shared/state/transaction.ts";
import { bytesOf, firstThatFit, MAX_LIST_BYTES } from "./reply-size.ts";
import { clusterStatus } from "./views.ts";

const MAX_CLUSTERS = 100;
export const MAX_NODES = 100;

/** The clusters of a status, the worst first, with as many of their nodes as a reply can hold. */
export async function listClusters(
  { table }: State,
  context: Pick<RolloutContext, "upgrade" | "rollout">,
): Promise<Pick<Status, "clusters" | "truncated">> {
  const { clusterRollouts } = await readClusterRollouts(table, context.rollout, { limit: MAX_CLUSTERS + 1 });
  let truncated = clusterRollouts.length > MAX_CLUSTERS;
  const clusters = await Promise.all(
    clusterRollouts.slice(0, MAX_CLUSTERS).map(async (clusterRollout) => {
      const range = ranges.tasks(clusterRollout.upgrade, clusterRollout.cluster);
      const { records } = await table.page(TASK, { ...range, limit: MAX_NODES + 1 });
      truncated ||= records.length > MAX_NODES;
      return clusterStatus({ ...context, clusterRollout }, records.slice(0, MAX_NODES));
    }),
  );
  if (bytesOf(clusters) <= MAX_LIST_BYTES) return { clusters, truncated };
  const share = MAX_LIST_BYTES / clusters.length;
  const shortened = clusters.map(({ nodes, ...own }) => ({ ...own, nodes: firstThatFit(nodes, share - bytesOf(own)) }));
  return { clusters: shortened, truncated: true };
}
