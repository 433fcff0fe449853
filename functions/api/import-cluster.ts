import { sameData } from "../../shared/data/digest.ts";
import { expiryWarning, nextRefreshAt } from "../../shared/engine/cluster/refresh.ts";
import { UserError } from "../../shared/errors.ts";
import type { Call } from "../../shared/handler-context.ts";
import type { ImportInput, Output } from "../../shared/model/api/operations.ts";
import { publicServer } from "../../shared/model/credential.ts";
import { expiryOf } from "../../shared/model/credential-expiry.ts";
import { CLUSTER_NAME_LABEL } from "../../shared/model/labels.ts";
import { refuseMixUp } from "../../shared/model/mix-up.ts";
import { type ClusterRecord, isImported } from "../../shared/model/records/cluster-record.ts";
import { recordEvent } from "../../shared/state/events.ts";
import { keys } from "../../shared/state/keys.ts";
import { CLUSTER, CREDENTIAL, IDENTITY } from "../../shared/state/record-types.ts";
import { assignInAllRollouts } from "../../shared/state/rollouts.ts";
import { holdsCredential, sealCredential } from "../../shared/state/sealed.ts";
import { retryOnConflict, Transaction } from "../../shared/state/transaction.ts";
import { clusterItem } from "./list-resources.ts";
import { type Probe, probe } from "./probe.ts";
import { storeForRun } from "./runs/run-cluster.ts";
import { wakeRuns } from "./runs/upkeep.ts";

async function store(
  call: Call,
  input: ImportInput,
  { uid, inventory }: Probe,
): Promise<Output<"importCluster"> | undefined> {
  const { table, vault, clock, by } = call;
  const { name, credential } = input;
  const [now, server] = [clock.now(), publicServer(credential)];
  const before = await table.get(CLUSTER, keys.cluster(name));
  const identity = uid === undefined ? undefined : await table.get(IDENTITY, keys.identity(uid));
  if (uid !== undefined) refuseMixUp({ name, uid }, identity?.cluster, before);
  const live = before?.deletedAt === undefined ? before : undefined;
  const renews = live && isImported(live);
  const keeps = renews && (await holdsCredential(call, { name }, credential));
  const { [CLUSTER_NAME_LABEL]: _own, ...labels } = { ...live?.labels, ...input.labels };
  const cluster: ClusterRecord = {
    ...(keeps
      ? live
      : {
          ...live,
          server,
          agent: undefined,
          credentialId: call.newId(),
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
  // A look at once finishes an import that is cut short, and sends the notice of an expiry.
  cluster.due = result === "unchanged" && !live?.problem ? nextRefreshAt(cluster, now) : now;

  const transaction = new Transaction(call);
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
export async function importCluster(call: Call, input: ImportInput): Promise<Output<"importCluster">> {
  const seen = await probe(call, input);
  if (input.forRun) {
    const stored = await retryOnConflict(() => storeForRun(call, input, seen));
    // Other runs on it go by the labels that it has now.
    await assignInAllRollouts(call, stored.cluster.metadata.name, true);
    return stored;
  }
  if (seen.problem)
    throw new UserError(seen.problem.message, seen.problem.reason === "Unreachable" ? "unavailable" : "invalid");
  const imported = await retryOnConflict(() => store(call, input, seen));
  await assignInAllRollouts(call, input.name);
  await wakeRuns(call);
  return { ...imported, warnings: [...(seen.warnings ?? []), ...imported.warnings] };
}
