import { PRESSURES } from "../../model/observations.ts";
import { isActive, isOpen, type NodeTask } from "../../model/records/node-task.ts";
import { parseVersion } from "../../model/version.ts";
import { waitingForServers } from "../conditions/node.ts";
import * as conditions from "../conditions/preflight.ts";
import { findBusyServer, findServersDown, minorsBehind, readApiServers } from "../node/hazards.ts";
import { isServer } from "../roles.ts";
import { type Finding, type PreflightContext, uniqueBy, versionChange } from "./context.ts";

// Checks of the state that the control plane and the nodes are in now.

const ETCD_CHECK = /^\[-\]etcd(-readiness)? /;

/** A server that is down for its own upgrade is expected back. */
export async function checkServersUp({ reader, nodes, tasks, upcoming }: PreflightContext): Promise<Finding[]> {
  const first = upcoming.find(({ task }) => task.server);
  if (!first) return [];
  const inProgress = new Set(tasks.filter(isActive).map(({ node }) => node));
  const servers = nodes.filter(isServer);
  const busy = await findBusyServer(reader, first.node, servers);
  const down = [...(await findServersDown(reader, first.node, servers)), ...(busy ? [busy] : [])];
  return down.filter(({ node }) => !inProgress.has(node)).map((condition) => ({ ...condition, effect: "blocks" }));
}

/** Finds API servers that no task brings as far as the workers are to go. */
export async function checkServerVersions(context: PreflightContext): Promise<Finding[]> {
  const { reader, nodes, tasks, upcoming, revisions } = context;
  const workers = upcoming.filter((each) => !each.task.server && versionChange(each));
  if (workers.length === 0) return [];
  const movesApiServer = (task: NodeTask): boolean => {
    const revision = revisions.get(task.revision);
    return task.server && isOpen(task) && task.part !== "kubelet" && !!revision && !!versionChange({ revision, task });
  };
  const reached = new Map(tasks.filter(movesApiServer).map(({ node, version }) => [node, version]));
  const current = await readApiServers(reader, nodes.filter(isServer));
  const servers = current.map(({ name, version }) => ({ name, version: reached.get(name) ?? version }));
  return [...new Set(workers.map(({ task }) => task.version))].flatMap((target): Finding[] => {
    const behind = servers.filter(({ version }) => minorsBehind(version, target) > 0);
    if (behind.length > 0) return [{ ...waitingForServers(behind, target), effect: "blocks" }];
    // The skew policy counts only minors, so this is allowed. It is seldom intended, though.
    const wanted = parseVersion(target);
    const older = servers.filter(({ version }) => {
      const actual = parseVersion(version);
      return actual && actual.minor === wanted?.minor && actual.patch < wanted.patch;
    });
    return older.length > 0 ? [{ ...conditions.workersAheadByPatch(target, older), effect: "warns" }] : [];
  });
}

export async function checkReadiness({ reader }: PreflightContext): Promise<Finding[]> {
  const answer = await reader.read({ kind: "readiness" });
  if ("unread" in answer) return [{ ...conditions.readinessNotChecked(answer.unread), effect: "warns" }];
  if (answer.ready) return [];
  const etcd = answer.failing.filter((line) => ETCD_CHECK.test(line));
  const others = answer.failing.filter((line) => !ETCD_CHECK.test(line));
  return [
    ...(etcd.length > 0 ? [conditions.datastoreNotReady(etcd)] : []),
    ...(others.length > 0 || etcd.length === 0 ? [conditions.apiServerNotReady(others)] : []),
  ].map((condition) => ({ ...condition, effect: "blocks" }));
}

export function checkNodeConditions({ nodes, tasks, upcoming }: PreflightContext): Finding[] {
  const changing = uniqueBy(upcoming, ({ node }) => node.name);
  const pressures = PRESSURES.flatMap((pressure): Finding[] => {
    const affected = changing.filter(({ node }) => node.pressures?.includes(pressure));
    const names = affected.map(({ node }) => node.name);
    // Only a full disk makes the upgrade itself fail: it has no room for the image, and the kubelet evicts the Job's pod.
    const effect = pressure === "DiskPressure" ? "blocks" : "warns";
    return affected[0]
      ? [{ ...conditions.nodePressure(pressure, names), effect, node: names[0], task: affected[0].task }]
      : [];
  });
  const waiting = new Set(tasks.filter(({ phase, server }) => phase === "Pending" && !server).map(({ node }) => node));
  const down = nodes.filter(({ name, ready }) => !ready && waiting.has(name)).map(({ name }) => name);
  return down.length > 0 ? [...pressures, { ...conditions.workersNotReady(down), effect: "warns" }] : pressures;
}
