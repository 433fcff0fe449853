import type { Condition } from "../../model/reasons.ts";
import type { ClusterRollout } from "../../model/records/cluster-rollout.ts";
import type { Rollout, StageRecord } from "../../model/records/rollout.ts";
import { dropCluster, requestNodeSkip } from "../cluster-state.ts";

export function skipped(
  clusterRollout: ClusterRollout,
  node: string | undefined,
  by: string,
  now: number,
): ClusterRollout {
  if (node !== undefined) return requestNodeSkip(clusterRollout, node, now);
  const cause =
    clusterRollout.standing === "failed" && clusterRollout.why ? ` It had failed: ${clusterRollout.why.message}` : "";
  const why: Condition = {
    reason: "SkippedByUser",
    message: `Cluster ${clusterRollout.cluster} was skipped by ${by}.${cause}`,
  };
  return dropCluster(clusterRollout, why, now);
}

/** Forgives the failures that have left the stage. With `skipped`, it also needs no evidence, nor the rest of its soak. */
export function stageSkipped(rollout: Rollout, name: string, skipped: StageRecord["skipped"]): Rollout {
  const departures = rollout.departures?.filter(({ stage }) => stage !== name);
  if (!skipped) return { ...rollout, departures };
  const record = { ...rollout.stages.find((stage) => stage.name === name), name, skipped, soakUntil: undefined };
  return { ...rollout, departures, stages: [...rollout.stages.filter((stage) => stage.name !== name), record] };
}

/** Nobody watches the clusters of a rollout that has ended, so a soak starts over, and enrolling wakes them for it. */
export function revived(rollout: Rollout, now: number): Rollout {
  const stages = rollout.stages.map((stage) =>
    stage.passedAt === undefined ? { ...stage, doneAt: undefined } : stage,
  );
  const running = { phase: "Running" as const, why: undefined, reportedFailure: undefined, since: now, due: now };
  return { ...rollout, ...running, stages, enrolling: {} };
}
