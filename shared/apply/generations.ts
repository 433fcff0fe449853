import { digestOf } from "../data/digest.ts";
import { abortedIn } from "../engine/target/aborts.ts";
import { withRefresh } from "../engine/target/resolution.ts";
import { scheduleStateOf } from "../engine/target/schedule.ts";
import type { AbortedVersion } from "../model/records/rollout.ts";
import { ownerOf, type Resolution, type UpgradeRecord } from "../model/records/upgrade-record.ts";
import { plansOf } from "../model/upgrade.ts";
import { keys } from "../state/keys.ts";
import { RESOLUTION, UPGRADE } from "../state/record-types.ts";
import { currentRevision, type PlanLookup } from "../state/revisions.ts";
import { liveUpgrades, newestRollout } from "../state/rollouts.ts";
import type { State, Transaction } from "../state/transaction.ts";

export async function inputsOf(
  { resource, scope }: Pick<UpgradeRecord, "resource" | "scope">,
  library: PlanLookup,
): Promise<string> {
  const revisions = await Promise.all(plansOf(resource.spec).map((name) => currentRevision(library, name)));
  return digestOf([resource, scope, revisions.map((revision) => revision?.digest)]);
}

/** Writes an Upgrade's next generation. No node starts until `resolve-channel` has processed it. */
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
  const ticks = scheduleStateOf(upgrade, resolution, clock.now())?.handled;
  const since = resolution === stored ? before?.appliedAt : undefined;
  const inherited = await inheritedAborts(transaction.state, upgrade, since);
  const aborted = inherited.length > 0 ? [...(resolution.aborted ?? []), ...inherited] : resolution.aborted;
  transaction.put(UPGRADE, upgrade, before);
  transaction.put(RESOLUTION, { ...withRefresh(resolution, clock.now()), ticks, aborted }, stored);
  transaction.send({ type: "resolve-channel", upgrade: name });
}

export function nextGeneration(upgrade: UpgradeRecord, inputs: string, now: number): UpgradeRecord {
  return { ...upgrade, inputs, generation: upgrade.generation + 1, appliedAt: now };
}

async function loadAborts(state: State, upgrade: UpgradeRecord): Promise<AbortedVersion[]> {
  const resolution = await state.table.get(RESOLUTION, keys.resolution(upgrade.resource.metadata.name));
  const own = (resolution?.aborted ?? []).filter(({ inherited }) => !inherited);
  return [...own, ...abortedIn(await newestRollout(state, upgrade))];
}

/**
 * A run is stored under its own name, but must not get around an abort of the same Upgrade, whether applied or run on
 * other clusters. It gets copies of the aborts since its own last start, so that its `retry` lifts them for it alone.
 */
async function inheritedAborts(state: State, upgrade: UpgradeRecord, since = 0): Promise<AbortedVersion[]> {
  const { run, resource } = upgrade;
  if (!run) return [];
  const sameNamed = (await liveUpgrades(state.table)).filter(
    (other) =>
      other.resource.metadata.name !== resource.metadata.name &&
      (other.run?.name ?? other.resource.metadata.name) === run.name,
  );
  const aborted = (await Promise.all(sameNamed.map((other) => loadAborts(state, other)))).flat();
  return aborted.filter(({ at }) => at >= since).map((each) => ({ ...each, holds: undefined, inherited: true }));
}
