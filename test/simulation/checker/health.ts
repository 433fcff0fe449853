import { nodeLimits } from "./budget.ts";
import type { Rule } from "./change.ts";
import type { CommandLog } from "./commands.ts";
import type { StoredEvent } from "./contract.ts";
import { isRollback, millis, recipePart } from "./notation.ts";
import type { Explained, Reason, Status } from "./product.d.ts";
import type { FinalContext } from "./reasons.ts";
import { AFTER_CRASH_MS, BROKEN_BEFORE_MS, DECISION_MS, ROUNDING_MS } from "./tolerances.ts";
import { isShort, type NodeRun, type TrackedCluster, type TrackedWorkload } from "./tracked-cluster.ts";

// The Unharmed promise, and the harm that an upgrade has done to a cluster, which the Evidence promise uses too.

export interface Harm {
  /** A node that is lost, or whose workload is not back, keeps its slot. A node that went down later does not. */
  kind: "lost" | "workload" | "down" | "flapping";
  nodeRun: NodeRun;
  /** The harm has lasted without a break since then. */
  since: number;
  /** A clause for the violation's message. */
  text: string;
}

export function isChore(plan: string): boolean {
  return /pull|snapshot/.test(recipePart(plan) ?? "");
}

/** The names of the workloads that were certainly healthy on that node at that time. */
export function healthyOn({ workloads }: TrackedCluster, node: string, since: number): NodeRun["awaited"] {
  const healthy = (state: TrackedWorkload): boolean =>
    Math.max(state.lastCrashAt, state.disturbedAt, state.editedAt) < since - BROKEN_BEFORE_MS &&
    state.pods.some((pod) => pod.node === node && pod.ready && pod.since < since) &&
    (state.kind === "DaemonSet" || (state.ready >= state.desired && state.lastShortAt <= since));
  return new Set([...workloads.states.values()].filter(healthy).map(({ name }) => name));
}

/**
 * Whether a scheduled pod is not Ready. An unscheduled one does not count: it may be waiting on another node's cordon.
 */
function isLacking(state: TrackedWorkload, nodeRun: NodeRun): boolean {
  const unready = state.pods.filter((pod) => !pod.ready && !pod.terminating && pod.node !== undefined);
  if (state.kind === "DaemonSet") return unready.some(({ node }) => node === nodeRun.node);
  const own = unready.some(({ node, bornAt }) => node === nodeRun.node || bornAt >= nodeRun.since);
  return own && state.ready < state.desired;
}

/** Stops waiting for workloads that have recovered since the upgrade, or that their users have changed. */
export function forgetRecovered({ upgraded, workloads }: TrackedCluster): void {
  for (const nodeRun of upgraded.values()) {
    if (nodeRun.succeededAt === undefined) continue;
    for (const name of nodeRun.awaited) {
      const state = workloads.states.get(name);
      const back = state?.kind === "DaemonSet" ? !isLacking(state, nodeRun) : state && state.ready >= state.desired;
      if (!state || back || state.editedAt >= nodeRun.since - BROKEN_BEFORE_MS) nodeRun.awaited.delete(name);
    }
  }
}

function stableForMs(commands: CommandLog, { upgrade, since }: NodeRun): number {
  const versions = commands.upgrades.presentSince(upgrade, since).map(({ strategy }) => strategy?.health);
  return Math.min(...versions.map((health) => millis((typeof health === "object" && health.stableFor) || "2m")));
}

function checksHealth(commands: CommandLog, upgrade: string): boolean {
  return commands.upgrades.presentSince(upgrade, -Infinity).every(({ strategy }) => strategy?.health !== false);
}

