import { describe, expect, it } from "vitest";
import { HOUR, MINUTE } from "../../../shared/time/clock.ts";
import { loadSimulation } from "../../simulation/bundle.mjs";
import { heavyFaults } from "../../simulation/faults/call-faults.ts";
import { allAt, DISTRIBUTIONS, setupOf, TARGETS, useDistribution } from "../../support/distributions.ts";
import { recipeUpgrade } from "../../support/documents.ts";
import { changesOf, expectUntouched, podsOf } from "../../support/sandbox-history.ts";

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

describe.each(DISTRIBUTIONS)("an upgrade of %s across several minors", (distribution) => {
  const serverAt = (minor) => [
    `${minor}-snapshot s1`,
    ...(distribution === "kubeadm" ? [`${minor}-apply s1`] : []),
    `${minor}-servers s1`,
  ];
  const hopTo = (minor) => [...serverAt(minor), `${minor}-workers w1`];

  it("pulls for every stop, and then goes one minor at a time, with a snapshot before each", async () => {
    const t = await useDistribution(distribution, allAt("v1.31.2", "s1", "w1"));
    const { phase, clusters } = await t.runRecipe(VIA);

    expect(phase).toBe("Succeeded");
    const pulls = [32, 33, 34].flatMap((minor) => [`${minor}-pull s1`, `${minor}-pull w1`]);
    expect(podsOf(t.edge)).toEqual([...pulls, ...[32, 33, 34].flatMap(hopTo)]);
    expect(clusters[0].progress).toEqual({ done: podsOf(t.edge).length, total: podsOf(t.edge).length });
    const marks = t.edge.nodes().flatMap(({ labels, annotations }) => Object.keys({ ...labels, ...annotations }));
    expect(marks.filter((key) => /-1-3[23]-|-pull$/.test(key))).toEqual([]);
  });

  it("brings lagging workers up before the servers go on", async () => {
    const t = await useDistribution(distribution, { s1: "v1.33.11", w1: "v1.31.2", w2: "v1.33.11" });

    expect(await t.runRecipe(VIA)).toMatchObject({ phase: "Succeeded" });
    expect(changesOf(t.edge)).toEqual(["32-workers w1", "33-workers w1", ...hopTo(34), "34-workers w2"]);
  });

  it("patches a cluster within its own minor first, if via says so", async () => {
    const t = await useDistribution(distribution, allAt("v1.33.2", "s1", "w1"));
    await t.runRecipe(VIA);

    expect(changesOf(t.edge)).toEqual([33, 34].flatMap(hopTo));
  });

  it("is refused if via does not reach back to the oldest node", async () => {
    const t = await useDistribution(distribution, { s1: "v1.32.1", w1: "v1.31.2" });

    expect(await t.runRecipe({ via: ["v1.33.11"] })).toMatchObject({
      phase: "Failed",
      reason: "VersionSkew",
      message: expect.stringMatching(/w1.*without v1\.32/),
    });
    expect(t.edge.history).toEqual([]);
  });

  it("does not set out for a last stop that does not exist", async () => {
    const t = await useDistribution(distribution, allAt("v1.31.2", "s1", "w1"));
    t.edge.script({ plan: `${distribution}-1-34-pull`, step: "pull", imagePull: true });

    expect(await t.runRecipe(VIA)).toMatchObject({ phase: "Failed", reason: "ImagePull" });
    expectUntouched(t.edge);
  });

  it("goes through no excluded version", async () => {
    const t = await useDistribution(distribution, allAt("v1.31.2", "s1", "w1"));
    await t.applyRecipe(VIA, { excludeVersions: ["v1.33.11"] });
    await t.world.runFor(10 * MINUTE);

    expect(await t.home.status("up")).toMatchObject({ reason: "VersionExcluded" });
    expect(t.edge.history).toEqual([]);
  });

  it("leaves a worker that is down no more than three minors behind, and takes it along once it is back", async () => {
    const t = await useDistribution(distribution, {
      ...allAt("v1.30.2", "s1", "w1"),
      w2: { version: "v1.30.2", ready: false },
    });
    await t.applyRecipe({ via: ["v1.31.9", ...VIA.via] });

    expect((await t.after(HOUR)).cluster).toMatchObject({
      phase: "Blocked",
      reason: "VersionSkew",
      message: expect.stringContaining("w2"),
    });
    expect(minorOf(t.edge.node("s1").kubeletVersion)).toBe(33);
    t.edge.setReady("w2", true);
    expect((await t.ended()).status).toMatchObject({ phase: "Succeeded" });
    expectNoSkew(t.edge, distribution, "v1.30.2");
    expect(changesOf(t.edge).indexOf("31-workers w2")).toBeLessThan(
      changesOf(t.edge).findIndex((pod) => /34-(apply|servers)/.test(pod)),
    );
  });

  it("stops when a node goes down after an earlier stop", async () => {
    const t = await useDistribution(distribution, allAt("v1.31.2", "s1", "w1", "w2"));
    await t.applyRecipe(VIA);
    await t.started("32-workers w2");
    t.edge.setReady("w1", false);

    expect((await t.after(HOUR)).cluster).toMatchObject({ phase: "Blocked", reason: "NodeNotReady" });
    expect(changesOf(t.edge).at(-1)).toBe("32-workers w2");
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

  async function upgradeWithFaults(runtime, seed, faults) {
    const setup = { runtime, seed, clusters: [setupOf(distribution, fleet)] };
    const violations = await runScripted(setup, async ({ world, clusters, apply, runFor, runUntilEnded }) => {
      world.faults.enable(faults);
      apply(recipeUpgrade({ version: TARGETS[distribution], ...VIA }, anyEtcd));
      await runFor(30 * MINUTE);
      world.stopFaults();

      expect(await runUntilEnded("up")).toMatchObject({ phase: "Succeeded" });
      expectOnceEach(clusters[0]);
    });
    expect(violations).toEqual([]);
  }

  it.each(SEEDS)("keeps the skew policy through crashes and lost messages (seed %i)", (seed) =>
    upgradeWithFaults("embedded", seed, heavyFaults(0.05)),
  );

  it.each(SEEDS)("keeps it with workers that race (seed %i)", (seed) =>
    upgradeWithFaults("on Lambda", seed, { messageDuplicated: 0.1, messageLost: 0.1, workerStalls: 0.002 }),
  );
});
