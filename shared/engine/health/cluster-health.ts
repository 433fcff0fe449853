import { groupBy } from "../../data/collections.ts";
import {
  baselineMarkOf,
  type DoneMark,
  doneMarkOf,
  doneMarksOf,
  failureMarksOf,
  hasFlapped,
} from "../../model/marks.ts";
import type { NodeView } from "../../model/observations.ts";
import { isKubernetesUpgrade } from "../../model/plan.ts";
import { isPreparatoryPart } from "../../model/recipe.ts";
import type { WorkloadWaits } from "../../model/records/baseline.ts";
import type { ClusterCondition, ClusterRollout } from "../../model/records/cluster-rollout.ts";
import type { ActiveTask } from "../../model/records/node-task.ts";
import { stageRecordOf } from "../../model/records/rollout.ts";
import { isNodeBound, workloadName } from "../../model/workload.ts";
import { MINUTE, SECOND } from "../../time/clock.ts";
import { withListedPods } from "../cluster-reader.ts";
import { nodeFlapping, upgradedNodeDown, workloadNotBack, workloadTimedOut } from "../conditions/health.ts";
import { commandTarget, type ReconcileContext } from "../context.ts";
import { type HealthSettings, healthOf } from "../strategy.ts";
import { backOff, earliest } from "../timing.ts";
import {
  type Expectation,
  findLongestWait,
  findShortfalls,
  mayNeedUncordon,
  type Shortfall,
  toExpectations,
  updateWaits,
  waitKey,
} from "./shortfall.ts";

// Damage may show only after a node has succeeded. So upgraded nodes and their workloads are checked again: between
// nodes, after the last node, and during a soak.

const MAX_WAITS = 20;
/** With more nodes than this, one list of all pods replaces a list for each node. */
const MAX_NODES_LISTED_APART = 5;

/** A workload that was healthy before a node's upgrade, and is not now. */
export type Unhealthy =
  | { kind: "waiting"; condition: ClusterCondition; requeueAt?: number; workloadWaits: WorkloadWaits }
  | { kind: "timedOut"; condition: ClusterCondition };

/** The cluster's `health` record, once these tasks have succeeded. */
export function recordVerifiedNodes(context: ReconcileContext, tasks: ActiveTask[]): ClusterRollout["health"] {
  const { health, stage } = context.clusterRollout;
  const verified = tasks.flatMap(({ node, run: { baseline } }) =>
    baseline?.workloads.length ? { node, at: baseline.at } : [],
  );
  const [first, last] = [verified[0], verified.at(-1)];
  if (!first || !last) return health;
  // A node that joins after its stage has passed does not revive the baselines from back then.
  const passed = stageRecordOf(context.rollout, stage)?.passedAt !== undefined;
  const earlier = passed && health?.verified ? undefined : health;
  return {
    since: Math.min(earlier?.since ?? first.at, ...verified.map(({ at }) => at)),
    nodes: [...new Set([earlier?.nodes[0] ?? first.node, last.node])],
  };
}

/**
 * Before a node starts, and for node-bound pods again before its upgrade Job. Only the baselines of the first and the
 * latest node are compared, so that the cost does not grow with the cluster.
 */
export async function checkRecentNodes(
  context: ReconcileContext,
  which: "all" | "node-bound",
): Promise<Unhealthy | undefined> {
  const { health, skippedNodes = [] } = context.clusterRollout;
  const settings = healthOf(context.upgrade.resource.spec);
  if (!settings || !health || health.verified) return undefined;
  const names = [...new Set([...health.nodes, ...skippedNodes])];
  const found = await Promise.all(names.map((name) => context.reader.read({ kind: "node", name })));
  const nodes = found.filter((node) => node !== null);
  const expectations = listExpectations(context, nodes).filter(({ entry }) => which === "all" || isNodeBound(entry));
  return await checkWorkloads(context, settings, expectations, true);
}

/** After the last node: every baseline of this rollout. */
export async function checkAllNodes(context: ReconcileContext): Promise<Unhealthy | undefined> {
  const settings = healthOf(context.upgrade.resource.spec);
  if (!settings || !context.clusterRollout.health) return undefined;
  const nodes = await context.reader.read({ kind: "nodes", which: "all" });
  const anyCordoned = nodes.some(({ unschedulable }) => unschedulable);
  return await checkWorkloads(context, settings, listExpectations(context, nodes), anyCordoned);
}

/** Leaves out the workloads of nodes in progress, which wait for those themselves, and of skipped nodes. */
function listExpectations({ clusterRollout, active }: ReconcileContext, nodes: NodeView[]): Expectation[] {
  const isSkipped = (node: NodeView): boolean => clusterRollout.skippedNodes?.includes(node.name) === true;
  const leftOut = [...nodes.filter(isSkipped).map(baselineMarkOf), ...active.map(({ run }) => run.baseline)];
  const excused = new Set(leftOut.flatMap((baseline) => baseline?.workloads ?? []).map(workloadName));
  return nodes
    .filter((node) => !isSkipped(node) && !active.some((task) => task.node === node.name))
    .flatMap((node) => {
      const mark = baselineMarkOf(node);
      const ofThisRollout = mark?.verifiedAt !== undefined && mark.at >= (clusterRollout.health?.since ?? 0);
      return ofThisRollout ? toExpectations(mark, node.name) : [];
    })
    .filter(({ entry }) => isNodeBound(entry) || !excused.has(workloadName(entry)));
}

