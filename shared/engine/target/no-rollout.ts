import { hasEnded, hasStopped } from "../../model/phases.ts";
import type { Condition } from "../../model/reasons.ts";
import type { Rollout } from "../../model/records/rollout.ts";
import type { Resolution, UpgradeRecord } from "../../model/records/upgrade-record.ts";
import { APPLYING } from "../rollout/assess.ts";
import { upgradeDeleted } from "../rollout/stage-gate.ts";
import { isResolved, RESOLVING } from "./resolution.ts";

/** Why no rollout stands for what was last applied, if none does. */
export function whyNoRollout(
  upgrade: UpgradeRecord,
  resolution: Resolution | undefined,
  rollout: Rollout | undefined,
): Condition | undefined {
  if (upgrade.deletedAt !== undefined) {
    return rollout ? undefined : upgradeDeleted(upgrade.resource.metadata.name);
  }
  const resolved = isResolved(upgrade, resolution) ? resolution?.waiting : RESOLVING;
  const waiting = upgrade.applying ? APPLYING : resolved;
  if (!rollout) return waiting ?? RESOLVING;
  const forOtherClusters = String(rollout.scope) !== String(upgrade.scope);
  // A failure, and the cordon that it has left, stay in view when their Plan is deleted.
  if (rollout.phase === "Failed" && waiting?.reason === "PlanMissing" && !forOtherClusters) return undefined;
  // So does one whose channel was down when it was applied.
  if (hasStopped(rollout.phase) && waiting?.reason === "ChannelUnavailable" && !rollout.held) return undefined;
  if (rollout.phase === "Aborted" && waiting?.reason === "Aborted" && !forOtherClusters) return undefined;
  return hasEnded(rollout.phase) || forOtherClusters ? waiting : undefined;
}
