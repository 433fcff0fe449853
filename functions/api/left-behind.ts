import { CLUSTER_STATES, type ClusterRollout } from "../../shared/model/records/cluster-rollout.ts";
import type { NodeTask } from "../../shared/model/records/node-task.ts";
import type { Rollout } from "../../shared/model/records/rollout.ts";
import { readClusterRollouts } from "../../shared/state/cluster-rollouts.ts";
import { ranges } from "../../shared/state/keys.ts";
import { TASK } from "../../shared/state/record-types.ts";
import type { Table } from "../../shared/state/table.ts";
import { listOf } from "../../shared/text/wording.ts";

/** A cluster that is only waiting may still have a node that an earlier rollout left cordoned. */
const UNFINISHED = CLUSTER_STATES.filter((state) => state !== "succeeded");

export async function unfinishedClusterRollouts(table: Table, rollout: Rollout): Promise<ClusterRollout[]> {
  const pages = await Promise.all(UNFINISHED.map((standing) => readClusterRollouts(table, rollout, { standing })));
  return pages.flatMap(({ clusterRollouts }) => clusterRollouts);
}

function namesOf(tasks: NodeTask[]): string {
  return listOf([...new Set(tasks.map(({ cluster, node }) => `${cluster}/${node}`))], 10);
}

/** Says what will happen to the nodes that are out of service, when a command ends these clusters' upgrades. */
export async function leftBehind(
  table: Table,
  clusterRollouts: ClusterRollout[],
  onlyNode?: string,
): Promise<string[]> {
  const buckets = clusterRollouts.flatMap(({ upgrade, cluster, slot }) => [
    table.all(TASK, ranges.tasks(upgrade, cluster, "failed")),
    slot ? table.all(TASK, ranges.tasks(upgrade, cluster, "active")) : [],
  ]);
  const tasks = (await Promise.all(buckets)).flat().filter(({ node }) => onlyNode === undefined || node === onlyNode);
  const begun = namesOf(tasks.filter(({ run }) => run?.touched));
  const notBegun = namesOf(tasks.filter(({ run }) => run && !run.touched));
  const failed = namesOf(tasks.filter(({ cordoned }) => cordoned));
  return [
    begun && `The upgrade has begun on ${begun}, and will be completed. If it fails there, the node stays cordoned.`,
    notBegun && `Will be uncordoned, unless its upgrade has already started: ${notBegun}.`,
    failed && `Left cordoned after a failure: ${failed}. Once a node is healthy: kubectl uncordon NODE`,
  ].filter(Boolean);
}
