import type { PodView } from "../../model/observations.ts";
import type { Condition } from "../../model/reasons.ts";
import { workloadName } from "../../model/workload.ts";
import { count, excerpt, targetOf } from "../../text/wording.ts";
import { formatDuration } from "../../time/duration.ts";
import type { Shortfall } from "./shortfall.ts";
import { isNodeBound } from "./workloads.ts";

interface Place {
  upgrade: string;
  cluster: string;
}

function stateOf({ name, node, ready, waiting }: PodView): string {
  if (node === "") return `Pod ${name} has no node${waiting ? `: ${excerpt(waiting.message, 300)}` : " yet"}.`;
  if (ready) return `Pod ${name} on node ${node} has only just restarted, or its node is gone.`;
  return `Pod ${name} on node ${node} is not Ready${waiting ? ` (${excerpt(waiting.reason, 100)})` : ""}.`;
}

export function describeShortfall({ entry, node, ready, pod, oldPodStays, maybeScaledDown }: Shortfall): string {
  const name = workloadName(entry);
  if (oldPodStays) {
    const state = pod && !pod.ready ? ` ${stateOf(pod)}` : "";
    return `${name} is being restarted, and its one pod stays on node ${node} until the new one is Ready.${state}`;
  }
  const before = isNodeBound(entry)
    ? `${name} was Ready on node ${node} before that node's upgrade.`
    : `${name} has ${count(ready, "Ready pod")}, and had ${entry.ready} before node ${node} started.`;
  const unknown = maybeScaledDown ? " No pod is on its way, and fleetroll cannot read whether it was scaled down." : "";
  const missing = isNodeBound(entry) ? " Its pod there is gone." : unknown;
  return `${before}${pod ? ` ${stateOf(pod)}` : missing}`;
}

function remedies({ upgrade, cluster }: Place, { entry, node, pod }: Shortfall, failed = false): string {
  // Several operators call their kind Cluster.
  const group = entry.apiVersion.match(/^(.*\..*)\//)?.[1];
  const object = pod ? `pod/${pod.name}` : `${entry.kind.toLowerCase()}${group ? `.${group}` : ""}/${entry.name}`;
  return `To see why: kubectl describe -n ${entry.namespace} ${object}. To go on without it, name it in strategy.health.ignore${failed ? " and retry" : ""}, or: fleetroll skip ${targetOf({ upgrade, cluster, node })}`;
}

export function workloadNotBack(place: Place, shortfall: Shortfall, timeoutMs: number): Condition {
  const message = `${describeShortfall(shortfall)} No other node starts until it is back, and it has ${formatDuration(timeoutMs)} for that. ${remedies(place, shortfall)}`;
  return { reason: "WorkloadUnhealthy", message };
}

/** The caller adds the command that retries. */
export function workloadTimedOut(place: Place, shortfall: Shortfall, timeoutMs: number): Condition {
  const message = `${describeShortfall(shortfall)} It has not come back within ${formatDuration(timeoutMs)}. ${remedies(place, shortfall, true)}.`;
  return { reason: "WorkloadUnhealthy", message };
}

export function takenAsScaledDown({ entry, node, ready }: Shortfall): string {
  return `${workloadName(entry)} has ${count(ready, "Ready pod")}, and had ${entry.ready} before node ${node} started. It makes no new pod, so it is taken as scaled down.`;
}

export function noBaseline(node: string): string {
  return `Node ${node} has no note of what was healthy on it before it started, so only the node itself is verified. Look at its pods: kubectl get pods -A --field-selector spec.nodeName=${node}`;
}

export function partialBaseline(node: string, workloads: number): string {
  return `Node ${node} runs more workloads than its note holds, so only the first ${workloads} are waited for.`;
}
