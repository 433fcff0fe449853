import type { Condition } from "../../model/reasons.ts";
import { type ClusterRecord, holdAt } from "../../model/records/cluster-record.ts";
import { formatTime } from "../../time/format-time.ts";
import { clusterHeld } from "../conditions/cluster.ts";

export function formatInClusterZone({ spec }: ClusterRecord, instant: number): string {
  return formatTime(instant, spec.timeZone);
}

/** Why the cluster stays on its version, and until when. */
export function checkHold(cluster: ClusterRecord, now: number): { why: Condition; until: number } | undefined {
  const hold = holdAt(cluster, now);
  return hold && { why: clusterHeld(cluster.name, hold, formatInClusterZone(cluster, hold.until)), until: hold.until };
}
