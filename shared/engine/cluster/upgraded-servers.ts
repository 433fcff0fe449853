// A server that is deleted after its upgrade shows up in no list of nodes that are down. So the cluster's record lists
// its upgraded servers until its stage has passed, and planning fails one that has left.

import { isPreparatoryPart } from "../../model/recipe.ts";
import type { ClusterRollout } from "../../model/records/cluster-rollout.ts";
import type { NodeTask } from "../../model/records/node-task.ts";
import { stageRecordOf } from "../../model/records/rollout.ts";
import type { ClusterContext, ReconcileContext } from "../context.ts";

type Servers = ClusterRollout["upgradedServers"];

export function addUpgradedServers({ upgradedServers }: ClusterRollout, tasks: NodeTask[]): Servers {
  const added = tasks
    .filter(({ server, phase, part }) => server && phase === "Succeeded" && !isPreparatoryPart(part))
    .filter(({ uid }) => !upgradedServers?.some((known) => known.uid === uid))
    .map(({ node, uid }) => ({ name: node, uid }));
  return added.length > 0 ? [...(upgradedServers ?? []), ...added] : upgradedServers;
}

function trackedServers({ clusterRollout, rollout }: ClusterContext): NonNullable<Servers> {
  const { stage, planned, upgradedServers = [] } = clusterRollout;
  const passed = stageRecordOf(rollout, stage)?.passedAt !== undefined;
  return passed && planned?.verdict?.standing === "succeeded" ? [] : upgradedServers;
}

export function isTrackedServer(context: ClusterContext, { uid }: NodeTask): boolean {
  return trackedServers(context).some((server) => server.uid === uid);
}

/** Drops those that the new plan's `tasks` record as lost. */
export function serversAfterPlanning(context: ClusterContext, tasks: NodeTask[]): Servers {
  const present = new Set(tasks.flatMap(({ uid, phase }) => (phase === "Failed" || phase === "Skipped" ? [] : uid)));
  const kept = trackedServers(context).filter(({ uid }) => present.has(uid));
  return kept.length > 0 ? kept : undefined;
}

export async function hasUpgradedServerLeft(context: ReconcileContext): Promise<boolean> {
  const servers = trackedServers(context);
  const nodes = await Promise.all(servers.map(({ name }) => context.reader.read({ kind: "node", name })));
  return servers.some(({ uid }, index) => nodes[index]?.uid !== uid);
}
