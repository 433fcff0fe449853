import { digestOf, sameData } from "../../shared/data/digest.ts";
import { expiryWarning, nextRefreshAt } from "../../shared/engine/cluster/refresh.ts";
import { checkClusterIdentity } from "../../shared/engine/cluster-identity.ts";
import { isFinal } from "../../shared/engine/cluster-state.ts";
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
import type { NodeView } from "../../shared/model/observations.ts";
import type { Condition } from "../../shared/model/reasons.ts";
import { type ClusterRecord, holdAt, type Inventory, isImported } from "../../shared/model/records/cluster-record.ts";
import { findAgentCluster } from "../../shared/state/agent-identities.ts";
import { inFleet } from "../../shared/state/clusters.ts";
import { recordEvent } from "../../shared/state/events.ts";
import { keys } from "../../shared/state/keys.ts";
import { putInventoryNodes, readInventoryParts } from "../../shared/state/node-inventory.ts";
import { CLUSTER, CREDENTIAL, IDENTITY } from "../../shared/state/record-types.ts";
import { clusterRolloutsOf } from "../../shared/state/remove-cluster.ts";
import { assignInAllRollouts } from "../../shared/state/rollouts.ts";
import { holdsCredential, sealCredential } from "../../shared/state/sealed.ts";
import type { Table } from "../../shared/state/table.ts";
import { retryTransaction, type Transaction } from "../../shared/state/transaction.ts";
import { SECOND } from "../../shared/time/clock.ts";
import { formatDuration } from "../../shared/time/duration.ts";

import { clusterItem } from "./list-resources.ts";
import { wakeRuns } from "./runs.ts";

const HURRY_TIMEOUT_MS = 3 * SECOND;

interface Probe {
  uid?: string;
  inventory?: Inventory;
  nodes?: NodeView[];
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
    return { uid, nodes, inventory: await inventoryOf(client, version, nodes, clock.now()), warnings };
  } catch (error) {
    if (!(error instanceof ClusterError)) throw error;
    const slow = `${publicServer(credential)} did not answer within ${formatDuration(HURRY_TIMEOUT_MS)}.`;
    return { problem: { reason: error.reason, message: timeout?.aborted ? slow : error.message } };
  } finally {
    client.close();
  }
}

function isProtected(cluster: ClusterRecord, now: number): boolean {
  const { spec } = cluster;
  return (
    spec.paused === true || holdAt(cluster, now) !== undefined || Boolean(spec.windows?.length || spec.freezes?.length)
  );
}

/** The import is not refused, or an agent could lock a cluster out by reporting its UID. */
function displacedWarning(name: string, other: string, paused: boolean): string {
  const pause = ` Since ${other} has a pause, a hold, windows or freezes, ${name} starts paused. To go on, apply its Cluster with those that it needs, and with paused: false.`;
  return `The agent of cluster ${other} reports that it runs in this cluster. Nothing is upgraded as ${other} any more. Remove one of the two names with fleetroll delete cluster.${paused ? pause : ""}`;
}

async function storeInFleet(
  context: ApiContext,
  transaction: Transaction,
  input: ImportInput,
  { uid, inventory, nodes }: Probe,
): Promise<Output<"importCluster">> {
  const { table, vault, clock, by } = context;
  const { name, credential, timeZone } = input;
  const [now, server] = [clock.now(), publicServer(credential)];
  const before = await table.get(CLUSTER, keys.cluster(name));
  const identity = uid === undefined ? undefined : await table.get(IDENTITY, keys.identity(uid));
  if (uid !== undefined) checkClusterIdentity({ name, uid }, identity?.cluster, before);
  const live = before?.deletedAt === undefined ? before : undefined;
  const renews = live && isImported(live);
  const keeps = renews && (await holdsCredential(context, { name }, credential));
  const byAgent = uid === undefined || identity ? undefined : await findAgentCluster(table, uid);
  const displaced = byAgent?.name === name ? undefined : byAgent;
  const pauses = displaced !== undefined && isProtected(displaced, now);
  const spec = { ...live?.spec, ...(timeZone && { timeZone }), ...(pauses && { paused: true }) };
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
    ...{ name, labels, spec, importedAt: live?.importedAt ?? now },
    uid: uid ?? before?.uid,
    inventory: inventory ?? live?.inventory,
    problem: undefined,
    leftBehind: undefined,
  };
  const result = !renews
    ? "created"
    : keeps && sameData([labels, spec], [live.labels, live.spec])
      ? "unchanged"
      : "renewed";
  const expiry = expiryWarning(cluster, now);
  // Being due at once makes observe-cluster finish an interrupted import, and send any expiry notice.
  cluster.due = result === "unchanged" && !live?.problem ? nextRefreshAt(cluster, now, context.refreshMs) : now;

  transaction.put(CLUSTER, cluster, before);
  if (nodes) putInventoryNodes(transaction, cluster, nodes, await readInventoryParts(table, cluster));
  if (!keeps) transaction.overwrite(CREDENTIAL, await sealCredential(vault, name, credential));
  if (displaced) transaction.send({ type: "observe-cluster", cluster: displaced.name });
  if (before?.agent) transaction.discard(keys.presence(name));
  if (uid !== undefined && !identity) transaction.put(IDENTITY, { uid, cluster: name }, undefined);
  const message = `Cluster ${name} at ${cluster.server} was ${renews ? "imported again" : "imported"}.`;
  if (result !== "unchanged") recordEvent(transaction, { type: "Imported", cluster: name, by, message });
  const replaced = live?.agent && `Cluster ${name} is now reached directly, and its agent's token no longer works.`;
  return {
    result,
    cluster: clusterItem(cluster, now),
    warnings: [expiry, replaced, displaced && displacedWarning(name, displaced.name, pauses)].filter(
      (warning) => warning !== undefined,
    ),
  };
}

