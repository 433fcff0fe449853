import { isActive, type NodeTask } from "../../model/records/node-task.ts";
import { parseVersion } from "../../model/version.ts";
import { listOf } from "../../text/wording.ts";
import type { ClusterReader } from "../cluster-reader.ts";
import { type NamedVersion, waitingForServers } from "../conditions/node.ts";
import { findBusyServer, findServersDown, minorsBehind, readApiServers } from "../node/hazards.ts";
import { isServer } from "../roles.ts";
import type { Finding, Prospect } from "./finding.ts";
import { changeIn } from "./moves.ts";

/** A server in its own upgrade is expected back. */
export async function downServers(reader: ClusterReader, { nodes, tasks, ahead }: Prospect): Promise<Finding[]> {
  const first = ahead.find(({ task }) => task.server);
  if (!first) return [];
  const inProgress = new Set(tasks.filter(isActive).map(({ node }) => node));
  const servers = nodes.filter(isServer);
  const busy = await findBusyServer(reader, first.node, servers);
  const down = [...(await findServersDown(reader, first.node, servers)), ...(busy ? [busy] : [])];
  return down.filter(({ node }) => !inProgress.has(node)).map((hazard) => ({ ...hazard, effect: "blocks" }));
}

/** The skew policy counts only minors, so this is no blocker. It is seldom meant, though. */
function aheadByPatch(servers: NamedVersion[], target: string): Finding[] {
  const wanted = parseVersion(target);
  const older = servers.filter(({ version }) => {
    const actual = parseVersion(version);
    return actual && actual.minor === wanted?.minor && actual.patch < wanted.patch;
  });
  if (older.length === 0) return [];
  const names = listOf(older.map(({ name, version }) => `${name} (${version})`));
  const message = `Workers would get ${target}, and so be ahead of their servers by a patch: ${names}. Upgrade the servers to it first.`;
  return [{ effect: "warns", reason: "WaitingForServers", message }];
}

/** API servers that nothing here brings as far as a worker is to go. */
export async function laggingServers(
  reader: ClusterReader,
  { nodes, tasks, ahead, revisions }: Prospect,
): Promise<Finding[]> {
  const targets = new Set(ahead.filter((each) => !each.task.server && changeIn(each)).map(({ task }) => task.version));
  if (targets.size === 0) return [];
  const leads = (task: NodeTask): boolean => {
    const revision = revisions.get(task.revision);
    const open = task.phase !== "Succeeded" && task.phase !== "Skipped";
    return task.server && open && task.part !== "kubelet" && Boolean(revision && changeIn({ revision, task }));
  };
  const reached = new Map(tasks.filter(leads).map(({ node, version }) => [node, version]));
  const servers = (await readApiServers(reader, nodes.filter(isServer))).map(({ name, version }) => ({
    name,
    version: reached.get(name) ?? version,
  }));
  return [...targets].flatMap((target): Finding[] => {
    const behind = servers.filter(({ version }) => minorsBehind(version, target) > 0);
    if (behind.length === 0) return aheadByPatch(servers, target);
    return [{ effect: "blocks", ...waitingForServers(behind, target) }];
  });
}
