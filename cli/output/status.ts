import type {
  Account,
  ClusterStatus,
  Explained,
  Explanation,
  NodeStatus,
  PhaseCounts,
  StageStatus,
  Status,
  Target,
} from "../../shared/model/api/views.ts";
import { formatOsResult } from "../../shared/model/os-result.ts";
import { displayPhase } from "../../shared/model/phases.ts";
import { MINUTE, SECOND } from "../../shared/time/clock.ts";
import { formatTime } from "../../shared/time/format-time.ts";
import { formatCommonTraits, formatCoverage } from "./findings.ts";
import { type Format, printEach } from "./print.ts";
import { formatAge, formatSpan, formatTable, summariseRecipeRows } from "./table.ts";

/** Beyond this many clusters, only those that are blocked or failed show their nodes. */
const MAX_DETAILED = 10;

type State = Explained & Pick<StageStatus, "waiting" | "stopped"> & { phase: string };

/** These add nothing to a phase. */
const IMPLIED: Explained["reason"][] = ["InProgress", "JobRunning", "Queued"];

/** A rollout's message often quotes its cluster's, and that its node's. Whatever the words are, they print once. */
export function repeats(outer: string | undefined, inner: string | undefined): boolean {
  return !!inner && !!outer?.endsWith(inner);
}

export function formatPhase(state: State): string {
  const [phase, reason, until] = [displayPhase(state), state.waiting?.reason ?? state.reason, formatUntil(state)];
  const shown = reason && reason !== phase && !IMPLIED.includes(reason) ? `${phase} (${reason})` : phase;
  return until ? `${shown} until ${until}` : shown;
}

export function formatUntil({ waiting }: Pick<State, "waiting">): string | undefined {
  return waiting?.until && formatTime(waiting.until);
}

/** To the minute, since it is an estimate. */
export function formatExpectedEnd({ estimatedEndAt }: Status): string | undefined {
  return (
    estimatedEndAt &&
    `Expected to end ${formatTime(Math.ceil(Date.parse(estimatedEndAt) / MINUTE) * MINUTE)}, if nothing fails or waits for a person.`
  );
}

export function headline(subject: string, state: State): string {
  return `${subject}: ${formatPhase(state)}`;
}

function timingLines({ since, nextCheckAt }: Explained): string[] {
  if (!since || !nextCheckAt) return [];
  const wait = Date.parse(nextCheckAt) - Date.now();
  return [`For ${formatAge(since)} now${wait >= SECOND ? `; next check in ${formatSpan(wait)}` : ""}.`];
}

export function isMidStep({ phase }: NodeStatus): boolean {
  return phase === "Preparing" || phase === "Draining" || phase === "Upgrading" || phase === "Verifying";
}

export function formatCounts(counts: PhaseCounts): string {
  return Object.entries(counts)
    .map(([phase, amount]) => `${amount} ${phase}`)
    .join(", ");
}

function formatStops(stops: string[] = []): string {
  return stops.length > 0 ? ` (via ${stops.join(", ")})` : "";
}

/** A cluster's stops, if it has one that the targets do not show. */
export function formatExtraStops(stops: string[] = [], targets: Target[]): string {
  return stops.every((stop) => targets.some((target) => target.stops?.includes(stop))) ? "" : formatStops(stops);
}

export function formatTargets(targets: Target[]): string {
  return targets.map(({ plan, version, stops }) => `${plan} ${version}${formatStops(stops)}`).join(", ");
}

/** A built-in upgrade takes each node through several Plans, and its progress counts those. */
export function progressUnit({ targets }: Status): "steps" | "nodes" {
  return targets.some(({ stops }) => stops) ? "steps" : "nodes";
}

export function indented(lines: (string | undefined)[], indent = "  "): string[] {
  return lines.flatMap((line) => (line === undefined ? [] : `${indent}${line}`));
}

const ROUTINE: NodeStatus["reason"][] = ["Queued", "InProgress", "Planning"];

/** A table of nodes, then the messages of those that are not making routine progress, except any in `shown`. */
function nodeLines(nodes: NodeStatus[], shown: (string | undefined)[]): string[] {
  if (nodes.length === 0) return [];
  const rows = summariseRecipeRows(nodes).map(({ name, plan, phase, from, to, reason, os }) => [
    ...[name, plan, phase, from, to],
    ...[os && formatOsResult(os), reason],
  ]);
  const messages = nodes.flatMap(({ name, reason, message, snapshot, warnings = [] }) => [
    ...(snapshot === undefined ? [] : [`Snapshot on ${name}: ${snapshot}`]),
    ...(message === undefined || ROUTINE.includes(reason) ? [] : [message]),
    ...warnings.map((warning) => `warning: ${warning}`),
  ]);
  const fresh = [...new Set(messages)].filter((message) => !shown.some((other) => repeats(other, message)));
  return [
    ...formatTable(["NODE", "PLAN", "PHASE", "FROM", "TO", "OS", "REASON"], rows, "  "),
    ...indented(fresh.slice(0, 20)),
  ];
}

