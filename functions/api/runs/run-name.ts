import { sameData } from "../../../shared/data/digest.ts";
import type { UpgradeRecord } from "../../../shared/model/records/upgrade-record.ts";
import { readSlots } from "../../../shared/state/cluster-rollouts.ts";
import { keys } from "../../../shared/state/keys.ts";
import { RESOLUTION } from "../../../shared/state/record-types.ts";
import { newestRollout } from "../../../shared/state/rollout-facts.ts";
import type { State } from "../../../shared/state/transaction.ts";
import { liveUpgrades } from "../lookup.ts";
import { whyNoRollout } from "../status.ts";

/** Leaves room in a name for ".run" and a number. */
const MAX_STEM = 54;

/** A failed or aborted run keeps its name, since `retry` and `skip` have yet to reach it. */
async function hasSucceeded(state: State, upgrade: UpgradeRecord): Promise<boolean> {
  const rollout = await newestRollout(state, upgrade);
  if (rollout?.phase !== "Succeeded" || rollout.generation !== upgrade.generation) return false;
  const resolution = await state.table.get(RESOLUTION, keys.resolution(rollout.upgrade));
  return !whyNoRollout(upgrade, resolution, rollout) && (await readSlots(state.table, rollout)).size === 0;
}

/** k3s, k3s.run, k3s.run2 and so on; or run, run2 and so on. */
function candidate(name: string, index: number): string {
  if (index === 0) return name;
  if (name === "run") return `run${index + 1}`;
  return `${name.slice(0, MAX_STEM).replace(/[.-]+$/, "")}.run${index === 1 ? "" : index}`;
}

/**
 * The name under which a run's Upgrade is stored. It continues an earlier run of that Upgrade on any of the same
 * clusters. Otherwise it takes the first name that is free, or whose run of that Upgrade has succeeded.
 */
export async function nameForRun(
  state: State,
  name: string,
  scope: string[] | undefined,
  reserved: string[],
): Promise<string> {
  const upgrades = await liveUpgrades(state.table);
  const earlier = upgrades.filter(({ run }) => run?.name === name);
  const named = new Set(scope);
  const continued =
    earlier.find((each) => sameData(each.scope, scope)) ??
    earlier.find((each) => each.scope?.some((cluster) => named.has(cluster)));
  if (continued) return continued.resource.metadata.name;
  for (let index = 0; ; index++) {
    const next = candidate(name, index);
    if (index > 0 && reserved.includes(next)) continue;
    const holder = upgrades.find(({ resource }) => resource.metadata.name === next);
    if (!holder || (earlier.includes(holder) && (await hasSucceeded(state, holder)))) return next;
  }
}
