import { cordonIsOurs, type FailureMark } from "../../model/marks.ts";
import type { ComponentView, NamespacedName, NodeView, PodView, Refusal } from "../../model/observations.ts";
import { OS_PLANS } from "../../model/os.ts";
import type { Drain } from "../../model/plan.ts";
import type { Condition } from "../../model/reasons.ts";
import { isPull } from "../../model/recipe.ts";
import type { ActiveTask, NodeTask, Step, StoredRefusal } from "../../model/records/node-task.ts";
import { minorName, parseVersion } from "../../model/version.ts";
import { count, excerpt, listOf, targetOf } from "../../text/wording.ts";
import { durationMs, formatDuration } from "../../time/duration.ts";

// What fleetroll says about a node as it goes through its steps. Its Jobs are in job.ts, its workloads in health.ts.

type NodeRef = Pick<NodeTask, "upgrade" | "cluster" | "node">;

/** A condition that names the node at fault, which may not be the one being upgraded. */
export interface Hazard extends Condition {
  node: string;
}

export interface NamedVersion {
  name: string;
  version: string;
}

/** A node that another tool is taking down, and the mark that shows it. */
export interface BusyNode {
  node: string;
  tool: string;
  mark: string;
}

export function fullName({ namespace, name }: NamespacedName): string {
  return `${namespace}/${name}`;
}

export function podNames(pods: NamespacedName[]): string {
  return listOf(pods.map(fullName));
}

export function cannot({ subject, message }: StoredRefusal): string {
  return `Cannot ${subject}: ${excerpt(message)}.`;
}

export function stepStarted(node: string, step: Step): Condition {
  return { reason: "InProgress", message: `Node ${node} is starting its ${step} step.` };
}

// Hazards

export function nodeNotReady(node: string, isServer: boolean): Hazard {
  const message = isServer
    ? `Server ${node} is NotReady, and no server is upgraded while one is down. Bring it back, or delete it from the cluster.`
    : `Node ${node} is NotReady. It is upgraded once it is Ready; if it is gone for good, delete it from the cluster or skip it.`;
  return { reason: "NodeNotReady", message, node };
}

export function componentDown({ node, name, pod }: ComponentView): Hazard {
  const message = `The ${name} of server ${node} is not ready, and no other server is upgraded while it is down. To see why: kubectl describe pod -n kube-system ${pod}`;
  return { reason: "NodeNotReady", message, node };
}

export function waitingForRestart(node: string, server: string): Condition {
  const message = `Node ${node} waits for server ${server} to come back from its own upgrade.`;
  return { reason: "NodeNotReady", message };
}

export function quorumShrank(): Condition {
  return { reason: "Queued", message: "The cluster has fewer servers to spare now, so fewer may be down at once." };
}

/** `waitingServer` is given when it is not the busy node itself that has to wait. */
export function otherToolBusy({ node, tool, mark }: BusyNode, waitingServer?: string): Condition {
  const effect = waitingServer
    ? `The cluster cannot spare server ${waitingServer} as well, so that waits until this has ended. If the mark was left behind, remove it.`
    : "It is upgraded once that has ended. If the mark was left behind, remove it, or skip the node.";
  return { reason: "RivalController", message: `${tool} is working on node ${node}, which has its ${mark}. ${effect}` };
}

export function waitingForServers(lagging: NamedVersion[], target: string): Condition {
  const wanted = parseVersion(target);
  const names = listOf(lagging.map(({ name, version }) => `${name} (${version})`));
  const message = `A worker may not run ${wanted ? minorName(wanted) : target} before every API server does, which is not so for ${names}. Upgrade the servers first.`;
  return { reason: "WaitingForServers", message };
}

export function waitingForApply(node: string, version: string): Condition {
  const message = `No API server runs ${version}, so kubeadm upgrade apply has not taken effect, and ${node} cannot follow it. Look at the kube-apiserver pods in kube-system.`;
  return { reason: "WaitingForServers", message };
}

export function wouldSkipMinor({ name, version }: NamedVersion, target: string): Condition {
  const message = `${name} runs ${version}, more than one minor behind ${target}. Upgrade it one minor at a time first.`;
  return { reason: "VersionSkew", message };
}

export function wouldStrandKubelet({ name, kubeletVersion }: NodeView, target: string, maxLag: number): Condition {
  const message = `${target} would leave node ${name} (${kubeletVersion}), which is NotReady, more than ${maxLag} minors behind. Bring it back, or delete it from the cluster.`;
  return { reason: "VersionSkew", message };
}

export function apiServerAlreadyNewer({ name, version }: NamedVersion): Condition {
  return { reason: "AlreadyNewer", message: `The API server of ${name} already runs ${version}.` };
}

export function upgradedElsewhere({ name, kubeletVersion }: NodeView): Condition {
  return { reason: "AlreadyNewer", message: `Node ${name} was upgraded to ${kubeletVersion} by something else.` };
}

export function uncordonedByOther(node: string): Condition {
  return { reason: "Queued", message: `Somebody has uncordoned node ${node}.` };
}

