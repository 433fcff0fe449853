import { cordonIsOurs, failureMarksOf, stepMarkOf } from "../../model/marks.ts";
import type { NodeView } from "../../model/observations.ts";
import type { ClusterRollout, Verdict } from "../../model/records/cluster-rollout.ts";
import type { NodeTask } from "../../model/records/node-task.ts";
import { type ClusterReader, unlessForbidden } from "../cluster-reader.ts";

interface LeftOnNodes {
  names: string[];
  warnings: string[];
}

export const MAX_LEFT_BEHIND = 20;

async function leaseIsHeld(reader: ClusterReader): Promise<boolean> {
  const lease = await reader.read({ kind: "clusterLease" });
  return Boolean(lease?.holder && lease.remainingMs > 0);
}

function describe(node: NodeView, awaited: boolean): string {
  const cordoned = cordonIsOurs(node);
  const stays = `Node ${node.name} stays ${cordoned ? "cordoned" : "marked as in progress"}`;
  const run = `run of Plan ${stepMarkOf(node)?.plan ?? "unknown"}`;
  if (awaited) return `${stays}, by an unfinished ${run}. That run is seen to before any other node starts.`;
  if (!cordoned) return `${stays}, because a ${run} was cut short on it. The next upgrade here sees to that run first.`;
  const [failure] = failureMarksOf(node);
  const cause = failure ? `Plan ${failure.plan} failed on it (${failure.reason})` : `a ${run} was cut short on it`;
  return `${stays}, because ${cause}. Once it is sound: kubectl uncordon ${node.name}`;
}

/**
 * A cordon or a mark of fleetroll's is never left without a word, even when no task accounts for it. A run that was
 * lost with its cluster, or is another home's, has no task here until the Lease is taken.
 */
export async function leftOnNodes(
  reader: ClusterReader,
  clusterRollout: ClusterRollout,
  nodes: NodeView[],
  tasks: NodeTask[],
  verdict: Verdict | undefined,
): Promise<LeftOnNodes> {
  const nodesWith = (...phases: NodeTask["phase"][]): Set<string> =>
    new Set(tasks.flatMap(({ node, phase }) => (phases.includes(phase) ? node : [])));
  const speaking = nodesWith("Preparing", "Draining", "Upgrading", "Verifying", "Failed");
  // Under a verdict no node starts, so a task that has yet to start lifts no cordon.
  const awaited = verdict ? nodesWith() : nodesWith("Pending");
  const left = nodes.filter((node) => {
    if (speaking.has(node.name)) return false;
    return awaited.has(node.name) ? stepMarkOf(node) && !clusterRollout.slot : stepMarkOf(node) || cordonIsOurs(node);
  });
  // Whoever holds the Lease is at work on every marked node, and nobody must be told to uncordon one of those.
  const atWork =
    !clusterRollout.lease && left.some(stepMarkOf) && (await unlessForbidden(leaseIsHeld(reader), () => false));
  const idle = left.filter((node) => !(atWork && stepMarkOf(node)));
  return { names: idle.map(({ name }) => name), warnings: idle.map((node) => describe(node, awaited.has(node.name))) };
}

/** The names outlast the warnings, should the cluster be deleted. */
export function withLeftBehind(clusterRollout: ClusterRollout, { names }: LeftOnNodes): ClusterRollout {
  if (!clusterRollout.planned || names.length === 0) return clusterRollout;
  return { ...clusterRollout, planned: { ...clusterRollout.planned, leftBehind: names.slice(0, MAX_LEFT_BEHIND) } };
}