function harmOf(
  tracked: TrackedCluster,
  commands: CommandLog,
  nodeRun: NodeRun,
  now: number,
): Omit<Harm, "nodeRun"> | undefined {
  const { node, lostAt, finishedAt, succeededAt } = nodeRun;
  if (lostAt !== undefined) {
    // A vanished node cannot be retried, so a retry means to continue without it.
    const retried = commands.entries.some(({ command, endedAt }) => command.kind === "retry" && endedAt >= lostAt);
    return retried ? undefined : { kind: "lost", since: lostAt, text: `${node} had vanished in its upgrade` };
  }
  if (nodeRun.revertedAt !== undefined && !commands.mayHaveRetried(nodeRun.upgrade, nodeRun.since))
    return { kind: "lost", since: nodeRun.revertedAt, text: `${node} had reverted` };
  const state = tracked.states.get(node);
  if (state?.uid !== nodeRun.uid || succeededAt === undefined) return undefined;
  const healthChecked = checksHealth(commands, nodeRun.upgrade);
  const awaited = [...(healthChecked ? nodeRun.awaited : [])].find((name) => {
    const workload = tracked.workloads.states.get(name);
    return workload && isLacking(workload, nodeRun);
  });
  const down = state.downSince !== undefined;
  if (awaited && !down)
    return { kind: "workload", since: succeededAt, text: `${awaited} had not come back after ${node}` };
  if (finishedAt === undefined || state.nodeRun) return undefined;
  if (state.downSince !== undefined) {
    return { kind: "down", since: state.downSince, text: `${node} was NotReady since its upgrade` };
  }
  const flapped = state.lastDownAt > finishedAt + ROUNDING_MS;
  if (!healthChecked || !flapped || now - state.lastUpAt >= stableForMs(commands, nodeRun) - ROUNDING_MS)
    return undefined;
  return { kind: "flapping", since: state.lastDownAt, text: `${node} had flapped since its upgrade` };
}

/**
 * A rollout is not responsible for an earlier one's nodes, except for a workload that a failed node left down.
 * A rollback is not responsible for its release's at all.
 */
export function countsIn(rollout: string | undefined, { kind, nodeRun }: Harm, rollsBack = false): boolean {
  if (rollsBack && !isRollback(nodeRun.plan)) return false;
  return nodeRun.start?.rollout === rollout || (kind === "workload" && nodeRun.finishedAt === undefined);
}

/** The harm that the Upgrade has done to the cluster, except on nodes that a user has skipped. */
export function harmsIn(
  tracked: TrackedCluster,
  commands: CommandLog,
  by: Pick<NodeRun, "pipeline" | "upgrade">,
  now: number,
): Harm[] {
  return [...tracked.upgraded.values()].flatMap((nodeRun) => {
    if (nodeRun.pipeline !== by.pipeline || nodeRun.upgrade !== by.upgrade) return [];
    const harm = harmOf(tracked, commands, nodeRun, now);
    return harm && !commands.wasSkipped(nodeRun.upgrade, tracked.name, nodeRun.node) ? { ...harm, nodeRun } : [];
  });
}

const startsOnlyWhenHealthy: Rule = (change) => {
  const { opens, nodeRun, tracked, commands, now, label } = change;
  const start = nodeRun?.start;
  if (!opens || !nodeRun || !start) return undefined;
  // A new target may be the fix, so it need not wait for what an earlier one broke.
  const harms = harmsIn(tracked, commands, nodeRun, now).filter(
    (harm) => harm.nodeRun.start?.rollout === start.rollout && harm.nodeRun.node !== nodeRun.node,
  );
  const known = harms.filter(
    ({ since, kind }) => kind === "workload" || (kind !== "lost" && since < start.since - tracked.staleMs),
  );
  const unhealthy = known.find(({ kind }) => kind !== "workload");
  if (unhealthy) return `${label} began though ${unhealthy.text}.`;
  const holding = new Set([...tracked.nodeRuns(), ...known.map((harm) => harm.nodeRun)].map(({ node }) => node));
  const [first] = known;
  if (!first || holding.size <= Math.max(0, ...nodeLimits(change, nodeRun.plan))) return undefined;
  return `${label} began though ${first.text}.`;
};

