import { digestOf } from "../../shared/data/digest.ts";
import { withRefresh } from "../../shared/engine/target/resolution.ts";
import { scheduleStateOf } from "../../shared/engine/target/schedule.ts";
import type { Resolution, UpgradeRecord } from "../../shared/model/records/upgrade-record.ts";
import { ownerOf } from "../../shared/model/records/upgrade-record.ts";
import { plansOf } from "../../shared/model/upgrade.ts";
import { keys } from "../../shared/state/keys.ts";
import { RESOLUTION, UPGRADE } from "../../shared/state/record-types.ts";
import { currentRevision, type PlanLookup } from "../../shared/state/revisions.ts";
import type { Transaction } from "../../shared/state/transaction.ts";
import { inheritedAborts } from "./runs/inherited-aborts.ts";

/** Changes with the Upgrade, its Plans and their Secrets. */
export async function inputsOf(
  { resource, scope }: Pick<UpgradeRecord, "resource" | "scope">,
  library: PlanLookup,
): Promise<string> {
  const revisions = await Promise.all(plansOf(resource.spec).map((name) => currentRevision(library, name)));
  return digestOf([resource, scope, revisions.map((revision) => revision?.digest)]);
}

/** Writes an Upgrade's next generation. No node starts until `resolve-channel` has taken it in. */
export async function putGeneration(
  transaction: Transaction,
  upgrade: UpgradeRecord,
  before: UpgradeRecord | undefined,
): Promise<void> {
  const { table, clock } = transaction.state;
  const { name } = upgrade.resource.metadata;
  const stored = await table.get(RESOLUTION, keys.resolution(name));
  const fresh: Resolution = { upgrade: name, generation: 0, warnings: [] };
  const continues = before?.deletedAt === undefined && ownerOf(upgrade) === (before && ownerOf(before));
  const resolution = stored && continues ? stored : fresh;
  const ticks = scheduleStateOf(upgrade, resolution, clock.now())?.answered;
  const inherited = await inheritedAborts(
    transaction.state,
    upgrade,
    resolution === stored ? before?.appliedAt : undefined,
  );
  const aborted = inherited.length > 0 ? [...(resolution.aborted ?? []), ...inherited] : resolution.aborted;
  transaction.put(UPGRADE, upgrade, before);
  transaction.put(RESOLUTION, { ...withRefresh(resolution, clock.now()), ticks, aborted }, stored);
  transaction.send({ type: "resolve-channel", upgrade: name });
}

export function nextGeneration(upgrade: UpgradeRecord, inputs: string, now: number): UpgradeRecord {
  return { ...upgrade, inputs, generation: upgrade.generation + 1, appliedAt: now };
}
