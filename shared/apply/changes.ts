import type { ApiContext } from "../handler-context.ts";
import type { Input } from "../model/api/operations.ts";
import { recordEvent } from "../state/events.ts";
import { UPGRADE } from "../state/record-types.ts";
import { appliedUpgrades } from "../state/rollouts.ts";
import { Transaction } from "../state/transaction.ts";
import {
  type ApplySet,
  clusterEdit,
  dependentUpgradeEdit,
  type Edit,
  type EditLoader,
  planEdit,
  secretEdit,
  upgradeEdit,
} from "./edits.ts";
import { removalsFor, runEditLoaders } from "./run-edits.ts";

/** Upgrades come last, so that a new one finds all that it depends on stored. */
export async function editLoaders(
  context: ApiContext,
  bundle: ApplySet,
  { run }: Input<"apply">,
): Promise<EditLoader[]> {
  if (run) return runEditLoaders(context, bundle, run);
  const given = new Set(bundle.upgrades.map(({ metadata }) => metadata.name));
  const others = (await appliedUpgrades(context.table)).filter(({ resource }) => !given.has(resource.metadata.name));
  const leftByRuns = await Promise.all(bundle.upgrades.map((upgrade) => removalsFor(context.table, upgrade)));
  return [
    ...bundle.clusters.map((cluster) => () => clusterEdit(context, cluster)),
    ...bundle.secrets.map((secret) => () => secretEdit(context, secret)),
    ...bundle.plans.map((plan) => () => planEdit(context, plan)),
    ...bundle.upgrades.map((upgrade) => () => upgradeEdit(context, bundle, upgrade)),
    ...leftByRuns.flat(),
    ...others.map((listed) => async () => {
      const upgrade = await context.table.get(UPGRADE, UPGRADE.key(listed));
      return upgrade && upgrade.deletedAt === undefined ? dependentUpgradeEdit(context, bundle, upgrade) : [];
    }),
  ];
}

/** The writes of these edits, and their entries in the audit trail. */
export async function transactionOfEdits(context: ApiContext, edits: Edit[]): Promise<Transaction> {
  const transaction = new Transaction(context);
  for (const { resource, result, write, event } of edits) {
    if (!write) continue;
    await write(transaction);
    const itself = result === "created" || result === "changed";
    if (!itself && !event?.message) continue;
    const message =
      `${itself ? `${resource.kind} ${resource.metadata.name} was ${result}.` : ""} ${event?.message ?? ""}`.trim();
    recordEvent(transaction, { ...event, type: "Applied", by: context.by, message });
  }
  return transaction;
}
