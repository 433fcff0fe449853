import { digestsOf } from "../../shared/engine/planning/stale-backup.ts";
import type { Restored, UpgradeRecord } from "../../shared/model/records/upgrade-record.ts";
import { ownerOf } from "../../shared/model/records/upgrade-record.ts";
import { plansOf } from "../../shared/model/upgrade.ts";
import { currentRevision, storedPlanLookup } from "../../shared/state/revisions.ts";
import type { Table } from "../../shared/state/table.ts";
import type { Census } from "./census.ts";

const MAX_RESTORES = 10;

/** What planning needs to tell that a node has moved on since the backup. Call it once the Plans are restored. */
export async function restoredOf(table: Table, census: Census, upgrade: UpgradeRecord, at: number): Promise<Restored> {
  const { metadata, spec } = upgrade.resource;
  const library = storedPlanLookup(table, ownerOf(upgrade));
  const revisions = await Promise.all(plansOf(spec).map((name) => currentRevision(library, name)));
  const plans = revisions
    .filter((revision) => revision !== undefined)
    .map(digestsOf)
    .map((plan) => {
      // The pipeline that was backed up may itself have been restored, and still be behind its nodes.
      const earlier = upgrade.restored?.plans.find(({ name, source }) => name === plan.name && source === plan.source);
      return { ...plan, restores: [...(earlier?.restores ?? []), { at, madeAt: census.madeAt }].slice(-MAX_RESTORES) };
    });
  return { at, plans, runs: census.supersededRuns(metadata.name) };
}
