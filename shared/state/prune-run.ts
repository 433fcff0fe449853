import { type Key, MAX_WRITES } from "../adapters/store.ts";
import { chunksOf } from "../data/collections.ts";
import { ownerOf, type UpgradeRecord } from "../model/records/upgrade-record.ts";
import { readSlots } from "./cluster-rollouts.ts";
import { keys, ranges } from "./keys.ts";
import { DELIVERY, PLAN, ROLLOUT, SECRET, UPGRADE } from "./record-types.ts";
import { type State, Transaction } from "./transaction.ts";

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
