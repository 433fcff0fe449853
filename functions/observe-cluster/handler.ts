import { requeueIfBetweenPolls } from "../../shared/agent/calls.ts";
import {
  afterClusterChange,
  expiryWarning,
  nextRefreshAt,
  owesExpiryNotice,
} from "../../shared/engine/cluster/refresh.ts";
import { digestOfNodes } from "../../shared/engine/inventory.ts";
import { checkEnded } from "../../shared/engine/rollout/stage-gate.ts";
import { nextDue } from "../../shared/engine/timing.ts";
import { ClusterError } from "../../shared/errors.ts";
import type { HandlerContext } from "../../shared/handler-context.ts";
import { nodeDigestOf } from "../../shared/kube/node-digest.ts";
import type { MessageOf } from "../../shared/model/messages.ts";
import { wantsEvent } from "../../shared/model/notification.ts";
import { type ClusterRecord, type ClusterRef, isImported } from "../../shared/model/records/cluster-record.ts";
import type { NewEvent } from "../../shared/model/records/event.ts";
import type { Notification } from "../../shared/model/upgrade.ts";
import type { ClusterRolloutKey } from "../../shared/state/cluster-context.ts";
import { putClusterRollout } from "../../shared/state/cluster-rollouts.ts";
import { recordEvent, writesPerEvent } from "../../shared/state/events.ts";
import { keys, ranges } from "../../shared/state/keys.ts";
import { putInventoryNodes, readInventoryParts } from "../../shared/state/node-inventory.ts";
import { CLUSTER, CLUSTER_ROLLOUT, ROLLOUT, UPGRADE } from "../../shared/state/record-types.ts";
import { type RefreshedCluster, refreshInventory, withProblem } from "../../shared/state/refresh-inventory.ts";
import { clusterRolloutsOf, dropRetiredCredential, removeDeletedCluster } from "../../shared/state/remove-cluster.ts";
import { assignInAllRollouts } from "../../shared/state/rollouts.ts";
import { enqueue, retryOnConflict, retryTransaction, type State, Transaction } from "../../shared/state/transaction.ts";
import { withSharedReads } from "./shared-reads.ts";

/** Of a transaction's writes, those for the events of one credential. */
const MAX_EVENT_WRITES = 80;
const MAX_NODES_IN_GROUP = 100;

async function readCluster(
  context: HandlerContext,
  transaction: Transaction,
  cluster: ClusterRecord,
): Promise<RefreshedCluster> {
  const stored = await readInventoryParts(context.table, cluster);
  try {
    const seen = await context.clients.use(context, cluster, (client) =>
      refreshInventory(transaction, cluster, client),
    );
    if (seen.nodes) putInventoryNodes(transaction, cluster, seen.nodes, stored);
    return seen;
  } catch (error) {
    if (!(error instanceof ClusterError)) throw error;
    return { cluster: withProblem(cluster, { reason: error.reason, message: error.message }, context.clock.now()) };
  }
}

/** Once for each credential, to each receiver of the Upgrades that select the cluster. */
async function reportExpiry(transaction: Transaction, cluster: ClusterRecord): Promise<ClusterRecord> {
  const { table, clock } = transaction.state;
  const message = expiryWarning(cluster, clock.now());
  if (message === undefined) return cluster;
  const event: NewEvent = { type: "CredentialExpiring", cluster: cluster.name, message };
  const upgrades = await table.all(UPGRADE, ranges.upgrades);
  const names: string[] = [];
  const told: Notification[] = [];
  for (const upgrade of upgrades.filter((each) => owesExpiryNotice(each, cluster, clock.now()))) {
    if (transaction.size + writesPerEvent(upgrade) > MAX_EVENT_WRITES) break;
    const { metadata, spec } = upgrade.resource;
    // A run's Secret is its own, so a receiver of the same name may be another.
    recordEvent(transaction, { ...event, upgrade: metadata.name }, upgrade, upgrade.run ? [] : told);
    if (!upgrade.run) told.push(...(spec.notify ?? []).filter((target) => wantsEvent(target, event.type)));
    names.push(metadata.name);
  }
  if (names.length === 0 && !cluster.expiryReported) recordEvent(transaction, event);
  return { ...cluster, expiryReported: [...(cluster.expiryReported ?? []), ...names] };
}

async function wakeClusterRollout(transaction: Transaction, key: ClusterRolloutKey, nodes?: string): Promise<void> {
  const { table, clock } = transaction.state;
  const clusterRollout = await table.get(CLUSTER_ROLLOUT, keys.clusterRollout(key.upgrade, key.cluster));
  const after = clusterRollout && afterClusterChange(clusterRollout, clock.now(), nodes);
  if (!after || after === clusterRollout) return;
  const upgrade = await table.get(UPGRADE, keys.upgrade(key.upgrade));
  const rollout = await table.get(ROLLOUT, keys.rollout(key.upgrade, after.rollout));
  if (!upgrade || !rollout || checkEnded(upgrade, rollout)) return;
  putClusterRollout(transaction, after, clusterRollout);
  transaction.send({ type: "step-cluster", ...key });
}

