import type { NodeView } from "../../model/observations.ts";
import type { Why } from "../../model/reasons.ts";
import { minorName, parseVersion } from "../../model/version.ts";
import { listOf } from "../../model/wording.ts";
import { look, type Observing } from "../observing.ts";
import { isServer, runsApiServer } from "../roles.ts";

export interface Hazard extends Why {
  /** The node at fault, which may be another one. */
  node: string;
}

export function minorsBehind(version: string, target: string): number {
  const [actual, wanted] = [parseVersion(version), parseVersion(target)];
  return actual && wanted ? (wanted.major - actual.major) * 1000 + wanted.minor - actual.minor : 0;
}

export function notReady(node: NodeView): Hazard {
  const message = isServer(node)
    ? `Server ${node.name} is NotReady, and no server is upgraded while one is down. Bring it back, or delete it from the cluster.`
    : `Node ${node.name} is NotReady. It is upgraded once it is Ready; if it is gone for good, delete it from the cluster or skip it.`;
  return { reason: "NodeNotReady", message, node: node.name };
}

export function waitingForServers(lagging: { name: string; kubeletVersion: string }[], target: string): string {
  const wanted = parseVersion(target);
  const names = listOf(lagging.map(({ name, kubeletVersion }) => `${name} (${kubeletVersion})`));
  return `A worker may not run ${wanted ? minorName(wanted) : target} before every API server does, which is not so for ${names}. Upgrade the servers first.`;
}

function* apiServersAmong(servers: NodeView[]): Observing<Pick<NodeView, "name" | "kubeletVersion">[]> {
  const visible = servers.filter(runsApiServer);
  if (visible.length > 0) return visible;
  // A server that runs no kubelet has no Node.
  return [{ name: "the API server", kubeletVersion: (yield* look({ kind: "identity" })).version }];
}

/**
 * Why it would harm the cluster to disturb this node now. `target` is the Kubernetes version, if that is what changes.
 * Asked before a node starts, and again before its cordon and before its Job, since those may come much later.
 * Of several servers that are down, one that is not `restarting` is named first.
 */
export function* hazardOf(
  node: NodeView,
  target: string | undefined,
  restarting: string[] = [],
): Observing<Hazard | undefined> {
  const server = isServer(node);
  if (!node.ready) return notReady(node);
  if (!server && target === undefined) return undefined;
  const servers = yield* look({ kind: "nodes", which: "servers", fresh: server });
  const allDown = servers.filter(({ ready }) => !ready);
  const down = allDown.find(({ name }) => !restarting.includes(name)) ?? allDown[0];
  if (server && down) return notReady(down);
  if (target === undefined) return undefined;

  const apiServers = yield* apiServersAmong(servers);
  const tooOld = [node, ...(server ? apiServers : [])].find((each) => minorsBehind(each.kubeletVersion, target) > 1);
  if (tooOld) {
    const message = `${tooOld.name} runs ${tooOld.kubeletVersion}, more than one minor behind ${target}. Upgrade it one minor at a time first.`;
    return { reason: "VersionSkew", message, node: node.name };
  }
  const lagging = server ? [] : apiServers.filter((each) => minorsBehind(each.kubeletVersion, target) > 0);
  if (lagging.length === 0) return undefined;
  return { reason: "WaitingForServers", message: waitingForServers(lagging, target), node: node.name };
}
