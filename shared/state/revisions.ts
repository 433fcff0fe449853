import { MAX_WRITES } from "../adapters/store.ts";
import { chunksOf } from "../data/collections.ts";
import { digestOf } from "../data/digest.ts";
import { secretsUsedBy } from "../engine/jobs/plan-steps.ts";
import { hashesSealedUrl } from "../engine/plan-hash.ts";
import { planSource, type Source } from "../engine/target/sources.ts";
import type { Place } from "../model/observations.ts";
import type { Plan } from "../model/plan.ts";
import type { Pruning, Revision } from "../model/records/plan-record.ts";
import { revisionsOf } from "../model/records/rollout.ts";
import { MINUTE } from "../time/clock.ts";
import { keys, ranges } from "./keys.ts";
import { CLUSTER, PLAN, PRUNING, REVISION, ROLLOUT, SECRET, TASK, UPGRADE } from "./record-types.ts";
import { openPlan, type UrlSource } from "./sealed.ts";
import type { Table } from "./table.ts";
import { retryOnConflict, type State, Transaction } from "./transaction.ts";

/** Plans and Secrets as they are stored, or as they are about to be. */
export interface PlanLookup {
  plan(name: string): Promise<Plan | undefined>;
  secretHash(place: Place): Promise<string | undefined>;
}

/** Those of a run, or with no `owner` the standing ones. */
export function storedPlanLookup(table: Table, owner: string | undefined): PlanLookup {
  return {
    plan: async (name) => (await table.get(PLAN, keys.plan(name, owner)))?.resource,
    secretHash: async ({ namespace, name }) => (await table.get(SECRET, keys.secret(namespace, name, owner)))?.hash,
  };
}

/** Nothing, if there is no such Plan. */
export async function currentRevision(library: PlanLookup, name: string): Promise<Revision | undefined> {
  const plan = await library.plan(name);
  if (!plan) return undefined;
  const { namespace } = plan.metadata;
  const held = await Promise.all(
    secretsUsedBy(plan).map(async (secret): Promise<[string, string][]> => {
      const hash = await library.secretHash({ namespace, name: secret.name });
      return hash === undefined ? [] : [[secret.name, hash]];
    }),
  );
  const secrets = Object.fromEntries(held.flat());
  return { digest: digestOf([plan, secrets], 24), plan, secrets };
}

/** Nothing, if the Plan's hash takes in a URL that is lost: any other hash would run every node again. */
export async function loadPlanSource(urls: UrlSource, revision: Revision): Promise<Source | undefined> {
  const hashed = hashesSealedUrl(revision.plan) ? await openPlan(urls, revision.plan) : revision.plan;
  return hashesSealedUrl(hashed) ? undefined : planSource(revision, hashed);
}

/** Each in a transaction of its own, since a Plan can be large. One that no record comes to name is pruned. */
async function storeRevisions(state: State, revisions: Revision[]): Promise<void> {
  await keepRevisions(
    state,
    revisions.map(({ digest }) => digest),
  );
  await Promise.all(
    revisions.map(async (revision) => {
      if (await state.table.get(REVISION, REVISION.key(revision))) return;
      const transaction = new Transaction(state);
      transaction.overwrite(REVISION, revision);
      await transaction.commit();
    }),
  );
}

/** Stores revisions, and then has `write` write the records that name them. */
export async function withRevisions<T>(state: State, revisions: Revision[], write: () => Promise<T>): Promise<T> {
  const startedAt = state.clock.now();
  await storeRevisions(state, revisions);
  const written = await write();
  // A process that stalled for so long may have been overtaken by two passes of the sweep.
  if (state.clock.now() - startedAt >= MIN_PRUNING_INTERVAL_MS / 2) await storeRevisions(state, revisions);
  return written;
}

// A handler stores a revision before it writes the record that names it. So one pass only lists the revisions that
// nothing names, a handler takes those that it needs off the list, and the next pass removes what is still on it.

export const MIN_PRUNING_INTERVAL_MS = MINUTE;
const MAX_LISTED = 1000;
const CLUSTERS_AT_ONCE = 16;

/** From then on, no pass that has already begun removes these. */
export async function keepRevisions(state: State, digests: string[]): Promise<void> {
  if (digests.length === 0) return;
  await retryOnConflict(async () => {
    const pruning = await state.table.get(PRUNING, keys.pruning());
    const unused = pruning?.unused.filter((digest) => !digests.includes(digest));
    if (!pruning || !unused || unused.length === pruning.unused.length) return true;
    const transaction = new Transaction(state);
    transaction.put(PRUNING, { ...pruning, unused }, pruning);
    return (await transaction.commit()) || undefined;
  });
}

/** Those that no rollout and no task names. Nothing, if time is up before that is known. */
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

/** One pass. It writes nothing once a handler has changed `pruning`. */
export async function pruneRevisions(state: State, pruning: Pruning): Promise<void> {
  const unused = await unusedRevisions(state);
  if (!unused || unused.length + pruning.unused.length === 0) return;
  const listed = new Set(pruning.unused);
  const doomed = unused.filter((digest) => listed.has(digest));
  for (const some of chunksOf(doomed, MAX_WRITES - 1)) {
    const transaction = new Transaction(state);
    transaction.requireUnchanged(PRUNING, pruning);
    for (const digest of some) transaction.discard(keys.revision(digest));
    if (!(await transaction.commit())) return;
  }
  const transaction = new Transaction(state);
  const left = unused.filter((digest) => !listed.has(digest));
  transaction.put(PRUNING, { ...pruning, unused: left.slice(0, MAX_LISTED) }, pruning);
  await transaction.commit();
}
