import type { Blocker, ClusterPreview, Preview } from "../../model/api/views.ts";
import { type Rollout, stageRecordOf } from "../../model/records/rollout.ts";
import type { UpgradeSpec } from "../../model/upgrade.ts";
import { everyNodeIsNewer, nothingVerified } from "../conditions/rollout.ts";
import { formatSelector } from "../selectors.ts";
import { stagesOf } from "../strategy.ts";
import { hasExplicitVersion } from "./assess.ts";
import { needsEvidence } from "./assess-stage.ts";

// The blockers that `plan` can judge only after it has seen every cluster.

/** The stages that nothing waits for any more: they were skipped, or a later one has started. */
export function settledStages(spec: UpgradeSpec, rollout: Rollout): string[] {
  const records = stagesOf(spec).map(({ name }) => stageRecordOf(rollout, name));
  const lastOpened = records.findLastIndex((record) => record?.openedAt !== undefined);
  return records.flatMap((record, index) => (record && (record.skipped || index < lastOpened) ? record.name : []));
}

function hasWork({ nodes }: ClusterPreview): boolean {
  return nodes.some(({ steps }) => steps.length > 0);
}

/** A cluster with a blocker counts, since that blocker is already reported. */
function mayReachTarget(cluster: ClusterPreview): boolean {
  return hasWork(cluster) || cluster.blockers.length > 0 || cluster.nodes.some(({ phase }) => phase === "Succeeded");
}

function unverifiedStages(preview: Preview, spec: UpgradeSpec, clustersAreNamed: boolean): Blocker[] {
  const stages = stagesOf(spec);
  const clustersIn = stages.map(({ name }) => preview.clusters.filter(({ stage }) => stage === name));
  return stages.flatMap((stage, index) => {
    const own = clustersIn[index] ?? [];
    const required = needsEvidence(stage, own.length, clustersAreNamed) && !preview.settledStages?.includes(stage.name);
    const workAhead = clustersIn.slice(index + 1).some((clusters) => clusters.some(hasWork));
    if (!required || !workAhead || own.some(mayReachTarget)) return [];
    const outcomes = own.length > 0 ? [`${own.length} would be skipped`] : [];
    const selector = stage.clusters && formatSelector(stage.clusters);
    return nothingVerified({ upgrade: preview.upgrade, stage: stage.name, selector, outcomes });
  });
}

function tooOldVersion({ targets, clusters }: Preview): Blocker[] {
  if (!hasExplicitVersion(targets) || clusters.some(({ blockers }) => blockers.length > 0)) return [];
  const nodes = clusters.flatMap((cluster) => cluster.nodes).filter(({ reason }) => reason !== "NodeExcluded");
  const example = nodes[0]?.message;
  return example && nodes.every(({ reason }) => reason === "AlreadyNewer") ? [everyNodeIsNewer(example)] : [];
}

/** `preview` must include every cluster. */
export function withFleetBlockers(preview: Preview, spec: UpgradeSpec, clustersAreNamed: boolean): Preview {
  const blockers = [...unverifiedStages(preview, spec, clustersAreNamed), ...tooOldVersion(preview)];
  return { ...preview, blockers: [...preview.blockers, ...blockers] };
}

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
