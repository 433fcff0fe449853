import type { ClusterPreview, Preview } from "../../shared/model/api/views.ts";
import { count } from "../../shared/text/wording.ts";
import { formatCoverage } from "./findings.ts";
import { formatFleet, formatSteps } from "./fleet-preview.ts";
import { formatExtraStops, formatTargets, indented } from "./status.ts";
import { formatTable, summariseRecipeRows } from "./table.ts";

/** More clusters than this are summarised. */
const MAX_LISTED_CLUSTERS = 5;

export function nodesToChange(previews: Preview[]): number {
  const nodesOf = ({ name, nodes }: ClusterPreview): string[] =>
    nodes.flatMap((node) => (node.steps.length > 0 ? `${name}/${node.name}` : []));
  return new Set(previews.flatMap(({ clusters }) => clusters.flatMap(nodesOf))).size;
}

export function blockerCount(previews: Preview[]): number {
  return previews
    .flatMap((preview) => [preview, ...preview.clusters])
    .reduce((total, { blockers }) => total + blockers.length, 0);
}

function findings(found: Pick<ClusterPreview, "blockers" | "waits" | "warnings" | "passedOver">): string[] {
  const { blockers, waits, warnings, passedOver } = found;
  return indented([
    ...blockers.map(({ reason, message }) => `blocker (${reason}): ${message}`),
    ...waits.map(({ reason, message }) => `waits (${reason}): ${message}`),
    passedOver && `passed over (${passedOver.reason}): ${passedOver.message}`,
    ...warnings.flatMap((warning) => (warning === passedOver?.message ? [] : `warning: ${warning}`)),
  ]);
}

function clusterLines(cluster: ClusterPreview, { targets }: Preview): string[] {
  const { name, stage, nodes, notes } = cluster;
  const rows = summariseRecipeRows(nodes).map((node) => [node.name, node.plan, node.from, node.to, formatSteps(node)]);
  return [
    "",
    `Cluster ${name}${formatExtraStops(cluster.stops, targets)}${stage && stage !== "all" ? `, stage ${stage}` : ""}`,
    ...(rows.length > 0 ? formatTable(["NODE", "PLAN", "FROM", "TO", "STEPS"], rows, "  ") : []),
    ...indented(notes),
    ...findings(cluster),
    ...indented(cluster.runbook ?? [], "    "),
  ];
}

function upgradeLines(preview: Preview, details: boolean): string[] {
  const { upgrade, targets, clusters } = preview;
  const title = `Upgrade ${upgrade}${targets.length > 0 ? `: ${formatTargets(targets)}` : ""}`;
  const coverage = formatCoverage(preview.coverage);
  const eachCluster = (): string[] => clusters.flatMap((cluster) => clusterLines(cluster, preview));
  if (clusters.length <= MAX_LISTED_CLUSTERS) return [title, ...findings(preview), ...eachCluster(), ...coverage];
  return [
    title,
    ...formatFleet(preview),
    ...coverage,
    ...(details ? eachCluster() : ["", "For each cluster's nodes and findings, add --details or -o json."]),
  ];
}

/** With `details`, a fleet's clusters are listed after its summary. */
export function formatPreview(previews: Preview[], details = false): string[] {
  const [nodes, blockers] = [nodesToChange(previews), blockerCount(previews)];
  return [
    ...previews.flatMap((preview) => [...upgradeLines(preview, details), ""]),
    `${nodes === 0 ? "No node" : count(nodes, "node")} to upgrade, ${blockers === 0 ? "no blocker" : count(blockers, "blocker")}. Nothing was changed.`,
  ];
}

/** `outcome` says whether it has started. */
export function formatRollback(preview: Preview, outcome: string): string[] {
  const { upgrade, targets, clusters } = preview;
  const [nodes, blockers] = [nodesToChange([preview]), blockerCount([preview])];
  return [
    `Rollback of Upgrade ${upgrade}${targets.length > 0 ? `, from ${formatTargets(targets)}` : ""}`,
    ...findings(preview),
    ...clusters.flatMap((cluster) => clusterLines(cluster, preview)),
    "",
    `${nodes === 0 ? "No node" : count(nodes, "node")} to take back, ${blockers === 0 ? "no blocker" : count(blockers, "blocker")}. ${outcome}`,
  ];
}
