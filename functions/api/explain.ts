import { describeCalendar, describeChecks } from "../../shared/engine/cluster/gate.ts";
import { expiryWarning } from "../../shared/engine/cluster/refresh.ts";
import { isFinal } from "../../shared/engine/cluster-state.ts";
import { clusterDeleted, notImported, SORTING } from "../../shared/engine/conditions/rollout.ts";
import type { ClusterContext } from "../../shared/engine/context.ts";
import { whyAway } from "../../shared/engine/presence.ts";
import { cameAfterRun, isRecordFor, stageOf } from "../../shared/engine/rollout/assignment.ts";
import { clusterRevision } from "../../shared/engine/rollout/commands.ts";
import { formatSelector, nearestLabels } from "../../shared/engine/selectors.ts";
import { whyNoRollout } from "../../shared/engine/target/resolution.ts";
import type { HandlerContext } from "../../shared/handler-context.ts";
import type { Input } from "../../shared/model/api/operations.ts";
import type { Account, Explanation } from "../../shared/model/api/views.ts";
import type { Condition } from "../../shared/model/reasons.ts";
import { type ClusterRecord, isImported, labelsOf } from "../../shared/model/records/cluster-record.ts";
import { NO_STAGE } from "../../shared/model/records/cluster-rollout.ts";
import type { NodeTask } from "../../shared/model/records/node-task.ts";
import { rolloutName, usesRecipes } from "../../shared/model/records/rollout.ts";
import type { UpgradeRecord } from "../../shared/model/records/upgrade-record.ts";
import { loadClusterContext } from "../../shared/state/cluster-context.ts";
import { clusterFor, protectionsOf } from "../../shared/state/clusters.ts";
import { keys, ranges } from "../../shared/state/keys.ts";
import { PRESENCE, RESOLUTION, TASK, UPGRADE } from "../../shared/state/record-types.ts";
import { newestRollout } from "../../shared/state/rollouts.ts";
import { nearest } from "../../shared/text/suggest.ts";
import { listOf } from "../../shared/text/wording.ts";
import { isoTime } from "../../shared/time/clock.ts";
import { nextPlanOf, preflightOf, timelineOf, windowOf } from "./account-details.ts";
import { clusterNamed } from "./lookup.ts";
import { MAX_NODES } from "./status.ts";
import { clusterStatus, explained, isCurrent, nodeStatus } from "./views.ts";

const BY_URGENCY: Account["phase"][] = [
  ...(["Failed", "Blocked", "Verifying", "Upgrading", "Draining", "Preparing", "Running"] as const),
  ...(["Pending", "Succeeded", "Skipped"] as const),
];

function mostUrgent<T extends Pick<Account, "phase">>(accounts: T[]): T[] {
  return accounts.toSorted((a, b) => BY_URGENCY.indexOf(a.phase) - BY_URGENCY.indexOf(b.phase));
}

function notSelected(upgrade: UpgradeRecord, cluster: ClusterRecord): Condition {
  const { resource, scope } = upgrade;
  if (cluster.deletedAt !== undefined) return clusterDeleted(cluster.name);
  const subject = `Upgrade ${resource.metadata.name}`;
  const { clusters } = resource.spec;
  if (cluster.fromRun && !scope) {
    const message = `Only fleetroll run knows cluster ${cluster.name}. To put it in the fleet: fleetroll import ${cluster.name} --kubeconfig FILE`;
    return { reason: "NotSelected", message };
  }
  if (cameAfterRun(upgrade, cluster) && !scope)
    return { reason: "NotSelected", message: `${subject} was last run before cluster ${cluster.name} was imported.` };
  const message =
    scope?.includes(cluster.name) === false
      ? `${subject} was last run on ${listOf(scope)} only.`
      : `${subject} selects clusters with ${formatSelector(clusters)}: ${nearestLabels(clusters, [labelsOf(cluster)], "cluster")}.`;
  return { reason: "NotSelected", message };
}

function unknownNode(
  { clusterRollout, rollout }: ClusterContext,
  node: string,
  tasks: NodeTask[],
): Pick<Account, "phase" | "reason" | "message"> | undefined {
  if (!clusterRollout.planned?.total) return undefined;
  const plans = listOf(rollout.plans.map(({ name }) => name));
  const asOf = `as of the last look at ${isoTime(clusterRollout.planned.at)}`;
  const message = usesRecipes(rollout)
    ? `Cluster ${clusterRollout.cluster} has no node named ${node}, ${asOf}.`
    : `No Plan of this Upgrade (${plans}) selects a node named ${node} in cluster ${clusterRollout.cluster}, ${asOf}. If it was there then, check its name and its labels.`;
  const likely = nearest(node, new Set(tasks.map((task) => task.node)));
  const hint = likely === undefined || likely === node ? "" : ` Did you mean ${likely}?`;
  return { phase: "Skipped", reason: "NotSelected", message: message + hint };
}

