import type { NodeView } from "../../model/observations.ts";
import type { Reason } from "../../model/reasons.ts";
import type { Baseline } from "../../model/records/baseline.ts";
import type { ActiveTask } from "../../model/records/node-task.ts";
import { workloadName } from "../../model/workload.ts";
import { SECOND } from "../../time/clock.ts";
import type { ClusterReader } from "../cluster-reader.ts";
import {
  describeShortfall,
  noBaseline,
  partialBaseline,
  takenAsScaledDown,
  workloadNotBack,
  workloadTimedOut,
} from "../health/messages.ts";
import {
  expectationsOf,
  findShortfalls,
  keyOf,
  lacksEvictedPods,
  longestWait,
  type Shortfall,
  staysAbsent,
  waitsAfter,
} from "../health/shortfall.ts";
import { isFailing, isNodeBound } from "../health/workloads.ts";
import { type HealthSettings, healthOf } from "../strategy.ts";
import { backOff, earliest } from "../timing.ts";
import { markBackInService, markStep, staysCordoned } from "./patches.ts";
import {
  blockedBy,
  doing,
  ending,
  fail,
  fairDeadline,
  type NodeContext,
  type StepResult,
  withRun,
  withWarning,
} from "./step-result.ts";

// A node keeps its slot until what was healthy before it is back.

/** A pod that is still starting after this long is shown as an obstacle. */
const USUAL_START_MS = 15 * SECOND;

type TaskContext = Omit<NodeContext, "node">;

/** With a `move` the node has to wait, or has failed. Without, its workloads are back. */
export interface HealthResult {
  task: ActiveTask;
  move?: StepResult;
}

async function logsOf(reader: ClusterReader, { pod }: Shortfall): Promise<string[]> {
  if (!pod || pod.node === "") return [];
  return await reader.read({ kind: "logs", namespace: pod.namespace, pod: pod.name, mask: pod.secrets ?? [] });
}

/** Waits for these workloads, and fails the node when one has been short for the whole timeout. */
export async function waitForWorkloads(
  reader: ClusterReader,
  turn: TaskContext,
  { timeoutMs }: HealthSettings,
  shortfalls: Shortfall[],
  progress: Reason,
): Promise<StepResult | undefined> {
  const { task, now } = turn;
  const oldest = longestWait(task.run.workloadWaits ?? {}, shortfalls);
  if (!oldest) return undefined;
  const deadline = oldest.paused ? Number.POSITIVE_INFINITY : fairDeadline(turn, oldest.since + timeoutMs);
  if (now >= deadline) {
    const logs = await logsOf(reader, oldest);
    return fail({ ...task, logs: logs.length > 0 ? logs : task.logs }, workloadTimedOut(task, oldest, timeoutMs), now);
  }
  const requeueAt = earliest(backOff(now, oldest.since, SECOND / 2, 5 * SECOND), deadline);
  const failing = shortfalls.find(({ pod }) => pod && isFailing(pod));
  if (!failing && now - oldest.since < Math.min(USUAL_START_MS, timeoutMs / 4)) {
    const message = `Waiting for a workload to come back. ${describeShortfall(oldest)}`;
    return doing(task, { reason: progress, message }, { requeueAt });
  }
  const why = workloadNotBack(task, failing ?? oldest, timeoutMs);
  const logs =
    task.why?.message === why.message && task.logs?.length ? task.logs : await logsOf(reader, failing ?? oldest);
  return blockedBy({ ...task, logs: logs.length > 0 ? logs : undefined }, why, { requeueAt });
}

/** Another node in progress may have the room that a pod lacks, or be the one that keeps the workload short. */
function waitsForOthers({ work, task }: TaskContext, { entry, unschedulable }: Shortfall): boolean {
  const others = work.active.filter(({ node, run }) => node !== task.node && run.verifiedAt === undefined);
  const shares = ({ run }: ActiveTask): boolean =>
    run.baseline?.workloads.some((other) => workloadName(other) === workloadName(entry)) === true;
  return !isNodeBound(entry) && (unschedulable ? others.length > 0 : others.some(shares));
}

async function awaitBaseline(
  reader: ClusterReader,
  turn: TaskContext,
  settings: HealthSettings,
  baseline: Baseline,
  node: NodeView | null,
): Promise<HealthResult> {
  const { now, gate } = turn;
  const before = turn.task.run.workloadWaits;
  // Other nodes in progress keep disturbing the replicated ones, so one that has been seen back stays so.
  const open = expectationsOf(baseline, turn.task.node)
    .filter((each) => !before || isNodeBound(each.entry) || keyOf(each) in before)
    .map((each) => ({ ...each, nodeGone: !node }));
  const found = await findShortfalls(reader, settings, now, open);
  const needsUncordon = ({ unschedulable, absent }: Shortfall): boolean => unschedulable || absent;
  const short = node && staysCordoned(node, turn.task) ? found.filter((each) => !needsUncordon(each)) : found;

  const waits = waitsAfter(before, short, now, (each) => waitsForOthers(turn, each));
  const drained = turn.plan?.spec.drain !== undefined;
  const scaledDown = short
    .filter((each) => each.maybeScaledDown && staysAbsent(settings, waits, each, now))
    .filter((each) => !(drained && lacksEvictedPods(waits, each)));
  const task = scaledDown
    .filter(({ entry }) => !entry.mayFinish)
    .reduce(
      (warned, each) => withWarning(warned, takenAsScaledDown(each)),
      withRun(turn.task, { workloadWaits: waits }),
    );
  const awaited = short.filter((each) => !scaledDown.includes(each));
  if (awaited.length > 0 && gate.kind === "closed" && gate.why.reason === "SkippedByUser") {
    return { task, move: ending(task, "Skipped", gate.why, now) };
  }
  const move = await waitForWorkloads(reader, { ...turn, task }, settings, awaited, "Verifying");
  if (!move || move.onward || !node) return { task, move };

  // A node on which pods do not run gets no more of them, unless that keeps another pod out that they may need.
  const brokenHere = awaited.some(({ entry, pod }) => isNodeBound(entry) || pod?.node === node.name);
  const keepCordon = brokenHere && !awaited.some(needsUncordon);
  return { task, move: { ...move, intents: keepCordon ? markStep(node, task, false) : markBackInService(node, task) } };
}

/** For a node that has shown itself Ready at its new version. */
export async function awaitWorkloads(turn: NodeContext): Promise<HealthResult> {
  const { node, work, now } = turn;
  const { baseline, verifiedAt } = turn.task.run;
  const task =
    verifiedAt === undefined
      ? withRun(turn.task, { verifiedAt: now, readySince: node.readySince, workloadWaits: undefined })
      : turn.task;
  const settings = healthOf(work.upgrade.resource.spec);
  if (!settings) return { task };
  if (!baseline) return { task: withWarning(task, noBaseline(node.name)) };
  const warned = baseline.partial ? withWarning(task, partialBaseline(node.name, baseline.workloads.length)) : task;
  return await awaitBaseline(turn.reader, { ...turn, task: warned }, settings, baseline, node);
}

/** A node that has left the cluster still has to have its workloads come back elsewhere. */
export async function awaitWorkloadsOfGoneNode(reader: ClusterReader, turn: TaskContext): Promise<HealthResult> {
  const { task, work, now } = turn;
  const { baseline, goneAt } = task.run;
  const settings = healthOf(work.upgrade.resource.spec);
  if (!settings || !baseline) return { task };
  const afresh = goneAt === undefined ? withRun(task, { goneAt: now, workloadWaits: undefined }) : task;
  return await awaitBaseline(reader, { ...turn, task: afresh }, settings, baseline, null);
}
