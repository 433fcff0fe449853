import { calendarsSelecting } from "../../../shared/engine/calendar/calendar.ts";
import { stageOf } from "../../../shared/engine/rollout/assignment.ts";
import type { ClusterSpec } from "../../../shared/model/cluster.ts";
import { type ClusterRecord, labelsOf } from "../../../shared/model/records/cluster-record.ts";
import type { Fleet, ResolvedUpgrade } from "./fleet.ts";

/** One cluster, on one side of the change, with all that binds it. */
export interface Placement {
  cluster: ClusterRecord;
  calendars: { owner: string; spec: ClusterSpec }[];
  upgrades: ResolvedUpgrade[];
  /** By Upgrade. */
  stages: Map<string, string>;
}

export function place(fleet: Fleet, cluster: ClusterRecord | undefined): Placement | undefined {
  if (!cluster) return undefined;
  const [stages, upgrades]: [Placement["stages"], ResolvedUpgrade[]] = [new Map(), []];
  for (const [upgradeName, upgrade] of fleet.upgrades) {
    const stage = stageOf(upgrade.record, undefined, cluster);
    if (stage === undefined) continue;
    stages.set(upgradeName, stage);
    upgrades.push(upgrade);
  }
  const calendars = calendarsSelecting(fleet.calendars, [labelsOf(cluster)], cluster.spec.timeZone);
  return { cluster, calendars, upgrades, stages };
}

/** Clusters with the same one have the same freezes and windows. */
export function calendarKey({ cluster, calendars, stages }: Placement): string {
  return JSON.stringify([cluster.spec, calendars.map(({ owner }) => owner), [...stages.keys()]]);
}
