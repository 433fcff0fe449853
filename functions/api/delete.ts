import { inputsOf, nextGeneration, putGeneration } from "../../shared/apply/generations.ts";
import { replayJournal } from "../../shared/apply/journal.ts";
import { once } from "../../shared/data/collections.ts";
import { upgradeDeleted } from "../../shared/engine/conditions/rollout.ts";
import { UserError } from "../../shared/errors.ts";
import type { ApiContext } from "../../shared/handler-context.ts";
import type { Input } from "../../shared/model/api/operations.ts";
import type { Receipt } from "../../shared/model/api/replies.ts";
import { isDnsSubdomain, isShortName } from "../../shared/model/names.ts";
import { hasEnded } from "../../shared/model/phases.ts";
import type { ClusterRef } from "../../shared/model/records/cluster-record.ts";
import type { ClusterRollout } from "../../shared/model/records/cluster-rollout.ts";
import type { NewEvent } from "../../shared/model/records/event.ts";
import { ownerOf, type UpgradeRecord, usesRunCluster } from "../../shared/model/records/upgrade-record.ts";
import { privateSecrets } from "../../shared/model/upgrade.ts";
import { recordEvent } from "../../shared/state/events.ts";
import { keys, ranges } from "../../shared/state/keys.ts";
import { pruneChannels, pruneRunFiles, pruneUrls } from "../../shared/state/prune.ts";
import { CALENDAR, CLUSTER, PLAN, RESOLUTION, ROLLOUT, SECRET, UPGRADE } from "../../shared/state/record-types.ts";
import { clusterRolloutsOf, removeDeletedCluster } from "../../shared/state/remove-cluster.ts";
import { type PlanLookup, storedPlanLookup } from "../../shared/state/revisions.ts";
import { assignInAllRollouts, liveUpgrades, newestRollout } from "../../shared/state/rollouts.ts";
import { retryTransaction, type Transaction } from "../../shared/state/transaction.ts";
import { listOf } from "../../shared/text/wording.ts";
import { leftBehind, leftBehindBy } from "./left-behind.ts";
import { calendarNamed, clusterNamed, notFound, SHORT_LIST, similarNames, upgradeNamed } from "./lookup.ts";
import { wakeRuns, withUnusedClustersRetired } from "./runs.ts";
import { untilClustersStop, untilUpgradesStop } from "./steer/in-flight.ts";

interface Deletion {
  subject: string;
  place?: Pick<NewEvent, "upgrade" | "cluster">;
  cluster?: ClusterRef;
  warnings: string[];
}

interface DeleteContext extends ApiContext {
  /** By rollout. They take long to find in a large fleet, so a deletion that loses a race does not look again. */
  nodesLeft: Map<string, Promise<string[]>>;
}

async function warnOfNodesLeft(context: DeleteContext, upgrade: UpgradeRecord): Promise<string[]> {
  const rollout = await newestRollout(context, upgrade);
  return rollout ? once(context.nodesLeft, rollout.id, () => leftBehindBy(context, rollout)) : [];
}

/** Its record stays, so that its nodes in progress can finish. */
async function deleteUpgrade(context: DeleteContext, transaction: Transaction, name: string): Promise<Deletion> {
  const { table, clock } = context;
  const upgrade = await upgradeNamed(table, name);
  const warnings = await warnOfNodesLeft(context, upgrade);
  // Read last, since a busy rollout changes while the fleet is being read.
  const resolution = await table.get(RESOLUTION, keys.resolution(name));
  const rollout = await newestRollout(context, upgrade);
  transaction.put(UPGRADE, { ...upgrade, deletedAt: clock.now() }, upgrade);
  if (resolution) transaction.remove(RESOLUTION, resolution);
  if (rollout) {
    const why = upgradeDeleted(name);
    const end = hasEnded(rollout.phase) ? {} : { phase: "Aborted" as const, why, since: clock.now() };
    transaction.put(ROLLOUT, { ...rollout, ...end, due: undefined }, rollout);
  }
  transaction.send({ type: "advance-rollout", upgrade: name });
  return { subject: `Upgrade ${name}`, place: { upgrade: name }, warnings };
}

function unhealthyWarning({ standing, upgrade, stage, why }: ClusterRollout): string[] {
  if (standing !== "ailing") return [];
  return [
    `It was unhealthy after its upgrade (${why?.reason}), and still counts against the maxFailures of stage ${stage}, whose other clusters now go on. If the release may be at fault: fleetroll pause ${upgrade}`,
  ];
}

