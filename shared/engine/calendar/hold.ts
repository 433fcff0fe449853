import type { Condition } from "../../model/reasons.ts";
import { type ClusterRecord, holdAt } from "../../model/records/cluster-record.ts";
import { clusterHeld } from "../conditions/cluster.ts";
import { formatInZone } from "./wall-clock.ts";

export function formatInClusterZone({ spec }: ClusterRecord, instant: number): string {
  return formatInZone(spec.timeZone ?? "UTC", instant);
}

/** Why the cluster stays on its version, and until when. */
export function checkHold(cluster: ClusterRecord, now: number): { why: Condition; until: number } | undefined {
  const hold = holdAt(cluster, now);
  return hold && { why: clusterHeld(cluster.name, hold, formatInClusterZone(cluster, hold.until)), until: hold.until };
}
