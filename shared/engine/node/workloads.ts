import { sameData } from "../../data/digest.ts";
import type { NodeView } from "../../model/observations.ts";
import type { Reason } from "../../model/reasons.ts";
import type { Baseline } from "../../model/records/baseline.ts";
import type { ActiveTask } from "../../model/records/node-task.ts";
import { isNodeBound, workloadName } from "../../model/workload.ts";
import { SECOND } from "../../time/clock.ts";
import type { ClusterReader } from "../cluster-reader.ts";
import * as conditions from "../conditions/health.ts";
import {
  findLongestWait,
  findShortfalls,
  lacksEvictedPods,
  mayNeedUncordon,
  type Shortfall,
  staysAbsent,
  toExpectations,
  updateWaits,
  waitKey,
} from "../health/shortfall.ts";
import { hasWorkload, isFailing } from "../health/workloads.ts";
import { type HealthSettings, healthOf } from "../strategy.ts";
import { backOff, earliest } from "../timing.ts";
import { type NodeContext, type TaskContext, withGrace, withRun, withWarning } from "./context.ts";
import { markBackInService, markStep, staysCordoned } from "./patches.ts";
import { blocked, done, failed, type StepResult, skipped, waiting } from "./results.ts";

// A node stays in progress until the workloads that were healthy before it started are healthy again.

/** A pod that is still starting after this long is shown as an obstacle. */
const USUAL_START_MS = 15 * SECOND;

/** For a node that is Ready at its new version. */
export async function awaitWorkloads(context: NodeContext): Promise<StepResult> {
  const { node, upgrade, now } = context;
  let { task } = context;
  const { baseline, verifiedAt } = task.run;
  if (verifiedAt === undefined)
    task = withRun(task, { verifiedAt: now, readySince: node.readySince, workloadWaits: undefined });
  const settings = healthOf(upgrade.resource.spec);
  if (!settings) return done(task);
  if (!baseline) return done(withWarning(task, conditions.noBaselineWarning(node.name)));
  if (baseline.partial)
    task = withWarning(task, conditions.partialBaselineWarning(node.name, baseline.workloads.length));
  return await awaitBaseline({ ...context, task }, settings, baseline, node);
}

/** The workloads of a deleted node still have to come back elsewhere. */
export async function awaitWorkloadsElsewhere(context: TaskContext): Promise<StepResult> {
  const { task, upgrade, now } = context;
  const { baseline, goneAt } = task.run;
  const settings = healthOf(upgrade.resource.spec);
  if (!settings || !baseline) return done(task);
  const restarted = goneAt === undefined ? withRun(task, { goneAt: now, workloadWaits: undefined }) : task;
  return await awaitBaseline({ ...context, task: restarted }, settings, baseline, null);
}

async function awaitBaseline(
  context: TaskContext,
  settings: HealthSettings,
  baseline: Baseline,
  node: NodeView | null,
): Promise<StepResult> {
  const { reader, plan, gate, now } = context;
  let { task } = context;
  const before = task.run.workloadWaits;
  const nodeReplaced = !node && (await reader.read({ kind: "node", name: task.node }))?.ready === true;
  // Other nodes in progress keep disturbing replicated workloads, so one that has recovered is not checked again.
  const expectations = toExpectations(baseline, task.node)
    .filter((each) => !before || isNodeBound(each.entry) || waitKey(each) in before)
    .map((each) => ({ ...each, nodeGone: !node, nodeReplaced }));
  const found = await findShortfalls(reader, settings, now, expectations);
  const short = node && staysCordoned(node, task) ? found.filter((each) => !mayNeedUncordon(each)) : found;

  const waits = updateWaits(before, short, now, (each) => dependsOnOtherNodes(context, each));
  task = withRun(task, { workloadWaits: waits });
  const scaledDown = short
    .filter((each) => each.maybeScaledDown && staysAbsent(settings, waits, each, now))
    .filter((each) => !(plan?.spec.drain && lacksEvictedPods(waits, each)));
  for (const each of scaledDown)
    if (!each.entry.mayFinish) task = withWarning(task, conditions.scaledDownWarning(each));
  const awaited = short.filter((each) => !scaledDown.includes(each));
  if (awaited.length > 0 && gate.kind === "closed" && gate.why.reason === "SkippedByUser")
    return skipped(task, gate.why);
  const result = (await awaitShortfalls({ ...context, task }, settings, awaited, "Verifying")) ?? done(task);
  if (result.kind !== "waiting" || !node) return result;

  // Uncordon while waiting, unless pods fail on this very node. Even then, uncordon if another pod may need the node.
  const brokenHere = awaited.some(({ entry, pod }) => isNodeBound(entry) || pod?.node === node.name);
  const keepCordon = brokenHere && !awaited.some(mayNeedUncordon);
  return { ...result, actions: keepCordon ? markStep(node, task, false) : markBackInService(node, task) };
}

/** Another node in progress may have the capacity that a pod needs, or may be what keeps the workload short. */
function dependsOnOtherNodes({ active, task }: TaskContext, { entry, unschedulable }: Shortfall): boolean {
  const others = active.filter(({ node, run }) => node !== task.node && run.verifiedAt === undefined);
  const sharesWorkload = ({ run }: ActiveTask): boolean => hasWorkload(run.baseline, workloadName(entry));
  return !isNodeBound(entry) && (unschedulable ? others.length > 0 : others.some(sharesWorkload));
}

/** Waits for these workloads, and fails the node once one has been short for the whole timeout. */
export async function awaitShortfalls(
  context: TaskContext,
  { timeoutMs }: HealthSettings,
  shortfalls: Shortfall[],
  progress: Reason,
): Promise<StepResult | undefined> {
  const { reader, task, now } = context;
  const oldest = findLongestWait(task.run.workloadWaits ?? {}, shortfalls);
  if (!oldest) return undefined;
  const deadline = oldest.paused ? Number.POSITIVE_INFINITY : withGrace(context, oldest.since + timeoutMs);
  if (now >= deadline) {
    const logs = (await readLogs(reader, oldest)) ?? task.logs;
    return failed({ ...task, logs }, conditions.workloadTimedOut(task, oldest, timeoutMs, "node"));
  }
  const requeueAt = earliest(backOff(now, oldest.since, SECOND / 2, 5 * SECOND), deadline);
  const failing = shortfalls.find(({ pod }) => pod && isFailing(pod));
  if (!failing && now - oldest.since < Math.min(USUAL_START_MS, timeoutMs / 4))
    return waiting(task, conditions.workloadStarting(progress, oldest), { requeueAt });
  const condition = conditions.workloadNotBack(task, failing ?? oldest, timeoutMs);
  // The log is read again only when the condition changes.
  const unchanged = task.logs?.length && sameData(task.why, condition);
  const logs = unchanged ? task.logs : await readLogs(reader, failing ?? oldest);
  return blocked({ ...task, logs }, condition, { requeueAt });
}

async function readLogs(reader: ClusterReader, { pod }: Shortfall): Promise<string[] | undefined> {
  if (!pod || pod.node === "") return undefined;
  const lines = await reader.read({ kind: "logs", namespace: pod.namespace, pod: pod.name, mask: pod.secrets ?? [] });
  return lines.length > 0 ? lines : undefined;
}
