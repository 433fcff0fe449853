import { CONTROLLER_LABEL, CONTROLLER_NAME, NODE_LABEL, nodeLabelValue } from "../model/labels.ts";
import type { NodeView, RivalPod } from "../model/observations.ts";
import { hasFinished } from "../model/workload.ts";
import { look, type Observing, together, unlessForbidden } from "./cluster-reader.ts";
import { isServer } from "./roles.ts";

// What other tools leave on a node that they are taking down. A cordon alone says nothing: people keep those for years.

/** A node that another tool is at work on. */
export interface Busy {
  node: string;
  /** A clause that names the tool, the node and the mark. */
  cause: string;
}

/** `DeletionCandidateOfClusterAutoscaler` and kured's own taint only say that a node's turn may come. */
const TAINTS = new Map([
  ["ToBeDeletedByClusterAutoscaler", "cluster-autoscaler"],
  ["karpenter.sh/disrupted", "Karpenter"],
  ["karpenter.sh/disruption", "Karpenter"],
  ["karpenter.sh/rebooting", "Karpenter"],
]);

function causeOn({ name, taints = [], kuredMark }: NodeView, pods: RivalPod[]): string | undefined {
  const taint = taints.find(({ key }) => TAINTS.has(key));
  if (taint) return `${TAINTS.get(taint.key)} is at work on node ${name}, which has its taint ${taint.key}`;
  if (kuredMark) return `kured is at work on node ${name}, which has its ${kuredMark} mark`;
  const pod = pods.find(({ node }) => node === nodeLabelValue(name));
  return pod && `system-upgrade-controller is at work on node ${name}, with its pod ${pod.namespace}/${pod.name}`;
}

/** For an agent that cannot look for them everywhere. */
function* rivalPodsOn(nodes: NodeView[]): Observing<RivalPod[]> {
  const likely = nodes.filter((node) => node.cordonedByOther || isServer(node));
  const pods = yield* together(likely.map(({ name }) => look({ kind: "pods", node: name })));
  return pods.flat().flatMap((pod) => {
    const { [CONTROLLER_LABEL]: controller = CONTROLLER_NAME, [NODE_LABEL]: node } = pod.labels;
    return controller !== CONTROLLER_NAME && node && !hasFinished(pod) ? { ...pod, node } : [];
  });
}

function* rivalPods(nodes: NodeView[]): Observing<RivalPod[]> {
  const found = yield* unlessForbidden<RivalPod[] | undefined>(look({ kind: "rivalPods" }), () => undefined);
  return found ?? (yield* unlessForbidden(rivalPodsOn(nodes), () => []));
}

function busyBy(nodes: NodeView[], pods: RivalPod[]): Busy[] {
  return nodes.flatMap((node) => {
    const cause = causeOn(node, pods);
    return cause === undefined ? [] : { node: node.name, cause };
  });
}

/** One request, however many nodes there are. */
export function* busyAmong(nodes: NodeView[]): Observing<Busy[]> {
  return busyBy(nodes, nodes.length > 0 ? yield* rivalPods(nodes) : []);
}

/** Costs no request unless somebody has cordoned the node. Planning finds a Job that runs without a cordon. */
export function* busyWorker(node: NodeView): Observing<Busy | undefined> {
  return busyBy([node], node.cordonedByOther ? yield* rivalPods([node]) : [])[0];
}

export function waitingFor({ cause }: Busy): string {
  return `${cause}. It is upgraded once that has ended. If the mark was left behind, remove it, or skip the node.`;
}
