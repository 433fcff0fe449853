import type { Applied } from "../../../shared/apply/deletions.ts";
import type { Bundle, Edit } from "../../../shared/apply/edits.ts";
import { isFromRun } from "../../../shared/apply/input.ts";
import type { ApiContext } from "../../../shared/handler-context.ts";
import { type DiffItem, type ResourceId, titleOf } from "../../../shared/model/api/changes.ts";
import type { Input, Output } from "../../../shared/model/api/operations.ts";
import type { Role } from "../../../shared/model/records/token.ts";
import { count } from "../../../shared/text/wording.ts";
import { leftOutNote } from "../apply/apply.ts";
import { deletionWarnings } from "../apply/deleted.ts";
import { missingSecretWarnings, remarksOn, signingKeyWarnings, warningsOfEdits } from "../apply/notes.ts";
import { compareForecasts } from "../forecast.ts";
import { firstThatFit } from "../reply-size.ts";
import { type Effects, effectsOf } from "./effects.ts";
import type { Fleet } from "./fleet.ts";
import type { Effect } from "./sentences.ts";
import { tryApply } from "./try-apply.ts";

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
  const { after } = input;
  const exported = input.resources.filter(isFromRun);
  const trial = await tryApply(real, input, role);
  const { context, comparison, bundle, edits, pruned, fleets } = trial;
  const now = context.clock.now();
  const effects = effectsOf(fleets, edits, now);
  const page = pageOfItems(edits, effects, after);
  if (after !== undefined)
    return { ...page, clusterEffects: [], forecasts: [], notCompared: [], problems: [], warnings: [] };

  const problems = await trial.findProblems();
  const outcome = { bundle, edits, pruned, fleet: fleets.after };
  const forecasts = problems.length > 0 ? [] : await compareForecasts(trial);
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
    forecasts,
    notCompared: firstThatFit(comparison.notCompared, MAX_NOT_COMPARED_BYTES),
    problems,
    warnings: bounded([...new Set(warnings)], "warning"),
  };
}
