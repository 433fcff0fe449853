import { inventoryOf } from "../../shared/engine/inventory.ts";
import { judgePermissions, wantedPermissions } from "../../shared/engine/missing-permissions.ts";
import { ClusterError, UserError } from "../../shared/errors.ts";
import type { Call } from "../../shared/handler-context.ts";
import type { ImportInput } from "../../shared/model/api/operations.ts";
import type { ClusterClient } from "../../shared/model/cluster-client.ts";
import { publicServer } from "../../shared/model/credential.ts";
import { DEFAULT_NAMESPACE } from "../../shared/model/metadata.ts";
import type { Condition } from "../../shared/model/reasons.ts";
import type { Inventory } from "../../shared/model/records/cluster-record.ts";
import { SECOND } from "../../shared/time/clock.ts";
import { formatDuration } from "../../shared/time/duration.ts";

const HURRIED_MS = 3 * SECOND;

/** What a cluster showed of itself, or why it showed nothing. */
export interface Probe {
  uid?: string;
  inventory?: Inventory;
  problem?: Condition;
  warnings?: string[];
}

/** Gives a warning for each feature that the credential rules out, and refuses one that could upgrade nothing. */
async function checkAccess(client: ClusterClient, namespaces = [DEFAULT_NAMESPACE]): Promise<string[]> {
  const allowed = await client.read({ kind: "permissions", wanted: wantedPermissions(namespaces) });
  const { needed, warnings } = judgePermissions(namespaces, allowed);
  if (needed.length === 0) return warnings;
  throw new UserError(
    `The credential may not ${needed.join(", ")}. Grant what fleetroll manifest prints, or import an admin's kubeconfig with --service-account. For Plans in another namespace, give --namespace.`,
  );
}

export async function probe(
  { clients, clock }: Call,
  { credential, namespaces, forRun, hurry }: ImportInput,
): Promise<Probe> {
  const client = clients.connect(credential);
  // Closing the link ends its calls. The rollout then asks again, and holds up no other cluster while it does.
  const impatience = hurry ? AbortSignal.timeout(HURRIED_MS) : undefined;
  impatience?.addEventListener("abort", () => client.close());
  try {
    // A `run` finds out what it lacks as it goes, and needs no more than its own Plans do.
    const warnings = forRun ? [] : await checkAccess(client, namespaces);
    const [{ uid, version }, nodes] = await Promise.all([
      client.read({ kind: "identity" }),
      client.read({ kind: "nodes", which: "all" }),
    ]);
    return { uid, inventory: await inventoryOf(client, version, nodes, clock.now()), warnings };
  } catch (error) {
    if (!(error instanceof ClusterError)) throw error;
    const slow = `${publicServer(credential)} did not answer within ${formatDuration(HURRIED_MS)}.`;
    return { problem: { reason: error.reason, message: impatience?.aborted ? slow : error.message } };
  } finally {
    client.close();
  }
}
