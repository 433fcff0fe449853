import type { Item, Store } from "../../../shared/adapters/store.ts";
import { appliedEditLoaders, type Change } from "../../../shared/apply/change.ts";
import { type Applied, idOfApplied } from "../../../shared/apply/deletions.ts";
import { type Bundle, type Edit, groupResources } from "../../../shared/apply/edits.ts";
import { checkPruneFlags, isFromRun } from "../../../shared/apply/input.ts";
import type { ApiContext } from "../../../shared/handler-context.ts";
import { type DiffItem, type ResourceId, titleOf } from "../../../shared/model/api/changes.ts";
import type { Input, Output } from "../../../shared/model/api/operations.ts";
import type { Role } from "../../../shared/model/records/token.ts";
import { ranges } from "../../../shared/state/keys.ts";
import { createTable } from "../../../shared/state/table.ts";
import { count } from "../../../shared/text/wording.ts";
import { leftOutNote } from "../apply/apply.ts";
import { deletionWarnings } from "../apply/deleted.ts";
import { missingSecretWarnings, remarksOn, signingKeyWarnings, warningsOfEdits } from "../apply/notes.ts";
import { MAX_PROBLEMS, validateResources } from "../apply/problems.ts";
import { findPruned, pruneProblems } from "../apply/prune.ts";
import { loadAll } from "../apply/store-change.ts";
import { firstThatFit } from "../reply-size.ts";
import { type Effects, effectsOf } from "./effects.ts";
import { type Fleet, loadFleets } from "./fleet.ts";
import { compareSecrets, ignoreSecrets } from "./secrets.ts";
import type { Effect } from "./sentences.ts";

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

const ACTIONS = { created: "create", changed: "change", deleted: "delete" } as const;
/** Clusters come last, since they may be thousands. */
const KIND_ORDER: ResourceId["kind"][] = ["Calendar", "Upgrade", "Plan", "Secret", "Cluster"];
const MAX_SENTENCES = 200;
/** As escaped inside Lambda's own JSON, which takes 6 MB. Each page costs a whole diff, so they are large. */
const MAX_PAGE_BYTES = 4_000_000;
const MAX_NOT_COMPARED_BYTES = 500_000;

function bounded(sentences: string[], noun: string): string[] {
  const left = sentences.length - MAX_SENTENCES;
  return left > 0 ? [...sentences.slice(0, MAX_SENTENCES), `And ${count(left, `more ${noun}`)}.`] : sentences;
}

/** Those that free something come first, so that no cut drops them for the others. */
function listed(all: Effect[] = []): Pick<DiffItem, "effects" | "freeing"> {
  const freeing = new Set(all.flatMap(({ text, frees }) => (frees ? text : [])));
  const effects = bounded([...new Set([...freeing, ...all.map(({ text }) => text)])], "effect");
  return freeing.size > 0 ? { effects, freeing: Math.min(freeing.size, effects.length) } : { effects };
}

function pageOfItems(edits: Edit[], { byResource }: Effects, after = ""): { items: DiffItem[]; next?: string } {
  const all = edits
    .flatMap(({ id, result, fields = [] }) => {
      const key = `${KIND_ORDER.indexOf(id.kind)} ${titleOf(id)}`;
      if (!result || result === "unchanged" || key <= after) return [];
      return { key, item: { ...id, action: ACTIONS[result], fields, ...listed(byResource.get(titleOf(id))) } };
    })
    .sort((a, b) => (a.key < b.key ? -1 : 1));
  const page = all.slice(
    0,
    firstThatFit(
      all.map(({ item }) => JSON.stringify(item)),
      MAX_PAGE_BYTES,
    ).length,
  );
  return { items: page.map(({ item }) => item), next: page.length < all.length ? page.at(-1)?.key : undefined };
}

/** What `apply` would warn of. Only an admin's may depend on what a Secret holds. */
async function warningsOfApply(
  context: ApiContext,
  role: Role,
  { bundle, edits, pruned, fleet }: { bundle: Bundle; edits: Edit[]; pruned: Applied[]; fleet: Fleet },
): Promise<string[]> {
  const touched = edits.flatMap(({ id }) => (id.kind === "Upgrade" ? id.name : []));
  const [clusters, upgrades] = [[...fleet.clusters.values()], [...fleet.upgrades.values()]];
  const ofSecrets = upgrades
    .filter(({ record }) => touched.includes(record.resource.metadata.name))
    .map(({ record }) => missingSecretWarnings(context.table, bundle, record));
  return [
    ...(await deletionWarnings({ ...context, nodesLeft: new Map() }, pruned)),
    // The fields show what each Cluster loses.
    ...warningsOfEdits(edits.map((edit) => (edit.cluster ? { ...edit, warnings: [] } : edit))),
    ...(role === "admin" ? await signingKeyWarnings(context, bundle, false) : []),
    ...(await Promise.all(ofSecrets)).flat(),
    ...remarksOn({ ...fleet, clusters, upgrades }, bundle, touched, context.clock.now()).warnings,
  ];
}

const APPLYING = "Another apply is being stored at this moment, so this may be compared with a part of it. Try again.";

/** Goes through the checks and the edits of `apply`, and stores none of them. It calls no cluster and no server. */
export async function diff(real: ApiContext, input: Input<"diff">, role: Role): Promise<Output<"diff">> {
  const { after, applySet, prune, pruneClusters } = input;
  const exported = input.resources.filter(isFromRun);
  const given = input.resources.filter((resource) => !isFromRun(resource));
  checkPruneFlags({ ...input, resources: given });
  const context = await readOnlyContext(real);
  const { table } = context;
  const now = context.clock.now();

  const comparison = await (role === "admin" ? compareSecrets(context, given) : ignoreSecrets(table, given));
  const applying = { resources: comparison.resources, applySet, prune, pruneClusters };
  const pruned = await findPruned(table, applying);
  // An imported Cluster is shown as deleted even where that would be refused.
  const change: Change = { ...applying, pruneClusters: true, deletions: pruned.map(idOfApplied) };
  const whole = groupResources(change, table);
  const { bundle, edits: ofSecrets } = await comparison.setAside(whole);
  const edits = [...ofSecrets, ...(await loadAll(await appliedEditLoaders(context, bundle, change)))];
  const fleets = await loadFleets(context, comparison, bundle, edits);
  const effects = effectsOf(fleets, edits, now);
  const page = pageOfItems(edits, effects, after);
  if (after !== undefined) return { ...page, clusterEffects: [], notCompared: [], problems: [], warnings: [] };

  const problems = [
    ...comparison.problems,
    ...(await validateResources(table, applying, whole)),
    ...(await pruneProblems(context, applying, whole, pruned)),
  ];
  const outcome = { bundle: whole, edits, pruned, fleet: fleets.after };
  const warnings = [
    ...([...fleets.before.upgrades.values()].some(({ record }) => record.applying) ? [APPLYING] : []),
    ...(exported.length > 0 ? [leftOutNote(exported)] : []),
    ...(page.items.length > 0 ? await warningsOfApply(context, role, outcome) : []),
  ];
  const ofClusters = listed(effects.ofClusters);
  return {
    ...page,
    clusterEffects: ofClusters.effects,
    freeingClusterEffects: ofClusters.freeing,
    notCompared: firstThatFit(comparison.notCompared, MAX_NOT_COMPARED_BYTES),
    problems: problems.slice(0, MAX_PROBLEMS),
    warnings: bounded([...new Set(warnings)], "warning"),
  };
}
