import { describe, expect, it } from "vitest";
import type { HistoryEntry, SandboxCluster } from "../../sandbox/cluster.ts";
import { HOUR, MINUTE, SECOND } from "../../shared/model/clock.ts";
import { NEW, OLD, plan, SERVERS, upgrade, WORKERS } from "../support/documents.ts";
import { type SandboxWorld, useSandbox } from "../support/sandbox-pipeline.ts";
import { injectFaults, randomFrom } from "./faults.ts";

const SEEDS = Array.from({ length: Number(process.env.FLEETROLL_TEST_SEEDS ?? 12) }, (_, index) => index + 1);
const DOCUMENTS = [
  plan("servers", { nodeSelector: SERVERS, concurrency: 3 }),
  plan("workers", { nodeSelector: WORKERS, concurrency: 2, drain: {}, prepare: { image: "busybox" } }),
];

async function addCluster(world: SandboxWorld, name: string, random: () => number): Promise<SandboxCluster> {
  const servers = ["s1", "s2", "s3"].map((node) => ({ name: node, roles: ["control-plane", "etcd"] as const }));
  const workers = ["w1", "w2", "w3"].map((node) => ({ name: node, roles: [] }));
  const nodes = [...servers, ...workers].map((node) => ({
    ...node,
    roles: [...node.roles],
    version: OLD,
    lease: random() < 0.5,
  }));
  const cluster = await world.addCluster({ name, nodes, jobMs: Math.floor(random() * 40 * SECOND) });
  for (const { name: node } of workers) cluster.addPod({ name: `app-${node}`, node });
  return cluster;
}

/** The most of these that were ever cordoned at once. */
function peak(history: readonly (HistoryEntry & { owner: string })[]): number {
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

function expectUnharmed(cluster: SandboxCluster): void {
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

describe("with handlers that crash, and messages that are lost, doubled and late", () => {
  it.each(SEEDS)("a fleet is upgraded once and within its budgets (seed %i)", async (seed) => {
    const random = randomFrom(seed);
    const { world, home, ended } = await useSandbox();
    const clusters = [];
    for (const name of ["a", "b", "c"]) clusters.push(await addCluster(world, name, random));
    const stopFaults = await injectFaults(home, random, 0.08);
    await home.apply([
      ...DOCUMENTS,
      upgrade("k3s", ["servers", "workers"], { stages: [{ name: "all", concurrency: 2 }] }),
    ]);
    for (let order = 0; order < 6; order++) {
      await world.runFor(Math.floor(random() * 3 * MINUTE));
      await home.api[order % 2 === 0 ? "pause" : "resume"]({ upgrade: "k3s" });
    }
    await world.runFor(20 * MINUTE);
    stopFaults();

    expect(await ended("k3s")).toMatchObject({ phase: "Succeeded", counts: { Succeeded: 3 }, inProgress: 0 });
    for (const cluster of clusters) expectUnharmed(cluster);
    expect(
      peak(clusters.flatMap(({ name, history }) => history.map((entry) => ({ ...entry, owner: name })))),
    ).toBeLessThanOrEqual(2);
  });

  it.each(SEEDS)("two homes share one cluster, and either finishes what the other began (seed %i)", async (seed) => {
    const random = randomFrom(seed);
    const { world, home, ended } = await useSandbox();
    const rival = await world.addHome();
    const cluster = await addCluster(world, "edge", random);
    const stops = [await injectFaults(home, random, 0.05), await injectFaults(rival, random, 0.05)];
    for (const each of [rival, home]) await each.apply([...DOCUMENTS, upgrade("k3s", ["servers", "workers"])]);
    await world.runFor(Math.floor(random() * 4 * MINUTE));
    await rival.stop();
    await world.runFor(5 * MINUTE);
    for (const stop of stops) stop();

    expect(await ended("k3s")).toMatchObject({ phase: "Succeeded" });
    await rival.restart();
    await world.runUntil(async () => (await rival.status("k3s")).ended, HOUR);
    expect(await rival.status("k3s")).toMatchObject({ phase: "Succeeded" });
    expectUnharmed(cluster);
  });
});
