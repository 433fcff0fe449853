import pMap from "p-map";
import type { Change } from "../../shared/apply/change.ts";
import { type Applied, findApplied, idOfApplied } from "../../shared/apply/deletions.ts";
import { groupResources } from "../../shared/apply/edits.ts";
import { replayJournal } from "../../shared/apply/journal.ts";
import { InvalidResources, type ResourceProblem } from "../../shared/errors.ts";
import type { ApiContext } from "../../shared/handler-context.ts";
import { type ResourceId, titleOf } from "../../shared/model/api/changes.ts";
import type { Input, Output } from "../../shared/model/api/operations.ts";
import { BOUNDED } from "../../shared/state/cluster-rollouts.ts";
import { liveUpgrades } from "../../shared/state/rollouts.ts";
import type { Table } from "../../shared/state/table.ts";
import { retryOnConflict } from "../../shared/state/transaction.ts";
import { listOf } from "../../shared/text/wording.ts";
import { afterDeletions, type DeleteContext, deletionWarnings } from "./apply/deleted.ts";
import { MAX_PROBLEMS } from "./apply/problems.ts";
import { stillNamed } from "./apply/prune.ts";
import { commitChange, itemsOf, loadEdits } from "./apply/store-change.ts";
import { wakeRuns } from "./runs.ts";

async function notStored(table: Table, missing: ResourceId[]): Promise<ResourceProblem[]> {
  const runs = (await liveUpgrades(table)).flatMap(({ run, resource }) => (run ? resource.metadata.name : []));
  return missing.slice(0, MAX_PROBLEMS).map(({ kind, name }) => {
    const message =
      kind === "Upgrade" && runs.includes(name)
        ? `belongs to fleetroll run, so nothing was deleted; for that one: fleetroll delete upgrade ${name}`
        : "is not stored, so nothing was deleted; leave it out, or add --ignore-not-found";
    return { kind, name, path: [], message };
  });
}

async function findAll(table: Table, { resources, ignoreNotFound }: Input<"deleteResources">): Promise<Applied[]> {
  const found = await pMap(resources, (id) => findApplied(table, id), BOUNDED);
  const missing = resources.filter((_id, index) => !found[index]);
  if (missing.length > 0 && !ignoreNotFound) throw new InvalidResources(await notStored(table, missing));
  const byTitle = new Map(found.flatMap((each) => (each ? [[titleOf(idOfApplied(each)), each]] : [])));
  return [...byTitle.values()];
}

/** Deletes every one of these applied resources, or none of them. */
export async function deleteResources(
  base: ApiContext,
  input: Input<"deleteResources">,
): Promise<Output<"deleteResources">> {
  const context: DeleteContext = { ...base, nodesLeft: new Map() };
  const { deleted, ...reply } = await retryOnConflict(async () => {
    await replayJournal(context);
    const deleted = await findAll(context.table, input);
    const change: Change = { resources: [], deletions: deleted.map(idOfApplied), reason: input.reason };
    const bundle = groupResources(change, context.table);
    const named = (await stillNamed(context.table, bundle)).map(({ id, by }) => {
      const effect = id.kind === "Plan" ? " No further node of it starts until the Plan is applied again." : "";
      return `${titleOf(id)} is still named by ${listOf(by)}.${effect}`;
    });
    const warnings = [...named, ...(await deletionWarnings(context, deleted))];
    const edits = await loadEdits(context, bundle, change);
    return (await commitChange(context, change, edits)) ? { deleted, items: itemsOf(edits), warnings } : undefined;
  });
  await afterDeletions(context, deleted);
  await wakeRuns(context);
  return { ...reply, notes: [] };
}
