import type { Change } from "../../../shared/apply/change.ts";
import { type Applied, idOfApplied } from "../../../shared/apply/deletions.ts";
import { type Bundle, type Edit, groupResources } from "../../../shared/apply/edits.ts";
import { checkPruneFlags, isFromRun } from "../../../shared/apply/input.ts";
import { replayJournal } from "../../../shared/apply/journal.ts";
import { withRefresh } from "../../../shared/engine/target/resolution.ts";
import { InvalidResources } from "../../../shared/errors.ts";
import type { ApiContext } from "../../../shared/handler-context.ts";
import type { Input, Output } from "../../../shared/model/api/operations.ts";
import { FROM_RUN_ANNOTATION } from "../../../shared/model/labels.ts";
import type { Resource } from "../../../shared/model/resource.ts";
import { plansOf, type UpgradeSpec } from "../../../shared/model/upgrade.ts";
import { editUrls } from "../../../shared/secrets/urls.ts";
import { PAGE } from "../../../shared/state/cluster-rollouts.ts";
import { keys } from "../../../shared/state/keys.ts";
import { pruneUrls } from "../../../shared/state/prune.ts";
import { RESOLUTION } from "../../../shared/state/record-types.ts";
import { appliedUpgrades, assignInAllRollouts } from "../../../shared/state/rollouts.ts";
import { UrlSealer } from "../../../shared/state/sealed.ts";
import { retryOnConflict, retryTransaction } from "../../../shared/state/transaction.ts";
import { listOf } from "../../../shared/text/wording.ts";
import { DAY } from "../../../shared/time/clock.ts";
import { wakeRuns, withUnusedClustersRetired } from "../runs.ts";
import { untilClustersStop } from "../steer/in-flight.ts";
import { afterDeletions, type DeleteContext, deletionWarnings } from "./deleted.ts";
import { notesAfterApply, notesOnRun, type Remarks, signingKeyWarnings, warningsOfEdits } from "./notes.ts";
import { validateResources } from "./problems.ts";
import { findPruned, pruneProblems } from "./prune.ts";
import { commitChange, itemsOf, loadEdits } from "./store-change.ts";
import { hasHiddenUrls, restoreHiddenUrls } from "./urls.ts";

export function leftOutNote(exported: Resource[]): string {
  const names = listOf(exported.map(({ kind, metadata }) => `${kind} ${metadata.name}`));
  return `Left out, as belonging to fleetroll run: ${names}. To apply one all the same, remove its annotation ${FROM_RUN_ANNOTATION}.`;
}

/** The `apply` operation. It leaves out any of a run's own resources that `get` has exported. */
export async function apply(context: ApiContext, input: Input<"apply">): Promise<Output<"apply">> {
  const exported = input.run ? [] : input.resources.filter(isFromRun);
  const resources = input.run ? input.resources : input.resources.filter((resource) => !isFromRun(resource));
  checkPruneFlags({ ...input, resources });
  const applied = await withUnusedClustersRetired(context, () => applyWithSealedUrls(context, { ...input, resources }));
  if (!input.run && !input.dryRun && applied.items.some(({ result }) => result !== "unchanged"))
    await wakeRuns(context);
  if (exported.length === 0) return applied;
  const items = exported.map(({ kind, metadata }) => ({ kind, name: metadata.name, result: "unchanged" as const }));
  return { ...applied, items: [...applied.items, ...items], notes: [...applied.notes, leftOutNote(exported)] };
}

/** How long a sealed URL is kept although no resource names it, for an apply that is still running or was killed. */
const RESERVED_MS = DAY;

/** Stores the secret parts of URLs separately, encrypted, so that `applyResources` never sees them. */
async function applyWithSealedUrls(context: ApiContext, input: Input<"apply">): Promise<Output<"apply">> {
  const sealer = new UrlSealer();
  if (hasHiddenUrls(input.resources)) await replayJournal(context);
  const restored = await restoreHiddenUrls(context, input.resources);
  if (restored.problems.length > 0) throw new InvalidResources(restored.problems);
  const resources = restored.resources.map((resource) => editUrls(resource, sealer.seal));
  if (input.dryRun) return applyResources(context, { ...input, resources });
  await sealer.store(context, context.clock.now() + RESERVED_MS);
  try {
    return await applyResources(context, { ...input, resources });
  } finally {
    // Written again, so that a sweep that found one unused before the apply fails to delete it.
    await sealer.store(context, undefined);
    await pruneUrls(context);
  }
}