const sparesLastReplica: Rule = ({ sent: { action, upgrade }, tracked, commands, decidedSince, label }) => {
  if (action.kind !== "removePod" || !checksHealth(commands, upgrade)) return undefined;
  const { states } = tracked.workloads;
  // The workloads have not been sampled since the eviction.
  const state = [...states.values()].find(({ pods }) => pods.some(({ uid, ready }) => ready && uid === action.uid));
  if (state?.ready !== 1 || state.brokenFromStart || state.kind === "DaemonSet") return undefined;
  if (Math.max(state.disturbedAt, state.editedAt) >= decidedSince - DECISION_MS) return undefined;
  const isUp = (node: string): boolean => tracked.states.has(node) && tracked.states.get(node)?.downSince === undefined;
  // A pod that was crashing before the nodes in progress started is broken, not starting.
  const drainingSince = Math.min(...tracked.nodeRuns().map(({ since }) => since));
  // A pod that lands on the same node, after somebody uncordons it, will be evicted too.
  const drained = state.pods.find(({ uid }) => uid === action.uid)?.node;
  // Another pod may have become Ready in this very step, after the sample.
  const readyNow = new Set(tracked.cluster.pods().flatMap(({ uid, ready }) => (ready ? uid : [])));
  if (state.pods.some(({ uid, ready }) => !ready && readyNow.has(uid))) return undefined;
  const coming = state.pods.some(
    ({ ready, terminating, crashing, node, bornAt }) =>
      !ready && !terminating && (!crashing || bornAt >= drainingSince) && node && node !== drained && isUp(node),
  );
  return coming
    ? `The last Ready replica of ${state.name} was evicted from ${label}, with another on its way.`
    : undefined;
};

export const UNHARMED: Rule[] = [startsOnlyWhenHealthy, sparesLastReplica];

/** A cluster must not count as done while its upgrade has left it harmed. */
export function doneThoughHarmed(
  stored: StoredEvent,
  tracked: TrackedCluster,
  commands: CommandLog,
  now: number,
): string | undefined {
  const { event, pipeline, handledSince } = stored;
  if (event.type !== "ClusterSucceeded" || event.upgrade === undefined) return undefined;
  const harm = harmsIn(tracked, commands, { pipeline, upgrade: event.upgrade }, now)
    .filter(
      (each) =>
        each.kind !== "lost" &&
        countsIn(event.rollout, each, tracked.rollbackRollouts.has(`${pipeline} ${event.rollout}`)),
    )
    .find(({ nodeRun, since, kind }) => (kind === "workload" ? nodeRun.since : since + tracked.staleMs) < handledSince);
  return harm && `${tracked.name} counted as done, though ${harm.text}.`;
}

// The other half of the promise: what was broken before blocks nothing, and a good release never fails.

export function namesShortWorkload({ workloads }: TrackedCluster, message: string | undefined, since: number): boolean {
  const lately = (state: TrackedWorkload): boolean =>
    Math.max(state.lastShortAt, state.lastCrashAt + AFTER_CRASH_MS) >= since;
  return workloads.namedIn(message).some((state) => !state.brokenFromStart && (isShort(state) || lately(state)));
}

/** A failure for the cluster's health must be true when it is decided, whatever the faults. */
export function failedForNothing({ event, handledSince }: StoredEvent, tracked: TrackedCluster): string | undefined {
  const { type, reason, message } = event;
  if (type !== "NodeFailed") return undefined;
  const untrue =
    (reason === "WorkloadUnhealthy" && !namesShortWorkload(tracked, message, handledSince)) ||
    (reason === "NodeLost" && tracked.lastLeftAt === -Infinity);
  return untrue ? `${tracked.name}/${event.node} was failed as ${reason}, which is not true: "${message}"` : undefined;
}

/** Failures that a generated fleet and its Upgrades can lead to with no fault at all. */
const EXPECTED_FAILURES: Reason[] = ["VersionSkew", "NoNodesSelected", "AlreadyNewer", "UnmanagedPod", "LocalData"];
const SIGNS_OF_HARM: Reason[] = ["WorkloadUnhealthy", "NodeFlapping", "NodeNotReady", "Draining"];

/** For a seed with a good release and only harmless faults. */
export function failuresWithoutFault({ upgrade, clusters }: Status, { fleet }: FinalContext): string[] {
  return clusters.flatMap(({ name, phase, reason, message }: Explained & { name: string; phase: string }) => {
    const budgets = fleet.find((tracked) => tracked.name === name)?.hadBudgets;
    // A disruption budget can block a drain past its timeout, or for ever.
    const expected =
      EXPECTED_FAILURES.includes(reason) || (budgets && /^(DrainTimeout|DisruptionBudget)$/.test(reason ?? ""));
    if (phase === "Failed" ? expected : phase === "Skipped" || !SIGNS_OF_HARM.includes(reason)) return [];
    return `A good release left ${name} of ${upgrade} ${phase} as ${reason}, with no fault to blame: "${message}"`;
  });
}
