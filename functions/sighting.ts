import type { Why } from "../shared/model/reasons.ts";
import type { ClusterRecord } from "../shared/model/records/cluster-record.ts";
import { inventoryOf } from "../shared/rules/inventory.ts";
import type { Witness } from "../shared/rules/observing.ts";
import type { Batch } from "../shared/state/batch.ts";
import { keys } from "../shared/state/keys.ts";
import { IDENTITY } from "../shared/state/kinds.ts";

export function withProblem(cluster: ClusterRecord, why: Why, now: number): ClusterRecord {
  return { ...cluster, problem: { ...why, since: cluster.problem?.since ?? now } };
}

/**
 * A cluster's record, brought up to date with what the cluster shows. One that had not answered before has its
 * identity written to the batch. Throws a `ClusterError` if it does not answer.
 */
export async function sighted(
  batch: Batch,
  cluster: ClusterRecord,
  witness: Pick<Witness, "read">,
): Promise<ClusterRecord> {
  const { table, clock } = batch.state;
  const { uid, version } = await witness.read({ kind: "identity" });
  if (cluster.uid !== undefined && cluster.uid !== uid) {
    const message = `${cluster.server} now answers as another cluster than the one that was imported.`;
    return withProblem(cluster, { reason: "ClusterChanged", message }, clock.now());
  }
  const nodes = await witness.read({ kind: "nodes", which: "all" });
  if (cluster.uid === undefined && !(await table.get(IDENTITY, keys.identity(uid)))) {
    batch.put(IDENTITY, { uid, cluster: cluster.name }, undefined);
  }
  return { ...cluster, uid, inventory: inventoryOf(version, nodes, clock.now()), problem: undefined };
}
