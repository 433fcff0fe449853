import { groupBy } from "../../data/collections.ts";
import { CONTROLLER_LABEL } from "../../model/labels.ts";
import { type BaselineMark, baselineMarkOf, cordonIsOurs, failureMarksOf, stepMarkOf } from "../../model/marks.ts";
import type { NodeView, PodView, WorkloadView } from "../../model/observations.ts";
import { type Baseline, type BaselineEntry, MAX_BASELINE_WORKLOADS } from "../../model/records/baseline.ts";
import type { NodeTask } from "../../model/records/node-task.ts";
import {
  hasFinished,
  isServing,
  podsByWorkload,
  revisionOfPod,
  sharedLabelOf,
  workloadName,
  workloadOf,
} from "../../model/workload.ts";
import { HOUR, MINUTE, SECOND } from "../../time/clock.ts";
import type { ClusterReader } from "../cluster-reader.ts";
import type { HealthSettings } from "../strategy.ts";
import { isIgnored, isLive, isNodeBound, isUnschedulable, readWorkloads, revisionsIn } from "./workloads.ts";

// Notes what is healthy on a node before it starts.

/** A pod that was in trouble within this time is not counted on. */
const LOOK_BACK_MS = 10 * MINUTE;
/** For so long, a node that was given back still has to bring back what its first drain disturbed. */
const GIVEN_BACK_MS = HOUR;

export interface BaselineContext {
  settings: HealthSettings;
  node: NodeView;
  now: number;
}

function isWatched(settings: HealthSettings, pod: PodView): boolean {
  const ofJob = pod.controller?.kind === "Job" || CONTROLLER_LABEL in pod.labels;
  return isServing(pod) && !ofJob && !isIgnored(settings, pod);
}

/** When it last restarted, or last became Ready again long after its start. */
function troubledAt({ restartedAt = 0, readySince = 0, startedAt, createdAt }: PodView): number {
  return Math.max(restartedAt, readySince - (startedAt ?? createdAt) > LOOK_BACK_MS ? readySince : 0);
}

/** A restart that fleetroll's own last step on this node caused, and that the workload came back from, is no trouble. */
function isSteady(pod: PodView, previous: BaselineMark | undefined, now: number): boolean {
  const at = troubledAt(pod);
  if (now - at > LOOK_BACK_MS) return true;
  if (previous?.verifiedAt === undefined || at < previous.at - SECOND || at > previous.verifiedAt) return false;
  const name = workloadName(workloadOf(pod));
  return previous.workloads.some((entry) => entry.ready > 0 && workloadName(entry) === name);
}

function nodeBoundEntry(pod: PodView): BaselineEntry {
  const revisions = revisionsIn({ owner: "unreadable", pods: [pod] });
  return { ...workloadOf(pod), ready: 1, desired: 1, revisions, static: pod.mirror || undefined };
}

/** Its own rolling update may yet take a Ready pod away. One that has been stuck for long no longer does. */
function isBeingRedeployed(pod: PodView, { pods }: WorkloadView, now: number): boolean {
  if (workloadOf(pod).kind !== "Deployment" || pod.namespace === "kube-system") return false;
  const revisions = [...groupBy(pods.filter(isLive), (each) => revisionOfPod(each) ?? "").values()];
  const isNew = (same: PodView[]): boolean => same.every(({ createdAt }) => now - createdAt <= LOOK_BACK_MS);
  return revisions.length > 1 && revisions.some(isNew);
}

function replicatedEntry(
  pod: PodView,
  view: WorkloadView,
  steady: (pod: PodView) => boolean,
  now: number,
): BaselineEntry[] {
  const { owner, pods } = view;
  if (owner === "deleted") return [];
  const known = owner === "unreadable" ? undefined : owner;
  const desired = known?.desired ?? view.existing - pods.filter(({ deletionAt }) => deletionAt !== undefined).length;
  const redeploying = isBeingRedeployed(pod, view, now);
  const uncounted = pods.filter((each) => isServing(each) && (redeploying || !steady(each)));
  return [
    {
      ...workloadOf(pod),
      labels: known?.selector ? undefined : sharedLabelOf(pod),
      ready: Math.max(0, Math.min(view.ready - uncounted.length, desired)),
      troubled: redeploying ? undefined : uncounted.filter(({ node }) => node === pod.node).length || undefined,
      desired: Math.max(0, desired),
      unscheduled: pods.filter((each) => isUnschedulable(each) && !hasFinished(each)).length || undefined,
      revisions: revisionsIn(view),
      mayFinish: pod.mayFinish,
    },
  ];
}