interface Stored {
  bundle: Bundle;
  edits: Edit[];
  pruned: Applied[];
  warnings: string[];
}

/** Undefined after a race. */
async function checkAndStore(context: DeleteContext, input: Input<"apply">): Promise<Stored | undefined> {
  await replayJournal(context);
  const pruned = await findPruned(context.table, input);
  const change: Change = { ...input, deletions: pruned.map(idOfApplied) };
  const bundle = groupResources(change, context.table);
  const problems = await validateResources(context.table, input, bundle);
  if (problems.length > 0) throw new InvalidResources(problems);
  const warnings = await deletionWarnings(context, pruned);
  const edits = await loadEdits(context, bundle, change);
  // After the edits, which are conditional on what they have read. So a pause that this misses makes them fail.
  const refusals = await pruneProblems(context, input, bundle, pruned);
  if (refusals.length > 0) throw new InvalidResources(refusals);
  return input.dryRun || (await commitChange(context, change, edits)) ? { bundle, edits, pruned, warnings } : undefined;
}

/** Stores every resource and prunes the set, or does none of that. */
export async function applyResources(context: ApiContext, input: Input<"apply">): Promise<Output<"apply">> {
  const deleting: DeleteContext = { ...context, nodesLeft: new Map() };
  const { bundle, edits, pruned, ...stored } = await retryOnConflict(() => checkAndStore(deleting, input));
  const items = itemsOf(edits);
  if (input.dryRun) return { items, notes: [], warnings: [] };
  const editWarnings = [
    ...warningsOfEdits(edits),
    ...stored.warnings,
    ...(await signingKeyWarnings(context, bundle, input.run !== undefined)),
  ];
  const names = items.map(({ name }) => name);
  await afterDeletions(context, pruned);
  const { notes, warnings } = await (input.run
    ? notesOnRun(context, bundle, names)
    : afterApply(context, bundle, edits));
  return { items, notes: [...notes], warnings: [...editWarnings, ...warnings] };
}

function namesOf(kind: Resource["kind"], edits: Edit[]): string[] {
  return edits.flatMap(({ id, result }) => (id.kind === kind && result !== "deleted" ? id.name : []));
}

/** Makes what was stored take effect on the rollouts that exist. */
async function afterApply(context: ApiContext, bundle: Bundle, edits: Edit[]): Promise<Remarks> {
  const written = edits.filter(({ cluster, upgrade }) => cluster ?? upgrade);
  // Every one of them is due, so `observe-cluster` assigns those past the first page.
  for (const name of namesOf("Cluster", written).slice(0, PAGE)) await assignInAllRollouts(context, name);
  await refreshChannels(context, bundle, namesOf("Upgrade", written));
  const paused = bundle.clusters.flatMap(({ metadata, spec }) => (spec?.paused ? metadata.name : []));
  await untilClustersStop(context, paused);
  return notesAfterApply(context, bundle, namesOf("Upgrade", edits));
}

async function followsChannel(spec: UpgradeSpec, { library }: Bundle): Promise<boolean> {
  if (spec.kubernetes) return spec.kubernetes.version === undefined;
  const plans = await Promise.all(plansOf(spec).map((name) => library.plan(name)));
  return plans.some((plan) => plan !== undefined && plan.spec.version === undefined);
}

/**
 * Has the channels read again for each Upgrade that was applied unchanged, or whose Plans were. A `changed` one
 * has already asked for that with its new generation.
 */
async function refreshChannels(context: ApiContext, bundle: Bundle, changed: string[]): Promise<void> {
  const upgrades = new Set(bundle.upgrades.map(({ metadata }) => metadata.name));
  const plans = new Set(bundle.plans.map(({ metadata }) => metadata.name));
  if (upgrades.size + plans.size === 0) return;
  await Promise.all(
    (await appliedUpgrades(context.table)).map(async ({ resource: { metadata, spec } }) => {
      const given = upgrades.has(metadata.name) || plansOf(spec).some((name) => plans.has(name));
      if (!given || changed.includes(metadata.name) || !(await followsChannel(spec, bundle))) return;
      await retryTransaction(context, async (transaction) => {
        const resolution = await context.table.get(RESOLUTION, keys.resolution(metadata.name));
        if (!resolution) return;
        transaction.put(RESOLUTION, withRefresh(resolution, context.clock.now()), resolution);
        transaction.send({ type: "resolve-channel", upgrade: metadata.name });
      });
    }),
  );
}
