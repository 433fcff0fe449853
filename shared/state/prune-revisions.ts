import { MAX_WRITES } from "../adapters/store.ts";
import { chunksOf } from "../data/collections.ts";
import type { Pruning } from "../model/records/plan-record.ts";
import { revisionsOf } from "../model/records/rollout.ts";
import { MINUTE } from "../time/clock.ts";
import { keys, ranges } from "./keys.ts";
import { CLUSTER, PRUNING, REVISION, ROLLOUT, TASK, UPGRADE } from "./kinds.ts";
import { retryOnConflict, type State, Transaction } from "./transaction.ts";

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
