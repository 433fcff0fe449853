import { groupBy } from "../../data/collections.ts";
import type { Labels } from "../../model/labels.ts";
import type { PodView, WantedWorkload, WorkloadView } from "../../model/observations.ts";
import type { Baseline, BaselineEntry } from "../../model/records/baseline.ts";
import type { UpgradeSpec } from "../../model/upgrade.ts";
import { hasFinished, revisionOfPod, workloadName, workloadOf } from "../../model/workload.ts";
import { SECOND } from "../../time/clock.ts";
import type { ClusterReader } from "../cluster-reader.ts";
import { matches } from "../selectors.ts";
import { type HealthSettings, healthOf } from "../strategy.ts";

// Questions about a workload and its pods.

const MAX_REVISIONS = 10;
/** A container that waits for one of these reasons is starting normally. */
export const STARTING_REASONS = ["ContainerCreating", "PodInitializing"];

export function isIgnored({ ignore }: HealthSettings, pod: { namespace: string; labels?: Labels }): boolean {
  return ignore.some(
    ({ namespace = pod.namespace, selector }) =>
      namespace === pod.namespace && (!selector || (pod.labels !== undefined && matches(selector, pod.labels))),
  );
}

export function isLive(pod: PodView): boolean {
  return pod.deletionAt === undefined && !hasFinished(pod);
}

/** The scheduler has found no node for it. A pod that it has not considered yet does not count. */
export function isUnschedulable({ node, waiting }: PodView): boolean {
  return node === "" && waiting !== undefined;
}

/** It has a node, and something there keeps it from starting, such as a crash or its image. */
export function isFailing({ node, waiting }: PodView): boolean {
  return node !== "" && waiting !== undefined && !STARTING_REASONS.includes(waiting.reason);
}

export function hasWorkload(baseline: Baseline | undefined, name: string): boolean {
  return findEntry(baseline, name) !== undefined;
}

export function findEntry(baseline: Baseline | undefined, name: string): BaselineEntry | undefined {
  return baseline?.workloads.find((entry) => workloadName(entry) === name);
}

/** The API server dates a pod only to the second. */
export function wasCreatedSince(pod: PodView, at: number): boolean {
  return pod.createdAt >= at - SECOND;
}

/** The owner's revision, or else those in its pods' labels. */
export function listRevisions({ owner, pods }: Pick<WorkloadView, "owner" | "pods">): string[] | undefined {
  const all =
    typeof owner === "object" && owner.revision ? [owner.revision] : pods.flatMap((pod) => revisionOfPod(pod) ?? []);
  return all.length > 0 ? [...new Set(all)].slice(0, MAX_REVISIONS) : undefined;
}

/** Keyed by `workloadName`. Each is read once, however often it is listed. */
export async function readWorkloads(reader: ClusterReader, refs: WantedWorkload[]): Promise<Map<string, WorkloadView>> {
  const wanted = [...groupBy(refs, workloadName).values()]
    .flatMap((same) => same.slice(0, 1))
    .map(({ apiVersion, kind, namespace, name, labels }) => ({ apiVersion, kind, namespace, name, labels }));
  const views = wanted.length > 0 ? await reader.read({ kind: "workloads", wanted }) : [];
  const unreadable: WorkloadView = { owner: "unreadable", pods: [], complete: false, ready: 0, existing: 0 };
  return new Map(wanted.map((ref, index) => [workloadName(ref), views[index] ?? unreadable]));
}

/** `restartSingletons` works with health checks off too, and then uses their default settings. */
export function drainHealthSettings(spec: UpgradeSpec): HealthSettings | undefined {
  return healthOf(spec) ?? (spec.strategy?.restartSingletons ? healthOf({ ...spec, strategy: {} }) : undefined);
}

/**
 * Whether a drain moves this pod by a rolling restart instead of evicting it. A pod with a claim is always evicted: a
 * ReadWriteOnce volume would keep the new pod from starting beside the old one.
 */
export function movesByRestart(spec: UpgradeSpec, pod: PodView, { owner }: WorkloadView): boolean {
  const settings = spec.strategy?.restartSingletons ? drainHealthSettings(spec) : undefined;
  if (!settings || isIgnored(settings, pod) || typeof owner !== "object") return false;
  return workloadOf(pod).kind === "Deployment" && owner.desired === 1 && owner.surges === true && !pod.claims?.length;
}
