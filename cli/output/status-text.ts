import type {
  ClusterStatus,
  Explained,
  NodeStatus,
  PhaseCounts,
  Status,
  Target,
} from "../../shared/model/api/views.ts";
import { SECOND } from "../../shared/time/clock.ts";
import { briefRows } from "./recipe-rows.ts";
import { ageOf, roughly, tableOf } from "./table.ts";

/** Beyond this many clusters, only those that are held up show their nodes. */
const MAX_DETAILED = 10;

type State = Explained & { phase: string };

/** These add nothing to a phase. */
const IMPLIED: Explained["reason"][] = ["InProgress", "JobRunning", "Queued"];

export function phaseText({ phase, reason }: State): string {
  return reason && reason !== phase && !IMPLIED.includes(reason) ? `${phase} (${reason})` : phase;
}

export function headline(subject: string, state: State): string {
  return `${subject}: ${phaseText(state)}`;
}

export function timing({ since, nextCheckAt }: Explained): string[] {
  if (!since || !nextCheckAt) return [];
  const wait = Date.parse(nextCheckAt) - Date.now();
  return [`For ${ageOf(since)} now${wait >= SECOND ? `; the next look is in ${roughly(wait)}` : ""}.`];
}

export function isMidStep({ phase }: NodeStatus): boolean {
  return phase === "Preparing" || phase === "Draining" || phase === "Upgrading" || phase === "Verifying";
}

export function countsText(counts: PhaseCounts): string {
  return Object.entries(counts)
    .map(([phase, amount]) => `${amount} ${phase}`)
    .join(", ");
}

function way(stops: string[] = []): string {
  return stops.length > 0 ? ` (via ${stops.join(", ")})` : "";
}

/** A cluster's stops, if it has one that the targets do not show. */
export function ownWayText(stops: string[] = [], targets: Target[]): string {
  return stops.every((stop) => targets.some((target) => target.stops?.includes(stop))) ? "" : way(stops);
}

export function targetsText(targets: Target[]): string {
  return targets.map(({ plan, version, stops }) => `${plan} ${version}${way(stops)}`).join(", ");
}

/** A built-in upgrade takes each node through several Plans, and its progress counts those. */
export function unitOf({ targets }: Status): "steps" | "nodes" {
  return targets.some(({ stops }) => stops) ? "steps" : "nodes";
}

export function indented(lines: (string | undefined)[], indent = "  "): string[] {
  return lines.flatMap((line) => (line === undefined ? [] : `${indent}${line}`));
}

const ROUTINE: NodeStatus["reason"][] = ["Queued", "InProgress", "Planning"];

/** A table of nodes, then what each one that is held up has to say, unless it has been `said`. */
export function nodeLines(nodes: NodeStatus[], said: (string | undefined)[]): string[] {
  if (nodes.length === 0) return [];
  const rows = briefRows(nodes).map(({ name, plan, phase, from, to, reason }) => [name, plan, phase, from, to, reason]);
  const messages = nodes.flatMap(({ name, reason, message, snapshot, warnings = [] }) => [
    ...(snapshot === undefined ? [] : [`Snapshot on ${name}: ${snapshot}`]),
    ...(message === undefined || ROUTINE.includes(reason) ? [] : [message]),
    ...warnings.map((warning) => `warning: ${warning}`),
  ]);
  const fresh = [...new Set(messages)].filter((message) => !said.some((other) => other?.endsWith(message)));
  return [...tableOf(["NODE", "PLAN", "PHASE", "FROM", "TO", "REASON"], rows, "  "), ...indented(fresh.slice(0, 20))];
}

function clusterLines(status: Status, cluster: ClusterStatus): string[] {
  const { name, message, progress, warnings = [], nodes } = cluster;
  const done = progress?.total ? `, ${progress.done} of ${progress.total} done` : "";
  const repeats = message !== undefined && status.message?.endsWith(message);
  return [
    "",
    `${headline(`Cluster ${name}${ownWayText(cluster.stops, status.targets)}`, cluster)}${done}`,
    ...indented([repeats ? undefined : message, ...warnings.map((warning) => `warning: ${warning}`)]),
    ...nodeLines(nodes, [status.message, message]),
  ];
}

function fleetLines(status: Status): string[] {
  const rows = status.clusters.map(({ name, stage, phase, progress, reason }) => [
    name,
    stage,
    phase,
    progress && `${progress.done}/${progress.total}`,
    reason,
  ]);
  return ["", ...tableOf(["CLUSTER", "STAGE", "PHASE", unitOf(status).toUpperCase(), "REASON"], rows)];
}

export function statusText(status: Status, detail: "nodes" | "trouble" = "nodes"): string[] {
  const { upgrade, rollout, message, targets, stages, clusters, deferred, warnings } = status;
  const stageRows = stages.map(({ name, phase, counts, reason, approvedBy }) => [
    name,
    phase,
    countsText(counts),
    reason,
    approvedBy,
  ]);
  const many = clusters.length > (detail === "nodes" ? MAX_DETAILED : 1);
  const detailed = many
    ? clusters.filter(({ phase }) => phase === "Failed" || phase === "Blocked").slice(0, MAX_DETAILED)
    : clusters;
  return [
    headline(`Upgrade ${upgrade}${rollout ? `, rollout ${rollout}` : ""}`, status),
    ...indented([
      message,
      ...timing(status),
      targets.length > 0 ? `Target: ${targetsText(targets)}` : undefined,
      deferred > 0 ? `Deferred: ${deferred} unreachable, to catch up when back` : undefined,
      ...warnings.map((warning) => `warning: ${warning}`),
    ]),
    ...(stages.length > 1 ? ["", ...tableOf(["STAGE", "PHASE", "CLUSTERS", "REASON", "APPROVED BY"], stageRows)] : []),
    ...(many ? fleetLines(status) : []),
    ...detailed.flatMap((cluster) => clusterLines(status, cluster)),
    ...(status.truncated ? ["", "There is more than is shown here: fleetroll get nodes"] : []),
  ];
}
