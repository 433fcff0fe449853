import { LRUCache } from "lru-cache";
import type { ClusterContext } from "../engine/context.ts";
import type { HandlerContext } from "../handler-context.ts";
import type { Revision } from "../model/records/plan-record.ts";
import { revisionsOf } from "../model/records/rollout.ts";
import { protectionsOf } from "./clusters.ts";
import { keys } from "./keys.ts";
import { CLUSTER, CLUSTER_ROLLOUT, REVISION, ROLLOUT, UPGRADE } from "./record-types.ts";
import type { Table } from "./table.ts";

export interface ClusterRolloutKey {
  upgrade: string;
  cluster: string;
}

const MAX_KEPT_REVISIONS = 100;
const keptRevisions = new WeakMap<Table, LRUCache<string, Revision>>();

async function readRevision(table: Table, digest: string): Promise<Revision | undefined> {
  const kept = keptRevisions.get(table) ?? new LRUCache<string, Revision>({ max: MAX_KEPT_REVISIONS });
  keptRevisions.set(table, kept);
  const revision = kept.get(digest) ?? (await table.get(REVISION, keys.revision(digest)));
  if (revision) kept.set(digest, revision);
  return revision;
}

/** Revisions never change, so those already in `known`, or lately read by this process, are not read again. */
export async function loadRevisions(table: Table, digests: string[], known: Map<string, Revision>): Promise<void> {
  // A task that was taken over from another pipeline may have none, until planning replaces it.
  const missing = [...new Set(digests)].filter((digest) => digest !== "" && !known.has(digest));
  for (const revision of await Promise.all(missing.map((digest) => readRevision(table, digest)))) {
    if (revision) known.set(revision.digest, revision);
  }
}

/** Nothing, if the message outlived what it was about. */
export async function loadClusterContext(
  { table, clock }: HandlerContext,
  key: ClusterRolloutKey,
  revisions = new Map<string, Revision>(),
): Promise<ClusterContext | undefined> {
  const [clusterRollout, upgrade] = await Promise.all([
    table.get(CLUSTER_ROLLOUT, keys.clusterRollout(key.upgrade, key.cluster)),
    table.get(UPGRADE, keys.upgrade(key.upgrade)),
  ]);
  if (!clusterRollout || !upgrade) return undefined;
  const [cluster, rollout] = await Promise.all([
    table.get(CLUSTER, keys.cluster(key.cluster, clusterRollout.fromRun)),
    table.get(ROLLOUT, keys.rollout(key.upgrade, clusterRollout.rollout)),
  ]);
  if (!cluster || !rollout) return undefined;
  const protections = await protectionsOf(table, upgrade, cluster);
  await loadRevisions(table, revisionsOf(rollout), revisions);
  return { now: clock.now(), upgrade, rollout, cluster, protections, clusterRollout, revisions };
}
