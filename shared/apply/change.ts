import * as z from "zod";
import { overridesOf } from "../engine/rollout/origin.ts";
import type { VaultContext } from "../handler-context.ts";
import { idOf, type ResourceId, resourceIdSchema, titleOf } from "../model/api/changes.ts";
import { type Input, OPERATIONS } from "../model/api/operations.ts";
import { isImported } from "../model/records/cluster-record.ts";
import type { NewEvent } from "../model/records/event.ts";
import { recordEvent } from "../state/events.ts";
import { UPGRADE } from "../state/record-types.ts";
import { appliedUpgrades } from "../state/rollouts.ts";
import { type State, Transaction } from "../state/transaction.ts";
import { listOf } from "../text/wording.ts";
import { deletionEdit, findApplied } from "./deletions.ts";
import {
  type Bundle,
  calendarEdit,
  clusterEdit,
  dependentUpgradeEdit,
  type Edit,
  type EditLoader,
  planEdit,
  secretEdit,
  upgradeEdit,
} from "./edits.ts";
import { namesOfFields } from "./fields.ts";
import { removalsFor, runEditLoaders } from "./run-edits.ts";

/** What is stored and deleted together: an apply with what it prunes, or a `delete -f`. */
export type Change = Input<"apply"> & { deletions?: ResourceId[] };

export const changeSchema: z.ZodType<Change> = z
  .looseObject({ deletions: z.array(resourceIdSchema).optional() })
  .transform(({ deletions, ...input }) => ({ ...OPERATIONS.apply.input.parse(input), deletions }));

/** A journal may be replayed long after it was checked. What has since left the set, or was imported, then stays. */
async function deletionIfAllowed(state: State, id: ResourceId, change: Change): Promise<Edit[]> {
  const applied = await findApplied(state.table, id);
  if (!applied || (change.prune && applied.record.applySet !== change.applySet)) return [];
  const isProtected = change.prune && !change.pruneClusters && applied.kind === "Cluster" && isImported(applied.record);
  return isProtected ? [] : [await deletionEdit(state, applied)];
}

/** Upgrades come last, so that a new one finds all that it depends on stored, and all that is deleted gone. */
export async function appliedEditLoaders(context: VaultContext, bundle: Bundle, change: Change): Promise<EditLoader[]> {
  const { applySet } = bundle;
  const given = new Set(bundle.upgrades.map(({ metadata }) => metadata.name));
  const others = (await appliedUpgrades(context.table)).filter(
    ({ resource }) => !given.has(resource.metadata.name) && !bundle.deletes(idOf(resource)),
  );
  return [
    ...bundle.calendars.map((calendar) => () => calendarEdit(context, calendar, applySet)),
    ...bundle.clusters.map((cluster) => () => clusterEdit(context, cluster, applySet)),
    ...bundle.secrets.map((secret) => () => secretEdit(context, secret, { applySet })),
    ...bundle.plans.map((plan) => () => planEdit(context, plan, { applySet })),
    ...(change.deletions ?? []).map((id) => () => deletionIfAllowed(context, id, change)),
    ...bundle.upgrades.map((upgrade) => () => upgradeEdit(context, bundle, upgrade)),
    ...others.map((listed) => async () => {
      const upgrade = await context.table.get(UPGRADE, UPGRADE.key(listed));
      return upgrade && upgrade.deletedAt === undefined ? dependentUpgradeEdit(context, bundle, upgrade) : [];
    }),
  ];
}

export async function editLoaders(context: VaultContext, bundle: Bundle, change: Change): Promise<EditLoader[]> {
  if (change.run) return runEditLoaders(context, bundle, change.run);
  const leftByRuns = await Promise.all(bundle.upgrades.map((upgrade) => removalsFor(context.table, upgrade)));
  return [...(await appliedEditLoaders(context, bundle, change)), ...leftByRuns.flat()];
}

const MAX_FIELDS_IN_EVENT = 100;
const MAX_FIELDS_IN_MESSAGE = 5;

/** A viewer reads the audit trail, and the keys of a Secret are for admins. */
function auditedFields({ id, fields = [] }: Edit): string[] {
  const names = namesOfFields(fields);
  return id.kind === "Secret" ? [...new Set(names.map((name) => name.replace(/[.[].*/s, "")))] : names;
}

function eventOf(edit: Edit, { prune, applySet, reason }: Change): NewEvent | undefined {
  const { id, result, event } = edit;
  const itself = result !== undefined && result !== "unchanged";
  if (!itself && !event?.message) return undefined;
  const fields = result === "changed" ? auditedFields(edit) : [];
  const done = result === "deleted" && prune ? `pruned from the set ${applySet}` : result;
  const named = fields.length > 0 ? `: ${listOf(fields, MAX_FIELDS_IN_MESSAGE)}` : "";
  return {
    ...event,
    type: result === "deleted" ? "Deleted" : "Applied",
    message: `${itself ? `${titleOf(id)} was ${done}${named}.` : ""} ${event?.message ?? ""}`.trim(),
    note: [reason, event?.note].filter(Boolean).join("; ") || undefined,
    fields: fields.length > 0 ? fields.slice(0, MAX_FIELDS_IN_EVENT) : undefined,
  };
}

export async function transactionOfEdits(
  state: State,
  edits: Edit[],
  by: string,
  change: Change,
): Promise<Transaction> {
  const transaction = new Transaction(state);
  for (const edit of edits) {
    if (!edit.write) continue;
    await edit.write(transaction, { by, note: change.reason });
    const { upgrade } = edit;
    const made = upgrade && { generation: upgrade.generation, overrides: overridesOf(upgrade, state.clock.now()) };
    const event = eventOf(edit, change);
    if (event) recordEvent(transaction, { ...event, ...made, by });
  }
  return transaction;
}
