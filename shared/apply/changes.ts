import type { Call } from "../handler-context.ts";
import type { Input } from "../model/api/operations.ts";
import { recordEvent } from "../state/events.ts";
import { UPGRADE } from "../state/record-types.ts";
import { appliedUpgrades } from "../state/rollouts.ts";
import { Transaction } from "../state/transaction.ts";
import {
  type Bundle,
  clusterEdit,
  type Edit,
  type Editor,
  knockOnEdit,
  planEdit,
  secretEdit,
  upgradeEdit,
} from "./edits.ts";
import { removalsFor, runEditors } from "./run-edits.ts";

/** Upgrades come last, so that a new one finds all that it depends on stored. */
export async function editorsOf(call: Call, bundle: Bundle, { run }: Input<"apply">): Promise<Editor[]> {
  if (run) return runEditors(call, bundle, run);
  const given = new Set(bundle.upgrades.map(({ metadata }) => metadata.name));
  const others = (await appliedUpgrades(call.table)).filter(({ resource }) => !given.has(resource.metadata.name));
  const leftByRuns = await Promise.all(bundle.upgrades.map((upgrade) => removalsFor(call.table, upgrade)));
  return [
    ...bundle.clusters.map((cluster) => () => clusterEdit(call, cluster)),
    ...bundle.secrets.map((secret) => () => secretEdit(call, secret)),
    ...bundle.plans.map((plan) => () => planEdit(call, plan)),
    ...bundle.upgrades.map((upgrade) => () => upgradeEdit(call, bundle, upgrade)),
    ...leftByRuns.flat(),
    ...others.map((listed) => async () => {
      const upgrade = await call.table.get(UPGRADE, UPGRADE.key(listed));
      return upgrade && upgrade.deletedAt === undefined ? knockOnEdit(call, bundle, upgrade) : [];
    }),
  ];
}

/** The writes of these edits, and their entries in the audit trail. */
export async function batchOf(call: Call, edits: Edit[]): Promise<Transaction> {
  const transaction = new Transaction(call);
  for (const { resource, result, write, event } of edits) {
    if (!write) continue;
    await write(transaction);
    const itself = result === "created" || result === "changed";
    if (!itself && !event?.message) continue;
    const message =
      `${itself ? `${resource.kind} ${resource.metadata.name} was ${result}.` : ""} ${event?.message ?? ""}`.trim();
    recordEvent(transaction, { ...event, type: "Applied", by: call.by, message });
  }
  return transaction;
}
