import { groupBy } from "../../data/collections.ts";
import type { Blocker, ClusterPreview, NodePreview } from "../../model/api/views.ts";
import { cordonIsOurs } from "../../model/marks.ts";
import type { NodeView } from "../../model/observations.ts";
import { drainOf, type Plan } from "../../model/plan.ts";
import type { Condition } from "../../model/reasons.ts";
import { isActive, type NodeTask } from "../../model/records/node-task.ts";
import { failingCheck } from "../checks.ts";
import { describeCalendar } from "../cluster/calendar-gate.ts";
import { describeChecks } from "../cluster/gate.ts";
import { describeHooks } from "../cluster/hook-steps.ts";
import { findOtherHolder } from "../cluster/lease.ts";
import { reconcileUnreachable } from "../cluster/unreachable.ts";
import { unlessForbidden, withListedPods } from "../cluster-reader.ts";
import { concurrencyZero } from "../conditions/cluster.ts";
import { type ReconcileContext, type ReconcileRecords, revisionOf } from "../context.ts";
import { findUnstableNode } from "../health/cluster-health.ts";
import { cordons } from "../node/context.ts";
import { podsToDrain } from "../node/drain.ts";
import { chooseInspection } from "../node/launch-job.ts";
import { listSteps } from "../node/steps.ts";
import { makeClusterPlan, type Planned } from "../planning/plan-cluster.ts";
import { readPodsByNode } from "../preflight/drains.ts";
import { ignoredWarning } from "../preflight/record.ts";
import { describeAction } from "../refusals.ts";
import { remainingWork } from "../remaining-work.ts";
import { unresolvedFailuresOf } from "../rollout/assignment.ts";
import { specOf } from "../strategy.ts";

const MAX_PODS = 50;

/** What a rollout would do in one cluster, worked out by the rollout's own rules. It only reads. */
export async function previewCluster(
  records: ReconcileContext,
  existing: NodeTask[],
): Promise<Omit<ClusterPreview, "name" | "stage">> {
  const stored: ReconcileContext = { ...records, preview: true };
  const { reader, rollout } = stored;
  const result = await makeClusterPlan(reader, stored, existing);
  const { clusterRollout, tasks, made = [], preflight } = result;
  const revisions = new Map([...stored.revisions, ...made.map((each) => [each.digest, each] as const)]);
  const context = { ...stored, revisions };
  const { planned, failure } = clusterRollout;
  const warnings = [
    ...(preflight?.ignored ?? []).map(ignoredWarning),
    ...(preflight?.warnings ?? []).map(({ message }) => message),
    ...(planned?.warnings ?? []),
  ];
  const verdict = planned?.verdict?.why && planned.verdict.standing !== "skipped" ? [planned.verdict.why] : [];
  const current = tasks.filter((task) => task.rolloutId === rollout.id || isActive(task));
  const { why, runbook } = planned?.verdict ?? {};
  const fails = failure || planned?.verdict?.standing === "failed" || current.some(({ phase }) => phase === "Failed");
  const countsAs = fails && hasFailed(records) ? "failed" : undefined;
  if (current.length === 0 || runbook) {
    const notes = why?.reason === "NothingToRollBack" ? [why.message] : [];
    return { blockers: verdict, waits: [], notes, warnings, nodes: [], runbook, countsAs };
  }

  const nodes = new Map((await reader.read({ kind: "nodes", which: "all" })).map((node) => [node.name, node]));
  const drains = current.some((task) => planToRun(context, task)?.spec.drain);
  const pods = drains ? await unlessForbidden(readPodsByNode(reader), () => new Map()) : new Map();
  const withPods = { ...context, reader: withListedPods(reader, pods) };
  const previews = await Promise.all(current.map((task) => previewTask(withPods, task, nodes)));
  const atStart = await checkStart(context, current);
  const blockers: Blocker[] = [
    ...verdict,
    ...(failure ? [{ reason: failure.reason, message: failure.message }] : []),
    ...(preflight?.blockers ?? []).map(({ reason, message, node }) => ({ reason, message, node })),
    ...atStart.blockers,
    // A worker that is down, and has not started, is only a warning of the preflight's.
    ...current.flatMap(({ why, phase, blocked, run, node }) =>
      why && (phase === "Failed" || (blocked && run)) ? { ...why, node } : [],
    ),
  ];
  const toCreate = (preflight?.toCreate ?? []).map((action) => `It would ${describeAction(action)}.`);
  return {
    stops: planned?.stops,
    blockers: [...new Map(blockers.map((blocker) => [blocker.message, blocker])).values()],
    waits: atStart.waits,
    notes: [...new Set(toCreate), ...atStart.notes],
    warnings,
    warningsByKind: warningsByKind(result, warnings),
    nodes: previews,
    nodeKinds: clusterRollout.nodeKinds,
    countsAs,
  };
}

