import type { Condition, Reason } from "../../model/reasons.ts";
import { count, listOf } from "../../text/wording.ts";
import { formatDuration } from "../../time/duration.ts";

// What the preflight finds. Each check decides whether its finding blocks or only warns.

// In these three, `cause` is the sentence of the read that failed.

export function readinessNotChecked(cause: string): Condition {
  return { reason: "ApiServerNotReady", message: `The API server's readiness was not checked. ${cause}` };
}

export function removedApisNotChecked(minor: number, cause: string): Condition {
  const message = `It was not checked whether APIs that v1.${minor} no longer serves are in use. ${cause}`;
  return { reason: "RemovedApiInUse", message };
}

export function forbiddenToCheck(what: "Permissions" | "Disruption budgets", cause: string): Condition {
  return { reason: "Forbidden", message: `${what} were not checked. ${cause}` };
}

// Health

export function datastoreNotReady(lines: string[]): Condition {
  const message = `The API server's /readyz finds its datastore unhealthy: ${quoteChecks(lines)}. Bring every member back to health.`;
  return { reason: "EtcdNotReady", message };
}

export function apiServerNotReady(lines: string[]): Condition {
  const message = `The API server's /readyz fails: ${quoteChecks(lines)}. Its log gives the cause.`;
  return { reason: "ApiServerNotReady", message };
}

function quoteChecks(lines: string[]): string {
  const quoted = lines.map((line) => `"${line}"`);
  return listOf(quoted, 5) || "it names no check";
}

export function workersAheadByPatch(target: string, servers: { name: string; version: string }[]): Condition {
  const names = listOf(servers.map(({ name, version }) => `${name} (${version})`));
  const message = `Workers would get ${target}, and so be ahead of their servers by a patch: ${names}. Upgrade the servers to it first.`;
  return { reason: "WaitingForServers", message };
}

export function workersNotReady(nodes: string[]): Condition {
  const message = `NotReady, and so left until the others are done: ${listOf(nodes)}. Bring each back, delete it from the cluster, or skip it.`;
  return { reason: "NodeNotReady", message };
}

export function nodePressure(pressure: string, nodes: string[]): Condition {
  const risk =
    pressure === "DiskPressure"
      ? "an upgrade may find no room for its image. Free some disk space, or skip the node."
      : `a Job may fail. To see why: kubectl describe node ${nodes[0]}`;
  return { reason: "NodePressure", message: `${pressure} is reported by ${listOf(nodes)}, where ${risk}` };
}

// What a new minor breaks

export function removedApiInUse(api: { apiVersion: string; resource: string; removedIn: string }): Condition {
  const message = `Something has called ${api.resource} of ${api.apiVersion}, which v${api.removedIn} removes. Find it in the audit log by the annotation k8s.io/removed-release, and move it to a newer API. The API server remembers the call until it restarts, so then give the Upgrade ignore: [RemovedApiInUse].`;
  return { reason: "RemovedApiInUse", message };
}

export function removedFlag(removed: { minor: number; program: string; flag: string }, nodes: string[]): Condition {
  const { minor, program, flag } = removed;
  const message = `The ${program} of v1.${minor} does not start with --${flag}, which it is given on ${listOf(nodes)}. Take it out of ${program}-arg there, and restart the service.`;
  return { reason: "RemovedFlag", message };
}

export function runtimeTooOld(minor: number, nodes: string[]): Condition {
  const message = `containerd 1.x runs on ${listOf(nodes)}, and v1.${minor} is set to drop it. Install containerd 2 there first.`;
  return { reason: "RuntimeTooOld", message };
}

export function kernelHasOnlyCgroupV1(minor: number, nodes: string[]): Condition {
  const message = `The kubelet of v1.${minor} does not start on cgroup v1, and the kernel of ${listOf(nodes)} has no other. Move to a newer system, or set failCgroupV1: false for the kubelet and give the Upgrade ignore: [CgroupV1].`;
  return { reason: "CgroupV1", message };
}

export function systemDefaultsToCgroupV1(minor: number, nodes: string[]): Condition {
  const message = `The kubelet of v1.${minor} does not start on cgroup v1, which is the default of the system on ${listOf(nodes)}. There, stat -fc %T /sys/fs/cgroup must print cgroup2fs.`;
  return { reason: "CgroupV1", message };
}

export function minorNotCovered(
  version: string,
  side: "older" | "newer",
  known: { firstMinor: number; lastMinor: number; checked: string },
): Condition {
  const remedy =
    side === "older"
      ? "Read the release notes of each older minor first"
      : "Upgrade fleetroll, or read that version's release notes first";
  const message = `This fleetroll knows the hard stops of v1.${known.firstMinor} to v1.${known.lastMinor}, as of ${known.checked}, and so cannot tell what ${version} breaks. ${remedy}.`;
  return { reason: "VersionSkew", message };
}

// Releases

interface EtcdStep {
  members: string[];
  /** The etcd that they run before `to`, in words. */
  from: string;
  to: string;
  etcdMinor: number;
  safe: string;
  harm: string;
  lone: boolean;
  remedy: string;
}

