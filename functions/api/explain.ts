import { calendarAt } from "../../shared/engine/calendar/calendar.ts";
import { checkHold } from "../../shared/engine/calendar/hold.ts";
import { type CalendarContext, calendarFor, describeCalendar } from "../../shared/engine/cluster/calendar-gate.ts";
import { describeChecks } from "../../shared/engine/cluster/gate.ts";
import { describeHooks } from "../../shared/engine/cluster/hook-steps.ts";
import { expiryWarning } from "../../shared/engine/cluster/refresh.ts";
import { isFinal } from "../../shared/engine/cluster-state.ts";
import * as conditions from "../../shared/engine/conditions/cluster.ts";
import { clusterDeleted, notImported, SORTING } from "../../shared/engine/conditions/rollout.ts";
import type { ClusterContext } from "../../shared/engine/context.ts";
import { whyAgentAbsent } from "../../shared/engine/presence.ts";
import { cameAfterRun, isRecordFor, stageOf } from "../../shared/engine/rollout/assignment.ts";
import { clusterRevision } from "../../shared/engine/rollout/commands.ts";
import { formatSelector, nearestLabels } from "../../shared/engine/selectors.ts";
import { whyNoRollout } from "../../shared/engine/target/resolution.ts";
import type { HandlerContext } from "../../shared/handler-context.ts";
import type { Input } from "../../shared/model/api/operations.ts";
import type { Account, AccountNode, Explanation } from "../../shared/model/api/views.ts";
import type { Plan } from "../../shared/model/plan.ts";
import type { Condition } from "../../shared/model/reasons.ts";
import { type ClusterRecord, isImported, labelsOf } from "../../shared/model/records/cluster-record.ts";
import { NO_STAGE, type PreflightRecord } from "../../shared/model/records/cluster-rollout.ts";
import type { NodeTask } from "../../shared/model/records/node-task.ts";
import { rolloutName, usesRecipes } from "../../shared/model/records/rollout.ts";
import type { UpgradeRecord } from "../../shared/model/records/upgrade-record.ts";
import { calendarsAsOf } from "../../shared/state/calendars.ts";
import { loadClusterContext } from "../../shared/state/cluster-context.ts";
import { clusterFor, protectionsOf } from "../../shared/state/clusters.ts";
import { keys, ranges } from "../../shared/state/keys.ts";
import { PRESENCE, RESOLUTION, TASK, UPGRADE } from "../../shared/state/record-types.ts";
import { newestRollout } from "../../shared/state/rollouts.ts";
import { nearest } from "../../shared/text/suggest.ts";
import { isoTime } from "../../shared/time/clock.ts";
import { formatTime } from "../../shared/time/format-time.ts";
import { clusterNamed } from "./lookup.ts";
import { MAX_NODES } from "./status-clusters.ts";
import { clusterStatus, conditionFor, explained, isCurrent, nodeStatus, textFor, timeOf } from "./views.ts";

const BY_URGENCY: Account["phase"][] = [
  ...(["Failed", "Blocked", "Verifying", "Upgrading", "Draining", "Preparing", "Running"] as const),
  ...(["Pending", "Succeeded", "Skipped"] as const),
];

function mostUrgent<T extends Pick<Account, "phase">>(accounts: T[]): T[] {
  return accounts.toSorted((a, b) => BY_URGENCY.indexOf(a.phase) - BY_URGENCY.indexOf(b.phase));
}

function whyNotSelected(upgrade: UpgradeRecord, cluster: ClusterRecord): Condition {
  const { metadata, spec } = upgrade.resource;
  const { scope } = upgrade;
  if (cluster.deletedAt !== undefined) return clusterDeleted(cluster.name);
  if (cluster.fromRun && !scope) return conditions.notInFleet(cluster.name);
  if (cameAfterRun(upgrade, cluster) && !scope) return conditions.importedAfterRun(metadata.name, cluster.name);
  if (scope?.includes(cluster.name) === false) return conditions.outsideRun(metadata.name, scope);
  const mismatch = nearestLabels(spec.clusters, [labelsOf(cluster)], "cluster");
  return conditions.labelsDoNotMatch(metadata.name, formatSelector(spec.clusters), mismatch);
}