export function interruptedTooOften(task: NodeRef, times: number, waitMs: number, last: Condition): Condition {
  const message = `Node ${task.node} has gone back to Pending ${times} times because a node went down, and is tried again in ${formatDuration(waitMs)}. The last time: ${last.message} To try at once: fleetroll retry ${targetOf(task)}`;
  return { reason: "NodeFlapping", message };
}

export function jobWouldBeRefused({ message }: Refusal): string {
  return `Its Job would be refused: ${excerpt(message)}.`;
}

/** `refusal` says what it refused: one of fleetroll's own actions, the pod of a Job, or a dry run of the node's Job. */
export function blockedByWebhook(node: string, waitedMs: number, refusal: string): Condition {
  const message = `An admission webhook has blocked node ${node} for ${formatDuration(waitedMs)}. ${refusal} If the drain evicted its last pod, run a replica on another node, or set its failurePolicy to Ignore.`;
  return { reason: "PodRejected", message };
}

// The drain

export type DrainObstacle = "DaemonSetPod" | "LocalData" | "UnmanagedPod";

export function cannotDrain(node: string, reason: DrainObstacle, pods: PodView[], drain: Drain): Condition {
  // A Plan may not have both spellings.
  const option = drain.deleteLocalData === undefined ? "deleteEmptydirData" : "deleteLocalData";
  const problem = {
    DaemonSetPod: "belongs to a DaemonSet, and the Plan has drain.ignoreDaemonSets: false. Remove that setting",
    LocalData: `keeps data in an emptyDir, which the Plan's drain protects. Move the pod, or set drain.${option}: true`,
    UnmanagedPod: "has no controller to start it elsewhere. Move the pod, or set drain.force: true in the Plan",
  }[reason];
  const subject = pods.length === 1 ? "pod" : "each of the pods";
  return { reason, message: `Node ${node} cannot be drained: ${subject} ${podNames(pods)} ${problem}.` };
}

export function cordoning(node: string): Condition {
  return { reason: "Draining", message: `Cordoning node ${node}.` };
}

export function waitingForPods(node: string, pods: PodView[]): Condition {
  const message = `Waiting for ${count(pods.length, "pod")} to leave node ${node}: ${podNames(pods)}.`;
  return { reason: "Draining", message };
}

function stuckPodRemedy({ skipWaitForDeleteTimeout = 0 }: Drain): string {
  const verb = skipWaitForDeleteTimeout > 0 ? "lower" : "set";
  return `See what holds it up, such as a finalizer, or ${verb} drain.skipWaitForDeleteTimeout.`;
}

export function podsStuckTerminating(node: string, pods: PodView[], drain: Drain): Condition {
  const message = `Node ${node} still has ${podNames(pods)}, Terminating past its grace period. ${stuckPodRemedy(drain)}`;
  return { reason: "Draining", message };
}

export function drainTimedOut({ node, run }: ActiveTask, drain: Drain, pods: PodView[], now: number): Condition {
  const terminating = pods.every(({ deletionAt }) => deletionAt !== undefined);
  const remedy = pods.every(({ deletionAt }) => deletionAt !== undefined && deletionAt <= now)
    ? stuckPodRemedy(drain)
    : `Raise drain.timeout, or ${terminating ? "lower drain.gracePeriod" : "make room for it"}.`;
  const message = `Node ${node} was not drained within ${formatDuration(durationMs(drain.timeout))}: it still has ${podNames(pods)}${terminating ? ", Terminating" : ""}. ${run.refusal ? `${cannot(run.refusal)} ` : ""}${remedy}`;
  return { reason: "DrainTimeout", message };
}

export function drainPostponed(task: NodeRef, refusal: StoredRefusal, waitMs: number): Condition {
  const wait = formatDuration(waitMs);
  const message = `The drain of node ${task.node} was given up after ${wait}, and is tried again ${wait} later. ${cannot(refusal)} Add a healthy replica, or change the budget. To try at once: fleetroll retry ${targetOf(task)}`;
  return { reason: "DisruptionBudget", message };
}

export function brokenPodsStayWarning(node: string, pods: NamespacedName[]): string {
  return `Node ${node} goes back with ${podNames(pods)} on it: not Ready, and kept there by a disruption budget.`;
}

function volumeNames(claims: NamespacedName[]): string {
  return `${claims.length === 1 ? "the volume of claim" : "the volumes of claims"} ${podNames(claims)}`;
}

export function waitingForVolumes(node: string, claims: NamespacedName[], waitMs: number): Condition {
  const message = `Waiting for ${volumeNames(claims)} to detach from node ${node}, for ${formatDuration(waitMs)} at most.`;
  return { reason: "Draining", message };
}

export function volumesStillAttachedWarning(node: string, claims: NamespacedName[], waitMs: number): string {
  return `Node ${node} continued with ${volumeNames(claims)} still attached, ${formatDuration(waitMs)} after its drain. To see why: kubectl get volumeattachments`;
}

// Verification

/** Why a node does not count as upgraded yet. */
export type Unverified =
  | { kind: "notReady" | "noHeartbeat" }
  | { kind: "kubeletVersion" | "apiServerVersion"; actual: string; wanted: string }
  | { kind: "podVersion"; pod: string; actual: string; wanted: string }
  | { kind: "podNotReady" | "podMissing"; pod: string };

