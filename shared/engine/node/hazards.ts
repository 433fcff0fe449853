import type { ComponentView, NodeView } from "../../model/observations.ts";
import type { Condition } from "../../model/reasons.ts";
import { isControlPlanePart, type Part } from "../../model/recipe.ts";
import type { ActiveTask, Run } from "../../model/records/node-task.ts";
import { minorName, parseVersion, standing } from "../../model/version.ts";
import { listOf } from "../../text/wording.ts";
import type { ClusterReader } from "../cluster-reader.ts";
import { ailing, componentsOf, runningApiServerVersion } from "../control-plane.ts";
import { busyAmong, busyWorker, waitingFor } from "../other-tools.ts";
import { isServer, mayBeDownTogether, runsApiServer } from "../roles.ts";

/** Kubernetes supports a kubelet this many minors behind its API server. */
export const KUBELET_LAG = 3;

export interface Hazard extends Condition {
  /** The node at fault, which may be another one. */
  node: string;
}

export interface Versioned {
  name: string;
  version: string;
}

/** A change of a node's Kubernetes. */
export interface Change {
  version: string;
  part?: Part;
}

export function changeOf({ kubernetes, part }: Pick<Run, "kubernetes" | "part">, version: string): Change | undefined {
  return kubernetes || isControlPlanePart(part) ? { version, part } : undefined;
}