function clusterLines(status: Status, cluster: ClusterStatus): string[] {
  const { name, message, progress, warnings = [], nodes } = cluster;
  const done = progress?.total ? `, ${progress.done} of ${progress.total} done` : "";
  return [
    "",
    `${headline(`Cluster ${name}${formatExtraStops(cluster.stops, status.targets)}`, cluster)}${done}`,
    ...indented([
      repeats(status.message, message) ? undefined : message,
      ...warnings.map((warning) => `warning: ${warning}`),
    ]),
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
  return ["", ...formatTable(["CLUSTER", "STAGE", "PHASE", progressUnit(status).toUpperCase(), "REASON"], rows)];
}

export function formatStatus(status: Status, detail: "nodes" | "trouble" = "nodes"): string[] {
  const { upgrade, rollout, rollback, message, targets, stages, clusters, deferred, warnings } = status;
  const stageRows = stages.map((row) => [
    ...[row.name, displayPhase(row), formatCounts(row.counts)],
    ...[row.waiting?.reason ?? row.reason, formatUntil(row), row.approvedBy],
  ]);
  const many = clusters.length > (detail === "nodes" ? MAX_DETAILED : 1);
  const detailed = many
    ? clusters.filter(({ phase }) => phase === "Failed" || phase === "Blocked").slice(0, MAX_DETAILED)
    : clusters;
  return [
    headline(`Upgrade ${upgrade}${rollout ? `, ${rollback ? "rollback" : "rollout"} ${rollout}` : ""}`, status),
    ...indented([
      message,
      ...timingLines(status),
      formatExpectedEnd(status),
      status.analysedAt && `The fleet as a whole was last analysed at ${formatTime(status.analysedAt)}.`,
      status.newest && `This is an older rollout. The newest is ${status.newest}.`,
      targets.length > 0
        ? `${rollback ? `Rolls back ${rollback.of}` : "Target"}: ${formatTargets(targets)}`
        : undefined,
      deferred > 0 ? `Deferred: ${deferred} unreachable, to catch up when back` : undefined,
      ...warnings.map((warning) => `warning: ${warning}`),
    ]),
    ...(stages.length > 1
      ? ["", ...formatTable(["STAGE", "PHASE", "CLUSTERS", "REASON", "UNTIL", "APPROVED BY"], stageRows)]
      : []),
    ...formatCommonTraits(status.commonToFailures),
    ...formatCoverage(status.coverage),
    ...(many ? fleetLines(status) : []),
    ...detailed.flatMap((cluster) => clusterLines(status, cluster)),
    ...(status.truncated ? ["", "There is more than is shown here: fleetroll get nodes"] : []),
  ];
}

export function printStatuses(statuses: Status[], format: Format, detail?: "trouble"): Promise<void> {
  return printEach(statuses, format, (status) => formatStatus(status, detail));
}

function upgradeLines(account: Account): string[] {
  const { upgrade, rollout, stage, message, notes, warnings, nodes } = account;
  const place = [`Upgrade ${upgrade}`, rollout && `rollout ${rollout}`, stage && stage !== "all" && `stage ${stage}`];
  return [
    "",
    headline(place.filter(Boolean).join(", "), account),
    ...indented([message, ...timingLines(account), ...notes, ...warnings.map((warning) => `warning: ${warning}`)]),
    ...indented(account.runbook ?? [], "    "),
    ...nodeLines(nodes, [message]),
    ...(account.truncated ? ["  There are more nodes than are shown here: fleetroll get nodes"] : []),
    ...nodes.flatMap(({ name, reason, logs = [] }) => {
      const pod = reason === "WorkloadUnhealthy" ? `the pod that blocks ${name}` : `the failed pod on ${name}`;
      const source = reason === "Reverted" ? `the service on ${name}` : pod;
      return logs.length === 0 ? [] : [`  The last lines of ${source}:`, ...indented(logs, "    | ")];
    }),
  ];
}

export function formatExplanation({ cluster, node, message, warnings, upgrades }: Explanation): string[] {
  const fresh = warnings.filter((warning) => !upgrades.some((each) => repeats(warning, each.message)));
  return [
    node === undefined ? `Cluster ${cluster}` : `Node ${node} of cluster ${cluster}`,
    ...indented([upgrades.length === 0 ? message : undefined, ...fresh.map((warning) => `warning: ${warning}`)]),
    ...upgrades.flatMap(upgradeLines),
  ];
}
