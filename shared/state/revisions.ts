import { MAX_WRITES } from "../adapters/store.ts";
import { chunksOf } from "../data/collections.ts";
import { digestOf } from "../data/digest.ts";
import { secretsUsedBy } from "../engine/jobs/plan-steps.ts";
import { hashesSealedUrl } from "../engine/plan-hash.ts";
import { planSource, type Source } from "../engine/target/sources.ts";
import type { NamespacedName } from "../model/observations.ts";
import type { Plan } from "../model/plan.ts";
import type { Pruning, Revision } from "../model/records/plan-record.ts";
import { revisionsOf } from "../model/records/rollout.ts";
import { MINUTE } from "../time/clock.ts";
import { keys, ranges } from "./keys.ts";
import { CLUSTER, PLAN, PRUNING, REVISION, ROLLOUT, SECRET, TASK, UPGRADE } from "./record-types.ts";
import { openPlan, type SealedStore } from "./sealed.ts";
import type { Table } from "./table.ts";
import { putRecord, retryTransaction, type State, Transaction, transact } from "./transaction.ts";

// A revision is an immutable copy of a Plan with the hashes of its Secrets. Rollouts and tasks refer to it by digest.

/** Plans and Secrets as they are stored, or as they are about to be. */
export interface PlanLookup {
  plan(name: string): Promise<Plan | undefined>;
  secretHash(place: NamespacedName): Promise<string | undefined>;
}

/** A run's own Plans and Secrets, or with no `owner` those from `apply`. */
export function storedPlanLookup(table: Table, owner: string | undefined): PlanLookup {
  return {
    plan: async (name) => (await table.get(PLAN, keys.plan(name, owner)))?.resource,
    secretHash: async ({ namespace, name }) => (await table.get(SECRET, keys.secret(namespace, name, owner)))?.hash,
  };
}

export async function currentRevision(lookup: PlanLookup, name: string): Promise<Revision | undefined> {
  const plan = await lookup.plan(name);
  return plan && revisionOfPlan(lookup, plan);
}

export async function revisionOfPlan(lookup: PlanLookup, plan: Plan): Promise<Revision> {
  const { namespace } = plan.metadata;
  const hashes = await Promise.all(
    secretsUsedBy(plan).map(async (secret): Promise<[string, string][]> => {
      const hash = await lookup.secretHash({ namespace, name: secret.name });
      return hash === undefined ? [] : [[secret.name, hash]];
    }),
  );
  const secrets = Object.fromEntries(hashes.flat());
  return { digest: digestOf([plan, secrets], 24), plan, secrets };
}

/** Undefined if the Plan's hash needs a URL that cannot be decrypted: any other hash would run every node again. */
export async function loadPlanSource(urls: SealedStore, revision: Revision): Promise<Source | undefined> {
  const hashed = hashesSealedUrl(revision.plan) ? await openPlan(urls, revision.plan) : revision.plan;
  return hashesSealedUrl(hashed) ? undefined : planSource(revision, hashed);
}

/** One transaction each, since a Plan can be large. A revision that no record ends up using is pruned. */
async function storeRevisions(state: State, revisions: Revision[]): Promise<void> {
  await keepRevisions(state, revisions);
  await Promise.all(
    revisions.map(async (revision) => {
      if (await state.table.get(REVISION, REVISION.key(revision))) return;
      await transact(state, (transaction) => transaction.overwrite(REVISION, revision));
    }),
  );
}

/** Stores the revisions, then calls `write` to write the records that refer to them. */
export async function withRevisions<T>(state: State, revisions: Revision[], write: () => Promise<T>): Promise<T> {
  const startedAt = state.clock.now();
  await storeRevisions(state, revisions);
  const written = await write();
  // If this process stalled for that long, two pruning passes may have deleted them meanwhile.
  if (state.clock.now() - startedAt >= MIN_PRUNING_INTERVAL_MS / 2) await storeRevisions(state, revisions);
  return written;
}

// A handler stores a revision before the record that refers to it, so pruning takes two passes. The first marks the
// unused revisions, a handler unmarks any that it needs, and the second deletes those that are still marked.

export const MIN_PRUNING_INTERVAL_MS = MINUTE;
const MAX_MARKED = 1000;
const CLUSTERS_AT_ONCE = 16;

/** Unmarks these revisions, so that no pass already under way deletes them. */
async function keepRevisions(state: State, revisions: Revision[]): Promise<void> {
  if (revisions.length === 0) return;
  await retryTransaction(state, async (transaction) => {
    const pruning = await state.table.get(PRUNING, keys.pruning());
    const unused = pruning?.unused.filter((digest) => !revisions.some((revision) => revision.digest === digest));
    if (!pruning || !unused || unused.length === pruning.unused.length) return;
    transaction.put(PRUNING, { ...pruning, unused }, pruning);
  });
}

/** The revisions that no rollout or task refers to. Undefined if time runs out first. */
async function unusedRevisions({ table, timeIsUp }: State): Promise<string[] | undefined> {
  const unused = new Set((await table.all(REVISION, ranges.revisions)).map(({ digest }) => digest));
  for (const { resource } of unused.size > 0 ? await table.all(UPGRADE, ranges.upgrades) : []) {
    const rollouts = await table.all(ROLLOUT, ranges.rollouts(resource.metadata.name));
    for (const digest of rollouts.flatMap(revisionsOf)) unused.delete(digest);
  }
  const lists = unused.size > 0 ? [ranges.clusters, ranges.runClusters] : [];
  const clusters = (await Promise.all(lists.map((range) => table.all(CLUSTER, range)))).flat();
  for (const some of chunksOf(clusters, CLUSTERS_AT_ONCE)) {
    if (unused.size === 0) break;
    if (timeIsUp?.()) return undefined;
    const tasks = await Promise.all(some.map(({ name }) => table.all(TASK, ranges.allTasks(name))));
    for (const { revision, run } of tasks.flat())
      for (const digest of [revision, run?.revision ?? ""]) unused.delete(digest);
  }
  return [...unused];
}

/** One pass. It stops writing as soon as a handler has changed `pruning`. */
export async function pruneRevisions(state: State, pruning: Pruning): Promise<void> {
  const unused = await unusedRevisions(state);
  if (!unused || unused.length + pruning.unused.length === 0) return;
  const marked = new Set(pruning.unused);
  const toDelete = unused.filter((digest) => marked.has(digest));
  for (const some of chunksOf(toDelete, MAX_WRITES - 1)) {
    const transaction = new Transaction(state);
    transaction.requireUnchanged(PRUNING, pruning);
    for (const digest of some) transaction.discard(keys.revision(digest));
    if (!(await transaction.commit())) return;
  }
  const toMark = unused.filter((digest) => !marked.has(digest));
  await putRecord(state, PRUNING, { ...pruning, unused: toMark.slice(0, MAX_MARKED) }, pruning);
}
