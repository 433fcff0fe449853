import { abortedIn } from "../../../shared/engine/target/aborts.ts";
import type { AbortedVersion } from "../../../shared/model/records/rollout.ts";
import type { UpgradeRecord } from "../../../shared/model/records/upgrade-record.ts";
import { keys } from "../../../shared/state/keys.ts";
import { RESOLUTION } from "../../../shared/state/record-types.ts";
import { newestRollout } from "../../../shared/state/rollout-facts.ts";
import type { State } from "../../../shared/state/transaction.ts";
import { liveUpgrades } from "../lookup.ts";

async function abortedBy(state: State, upgrade: UpgradeRecord): Promise<AbortedVersion[]> {
  const resolution = await state.table.get(RESOLUTION, keys.resolution(upgrade.resource.metadata.name));
  const own = (resolution?.aborted ?? []).filter(({ inherited }) => !inherited);
  return [...own, ...abortedIn(await newestRollout(state, upgrade))];
}

/**
 * A run is stored under a name of its own, which is no way around an abort of the same Upgrade, standing or run on other
 * clusters. It gets a copy of those that came after `since`, its own last start, so that its `retry` lifts them for it alone.
 */
export async function inheritedAborts(state: State, upgrade: UpgradeRecord, since = 0): Promise<AbortedVersion[]> {
  const { run, resource } = upgrade;
  if (!run) return [];
  const namesakes = (await liveUpgrades(state.table)).filter(
    (other) =>
      other.resource.metadata.name !== resource.metadata.name &&
      (other.run?.name ?? other.resource.metadata.name) === run.name,
  );
  const aborted = (await Promise.all(namesakes.map((other) => abortedBy(state, other)))).flat();
  return aborted.filter(({ at }) => at >= since).map((each) => ({ ...each, holds: undefined, inherited: true }));
}
