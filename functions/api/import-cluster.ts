import { sameData } from "../../shared/data/digest.ts";
import { expiryWarning, nextRefreshAt } from "../../shared/engine/cluster/refresh.ts";
import { checkClusterIdentity } from "../../shared/engine/cluster-identity.ts";
import { inventoryOf } from "../../shared/engine/inventory.ts";
import { judgePermissions, wantedPermissions } from "../../shared/engine/missing-permissions.ts";
import { ClusterError, UserError } from "../../shared/errors.ts";
import type { ApiContext } from "../../shared/handler-context.ts";
import type { ImportInput, Output } from "../../shared/model/api/operations.ts";
import type { ClusterClient } from "../../shared/model/cluster-client.ts";
import { publicServer } from "../../shared/model/credential.ts";
import { expiryOf } from "../../shared/model/credential-expiry.ts";
import { CLUSTER_NAME_LABEL } from "../../shared/model/labels.ts";
import { DEFAULT_NAMESPACE } from "../../shared/model/metadata.ts";
import type { Condition } from "../../shared/model/reasons.ts";
import { type ClusterRecord, type Inventory, isImported } from "../../shared/model/records/cluster-record.ts";
import { recordEvent } from "../../shared/state/events.ts";
import { keys } from "../../shared/state/keys.ts";
import { CLUSTER, CREDENTIAL, IDENTITY } from "../../shared/state/record-types.ts";
import { assignInAllRollouts } from "../../shared/state/rollouts.ts";
import { holdsCredential, sealCredential } from "../../shared/state/sealed.ts";
import { retryOnConflict, Transaction } from "../../shared/state/transaction.ts";
import { SECOND } from "../../shared/time/clock.ts";
import { formatDuration } from "../../shared/time/duration.ts";
import { storeForRun } from "./import-for-run.ts";
import { clusterItem } from "./list-resources.ts";
import { wakeRuns } from "./runs.ts";

const HURRY_TIMEOUT_MS = 3 * SECOND;

/** What a first read of a cluster found, or why it failed. */
export interface Probe {
  uid?: string;
  inventory?: Inventory;
  problem?: Condition;
  warnings?: string[];
}

/** Warns of each feature that the credential lacks permission for. Throws if it could upgrade nothing. */
async function checkAccess(client: ClusterClient, namespaces = [DEFAULT_NAMESPACE]): Promise<string[]> {
  const allowed = await client.read({ kind: "permissions", wanted: wantedPermissions(namespaces) });
  const { needed, warnings } = judgePermissions(namespaces, allowed);
  if (needed.length === 0) return warnings;
  throw new UserError(
    `The credential may not ${needed.join(", ")}. Grant what fleetroll manifest prints, or import an admin's kubeconfig with --service-account. For Plans in another namespace, give --namespace.`,
  );
}

async function probe(
  { clients, clock }: ApiContext,
  { credential, namespaces, forRun, hurry }: ImportInput,
): Promise<Probe> {
  const client = clients.connect(credential);
  // Closing the client ends its calls. The rollout tries again later, without delaying other clusters.
  const timeout = hurry ? AbortSignal.timeout(HURRY_TIMEOUT_MS) : undefined;
  timeout?.addEventListener("abort", () => client.close());
  try {
    // A `run` needs only the permissions that its own Plans use, and reports a missing one when it gets there.
    const warnings = forRun ? [] : await checkAccess(client, namespaces);
    const [{ uid, version }, nodes] = await Promise.all([
      client.read({ kind: "identity" }),
      client.read({ kind: "nodes", which: "all" }),
    ]);
    return { uid, inventory: await inventoryOf(client, version, nodes, clock.now()), warnings };
  } catch (error) {
    if (!(error instanceof ClusterError)) throw error;
    const slow = `${publicServer(credential)} did not answer within ${formatDuration(HURRY_TIMEOUT_MS)}.`;
    return { problem: { reason: error.reason, message: timeout?.aborted ? slow : error.message } };
  } finally {
    client.close();
  }
}

async function store(
  context: ApiContext,
  input: ImportInput,
  { uid, inventory }: Probe,
): Promise<Output<"importCluster"> | undefined> {
  const { table, vault, clock, by } = context;
  const { name, credential } = input;
  const [now, server] = [clock.now(), publicServer(credential)];
  const before = await table.get(CLUSTER, keys.cluster(name));
  const identity = uid === undefined ? undefined : await table.get(IDENTITY, keys.identity(uid));
  if (uid !== undefined) checkClusterIdentity({ name, uid }, identity?.cluster, before);
  const live = before?.deletedAt === undefined ? before : undefined;
  const renews = live && isImported(live);
  const keeps = renews && (await holdsCredential(context, { name }, credential));
  const { [CLUSTER_NAME_LABEL]: _own, ...labels } = { ...live?.labels, ...input.labels };
  const cluster: ClusterRecord = {
    ...(keeps
      ? live
      : {
          ...live,
          server,
          agent: undefined,
          credentialId: context.newId(),
          credentialExpiresAt: expiryOf(credential),
          expiryReported: undefined,
        }),
    ...{ name, labels, spec: live?.spec ?? {}, importedAt: live?.importedAt ?? now },
    ...{
      uid: uid ?? before?.uid,
      inventory: inventory ?? live?.inventory,
      problem: undefined,
    },
  };
  const result = !renews ? "created" : keeps && sameData(labels, live.labels) ? "unchanged" : "renewed";
  const expiry = expiryWarning(cluster, now);
  // Being due at once makes observe-cluster finish an interrupted import, and send any expiry notice.
  cluster.due = result === "unchanged" && !live?.problem ? nextRefreshAt(cluster, now) : now;

  const transaction = new Transaction(context);
  transaction.put(CLUSTER, cluster, before);
  if (!keeps) transaction.overwrite(CREDENTIAL, await sealCredential(vault, name, credential));
  if (before?.agent) transaction.discard(keys.presence(name));
  if (uid !== undefined && !identity) transaction.put(IDENTITY, { uid, cluster: name }, undefined);
  if (result !== "unchanged") {
    recordEvent(transaction, {
      type: "Imported",
      cluster: name,
      by,
      message: `Cluster ${name} at ${cluster.server} was ${renews ? "imported again" : "imported"}.`,
    });
  }
  if (!(await transaction.commit())) return undefined;
  const replaced = live?.agent && `Cluster ${name} is now reached directly, and its agent's token no longer works.`;
  return {
    result,
    cluster: clusterItem(cluster),
    warnings: [expiry, replaced].filter((warning) => warning !== undefined),
  };
}

/** Adds a cluster, or renews its credential. The only way that credentials come in. */
export async function importCluster(context: ApiContext, input: ImportInput): Promise<Output<"importCluster">> {
  const seen = await probe(context, input);
  if (input.forRun) {
    const stored = await retryOnConflict(() => storeForRun(context, input, seen));
    // Other runs on it must follow its new labels.
    await assignInAllRollouts(context, stored.cluster.metadata.name, true);
    return stored;
  }
  if (seen.problem)
    throw new UserError(seen.problem.message, seen.problem.reason === "Unreachable" ? "unavailable" : "invalid");
  const imported = await retryOnConflict(() => store(context, input, seen));
  await assignInAllRollouts(context, input.name);
  await wakeRuns(context);
  return { ...imported, warnings: [...(seen.warnings ?? []), ...imported.warnings] };
}
