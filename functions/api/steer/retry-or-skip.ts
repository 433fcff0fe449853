// `retry` and `skip` first change the clusters that they name, and then restart the rollout if it had stopped.
// For more than a page of clusters, they restart it with a bulk command on it, which `advance-rollout` carries out.

import { isBlockedByHook, requestRetry } from "../../../shared/engine/cluster-state.ts";
import { RESOLVING } from "../../../shared/engine/conditions/target.ts";
import { assess } from "../../../shared/engine/rollout/assess.ts";
import { reviveRollout, skipClusterOrNode, withBulkCommand } from "../../../shared/engine/rollout/commands.ts";
import { describeTargets } from "../../../shared/engine/rollout/conclusion.ts";
import { checkSuspended } from "../../../shared/engine/rollout/stage-gate.ts";
import { UserError } from "../../../shared/errors.ts";
import type { ApiContext } from "../../../shared/handler-context.ts";
import type { Input } from "../../../shared/model/api/operations.ts";
import type { Receipt } from "../../../shared/model/api/replies.ts";
import { hasStopped } from "../../../shared/model/phases.ts";
import type { Reason } from "../../../shared/model/reasons.ts";
import { type ClusterRollout, type ClusterState, isStageName } from "../../../shared/model/records/cluster-rollout.ts";
import type { NewEvent } from "../../../shared/model/records/event.ts";
import { type BulkCommand, type Rollout, rolloutName } from "../../../shared/model/records/rollout.ts";
import type { Resolution } from "../../../shared/model/records/upgrade-record.ts";
import { saveSelection } from "../../../shared/state/bulk-commands.ts";
import { changeClusterRollouts, clustersIn, namesIn, PAGE, readNamed } from "../../../shared/state/cluster-rollouts.ts";
import { keys, ranges } from "../../../shared/state/keys.ts";
import {
  CLUSTER_ROLLOUT,
  RESOLUTION,
  ROLLOUT,
  type StateIndexEntry,
  TASK,
} from "../../../shared/state/record-types.ts";
import { loadRolloutContext } from "../../../shared/state/rollouts.ts";
import { retryTransaction } from "../../../shared/state/transaction.ts";
import { count, listOf } from "../../../shared/text/wording.ts";
import { type ListedCluster, leftBehind } from "../left-behind.ts";
import { clusterNamed, notFound } from "../lookup.ts";
import {
  type Command,
  loadRecords,
  loadRollout,
  type RolloutRecords,
  recordCommand,
  requireSameFailures,
  resolveFirst,
  resolveNow,
} from "./command.ts";
import { warnOfHolds } from "./hold.ts";
import { untilClustersStop } from "./in-flight.ts";

type ClusterCommand = Input<"retry">;

const MAX_NAMED = 100;

export async function retry(context: ApiContext, command: ClusterCommand): Promise<Receipt> {
  const whole = command.cluster === undefined && command.failedWith === undefined;
  const before = await loadRecords(context, command);
  // Right after an `apply`, the abort to lift is the one that blocks what was applied.
  if (whole && before.resolution?.aborted) await resolveFirst(context, command);
  const inherited = whole && !before.rollout && (await liftInheritedAbort(context, command));
  if (inherited) return inherited;
  const seen = await loadRollout(context, command);
  const { rollout, resolution } = seen;
  const states: ClusterState[] =
    rollout.phase === "Failed" ? ["failed", "rechecking", "unmatched"] : ["failed", "rechecking"];
  const clusterRollouts = await selectClusters(context, command, seen, states);
  const allowed = whole ? abortedVersions(resolution) : [];
  const liftsAborts = whole && allowed.length + (resolution?.barred?.length ?? 0) > 0;
  if (clusterRollouts.length === 0 && !hasStopped(rollout.phase) && !liftsAborts)
    return { message: `Rollout ${rolloutName(rollout)} has nothing to retry.`, warnings: [] };
  const bulk = await changeOrDefer(context, command, "retry", rollout, clusterRollouts);
  const message = retryMessage(command, rollout, clusterRollouts, allowed);
  const event: NewEvent = { type: "Retried", message, cluster: command.cluster, node: command.node };
  const warnings = await restartRollout(context, command, {
    seen,
    from: ["Failed", "Aborted"],
    liftsAborts,
    event,
    bulk,
  });
  const everywhere = `Rollout ${rolloutName(rollout)} had been aborted, and now continues in every cluster. To stop it again: fleetroll abort ${command.upgrade}`;
  if (!whole && rollout.phase === "Aborted") warnings.unshift(everywhere);
  if (whole && rollout.rollback)
    warnings.push(`The release stays stopped. To install it again, first: fleetroll skip ${command.upgrade}`);
  warnings.push(...(await warnOfHolds(context, rollout, clusterRollouts)));
  const lost = clusterRollouts.filter(({ lostTo }) => lostTo).map(({ cluster }) => cluster);
  const stillLost = `A lost cluster stays Failed unless it answers: ${listOf(lost)}. To go on without one: fleetroll skip ${command.upgrade} CLUSTER`;
  return { message, warnings: lost.length > 0 ? [stillLost, ...warnings] : warnings };
}

