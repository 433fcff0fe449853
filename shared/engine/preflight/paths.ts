import { ETCD_LABEL } from "../../model/labels.ts";
import type { NodeView } from "../../model/observations.ts";
import { makerOf, releaseFor } from "../../model/release.ts";
import { oldestReachable } from "../releases.ts";
import type { Ahead, Prospect } from "./finding.ts";

/** The versions that these tasks take each node through, spelled as its distribution's releases are. */
export function pathsOf(ahead: Ahead[]): Map<NodeView, string[]> {
  const paths = new Map<NodeView, string[]>();
  for (const { node, task } of ahead) {
    const version = releaseFor(makerOf(node.kubeletVersion), task.version);
    if (version) paths.set(node, [...(paths.get(node) ?? []), version]);
  }
  return paths;
}

/** For a path that ends at `target` and does not work. Nothing, if other stops would do. */
export function otherTarget({ upgrade, nodes, ahead }: Prospect, target: string, forEtcd = false): string | undefined {
  const versionsOf = (some: NodeView[]): string[] => [...new Set(some.map(({ kubeletVersion }) => kubeletVersion))];
  const members = nodes.filter(({ labels }) => ETCD_LABEL in labels);
  const { spec } = upgrade.resource;
  const heeded = forEtcd || (members.length > 1 && !spec.ignore?.includes("EtcdTooOld"));
  const running = { nodes: versionsOf(ahead.map(({ node }) => node)), etcdMembers: heeded ? versionsOf(members) : [] };
  const reachable = oldestReachable(spec, running, target);
  if (reachable === target) return undefined;
  return reachable
    ? `The oldest target that works is ${reachable}`
    : `No release that this fleetroll knows works as a target: name a later one than ${target}`;
}
