import type { Item, Store } from "../../../shared/adapters/store.ts";
import { appliedEditLoaders, type Change } from "../../../shared/apply/change.ts";
import { idOfApplied } from "../../../shared/apply/deletions.ts";
import { type Edit, groupResources } from "../../../shared/apply/edits.ts";
import { calendarAdvice } from "../../../shared/engine/calendar/advice.ts";
import { rewrittenDates } from "../../../shared/engine/calendar/rewritten-dates.ts";
import { stageOf } from "../../../shared/engine/rollout/assignment.ts";
import type { ApiContext } from "../../../shared/handler-context.ts";
import { type DiffItem, idOf, type ResourceId, titleOf } from "../../../shared/model/api/changes.ts";
import type { Input, Output } from "../../../shared/model/api/operations.ts";
import type { Role } from "../../../shared/model/records/token.ts";
import { ranges } from "../../../shared/state/keys.ts";
import { createTable } from "../../../shared/state/table.ts";
import { count } from "../../../shared/text/wording.ts";
import { isFromRun, leftOutNote } from "../apply/apply.ts";
import { warningsOfEdits } from "../apply/notes.ts";
import { MAX_PROBLEMS, validateResources } from "../apply/problems.ts";
import { checkPruneFlags, findPruned, pruneProblems } from "../apply/prune.ts";
import { loadAll } from "../apply/store-change.ts";
import { firstThatFit } from "../reply-size.ts";
import { changedTitles, type Effects, effectsOf } from "./effects.ts";
import { type Fleet, loadFleets } from "./fleet.ts";
import { compareSecrets, ignoreSecrets } from "./secrets.ts";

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

function pageOfItems(edits: Edit[], { byResource }: Effects, after = ""): { items: DiffItem[]; next?: string } {
  const all = edits
    .flatMap(({ id, result, fields = [] }) => {
      const key = `${KIND_ORDER.indexOf(id.kind)} ${titleOf(id)}`;
      if (!result || result === "unchanged" || key <= after) return [];
      const effects = bounded([...new Set(byResource.get(titleOf(id)))], "effect");
      return { key, item: { ...id, action: ACTIONS[result], fields, effects } };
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

/** Windows that never open, and overrides that lift nothing. */
function adviceOn({ clusters, calendars, upgrades }: Fleet, now: number): string[] {
  return [...upgrades.values()].flatMap(({ record, plans }) => {
    const selected = [...clusters.values()].filter((cluster) => stageOf(record, undefined, cluster) !== undefined);
    const planWindows = plans.length > 0 ? plans.map(({ spec }) => spec.window) : [undefined];
    return calendarAdvice(record.resource, planWindows, selected, calendars, now);
  });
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
  const changed = changedTitles(edits);
  const warnings = [
    ...([...fleets.before.upgrades.values()].some(({ record }) => record.applying) ? [APPLYING] : []),
    ...(exported.length > 0 ? [leftOutNote(exported)] : []),
    ...(changed.size > 0 ? adviceOn(fleets.after, now) : []),
    ...comparison.resources
      .filter((resource) => changed.has(titleOf(idOf(resource))))
      .flatMap(rewrittenDates)
      .map(({ message }) => message),
    // The fields show what each Cluster loses.
    ...warningsOfEdits(edits.map((edit) => (edit.cluster ? { ...edit, warnings: [] } : edit))),
  ];
  return {
    ...page,
    clusterEffects: bounded(effects.ofClusters, "effect"),
    notCompared: firstThatFit(comparison.notCompared, MAX_NOT_COMPARED_BYTES),
    problems: problems.slice(0, MAX_PROBLEMS),
    warnings: bounded([...new Set(warnings)], "warning"),
  };
}
