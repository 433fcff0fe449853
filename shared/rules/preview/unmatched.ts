import type { Blocker, ClusterPreview } from "../../model/api/views.ts";

/** A cluster in which no Plan selects a node stops a rollout only if all are like that. */
export function excusingUnmatched(clusters: ClusterPreview[]): ClusterPreview[] {
  if (!clusters.some(({ nodes }) => nodes.length > 0)) return clusters;
  const unmatched = ({ reason }: Blocker): boolean => reason === "NoNodesSelected";
  return clusters.map((cluster) => ({
    ...cluster,
    blockers: cluster.blockers.filter((blocker) => !unmatched(blocker)),
    warnings: [...cluster.warnings, ...cluster.blockers.filter(unmatched).map(({ message }) => message)],
  }));
}
