import { digestOf } from "../../shared/data/digest.ts";
import { expiryWarning, nextRefreshAt } from "../../shared/engine/cluster/refresh.ts";
import { isFinal } from "../../shared/engine/cluster-state.ts";
import type { ApiContext } from "../../shared/handler-context.ts";
import type { ImportInput, Output } from "../../shared/model/api/operations.ts";
import { publicServer } from "../../shared/model/credential.ts";
import { expiryOf } from "../../shared/model/credential-expiry.ts";
import { type ClusterRecord, isImported } from "../../shared/model/records/cluster-record.ts";
import { inFleet } from "../../shared/state/clusters.ts";
import { recordEvent } from "../../shared/state/events.ts";
import { keys, ranges } from "../../shared/state/keys.ts";
import { CLUSTER, CREDENTIAL, IDENTITY, PRESENCE } from "../../shared/state/record-types.ts";
import { clusterRolloutsOf } from "../../shared/state/remove-cluster.ts";
import { holdsCredential, sealCredential } from "../../shared/state/sealed.ts";
import type { Table } from "../../shared/state/table.ts";
import { Transaction } from "../../shared/state/transaction.ts";
import type { Probe } from "./import-cluster.ts";
import { clusterItem } from "./list-resources.ts";

/** The fleet's name for that UID. An agent could report any UID, so its cluster is not indexed, and is searched for. */
async function findImportedName(table: Table, uid: string): Promise<string | undefined> {
  const identity = await table.get(IDENTITY, keys.identity(uid));
  if (identity) return identity.cluster;
  const { records: agents } = await table.page(PRESENCE, { ...ranges.presences, limit: 1 });
  const fleet = agents.length > 0 ? await table.all(CLUSTER, ranges.clusters) : [];
  return fleet.find((cluster) => cluster.uid === uid && cluster.deletedAt === undefined)?.name;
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

/** Stores a cluster that was given to `run`, apart from the fleet. Undefined after a write conflict. */
export async function storeForRun(
  context: ApiContext,
  input: ImportInput,
  seen: Probe,
): Promise<Output<"importCluster"> | undefined> {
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
    ...{
      expiryReported: same?.expiryReported,
      importedAt: live?.importedAt ?? now,
      due: nextRefreshAt({ name, problem }, now),
    },
  };

  const transaction = new Transaction(context);
  transaction.put(CLUSTER, cluster, before);
  // Written each time, since a retired cluster may lose it at any moment before this.
  transaction.overwrite(CREDENTIAL, { ...(await sealCredential(vault, name, credential)), fromRun: true });
  if (uid !== undefined) transaction.overwrite(IDENTITY, { uid, cluster: name, fromRun: true });
  if (!same) {
    const message = `Cluster ${name} at ${server} was named to fleetroll run, with a credential that only runs use.`;
    recordEvent(transaction, { type: "Imported", cluster: name, by, message });
  }
  if (!(await transaction.commit())) return undefined;
  const expiry = expiryWarning(cluster, now);
  return {
    result: same ? "unchanged" : live ? "renewed" : "created",
    cluster: clusterItem(cluster),
    warnings: expiry === undefined ? [] : [expiry],
  };
}