/** The fleet's name for that UID. */
async function findImportedName(table: Table, uid: string): Promise<string | undefined> {
  const identity = await table.get(IDENTITY, keys.identity(uid));
  return identity?.cluster ?? (await findAgentCluster(table, uid))?.name;
}

/** The name that an earlier run gave it. Once it is imported, that name counts only until the run finishes. */
async function earlierName(
  context: ApiContext,
  uid: string,
  imported: string | undefined,
): Promise<string | undefined> {
  const name = (await context.table.get(IDENTITY, keys.identity(uid, true)))?.cluster;
  if (name === undefined || imported === undefined) return name;
  const clusterRollouts = await clusterRolloutsOf(context, { name, fromRun: true });
  const retired = (await context.table.get(CLUSTER, keys.cluster(name, true)))?.retired;
  const unfinished = clusterRollouts.some(
    ({ standing, slot }) => slot || (!retired && (!isFinal(standing) || standing === "failed")),
  );
  return unfinished ? name : undefined;
}

/** The name that the cluster is known by already, or else the first that no other cluster has. */
async function chooseName(
  context: ApiContext,
  known: (string | undefined)[],
  suggested: string,
  server: string,
  uid?: string,
): Promise<string> {
  const isAnother = (other: ClusterRecord | undefined): boolean => {
    if (!other || !isImported(other)) return false;
    return other.uid === undefined || uid === undefined ? other.server !== server : other.uid !== uid;
  };
  const suffixed = (of: unknown): string => `${suggested.slice(0, 56).replace(/[.-]+$/, "")}-${digestOf(of, 6)}`;
  for (const name of [...known, suggested, suffixed(server)].filter((each) => each !== undefined)) {
    if (isAnother(await context.table.get(CLUSTER, keys.cluster(name, true)))) continue;
    if (known.includes(name) || !isAnother(await context.table.get(CLUSTER, keys.cluster(name)))) return name;
  }
  return suffixed([server, uid]);
}

/** Stores a cluster that was given to `run`, apart from the fleet. */
async function storeForRun(
  context: ApiContext,
  transaction: Transaction,
  input: ImportInput,
  seen: Probe,
): Promise<Output<"importCluster">> {
  const { table, vault, clock, by } = context;
  const { credential } = input;
  const [now, server] = [clock.now(), publicServer(credential)];
  const imported = seen.uid === undefined ? undefined : await findImportedName(table, seen.uid);
  const earlier = seen.uid === undefined ? undefined : await earlierName(context, seen.uid, imported);
  const name = await chooseName(context, [earlier, imported], input.name, server, seen.uid);
  const before = await table.get(CLUSTER, keys.cluster(name, true));
  const live = before?.deletedAt === undefined ? before : undefined;
  const uid = seen.uid ?? before?.uid;
  const fleetName = imported ?? (seen.uid === undefined ? (before?.fleetName ?? input.name) : input.name);
  const fleets = await inFleet(table, { name, fleetName, uid });
  // For a cluster that did not answer, a record that matches only by another name lends it no labels or inventory.
  const fleetRecord = uid !== undefined || fleets?.name === name ? fleets : undefined;
  const labels = { ...fleetRecord?.labels, ...input.labels };
  const same = live && (await holdsCredential(context, { name, fromRun: true }, credential)) ? live : undefined;
  const problem = seen.problem && { ...seen.problem, since: now };
  const cluster: ClusterRecord = {
    ...{ name, fromRun: true, fleetName, labels, spec: {} },
    ...{ uid, server, problem, inventory: seen.inventory ?? live?.inventory ?? fleetRecord?.inventory },
    ...{ credentialId: same?.credentialId ?? context.newId(), credentialExpiresAt: expiryOf(credential) },
    expiryReported: same?.expiryReported,
    importedAt: live?.importedAt ?? now,
    due: nextRefreshAt({ name, problem }, now, context.refreshMs),
  };

  transaction.put(CLUSTER, cluster, before);
  if (seen.nodes) putInventoryNodes(transaction, cluster, seen.nodes, await readInventoryParts(table, cluster));
  // Written each time, since a retired cluster may lose it at any moment before this.
  transaction.overwrite(CREDENTIAL, { ...(await sealCredential(vault, name, credential)), fromRun: true });
  if (uid !== undefined) transaction.overwrite(IDENTITY, { uid, cluster: name, fromRun: true });
  if (!same) {
    const message = `Cluster ${name} at ${server} was named to fleetroll run, with a credential that only runs use.`;
    recordEvent(transaction, { type: "Imported", cluster: name, by, message });
  }
  const expiry = expiryWarning(cluster, now);
  return {
    result: same ? "unchanged" : live ? "renewed" : "created",
    cluster: clusterItem(cluster, now),
    warnings: expiry === undefined ? [] : [expiry],
  };
}

/** Adds a cluster, or renews its credential. The only way that credentials come in. */
export async function importCluster(context: ApiContext, input: ImportInput): Promise<Output<"importCluster">> {
  const seen = await probe(context, input);
  if (input.forRun) {
    const stored = await retryTransaction(context, (transaction) => storeForRun(context, transaction, input, seen));
    // Other runs on it must follow its new labels.
    await assignInAllRollouts(context, stored.cluster.metadata.name, true);
    return stored;
  }
  if (seen.problem)
    throw new UserError(seen.problem.message, seen.problem.reason === "Unreachable" ? "unavailable" : "invalid");
  const imported = await retryTransaction(context, (transaction) => storeInFleet(context, transaction, input, seen));
  await assignInAllRollouts(context, input.name);
  await wakeRuns(context);
  return { ...imported, warnings: [...(seen.warnings ?? []), ...imported.warnings] };
}
