import { groupBy } from "../../data/collections.ts";
import { CONTROLLER_LABEL } from "../../model/labels.ts";
import { type BaselineMark, baselineMarkOf, cordonIsOurs, failureMarksOf, stepMarkOf } from "../../model/marks.ts";
import type { NodeView, PodView, WorkloadView } from "../../model/observations.ts";
import { isPreparatoryPart } from "../../model/recipe.ts";
import { type Baseline, type BaselineEntry, MAX_BASELINE_WORKLOADS } from "../../model/records/baseline.ts";
import type { ActiveTask } from "../../model/records/node-task.ts";
import {
  hasFinished,
  isNodeBound,
  isServing,
  podsByWorkload,
  revisionOfPod,
  sharedLabelOf,
  workloadName,
  workloadOf,
} from "../../model/workload.ts";
import { HOUR, MINUTE, SECOND } from "../../time/clock.ts";
import type { ClusterReader } from "../cluster-reader.ts";
import type { ReconcileContext } from "../context.ts";
import { type HealthSettings, healthOf } from "../strategy.ts";
import {
  hasWorkload,
  isIgnored,
  isLive,
  isUnschedulable,
  listRevisions,
  readWorkloads,
  wasCreatedSince,
} from "./workloads.ts";

// A baseline records what is healthy on a node before it starts. It also decides which nodes may start together.

/** A pod that restarted or lost its readiness within this time is not expected to come back. */
const UNSTABLE_MS = 10 * MINUTE;
/** For this long, a node that went back to Pending must still restore what its first drain disturbed. */
const EARLIER_BASELINE_MS = HOUR;

type BaselineContext = Pick<ReconcileContext, "reader" | "now"> & { node: NodeView };

/** Gives each task its baseline, and returns as many of them, from the first, as may be in progress together. */
export async function takeBaselines(
  { reader, upgrade, active, now }: ReconcileContext,
  starting: { after: ActiveTask; node: NodeView }[],
): Promise<ActiveTask[]> {
  const settings = healthOf(upgrade.resource.spec);
  const tasks = await Promise.all(
    starting.map(async ({ after: task, node }): Promise<ActiveTask> => {
      if (!settings || isPreparatoryPart(task.run.part)) return task;
      // A node that only needs verifying was changed earlier, so what runs on it now does not show what ran before.
      const baseline = task.run.touched
        ? findUnverifiedBaseline(node, task.hash, now)
        : await takeBaseline({ reader, node, now }, settings, task, active);
      return { ...task, run: { ...task.run, baseline } };
    }),
  );
  const conflicts = await Promise.all(
    tasks.map((task, index) => conflictsWith(reader, task, [...active, ...tasks.slice(0, index)])),
  );
  return conflicts.includes(true) ? tasks.slice(0, conflicts.indexOf(true)) : tasks;
}

async function takeBaseline(
  context: BaselineContext,
  settings: HealthSettings,
  { hash, earlierBaseline, run }: ActiveTask,
  active: ActiveTask[],
): Promise<Baseline> {
  const { node, now } = context;
  const recent = earlierBaseline && now - earlierBaseline.at < EARLIER_BASELINE_MS ? earlierBaseline : undefined;
  // A rollback must not wait for what the release has broken.
  const afresh = run.rollback && !failureMarksOf(node).some(({ rollback }) => rollback);
  const earlier = (afresh ? undefined : (findUnverifiedBaseline(node, hash, now) ?? recent))?.workloads ?? [];
  const { workloads, partial } = await extendBaseline(context, settings, { at: now, workloads: earlier });
  // A workload that a node in progress has disturbed must come back to the count in that node's baseline.
  const disturbed = active.flatMap(({ run }) => run.baseline?.workloads ?? []).filter((entry) => !isNodeBound(entry));
  const raise = (entry: BaselineEntry): BaselineEntry =>
    disturbed.find((other) => other.ready > entry.ready && workloadName(other) === workloadName(entry)) ?? entry;
  const cordoned = (node.unschedulable && !cordonIsOurs(node)) || undefined;
  return { at: now, workloads: workloads.map(raise), cordoned, partial };
}

/** The baseline of an earlier run that never saw it restored. A new one would count that run's damage as old. */
export function findUnverifiedBaseline(node: NodeView, hash: string, now: number): Baseline | undefined {
  const mark = baselineMarkOf(node);
  if (!mark || mark.verifiedAt !== undefined) return undefined;
  const failures = failureMarksOf(node);
  const changed =
    stepMarkOf(node) !== undefined || failures.some(({ touched, reason }) => touched || reason === "WorkloadUnhealthy");
  const applies = changed || (failures.length > 0 && mark.hash === hash);
  return applies ? { at: now, workloads: mark.workloads, partial: mark.partial } : undefined;
}

export async function extendBaseline(
  { reader, node, now }: BaselineContext,
  settings: HealthSettings,
  baseline: Baseline,
): Promise<Baseline> {
  if (baseline.partial) return baseline;
  const previous = baselineMarkOf(node);
  const stable = (pod: PodView): boolean => isStable(pod, previous, now);
  const known = new Set(baseline.workloads.map(workloadName));
  const watched = (await reader.read({ kind: "pods", node: node.name })).filter((pod) => isWatched(settings, pod));
  const samples = [...podsByWorkload(watched)].flatMap(([name, pods]) => (known.has(name) ? [] : pods.slice(0, 1)));
  const replicated = samples.filter((pod) => !isNodeBound(workloadOf(pod)));
  const refs = replicated.map((pod) => ({ ...workloadOf(pod), labels: sharedLabelOf(pod) }));
  const views = await readWorkloads(reader, refs);
  const added = [
    ...samples.filter((pod) => isNodeBound(workloadOf(pod)) && stable(pod)).map(toNodeBoundEntry),
    ...replicated.flatMap((pod) => {
      const view = views.get(workloadName(workloadOf(pod)));
      return view && view.owner !== "deleted" ? toReplicatedEntry(pod, view, stable, now) : [];
    }),
  ];
  if (added.length === 0) return baseline;
  const all = [...baseline.workloads, ...added];
  const partial = all.length > MAX_BASELINE_WORKLOADS || undefined;
  return { ...baseline, workloads: all.slice(0, MAX_BASELINE_WORKLOADS), partial };
}