function describeUnverified(problem: Unverified): string {
  switch (problem.kind) {
    case "notReady":
      return "is NotReady";
    case "noHeartbeat":
      return "has not renewed its Lease";
    case "kubeletVersion":
      return `reports ${problem.actual}, not ${problem.wanted}`;
    case "apiServerVersion":
      return `has its API server on ${problem.actual}, not ${problem.wanted}`;
    case "podVersion":
      return `has its ${problem.pod} pod on ${problem.actual}, not ${problem.wanted}`;
    case "podNotReady":
      return `has its ${problem.pod} not ready`;
    case "podMissing":
      return `shows no ${problem.pod} pod`;
  }
}

export function waitingForDelay(node: string, delayMs: number): Condition {
  const message = `Node ${node} is verified after the Plan's postCompleteDelay of ${formatDuration(delayMs)}.`;
  return { reason: "Verifying", message };
}

export function notVerifiedYet(node: string, problem: Unverified): Condition {
  const message = `The upgrade Job has ended, and node ${node} ${describeUnverified(problem)} so far.`;
  return { reason: "Verifying", message };
}

export function verifyTimedOut({ node, run }: ActiveTask, problem: Unverified, timeoutMs: number): Condition {
  if (run.os) {
    const message = `Node ${node} ${describeUnverified(problem)}, ${formatDuration(timeoutMs)} after its OS updates. Look at its console. If it only needs longer, raise strategy.verifyTimeout.`;
    return { reason: "NodeNotReady", message };
  }
  const mismatch = "wanted" in problem;
  const installer = run.part ? "the Job's log" : "what the Plan's image installs";
  const message = `Node ${node} ${describeUnverified(problem)}, ${formatDuration(timeoutMs)} after its upgrade Job ended. Look at ${mismatch ? `${installer}, and at ` : ""}its kubelet's service. If it only needs longer, raise strategy.verifyTimeout.`;
  return { reason: mismatch ? "VersionMismatch" : "NodeNotReady", message };
}

export function mayReboot(node: string, shutdownMs: number): Condition {
  const message = `The upgrade Job has ended, and node ${node} may be about to reboot. It is verified on a new boot ID, or after ${formatDuration(shutdownMs)} of Lease renewals.`;
  return { reason: "Verifying", message };
}

export function rebootTimedOut(node: string, timeoutMs: number): Condition {
  const message = `Node ${node} has stopped renewing its Lease, and is not back ${formatDuration(timeoutMs)} after its upgrade Job ended. Look at its kubelet's service.`;
  return { reason: "NodeNotReady", message };
}

export function labelling({ node, version, run: { part } }: ActiveTask): Condition {
  const state = isPull(part) ? `has fetched ${version}` : part === "snapshot" ? "has its snapshot" : "is Ready";
  return { reason: "Verifying", message: `Node ${node} ${state}, and is being labelled as finished.` };
}

export function staysCordonedWarning(node: string, failure: FailureMark): string {
  return `Node ${node} stays cordoned, because Plan ${failure.plan} failed on it (${failure.reason}).`;
}

// A node that does not succeed

export function releasing(node: string, cause: Condition): Condition {
  return { reason: "Releasing", message: `Releasing node ${node}. ${cause.message}` };
}

/** The cause, the state of the cordon, and the command that continues. `node` is null once it has been deleted. */
export function nodeFailed(
  task: NodeRef & Pick<NodeTask, "part" | "plan">,
  cause: Condition,
  node: NodeView | null,
): Condition {
  const { reason, message } = cause;
  // The condition of an unhealthy workload names the skip command itself.
  if (!node && reason === "WorkloadUnhealthy") return { reason, message };
  if (!node) return { reason, message: `${message} To continue without it: fleetroll skip ${targetOf(task)}` };
  const cordon = cordonIsOurs(node) ? "stays cordoned" : "keeps the cordon that somebody else set";
  const fix =
    task.part || OS_PLANS.includes(task.plan) ? "Fix that, and then" : "Apply a fixed Plan, or fix the cause and then";
  const remedy = `The node ${node.unschedulable ? cordon : "is not cordoned"}. ${fix}: fleetroll retry ${targetOf(task)}`;
  return { reason, message: `${message} ${remedy}` };
}

export function skippedAndCordoned(node: string, { reason, message }: Condition): Condition {
  return { reason, message: `${message} Node ${node} stays cordoned. Once it is healthy: kubectl uncordon ${node}` };
}

export function nodeGone(node: string, taint?: string): Condition {
  const announced = taint === undefined ? "" : `, as its taint ${taint} had announced`;
  return { reason: "NodeGone", message: `Node ${node} was deleted from the cluster${announced}.` };
}

export function nodeLost({ node, server, from, version }: NodeTask, when: string): Condition {
  const message = `${server ? "Server" : "Node"} ${node} vanished from the cluster ${when}. It was Ready on ${from} before it was given ${version}. Find out what became of the machine.`;
  return { reason: "NodeLost", message };
}
