import { expect } from "vitest";
import type { HistoryEntry, SandboxCluster } from "../../../sandbox/cluster.ts";
import { SECOND } from "../../../shared/time/clock.ts";
import { NEW, OLD, OLD_MEMBER, plan, SERVERS, WORKERS } from "../../support/documents.ts";
import type { SandboxWorld } from "../../support/sandbox-pipeline.ts";

// A fleet for tests that inject faults, and what must hold of it afterwards.

export const DOCUMENTS = [
  plan("servers", { nodeSelector: SERVERS, concurrency: 3 }),
  plan("workers", { nodeSelector: WORKERS, concurrency: 2, drain: {}, prepare: { image: "busybox" } }),
];

export async function addCluster(world: SandboxWorld, name: string, random: () => number): Promise<SandboxCluster> {
  const servers = ["s1", "s2", "s3"].map((node) => ({ name: node, roles: ["control-plane", "etcd"] as const }));
  const workers = ["w1", "w2", "w3"].map((node) => ({ name: node, roles: [] }));
  const nodes = [...servers, ...workers].map((node) => ({
    ...node,
    roles: [...node.roles],
    version: node.roles.length > 0 ? OLD_MEMBER : OLD,
    lease: random() < 0.5,
  }));
  const cluster = await world.addCluster({ name, nodes, jobMs: Math.floor(random() * 40 * SECOND) });
  for (const { name: node } of workers) cluster.addPod({ name: `app-${node}`, node });
  return cluster;
}

/** The most of these that were ever cordoned at once. */
export function peak(history: readonly (HistoryEntry & { owner: string })[]): number {
  const down = new Map<string, number>();
  let most = 0;
  for (const { type, owner } of history.toSorted(
    (a, b) => a.at - b.at || Number(a.type === "cordon") - Number(b.type === "cordon"),
  )) {
    if (type === "cordon" || type === "uncordon")
      down.set(owner, (down.get(owner) ?? 0) + (type === "cordon" ? 1 : -1));
    most = Math.max(most, [...down.values()].filter((cordons) => cordons > 0).length);
  }
  return most;
}

export function expectUnharmed(cluster: SandboxCluster): void {
  const of = (prefix: string) =>
    cluster.history.filter(({ node }) => node.startsWith(prefix)).map((entry) => ({ ...entry, owner: entry.node }));
  expect(peak(of("s"))).toBe(1);
  expect(peak(of("w"))).toBeLessThanOrEqual(2);
  const upgraded = cluster.history
    .filter((entry) => entry.type === "podStarted" && entry.step === "upgrade")
    .map(({ node }) => node);
  expect(upgraded.slice(0, 3).sort()).toEqual(["s1", "s2", "s3"]);
  expect(upgraded.slice(3).sort()).toEqual(["w1", "w2", "w3"]);
  expect(
    cluster.nodes().filter(({ unschedulable, kubeletVersion }) => unschedulable || kubeletVersion !== NEW),
  ).toEqual([]);
}