/** A run has its own record and credential for the cluster, so it continues. */
async function runWarnings({ table }: ApiContext, { name, fromRun }: ClusterRef): Promise<string[]> {
  const runs = fromRun ? [] : (await liveUpgrades(table)).filter((upgrade) => usesRunCluster(upgrade, name));
  return runs.map(
    ({ resource: { metadata } }) =>
      `Upgrade ${metadata.name}, from fleetroll run, still reaches it with its own credential. To end that: fleetroll delete upgrade ${metadata.name}`,
  );
}

async function deleteCluster(context: ApiContext, transaction: Transaction, name: string): Promise<Deletion> {
  const { table, clock } = context;
  const cluster = await clusterNamed(table, name);
  transaction.put(CLUSTER, { ...cluster, deletedAt: clock.now(), due: clock.now() }, cluster);
  const clusterRollouts = await clusterRolloutsOf(context, cluster);
  const warnings = [
    ...(await leftBehind(context, clusterRollouts)),
    ...clusterRollouts.flatMap(unhealthyWarning),
    ...(await runWarnings(context, cluster)),
  ];
  return { subject: `Cluster ${name}`, place: { cluster: name }, cluster, warnings };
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
  return { subject: `Plan ${name}`, warnings: [...affected, ...kept] };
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
    ...users.map(({ resource }) => `Upgrade ${resource.metadata.name} has a check or a notification that needs it.`),
    ...kept,
  ];
  return { subject: `Secret ${secret.namespace}/${name}`, warnings };
}

async function deleteCalendar(context: ApiContext, transaction: Transaction, name: string): Promise<Deletion> {
  transaction.remove(CALENDAR, await calendarNamed(context.table, name));
  for (const upgrade of await liveUpgrades(context.table)) {
    transaction.put(UPGRADE, { ...upgrade, calendarChange: transaction.revision }, upgrade);
    transaction.send({ type: "advance-rollout", upgrade: upgrade.resource.metadata.name });
  }
  return { subject: `Calendar ${name}`, warnings: [] };
}

async function usersOfPlan({ table }: ApiContext, name: string): Promise<string[]> {
  const upgrades = await liveUpgrades(table);
  return upgrades.flatMap(({ resource }) => (resource.spec.plans?.includes(name) ? resource.metadata.name : []));
}

const DELETERS = {
  upgrades: deleteUpgrade,
  clusters: deleteCluster,
  calendars: deleteCalendar,
  plans: deletePlan,
  secrets: deleteSecret,
};

async function afterClusterDeleted(context: ApiContext, { name, fromRun }: ClusterRef): Promise<void> {
  await untilClustersStop(context, [name]);
  // `observe-cluster` would do this too, but its credential should not wait for a pipeline that may not be running.
  await assignInAllRollouts(context, name, fromRun);
  const cluster = await context.table.get(CLUSTER, keys.cluster(name, fromRun));
  if (cluster?.deletedAt !== undefined) await removeDeletedCluster(context, cluster);
}

async function remove(context: DeleteContext, { kind, name, reason }: Input<"delete">): Promise<Receipt> {
  const { cluster, ...receipt } = await retryTransaction(context, async (transaction) => {
    await replayJournal(context);
    transaction.requireAbsent(keys.journal());
    const { subject, place, cluster, warnings } = await DELETERS[kind](context, transaction, name);
    const message = `${subject} was deleted.`;
    const summary = [message, ...warnings.slice(0, 5)].join(" ");
    recordEvent(transaction, { ...place, type: "Deleted", by: context.by, note: reason, message: summary });
    return { message, warnings, cluster };
  });
  if (kind === "upgrades") {
    await untilUpgradesStop(context, [name]);
    await pruneRunFiles(context, await upgradeNamed(context.table, name, "or-deleted"));
  }
  if (kind === "plans") await untilUpgradesStop(context, await usersOfPlan(context, name));
  if (kind === "plans" || kind === "upgrades") await Promise.all([pruneUrls(context), pruneChannels(context)]);
  if (cluster) await afterClusterDeleted(context, cluster);
  return receipt;
}

export async function deleteResource(context: ApiContext, input: Input<"delete">): Promise<Receipt> {
  const receipt = await withUnusedClustersRetired(context, () => remove({ ...context, nodesLeft: new Map() }, input));
  await wakeRuns(context);
  return receipt;
}
