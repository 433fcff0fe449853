import { groupBy } from "../../data/collections.ts";
import type { Blocker, ClusterPreview, Preview, StagePreview } from "../../model/api/views.ts";
import { type Rollout, stageRecordOf } from "../../model/records/rollout.ts";
import type { UpgradeSpec } from "../../model/upgrade.ts";
import { count } from "../../text/wording.ts";
import { everyNodeIsNewer, nothingVerified } from "../conditions/rollout.ts";
import { formatSelector } from "../selectors.ts";
import { budgetsOf, stagesOf } from "../strategy.ts";
import { hasExplicitVersion } from "./assess.ts";
import { needsEvidence } from "./assess-stage.ts";
import { findCoverage, type StagedCluster } from "./coverage.ts";

// What `plan` can judge only after it has seen every cluster: the blockers of the whole fleet, and those of a cluster
// that the rollout would pass over.

/** The stages that nothing waits for any more: they were skipped, or a later one has started. */
export function settledStages(spec: UpgradeSpec, rollout: Rollout): string[] {
  const records = stagesOf(spec).map(({ name }) => stageRecordOf(rollout, name));
  const lastOpened = records.findLastIndex((record) => record?.openedAt !== undefined);
  return records.flatMap((record, index) => (record && (record.skipped || index < lastOpened) ? record.name : []));
}

export function previewStages(spec: UpgradeSpec, rollout: Rollout): StagePreview[] {
  return stagesOf(spec).map(({ clusters, ...settings }) => {
    const record = stageRecordOf(rollout, settings.name);
    const skipped = (record?.skipped && record.passedAt !== undefined) || undefined;
    return { ...settings, selector: clusters && formatSelector(clusters), skipped };
  });
}

export function hasWork({ nodes }: Pick<ClusterPreview, "nodes">): boolean {
  return nodes.some(({ steps }) => steps.length > 0);
}

/** A cluster with a blocker counts, since that blocker is already reported. */
function mayReachTarget(cluster: ClusterPreview): boolean {
  if (cluster.passedOver) return cluster.countsAs === "succeeded";
  return hasWork(cluster) || cluster.blockers.length > 0 || cluster.nodes.some(({ phase }) => phase === "Succeeded");
}

/** Its blockers become warnings, and none of its nodes starts. */
export function passOver(cluster: ClusterPreview, why: Blocker): ClusterPreview {
  const warnings = [...new Set([...cluster.warnings, why.message, ...cluster.blockers.map(({ message }) => message)])];
  const nodes = cluster.nodes.map((node) => ({ ...node, steps: [], evicts: undefined }));
  return { ...cluster, blockers: [], waits: [], warnings, passedOver: why, nodes };
}

interface StageWithClusters extends StagePreview {
  own: ClusterPreview[];
  /** A later stage has work, and has yet to start. */
  reliedOn: boolean;
}

function withClusters({ stages = [], clusters, settledStages }: Preview): StageWithClusters[] {
  const byStage = groupBy(clusters, ({ stage }) => stage ?? "");
  const lastWithWork = stages.findLastIndex(({ name }) => byStage.get(name)?.some(hasWork));
  return stages.map((stage, index) => ({
    ...stage,
    own: byStage.get(stage.name) ?? [],
    reliedOn: index < lastWithWork && !settledStages?.includes(stage.name),
  }));
}

/** A stage goes on without its unreachable or its failed clusters only if all of them are within that budget. */
function judgeBudgets(stage: StageWithClusters): { passed: ClusterPreview[]; warnings: string[] } {
  const { name, own, reliedOn, skipped } = stage;
  const budgets = budgetsOf(stage, own.length);
  // A finished cluster is not asked again, except just before the next stage starts.
  const counted = groupBy(own, ({ countsAs }) =>
    countsAs === "succeeded" && reliedOn ? "unreachable" : (countsAs ?? ""),
  );
  const [done = [], unreachable = [], failed = []] = ["succeeded", "unreachable", "failed"].map((key) =>
    counted.get(key),
  );
  const tooManyUnreachable = !skipped && unreachable.length > budgets.unreachable;
  const overBudget = `Stage ${name} has ${count(unreachable.length, "unreachable cluster")}, and its maxUnreachable lets it pass over ${budgets.unreachable || "none"}.`;
  return {
    passed: [...done, ...(tooManyUnreachable ? [] : unreachable), ...(failed.length > budgets.failures ? [] : failed)],
    warnings: tooManyUnreachable && own.length > 1 ? [overBudget] : [],
  };
}