export async function skip(context: ApiContext, command: ClusterCommand): Promise<Receipt> {
  const seen = await loadRollout(context, command);
  const clusterRollouts = await selectClusters(
    context,
    command,
    seen,
    seen.rollout.rollback ? ["failed", "unmatched"] : ["failed"],
  );
  const name = rolloutName(seen.rollout);
  if (clusterRollouts.length === 0) {
    throw new UserError(
      `Rollout ${name} has no failed cluster. Name what to skip: fleetroll skip ${command.upgrade} CLUSTER[/NODE]`,
      "conflict",
    );
  }
  if (command.node === undefined && clusterRollouts.every(({ standing }) => standing === "succeeded")) {
    return { message: `Cluster ${command.cluster} has succeeded already, so there is nothing to skip.`, warnings: [] };
  }
  const left = await leftBehind(context, clusterRollouts, command.node);
  const bulk = await changeOrDefer(context, command, "skip", seen.rollout, clusterRollouts);
  const message = `Rollout ${name} skips ${describeSelection(command, clusterRollouts)}.`;
  const event: NewEvent = { type: "Skipped", message, cluster: command.cluster, node: command.node };
  const warnings = await restartRollout(context, command, { seen, from: ["Failed"], event, bulk });
  const withSlot = clusterRollouts.flatMap(({ cluster, slot }) => (slot ? cluster : []));
  await untilClustersStop(context, withSlot);
  return { message, warnings: [...left, ...warnings] };
}

async function findFailedClusters(
  { table }: ApiContext,
  command: ClusterCommand,
  rollout: Rollout,
  states: ClusterState[],
): Promise<ListedCluster[]> {
  const { node, failedWith, clusters } = command;
  if (node !== undefined) throw new UserError("A node needs its cluster: write CLUSTER/NODE.");
  const listed = clusters && new Set(clusters);
  const hasReason = (reason: Reason | undefined): boolean => failedWith === undefined || reason === failedWith;
  const entries = (await clustersIn(table, rollout, [...states, "blocked"])).filter(
    ({ cluster, standing, reason }) =>
      (standing !== "blocked" || reason === "HookFailed") &&
      (listed?.has(cluster) ?? true) &&
      hasReason(reason ?? failedWith),
  );
  // The index has no reason for a cluster that is being rechecked. Of a large selection only such records are read.
  const isKnown = ({ reason }: StateIndexEntry): boolean => entries.length > PAGE && hasReason(reason);
  const records = await readNamed(table, rollout, namesIn(entries.filter((entry) => !isKnown(entry))));
  const current = records.filter(
    (each) => (states.includes(each.standing) || isBlockedByHook(each)) && hasReason(each.why?.reason),
  );
  // A cluster that changes its state meanwhile is listed twice.
  const selected = [...new Map([...entries.filter(isKnown), ...current].map((each) => [each.cluster, each])).values()];
  if (selected.length > 0 || (failedWith === undefined && !clusters?.length)) return selected;
  const among = clusters?.length ? ` among ${listOf(clusters)}` : "";
  const cause = failedWith === undefined ? "" : ` with ${failedWith}`;
  throw new UserError(`No cluster of rollout ${rolloutName(rollout)}${among} has failed${cause}.`, "conflict");
}

export function takesPart(clusterRollout: ClusterRollout, rollout: Rollout): boolean {
  return clusterRollout.rollout === rollout.number && isStageName(clusterRollout.stage);
}

