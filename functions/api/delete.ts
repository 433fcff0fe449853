import { type Applied, deletionEdit } from "../../shared/apply/deletions.ts";
import { inputsOf, nextGeneration, putGeneration } from "../../shared/apply/generations.ts";
import { replayJournal } from "../../shared/apply/journal.ts";
import { UserError } from "../../shared/errors.ts";
import type { ApiContext } from "../../shared/handler-context.ts";
import { titleOf } from "../../shared/model/api/changes.ts";
import type { Input } from "../../shared/model/api/operations.ts";
import type { Receipt } from "../../shared/model/api/replies.ts";
import { isDnsSubdomain, isShortName } from "../../shared/model/names.ts";
import type { NewEvent } from "../../shared/model/records/event.ts";
import { ownerOf, type UpgradeRecord } from "../../shared/model/records/upgrade-record.ts";
import { privateSecrets } from "../../shared/model/upgrade.ts";
import { recordEvent } from "../../shared/state/events.ts";
import { keys, ranges } from "../../shared/state/keys.ts";
import { PLAN, SECRET } from "../../shared/state/record-types.ts";
import { type PlanLookup, storedPlanLookup } from "../../shared/state/revisions.ts";
import { liveUpgrades } from "../../shared/state/rollouts.ts";
import { retryTransaction, type Transaction } from "../../shared/state/transaction.ts";
import { listOf } from "../../shared/text/wording.ts";
import { afterDeletions, type DeleteContext, deletionWarnings, warnOfNodesLeft } from "./apply/deleted.ts";
import { deleteResources } from "./delete-resources.ts";
import { calendarNamed, clusterNamed, notFound, SHORT_LIST, similarNames, upgradeNamed } from "./lookup.ts";
import { wakeRuns, withUnusedClustersRetired } from "./runs.ts";

interface Deletion {
  subject: string;
  place?: Pick<NewEvent, "upgrade" | "cluster">;
  deleted: Applied[];
  warnings: string[];
}

async function deleteRecord(context: DeleteContext, transaction: Transaction, one: Applied): Promise<Deletion> {
  const warnings = await deletionWarnings(context, [one]);
  // Read last, since a busy rollout changes while the fleet is being read.
  const { id, write, event } = await deletionEdit(context, one);
  await write?.(transaction, { by: context.by });
  return { subject: titleOf(id), place: event, deleted: [one], warnings };
}

async function deleteUpgrade(context: DeleteContext, transaction: Transaction, name: string): Promise<Deletion> {
  return deleteRecord(context, transaction, { kind: "Upgrade", record: await upgradeNamed(context.table, name) });
}

async function deleteCluster(context: DeleteContext, transaction: Transaction, name: string): Promise<Deletion> {
  return deleteRecord(context, transaction, { kind: "Cluster", record: await clusterNamed(context.table, name) });
}

/** A Plan or a Secret, which belongs to a run if `run` is set. */
interface Owned {
  run?: string;
}

/** The applied records that `find` gives, with a warning for each run's copy. If there are none, those copies. */
async function recordsToDelete<T extends Owned>(
  { table }: ApiContext,
  find: (run?: string) => Promise<T[]>,
): Promise<{ records: T[]; kept: string[] }> {
  const runs = (await liveUpgrades(table)).filter(({ run }) => run);
  const copies = (await Promise.all(runs.map(({ resource }) => find(resource.metadata.name)))).flat();
  const applied = await find();
  if (applied.length === 0) return { records: copies, kept: [] };
  const kept = [...new Set(copies.map(({ run }) => run))].map(
    (run) => `Upgrade ${run}, from fleetroll run, keeps its own copy. To remove that: fleetroll delete upgrade ${run}`,
  );
  return { records: applied, kept };
}

async function ownersOf({ table }: ApiContext, records: Owned[]): Promise<UpgradeRecord[]> {
  return (await liveUpgrades(table)).filter((upgrade) => records.some(({ run }) => run === ownerOf(upgrade)));
}

/** Gives each Upgrade whose inputs the deletion changes a new generation, and returns a warning for each. */
async function updateDependents(
  context: DeleteContext,
  transaction: Transaction,
  readers: UpgradeRecord[],
  without: (stored: PlanLookup) => PlanLookup,
  consequence: string,
): Promise<string[]> {
  const warnings: string[] = [];
  for (const upgrade of readers) {
    const inputs = await inputsOf(upgrade, without(storedPlanLookup(context.table, ownerOf(upgrade))));
    if (inputs === upgrade.inputs) continue;
    await putGeneration(transaction, nextGeneration(upgrade, inputs, context.clock.now()), upgrade);
    warnings.push(
      `Upgrade ${upgrade.resource.metadata.name} ${consequence}`,
      ...(await warnOfNodesLeft(context, upgrade)),
    );
  }
  return warnings;
}