export function movesApiServer(node: NodeView, { part }: Change): boolean {
  return part !== "kubelet" && runsApiServer(node);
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

function componentDown({ node, name, pod }: ComponentView): Hazard {
  const message = `The ${name} of server ${node} is not ready, and no other server is upgraded while it is down. To see why: kubectl describe pod -n kube-system ${pod}`;
  return { reason: "NodeNotReady", message, node };
}

export function waitingForServers(lagging: Versioned[], target: string): string {
  const wanted = parseVersion(target);
  const names = listOf(lagging.map(({ name, version }) => `${name} (${version})`));
  return `A worker may not run ${wanted ? minorName(wanted) : target} before every API server does, which is not so for ${names}. Upgrade the servers first.`;
}

export async function apiServersAmong(reader: ClusterReader, servers: NodeView[]): Promise<Versioned[]> {
  const visible = servers.filter(runsApiServer);
  // A server that runs no kubelet has no Node.
  if (visible.length === 0)
    return [{ name: "the API server", version: (await reader.read({ kind: "identity" })).version }];
  const components = await componentsOf(reader, visible);
  return visible.map((node) => ({ name: node.name, version: runningApiServerVersion(node, components) }));
}

/** A node's own components may be what its upgrade is to mend. */
export async function serversDown(reader: ClusterReader, node: NodeView, servers: NodeView[]): Promise<Hazard[]> {
  const present = ({ node: name }: ComponentView): boolean => servers.some((server) => server.name === name);
  const others = ailing(await componentsOf(reader, servers)).filter((each) => each.node !== node.name && present(each));
  return [...servers.filter(({ ready }) => !ready).map(notReady), ...others.map(componentDown)];
}

/** A server that another tool is at work on may go down at any moment, so it counts as one in progress. */
export async function otherToolOnServers(
  reader: ClusterReader,
  node: NodeView,
  servers: NodeView[],
): Promise<Hazard | undefined> {
  const busy = await busyAmong(reader, servers);
  const own = busy.find((each) => each.node === node.name);
  if (own) return { reason: "RivalController", message: waitingFor(own), node: node.name };
  const [first] = busy;
  if (!first || mayBeDownTogether(new Set([node.name, ...busy.map((each) => each.node)]), servers)) return undefined;
  const message = `${first.cause}. The cluster cannot do without server ${node.name} as well, so that waits until this has ended. If the mark was left behind, remove it.`;
  return { reason: "RivalController", message, node: first.node };
}

/** Servers were counted against the quorum when they started, but another may have left, or been taken on, since. */
export async function tooManyAtOnce(reader: ClusterReader, node: NodeView, active: ActiveTask[]): Promise<boolean> {
  const names = new Set([node.name, ...active.map((task) => task.node)]);
  if (!isServer(node) || names.size === 1) return false;
  const servers = await reader.read({ kind: "nodes", which: "servers", fresh: true });
  for (const busy of await busyAmong(reader, servers)) names.add(busy.node);
  return !mayBeDownTogether(names, servers);
}

function beforeControlPlane(node: NodeView, { version, part }: Change, apiServers: Versioned[]): Condition | undefined {
  const own = apiServers.find(({ name }) => name === node.name);
  if (own && standing(own.version, version) === "newer") {
    return { reason: "AlreadyNewer", message: `The API server of ${node.name} has come to run ${own.version}.` };
  }
  // `kubeadm upgrade node` installs whichever version was last applied.
  if (part === "apply" || apiServers.some((each) => standing(each.version, version) === "same")) return undefined;
  const message = `No API server runs ${version}, so kubeadm upgrade apply has yet to take effect, and ${node.name} cannot follow it. Look at the kube-apiserver pods in kube-system.`;
  return { reason: "WaitingForServers", message };
}

async function skewHazard(
  reader: ClusterReader,
  node: NodeView,
  change: Change | undefined,
  servers: NodeView[],
): Promise<Condition | undefined> {
  if (!change) return undefined;
  const { version: target, part } = change;
  const apiServers = await apiServersAmong(reader, servers);
  const kubelet = isControlPlanePart(part) ? [] : [{ name: node.name, version: node.kubeletVersion }];
  const leads = isServer(node) && part !== "kubelet";
  const tooOld = [...kubelet, ...(leads ? apiServers : [])].find(({ version }) => minorsBehind(version, target) > 1);
  if (tooOld) {
    const message = `${tooOld.name} runs ${tooOld.version}, more than one minor behind ${target}. Upgrade it one minor at a time first.`;
    return { reason: "VersionSkew", message };
  }
  if (!leads) {
    const lagging = apiServers.filter(({ version }) => minorsBehind(version, target) > 0);
    return lagging.length > 0
      ? { reason: "WaitingForServers", message: waitingForServers(lagging, target) }
      : undefined;
  }
  // Planning counts on every node to follow, but one that is down is passed over at each stop of a walk.
  const down = movesApiServer(node, change) ? await reader.read({ kind: "nodes", which: "not-ready" }) : [];
  const left = down.find(({ kubeletVersion }) => minorsBehind(kubeletVersion, target) > KUBELET_LAG);
  if (left) {
    const message = `${target} would leave node ${left.name} (${left.kubeletVersion}), which is NotReady, more than ${KUBELET_LAG} minors behind. Bring it back, or delete it from the cluster.`;
    return { reason: "VersionSkew", message };
  }
  return isControlPlanePart(part) ? beforeControlPlane(node, change, apiServers) : undefined;
}

async function serverHazard(
  reader: ClusterReader,
  node: NodeView,
  servers: NodeView[],
  restarting: string[],
): Promise<Hazard | undefined> {
  if (!isServer(node)) return undefined;
  const [down, otherTool] = await Promise.all([
    serversDown(reader, node, servers),
    otherToolOnServers(reader, node, servers),
  ]);
  return down.find((hazard) => !restarting.includes(hazard.node)) ?? down[0] ?? otherTool;
}

/**
 * Why it would harm the cluster to disturb this node now.
 * Asked before a node starts, and again before its cordon and before its Job, since those may come much later.
 * Of several servers that are down, one that is not `restarting` is named first.
 */
export async function hazardOf(
  reader: ClusterReader,
  node: NodeView,
  change: Change | undefined,
  restarting: string[] = [],
): Promise<Hazard | undefined> {
  const server = isServer(node);
  if (!node.ready) return notReady(node);
  const busy = server ? undefined : await busyWorker(reader, node);
  if (busy) return { reason: "RivalController", message: waitingFor(busy), node: node.name };
  if (!server && !change) return undefined;
  const servers = await reader.read({ kind: "nodes", which: "servers", fresh: server });
  const [ofServers, skew] = await Promise.all([
    serverHazard(reader, node, servers, restarting),
    skewHazard(reader, node, change, servers),
  ]);
  return ofServers ?? (skew && { ...skew, node: node.name });
}
