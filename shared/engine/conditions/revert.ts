import type { Condition } from "../../model/reasons.ts";
import type { ActiveTask } from "../../model/records/node-task.ts";
import { excerpt, listOf } from "../../text/wording.ts";
import { formatDuration } from "../../time/duration.ts";

// What fleetroll says about a node that may go back by itself.

/** systemd's own lines end a failed service's journal, and never say why it failed. */
const FROM_SYSTEMD = /^(\S+\.service: |(Starting|Started|Stopping|Stopped|Failed to start) )/;

export function reverted({ node, from, version, run }: ActiveTask, lines: string[]): Condition {
  const restored = run.revert?.restoreSnapshot ? " It has restored the snapshot from just before." : "";
  const last = lines.findLast((line) => !FROM_SYSTEMD.test(line)) ?? lines.at(-1);
  const said =
    last === undefined
      ? "Its service's last lines are in /var/lib/fleetroll/reverted on the node."
      : `Its service's last line: ${excerpt(last, 300)}.`;
  const message = `Node ${node} has gone back to ${from} by itself, because ${version} did not come up.${restored} ${said}`;
  return { reason: "Reverted", message };
}

export function backUnasked({ node, from, version }: ActiveTask): Condition {
  const message = `Node ${node} was out of reach, and is back on ${from} and not on ${version}. No Job could ask it why. After a revert, its service's last lines are in /var/lib/fleetroll/reverted on the node.`;
  return { reason: "Reverted", message };
}

export function backWithNoRecord({ node, from, version }: ActiveTask): Condition {
  const message = `Node ${node} was out of reach, and is back on ${from} and not on ${version}. Its timer has no record of that: it may have been put back by hand, or lose changes when it reboots.`;
  return { reason: "Reverted", message };
}

export function awayAndArmed({ node, from, version }: ActiveTask, afterMs: number): string {
  return `If ${version} keeps failing for ${formatDuration(afterMs)}, node ${node} goes back to ${from} by itself.`;
}

export function askingNode({ node, from }: ActiveTask): Condition {
  return { reason: "Verifying", message: `Node ${node} reports ${from}, and is being asked whether it has reverted.` };
}

export function armedTooLongAgo(node: string): Condition {
  return { reason: "Queued", message: `The revert timer of node ${node} may have expired, and has to be armed again.` };
}

export function notArmedWarning(node: string, cause: string | undefined): string {
  return `Node ${node} is upgraded with no timer to take it back.${cause === undefined ? "" : ` ${excerpt(cause, 400)}.`}`;
}

// For `plan`

export function noSystemdWarning(nodes: string[]): string {
  return `No revert timer can be armed on ${listOf(nodes)}, whose operating system has no systemd.`;
}

interface Unsafe {
  servers: string[];
  version: string;
  /** Absent if it is Kubernetes' minor that changes. */
  etcd?: { from: string; to: string };
  alone: boolean;
}

export function unsafeRevertWarning({ servers, version, etcd, alone }: Unsafe): string {
  const change = etcd ? `takes etcd from ${etcd.from} to ${etcd.to}` : "is another minor";
  const remedy = alone
    ? "To let it restore its snapshot, and lose the writes since, set kubernetes.revert.restoreSnapshot: true."
    : "The way back is to restore the cluster's snapshot by hand.";
  return `No revert on ${servers.length === 1 ? "server" : "servers"} ${listOf(servers)}: ${version} ${change}, which only a snapshot undoes. ${remedy}`;
}

export function controlPlaneWarning(servers: string[], asksForRestore: boolean): string {
  const ignored = asksForRestore ? " kubernetes.revert.restoreSnapshot has no effect on kubeadm." : "";
  return `On ${listOf(servers)} only the kubelet can revert. A control plane that kubeadm has upgraded stays.${ignored}`;
}

export const OS_HAS_NO_REVERT = "OS updates have no revert: a node that does not come back after them needs a person.";
