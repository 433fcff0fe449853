import { type Key, MAX_WRITES } from "../adapters/store.ts";
import { chunksOf } from "../data/collections.ts";
import { urlsNeededToRun } from "../engine/plan-hash.ts";
import { channelFor, stopChannelFor } from "../engine/target/sources.ts";
import { siblingChannel } from "../model/channel-name.ts";
import { DISTRIBUTION_NAMES } from "../model/distributions.ts";
import type { Plan } from "../model/plan.ts";
import { slotPool } from "../model/records/rollout.ts";
import { ownerOf, type UpgradeRecord } from "../model/records/upgrade-record.ts";
import type { Upgrade } from "../model/upgrade.ts";
import { sealedIdsIn } from "../secrets/urls.ts";
import { readSlots } from "./cluster-rollouts.ts";
import { keys, ranges } from "./keys.ts";
import { CHANNEL, DELIVERY, JOURNAL, PLAN, REVISION, ROLLOUT, SEALED_URL, SECRET, UPGRADE } from "./record-types.ts";
import type { RecordType, Table } from "./table.ts";
import { type State, Transaction } from "./transaction.ts";

// Removes what is kept for a URL that no resource has any more.

/** Every standing Plan, and every Upgrade that is not deleted. */
export async function storedResources(table: Table): Promise<(Plan | Upgrade)[]> {
  const upgrades = (await table.all(UPGRADE, ranges.upgrades)).filter(({ deletedAt }) => deletedAt === undefined);
  const plans = await table.all(PLAN, ranges.plans);
  return [...plans, ...upgrades].map(({ resource }) => resource);
}

/** The same, and the runs' own Plans. */
async function resourcesInUse(table: Table): Promise<(Plan | Upgrade)[]> {
  const runs = (await table.all(UPGRADE, ranges.upgrades)).filter(
    ({ run, deletedAt }) => run && deletedAt === undefined,
  );
  const own = await Promise.all(runs.map(({ resource }) => table.all(PLAN, ranges.runPlans(resource.metadata.name))));
  return [...(await storedResources(table)), ...own.flat().map(({ resource }) => resource)];
}

/** One that has been written since it was read stays. */
async function removeEach<T extends object>(state: State, kind: RecordType<T>, records: T[]): Promise<void> {
  for (const record of records) {
    const transaction = new Transaction(state);
    transaction.remove(kind, record);
    await transaction.commit();
  }
}

/** A notification on its way keeps its webhook, and a node in progress the Plan that it began with. */
async function idsOfUnfinishedWork(table: Table, { resource }: UpgradeRecord): Promise<string[]> {
  const { name } = resource.metadata;
  const rollouts = await table.all(ROLLOUT, ranges.rollouts(name));
  const slots = await Promise.all(
    [...new Set(rollouts.map(slotPool))].map((pool) => table.counters(keys.slots(name, pool))),
  );
  const notified = sealedIdsIn((await table.all(DELIVERY, ranges.deliveries(name))).map(({ targets }) => targets));
  if (!slots.flatMap(Object.values).some((held) => held > 0)) return notified;
  const plans = new Set(rollouts.flatMap((rollout) => rollout.plans.map((plan) => plan.name)));
  const revisions = (await table.all(REVISION, ranges.revisions)).filter(({ plan }) => plans.has(plan.metadata.name));
  const { checks, notify } = resource.spec;
  return [...notified, ...sealedIdsIn([checks, notify, revisions.map(({ plan }) => urlsNeededToRun(plan))])];
}

export async function pruneUrls(state: State): Promise<void> {
  const { table, clock } = state;
  // Read first: an apply that names one from now on also writes it. A large apply has yet to store its resources.
  const records = await table.all(SEALED_URL, ranges.urls);
  if (records.length === 0 || (await table.get(JOURNAL, keys.journal()))) return;
  const named = new Set(sealedIdsIn(await resourcesInUse(table)));
  const unnamed = records.filter(({ id, reservedUntil = 0 }) => !named.has(id) && reservedUntil <= clock.now());
  if (unnamed.length === 0) return;
  const needed: string[] = [];
  for (const upgrade of await table.all(UPGRADE, ranges.upgrades))
    needed.push(...(await idsOfUnfinishedWork(table, upgrade)));
  await removeEach(
    state,
    SEALED_URL,
    unnamed.filter(({ id }) => !needed.includes(id)),
  );
}

/** The same for every channel in one folder of a server, where a recipe finds its stops. */
function folderOf(url: string): string {
  return URL.canParse(url) ? siblingChannel(url, 0) : url;
}

/** One that is removed just as it comes into use again is read anew. */
export async function pruneChannels(state: State): Promise<void> {
  const channels = await state.table.all(CHANNEL, ranges.channels);
  if (channels.length === 0) return;
  const used = new Set<string | undefined>();
  for (const { kind, spec } of await resourcesInUse(state.table)) {
    if (kind === "Plan") used.add(spec.channel);
    const kubernetes = kind === "Upgrade" && spec.kubernetes;
    if (!kubernetes) continue;
    for (const each of DISTRIBUTION_NAMES)
      used.add(channelFor(kubernetes, each)).add(stopChannelFor(kubernetes, each, 0));
  }
  await removeEach(
    state,
    CHANNEL,
    channels.filter(({ url }) => !used.has(url) && !used.has(folderOf(url))),
  );
}

/** The checks of a node in progress, and a notification on its way, may log in with a Secret. */
async function needsSecrets({ table }: State, name: string, newest: number): Promise<boolean> {
  const rollout = await table.get(ROLLOUT, keys.rollout(name, newest));
  if (rollout && (await readSlots(table, rollout)).size > 0) return true;
  return (await table.page(DELIVERY, { ...ranges.deliveries(name), limit: 1 })).records.length > 0;
}

async function discard(state: State, upgrade: UpgradeRecord, stale: Key[]): Promise<void> {
  for (const chunk of chunksOf(stale, MAX_WRITES - 1)) {
    const transaction = new Transaction(state);
    transaction.requireUnchanged(UPGRADE, upgrade);
    for (const key of chunk) transaction.discard(key);
    await transaction.commit();
  }
}

function deletedRun(upgrade: UpgradeRecord): string | undefined {
  return upgrade.deletedAt === undefined ? undefined : ownerOf(upgrade);
}

/** A deleted run's own Secrets go when nothing needs them. */
export async function pruneRunSecrets(state: State, upgrade: UpgradeRecord): Promise<void> {
  const owner = deletedRun(upgrade);
  if (owner === undefined) return;
  const secrets = await state.table.all(SECRET, ranges.secrets(undefined, owner));
  if (secrets.length > 0 && !(await needsSecrets(state, owner, upgrade.newest)))
    await discard(state, upgrade, secrets.map(SECRET.key));
}

/** Its Plans go at once, since a node in progress has its revision. */
export async function pruneRunFiles(state: State, upgrade: UpgradeRecord): Promise<void> {
  const owner = deletedRun(upgrade);
  if (owner === undefined) return;
  await discard(state, upgrade, (await state.table.all(PLAN, ranges.runPlans(owner))).map(PLAN.key));
  await pruneRunSecrets(state, upgrade);
}
