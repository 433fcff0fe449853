import { type Key, MAX_WRITES } from "../adapters/store.ts";
import { chunksOf } from "../data/collections.ts";
import { TELL_END_MS } from "../engine/hooks.ts";
import { urlsNeededToRun } from "../engine/plan-hash.ts";
import { channelFor, stopChannelFor } from "../engine/target/sources.ts";
import { siblingChannel } from "../model/channel.ts";
import { DISTRIBUTION_NAMES } from "../model/distributions.ts";
import type { Plan } from "../model/plan.ts";
import { slotPool } from "../model/records/rollout.ts";
import { ownerOf, type UpgradeRecord } from "../model/records/upgrade-record.ts";
import type { Upgrade } from "../model/upgrade.ts";
import { sealedIdsIn } from "../secrets/urls.ts";
import { HOUR } from "../time/clock.ts";
import { readSlots } from "./cluster-rollouts.ts";
import { keys, ranges } from "./keys.ts";
import {
  ALERTING,
  CHANNEL,
  DELIVERY,
  JOURNAL,
  PLAN,
  REVISION,
  ROLLOUT,
  SEALED_URL,
  SECRET,
  UPGRADE,
} from "./record-types.ts";
import { liveUpgrades } from "./rollouts.ts";
import type { RecordType, Table } from "./table.ts";
import { type State, Transaction, transact } from "./transaction.ts";

// Deletes sealed URLs, channels and a deleted run's files once nothing uses them.

/** Every Plan from `apply`, and every Upgrade that is not deleted. */
export async function storedResources(table: Table): Promise<(Plan | Upgrade)[]> {
  const upgrades = await liveUpgrades(table);
  const plans = await table.all(PLAN, ranges.plans);
  return [...plans, ...upgrades].map(({ resource }) => resource);
}

/** Those, and the runs' own Plans. */
async function resourcesInUse(table: Table): Promise<(Plan | Upgrade)[]> {
  const runs = (await liveUpgrades(table)).filter(({ run }) => run);
  const own = await Promise.all(runs.map(({ resource }) => table.all(PLAN, ranges.runPlans(resource.metadata.name))));
  return [...(await storedResources(table)), ...own.flat().map(({ resource }) => resource)];
}

/** A record that has been written since it was read stays. */
async function removeEach<T extends object>(state: State, type: RecordType<T>, records: T[]): Promise<void> {
  for (const record of records) await transact(state, (transaction) => transaction.remove(type, record));
}

/** Only a read of every cluster would show whether a deleted Upgrade's hooks have all been told. */
function mayStillCallHooks({ resource, deletedAt = 0 }: UpgradeRecord, now: number): boolean {
  const endsSomething = resource.spec.hooks?.some(({ when, job }) => when !== "beforeCluster" && !job);
  return endsSomething === true && now < deletedAt + TELL_END_MS + HOUR;
}

/** A pending notification still needs its webhook, and a node in progress the Plan that it began with. */
async function idsOfUnfinishedWork({ table, clock }: State, upgrade: UpgradeRecord): Promise<string[]> {
  const { resource } = upgrade;
  const { checks, hooks, notify } = resource.spec;
  const { name } = resource.metadata;
  const rollouts = await table.all(ROLLOUT, ranges.rollouts(name));
  const onePerPool = new Map(rollouts.map((rollout) => [slotPool(rollout), rollout]));
  const slots = await Promise.all([...onePerPool.values()].map((rollout) => readSlots(table, rollout)));
  const targets = (await table.all(DELIVERY, ranges.deliveries(name))).map((delivery) => delivery.targets);
  const alerting = await table.get(ALERTING, keys.alerting(name));
  const notified = sealedIdsIn([targets, alerting?.receivers, mayStillCallHooks(upgrade, clock.now()) && hooks]);
  if (slots.every(({ size }) => size === 0)) return notified;
  const plans = new Set(rollouts.flatMap((rollout) => rollout.plans.map((plan) => plan.name)));
  const revisions = (await table.all(REVISION, ranges.revisions)).filter(({ plan }) => plans.has(plan.metadata.name));
  return [...notified, ...sealedIdsIn([checks, hooks, notify, revisions.map(({ plan }) => urlsNeededToRun(plan))])];
}

export async function pruneUrls(state: State): Promise<void> {
  const { table, clock } = state;
  // Read these first: any later apply that uses one also rewrites it. A large apply has not stored its resources yet.
  const records = await table.all(SEALED_URL, ranges.urls);
  if (records.length === 0 || (await table.get(JOURNAL, keys.journal()))) return;
  const named = new Set(sealedIdsIn(await resourcesInUse(table)));
  const unnamed = records.filter(({ id, reservedUntil = 0 }) => !named.has(id) && reservedUntil <= clock.now());
  if (unnamed.length === 0) return;
  const needed: string[] = [];
  for (const upgrade of await table.all(UPGRADE, ranges.upgrades))
    needed.push(...(await idsOfUnfinishedWork(state, upgrade)));
  const unused = unnamed.filter(({ id }) => !needed.includes(id));
  await removeEach(state, SEALED_URL, unused);
}

/** The same for all channels in one folder of a server, which is where a recipe finds its stops. */
function folderOf(url: string): string {
  return URL.canParse(url) ? siblingChannel(url, 0) : url;
}

/** A channel that is deleted just as it comes back into use is simply read again. */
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
  const unused = channels.filter(({ url }) => !used.has(url) && !used.has(folderOf(url)));
  await removeEach(state, CHANNEL, unused);
}

/** The checks of a node in progress, a hook or a pending notification may log in with a Secret. */
async function needsSecrets({ table, clock }: State, name: string, upgrade: UpgradeRecord): Promise<boolean> {
  if (mayStillCallHooks(upgrade, clock.now())) return true;
  const rollout = await table.get(ROLLOUT, keys.rollout(name, upgrade.newest));
  if (rollout && (await readSlots(table, rollout)).size > 0) return true;
  if (await table.get(ALERTING, keys.alerting(name))) return true;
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

/** Deletes a deleted run's own Secrets once nothing needs them. */
export async function pruneRunSecrets(state: State, upgrade: UpgradeRecord): Promise<void> {
  const owner = deletedRun(upgrade);
  if (owner === undefined) return;
  const secrets = await state.table.all(SECRET, ranges.secrets(undefined, owner));
  if (secrets.length > 0 && !(await needsSecrets(state, owner, upgrade)))
    await discard(state, upgrade, secrets.map(SECRET.key));
}

/** A deleted run's Plans go at once, since a node in progress has its own revision. */
export async function pruneRunFiles(state: State, upgrade: UpgradeRecord): Promise<void> {
  const owner = deletedRun(upgrade);
  if (owner === undefined) return;
  await discard(state, upgrade, (await state.table.all(PLAN, ranges.runPlans(owner))).map(PLAN.key));
  await pruneRunSecrets(state, upgrade);
}
