import type { Input } from "../../../shared/model/api/operations.ts";
import { Batch } from "../../../shared/state/batch.ts";
import { recordEvent } from "../../../shared/state/events.ts";
import { UPGRADE } from "../../../shared/state/kinds.ts";
import type { Call } from "../call.ts";
import { liveUpgrades } from "../lookup.ts";
import type { Bundle } from "./bundle.ts";
import { clusterEdit, type Edit, knockOnEdit, planEdit, secretEdit, upgradeEdit } from "./edits.ts";

/** Compares one resource with what is stored. It reads afresh each time that it is called. */
type Editor = () => Promise<Edit | Edit[]>;

/** Upgrades come last, so that a new one finds all that it depends on stored. */
export async function editorsOf(call: Call, bundle: Bundle, { run }: Input<"apply">): Promise<Editor[]> {
  const given = new Set(bundle.upgrades.map(({ metadata }) => metadata.name));
  const others = (await liveUpgrades(call.table)).filter(({ resource }) => !given.has(resource.metadata.name));
  return [
    ...bundle.clusters.map((cluster) => () => clusterEdit(call, cluster)),
    ...bundle.secrets.map((secret) => () => secretEdit(call, secret)),
    ...bundle.plans.map((plan) => () => planEdit(call, plan)),
    ...bundle.upgrades.map((upgrade) => () => upgradeEdit(call, bundle, upgrade, run)),
    ...others.map((listed) => async () => {
      const upgrade = await call.table.get(UPGRADE, UPGRADE.key(listed));
      return upgrade && upgrade.deletedAt === undefined ? knockOnEdit(call, bundle, upgrade) : [];
    }),
  ];
}

/** The writes of these edits, and their entries in the audit trail. */
export async function batchOf(call: Call, edits: Edit[]): Promise<Batch> {
  const batch = new Batch(call);
  for (const { resource, result, write, event } of edits) {
    if (!write) continue;
    await write(batch);
    const itself = result === "created" || result === "changed";
    if (!itself && !event?.message) continue;
    const message =
      `${itself ? `${resource.kind} ${resource.metadata.name} was ${result}.` : ""} ${event?.message ?? ""}`.trim();
    recordEvent(batch, { ...event, type: "Applied", by: call.by, message });
  }
  return batch;
}
