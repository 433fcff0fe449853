import type { Blocker, ClusterPreview } from "../../model/api/views.ts";

/** A cluster with no selected node, or of an unsupported distribution, is only a warning unless all are like that. */
export function demoteUnmatched(clusters: ClusterPreview[]): ClusterPreview[] {
  if (!clusters.some(({ nodes }) => nodes.length > 0)) return clusters;
  const unmatched = ({ reason }: Blocker): boolean =>
    reason === "NoNodesSelected" || reason === "UnsupportedDistribution";
  return clusters.map((cluster) => ({
    ...cluster,
    blockers: cluster.blockers.filter((blocker) => !unmatched(blocker)),
    warnings: [
      ...cluster.warnings,
      ...cluster.blockers
        .filter(unmatched)
        .map(({ reason, message }) => (reason === "NoNodesSelected" ? message : `Skipped as ${reason}: ${message}`)),
    ],
  }));
}
