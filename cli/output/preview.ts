import type { ClusterPreview, NodePreview, Preview } from "../../shared/model/api/views.ts";
import { count } from "../../shared/text/wording.ts";
import { formatExtraStops, formatTargets, indented } from "./status.ts";
import { formatTable, summariseRecipeRows } from "./table.ts";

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

function findings({ blockers, waits, warnings }: Pick<Preview, "blockers" | "waits" | "warnings">): string[] {
  return indented([
    ...blockers.map(({ reason, message }) => `blocker (${reason}): ${message}`),
    ...waits.map(({ reason, message }) => `waits (${reason}): ${message}`),
    ...warnings.map((warning) => `warning: ${warning}`),
  ]);
}

function formatSteps({ steps, evicts, phase, reason }: NodePreview): string {
  if (steps.length === 0)
    return phase === "Succeeded" ? "none: it is done" : `none: ${phase}${reason ? ` (${reason})` : ""}`;
  return steps
    .map((step) => (step === "drain" && evicts?.length ? `drain (${count(evicts.length, "pod")})` : step))
    .join(", ");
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

export function formatPreview(previews: Preview[]): string[] {
  const [nodes, blockers] = [nodesToChange(previews), blockerCount(previews)];
  return [
    ...previews.flatMap((preview) => [
      `Upgrade ${preview.upgrade}${preview.targets.length > 0 ? `: ${formatTargets(preview.targets)}` : ""}`,
      ...findings(preview),
      ...preview.clusters.flatMap((cluster) => clusterLines(cluster, preview)),
      "",
    ]),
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
