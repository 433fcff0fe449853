import type { Labels } from "../model/labels.ts";
import type { NodeView, PodView, Taint } from "../model/observations.ts";
import type { NodeRequirement, NodeTerm, Toleration } from "../model/placement.ts";
import { matches } from "./selectors.ts";

// The scheduler's filters that need only a pod and a node. Free capacity and other pods are ignored, so "no" is
// certain and "yes" is not.

const CORDON: Taint = { key: "node.kubernetes.io/unschedulable", value: "", effect: "NoSchedule" };

function meets({ key, operator, values = [] }: NodeRequirement, labels: Labels): boolean {
  switch (operator) {
    case "In":
    case "NotIn":
    case "Exists":
    case "DoesNotExist":
      return matches({ matchExpressions: [{ key, operator, values }] }, labels);
    case "Gt":
      return Number(labels[key]) > Number(values[0]);
    case "Lt":
      return Number(labels[key]) < Number(values[0]);
    default:
      return true;
  }
}

function meetsTerm({ matchExpressions = [], matchFields = [] }: NodeTerm, node: NodeView): boolean {
  return (
    matchExpressions.length + matchFields.length > 0 &&
    matchExpressions.every((each) => meets(each, node.labels)) &&
    matchFields.every((each) => meets(each, { "metadata.name": node.name }))
  );
}

function tolerates({ key, value, effect }: Toleration, taint: Taint): boolean {
  return [taint.key, ""].includes(key) && [taint.effect, ""].includes(effect) && (value ?? taint.value) === taint.value;
}

/** `volumes` has the node affinity of each of the pod's volumes that has one. */
export function canRunOn(pod: PodView, node: NodeView, volumes: NodeTerm[][] = []): boolean {
  const { nodeSelector, nodeTerms, tolerations = [] } = pod.placement ?? {};
  const taints = [...(node.taints ?? []), ...(node.unschedulable ? [CORDON] : [])];
  return (
    node.ready &&
    matches({ matchLabels: nodeSelector }, node.labels) &&
    [...volumes, ...(nodeTerms ? [nodeTerms] : [])].every((terms) => terms.some((term) => meetsTerm(term, node))) &&
    taints.every((taint) => taint.effect === "PreferNoSchedule" || tolerations.some((each) => tolerates(each, taint)))
  );
}

/** Whether the pod's replacement fits some node while its own is cordoned. It may tolerate that cordon. */
export function hasSomewhereToGo(pod: PodView, nodes: NodeView[], volumes: NodeTerm[][] = []): boolean {
  return nodes.some((node) => canRunOn(pod, node.name === pod.node ? { ...node, unschedulable: true } : node, volumes));
}
