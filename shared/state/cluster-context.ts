import { LRUCache } from "lru-cache";
import { sameData } from "../data/digest.ts";
import { clusterRolloutEvents, heldEvents, taskEvents } from "../engine/cluster/events.ts";
import type { ClusterContext } from "../engine/context.ts";
import { preflightEvents } from "../engine/preflight/record.ts";
import type { HandlerContext } from "../handler-context.ts";
import type { ClusterRollout } from "../model/records/cluster-rollout.ts";
import type { NewEvent } from "../model/records/event.ts";
import type { TaskChange } from "../model/records/node-task.ts";
import type { Revision } from "../model/records/plan-record.ts";
import { revisionsOf } from "../model/records/rollout.ts";
import { calendarsAsOf } from "./calendars.ts";
import { stepMessage } from "./cluster-rollouts.ts";
import { protectionsOf } from "./clusters.ts";
import { recordEvent, wakeAlerts } from "./events.ts";
import { keys, ranges } from "./keys.ts";
import { CLUSTER, CLUSTER_ROLLOUT, REVISION, ROLLOUT, UPGRADE } from "./record-types.ts";
import { dropRetiredCredential } from "./remove-cluster.ts";
import type { Table } from "./table.ts";
import { saveClusterRollout } from "./tasks.ts";
import { enqueue, type State, type Transaction } from "./transaction.ts";

export interface ClusterRolloutKey {
  upgrade: string;
  cluster: string;
}

const MAX_CACHED_REVISIONS = 100;
const revisionCaches = new WeakMap<Table, LRUCache<string, Revision>>();

async function readRevision(table: Table, digest: string): Promise<Revision | undefined> {
  const cache = revisionCaches.get(table) ?? new LRUCache<string, Revision>({ max: MAX_CACHED_REVISIONS });
  revisionCaches.set(table, cache);
  const revision = cache.get(digest) ?? (await table.get(REVISION, keys.revision(digest)));
  if (revision) cache.set(digest, revision);
  return revision;
}

/** Adds revisions to `known`. They never change, so those in `known` or in this process's cache are not read again. */
export async function loadRevisions(table: Table, digests: string[], known: Map<string, Revision>): Promise<void> {
  // A task taken over from another pipeline may have no revision until planning replaces it.
  const missing = [...new Set(digests)].filter((digest) => digest !== "" && !known.has(digest));
  if (missing.length === 0) return;
  for (const revision of await Promise.all(missing.map((digest) => readRevision(table, digest)))) {
    if (revision) known.set(revision.digest, revision);
  }
}

/** Undefined if one of the records has been deleted since the message was sent. `written` is not read again. */
export async function loadClusterContext(
  { table, clock }: State,
  key: ClusterRolloutKey,
  revisions = new Map<string, Revision>(),
  written?: ClusterRollout,
): Promise<ClusterContext | undefined> {
  const [clusterRollout, upgrade] = await Promise.all([
    written ?? table.get(CLUSTER_ROLLOUT, keys.clusterRollout(key.upgrade, key.cluster)),
    table.get(UPGRADE, keys.upgrade(key.upgrade)),
  ]);
  if (!clusterRollout || !upgrade) return undefined;
  const [cluster, rollout, calendars] = await Promise.all([
    table.get(CLUSTER, keys.cluster(key.cluster, clusterRollout.fromRun)),
    table.get(ROLLOUT, keys.rollout(key.upgrade, clusterRollout.rollout)),
    calendarsAsOf(table, upgrade),
  ]);
  if (!cluster || !rollout) return undefined;
  const protections = await protectionsOf(table, upgrade, cluster);
  await loadRevisions(table, revisionsOf(rollout), revisions);
  return { now: clock.now(), upgrade, rollout, cluster, calendars, protections, clusterRollout, revisions };
}

export interface DecisionToRecord {
  clusterRollout: ClusterRollout;
  changes: TaskChange[];
  /** Actions follow, so write even if nothing changed: that proves no other worker was changing the records. */
  acting?: boolean;
  /** Beside those that follow from the change. */
  events?: NewEvent[];
  /** Stored only if something else is. */
  writtenAt?: number;
}

async function afterLockReleased(context: HandlerContext, { cluster }: ClusterContext): Promise<void> {
  const clusterRollouts = await context.table.all(CLUSTER_ROLLOUT, ranges.clusterRollouts(cluster.name));
  const waiting = clusterRollouts.filter(({ why }) => why?.reason === "ClusterBusy");
  await enqueue(context, ...waiting.map(stepMessage));
  const { name, fromRun } = cluster;
  if (cluster.deletedAt !== undefined) await enqueue(context, { type: "observe-cluster", cluster: name, fromRun });
  await dropRetiredCredential(context, cluster);
}

function mayEndTrouble(before: ClusterRollout, after: ClusterRollout): boolean {
  if (before.stallReported) return !after.stallReported;
  return (before.standing === "failed" || before.standing === "rechecking") && after.standing !== before.standing;
}

/**
 * Writes a decision about a cluster, with its events and messages. Returns the stored ClusterRollout, or undefined if
 * the records have changed since they were read.
 */
export async function recordDecision(
  context: HandlerContext,
  stored: ClusterContext,
  decision: DecisionToRecord,
): Promise<ClusterRollout | undefined> {
  const { clusterRollout: before, upgrade, rollout } = stored;
  const { clusterRollout: decided, acting, events = [], writtenAt = decided.writtenAt } = decision;
  // Only `step-cluster` calls hooks, so a result that planning has reached must wake it.
  const after = decided.maintenance && decided.due === undefined ? { ...decided, due: stored.now } : decided;
  const changes = decision.changes.filter((change) => !sameData(change.before, change.after));
  if (changes.length === 0 && !acting && sameData(before, after)) return before;

  const saved = await saveClusterRollout(context, {
    before,
    after: { ...after, writtenAt },
    changes,
    withChange(transaction: Transaction, change: TaskChange): void {
      for (const event of taskEvents(after, change)) recordEvent(transaction, event);
    },
    withClusterRollout(transaction: Transaction): void {
      const held = heldEvents({ rollout, cluster: stored.protections?.cluster ?? stored.cluster }, before, after);
      for (const event of [...preflightEvents(before, after), ...held, ...events]) recordEvent(transaction, event);
      for (const event of clusterRolloutEvents(stored, before, after)) recordEvent(transaction, event, upgrade);
      if (mayEndTrouble(before, after)) wakeAlerts(transaction, upgrade);
      if (before.standing !== after.standing || !sameData(before.slot, after.slot)) {
        transaction.send({ type: "advance-rollout", upgrade: after.upgrade });
      }
      // No last plan will record what state the failure has left the cluster in.
      if (after.standing === "failed" && after.begun && !["failed", "rechecking"].includes(before.standing))
        transaction.send({ type: "observe-cluster", cluster: after.cluster, fromRun: after.fromRun, routine: true });
    },
  });
  if (!saved) return undefined;
  context.onProgress?.({ clusterRollout: after, changes });
  if ((before.slot && !after.slot) || (before.maintenance && !after.maintenance && !after.slot))
    await afterLockReleased(context, stored);
  return saved;
}