function unknownNode(
  { clusterRollout, rollout }: ClusterContext,
  node: string,
  tasks: NodeTask[],
): Pick<Account, "phase" | "reason" | "message"> | undefined {
  const { cluster, planned } = clusterRollout;
  if (!planned?.total) return undefined;
  const plans = usesRecipes(rollout) ? undefined : rollout.plans.map(({ name }) => name);
  const similar = nearest(node, new Set(tasks.map((task) => task.node)));
  return { phase: "Skipped", ...conditions.nodeNotSelected(cluster, node, planned.at, plans, similar) };
}

async function explainClusterRollout(
  { table }: HandlerContext,
  records: ClusterContext,
  node: string | undefined,
): Promise<Account> {
  const { clusterRollout, rollout } = records;
  const limit = node === undefined ? MAX_NODES + 1 : Number.POSITIVE_INFINITY;
  const range = ranges.tasks(clusterRollout.upgrade, clusterRollout.cluster);
  const { records: stored } = await table.page(TASK, { ...range, limit });
  const tasks = stored.filter((task) => isCurrent(records, task) && (node === undefined || task.node === node));
  const nodes = tasks
    .slice(0, MAX_NODES)
    .map((task) => ({ ...nodeStatus(records, task), logs: task.logs, timeline: timelineOf(task) }));
  const cluster = clusterStatus(records, []);
  const ofNode =
    node === undefined ? undefined : (mostUrgent(nodes)[0] ?? { ...cluster, ...unknownNode(records, node, stored) });
  const { phase, reason, message, since, nextCheckAt } = ofNode ?? cluster;
  const pending = tasks.filter(({ phase }) => phase === "Pending");
  const calendar = describeCalendar(records, pending);
  const notes = [
    ...calendar.closed.map((why) => why.message),
    ...calendar.notes,
    ...describeChecks(records),
    ...describeHooks(records),
  ];
  return {
    ...{
      upgrade: clusterRollout.upgrade,
      rollout: rolloutName(rollout),
      stage: cluster.stage,
      expedited: cluster.expedited,
    },
    ...{ phase, reason, message, since, nextCheckAt },
    notes: isFinal(clusterRollout.standing) ? [] : notes.filter((note) => note !== message),
    warnings: cluster.warnings ?? [],
    truncated: tasks.length > MAX_NODES,
    nodes,
    runbook: clusterRollout.planned?.verdict?.runbook,
    window: clusterRollout.standing === "held" ? undefined : windowOf(records, nextPlanOf(records, tasks), pending[0]),
    preflight: clusterRollout.preflight && preflightOf(records, clusterRollout.preflight),
  };
}

async function explainUpgrade(
  context: HandlerContext,
  upgrade: UpgradeRecord,
  named: ClusterRecord,
  node?: string,
): Promise<Account[]> {
  const cluster = isRecordFor(upgrade, named)
    ? named
    : ((await clusterFor(context.table, upgrade, named.name)) ?? named);
  const { name } = upgrade.resource.metadata;
  const records = await loadClusterContext(context, { upgrade: name, cluster: cluster.name });
  const recorded = records && (await explainClusterRollout(context, records, node));
  if (upgrade.deletedAt !== undefined) {
    // Only what it has left behind is still of interest.
    const leftBehind = recorded?.nodes.some(({ phase }) => !["Pending", "Succeeded", "Skipped"].includes(phase));
    return recorded && leftBehind ? [{ ...recorded, notes: [`Upgrade ${name} was deleted.`] }] : [];
  }
  const resolution = await context.table.get(RESOLUTION, keys.resolution(name));
  const stage = stageOf(upgrade, upgrade.scope, cluster);
  const rollout = await newestRollout(context, upgrade);
  const waiting = stage === undefined ? undefined : whyNoRollout(upgrade, resolution, rollout);
  const warnings =
    stage === undefined ? [] : (resolution?.warnings ?? []).map((each) => textFor({ upgrade, rollout }, each));
  const revision = records && clusterRevision({ ...records, resolution }, records.clusterRollout);
  if (recorded && (!waiting || recorded.phase === "Failed"))
    return [{ ...recorded, revision, warnings: [...warnings, ...recorded.warnings] }];
  const account = { upgrade: name, notes: [], warnings, truncated: false, nodes: [] };
  if (stage === undefined)
    return [{ ...account, phase: "Skipped", ...explained(whyNotSelected(upgrade, cluster), undefined) }];
  const protections = await protectionsOf(context.table, upgrade, cluster);
  const since = resolution?.waiting?.since ?? upgrade.appliedAt;
  const why = waiting
    ? explained(conditionFor({ upgrade, rollout }, waiting), since, resolution?.due)
    : explained(SORTING, undefined);
  const calendars = await calendarsAsOf(context.table, upgrade);
  const window = windowOf({ upgrade, cluster, calendars, protections, now: context.clock.now() });
  return [{ ...account, stage: stage === NO_STAGE ? undefined : stage, phase: "Pending", ...why, window }];
}

