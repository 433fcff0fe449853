import type { Condition } from "../../model/reasons.ts";
import { count, listOf } from "../../text/wording.ts";
import { formatDuration } from "../../time/duration.ts";

// What fleetroll says about a node whose operating system it patches.

export function rebooting(node: string): Condition {
  return { reason: "Verifying", message: `Node ${node} has been told to reboot. It is verified on a new boot ID.` };
}

export function didNotReboot(node: string, timeoutMs: number): Condition {
  const message = `Node ${node} has the same boot ID ${formatDuration(timeoutMs)} after it was told to reboot. See what holds up its shutdown, with systemd-inhibit --list. If it only needs longer, raise strategy.verifyTimeout.`;
  return { reason: "NodeNotReady", message };
}

export function noBootId(node: string): Condition {
  const message = `Node ${node} needs a reboot, but shows no boot ID by which to verify one. If the cluster has an agent, update it.`;
  return { reason: "NodeNotReady", message };
}

export function rebootDueWarning(nodes: string[]): string {
  return `${count(nodes.length, "node")} still ${nodes.length === 1 ? "needs" : "need"} a reboot: ${listOf(nodes)}.`;
}
