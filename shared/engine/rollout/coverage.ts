import { groupBy } from "../../data/collections.ts";
import type { Coverage, UncoveredKind } from "../../model/api/findings.ts";
import type { NodeKinds } from "../../model/node-kinds.ts";
import { describeUncovered } from "../conditions/findings.ts";

const MAX_UNCOVERED = 50;
const MAX_EXAMPLES = 2;

export interface StagedCluster {
  name: string;
  stage?: string;
  /** Of the nodes that the rollout upgrades, as they were before. Undefined if that is not known. */
  kinds: NodeKinds | undefined;
  /** The release is tried on it before the next stage starts. */
  covers: boolean;
  /** It has nodes left to upgrade. */
  exposed: boolean;
}

function uncoveredIn(stage: string, clusters: StagedCluster[], tried: Set<string>): UncoveredKind[] {
  const found = new Map<string, Omit<UncoveredKind, "message">>();
  for (const { name, kinds = [] } of clusters) {
    for (const [trait, value, nodes] of kinds) {
      const key = `${trait} ${value}`;
      if (tried.has(key)) continue;
      const kind = found.get(key) ?? { stage, trait, value, nodes: 0, clusters: 0, examples: [] };
      found.set(key, kind);
      kind.nodes += nodes;
      kind.clusters += 1;
      if (kind.examples.length < MAX_EXAMPLES) kind.examples.push(name);
    }
  }
  return [...found.values()]
    .sort((a, b) => b.nodes - a.nodes)
    .map((kind) => ({ ...kind, message: describeUncovered(kind) }));
}

/** The kinds of node that each stage is the first to upgrade. The first stage is there to be the first. */
export function findCoverage(stages: string[], clusters: StagedCluster[]): Coverage | undefined {
  const byStage = groupBy(clusters, ({ stage }) => stage ?? "");
  if (!stages.slice(1).some((stage) => byStage.get(stage)?.some(({ exposed }) => exposed))) return undefined;
  const tried = new Set<string>();
  let unknown = false;
  const all = stages.flatMap((stage, index) => {
    const own = byStage.get(stage) ?? [];
    const exposed = own.filter((cluster) => cluster.exposed);
    const uncovered = index === 0 || unknown ? [] : uncoveredIn(stage, exposed, tried);
    const covering = own.filter(({ covers }) => covers);
    // With nothing known of a whole stage, every kind would seem to be new after it.
    unknown ||= covering.length > 0 && covering.every(({ kinds }) => !kinds);
    for (const { kinds = [] } of covering) for (const [trait, value] of kinds) tried.add(`${trait} ${value}`);
    return uncovered;
  });
  const unread = clusters.filter(({ kinds, covers, exposed }) => !kinds && (covers || exposed)).length;
  if (all.length === 0 && unread === 0) return undefined;
  return { uncovered: all.slice(0, MAX_UNCOVERED), omitted: Math.max(0, all.length - MAX_UNCOVERED), unread };
}