async function findNamedCluster(
  { table }: ApiContext,
  command: ClusterCommand,
  rollout: Rollout,
  cluster: string,
): Promise<ClusterRollout> {
  const { node, failedWith, clusters } = command;
  if (failedWith !== undefined) throw new UserError("Give either cluster or failedWith.");
  if (clusters !== undefined) throw new UserError("Give either cluster or clusters.");
  await clusterNamed(table, cluster);
  const clusterRollout = await table.get(CLUSTER_ROLLOUT, keys.clusterRollout(command.upgrade, cluster));
  if (!clusterRollout || !takesPart(clusterRollout, rollout)) {
    throw new UserError(
      `Cluster ${cluster} takes no part in rollout ${rolloutName(rollout)}. To see why: fleetroll explain ${cluster}`,
      "not-found",
    );
  }
  if (node === undefined || node === clusterRollout.why?.node || !clusterRollout.planned?.total) return clusterRollout;
  const nodes = (await table.all(TASK, ranges.tasks(command.upgrade, cluster))).map((task) => task.node);
  if (nodes.includes(node)) return clusterRollout;
  throw notFound("node", node, nodes, `To list those that the Plans select: fleetroll get nodes --cluster ${cluster}`);
}

/** A command that lists its clusters is not refused because another one has failed meanwhile. */
async function selectClusters(
  context: ApiContext,
  command: ClusterCommand,
  seen: RolloutRecords,
  states: ClusterState[],
): Promise<ListedCluster[]> {
  const named =
    command.cluster === undefined ? undefined : await findNamedCluster(context, command, seen.rollout, command.cluster);
  const clusterRollouts = named ? [named] : await findFailedClusters(context, command, seen.rollout, states);
  if (command.clusters === undefined) await requireSameFailures(context, command, seen, named);
  return clusterRollouts;
}

/**
 * Changes up to a page of clusters at once. One that was selected for its failure is left alone if it has recovered
 * meanwhile. For more, it returns a command to put on the rollout.
 */
async function changeOrDefer(
  context: ApiContext,
  { cluster: named, node }: ClusterCommand,
  action: BulkCommand["action"],
  rollout: Rollout,
  selected: ListedCluster[],
): Promise<BulkCommand | undefined> {
  const { by, clock } = context;
  if (selected.length > PAGE) {
    const bulk = { id: context.newId(), action, by, at: clock.now(), total: selected.length, done: 0 };
    await saveSelection(context, rollout, bulk, namesIn(selected));
    return bulk;
  }
  const selectedAs = new Map(selected.map(({ cluster, standing }) => [cluster, standing]));
  await changeClusterRollouts(context, rollout, namesIn(selected), (current, now) => {
    const recovered = current.standing !== selectedAs.get(current.cluster) && current.standing !== "failed";
    if (named === undefined && recovered) return undefined;
    return action === "retry" ? requestRetry(current, node, now) : skipClusterOrNode(current, node, by, now);
  });
  return undefined;
}

function describeSelection({ cluster, node }: ClusterCommand, clusterRollouts: ListedCluster[]): string {
  if (node !== undefined) return `node ${node} of cluster ${cluster}`;
  const names = clusterRollouts.map((each) => each.cluster);
  return `${names.length === 1 ? "cluster" : "clusters"} ${listOf(names, MAX_NAMED)}`;
}

function retryMessage(command: ClusterCommand, rollout: Rollout, retried: ListedCluster[], allowed: string[]): string {
  const name = rolloutName(rollout);
  const aborted = rollout.rollback ? "the rollback" : describeTargets(rollout);
  return [
    retried.length > 0
      ? `Rollout ${name} tries ${describeSelection(command, retried)} again.`
      : `Upgrade ${command.upgrade} continues.`,
    ...(rollout.phase === "Aborted" ? [`The abort of ${aborted} is lifted.`] : []),
    ...(allowed.length > 0 ? [`It may install ${listOf(allowed, MAX_NAMED)} again.`] : []),
  ].join(" ");
}

interface Restart {
  /** The records as they were when the command was checked. */
  seen: RolloutRecords;
  /** The phases that the command restarts a rollout from. */
  from: Rollout["phase"][];
  /** It also allows the targets again that earlier rollouts have ruled out. */
  liftsAborts?: boolean;
  event: NewEvent;
  bulk?: BulkCommand;
}

