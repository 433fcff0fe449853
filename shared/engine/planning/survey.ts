import type { ClusterRollout } from "../../model/records/cluster-rollout.ts";
import type { TaskChange } from "../../model/records/node-task.ts";
import { returnFromSurvey } from "../cluster-state.ts";
import type { ClusterContext } from "../context.ts";

interface Finding {
  clusterRollout: ClusterRollout;
  changes: TaskChange[];
}

/** Of a look ahead of a cluster's turn, all that is kept is that it has nothing to do. */
export function keptOfSurvey({ clusterRollout, now }: ClusterContext, found: Finding): Finding {
  if (!clusterRollout.survey) return found;
  const verdict = found.clusterRollout.replan ? undefined : found.clusterRollout.planned?.verdict?.standing;
  if (verdict === "succeeded" || verdict === "skipped" || verdict === "unmatched")
    return { ...found, clusterRollout: { ...found.clusterRollout, survey: undefined } };
  return {
    clusterRollout: returnFromSurvey(clusterRollout, now),
    changes: [],
  };
}
