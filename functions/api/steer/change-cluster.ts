import { UserError } from "../../../shared/errors.ts";
import type { ApiContext } from "../../../shared/handler-context.ts";
import type { Input } from "../../../shared/model/api/operations.ts";
import type { Receipt } from "../../../shared/model/api/replies.ts";
import type { ClusterRecord } from "../../../shared/model/records/cluster-record.ts";
import type { EventType } from "../../../shared/model/records/event.ts";
import { recordEvent } from "../../../shared/state/events.ts";
import { CLUSTER } from "../../../shared/state/record-types.ts";
import { assignInAllRollouts } from "../../../shared/state/rollouts.ts";
import { retryTransaction } from "../../../shared/state/transaction.ts";
import { clusterNamed } from "../lookup.ts";
import { wakeRuns } from "../runs.ts";
import { untilClustersStop } from "./in-flight.ts";

interface Change extends Receipt {
  /** Absent if there is nothing to change. */
  after?: ClusterRecord;
}

/** Stores the change with its event, and returns once no node can start on the record as it was. */
export async function changeCluster(
  context: ApiContext,
  { cluster: name, reason }: Input<"unhold">,
  type: EventType,
  decide: (cluster: ClusterRecord) => Change | Promise<Change>,
): Promise<Receipt> {
  const { after, ...receipt } = await retryTransaction(context, async (transaction) => {
    const cluster = await clusterNamed(context.table, name);
    if (cluster.fromRun)
      throw new UserError(
        `Only fleetroll run knows cluster ${name}. Import it first: fleetroll import ${name} --kubeconfig FILE`,
        "conflict",
      );
    const change = await decide(cluster);
    if (!change.after) return change;
    // Being due makes `observe-cluster` tell the rollouts, should this process end before it has.
    transaction.put(CLUSTER, { ...change.after, due: context.clock.now() }, cluster);
    recordEvent(transaction, { type, cluster: name, by: context.by, note: reason, message: change.message });
    return change;
  });
  if (!after) return receipt;
  await assignInAllRollouts(context, name);
  await wakeRuns(context);
  await untilClustersStop(context, [name]);
  return receipt;
}
