import { ClusterError } from "../../shared/errors.ts";
import type { Call } from "../../shared/handler-context.ts";
import type { ClusterPreview } from "../../shared/model/api/views.ts";
import type { UpgradeRecord } from "../../shared/model/records/upgrade-record.ts";
import { resolveTarget } from "../../shared/resolve/resolve-target.ts";
import { clusterFor } from "../../shared/state/clusters.ts";
import { CLUSTER } from "../../shared/state/record-types.ts";
import { refreshInventory } from "../../shared/state/refresh-inventory.ts";
import { Transaction } from "../../shared/state/transaction.ts";

async function takeInventory(call: Call, upgrade: UpgradeRecord, name: string): Promise<void> {
  const cluster = await clusterFor(call.table, upgrade, name);
  if (!cluster) return;
  const transaction = new Transaction(call);
  try {
    const seen = await call.clients.use(call, cluster, (client) => refreshInventory(transaction, cluster, client));
    transaction.put(CLUSTER, seen.cluster, cluster);
    await transaction.commit();
  } catch (error) {
    // The preview of that cluster says why it does not answer.
    if (!(error instanceof ClusterError)) throw error;
  }
}

/**
 * A cluster that is not as it was last seen may need versions that the rollout lacks. Here they are found as a real
 * rollout finds them. False if no cluster lacked any.
 */
export async function resolveLateVersions(
  call: Call,
  upgrade: UpgradeRecord,
  previews: ClusterPreview[],
): Promise<boolean> {
  const late = previews.filter(({ blockers }) => blockers.some(({ reason }) => reason === "Resolving"));
  await Promise.all(late.map(({ name }) => takeInventory(call, upgrade, name)));
  for (const { name } of late) await resolveTarget(call, { upgrade: upgrade.resource.metadata.name, cluster: name });
  return late.length > 0;
}