function isWatched(settings: HealthSettings, pod: PodView): boolean {
  const ofJob = pod.controller?.kind === "Job" || CONTROLLER_LABEL in pod.labels;
  return isServing(pod) && !ofJob && !isIgnored(settings, pod);
}

/** The pod has not restarted lately, nor become Ready again long after its start. */
function isStable(pod: PodView, previous: BaselineMark | undefined, now: number): boolean {
  const { restartedAt = 0, readySince = 0, startedAt, createdAt } = pod;
  const at = Math.max(restartedAt, readySince - (startedAt ?? createdAt) > UNSTABLE_MS ? readySince : 0);
  if (now - at > UNSTABLE_MS) return true;
  // A restart during fleetroll's own last run on this node does not count, if the workload recovered from it.
  if (previous?.verifiedAt === undefined || at < previous.at - SECOND || at > previous.verifiedAt) return false;
  const name = workloadName(workloadOf(pod));
  return previous.workloads.some((entry) => entry.ready > 0 && workloadName(entry) === name);
}

function toNodeBoundEntry(pod: PodView): BaselineEntry {
  const revisions = listRevisions({ owner: "unreadable", pods: [pod] });
  return { ...workloadOf(pod), ready: 1, desired: 1, revisions, static: pod.mirror || undefined };
}

function toReplicatedEntry(
  pod: PodView,
  view: WorkloadView,
  stable: (pod: PodView) => boolean,
  now: number,
): BaselineEntry {
  const { pods } = view;
  const owner = typeof view.owner === "object" ? view.owner : undefined;
  const desired = owner?.desired ?? view.existing - pods.filter(({ deletionAt }) => deletionAt !== undefined).length;
  const redeploying = isBeingRedeployed(pod, view, now);
  const uncounted = pods.filter((each) => isServing(each) && (redeploying || !stable(each)));
  return {
    ...workloadOf(pod),
    labels: owner?.selector ? undefined : sharedLabelOf(pod),
    ready: Math.max(0, Math.min(view.ready - uncounted.length, desired)),
    troubled: redeploying ? undefined : uncounted.filter(({ node }) => node === pod.node).length || undefined,
    desired: Math.max(0, desired),
    unscheduled: pods.filter((each) => isUnschedulable(each) && !hasFinished(each)).length || undefined,
    revisions: listRevisions(view),
    mayFinish: pod.mayFinish,
  };
}

/** Its own rolling update may still remove a Ready pod. An update that has been stuck for long will not. */
function isBeingRedeployed(pod: PodView, { pods }: WorkloadView, now: number): boolean {
  if (workloadOf(pod).kind !== "Deployment" || pod.namespace === "kube-system") return false;
  const revisions = [...groupBy(pods.filter(isLive), (each) => revisionOfPod(each) ?? "").values()];
  const isNew = (same: PodView[]): boolean => same.every(({ createdAt }) => now - createdAt <= UNSTABLE_MS);
  return revisions.length > 1 && revisions.some(isNew);
}

// Which nodes may be in progress together

/** One of its workloads is overdue, or has a pod with no room. Another cordon would only make that worse. */
export function blocksOtherNodes({ why, run }: ActiveTask): boolean {
  const waits = Object.values(run.workloadWaits ?? {});
  return why?.reason === "WorkloadUnhealthy" || waits.some(({ unschedulable }) => unschedulable);
}

/** Whether starting the candidate beside the others could take a workload down, or keep it from recovering. */
async function conflictsWith(reader: ClusterReader, candidate: ActiveTask, others: ActiveTask[]): Promise<boolean> {
  const { baseline } = candidate.run;
  if (!baseline || others.length === 0) return false;
  const sharing = (name: string): ActiveTask[] => others.filter(({ run }) => hasWorkload(run.baseline, name));
  // Its drain would evict a replacement pod that another node is waiting for.
  const isAwaited = (pod: PodView): boolean =>
    !isNodeBound(workloadOf(pod)) &&
    sharing(workloadName(workloadOf(pod))).some(({ run }) => wasCreatedSince(pod, run.baseline?.at ?? 0));
  const ownPods = await reader.read({ kind: "pods", node: candidate.node });
  if (ownPods.some((pod) => isLive(pod) && !pod.ready && isAwaited(pod))) return true;

  const shared = baseline.workloads.filter((entry) => !isNodeBound(entry) && sharing(workloadName(entry)).length > 0);
  const out = new Set([candidate, ...others].map(({ node }) => node));
  return [...(await readWorkloads(reader, shared))].some(([name, { pods, complete }]) => {
    // A pod evicted from a node that somebody else has cordoned may never return, and the other node would wait for it.
    const cordoned = [candidate, ...sharing(name)].some(({ run }) => run.baseline?.cordoned);
    return cordoned || (complete && pods.filter(isServing).every(({ node }) => out.has(node)));
  });
}