export function etcdTooOld({ members, from, to, etcdMinor, safe, harm, lone, remedy }: EtcdStep): Condition {
  const proviso = lone ? " A member that has never had peers is not at risk." : "";
  const message = `${to} brings etcd 3.${etcdMinor}, to which ${listOf(members)} would come from ${from}. From before ${safe}, ${harm}.${proviso} ${remedy}.`;
  return { reason: "EtcdTooOld", message };
}

/** One run of an upgrade image. With `fromStop`, `from` is a stop and not what the nodes run now. */
export interface BuildStep {
  image: string;
  nodes: string[];
  from: string;
  to: string;
  fromStop?: boolean;
}

function describeStep({ nodes, from, to, fromStop }: BuildStep): string {
  return `${listOf(nodes)} from ${fromStop ? "the stop " : ""}${from} to ${to}`;
}

export function buildTooOld(step: BuildStep, remedy: string): Condition {
  const message = `${step.image} would refuse to take ${describeStep(step)}, which was built in an earlier month. ${remedy}.`;
  return { reason: "BuildTooOld", message };
}

export function buildMayBeTooOld(step: BuildStep, known: { until: string; releasesUrl: string }): Condition {
  const message = `${step.image} may refuse to take ${describeStep(step)}, which seems to be of an earlier month. This fleetroll knows the releases until ${known.until}: compare the two at ${known.releasesUrl}, or name a later patch.`;
  return { reason: "BuildTooOld", message };
}

// Permissions

/** With another reason than Forbidden, the permission is for creating something that the user could create instead. */
export function permissionMissing(permission: string, purpose: string, reason: Reason = "Forbidden"): Condition {
  const remedy = `${reason === "Forbidden" ? "Grant" : "Create it, or grant"} that permission.`;
  return { reason, message: `${describePermission(permission, purpose)} ${remedy}` };
}

export function describePermission(permission: string, purpose: string): string {
  return `The credential may not ${permission}, which fleetroll needs to ${purpose}.`;
}

// Drains

const MAX_NAMED_WORKLOADS = 20;
const OUTAGES = {
  deleted: "Deleted for good, since no controller makes the pod again",
  stranded: "Down until the node is back, since no other node can run it",
  moving: "Down while its only replica moves to another node",
};
export type Outage = keyof typeof OUTAGES;

export function workloadOutage(outage: Outage, workloads: string[]): Condition {
  return { reason: "Draining", message: `${OUTAGES[outage]}: ${listOf(workloads, MAX_NAMED_WORKLOADS)}.` };
}

/** `budgets` and `pods` are lists in words. */
interface BudgetedDrain {
  node: string;
  pods: string;
  budgets: string;
  expected: number;
  needed: number;
  healthy: number;
}

export function budgetsOverlap({ node, pods, budgets }: BudgetedDrain): Condition {
  const message = `Node ${node} cannot be drained of ${pods}: Kubernetes evicts no pod that more than one disruption budget covers, as ${budgets} do. Change them so that only one does.`;
  return { reason: "DisruptionBudget", message };
}

export function budgetNeverAllows({ node, pods, budgets, needed, expected }: BudgetedDrain): Condition {
  const message = `Node ${node} cannot be drained of ${pods}: the disruption budget ${budgets} needs ${count(needed, "healthy pod")} of ${expected}, and so can never allow an eviction. Add a replica, or loosen the budget.`;
  return { reason: "DisruptionBudget", message };
}

export function budgetExhausted({ node, pods, budgets, healthy, expected }: BudgetedDrain): Condition {
  const message = `The disruption budget ${budgets} allows no eviction now, with ${healthy} of its ${expected} pods healthy, so the drain of node ${node} may wait for ${pods}. Fix the pods that are not.`;
  return { reason: "DisruptionBudget", message };
}

export function budgetTimedOut(timeoutMs: number, cause: Condition): Condition {
  const message = `A budget has held the drain back for its timeout of ${formatDuration(timeoutMs)}. ${cause.message}`;
  return { reason: "DrainTimeout", message };
}

export function budgetsKeptByOperator(budgets: string[]): Condition {
  const message = `An operator seems to keep ${count(budgets.length, "disruption budget")} under which no pod can be evicted now: ${listOf(budgets)}. The drain waits for it to make way once the node is cordoned.`;
  return { reason: "DisruptionBudget", message };
}

export function webhookAtRisk(
  { node, webhook, pod, configuration }: Record<"node" | "webhook" | "pod" | "configuration", string>,
  harm: { nodeCannotBe: string } | "own-successor" | "other-pods",
): Condition {
  const effect =
    harm === "own-successor"
      ? ". The webhook has to admit that pod's own successor, and may be gone by then."
      : harm === "other-pods"
        ? ". Until the node is back, the evicted pods that it sees cannot be replaced."
        : `, which has nowhere else to run. The node could then not be ${harm.nodeCannotBe}.`;
  const message = `The drain of node ${node} would take the last pod of the fail-closed admission webhook ${webhook}, ${pod}${effect} Run a replica on another node, or set failurePolicy: Ignore with: kubectl edit ${configuration}`;
  return { reason: "WebhookAtRisk", message };
}
