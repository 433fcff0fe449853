import { digestOf } from "../data/digest.ts";
import { secretsUsedBy } from "../engine/jobs/plan-steps.ts";
import { hashesSealedUrl } from "../engine/plan-hash.ts";
import { planSource, type Source } from "../engine/target/sources.ts";
import type { Place } from "../model/observations.ts";
import type { Plan } from "../model/plan.ts";
import type { Revision } from "../model/records/plan-record.ts";
import { keys } from "./keys.ts";
import { PLAN, REVISION, SECRET } from "./kinds.ts";
import { keepRevisions, MIN_PRUNING_INTERVAL_MS } from "./prune-revisions.ts";
import { openPlan, type UrlSource } from "./sealed-urls.ts";
import type { Table } from "./table.ts";
import { type State, Transaction } from "./transaction.ts";

/** Plans and Secrets as they are stored, or as they are about to be. */
export interface Library {
  plan(name: string): Promise<Plan | undefined>;
  secretHash(place: Place): Promise<string | undefined>;
}

/** Those of a run, or with no `owner` the standing ones. */
export function storedLibrary(table: Table, owner: string | undefined): Library {
  return {
    plan: async (name) => (await table.get(PLAN, keys.plan(name, owner)))?.resource,
    secretHash: async ({ namespace, name }) => (await table.get(SECRET, keys.secret(namespace, name, owner)))?.hash,
  };
}

/** Nothing, if there is no such Plan. */
export async function currentRevision(library: Library, name: string): Promise<Revision | undefined> {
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
export async function sourceOf(urls: UrlSource, revision: Revision): Promise<Source | undefined> {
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
