// Whether a hold lets a rollout pass over a cluster. It must not hide what the release has done there.

import type { ClusterRollout } from "../../model/records/cluster-rollout.ts";
import { stageRecordOf } from "../../model/records/rollout.ts";
import { type Idle, isFinal, toFailed, toHeld, toWaiting } from "../cluster-state.ts";
import type { ClusterContext } from "../context.ts";
import type { Gate } from "../gate.ts";
import { clusterGate, heldGate } from "./gate.ts";

type Records = Omit<ClusterContext, "revisions">;

function isAtTarget({ planned }: ClusterRollout): boolean {
  return planned?.verdict?.standing === "succeeded";
}

/**
 * What the records alone decide, since a held cluster may well be switched off. Undefined if there is no hold, or if the
 * cluster has to be read: one at the target stays evidence, and one that is partly upgraded must first be healthy.
 */
export function decideHold(records: Records): Idle | undefined {
  const { clusterRollout } = records;
  const { standing, begun, why, dropped } = clusterRollout;
  const hold = dropped ? undefined : heldGate(records);
  if (hold?.state !== "held") return standing === "held" ? toWaiting(clusterRollout) : undefined;
  // Only an upgrade can show that a failure has cleared, so a retry or an edit waits for the hold's end.
  if (why && (standing === "failed" || standing === "rechecking"))
    return { ...toFailed(why), requeueAt: hold.changesAt };
  const untouched = !begun && !isFinal(standing) && !isAtTarget(clusterRollout);
  return standing === "held" || untouched ? toHeld(hold.why, hold.changesAt) : undefined;
}

/** The same for a cluster that does not answer. Once its stage has passed, its silence is not blamed on the release. */
export function decideSilentHold(records: Records): Idle | undefined {
  const { rollout, clusterRollout } = records;
  const { standing, stage, begun, dropped } = clusterRollout;
  const hold = dropped || isFinal(standing) ? undefined : heldGate(records);
  const proved = isAtTarget(clusterRollout) && stageRecordOf(rollout, stage)?.passedAt !== undefined;
  return (
    decideHold(records) ?? (hold?.state === "held" && (!begun || proved) ? toHeld(hold.why, hold.changesAt) : undefined)
  );
}

/** For the hooks of an upgraded cluster. A hold keeps only its version, and its stage must not pass without them. */
export function gateWithoutHold(records: Records): Gate {
  const { cluster, protections } = records;
  return clusterGate({
    ...records,
    cluster: { ...cluster, hold: undefined },
    protections: protections && { ...protections, cluster: { ...protections.cluster, hold: undefined } },
  });
}
