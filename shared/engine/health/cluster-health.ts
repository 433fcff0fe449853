import { groupBy } from "../../data/collections.ts";
import { baselineMarkOf } from "../../model/marks.ts";
import type { NodeView } from "../../model/observations.ts";
import type { Baseline, WorkloadWaits } from "../../model/records/baseline.ts";
import type { ClusterCondition, ClusterRollout } from "../../model/records/cluster-rollout.ts";
import type { ActiveTask } from "../../model/records/node-task.ts";
import { workloadName } from "../../model/workload.ts";
import { targetOf } from "../../text/wording.ts";
import { MINUTE, SECOND } from "../../time/clock.ts";
import { withListedPods } from "../cluster-reader.ts";
import type { ReconcileContext } from "../context.ts";
import { type HealthSettings, healthOf } from "../strategy.ts";
import { backOff, earliest } from "../timing.ts";
import { workloadNotBack, workloadTimedOut } from "./messages.ts";
import {
  type Expectation,
  expectationsOf,
  findShortfalls,
  keyOf,
  longestWait,
  type Shortfall,
  waitsAfter,
} from "./shortfall.ts";
import { isNodeBound } from "./workloads.ts";

// Harm may show only after a node has passed, so its baseline is compared again: between nodes, after the last one,
// and in a soak.

const MAX_WAITS = 20;
/** With more nodes than this, one list of all pods replaces a list for each node. */
const MAX_NODES_LISTED_APART = 5;

/** A workload that was healthy before a node's upgrade, and is not now. */
export type Unhealthy =
  | { kind: "waiting"; why: ClusterCondition; requeueAt?: number; workloadWaits: WorkloadWaits }
  | { kind: "timedOut"; why: ClusterCondition };

/** The member once these nodes have succeeded. */
export function afterNodesVerified(
  { clusterRollout, rollout }: ReconcileContext,
  tasks: ActiveTask[],
): ClusterRollout["health"] {
  const noted = tasks.flatMap(({ node, run: { baseline } }) =>
    baseline?.workloads.length ? { node, at: baseline.at } : [],
  );
  const [first, last] = [noted[0], noted.at(-1)];
  if (!first || !last) return clusterRollout.health;
  // A node that joins after its stage has passed does not bring up what was healthy back then.
  const passed = rollout.stages.some(({ name, passedAt }) => name === clusterRollout.stage && passedAt !== undefined);
  const earlier = passed && clusterRollout.health?.verified ? undefined : clusterRollout.health;
  return {
    since: Math.min(earlier?.since ?? first.at, ...noted.map(({ at }) => at)),
    nodes: [...new Set([earlier?.nodes[0] ?? first.node, last.node])],
  };
}

/** Skipping a node gives up on the workloads that it had. */
function expectationsOn({ clusterRollout, active }: ReconcileContext, nodes: NodeView[]): Expectation[] {
  const skipped = (node: NodeView): boolean => clusterRollout.skippedNodes?.includes(node.name) === true;
  const unawaited: (Baseline | undefined)[] = [
    ...nodes.filter(skipped).map(baselineMarkOf),
    ...active.map(({ run }) => run.baseline),
  ];
  const excused = new Set(unawaited.flatMap((baseline) => baseline?.workloads ?? []).map(workloadName));
  return nodes
    .flatMap((node) => {
      const mark = skipped(node) || active.some((task) => task.node === node.name) ? undefined : baselineMarkOf(node);
      return mark?.verifiedAt !== undefined && mark.at >= (clusterRollout.health?.since ?? 0)
        ? expectationsOf(mark, node.name)
        : [];
    })
    .filter(({ entry }) => isNodeBound(entry) || !excused.has(workloadName(entry)));
}

/** `pinned` says whether a pod that needs a cordoned node counts. */
async function shortAmong(
  work: ReconcileContext,
  settings: HealthSettings,
  all: Expectation[],
  pinned: "count" | "excuse",
): Promise<Shortfall[]> {
  async function find(expectations: Expectation[]): Promise<Shortfall[]> {
    const nodes = new Set(expectations.flatMap(({ entry, node }) => (isNodeBound(entry) ? node : [])));
    const pods = nodes.size > MAX_NODES_LISTED_APART ? await work.reader.read({ kind: "allPods" }) : undefined;
    const reader = pods
      ? withListedPods(
          work.reader,
          groupBy(pods, ({ node }) => node),
        )
      : work.reader;
    const found = await findShortfalls(reader, settings, work.now, expectations);
    return found.filter(
      (each) => !each.maybeScaledDown && (pinned === "count" || !(each.unschedulable || each.absent)),
    );
  }
  // While one is known to be short, reading all the others again would decide nothing.
  const waits = work.clusterRollout.workloadWaits;
  const still = waits ? await find(all.filter((each) => keyOf(each) in waits)) : [];
  return still.length > 0 ? still : await find(all);
}

function restFor(
  { clusterRollout, now }: ReconcileContext,
  { timeoutMs }: HealthSettings,
  shortfalls: Shortfall[],
): Unhealthy | undefined {
  const workloadWaits = waitsAfter(clusterRollout.workloadWaits, shortfalls.slice(0, MAX_WAITS), now);
  const oldest = longestWait(workloadWaits, shortfalls);
  if (!oldest) return undefined;
  const deadline = Math.max(
    oldest.since + timeoutMs,
    (clusterRollout.reachableSince ?? 0) + Math.min(MINUTE, timeoutMs),
  );
  if (now >= deadline) {
    const { reason, message } = workloadTimedOut(clusterRollout, oldest, timeoutMs);
    const why = { reason, message: `${message} Once it is back: fleetroll retry ${targetOf(clusterRollout)}` };
    return { kind: "timedOut", why };
  }
  const why = { ...workloadNotBack(clusterRollout, oldest, timeoutMs), node: oldest.node };
  const requeueAt = earliest(backOff(now, oldest.since, SECOND, 30 * SECOND), deadline);
  return { kind: "waiting", why, requeueAt, workloadWaits };
}

/**
 * Before a node starts, and for node-bound pods again before its upgrade Job. Only the first and the latest node are
 * compared, so that the cost does not grow with the cluster.
 */
export async function recentNodesUnhealthy(
  work: ReconcileContext,
  which: "all" | "node-bound",
): Promise<Unhealthy | undefined> {
  const { health, skippedNodes = [] } = work.clusterRollout;
  const settings = healthOf(work.upgrade.resource.spec);
  if (!settings || !health || health.verified) return undefined;
  const names = [...new Set([...health.nodes, ...skippedNodes])];
  const nodes = (await Promise.all(names.map((name) => work.reader.read({ kind: "node", name })))).filter(
    (node) => node !== null,
  );
  const expectations = expectationsOn(work, nodes).filter(({ entry }) => which === "all" || isNodeBound(entry));
  return restFor(work, settings, await shortAmong(work, settings, expectations, "excuse"));
}

/** After the last node: every baseline of this rollout. */
export async function clusterUnhealthy(work: ReconcileContext): Promise<Unhealthy | undefined> {
  const settings = healthOf(work.upgrade.resource.spec);
  if (!settings || !work.clusterRollout.health) return undefined;
  const nodes = await work.reader.read({ kind: "nodes", which: "all" });
  const pinned = nodes.some(({ unschedulable }) => unschedulable) ? "excuse" : "count";
  return restFor(work, settings, await shortAmong(work, settings, expectationsOn(work, nodes), pinned));
}