/** What a deletion left behind is told until the cluster is imported again, even if it is declared meanwhile. */
function deletionWarnings({ name, deletedAt, leftBehind }: ClusterRecord, node: string | undefined): string[] {
  const cordons = (leftBehind ?? [])
    .filter((each) => each === (node ?? each))
    .map(
      (each) =>
        `Node ${each} may still be cordoned, since its upgrade had not finished. Import the cluster again to finish that, or once the node is healthy: kubectl uncordon ${each}`,
    );
  if (deletedAt === undefined) return cordons;
  if (!leftBehind) return [`Cluster ${name} was deleted, and goes once it has no node in progress.`];
  return [`Cluster ${name} was deleted at ${formatTime(deletedAt)}, and fleetroll no longer reads it.`, ...cordons];
}

/** A skip leaves a failed node's cordon on, and takes away the message that told of it. */
function cordonWarnings({ inventory }: ClusterRecord, accounts: Account[]): string[] {
  const skipped = accounts.flatMap(({ nodes }) => nodes.filter(({ phase }) => phase === "Skipped"));
  return (inventory?.cordoned ?? [])
    .filter((name) => skipped.some((node) => node.name === name))
    .map((name) => `Node ${name} was skipped, and is still cordoned. Once it is healthy: kubectl uncordon ${name}`);
}

/** Says what every Upgrade is doing about a cluster or a node, the most urgent first. */
export async function explain(
  context: HandlerContext,
  { cluster: name, node }: Input<"explain">,
): Promise<Explanation> {
  const { table, clock } = context;
  const cluster = await clusterNamed(table, name, "or-deleted");
  const upgrades = await table.all(UPGRADE, ranges.upgrades);
  const accounts = mostUrgent(
    (await Promise.all(upgrades.map((upgrade) => explainUpgrade(context, upgrade, cluster, node)))).flat(),
  );
  const summary: Partial<Account> = isImported(cluster) ? (accounts[0] ?? conditions.NO_UPGRADE) : notImported(name);
  const { phase, reason, message, since, nextCheckAt } = summary;
  const away = cluster.agent && whyAgentAbsent(cluster, await table.get(PRESENCE, keys.presence(name)), clock.now());
  const warnings = [
    away ? away.message : cluster.problem && `The last attempt to read it failed: ${cluster.problem.message}`,
    expiryWarning(cluster, clock.now()),
    accounts.some((account) => account.reason === "Held") ? undefined : checkHold(cluster, clock.now())?.why.message,
    ...deletionWarnings(cluster, node),
    ...cordonWarnings(cluster, accounts),
  ].filter((warning) => warning !== undefined);
  return { cluster: name, node, phase, reason, message, since, nextCheckAt, warnings, upgrades: accounts };
}

function timelineOf({ timeline }: NodeTask): AccountNode["timeline"] {
  return timeline?.map(([phase, at]) => ({ phase, at: isoTime(at) }));
}

/** A recipe's Plans are not among the rollout's revisions, and have no window. */
function nextPlanOf({ rollout, revisions }: ClusterContext, tasks: NodeTask[]): Plan | undefined {
  const next = tasks.find(({ phase }) => phase === "Pending") ?? rollout.plans[0];
  return next && revisions.get(next.revision)?.plan;
}

function windowOf(settings: CalendarContext, plan?: Plan, task?: NodeTask): Account["window"] {
  const state = calendarAt(calendarFor(settings, plan, task), settings.now);
  return { open: state.open, changesAt: timeOf(state.open ? state.until : state.opensAt) };
}

function preflightOf(
  records: ClusterContext,
  { passed, blockers = [], ignored, warnings }: PreflightRecord,
): Account["preflight"] {
  return {
    passedAt: timeOf(passed?.at),
    findings: [
      ...blockers.map(({ reason, message }) => ({
        effect: "blocks" as const,
        reason,
        message: textFor(records, message),
      })),
      ...ignored.map(({ reason, message }) => ({ effect: "ignored" as const, reason, message })),
      ...warnings.map((message) => ({ effect: "warns" as const, message })),
    ],
  };
}
