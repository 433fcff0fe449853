import { isChore } from "../../model/recipe.ts";
import type { ClusterRollout } from "../../model/records/cluster-rollout.ts";
import type { NodeTask } from "../../model/records/node-task.ts";
import type { ClusterReader } from "../cluster-reader.ts";
import type { ClusterContext } from "../context.ts";

// A server that is deleted after its upgrade is in no list of nodes that are down. So the cluster remembers its upgraded
// servers until its stage has passed, and planning fails one that has left.

type Servers = ClusterRollout["upgradedServers"];

export function withUpgradedServers({ upgradedServers }: ClusterRollout, tasks: NodeTask[]): Servers {
  const added = tasks
    .filter(({ server, phase, part }) => server && phase === "Succeeded" && !isChore(part))
    .filter(({ uid }) => !upgradedServers?.some((known) => known.uid === uid))
    .map(({ node, uid }) => ({ name: node, uid }));
  return added.length > 0 ? [...(upgradedServers ?? []), ...added] : upgradedServers;
}

function serversOnTrial({ clusterRollout, rollout }: ClusterContext): NonNullable<Servers> {
  const passed = rollout.stages.some(({ name, passedAt }) => name === clusterRollout.stage && passedAt !== undefined);
  return passed && clusterRollout.planned?.verdict?.standing === "succeeded"
    ? []
    : (clusterRollout.upgradedServers ?? []);
}

export function isServerOnTrial(situation: ClusterContext, { uid }: NodeTask): boolean {
  return serversOnTrial(situation).some((server) => server.uid === uid);
}

/** Without those whose loss the new plan records. */
export function serversAfterPlanning(situation: ClusterContext, tasks: NodeTask[]): Servers {
  const present = new Set(tasks.flatMap(({ uid, phase }) => (phase === "Failed" || phase === "Skipped" ? [] : uid)));
  const kept = serversOnTrial(situation).filter(({ uid }) => present.has(uid));
  return kept.length > 0 ? kept : undefined;
}

export async function upgradedServerHasLeft(reader: ClusterReader, situation: ClusterContext): Promise<boolean> {
  const servers = serversOnTrial(situation);
  const nodes = await Promise.all(servers.map(({ name }) => reader.read({ kind: "node", name })));
  return servers.some(({ uid }, index) => nodes[index]?.uid !== uid);
}