/** False while its stage has unresolved failures, which may have used up its budget. */
function hasFailed({ rollout, clusterRollout: { standing, stage } }: ReconcileRecords): boolean {
  return (standing === "failed" || standing === "rechecking") && unresolvedFailuresOf(rollout, stage).length === 0;
}

function warningsByKind({ preflight, warnings = [] }: Planned, shown: string[]): ClusterPreview["warningsByKind"] {
  const all = [
    ...(preflight?.ignored ?? []).map((each) => ({ kind: `Ignored${each.reason}`, message: ignoredWarning(each) })),
    ...(preflight?.warnings ?? []).map(({ reason, kind = reason, message }) => ({ kind, message })),
    ...warnings.filter(({ message }) => shown.includes(message)),
  ];
  const kinds = [...groupBy(all, ({ kind }) => kind)];
  if (kinds.length === 0) return undefined;
  return Object.fromEntries(kinds.map(([kind, group]) => [kind, group.map(({ message }) => message)]));
}

/** For a cluster that gives no usable answer. Whether that blocks is for its stage's budgets to say. */
export function previewUnreachable(
  records: ReconcileRecords,
  why: Condition,
): Pick<ClusterPreview, "blockers" | "countsAs"> {
  const { standing } = reconcileUnreachable(records, why).clusterRollout;
  if (standing === "unreachable" || standing === "succeeded") return { blockers: [why], countsAs: standing };
  return { blockers: [why], countsAs: standing === "failed" && hasFailed(records) ? standing : undefined };
}

/** What a rollout checks before each node, apart from the preflight. */
async function checkStart(
  context: ReconcileContext,
  tasks: NodeTask[],
): Promise<Pick<ClusterPreview, "blockers" | "notes" | "waits">> {
  const pending = tasks.filter((task) => task.phase === "Pending" && !isActive(task));
  if (pending.length === 0) return { blockers: [], notes: [], waits: [] };
  const disabled = pending.filter(({ revision }) => revisionOf(context, revision).plan.spec.concurrency === 0);
  const calendar = describeCalendar(context, pending);
  const never = calendar.closed.filter(({ reason }) => reason === "WindowNeverOpens");
  const ofCluster = [
    await findUnstableNode(context),
    (await failingCheck(context.reader, specOf(context)))?.why,
    await findOtherHolder(context),
  ].filter((condition) => condition !== undefined);
  return {
    blockers: [...disabled.map(({ plan }) => concurrencyZero(plan)), ...ofCluster, ...never],
    notes: [...calendar.notes, ...describeChecks(context), ...describeHooks(context)],
    waits: calendar.closed.filter((condition) => !never.includes(condition)),
  };
}

/** Undefined for a task that has ended. */
function planToRun({ revisions }: ReconcileContext, { phase, run, revision }: NodeTask): Plan | undefined {
  return phase === "Pending" || run ? revisions.get(run?.revision ?? revision)?.plan : undefined;
}

async function previewTask(
  context: ReconcileContext,
  task: NodeTask,
  nodes: Map<string, NodeView>,
): Promise<NodePreview> {
  const shown = { name: task.node, plan: task.plan, from: task.from, to: task.version, phase: task.phase, ...task.why };
  const [node, plan] = [nodes.get(task.node), planToRun(context, task)];
  if (!node || !plan) return { ...shown, steps: [] };
  const drain = drainOf(plan, nodes.size);
  const steps = remainingSteps(context, task, plan, node).filter((step) => drain || step !== "drain");
  if (!drain || !steps.includes("drain")) return { ...shown, steps };
  const { pods } = await podsToDrain(context.reader, node.name, drain, context.now);
  return { ...shown, steps, evicts: pods.slice(0, MAX_PODS).map(({ namespace, name }) => `${namespace}/${name}`) };
}

function remainingSteps(
  { upgrade, rollout, now }: ReconcileContext,
  { run, version, hash }: NodeTask,
  plan: Plan,
  node: NodeView,
): NodePreview["steps"] {
  const onlyVerify = remainingWork(node, { plan, version, hash, tick: rollout.tick, now }).kind === "verify";
  const from = run?.step ?? (onlyVerify ? "verify" : undefined);
  const all = listSteps(plan, upgrade.resource.spec, chooseInspection(plan, node, version) !== undefined);
  const index = all.findIndex((step) => from === undefined || step === from);
  const steps = index < 0 ? [] : all.slice(index);
  const disruptive = steps.find((step) => step === "drain" || step === "upgrade");
  const cordon = disruptive !== undefined && cordons(plan) && !node.unschedulable;
  return [
    ...steps.flatMap((step): NodePreview["steps"] => (cordon && step === disruptive ? ["cordon", step] : [step])),
    ...(cordon || cordonIsOurs(node) ? (["uncordon"] as const) : []),
  ];
}
