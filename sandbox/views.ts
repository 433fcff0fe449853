import { HOSTNAME_LABEL, isOwnAnnotation, nodeLabelValue } from "../shared/model/labels.ts";
import {
  type JobPodView,
  type JobView,
  type LeaseView,
  type NamespacedName,
  type NodeView,
  type OwnerView,
  type PodView,
  pickScaleDownAnnotations,
} from "../shared/model/observations.ts";
import { hasFinished } from "../shared/model/workload.ts";
import { isHealthy } from "./budgets.ts";
import { type Job, type JobPod, keyOf, type Node, type Pod, type Workload } from "./objects.ts";
import { volumesAttached } from "./volumes.ts";
import type { World } from "./world.ts";

// Every view is a copy, so that what a caller keeps does not change, and what it changes is not kept.

export function byName<T extends { name: string }>(items: Iterable<T>): T[] {
  return [...items].sort((a, b) => (a.name < b.name ? -1 : Number(a.name > b.name)));
}

export function byPlace<T extends NamespacedName>(items: T[]): T[] {
  return items.toSorted((a, b) => (keyOf(a) < keyOf(b) ? -1 : 1));
}

export function nodeView(node: Node): NodeView {
  return {
    name: node.name,
    uid: node.uid,
    resourceVersion: String(node.revision),
    labels: { ...node.labels },
    annotations: Object.fromEntries(Object.entries(node.annotations).filter(([key]) => isOwnAnnotation(key))),
    unschedulable: node.cordonedBy !== undefined,
    cordonedByOther: node.cordonedBy === "other",
    ready: node.ready,
    readySince: node.readySince,
    bootId: `${node.uid}-${node.boots}`,
    scaleDown: pickScaleDownAnnotations(node.annotations),
    kubeletVersion: node.version,
    ...(node.volumes && { volumesAttached: volumesAttached(node.volumes) }),
    ...structuredClone(node.shows),
  };
}

export function leaseView({ lease, timeline }: World): LeaseView | null {
  if (lease === undefined) return null;
  const { uid, revision, holder, transitions, lapsesAt } = lease;
  return { uid, resourceVersion: String(revision), holder, transitions, remainingMs: lapsesAt - timeline.now() };
}

export function jobView({ namespace, name, uid, ttlSeconds, failedPods, verdict }: Job): JobView {
  const view = { namespace, name, uid, deleting: false, hasTtl: ttlSeconds !== undefined, failedPods };
  return verdict ? { ...view, verdict: { ...verdict } } : view;
}

export function jobPodView({ namespace, name, uid, createdAt, phase, run }: JobPod): JobPodView {
  const view: JobPodView = { namespace, name, uid, job: run.job.name, createdAt, phase, started: run.started };
  if (run.waiting) view.waiting = { ...run.waiting };
  if (run.exitCode !== undefined) view.exitCode = run.exitCode;
  return view;
}

export function podView(world: World, pod: Pod): PodView {
  const { namespace, name, uid, labels, phase, controller, hasEmptyDir, createdAt, deletionAt } = pod;
  const view: PodView = {
    ...{ namespace, name, uid, labels: { ...labels }, phase, hasEmptyDir, createdAt },
    ...{ node: pod.bound ? pod.node : "", mirror: controller?.kind === "Node", ready: isHealthy(world, pod) },
  };
  if (controller) view.controller = { ...controller };
  if (deletionAt !== undefined) view.deletionAt = deletionAt;
  if (pod.claims) view.claims = [...pod.claims];
  if (pod.workload?.pinned) view.placement = { nodeSelector: { [HOSTNAME_LABEL]: nodeLabelValue(pod.node) } };
  if (pod.scheduledAt !== undefined) view.scheduledAt = pod.scheduledAt;
  if (pod.run) view.mayFinish = true;
  if (pod.restartedAt !== undefined) view.restartedAt = view.crashedRunAt = pod.restartedAt;
  if (phase === "Running") {
    view.startedAt = pod.restartedAt ?? pod.startedAt ?? createdAt;
    view.readySince = view.startedAt;
  }
  if (pod.crashing) view.waiting = { reason: "CrashLoopBackOff", message: "back-off 10s restarting failed container" };
  if (!pod.bound) view.waiting = { reason: "Unschedulable", message: `0/${world.nodes.size} nodes are available` };
  return view;
}

export function ownerView(world: World, workload: Workload): OwnerView {
  const { kind, uid, revision, desired, pods, recreate, restartedBy } = workload;
  const view: OwnerView = { uid, revision: `${uid.slice(-4)}.${revision}` };
  if (kind === "Operator") return view;
  if (kind === "DaemonSet") return { ...view, uncreated: Math.max(0, desired - pods.length) };
  const ready = pods.filter((pod) => isHealthy(world, pod)).length;
  return { ...view, desired, ready, surges: (kind === "Deployment" && !recreate) || undefined, restartedBy };
}

/** A workload as it truly is, whatever the API would show of it. */
export interface Replicas extends Pick<Workload, "name" | "kind" | "desired" | "revision" | "pinned"> {
  /** One that waits to be scheduled has no node. */
  pods: { uid: string; node: string | undefined; ready: boolean; crashing: boolean; terminating: boolean }[];
}

export function replicasOf(world: World, { name, kind, desired, revision, pinned, pods }: Workload): Replicas {
  const states = pods
    .filter((pod) => !hasFinished(pod))
    .map((pod) => ({
      uid: pod.uid,
      node: pod.bound ? pod.node : undefined,
      ready: isHealthy(world, pod),
      crashing: pod.crashing !== undefined,
      terminating: pod.deletionAt !== undefined,
    }));
  return { name, kind, desired, revision, pinned, pods: states };
}