/** Adds the workloads of the node's pods that the baseline does not have yet. */
export async function extendBaseline(
  reader: ClusterReader,
  { settings, node, now }: BaselineContext,
  baseline: Baseline,
): Promise<Baseline> {
  if (baseline.partial) return baseline;
  const previous = baselineMarkOf(node);
  const steady = (pod: PodView): boolean => isSteady(pod, previous, now);
  const known = new Set(baseline.workloads.map(workloadName));
  const watched = (await reader.read({ kind: "pods", node: node.name })).filter((pod) => isWatched(settings, pod));
  const firsts = [...podsByWorkload(watched)].flatMap(([name, pods]) => (known.has(name) ? [] : pods.slice(0, 1)));
  const nodeBound = firsts.filter((pod) => isNodeBound(workloadOf(pod)) && steady(pod));
  const replicated = firsts.filter((pod) => !isNodeBound(workloadOf(pod)));
  const views = await readWorkloads(
    reader,
    replicated.map((pod) => ({ ...workloadOf(pod), labels: sharedLabelOf(pod) })),
  );
  const added = [
    ...nodeBound.map(nodeBoundEntry),
    ...replicated.flatMap((pod) => {
      const view = views.get(workloadName(workloadOf(pod)));
      return view ? replicatedEntry(pod, view, steady, now) : [];
    }),
  ];
  if (added.length === 0) return baseline;
  const all = [...baseline.workloads, ...added];
  const partial = all.length > MAX_BASELINE_WORKLOADS || undefined;
  return { ...baseline, workloads: all.slice(0, MAX_BASELINE_WORKLOADS), partial };
}

/** What an earlier run noted and never saw come back. Noting it afresh would take that run's harm for "broken before". */
export function unverifiedBaseline(node: NodeView, hash: string, now: number): Baseline | undefined {
  const mark = baselineMarkOf(node);
  if (!mark || mark.verifiedAt !== undefined) return undefined;
  const failures = failureMarksOf(node);
  const changed =
    stepMarkOf(node) !== undefined || failures.some(({ touched, reason }) => touched || reason === "WorkloadUnhealthy");
  return changed || (failures.length > 0 && mark.hash === hash)
    ? { at: now, workloads: mark.workloads, partial: mark.partial }
    : undefined;
}

/** A workload that a node in progress has disturbed is expected back at what that node noted. */
function atLeast(others: Baseline[], entry: BaselineEntry): BaselineEntry {
  if (isNodeBound(entry)) return entry;
  const name = workloadName(entry);
  const same = (other: BaselineEntry): boolean => workloadName(other) === name && other.ready > entry.ready;
  return others.flatMap(({ workloads }) => workloads).find(same) ?? entry;
}

/** `others` are the baselines of the nodes in progress. */
export async function takeBaseline(
  reader: ClusterReader,
  context: BaselineContext,
  { hash, earlierBaseline }: NodeTask,
  others: Baseline[],
): Promise<Baseline> {
  const { node, now } = context;
  const givenBack = earlierBaseline && now - earlierBaseline.at < GIVEN_BACK_MS ? earlierBaseline : undefined;
  const earlier = unverifiedBaseline(node, hash, now) ?? givenBack;
  const { workloads, partial } = await extendBaseline(reader, context, {
    at: now,
    workloads: earlier?.workloads ?? [],
  });
  return {
    at: now,
    workloads: workloads.map((entry) => atLeast(others, entry)),
    cordoned: (node.unschedulable && !cordonIsOurs(node)) || undefined,
    partial,
  };
}
