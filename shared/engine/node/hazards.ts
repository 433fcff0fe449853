import type { NodeView } from "../../model/observations.ts";
import type { Condition } from "../../model/reasons.ts";
import { isControlPlanePart, type Part } from "../../model/recipe.ts";
import type { Run } from "../../model/records/node-task.ts";
import { compareToTarget, parseVersion } from "../../model/version.ts";
import { MINUTE } from "../../time/clock.ts";
import type { ClusterReader } from "../cluster-reader.ts";
import type { Hazard, NamedVersion } from "../conditions/node.ts";
import * as conditions from "../conditions/node.ts";
import { findDownComponents, readComponents, runningApiServerVersion } from "../control-plane.ts";
import { checkRecentNodes, findUnstableNode } from "../health/cluster-health.ts";
import { findBusyNodes, findBusyWorker } from "../other-tools.ts";
import { isServer, mayBeDownTogether, runsApiServer } from "../roles.ts";
import { type NodeContext, nextPoll, progressOf } from "./context.ts";
import { backToPending, blocked, checkGate, type StepResult } from "./results.ts";

// Whether taking a node down now would harm its cluster: etcd's quorum, version skew, other tools, and earlier damage.
// It is checked before a node starts, and again before its cordon and its upgrade Job, which may come much later.

/** Kubernetes supports a kubelet this many minors behind its API server. */
export const KUBELET_LAG = 3;
const MAX_INTERRUPTIONS = 5;
const POSTPONE_MS = 30 * MINUTE;

export interface VersionChange {
  version: string;
  part?: Part;
}

/** A rollback has none: its planning allows only what keeps the skew within bounds. */
export function toVersionChange(
  { kubernetes, part, rollback }: Pick<Run, "kubernetes" | "part" | "rollback">,
  version: string,
): VersionChange | undefined {
  return !rollback && (kubernetes || isControlPlanePart(part)) ? { version, part } : undefined;
}

export function movesApiServer(node: NodeView, { part }: VersionChange): boolean {
  return part !== "kubelet" && runsApiServer(node);
}

export function minorsBehind(version: string, target: string): number {
  const [actual, wanted] = [parseVersion(version), parseVersion(target)];
  return actual && wanted ? (wanted.major - actual.major) * 1000 + wanted.minor - actual.minor : 0;
}

/** The first reason not to take this node down. Of several servers that are down, one not `restarting` comes first. */
export async function findHazard(
  reader: ClusterReader,
  node: NodeView,
  change: VersionChange | undefined,
  restarting: string[] = [],
): Promise<Hazard | undefined> {
  const server = isServer(node);
  if (!node.ready) return conditions.nodeNotReady(node.name, server);
  const busy = server ? undefined : await findBusyWorker(reader, node);
  if (busy) return { ...conditions.otherToolBusy(busy), node: node.name };
  if (!server && !change) return undefined;
  const servers = await reader.read({ kind: "nodes", which: "servers", fresh: server });
  const [down, otherTool, skew] = await Promise.all([
    server ? findServersDown(reader, node, servers) : [],
    server ? findBusyServer(reader, node, servers) : undefined,
    change && findSkew(reader, node, change, servers),
  ]);
  const ofServers = down.find((hazard) => !restarting.includes(hazard.node)) ?? down[0] ?? otherTool;
  return ofServers ?? (skew && { ...skew, node: node.name });
}

/** The node's own components do not count, since its upgrade may be what fixes them. */
export async function findServersDown(reader: ClusterReader, node: NodeView, servers: NodeView[]): Promise<Hazard[]> {
  const others = new Set(servers.map(({ name }) => name).filter((name) => name !== node.name));
  const components = findDownComponents(await readComponents(reader, servers)).filter((each) => others.has(each.node));
  const notReady = servers.filter(({ ready }) => !ready).map(({ name }) => conditions.nodeNotReady(name, true));
  return [...notReady, ...components.map(conditions.componentDown)];
}

/** A server that another tool is working on may go down at any moment, so it counts against the quorum. */
export async function findBusyServer(
  reader: ClusterReader,
  node: NodeView,
  servers: NodeView[],
): Promise<Hazard | undefined> {
  const busy = await findBusyNodes(reader, servers);
  const own = busy.find((each) => each.node === node.name);
  if (own) return { ...conditions.otherToolBusy(own), node: node.name };
  const [first] = busy;
  if (!first || mayBeDownTogether(new Set([node.name, ...busy.map((each) => each.node)]), servers)) return undefined;
  return { ...conditions.otherToolBusy(first, node.name), node: first.node };
}

/** The quorum allowed these servers when they started, but another may have been deleted or become busy since. */
export async function exceedsQuorum({ reader, node, active }: NodeContext): Promise<boolean> {
  const names = new Set([node.name, ...active.map((task) => task.node)]);
  if (!isServer(node) || names.size === 1) return false;
  const servers = await reader.read({ kind: "nodes", which: "servers", fresh: true });
  for (const busy of await findBusyNodes(reader, servers)) names.add(busy.node);
  return !mayBeDownTogether(names, servers);
}

