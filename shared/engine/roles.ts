import { CONTROL_PLANE_LABELS, ETCD_LABEL, SERVER_LABELS } from "../model/labels.ts";
import type { NodeView } from "../model/observations.ts";

// A node's roles, and how many servers may be down at once.

type Labelled = Pick<NodeView, "labels">;

export function isServer(node: Labelled): boolean {
  return SERVER_LABELS.some((key) => key in node.labels);
}

export function runsApiServer(node: Labelled): boolean {
  return CONTROL_PLANE_LABELS.some((key) => key in node.labels);
}

/** kubeadm gives its etcd members no label, so without any such label every control-plane node counts as one. */
export function etcdMembers<Node extends Labelled>(servers: Node[]): Node[] {
  const labelled = servers.filter((node) => ETCD_LABEL in node.labels);
  return labelled.length > 0 ? labelled : servers.filter(runsApiServer);
}

/** How many members may be down at once. One or two cannot keep a quorum anyway, and go one at a time. */
export function quorumAllows(members: number): number {
  return Math.max(1, Math.floor((members - 1) / 2));
}

/** Whether these servers may all be in progress at once: etcd keeps its quorum, and one API server stays. */
export function mayBeDownTogether(names: Set<string>, servers: NodeView[]): boolean {
  const down = (nodes: NodeView[]): number => nodes.filter((node) => names.has(node.name)).length;
  const [etcd, api] = [etcdMembers(servers), servers.filter(runsApiServer)];
  return down(etcd) <= quorumAllows(etcd.length) && down(api) <= Math.max(1, api.length - 1);
}
