import type { UpgradeRecord } from "../model/records/upgrade-record.ts";
import { ranges } from "./keys.ts";
import { UPGRADE } from "./record-types.ts";
import type { Table } from "./table.ts";

export async function liveUpgrades(table: Table): Promise<UpgradeRecord[]> {
  return (await table.all(UPGRADE, ranges.upgrades)).filter(({ deletedAt }) => deletedAt === undefined);
}

/** Those that were applied, and did not come from `run`. */
export async function standingUpgrades(table: Table): Promise<UpgradeRecord[]> {
  return (await liveUpgrades(table)).filter(({ run }) => !run);
}
