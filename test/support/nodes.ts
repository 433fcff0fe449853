import type { NodeSetup } from "../../sandbox/cluster.ts";
import { NEW, OLD, OLD_MEMBER } from "./documents.ts";

export const SERVER_ROLES: NodeSetup["roles"] = ["control-plane", "etcd"];
export const SERVER = { name: "s1", roles: SERVER_ROLES };

export function server(name: string, more: Partial<NodeSetup> = {}): NodeSetup {
  return { name, roles: SERVER_ROLES, version: OLD, ...more };
}

export function worker(name: string, more: Partial<NodeSetup> = {}): NodeSetup {
  return { name, version: OLD, ...more };
}

/** Nodes named s1, s2 and so on. */
export function servers(count: number, roles: NodeSetup["roles"] = SERVER_ROLES, prefix = "s"): NodeSetup[] {
  const version = count > 1 && roles?.includes("etcd") ? OLD_MEMBER : OLD;
  return Array.from({ length: count }, (_, index) => ({ name: `${prefix}${index + 1}`, roles, version }));
}

/** Workers w1, w2 and so on, under a server that needs no upgrade. */
export function workers(count: number): NodeSetup[] {
  return [{ name: "s1", roles: ["control-plane"], version: NEW }, ...servers(count, [], "w")];
}
