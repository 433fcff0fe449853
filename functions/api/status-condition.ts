import { causedByCluster } from "../../shared/engine/conditions/rollout.ts";
import type { Assessment, RolloutContext } from "../../shared/engine/rollout/assess.ts";
import { clusterCondition } from "../../shared/engine/rollout/stage-gate.ts";
import { type Condition, isIntendedWait } from "../../shared/model/reasons.ts";
import type { ClusterRollout } from "../../shared/model/records/cluster-rollout.ts";
import { readNamed, readStateIndex } from "../../shared/state/cluster-rollouts.ts";
import { loadCondition } from "../../shared/state/rollouts.ts";
import type { State } from "../../shared/state/transaction.ts";

/** A whole fleet may be waiting for its windows, and `status` must not read it. */
const MAX_SEARCHED = 100;

export interface ShownCondition {
  why?: Condition;
  clusterRollout?: ClusterRollout;
  /** Every blocked cluster of the stage waits for the calendar or for its pause. */
  allIntended?: boolean;
}

/** Like `loadCondition`, but a cluster that is in trouble goes before one that only waits for its calendar. */
export async function loadShownCondition(
  state: State,
  context: RolloutContext,
  cause: Pick<Assessment, "why" | "culprit">,
): Promise<ShownCondition> {
  const { upgrade, rollout } = context;
  const first = await loadCondition(state, context, cause);
  if (!first.why || !isIntendedWait(first.why.reason)) return first;
  if (first.clusterRollout?.standing !== "blocked") return { ...first, allIntended: true };
  const { records, next } = await readStateIndex(state.table, rollout, { ...cause.culprit, limit: MAX_SEARCHED });
  const troubled = records.find(({ reason }) => reason && !isIntendedWait(reason));
  if (!troubled) return { ...first, allIntended: next === undefined };
  const [clusterRollout] = await readNamed(state.table, rollout, [troubled.cluster]);
  const own = clusterRollout && clusterCondition(upgrade, rollout, clusterRollout);
  return own ? { why: causedByCluster(troubled.cluster, own), clusterRollout } : first;
}
