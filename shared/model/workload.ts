import type { Labels } from "./labels.ts";
import type { Place, PodView } from "./observations.ts";

/** What keeps a set of pods running: a Deployment, StatefulSet or DaemonSet, or an operator's own object. */
export interface WorkloadRef extends Place {
  apiVersion: string;
  kind: string;
}

const TEMPLATE_HASH = "pod-template-hash";
const APP_LABELS = ["app.kubernetes.io/instance", "app.kubernetes.io/name", "k8s-app", "app"];

/** A static pod, and a pod with no controller, is a workload of its own, of kind `Pod`. */
export function workloadOf({ namespace, name, labels, controller, mirror }: PodView): WorkloadRef {
  if (!controller || mirror) return { apiVersion: "v1", kind: "Pod", namespace, name };
  const { apiVersion, kind, name: owner } = controller;
  // A Deployment names each ReplicaSet after itself and this hash, so no ReplicaSet has to be read.
  const suffix = `-${labels[TEMPLATE_HASH]}`;
  return kind === "ReplicaSet" && TEMPLATE_HASH in labels && owner.endsWith(suffix)
    ? { apiVersion, kind: "Deployment", namespace, name: owner.slice(0, -suffix.length) }
    : { apiVersion, kind, namespace, name: owner };
}

/** As messages name it, such as `Deployment shop/till`. It is unique in a cluster, and serves as a key. */
export function workloadName({ kind, namespace, name }: Omit<WorkloadRef, "apiVersion">): string {
  return `${kind} ${namespace}/${name}`;
}

/** A label that the other pods of its workload have too, to find them by when the workload cannot be read. */
export function sharedLabelOf(pod: PodView): Labels {
  const { name } = workloadOf(pod);
  const key =
    Object.keys(pod.labels).find((each) => pod.labels[each] === name) ?? APP_LABELS.find((each) => each in pod.labels);
  return key === undefined ? {} : { [key]: pod.labels[key] ?? "" };
}

/** By `workloadName`. */
export function podsByWorkload(pods: PodView[]): Map<string, PodView[]> {
  const groups = new Map<string, PodView[]>();
  for (const pod of pods) {
    const key = workloadName(workloadOf(pod));
    const group = groups.get(key);
    if (group) group.push(pod);
    else groups.set(key, [pod]);
  }
  return groups;
}

export function hasFinished({ phase }: Pick<PodView, "phase">): boolean {
  return phase === "Succeeded" || phase === "Failed";
}

/** A terminating pod may still show Ready, but Services have dropped it. */
export function isServing(pod: PodView): boolean {
  return pod.ready && pod.deletionAt === undefined && !hasFinished(pod);
}
