import { CONTROLLER_LABEL } from "../../model/labels.ts";
import type { PodView } from "../../model/observations.ts";
import type { Drain } from "../../model/plan.ts";
import type { Condition } from "../../model/reasons.ts";
import { listOf } from "../../text/wording.ts";
import { SECOND } from "../../time/clock.ts";
import type { ClusterReader } from "../cluster-reader.ts";
import { matches } from "../selectors.ts";

const OBSTACLES = {
  DaemonSetPod: "belongs to a DaemonSet, and the Plan has drain.ignoreDaemonSets: false. Remove that setting",
  LocalData:
    "keeps data in an emptyDir, which the Plan's drain protects. Move the pod, or set drain.deleteEmptydirData: true",
  UnmanagedPod: "has no controller to start it elsewhere. Move the pod, or set drain.force: true in the Plan",
} as const;

type Obstacle = keyof typeof OBSTACLES;

export function podNames(pods: PodView[]): string {
  return listOf(pods.map(({ namespace, name }) => `${namespace}/${name}`));
}

export function isPassedOver(pod: PodView, drain: Drain, now: number): boolean {
  const seconds = drain.skipWaitForDeleteTimeout ?? 0;
  return seconds > 0 && pod.deletionAt !== undefined && now - pod.deletionAt > seconds * SECOND;
}

/** kubectl's filters, in its order. */
async function fateOf(
  reader: ClusterReader,
  pod: PodView,
  drain: Drain,
  now: number,
): Promise<"stay" | "remove" | Obstacle> {
  if (CONTROLLER_LABEL in pod.labels || !matches(drain.podSelector ?? {}, pod.labels)) return "stay";
  if (isPassedOver(pod, drain, now)) return "stay";
  const finished = pod.phase === "Succeeded" || pod.phase === "Failed";
  if (pod.controller?.kind === "DaemonSet" && !finished) {
    const { namespace } = pod;
    if (await reader.read({ kind: "exists", resource: "daemonSet", namespace, name: pod.controller.name })) {
      return drain.ignoreDaemonSets === false ? "DaemonSetPod" : "stay";
    }
    if (!drain.force) return "UnmanagedPod";
  }
  if (pod.mirror) return "stay";
  if (finished) return "remove";
  if (pod.hasEmptyDir && (drain.deleteEmptydirData ?? drain.deleteLocalData) === false) return "LocalData";
  return pod.controller || drain.force ? "remove" : "UnmanagedPod";
}

/** The pods that a drain would remove, or why it must not begin. */
export async function podsToDrain(
  reader: ClusterReader,
  node: string,
  drain: Drain,
  now: number,
): Promise<{ pods: PodView[]; obstacle?: Condition }> {
  const all = await reader.read({ kind: "pods", node });
  const fates = await Promise.all(all.map((pod) => fateOf(reader, pod, drain, now)));
  const withFate = (fate: string): PodView[] => all.filter((_pod, index) => fates[index] === fate);
  const reason = fates.find((fate) => fate !== "stay" && fate !== "remove");
  if (!reason) return { pods: withFate("remove") };
  const pods = withFate(reason);
  const subject = pods.length === 1 ? `pod ${podNames(pods)}` : `each of the pods ${podNames(pods)}`;
  // A Plan may not have both spellings.
  const option = drain.deleteLocalData === undefined ? "deleteEmptydirData" : "deleteLocalData";
  const obstacle = OBSTACLES[reason].replace("deleteEmptydirData", option);
  return {
    pods: [],
    obstacle: { reason, message: `Node ${node} cannot be drained: ${subject} ${obstacle}.` },
  };
}
