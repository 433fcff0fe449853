import { describe, expect, it } from "vitest";
import { MINUTE, SECOND } from "../../../shared/time/clock.ts";
import { loadSimulation } from "../../simulation/bundle.mjs";
import { heavyFaults } from "../../simulation/faults/call-faults.ts";
import { Random } from "../../simulation/random.ts";
import { NEW, OLD, OLD_MEMBER, plan, SERVERS, upgrade, WORKERS } from "../../support/documents.ts";
import { NIGHTLY } from "../../support/nightly.ts";
import { peak } from "../../support/sandbox-history.ts";

const SEEDS = Array.from({ length: Number(process.env.FLEETROLL_TEST_SEEDS ?? (NIGHTLY ? 12 : 2)) }, (_, n) => n + 1);
const PLANS = [
  plan("servers", { nodeSelector: SERVERS, concurrency: 3 }),
  plan("workers", { nodeSelector: WORKERS, concurrency: 2, drain: {}, prepare: { image: "busybox" } }),
];
const SERVER_NAMES = ["s1", "s2", "s3"];
const WORKER_NAMES = ["w1", "w2", "w3"];

const { runScripted } = await loadSimulation();

/** Runs the script on clusters of three servers and three workers. The checker must find nothing. */
async function withClusters(seed, names, script) {
  const random = new Random(seed);
  const clusters = names.map((name) => ({
    name,
    jobMs: random.between(0, 40 * SECOND),
    nodes: [
      ...SERVER_NAMES.map((node) => ({ name: node, roles: ["control-plane", "etcd"], version: OLD_MEMBER })),
      ...WORKER_NAMES.map((node) => ({ name: node, version: OLD })),
    ].map((node) => ({ ...node, lease: random.chance(0.5) })),
  }));
  const violations = await runScripted({ runtime: "embedded", seed, clusters }, (controls) => {
    for (const cluster of controls.clusters) {
      for (const node of WORKER_NAMES) cluster.addPod({ name: `app-${node}`, node });
    }
    return script(controls);
  });
  expect(violations).toEqual([]);
}

function expectUpgradedOnceWithinBudgets(cluster) {
  const of = (prefix) =>
    cluster.history.filter(({ node }) => node.startsWith(prefix)).map((entry) => ({ ...entry, owner: entry.node }));
  expect(peak(of("s"))).toBe(1);
  expect(peak(of("w"))).toBeLessThanOrEqual(2);
  const upgraded = cluster.history
    .filter(({ type, step }) => type === "podStarted" && step === "upgrade")
    .map(({ node }) => node);
  expect(upgraded.slice(0, 3).sort()).toEqual(SERVER_NAMES);
  expect(upgraded.slice(3).sort()).toEqual(WORKER_NAMES);
  const unfinished = ({ unschedulable, kubeletVersion }) => unschedulable || kubeletVersion !== NEW;
  expect(cluster.nodes().filter(unfinished)).toEqual([]);
}

describe("with handlers that crash, and messages that are lost, duplicated and late", () => {
  it.each(SEEDS)("a fleet is upgraded once and within its budgets (seed %i)", (seed) =>
    withClusters(seed, ["a", "b", "c"], async ({ world, clusters, apply, command, runFor, runUntilEnded }) => {
      world.faults.enable(heavyFaults(0.08));
      apply(...PLANS, upgrade("k3s", ["servers", "workers"], { stages: [{ name: "all", concurrency: 2 }] }));
      for (let count = 0; count < 6; count++) {
        await runFor(world.random.between(0, 3 * MINUTE));
        command(count % 2 === 0 ? "pause" : "resume", "k3s");
      }
      await runFor(20 * MINUTE);
      world.stopFaults();

      const ended = await runUntilEnded("k3s");
      expect(ended).toMatchObject({ phase: "Succeeded", counts: { Succeeded: 3 }, inProgress: 0 });
      for (const cluster of clusters) expectUpgradedOnceWithinBudgets(cluster);
      const byCluster = clusters.flatMap(({ name, history }) => history.map((entry) => ({ ...entry, owner: name })));
      expect(peak(byCluster)).toBeLessThanOrEqual(2);
    }),
  );

  it.each(SEEDS)("two homes share one cluster, and either finishes what the other began (seed %i)", (seed) =>
    withClusters(seed, ["edge"], async ({ world, clusters, apply, addPipeline, runFor, runUntilEnded }) => {
      const other = addPipeline("b");
      await runFor(5 * SECOND);
      world.faults.enable(heavyFaults(0.05));
      for (const applyTo of [other.apply, apply]) applyTo(...PLANS, upgrade("k3s", ["servers", "workers"]));
      await runFor(world.random.between(0, 4 * MINUTE));
      other.process.stop();
      await runFor(5 * MINUTE);
      world.stopFaults();

      expect(await runUntilEnded("k3s")).toMatchObject({ phase: "Succeeded" });
      other.process.start();
      expect(await runUntilEnded("k3s", other)).toMatchObject({ phase: "Succeeded" });
      expectUpgradedOnceWithinBudgets(clusters[0]);
    }),
  );
});