export async function readApiServers(reader: ClusterReader, servers: NodeView[]): Promise<NamedVersion[]> {
  const visible = servers.filter(runsApiServer);
  // A server that runs no kubelet has no Node.
  if (visible.length === 0)
    return [{ name: "the API server", version: (await reader.read({ kind: "identity" })).version }];
  const components = await readComponents(reader, visible);
  return visible.map((node) => ({ name: node.name, version: runningApiServerVersion(node, components) }));
}

async function findSkew(
  reader: ClusterReader,
  node: NodeView,
  change: VersionChange,
  servers: NodeView[],
): Promise<Condition | undefined> {
  const { version: target, part } = change;
  const apiServers = await readApiServers(reader, servers);
  const kubelet = isControlPlanePart(part) ? [] : [{ name: node.name, version: node.kubeletVersion }];
  const leads = isServer(node) && part !== "kubelet";
  const tooOld = [...kubelet, ...(leads ? apiServers : [])].find(({ version }) => minorsBehind(version, target) > 1);
  if (tooOld) return conditions.wouldSkipMinor(tooOld, target);
  if (!leads) {
    const lagging = apiServers.filter(({ version }) => minorsBehind(version, target) > 0);
    return lagging.length > 0 ? conditions.waitingForServers(lagging, target) : undefined;
  }
  // Planning assumes that every node follows, but a NotReady node misses each hop of an upgrade over several minors.
  const down = movesApiServer(node, change) ? await reader.read({ kind: "nodes", which: "not-ready" }) : [];
  const stranded = down.find(({ kubeletVersion }) => minorsBehind(kubeletVersion, target) > KUBELET_LAG);
  if (stranded) return conditions.wouldStrandKubelet(stranded, target, KUBELET_LAG);
  if (!isControlPlanePart(part)) return undefined;

  const own = apiServers.find(({ name }) => name === node.name);
  if (own && compareToTarget(own.version, target) === "newer") return conditions.apiServerAlreadyNewer(own);
  // `kubeadm upgrade node` installs whichever version was last applied.
  const applied = part === "apply" || apiServers.some(({ version }) => compareToTarget(version, target) === "same");
  return applied ? undefined : conditions.waitingForApply(node.name, target);
}

/** Before a cordon or the first upgrade Job. Undefined means go ahead. */
export async function checkCanDisrupt(context: NodeContext): Promise<StepResult | undefined> {
  const { task, node } = context;
  const gated = checkGate(context);
  if (gated) return gated;
  if (task.run.kubernetes && progressOf(task, node) !== "older")
    return backToPending(task, conditions.upgradedElsewhere(node));
  const [danger, unhealthy] = await Promise.all([
    findDanger(context),
    // A pod on an earlier node may take a while to crash.
    task.run.step === "upgrade" ? checkRecentNodes(context, "node-bound") : undefined,
  ]);
  const cause = danger.cause ?? unhealthy?.condition;
  if (cause) return interrupt(context, cause);
  if (danger.restarting === undefined) return undefined;
  return blocked(task, conditions.waitingForRestart(node.name, danger.restarting), { requeueAt: nextPoll(context) });
}

/** During a drain, or a wait for the upgrade pod: what was safe at the start may no longer be. */
export async function checkCanContinue(context: NodeContext): Promise<StepResult | undefined> {
  const { cause } = await findDanger(context);
  return cause && interrupt(context, cause);
}

/** A `cause` stops the node. A server that is `restarting` for its own upgrade is worth waiting for instead. */
async function findDanger(context: NodeContext): Promise<{ cause?: Condition; restarting?: string }> {
  const { reader, task, node, active } = context;
  const restarting = active.filter(({ run }) => run.touched).map((other) => other.node);
  const [unstable, hazard] = await Promise.all([
    findUnstableNode(context),
    findHazard(reader, node, toVersionChange(task.run, task.version), restarting),
  ]);
  if (unstable) return { cause: unstable };
  if (await exceedsQuorum(context)) return { cause: conditions.quorumShrank() };
  return hazard && restarting.includes(hazard.node) ? { restarting: hazard.node } : { cause: hazard };
}

/** Counts interruptions, so that a flapping node does not get this one drained again each time it is briefly Ready. */
function interrupt({ task, now }: NodeContext, cause: Condition): StepResult {
  if (cause.reason !== "NodeNotReady") return backToPending(task, cause);
  const interruptions = (task.interruptions ?? 0) + 1;
  if (interruptions < MAX_INTERRUPTIONS) return backToPending({ ...task, interruptions }, cause);
  const flapping = conditions.interruptedTooOften(task, interruptions, POSTPONE_MS, cause);
  const postponed = { ...flapping, until: now + POSTPONE_MS };
  return backToPending({ ...task, interruptions: undefined, postponed }, flapping);
}
