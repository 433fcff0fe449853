import type { Item, Store } from "../../../shared/adapters/store.ts";
import { appliedEditLoaders, type Change } from "../../../shared/apply/change.ts";
import { type Applied, idOfApplied } from "../../../shared/apply/deletions.ts";
import { type Bundle, type Edit, groupResources } from "../../../shared/apply/edits.ts";
import { checkPruneFlags, isFromRun } from "../../../shared/apply/input.ts";
import type { ApiContext } from "../../../shared/handler-context.ts";
import type { Input, Output } from "../../../shared/model/api/operations.ts";
import type { Role } from "../../../shared/model/records/token.ts";
import { ranges } from "../../../shared/state/keys.ts";
import { createTable } from "../../../shared/state/table.ts";
import { MAX_PROBLEMS, validateResources } from "../apply/problems.ts";
import { findPruned, pruneProblems } from "../apply/prune.ts";
import { loadAll } from "../apply/store-change.ts";
import { type Fleets, loadFleets } from "./fleet.ts";
import { type Comparison, compareSecrets, ignoreSecrets } from "./secrets.ts";

const CLUSTERS_PER_READ = 1000;

/** Refuses to write, and has read the fleet's records by the page, which spares a read for each cluster. */
async function readOnlyContext(context: ApiContext): Promise<ApiContext> {
  const { store } = context;
  const { partition } = ranges.clusters;
  const items: Item[] = [];
  let after: string | undefined;
  do {
    const page = await store.query({ partition, after, limit: CLUSTERS_PER_READ });
    items.push(...page.items);
    after = page.next;
  } while (after !== undefined);
  const byName = new Map(items.map((item) => [item.key.sort, item]));
  const readOnly: Store = {
    get: async (key) => (key.partition === partition ? byName.get(key.sort) : store.get(key)),
    // A diff only ever lists all of them, so they are one page.
    query: async (query) => (query.partition === partition ? { items } : store.query(query)),
    counters: (key) => store.counters(key),
    due: async () => ({ entries: [] }),
    transact: () => Promise.reject(new Error("A diff has tried to write")),
  };
  return { ...context, store: readOnly, table: createTable(readOnly, items.length) };
}

export interface TriedApply {
  /** It refuses to write. */
  context: ApiContext;
  comparison: Comparison;
  bundle: Bundle;
  edits: Edit[];
  pruned: Applied[];
  fleets: Fleets;
  /** Why the apply would be refused. */
  findProblems(): Promise<Output<"diff">["problems"]>;
}

/** Works out the edits of an apply and the fleet that they lead to, and stores none of them. */
export async function tryApply(real: ApiContext, input: Input<"diff">, role: Role): Promise<TriedApply> {
  const { applySet, prune, pruneClusters } = input;
  const given = input.resources.filter((resource) => !isFromRun(resource));
  checkPruneFlags({ ...input, resources: given });
  const context = await readOnlyContext(real);
  const { table } = context;

  const comparison = await (role === "admin" ? compareSecrets(context, given) : ignoreSecrets(table, given));
  const applying = { resources: comparison.resources, applySet, prune, pruneClusters };
  const pruned = await findPruned(table, applying);
  // An imported Cluster is shown as deleted even where that would be refused.
  const change: Change = { ...applying, pruneClusters: true, deletions: pruned.map(idOfApplied) };
  const whole = groupResources(change, table);
  const { bundle, edits: ofSecrets } = await comparison.setAside(whole);
  const edits = [...ofSecrets, ...(await loadAll(await appliedEditLoaders(context, bundle, change)))];
  const fleets = await loadFleets(context, comparison, bundle, edits);
  const findProblems: TriedApply["findProblems"] = async () =>
    [
      ...comparison.problems,
      ...(await validateResources(table, applying, whole)),
      ...(await pruneProblems(context, applying, whole, pruned)),
    ].slice(0, MAX_PROBLEMS);
  return { context, comparison, bundle: whole, edits, pruned, fleets, findProblems };
}