interface Subject extends ClusterRef {
  routine?: boolean;
  /** Leave a cluster that does not answer alone until it is due. Otherwise each duplicate would cost a timeout. */
  fromSweep?: boolean;
}

/** `before` serves the reads that precede the call to the cluster. */
async function refresh(context: HandlerContext, subject: Subject, before: State = context): Promise<void> {
  const { clock } = context;
  const { name, fromRun } = subject;
  await assignInAllRollouts(before, name, fromRun);
  let attempts = 0;
  let conflicts = 0;
  const answered = await retryOnConflict(async () => {
    const cluster = await (attempts++ === 0 ? before : context).table.get(CLUSTER, keys.cluster(name, fromRun));
    if (!cluster) return false;
    if (cluster.deletedAt !== undefined) return (await removeDeletedCluster(context, cluster)) ? false : undefined;
    const transaction = new Transaction(context);
    if (!isImported(cluster) || cluster.retired) {
      await dropRetiredCredential(context, cluster);
      transaction.put(CLUSTER, { ...cluster, due: undefined }, cluster);
      return (await transaction.commit()) ? false : undefined;
    }
    const isDue = cluster.due !== undefined && cluster.due <= clock.now();
    if (subject.fromSweep && cluster.problem && !isDue) return false;
    const routine = (isDue || subject.routine) && !cluster.problem;
    const { cluster: read, nodes } = await readCluster(context, transaction, cluster);
    const seen = await reportExpiry(transaction, nodes ? { ...read, nodesDigest: nodeDigestOf(nodes) } : read);
    const due = nextDue(cluster.due, nextRefreshAt(seen, clock.now(), context.refreshMs), clock.now());
    transaction.put(CLUSTER, { ...seen, due }, cluster);
    // Endless retries would fill a slow connection. Whoever wins the second conflict read later than this one did.
    if (!(await transaction.commit()) && ++conflicts < 2) return undefined;
    if (!nodes) return false;
    return { nodes: routine ? digestOfNodes(nodes) : undefined, same: seen.nodesDigest === cluster.nodesDigest };
  });
  if (!answered) return;
  // A plan that was made meanwhile may have missed a change, but not if there was none.
  for (const clusterRollout of await clusterRolloutsOf(answered.same ? before : context, subject)) {
    if (afterClusterChange(clusterRollout, clock.now(), answered.nodes) === clusterRollout) continue;
    const key = { upgrade: clusterRollout.upgrade, cluster: name };
    await retryTransaction(context, (each) => wakeClusterRollout(each, key, answered.nodes));
  }
}

/** An agent can keep a handler waiting for long, and many large clusters at once would not fit in its memory. */
function needsOwnMessage({ agent, inventory }: ClusterRecord): boolean {
  return agent !== undefined || (inventory?.nodes ?? 0) > MAX_NODES_IN_GROUP;
}

/** All at once, since an invocation is billed for its time. One that fails gets a message, and retries, of its own. */
async function refreshTogether(context: HandlerContext, names: string[]): Promise<void> {
  const shared = withSharedReads(context);
  async function refreshOne(name: string): Promise<void> {
    // The one query serves both the assignment and the waking of the rollouts.
    const [cluster] = await Promise.all([
      shared.table.get(CLUSTER, keys.cluster(name)),
      clusterRolloutsOf(shared, { name }),
    ]);
    if (cluster && needsOwnMessage(cluster)) await handOn(name);
    else await refresh(context, { name, routine: true, fromSweep: true }, shared);
  }
  const handOn = (cluster: string): Promise<void> =>
    enqueue(context, { type: "observe-cluster", cluster, routine: true });
  const results = await Promise.allSettled(names.map((name) => refreshOne(name).catch(() => handOn(name))));
  for (const result of results) if (result.status === "rejected") throw result.reason;
}

/** Refreshes a cluster's inventory, and wakes the rollouts that a change in it concerns. */
export function observeCluster(
  context: HandlerContext,
  { cluster, fromRun, routine, others }: Omit<MessageOf<"observe-cluster">, "type">,
): Promise<void> {
  if (others) return refreshTogether(context, [cluster, ...others]);
  const refreshing = refresh(context, { name: cluster, fromRun, routine });
  return requeueIfBetweenPolls(context, { type: "observe-cluster", cluster, fromRun, routine }, refreshing);
}
