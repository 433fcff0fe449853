import { groupBy } from "../../shared/data/collections.ts";
import { hasWork } from "../../shared/engine/rollout/fleet-blockers.ts";
import { budgetsOf } from "../../shared/engine/strategy.ts";
import type { ClusterPreview, NodePreview, Preview, StagePreview } from "../../shared/model/api/views.ts";
import { parseRecipePlanName } from "../../shared/model/recipe.ts";
import { count, listOf } from "../../shared/text/wording.ts";
import { formatFleetFindings } from "./fleet-findings.ts";
import { formatTable } from "./table.ts";

// What `plan` prints for a fleet. Its length depends on how much the clusters differ, and not on how many they are.

const MAX_VERSION_ROWS = 8;
const MAX_STEP_ROWS = 30;

export function formatSteps({ steps, evicts, phase, reason }: NodePreview): string {
  if (steps.length === 0)
    return phase === "Succeeded" ? "none: it is done" : `none: ${phase}${reason ? ` (${reason})` : ""}`;
  return steps
    .map((step) => (step === "drain" && evicts?.length ? `drain (${count(evicts.length, "pod")})` : step))
    .join(", ");
}

const OUTCOMES = ["to upgrade", "blocked", "passed over", "with nothing to do"] as const;

function outcomeOf(cluster: ClusterPreview): (typeof OUTCOMES)[number] {
  if (cluster.blockers.length > 0) return "blocked";
  if (cluster.passedOver) return "passed over";
  return hasWork(cluster) ? "to upgrade" : "with nothing to do";
}

/** Such as "390 to upgrade, 2 blocked". */
function formatOutcomes(clusters: ClusterPreview[]): string {
  const groups = groupBy(clusters, outcomeOf);
  return OUTCOMES.flatMap((outcome) => (groups.has(outcome) ? `${groups.get(outcome)?.length} ${outcome}` : [])).join(
    ", ",
  );
}

interface Row extends NodePreview {
  cluster: string;
}

function rowsOf(clusters: ClusterPreview[]): Row[] {
  return clusters.flatMap(({ name, nodes }) =>
    nodes.flatMap((node) => (node.steps.length > 0 ? { ...node, cluster: name } : [])),
  );
}

function nodeKey({ cluster, name }: Row): string {
  return `${cluster}/${name}`;
}

function countDistinct(rows: Row[], keyOf: (row: Row) => string): string {
  return String(new Set(rows.map(keyOf)).size);
}

/** One table row for each group: its cells, with its numbers of clusters and nodes after the first two. */
function groupTable(headings: string[], groups: Row[][], max: number, cellsOf: (row: Row) => string[]): string[] {
  if (groups.length === 0) return [];
  const withCounts = (cells: string[], counts: string[]): string[] => cells.toSpliced(2, 0, ...counts);
  const rows = groups.slice(0, max).flatMap((group) => {
    const counts = [countDistinct(group, ({ cluster }) => cluster), countDistinct(group, nodeKey)];
    return group.slice(0, 1).map((first) => withCounts(cellsOf(first), counts));
  });
  const more = groups.length > max ? [`  and ${count(groups.length - max, "more row")}`] : [];
  return ["", ...formatTable(withCounts(headings, ["CLUSTERS", "NODES"]), rows, "  "), ...more];
}

/** A built-in upgrade takes a node through several Plans. Here they count as one move, to where the last one ends. */
function versionLines(rows: Row[]): string[] {
  const paths = groupBy(rows, (row) => `${nodeKey(row)} ${parseRecipePlanName(row.plan) ? "" : row.plan}`);
  const moves = [...paths.values()].flatMap((path) =>
    path.slice(0, 1).map((first) => ({ ...first, to: (path.at(-1) ?? first).to })),
  );
  const groups = [...groupBy(moves, ({ from, to }) => `${from} ${to}`).values()].sort((a, b) => b.length - a.length);
  return groupTable(["FROM", "TO"], groups, MAX_VERSION_ROWS, ({ from, to }) => [from, to]);
}

/** The longest paths go first, so that the Plans are in the order in which a cluster meets them. */
function stepLines(clusters: ClusterPreview[]): string[] {
  const lengths = new Map(clusters.map((each) => [each, new Set(each.nodes.map(({ plan }) => plan)).size]));
  const rows = rowsOf(clusters.toSorted((a, b) => (lengths.get(b) ?? 0) - (lengths.get(a) ?? 0)));
  const groups = [...groupBy(rows, ({ plan, to }) => `${plan} ${to}`).values()].flatMap((ofPlan) => [
    ...groupBy(ofPlan, ({ steps }) => steps.join()).values(),
  ]);
  return groupTable(["PLAN", "TO", "STEPS"], groups, MAX_STEP_ROWS, ({ plan, to, steps }) => [
    plan,
    to,
    steps.join(", "),
  ]);
}

function stageLines(stages: StagePreview[], clusters: ClusterPreview[]): string[] {
  const byStage = groupBy(clusters, ({ stage }) => stage ?? "");
  const rows = stages.map((stage) => {
    const own = byStage.get(stage.name) ?? [];
    const atOnce = String(budgetsOf(stage, own.length).concurrency);
    const clusters = own.length > 0 ? formatOutcomes(own) : "none";
    return [stage.name, atOnce, stage.approval ? "yes" : undefined, stage.soak, clusters];
  });
  return ["", ...formatTable(["STAGE", "AT ONCE", "APPROVAL", "SOAK", "CLUSTERS"], rows, "  ")];
}

/** Such as "Blocked by: NothingVerified and DiskPressure (2 clusters)." */
function reasonsLine(label: string, preview: Preview, field: "blockers" | "waits"): string[] {
  const ofClusters = preview.clusters.flatMap((cluster) => [...new Set(cluster[field].map(({ reason }) => reason))]);
  const reasons = [
    ...new Set(preview[field].map(({ reason }) => reason)),
    ...[...groupBy(ofClusters, (reason) => reason)].map(
      ([reason, { length }]) => `${reason} (${count(length, "cluster")})`,
    ),
  ];
  return reasons.length > 0 ? [`  ${label}: ${listOf(reasons, Infinity)}.`] : [];
}

export function formatFleet(found: Preview): string[] {
  // The table of stages shows their order.
  const clusters = found.clusters.map((cluster) => ({
    ...cluster,
    waits: cluster.waits.filter(({ reason }) => reason !== "WaitingForStage"),
  }));
  const preview = { ...found, clusters };
  const rows = rowsOf(clusters);
  const nodes = new Set(rows.map(nodeKey)).size;
  return [
    `  ${count(clusters.length, "cluster")}: ${formatOutcomes(clusters)}. ${nodes === 0 ? "No node" : count(nodes, "node")} to upgrade.`,
    ...reasonsLine("Blocked by", preview, "blockers"),
    ...reasonsLine("Waits for", preview, "waits"),
    ...stageLines(preview.stages ?? [], clusters),
    ...versionLines(rows),
    ...stepLines(clusters),
    ...formatFleetFindings(preview),
  ];
}