function withinBudgets(preview: Preview): Preview {
  const judged = withClusters(preview).map(judgeBudgets);
  const passed = new Set(judged.flatMap((each) => each.passed));
  const clusters = preview.clusters.map((cluster) => {
    const [why] = cluster.blockers;
    return why && passed.has(cluster) ? passOver(cluster, why) : cluster;
  });
  // A rollout that can verify no cluster at all does not end: it waits for these.
  if (!clusters.some(mayReachTarget)) return preview;
  return { ...preview, clusters, warnings: [...preview.warnings, ...judged.flatMap(({ warnings }) => warnings)] };
}

function unverifiedStages(preview: Preview, clustersAreNamed: boolean): Blocker[] {
  return withClusters(preview).flatMap((stage) => {
    const { name, selector, own, reliedOn } = stage;
    const mayVerify = own.some((cluster) => !cluster.passedOver && mayReachTarget(cluster));
    if (!reliedOn || mayVerify || !needsEvidence(stage, own.length, clustersAreNamed)) return [];
    const byReason = groupBy(own, ({ passedOver }) => passedOver?.reason ?? "");
    const outcomes = [...byReason].map(
      ([reason, { length }]) => `${length} would be ${reason ? `passed over as ${reason}` : "skipped"}`,
    );
    return nothingVerified({ upgrade: preview.upgrade, stage: name, selector, outcomes });
  });
}

function tooOldVersion({ targets, clusters }: Preview): Blocker[] {
  if (!hasExplicitVersion(targets) || clusters.some(({ blockers, countsAs }) => blockers.length > 0 || countsAs))
    return [];
  const nodes = clusters.flatMap((cluster) => cluster.nodes).filter(({ reason }) => reason !== "NodeExcluded");
  const example = nodes[0]?.message;
  return example && nodes.every(({ reason }) => reason === "AlreadyNewer") ? [everyNodeIsNewer(example)] : [];
}

function coverageOf({ stages = [], clusters }: Preview): Preview["coverage"] {
  const staged = clusters.map((cluster): StagedCluster => {
    const { name, stage, nodeKinds: kinds, passedOver, countsAs } = cluster;
    // These are upgraded later, whichever stage is open by then.
    const deferred = countsAs === "unreachable" || passedOver?.reason === "Held";
    const takesPart = kinds !== undefined && !deferred && (!passedOver || countsAs === "failed");
    return { name, stage, kinds, covers: takesPart, exposed: deferred || (takesPart && hasWork(cluster)) };
  });
  const names = stages.map(({ name }) => name);
  return findCoverage(names, staged);
}

/** `found` must include every cluster. */
export function judgeFleet(found: Preview, clustersAreNamed: boolean): Preview {
  const preview = withinBudgets({ ...found, clusters: demoteUnmatched(found.clusters) });
  const blockers = [...unverifiedStages(preview, clustersAreNamed), ...tooOldVersion(preview)];
  return { ...preview, blockers: [...preview.blockers, ...blockers], coverage: coverageOf(preview) };
}

/** A cluster with no selected node, or of an unsupported distribution, is passed over unless all are like that. */
function demoteUnmatched(clusters: ClusterPreview[]): ClusterPreview[] {
  if (!clusters.some(({ nodes }) => nodes.length > 0)) return clusters;
  return clusters.map((cluster) => {
    const why = cluster.blockers.find(
      ({ reason }) => reason === "NoNodesSelected" || reason === "UnsupportedDistribution",
    );
    return why ? passOver(cluster, why) : cluster;
  });
}