async function deletePlan(context: DeleteContext, transaction: Transaction, name: string): Promise<Deletion> {
  const { records, kept } = await recordsToDelete(context, async (run) => {
    const plan = isShortName(name) ? await context.table.get(PLAN, keys.plan(name, run)) : undefined;
    return plan ? [plan] : [];
  });
  if (records.length === 0) throw notFound("Plan", name, await similarNames(context.table, PLAN, ranges.plans, name));
  for (const plan of records) transaction.remove(PLAN, plan);
  const without = (stored: PlanLookup): PlanLookup => ({
    ...stored,
    plan: async (other) => (other === name ? undefined : stored.plan(other)),
  });
  const consequence = "names it, and starts no further node until it is applied again.";
  const affected = await updateDependents(context, transaction, await ownersOf(context, records), without, consequence);
  const deleted = records.map((record): Applied => ({ kind: "Plan", record }));
  return { subject: `Plan ${name}`, deleted, warnings: [...affected, ...kept] };
}

async function deleteSecret(context: DeleteContext, transaction: Transaction, given: string): Promise<Deletion> {
  const [name = "", namespace] = given.split("/", 2).reverse();
  const { records, kept } = await recordsToDelete(context, async (run) => {
    const all = isDnsSubdomain(name) ? await context.table.all(SECRET, ranges.secrets(name, run)) : [];
    return all.filter((each) => namespace === undefined || each.namespace === namespace);
  });
  const [secret] = records;
  if (!secret) {
    const { records } = await context.table.page(SECRET, { ...ranges.secrets(), limit: SHORT_LIST });
    const known = records.map((each) => (namespace === undefined ? each.name : `${each.namespace}/${each.name}`));
    throw notFound("Secret", given, known, "Write its name, or namespace/name.");
  }
  const places = [...new Set(records.map((each) => `${each.namespace}/${name}`))];
  if (places.length > 1) throw new UserError(`Several Secrets have that name. Choose one of: ${listOf(places, 10)}.`);
  for (const each of records) transaction.remove(SECRET, each);
  const without = (stored: PlanLookup): PlanLookup => ({
    ...stored,
    secretHash: async (place) =>
      place.name === name && place.namespace === secret.namespace ? undefined : stored.secretHash(place),
  });
  const readers = await ownersOf(context, records);
  const users = readers.filter(({ resource }) => privateSecrets(resource).some((used) => used.name === name));
  const consequence = "has a Plan that uses it, and reads it from each cluster from now on.";
  const warnings = [
    ...(await updateDependents(context, transaction, readers, without, consequence)),
    ...users.map(
      ({ resource }) => `Upgrade ${resource.metadata.name} has a check, a hook or a notification that needs it.`,
    ),
    ...kept,
  ];
  return { subject: `Secret ${secret.namespace}/${name}`, deleted: [], warnings };
}

const DELETERS = { upgrades: deleteUpgrade, clusters: deleteCluster, plans: deletePlan, secrets: deleteSecret };

async function remove(
  context: DeleteContext,
  kind: keyof typeof DELETERS,
  { name, reason }: Input<"delete">,
): Promise<Receipt> {
  const { deleted, ...receipt } = await retryTransaction(context, async (transaction) => {
    await replayJournal(context);
    transaction.requireAbsent(keys.journal());
    const { subject, place, deleted, warnings } = await DELETERS[kind](context, transaction, name);
    const message = `${subject} was deleted.`;
    const summary = [message, ...warnings.slice(0, 5)].join(" ");
    recordEvent(transaction, { ...place, type: "Deleted", by: context.by, note: reason, message: summary });
    return { message, warnings, deleted };
  });
  await afterDeletions(context, deleted);
  return receipt;
}

/** A Calendar's deletion has to reach every Upgrade, so it goes through the journal. */
async function deleteCalendar(context: ApiContext, { name, reason }: Input<"delete">): Promise<Receipt> {
  await replayJournal(context);
  await calendarNamed(context.table, name);
  const { warnings } = await deleteResources(context, { resources: [{ kind: "Calendar", name }], reason });
  return { message: `Calendar ${name} was deleted.`, warnings };
}

export async function deleteResource(context: ApiContext, input: Input<"delete">): Promise<Receipt> {
  const { kind } = input;
  if (kind === "calendars") return deleteCalendar(context, input);
  const deleting = { ...context, nodesLeft: new Map() };
  const receipt = await withUnusedClustersRetired(context, () => remove(deleting, kind, input));
  await wakeRuns(context);
  return receipt;
}
