import { describe, expect, it } from "vitest";
import { HOUR, MINUTE } from "../../../shared/time/clock.ts";
import { loadSimulation } from "../../simulation/bundle.mjs";
import { heavyFaults } from "../../simulation/faults/call-faults.ts";
import {
  allAt,
  builtIn,
  changesOf,
  DISTRIBUTIONS,
  expectUntouched,
  podsOf,
  setupOf,
  TARGETS,
  useCluster,
} from "./scene.ts";

const VIA = { via: ["v1.32.11", "v1.33.11"] };
const SEEDS = Array.from({ length: Number(process.env.FLEETROLL_TEST_SEEDS ?? 1) }, (_, index) => index + 1);
const minorOf = (version) => Number(version.split(".")[1]);

const { runScripted } = await loadSimulation();

/** Replays every change of a version, and holds the skew policy against each moment. */
function expectNoSkew(cluster, distribution, from) {
  const kubelets = Object.fromEntries(cluster.nodes().map(({ name }) => [name, minorOf(from)]));
  const apiServers = Object.fromEntries(Object.entries(kubelets).filter(([name]) => name[0] === "s"));
  for (const { type, node, version } of cluster.history.filter((entry) => entry.version)) {
    const changed = type === "controlPlaneChanged" ? apiServers : kubelets;
    expect(minorOf(version) - changed[node]).toBe(1);
    changed[node]++;
    if (distribution !== "kubeadm" && node in apiServers) apiServers[node]++;
    const [oldest, newest] = [Math.min, Math.max].map((pick) => pick(...Object.values(apiServers)));
    expect(newest - oldest).toBeLessThanOrEqual(1);
    const followers = Object.entries(kubelets).filter(([name]) => distribution === "kubeadm" || name[0] === "w");
    for (const [, minor] of followers) expect(minor).toBeLessThanOrEqual(oldest);
  }
  expect(new Set([...Object.values(kubelets), ...Object.values(apiServers)])).toEqual(new Set([34]));
}

