import { groupBy } from "../../data/collections.ts";
import type { Labels } from "../../model/labels.ts";
import type { PodView, WantedWorkload, WorkloadView } from "../../model/observations.ts";
import { hasFinished, revisionOfPod, type WorkloadRef, workloadName } from "../../model/workload.ts";
import type { ClusterReader } from "../cluster-reader.ts";
import { matches } from "../selectors.ts";
import type { HealthSettings } from "../strategy.ts";

// What the health checks ask of a workload and its pods.

const MAX_REVISIONS = 10;
const STARTING = ["ContainerCreating", "PodInitializing"];

/** Its pod belongs to one node, and no drain moves it. */
export function isNodeBound({ kind }: Pick<WorkloadRef, "kind">): boolean {
  return kind === "DaemonSet" || kind === "Pod";
}

export function isIgnored({ ignore }: HealthSettings, pod: { namespace: string; labels?: Labels }): boolean {
  return ignore.some(
    ({ namespace = pod.namespace, selector }) =>
      namespace === pod.namespace && (!selector || (pod.labels !== undefined && matches(selector, pod.labels))),
  );
}

export function isLive(pod: PodView): boolean {
  return pod.deletionAt === undefined && !hasFinished(pod);
}

/** The scheduler has turned it down. One that it has yet to look at is not. */
export function isUnschedulable({ node, waiting }: PodView): boolean {
  return node === "" && waiting !== undefined;
}

/** It has a node, and something there keeps it from starting, such as a crash or its image. */
export function isFailing({ node, waiting }: PodView): boolean {
  return node !== "" && waiting !== undefined && !STARTING.includes(waiting.reason);
}

/** The owner's, or else those that its pods are labelled with. */
export function revisionsIn({ owner, pods }: Pick<WorkloadView, "owner" | "pods">): string[] | undefined {
  const all =
    typeof owner === "object" && owner.revision ? [owner.revision] : pods.flatMap((pod) => revisionOfPod(pod) ?? []);
  return all.length > 0 ? [...new Set(all)].slice(0, MAX_REVISIONS) : undefined;
}

/** By `workloadName`. Each is read once, however often it is wanted. */
export async function readWorkloads(reader: ClusterReader, refs: WantedWorkload[]): Promise<Map<string, WorkloadView>> {
  const wanted = [...groupBy(refs, workloadName).values()]
    .flatMap((same) => same.slice(0, 1))
    .map(({ apiVersion, kind, namespace, name, labels }) => ({ apiVersion, kind, namespace, name, labels }));
  const views = wanted.length > 0 ? await reader.read({ kind: "workloads", wanted }) : [];
  return new Map(
    wanted.map((ref, index): [string, WorkloadView] => [
      workloadName(ref),
      views[index] ?? { owner: "unreadable", pods: [], complete: false, ready: 0, existing: 0 },
    ]),
  );
}