/** The versions that `status` shows as blocked by the abort of an earlier rollout. */
function abortedVersions(resolution: Resolution | undefined): string[] {
  return [...new Set(resolution?.aborted?.flatMap(({ version, holds }) => (holds ? version : [])))];
}

function liftAborts(resolution: Resolution, seen: Resolution | undefined): Resolution {
  const aborted = resolution.aborted?.filter(
    ({ name, version }) => !seen?.aborted?.some((each) => each.holds && each.name === name && each.version === version),
  );
  return { ...resolution, aborted, barred: undefined };
}

/** For a run that has no rollout because it has inherited an abort. Returns nothing if that is not the case. */
function liftInheritedAbort(context: ApiContext, command: Command): Promise<Receipt | undefined> {
  return retryTransaction(context, async (transaction) => {
    const records = await loadRecords(context, command);
    const { resolution } = records;
    if (!resolution || abortedVersions(resolution).length === 0) return undefined;
    const now = context.clock.now();
    const message = `Upgrade ${command.upgrade} may install ${listOf(abortedVersions(resolution), 10)}.`;
    recordCommand(context, transaction, command, records, { type: "Retried", message });
    const lifted = { ...liftAborts(resolution, resolution), waiting: { ...RESOLVING, since: now }, due: now };
    transaction.put(RESOLUTION, lifted, resolution);
    transaction.send({ type: "resolve-channel", upgrade: command.upgrade });
    return { message, warnings: [] };
  });
}

/** A command does not undo an abort that came after it was checked, nor touch a newer rollout. */
function mayRestart(rollout: Rollout, { seen, from }: Restart): boolean {
  if (rollout.number !== seen.rollout.number || !from.includes(rollout.phase)) return false;
  return rollout.phase !== "Aborted" || (seen.rollout.phase === "Aborted" && seen.rollout.since === rollout.since);
}

/** Returns true if the target has to be chosen again. */
function recordRestart(context: ApiContext, command: Command, restart: Restart): Promise<boolean> {
  return retryTransaction(context, async (transaction) => {
    const records = await loadRollout(context, command);
    const { rollout, resolution } = records;
    const now = context.clock.now();
    const restarts = mayRestart(rollout, restart);
    recordCommand(context, transaction, command, records, restart.event);
    const revived = restarts ? reviveRollout(rollout, now) : { ...rollout };
    const bulk = rollout.number === restart.seen.rollout.number ? restart.bulk : undefined;
    transaction.put(ROLLOUT, bulk ? withBulkCommand(revived, bulk, now) : revived, rollout);
    const chooseAgain = restart.liftsAborts === true || (restarts && rollout.phase === "Aborted");
    if (resolution && chooseAgain) {
      // Until it is chosen, `wait` must not report the abort as the result.
      const waiting = restart.liftsAborts || resolution.waiting ? { ...RESOLVING, since: now } : undefined;
      const after = restart.liftsAborts ? liftAborts(resolution, restart.seen.resolution) : resolution;
      transaction.put(RESOLUTION, { ...after, waiting, due: now }, resolution);
    }
    return chooseAgain;
  });
}

/** Returns warnings. Call it after the clusters are changed, or their failures would end the rollout again at once. */
async function restartRollout(context: ApiContext, given: Command, restart: Restart): Promise<string[]> {
  // The command has just changed the revision that it was checked against.
  const command = { upgrade: given.upgrade, reason: given.reason };
  if (await recordRestart(context, command, restart)) await resolveNow(context, command);
  const { upgrade, rollout } = await loadRollout(context, command);
  const { stages } = assess(await loadRolloutContext(context, upgrade, rollout));
  const failed = rollout.commands ? undefined : stages.find(({ phase }) => phase === "Failed");
  return [
    restart.bulk &&
      `Its ${restart.bulk.total} clusters are changed in the background. To follow that: fleetroll status ${command.upgrade}`,
    failed &&
      `Stage ${failed.name} still has ${count(failed.counts.failed ?? 0, "failed cluster")}, past its maxFailures, so no node starts. Retry or skip those too.`,
    rollout.phase === "Aborted" ? rollout.why?.message : checkSuspended(upgrade, rollout)?.message,
  ].filter((warning) => warning !== undefined);
}
