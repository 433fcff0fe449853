import type { PodView } from "../../model/observations.ts";
import type { Condition, Reason } from "../../model/reasons.ts";
import type { BaselineEntry } from "../../model/records/baseline.ts";
import type { ClusterCondition } from "../../model/records/cluster-rollout.ts";
import type { NodeTask, StoredRefusal } from "../../model/records/node-task.ts";
import { isNodeBound, workloadName } from "../../model/workload.ts";
import { count, excerpt, targetOf } from "../../text/wording.ts";
import { formatDuration } from "../../time/duration.ts";
import { formatTime } from "../../time/format-time.ts";
import { cannot } from "./node.ts";

// What fleetroll says about workloads, and about nodes that go down after their upgrade.

type ClusterRef = Pick<NodeTask, "upgrade" | "cluster">;

/** A workload with fewer Ready pods than it had before `node` started. */
export interface ShortWorkload {
  entry: BaselineEntry;
  node: string;
  ready: number;
  /** The pod that best shows why. */
  pod?: PodView;
  /** Its owner does not say how many pods it wants, so the missing ones may have been scaled down. */
  maybeScaledDown: boolean;
  /** A rolling restart is moving it, so it still has its old pod. */
  oldPodStays?: boolean;
}

function describePod({ name, node, ready, waiting }: PodView): string {
  if (node === "") return `Pod ${name} has no node${waiting ? `: ${excerpt(waiting.message, 300)}` : " yet"}.`;
  if (ready) return `Pod ${name} on node ${node} has only just restarted, or its node is gone.`;
  return `Pod ${name} on node ${node} is not Ready${waiting ? ` (${excerpt(waiting.reason, 100)})` : ""}.`;
}

function describeCounts({ entry, node, ready }: ShortWorkload): string {
  return `${workloadName(entry)} has ${count(ready, "Ready pod")}, and had ${entry.ready} before node ${node} started.`;
}

function describeWorkload(workload: ShortWorkload): string {
  const { entry, node, pod, oldPodStays, maybeScaledDown } = workload;
  const name = workloadName(entry);
  if (oldPodStays)
    return `${name} is being restarted, and its one pod stays on node ${node} until the new one is Ready.${pod && !pod.ready ? ` ${describePod(pod)}` : ""}`;
  if (isNodeBound(entry))
    return `${name} was Ready on node ${node} before that node's upgrade. ${pod ? describePod(pod) : "Its pod there is gone."}`;
  const unknown = maybeScaledDown ? " No pod is on its way, and fleetroll cannot read whether it was scaled down." : "";
  return `${describeCounts(workload)}${pod ? ` ${describePod(pod)}` : unknown}`;
}

function remedies({ upgrade, cluster }: ClusterRef, { entry, node, pod }: ShortWorkload, failed = false): string {
  // Several operators call their kind Cluster, so kubectl needs the API group too.
  const group = entry.apiVersion.match(/^(.*\..*)\//)?.[1];
  const object = pod ? `pod/${pod.name}` : `${entry.kind.toLowerCase()}${group ? `.${group}` : ""}/${entry.name}`;
  return `To see why: kubectl describe -n ${entry.namespace} ${object}. To continue without it, name it in strategy.health.ignore${failed ? " and retry" : ""}, or: fleetroll skip ${targetOf({ upgrade, cluster, node })}`;
}

export function workloadStarting(reason: Reason, workload: ShortWorkload): Condition {
  return { reason, message: `Waiting for a workload to come back. ${describeWorkload(workload)}` };
}

export function workloadNotBack(cluster: ClusterRef, workload: ShortWorkload, timeoutMs: number): Condition {
  const message = `${describeWorkload(workload)} No other node starts until it is back, and it has ${formatDuration(timeoutMs)} for that. ${remedies(cluster, workload)}`;
  return { reason: "WorkloadUnhealthy", message };
}

/** When it fails a node, `nodeFailed` adds the retry command. */
export function workloadTimedOut(
  cluster: ClusterRef,
  workload: ShortWorkload,
  timeoutMs: number,
  fails: "node" | "cluster",
): Condition {
  const retry = fails === "cluster" ? ` Once it is back: fleetroll retry ${targetOf(cluster)}` : "";
  const message = `${describeWorkload(workload)} It has not come back within ${formatDuration(timeoutMs)}. ${remedies(cluster, workload, true)}.${retry}`;
  return { reason: "WorkloadUnhealthy", message };
}

export function scaledDownWarning(workload: ShortWorkload): string {
  return `${describeCounts(workload)} It makes no new pod, so it is taken as scaled down.`;
}

export function noBaselineWarning(node: string): string {
  return `Node ${node} has no record of what was healthy on it before it started, so only the node itself is verified. Look at its pods: kubectl get pods -A --field-selector spec.nodeName=${node}`;
}

export function partialBaselineWarning(node: string, workloads: number): string {
  return `Node ${node} runs more workloads than its baseline holds, so only the first ${workloads} are waited for.`;
}

// Why a drain keeps a pod for now

export function otherNodeEvictsFirst(workload: BaselineEntry): Condition {
  return { reason: "Draining", message: `Another node moves its pod of ${workloadName(workload)} first.` };
}

export function otherNodeFinishesFirst(node: string, workload: BaselineEntry, other: string): Condition {
  const message = `Node ${node} has the last Ready pod of ${workloadName(workload)}, so node ${other} finishes first.`;
  return { reason: "Queued", message };
}

export function lastReadyPodStays(workload: BaselineEntry, pod: string, successor: string): Condition {
  const message = `Pod ${pod} is the last Ready one of ${workloadName(workload)}, and stays until ${successor} has started.`;
  return { reason: "Draining", message };
}

export function evictingOneByOne(workload: BaselineEntry): Condition {
  return { reason: "Draining", message: `The pods of ${workloadName(workload)} leave one at a time.` };
}

export function restartRefusedWarning(refusal: StoredRefusal): string {
  return `${cannot(refusal)} Its pod is evicted instead. For strategy.restartSingletons, grant the permission to patch deployments.apps.`;
}

// An upgraded node that does not stay Ready

export function upgradedNodeDown(node: string, target: string | undefined): ClusterCondition {
  const message = `Node ${node} is NotReady since its upgrade, so no other node starts. Bring it back${target ? `, or: fleetroll skip ${target}` : "."}`;
  return { reason: "NodeNotReady", message, node };
}

/** Without `readySince`, the node is NotReady now. */
export function nodeFlapping(
  node: string,
  target: string | undefined,
  stableMs: number,
  readySince?: number,
): ClusterCondition {
  const skip = target ? ` To continue without it: fleetroll skip ${target}` : "";
  const state = readySince === undefined ? "and is NotReady now" : `until ${formatTime(readySince + stableMs)}`;
  const message = `Node ${node} was Ready after its upgrade, and has gone NotReady again. It has to stay Ready for ${formatDuration(stableMs)}, ${state}.${skip}`;
  return { reason: "NodeFlapping", message, node };
}
