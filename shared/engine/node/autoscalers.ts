import { AUTOSCALER_MARK } from "../../model/marks.ts";
import { type NodeView, SCALE_DOWN_ANNOTATIONS } from "../../model/observations.ts";

/** Each says that the node is about to be removed. A candidate's taint, or a plain spot label, does not. */
const REMOVAL_TAINTS = [
  "ToBeDeletedByClusterAutoscaler",
  "karpenter.sh/disrupted",
  // Karpenter before 1.0.
  "karpenter.sh/disruption",
  "aws-node-termination-handler/spot-itn",
  "aws-node-termination-handler/asg-lifecycle-termination",
  "aws-node-termination-handler/rebalance-recommendation",
  "aws-node-termination-handler/scheduled-maintenance",
  "cloud.google.com/impending-node-termination",
  "remediator.kubernetes.azure.com/unschedulable",
  "remediator.aks.microsoft.com/unschedulable",
];

export function removalTaintOf(node: NodeView): string | undefined {
  return node.taints?.find(({ key }) => REMOVAL_TAINTS.includes(key))?.key;
}

/**
 * The annotations that go with a change of the step mark. A drained node looks idle, so autoscalers are asked to keep
 * it. fleetroll's own mark lists the annotations that it set, and only those are removed.
 */
export function autoscalerEdits(node: NodeView, inProgress: boolean): Record<string, string | null> {
  const listed = node.annotations[AUTOSCALER_MARK]?.split(",");
  const { scaleDown } = node;
  if (inProgress) {
    // Where the view does not show them, a user's own could be overwritten.
    const missing = listed || !scaleDown ? [] : SCALE_DOWN_ANNOTATIONS.filter((key) => !(key in scaleDown));
    if (missing.length === 0) return {};
    return { ...Object.fromEntries(missing.map((key) => [key, "true"])), [AUTOSCALER_MARK]: missing.join(",") };
  }
  if (!listed) return {};
  const own = SCALE_DOWN_ANNOTATIONS.filter((key) => listed.includes(key) && (scaleDown?.[key] ?? "true") === "true");
  return Object.fromEntries([...own, AUTOSCALER_MARK].map((key) => [key, null]));
}
