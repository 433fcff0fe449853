import { batchOf, editorsOf } from "../../../shared/apply/changes.ts";
import { bundleOf, type Edit } from "../../../shared/apply/edits.ts";
import { replayJournal, writeJournal } from "../../../shared/apply/journal.ts";
import { InvalidResources, UserError } from "../../../shared/errors.ts";
import type { Call } from "../../../shared/handler-context.ts";
import type { Input, Output } from "../../../shared/model/api/operations.ts";
import { keys } from "../../../shared/state/keys.ts";
import { assignInAllRollouts } from "../../../shared/state/rollouts.ts";
import { retryOnConflict } from "../../../shared/state/transaction.ts";
import { untilClustersStop } from "../steer/in-flight.ts";
import { outlookAfter, outlookOfRun } from "./outlook.ts";
import { problemsOf } from "./problems.ts";
import { refreshChannels } from "./refresh.ts";
import { notifierWarnings } from "./webhook-keys.ts";

const COUNTS_ANYWAY = "This apply was recorded before that, and fleetroll stores the rest as soon as it can.";

/** One transaction if it fits, and else a journal. Either is the one write that makes the whole apply count. */
async function commit(call: Call, input: Input<"apply">, edits: Edit[]): Promise<boolean> {
  const transaction = await batchOf(call, edits);
  if (transaction.size === 0) return true;
  transaction.requireAbsent(keys.journal());
  if (transaction.fits()) return transaction.commit();
  if (!(await writeJournal(call, input))) return false;
  await replayJournal(call).catch((error: unknown) => {
    throw error instanceof UserError ? new UserError(`${error.message} ${COUNTS_ANYWAY}`, error.code) : error;
  });
  return true;
}

/** Stores every resource, or none of them. */
export async function apply(call: Call, input: Input<"apply">): Promise<Output<"apply">> {
  const { resources, dryRun } = input;
  const bundle = bundleOf(resources, call.table);
  const edits = await retryOnConflict(async () => {
    await replayJournal(call);
    const problems = await problemsOf(call.table, input, bundle);
    if (problems.length > 0) throw new InvalidResources(problems);
    const found = (await Promise.all((await editorsOf(call, bundle, input)).map((edit) => edit()))).flat();
    return dryRun || (await commit(call, input, found)) ? found : undefined;
  });
  const items = edits.flatMap(({ resource, result }) =>
    result ? { kind: resource.kind, name: resource.metadata.name, result } : [],
  );
  if (dryRun) return { items, notes: [], warnings: [] };
  const ofEdits = [...edits.flatMap((edit) => edit.warnings ?? []), ...(await notifierWarnings(call, input))];
  if (input.run) {
    const { notes, warnings } = await outlookOfRun(
      call,
      bundle,
      items.map(({ name }) => name),
    );
    return { items, notes, warnings: [...ofEdits, ...warnings] };
  }

  for (const { resource, write } of edits) {
    if (write && resource.kind === "Cluster") await assignInAllRollouts(call, resource.metadata.name);
  }
  await refreshChannels(call, bundle, edits);
  await untilClustersStop(
    call,
    bundle.clusters.flatMap(({ metadata, spec }) => (spec?.paused ? metadata.name : [])),
  );
  const touched = edits.flatMap(({ resource }) => (resource.kind === "Upgrade" ? resource.metadata.name : []));
  const { notes, warnings } = await outlookAfter(call, bundle, touched);
  return {
    items,
    notes,
    warnings: [...ofEdits, ...warnings],
  };
}