describe.each(DISTRIBUTIONS)("a walk of %s", (distribution) => {
  const serverAt = (minor) => [
    `${minor}-snapshot s1`,
    ...(distribution === "kubeadm" ? [`${minor}-apply s1`] : []),
    `${minor}-servers s1`,
  ];
  const legTo = (minor) => [...serverAt(minor), `${minor}-workers w1`];

  it("pulls for every stop, and then goes one minor at a time, with a snapshot before each", async () => {
    const t = await useCluster(distribution, allAt("v1.31.2", "s1", "w1"));
    const { phase, clusters } = await t.run(VIA);

    expect(phase).toBe("Succeeded");
    const pulls = [32, 33, 34].flatMap((minor) => [`${minor}-pull s1`, `${minor}-pull w1`]);
    expect(podsOf(t.cluster)).toEqual([...pulls, ...[32, 33, 34].flatMap(legTo)]);
    expect(clusters[0].progress).toEqual({ done: podsOf(t.cluster).length, total: podsOf(t.cluster).length });
    const marks = t.cluster.nodes().flatMap(({ labels, annotations }) => Object.keys({ ...labels, ...annotations }));
    expect(marks.filter((key) => /-1-3[23]-|-pull$/.test(key))).toEqual([]);
  });

  it("brings lagging workers up before the servers go on", async () => {
    const t = await useCluster(distribution, { s1: "v1.33.11", w1: "v1.31.2", w2: "v1.33.11" });

    expect(await t.run(VIA)).toMatchObject({ phase: "Succeeded" });
    expect(changesOf(t.cluster)).toEqual(["32-workers w1", "33-workers w1", ...legTo(34), "34-workers w2"]);
  });

  it("patches a cluster within its own minor first, if via says so", async () => {
    const t = await useCluster(distribution, allAt("v1.33.2", "s1", "w1"));
    await t.run(VIA);

    expect(changesOf(t.cluster)).toEqual([33, 34].flatMap(legTo));
  });

  it("is refused if via does not reach back to the oldest node", async () => {
    const t = await useCluster(distribution, { s1: "v1.32.1", w1: "v1.31.2" });

    expect(await t.run({ via: ["v1.33.11"] })).toMatchObject({
      phase: "Failed",
      reason: "VersionSkew",
      message: expect.stringMatching(/w1.*without v1\.32/),
    });
    expect(t.cluster.history).toEqual([]);
  });

  it("does not set out for a last stop that does not exist", async () => {
    const t = await useCluster(distribution, allAt("v1.31.2", "s1", "w1"));
    t.cluster.script({ plan: `${distribution}-1-34-pull`, step: "pull", imagePull: true });

    expect(await t.run(VIA)).toMatchObject({ phase: "Failed", reason: "ImagePull" });
    expectUntouched(t.cluster);
  });

  it("goes through no excluded version", async () => {
    const t = await useCluster(distribution, allAt("v1.31.2", "s1", "w1"));
    await t.apply(VIA, { excludeVersions: ["v1.33.11"] });
    await t.world.runFor(10 * MINUTE);

    expect(await t.home.status("up")).toMatchObject({ reason: "VersionExcluded" });
    expect(t.cluster.history).toEqual([]);
  });

  it("leaves a worker that is down no more than three minors behind, and takes it along once it is back", async () => {
    const t = await useCluster(distribution, {
      ...allAt("v1.30.2", "s1", "w1"),
      w2: { version: "v1.30.2", ready: false },
    });
    await t.apply({ via: ["v1.31.9", ...VIA.via] });
    await t.world.runFor(HOUR);

    expect(await t.status()).toMatchObject({
      phase: "Blocked",
      reason: "VersionSkew",
      message: expect.stringContaining("w2"),
    });
    expect(minorOf(t.node("s1").kubeletVersion)).toBe(33);
    t.cluster.setReady("w2", true);
    expect(await t.ended("up")).toMatchObject({ phase: "Succeeded" });
    expectNoSkew(t.cluster, distribution, "v1.30.2");
    expect(changesOf(t.cluster).indexOf("31-workers w2")).toBeLessThan(
      changesOf(t.cluster).findIndex((pod) => /34-(apply|servers)/.test(pod)),
    );
  });

  it("stops when a node goes down after an earlier stop", async () => {
    const t = await useCluster(distribution, allAt("v1.31.2", "s1", "w1", "w2"));
    await t.apply(VIA);
    await t.started("32-workers w2");
    t.cluster.setReady("w1", false);
    await t.world.runFor(HOUR);

    expect(await t.status()).toMatchObject({ phase: "Blocked", reason: "NodeNotReady" });
    expect(changesOf(t.cluster).at(-1)).toBe("32-workers w2");
  });

  const fleet = allAt("v1.31.2", "s1", "s2", "s3", "w1", "w2");
  // The first build of v1.32.11 has an etcd that the preflight stops on.
  const anyEtcd = { ignore: ["EtcdTooOld"] };
  function expectOnceEach(cluster) {
    const changes = changesOf(cluster).filter((pod) => !pod.includes("snapshot"));
    expect(changes).toEqual([...new Set(changes)]);
    expect(changes.filter((pod) => pod.includes("apply"))).toHaveLength(distribution === "kubeadm" ? 3 : 0);
    expectNoSkew(cluster, distribution, "v1.31.2");
  }

  async function walkWithFaults(runtime, seed, faults) {
    const setup = { runtime, seed, clusters: [setupOf(distribution, fleet)] };
    const violations = await runScripted(setup, async ({ world, clusters, apply, runFor, runUntilEnded }) => {
      world.faults.enable(faults);
      apply(builtIn({ version: TARGETS[distribution], ...VIA }, anyEtcd));
      await runFor(30 * MINUTE);
      world.stopFaults();

      expect(await runUntilEnded("up")).toMatchObject({ phase: "Succeeded" });
      expectOnceEach(clusters[0]);
    });
    expect(violations).toEqual([]);
  }

  it.each(SEEDS)("keeps the skew policy through crashes and lost messages (seed %i)", (seed) =>
    walkWithFaults("embedded", seed, heavyFaults(0.05)),
  );

  it.each(SEEDS)("keeps it with workers that race (seed %i)", (seed) =>
    walkWithFaults("on Lambda", seed, { messageDuplicated: 0.1, messageLost: 0.1, workerStalls: 0.002 }),
  );
});
