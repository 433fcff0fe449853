import type { ClusterCondition, ClusterRollout } from "../../model/records/cluster-rollout.ts";
import type { Rollout } from "../../model/records/rollout.ts";
import type { UpgradeRecord } from "../../model/records/upgrade-record.ts";
import { waitsForRecheck } from "./opening.ts";
import { stageGate } from "./stage-gate.ts";

/** A member that waits for its rollout stores no reason, so that a pause costs no write for each cluster. */
export function whyOfClusterRollout(
  upgrade: UpgradeRecord,
  rollout: Rollout,
  clusterRollout: ClusterRollout,
): ClusterCondition | undefined {
  const { cluster, stage, standing } = clusterRollout;
  const looking: ClusterCondition = { reason: "Planning", message: `Cluster ${cluster} is being looked at.` };
  switch (standing) {
    case "waiting":
    case "halted":
      return stageGate(upgrade, rollout, stage) ?? looking;
    case "ready": {
      const before = rollout.stages.find(({ name }) => name === stage)?.waitsFor;
      const message = `Cluster ${cluster} starts when the concurrency of stage ${stage} allows another.`;
      const wait: ClusterCondition =
        before === undefined ? { reason: "WaitingForSlot", message } : waitsForRecheck(stage, before);
      return stageGate(upgrade, rollout, stage) ?? wait;
    }
    case "looking":
      return clusterRollout.why?.reason === "WorkloadUnhealthy" ? clusterRollout.why : looking;
    case "rechecking":
      return looking;
    case "running":
      return clusterRollout.why ?? { reason: "InProgress", message: `Cluster ${cluster} is about to start a node.` };
    default:
      return clusterRollout.why;
  }
}
