import { isOwnAnnotation } from "../shared/model/labels.ts";
import type { JobPodView, JobView, LeaseView, NodeView, Place, PodView } from "../shared/model/observations.ts";
import { scaleDownAmong } from "../shared/model/observations.ts";
import { isHealthy } from "./budgets.ts";
import { type Job, type JobPod, keyOf, type Node, type Pod } from "./objects.ts";
import type { World } from "./world.ts";

// Every view is a copy, so that what a caller keeps does not change, and what it changes is not kept.

export function byName<T extends { name: string }>(items: Iterable<T>): T[] {
  return [...items].sort((a, b) => (a.name < b.name ? -1 : Number(a.name > b.name)));
}

export function byPlace<T extends Place>(items: T[]): T[] {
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
    scaleDown: scaleDownAmong(node.annotations),
    kubeletVersion: node.version,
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
  return view;
}
