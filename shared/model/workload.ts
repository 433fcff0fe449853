import { groupBy } from "../data/collections.ts";
import type { Labels } from "./labels.ts";
import type { NamespacedName, PodView, WorkloadView } from "./observations.ts";

/** What keeps a set of pods running: a Deployment, StatefulSet or DaemonSet, or an operator's own object. */
export interface WorkloadRef extends NamespacedName {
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

/** A label that its workload's other pods share, used to find them when the workload itself cannot be read. */
export function sharedLabelOf(pod: PodView): Labels {
  const { name } = workloadOf(pod);
  const key =
    Object.keys(pod.labels).find((each) => pod.labels[each] === name) ?? APP_LABELS.find((each) => each in pod.labels);
  return key === undefined ? {} : { [key]: pod.labels[key] ?? "" };
}

/** By `workloadName`. */
export function podsByWorkload(pods: PodView[]): Map<string, PodView[]> {
  return groupBy(pods, (pod) => workloadName(workloadOf(pod)));
}

/** Its pod belongs to one node, and no drain moves it. */
export function isNodeBound({ kind }: Pick<WorkloadRef, "kind">): boolean {
  return kind === "DaemonSet" || kind === "Pod";
}

export function hasFinished({ phase }: Pick<PodView, "phase">): boolean {
  return phase === "Succeeded" || phase === "Failed";
}

/** A terminating pod may still show Ready, but Services have dropped it. */
export function isServing(pod: PodView): boolean {
  return pod.ready && pod.deletionAt === undefined && !hasFinished(pod);
}

/** With more replicas than this, a workload's own status is read instead of its pods. */
const MAX_LISTED_REPLICAS = 30;
/** On a Deployment's pod template. Its value is the run that asked for the restart. */
export const RESTART_ANNOTATION = "fleetroll/restarted-by";

export function revisionOfPod({ labels }: PodView): string | undefined {
  return labels[TEMPLATE_HASH] ?? labels["controller-revision-hash"];
}

/** A DaemonSet's pods are judged node by node, and a large workload's status has its counts. */
export function needsPods({ kind }: WorkloadRef, owner: WorkloadView["owner"]): boolean {
  if (kind === "DaemonSet" || owner === "deleted") return false;
  return owner === "unreadable" || owner.ready === undefined || (owner.desired ?? 0) <= MAX_LISTED_REPLICAS;
}

/** `candidates` may include other workloads' pods. Where `needsPods` is false, the Pending ones are enough. */
export function workloadView(ref: WorkloadRef, owner: WorkloadView["owner"], candidates: PodView[]): WorkloadView {
  const name = workloadName(ref);
  const own = ref.kind === "DaemonSet" ? [] : candidates.filter((pod) => workloadName(workloadOf(pod)) === name);
  const counted = typeof owner === "object" && !needsPods(ref, owner);
  const shown = counted ? own.filter(({ phase }) => phase === "Pending") : own;
  const rank = (pod: PodView): number => (hasFinished(pod) ? 2 : Number(isServing(pod)));
  const pods = shown.toSorted((a, b) => rank(a) - rank(b)).slice(0, 2 * MAX_LISTED_REPLICAS);
  const unfinished = own.filter((pod) => !hasFinished(pod));
  return {
    owner,
    pods,
    complete: !counted && unfinished.length <= pods.length,
    ready: counted ? (owner.ready ?? 0) : own.filter(isServing).length,
    existing: counted ? (owner.desired ?? 0) : unfinished.length,
  };
}