async function accountOfClusterRollout(
  { table }: HandlerContext,
  situation: ClusterContext,
  node: string | undefined,
): Promise<Account> {
  const { clusterRollout, rollout } = situation;
  const limit = node === undefined ? MAX_NODES + 1 : Number.POSITIVE_INFINITY;
  const { records } = await table.page(TASK, {
    ...ranges.tasks(clusterRollout.upgrade, clusterRollout.cluster),
    limit,
  });
  const tasks = records.filter(
    (task: NodeTask) => isCurrent(situation, task) && (node === undefined || task.node === node),
  );
  const nodes = tasks
    .slice(0, MAX_NODES)
    .map((task) => ({ ...nodeStatus(situation, task), logs: task.logs, timeline: timelineOf(task) }));
  const cluster = clusterStatus(situation, []);
  const ofNode =
    node === undefined ? undefined : (mostUrgent(nodes)[0] ?? { ...cluster, ...unknownNode(situation, node, records) });
  const { phase, reason, message, since, nextCheckAt } = ofNode ?? cluster;
  const calendar = describeCalendar(situation);
  const notes = [...calendar.closed.map((why) => why.message), ...calendar.notes, ...describeChecks(situation)];
  return {
    ...{ upgrade: clusterRollout.upgrade, rollout: rolloutName(rollout), stage: cluster.stage },
    ...{ phase, reason, message, since, nextCheckAt },
    notes: isFinal(clusterRollout.standing) ? [] : notes.filter((note) => note !== message),
    warnings: cluster.warnings ?? [],
    truncated: tasks.length > MAX_NODES,
    nodes,
    window: windowOf(situation, nextPlanOf(situation, tasks)),
    preflight: clusterRollout.preflight && preflightOf(clusterRollout.preflight),
  };
}

async function accountsOf(
  context: HandlerContext,
  upgrade: UpgradeRecord,
  named: ClusterRecord,
  node?: string,
): Promise<Account[]> {
  const cluster = isRecordFor(upgrade, named)
    ? named
    : ((await clusterFor(context.table, upgrade, named.name)) ?? named);
  const { name } = upgrade.resource.metadata;
  const situation = await loadClusterContext(context, { upgrade: name, cluster: cluster.name });
  const recorded = situation && (await accountOfClusterRollout(context, situation, node));
  if (upgrade.deletedAt !== undefined) {
    // Only what it has left behind is still of interest.
    const leftBehind = recorded?.nodes.some(({ phase }) => !["Pending", "Succeeded", "Skipped"].includes(phase));
    return recorded && leftBehind ? [{ ...recorded, notes: [`Upgrade ${name} was deleted.`] }] : [];
  }
  const resolution = await context.table.get(RESOLUTION, keys.resolution(name));
  const stage = stageOf(upgrade, upgrade.scope, cluster);
  const waiting =
    stage === undefined ? undefined : whyNoRollout(upgrade, resolution, await newestRollout(context, upgrade));
  const warnings = stage === undefined ? [] : (resolution?.warnings ?? []);
  const revision = situation && clusterRevision({ ...situation, resolution }, situation.clusterRollout);
  if (recorded && (!waiting || recorded.phase === "Failed"))
    return [{ ...recorded, revision, warnings: [...warnings, ...recorded.warnings] }];
  const why = stage === undefined ? notSelected(upgrade, cluster) : (waiting ?? SORTING);
  return [
    {
      ...{
        upgrade: name,
        stage: stage === NO_STAGE ? undefined : stage,
        phase: stage === undefined ? "Skipped" : "Pending",
      },
      ...explained(why, waiting && (resolution?.waiting?.since ?? upgrade.appliedAt), waiting && resolution?.due),
      ...{ notes: [], warnings, truncated: false, nodes: [] },
      window:
        stage === undefined
          ? undefined
          : windowOf({
              upgrade,
              cluster,
              protections: await protectionsOf(context.table, upgrade, cluster),
              now: context.clock.now(),
            }),
    },
  ];
}

function deletionWarnings({ name, deletedAt, leftBehind }: ClusterRecord, node: string | undefined): string[] {
  if (deletedAt === undefined) return [];
  if (!leftBehind) return [`Cluster ${name} was deleted, and goes once it has no node in progress.`];
  const unfinished = leftBehind.filter((each) => each === (node ?? each));
  return [
    `Cluster ${name} was deleted at ${isoTime(deletedAt)}, and fleetroll no longer looks at it.`,
    ...unfinished.map(
      (each) =>
        `Node ${each} may still be cordoned, since its upgrade had not finished. Import the cluster again to see that through, or once the node is sound: kubectl uncordon ${each}`,
    ),
  ];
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
    (await Promise.all(upgrades.map((upgrade) => accountsOf(context, upgrade, cluster, node)))).flat(),
  );
  const none: Partial<Account> = {
    reason: "NotSelected",
    message: "There is no Upgrade. Apply one that selects this cluster.",
  };
  const { phase, reason, message, since, nextCheckAt } = isImported(cluster)
    ? (accounts[0] ?? none)
    : { ...none, ...notImported(name) };
  const away = cluster.agent && whyAway(cluster, await table.get(PRESENCE, keys.presence(name)), clock.now());
  const warnings = [
    away ? away.message : cluster.problem && `The last look at it failed: ${cluster.problem.message}`,
    expiryWarning(cluster, clock.now()),
    ...deletionWarnings(cluster, node),
  ].filter((warning) => warning !== undefined);
  return { cluster: name, node, phase, reason, message, since, nextCheckAt, warnings, upgrades: accounts };
}
