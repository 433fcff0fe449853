import { CONTROLLER_LABEL, CONTROLLER_NAME, NODE_LABEL, nodeLabelValue } from "../model/labels.ts";
import type { NodeView, RivalPod } from "../model/observations.ts";
import { hasFinished } from "../model/workload.ts";
import { type ClusterReader, unlessForbidden } from "./cluster-reader.ts";
import type { BusyNode } from "./conditions/node.ts";
import { isServer } from "./roles.ts";

// Finds nodes that another tool is taking down. A cordon alone says nothing: people keep those for years.

/** `DeletionCandidateOfClusterAutoscaler` and kured's own taint only say that a node may be taken down later. */
const TAINTS = new Map([
  ["ToBeDeletedByClusterAutoscaler", "cluster-autoscaler"],
  ["karpenter.sh/disrupted", "Karpenter"],
  ["karpenter.sh/disruption", "Karpenter"],
  ["karpenter.sh/rebooting", "Karpenter"],
]);

/** One request, however many nodes there are. */
export async function findBusyNodes(reader: ClusterReader, nodes: NodeView[]): Promise<BusyNode[]> {
  const pods = nodes.length > 0 ? await readRivalPods(reader, nodes) : [];
  return nodes.flatMap((node) => findTool(node, pods) ?? []);
}

/** Costs no request unless somebody has cordoned the node. A Job that runs without a cordon is found by planning. */
export async function findBusyWorker(reader: ClusterReader, node: NodeView): Promise<BusyNode | undefined> {
  return findTool(node, node.cordonedByOther ? await readRivalPods(reader, [node]) : []);
}

function findTool({ name: node, taints = [], kuredMark }: NodeView, pods: RivalPod[]): BusyNode | undefined {
  for (const { key } of taints) {
    const tool = TAINTS.get(key);
    if (tool) return { node, tool, mark: `taint ${key}` };
  }
  if (kuredMark) return { node, tool: "kured", mark: `${kuredMark} mark` };
  const pod = pods.find((each) => each.node === nodeLabelValue(node));
  return pod && { node, tool: "system-upgrade-controller", mark: `pod ${pod.namespace}/${pod.name}` };
}

/** The unfinished pods of system-upgrade-controller's Jobs. */
async function readRivalPods(reader: ClusterReader, nodes: NodeView[]): Promise<RivalPod[]> {
  const found = await unlessForbidden<RivalPod[] | undefined>(reader.read({ kind: "rivalPods" }), () => undefined);
  if (found) return found;
  // An agent may not be allowed that read, so look on the likely nodes instead.
  const likely = nodes.filter((node) => node.cordonedByOther || isServer(node));
  const reads = Promise.all(likely.map(({ name }) => reader.read({ kind: "pods", node: name })));
  return (await unlessForbidden(reads, () => [])).flat().flatMap((pod) => {
    const { [CONTROLLER_LABEL]: controller = CONTROLLER_NAME, [NODE_LABEL]: node } = pod.labels;
    return controller !== CONTROLLER_NAME && node && !hasFinished(pod) ? { ...pod, node } : [];
  });
}
