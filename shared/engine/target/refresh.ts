import type { Condition } from "../../model/reasons.ts";
import type { Resolution, UpgradeRecord } from "../../model/records/upgrade-record.ts";

export const RESOLVING: Condition = { reason: "Resolving", message: "What was applied is being turned into a target." };

/** Asks `resolve-channel` to read the channels afresh. No rollout counts as ended until it has. */
export function withRefresh(resolution: Resolution, now: number): Resolution {
  return { ...resolution, refresh: { at: now, pending: true }, due: now };
}

/** Whether `resolve-channel` has taken in the last `apply`. */
export function isResolved(upgrade: UpgradeRecord, resolution: Resolution | undefined): boolean {
  return resolution?.generation === upgrade.generation && !resolution.refresh?.pending;
}