/** With `excuseCordons`, a workload that may only be waiting for an uncordon does not count. */
async function checkWorkloads(
  { reader, clusterRollout, now }: ReconcileContext,
  settings: HealthSettings,
  all: Expectation[],
  excuseCordons: boolean,
): Promise<Unhealthy | undefined> {
  async function find(expectations: Expectation[]): Promise<Shortfall[]> {
    const nodes = new Set(expectations.flatMap(({ entry, node }) => (isNodeBound(entry) ? node : [])));
    const pods = nodes.size > MAX_NODES_LISTED_APART ? await reader.read({ kind: "allPods" }) : undefined;
    const byNode = pods && groupBy(pods, ({ node }) => node);
    const found = await findShortfalls(byNode ? withListedPods(reader, byNode) : reader, settings, now, expectations);
    return found.filter((each) => !each.maybeScaledDown && !(excuseCordons && mayNeedUncordon(each)));
  }
  // While one workload is known to be short, reading all the others would decide nothing.
  const { workloadWaits: waits, reachableSince = 0 } = clusterRollout;
  const stillShort = waits ? await find(all.filter((each) => waitKey(each) in waits)) : [];
  const shortfalls = stillShort.length > 0 ? stillShort : await find(all);

  const workloadWaits = updateWaits(waits, shortfalls.slice(0, MAX_WAITS), now);
  const oldest = findLongestWait(workloadWaits, shortfalls);
  if (!oldest) return undefined;
  const { timeoutMs } = settings;
  const deadline = Math.max(oldest.since + timeoutMs, reachableSince + Math.min(MINUTE, timeoutMs));
  if (now >= deadline)
    return { kind: "timedOut", condition: workloadTimedOut(clusterRollout, oldest, timeoutMs, "cluster") };
  const condition = { ...workloadNotBack(clusterRollout, oldest, timeoutMs), node: oldest.node };
  const requeueAt = earliest(backOff(now, oldest.since, SECOND, 30 * SECOND), deadline);
  return { kind: "waiting", condition, requeueAt, workloadWaits };
}

// Upgraded nodes that do not stay Ready

/** An upgraded node that is NotReady, or has not been Ready again for `stableFor`. It may be the first of many. */
export async function findUnstableNode(context: ReconcileContext): Promise<ClusterCondition | undefined> {
  const { reader, upgrade, clusterRollout, now } = context;
  const { why: last } = clusterRollout;
  const stableForMs = healthOf(upgrade.resource.spec)?.stableForMs ?? 0;
  const since = now - stableForMs;
  const found = await reader.read(
    stableForMs > 0 ? { kind: "nodes", which: "unsteady", since } : { kind: "nodes", which: "not-ready" },
  );
  const nodes = found.filter((node) => (!node.ready || hasFlapped(node)) && wasUpgraded(context, node));
  const down = nodes.find(({ ready }) => !ready);
  if (down) {
    const repeated = last?.reason === "NodeFlapping" && last.node === down.name && (down.readySince ?? 0) > since;
    const target = commandTarget(context, down.name);
    return repeated ? nodeFlapping(down.name, target, stableForMs) : upgradedNodeDown(down.name, target);
  }
  const [flapped] = nodes;
  if (flapped)
    return nodeFlapping(flapped.name, commandTarget(context, flapped.name), stableForMs, flapped.readySince ?? now);

  // A node's Ready condition may not show when it changed. Then only the cluster's last condition says it was down.
  const wasDown = last?.reason === "NodeNotReady" || last?.reason === "NodeFlapping";
  if (stableForMs === 0 || !wasDown || last.node === undefined) return undefined;
  const node = await reader.read({ kind: "node", name: last.node });
  const backAt = last.reason === "NodeNotReady" ? now : clusterRollout.since;
  if (!node || !wasUpgraded(context, node) || hasFlapped(node) || backAt <= since) return undefined;
  return nodeFlapping(node.name, commandTarget(context, node.name), stableForMs, backAt);
}

/** The node has this rollout's target, or a failed upgrade, and is neither in progress nor skipped. */
function wasUpgraded({ rollout, clusterRollout, revisions, active, next }: ReconcileContext, node: NodeView): boolean {
  if (active.some((task) => task.node === node.name) || clusterRollout.skippedNodes?.includes(node.name)) return false;
  // What the release has done to a node is not held against its rollback.
  if (rollout.rollback)
    return doneMarksOf(node).some(({ rollback, at }) => rollback && Date.parse(at) >= rollout.createdAt);
  const byRecipe = ({ part, version }: DoneMark): boolean =>
    part !== undefined &&
    !isPreparatoryPart(part) &&
    rollout.plans.some((target) => target.distribution && [target.version, ...(target.stops ?? [])].includes(version));
  // A failure counts whichever Plan it was: the same image may be back under another name.
  if (failureMarksOf(node).some(({ touched }) => touched) || doneMarksOf(node).some(byRecipe)) return true;
  return rollout.plans.some(({ name, version, revision }) => {
    const mark = doneMarkOf(node, name);
    if (mark?.version !== version || mark.tick !== rollout.tick) return false;
    // Outside Kubernetes upgrades one version may have many hashes, and the node may have an earlier one.
    const plan = revisions.get(revision)?.plan;
    const hash = [...next, ...active].find((task) => task.plan === name)?.hash;
    return !plan || isKubernetesUpgrade(plan) || hash === undefined || hash === mark.hash;
  });
}
