import pMap from "p-map";
import { type ApplySet, type Edit, groupResources } from "../../../shared/apply/edits.ts";
import { editLoaders, replayJournal, transactionOfEdits, writeJournal } from "../../../shared/apply/journal.ts";
import { withRefresh } from "../../../shared/engine/target/resolution.ts";
import { InvalidResources, UserError } from "../../../shared/errors.ts";
import type { ApiContext } from "../../../shared/handler-context.ts";
import type { Input, Output } from "../../../shared/model/api/operations.ts";
import { FROM_RUN_ANNOTATION } from "../../../shared/model/labels.ts";
import type { Resource } from "../../../shared/model/resource.ts";
import { plansOf, type UpgradeSpec } from "../../../shared/model/upgrade.ts";
import { editUrls } from "../../../shared/secrets/urls.ts";
import { BOUNDED, PAGE } from "../../../shared/state/cluster-rollouts.ts";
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
import { notesAfterApply, notesOnRun, notifierWarnings, type Remarks } from "./notes.ts";
import { validateResources } from "./problems.ts";
import { restoreHiddenUrls } from "./urls.ts";

export function isFromRun({ metadata }: Resource): boolean {
  return metadata.annotations?.[FROM_RUN_ANNOTATION] !== undefined;
}

/** The `apply` operation. It leaves out any of a run's own resources that `get` has exported. */
export async function apply(context: ApiContext, input: Input<"apply">): Promise<Output<"apply">> {
  const exported = input.run ? [] : input.resources.filter(isFromRun);
  const resources = input.run ? input.resources : input.resources.filter((resource) => !isFromRun(resource));
  const applied = await withUnusedClustersRetired(context, () => applyWithSealedUrls(context, { ...input, resources }));
  if (!input.run && !input.dryRun && applied.items.some(({ result }) => result !== "unchanged"))
    await wakeRuns(context);
  if (exported.length === 0) return applied;
  const names = listOf(exported.map(({ kind, metadata }) => `${kind} ${metadata.name}`));
  const items = exported.map(({ kind, metadata }) => ({ kind, name: metadata.name, result: "unchanged" as const }));
  const note = `Left out, as belonging to fleetroll run: ${names}. To apply one all the same, remove its annotation ${FROM_RUN_ANNOTATION}.`;
  return { ...applied, items: [...applied.items, ...items], notes: [...applied.notes, note] };
}

/** How long a sealed URL is kept although no resource names it, for an apply that is still running or was killed. */
const RESERVED_MS = DAY;

/** Stores the secret parts of URLs separately, encrypted, so that `applyResources` never sees them. */
async function applyWithSealedUrls(context: ApiContext, input: Input<"apply">): Promise<Output<"apply">> {
  const sealer = new UrlSealer();
  const resources = (await restoreHiddenUrls(context, input.resources)).map((resource) =>
    editUrls(resource, sealer.seal),
  );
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

const RECORDED_ANYWAY = "This apply was recorded before that, and fleetroll stores the rest as soon as it can.";

/** One transaction if it fits, and else a journal. Either way, one write commits the whole apply. */
async function commit(context: ApiContext, input: Input<"apply">, edits: Edit[]): Promise<boolean> {
  const transaction = await transactionOfEdits(context, edits, context.by);
  if (transaction.size === 0) return true;
  transaction.requireAbsent(keys.journal());
  const calendars = edits.some(({ resource, write }) => resource.kind === "Calendar" && write);
  if (transaction.fits() && !calendars) return transaction.commit();
  if (!(await writeJournal(context, input, { by: context.by, calendars }))) return false;
  await replayJournal(context).catch((error: unknown) => {
    throw error instanceof UserError ? new UserError(`${error.message} ${RECORDED_ANYWAY}`, error.code) : error;
  });
  return true;
}

/** Stores every resource, or none of them. */
export async function applyResources(context: ApiContext, input: Input<"apply">): Promise<Output<"apply">> {
  const { resources, dryRun } = input;
  const bundle = groupResources(resources, context.table);
  const edits = await retryOnConflict(async () => {
    await replayJournal(context);
    const problems = await validateResources(context.table, input, bundle);
    if (problems.length > 0) throw new InvalidResources(problems);
    const loaders = await editLoaders(context, bundle, input);
    const found = (await pMap(loaders, (load) => load(), BOUNDED)).flat();
    return dryRun || (await commit(context, input, found)) ? found : undefined;
  });
  const items = edits.flatMap(({ resource, result }) =>
    result ? { kind: resource.kind, name: resource.metadata.name, result } : [],
  );
  if (dryRun) return { items, notes: [], warnings: [] };
  const editWarnings = [...edits.flatMap((edit) => edit.warnings ?? []), ...(await notifierWarnings(context, input))];
  const names = items.map(({ name }) => name);
  const { notes, warnings } = await (input.run
    ? notesOnRun(context, bundle, names)
    : afterApply(context, bundle, edits));
  return { items, notes: [...notes], warnings: [...editWarnings, ...warnings] };
}

function namesOf(kind: Resource["kind"], edits: Edit[]): string[] {
  return edits.flatMap(({ resource }) => (resource.kind === kind ? resource.metadata.name : []));
}

/** Makes what was stored take effect on the rollouts that exist. */
async function afterApply(context: ApiContext, bundle: ApplySet, edits: Edit[]): Promise<Remarks> {
  const written = edits.filter(({ write }) => write);
  // Every one of them is due, so `observe-cluster` assigns those past the first page.
  for (const name of namesOf("Cluster", written).slice(0, PAGE)) await assignInAllRollouts(context, name);
  await refreshChannels(context, bundle, namesOf("Upgrade", written));
  const paused = bundle.clusters.flatMap(({ metadata, spec }) => (spec?.paused ? metadata.name : []));
  await untilClustersStop(context, paused);
  return notesAfterApply(context, bundle, namesOf("Upgrade", edits));
}

async function followsChannel(spec: UpgradeSpec, { library }: ApplySet): Promise<boolean> {
  if (spec.kubernetes) return spec.kubernetes.version === undefined;
  const plans = await Promise.all(plansOf(spec).map((name) => library.plan(name)));
  return plans.some((plan) => plan !== undefined && plan.spec.version === undefined);
}

/**
 * Has the channels read again for each Upgrade that was applied unchanged, or whose Plans were. A `changed` one
 * has already asked for that with its new generation.
 */
async function refreshChannels(context: ApiContext, bundle: ApplySet, changed: string[]): Promise<void> {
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
