import { CONTROLLER_LABEL, CONTROLLER_NAME, NODE_LABEL, nodeLabelValue } from "../model/labels.ts";
import type { NodeView, RivalPod } from "../model/observations.ts";
import { hasFinished } from "../model/workload.ts";
import { type ClusterReader, unlessForbidden } from "./cluster-reader.ts";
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
async function rivalPodsOn(reader: ClusterReader, nodes: NodeView[]): Promise<RivalPod[]> {
  const likely = nodes.filter((node) => node.cordonedByOther || isServer(node));
  const pods = await Promise.all(likely.map(({ name }) => reader.read({ kind: "pods", node: name })));
  return pods.flat().flatMap((pod) => {
    const { [CONTROLLER_LABEL]: controller = CONTROLLER_NAME, [NODE_LABEL]: node } = pod.labels;
    return controller !== CONTROLLER_NAME && node && !hasFinished(pod) ? { ...pod, node } : [];
  });
}

async function rivalPods(reader: ClusterReader, nodes: NodeView[]): Promise<RivalPod[]> {
  const found = await unlessForbidden<RivalPod[] | undefined>(reader.read({ kind: "rivalPods" }), () => undefined);
  return found ?? (await unlessForbidden(rivalPodsOn(reader, nodes), () => []));
}

function busyBy(nodes: NodeView[], pods: RivalPod[]): Busy[] {
  return nodes.flatMap((node) => {
    const cause = causeOn(node, pods);
    return cause === undefined ? [] : { node: node.name, cause };
  });
}

/** One request, however many nodes there are. */
export async function busyAmong(reader: ClusterReader, nodes: NodeView[]): Promise<Busy[]> {
  return busyBy(nodes, nodes.length > 0 ? await rivalPods(reader, nodes) : []);
}

/** Costs no request unless somebody has cordoned the node. Planning finds a Job that runs without a cordon. */
export async function busyWorker(reader: ClusterReader, node: NodeView): Promise<Busy | undefined> {
  return busyBy([node], node.cordonedByOther ? await rivalPods(reader, [node]) : [])[0];
}

export function waitingFor({ cause }: Busy): string {
  return `${cause}. It is upgraded once that has ended. If the mark was left behind, remove it, or skip the node.`;
}
