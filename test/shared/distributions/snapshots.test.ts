import { describe, expect, it } from "vitest";
import { HOUR, MINUTE } from "../../../shared/time/clock.ts";
import { allAt, DISTRIBUTIONS, TARGETS, useDistribution } from "../../support/distributions.ts";
import { changesOf, expectUntouched } from "../../support/sandbox-history.ts";

const V = "v1.33.11";
const snapshotsOf = (cluster) => changesOf(cluster).filter((pod) => pod.includes("snapshot"));

describe.each(DISTRIBUTIONS)("%s", (distribution) => {
  it("records where the snapshot is", async () => {
    const t = await useDistribution(distribution, allAt(V, "s1", "s2", "s3"));
    const snapshot = "/var/lib/fleetroll/snapshots/one.db";
    t.edge.script({ step: "snapshot", logs: ["saving", `snapshot: ${snapshot}`] });
    const { clusters } = await t.runRecipe();

    expect(clusters[0].nodes.filter((node) => node.snapshot)).toMatchObject([{ name: "s1", snapshot }]);
    expect(JSON.parse(t.edge.node("s1").annotations[`upgraded.fleetroll/${distribution}-1-34-snapshot`])).toMatchObject(
      {
        snapshot,
      },
    );
    expect((await t.home.api.listEvents({})).items.filter(({ type }) => type === "SnapshotTaken")).toMatchObject([
      { node: "s1", message: expect.stringContaining(snapshot) },
    ]);
  });

  it("upgrades nothing if the snapshot fails, and goes on after a retry", async () => {
    const t = await useDistribution(distribution, allAt(V, "s1", "w1"));
    t.edge.script({ step: "snapshot", exitCode: 1, logs: ["no space left"], times: 2 });

    expect(await t.runRecipe({}, { strategy: { retries: 1 } })).toMatchObject({
      ...{ phase: "Failed", reason: "JobFailed" },
      message: expect.stringMatching(/snapshot Job.*no space left/),
    });
    expectUntouched(t.edge);
    await t.home.api.retry({ upgrade: "up" });
    expect((await t.ended()).status).toMatchObject({ phase: "Succeeded" });
  });

  it("takes none with snapshot: false, or for workers alone", async () => {
    const off = await useDistribution(distribution, { s1: V });
    const workers = await useDistribution(distribution, { s1: TARGETS[distribution], w1: V });
    await off.runRecipe({ snapshot: false });
    await workers.runRecipe();

    expect(changesOf(off.edge).at(-1)).toBe("34-servers s1");
    expect(snapshotsOf(off.edge)).toEqual([]);
    expect(changesOf(workers.edge)).toEqual(["34-workers w1"]);
  });

  it.each([
    [HOUR, 1],
    [7 * HOUR, 2],
  ])("after a pause of %i ms before the first server, has taken %i", async (pauseMs, taken) => {
    const t = await useDistribution(distribution, allAt(V, "s1", "w1"));
    await t.applyRecipe(
      {},
      { checks: [{ name: "gate", resource: { apiVersion: "v1", kind: "Gate", expression: "true" } }] },
    );
    const open = () => t.edge.putObject({ apiVersion: "v1", kind: "Gate", metadata: { name: "gate" } });
    const gate = open();
    await t.started("34-snapshot s1");
    gate.release();
    await t.world.runFor(pauseMs);
    open();

    expect((await t.ended()).status).toMatchObject({ phase: "Succeeded" });
    expect(snapshotsOf(t.edge)).toHaveLength(taken);
  });

  it("takes no second one once a server has been changed", async () => {
    const t = await useDistribution(distribution, allAt(V, "s1", "s2", "s3"));
    await t.applyRecipe();
    await t.world.runUntil(() => changesOf(t.edge).length === 2);
    await t.home.api.pause({ upgrade: "up" });
    await t.world.runFor(7 * HOUR);
    await t.home.api.resume({ upgrade: "up" });

    expect((await t.ended()).status).toMatchObject({ phase: "Succeeded" });
    expect(snapshotsOf(t.edge)).toHaveLength(1);
  });
});

it("copies the SQLite file of a lone k3s server", async () => {
  const t = await useDistribution("k3s", allAt(V, "c1", "w1"));
  await t.runRecipe();

  expect(snapshotsOf(t.edge)).toEqual(["34-snapshot c1"]);
});

it.each([
  ["k3s", { c1: { version: V, shows: { externalDatastore: true } } }, {}],
  ["rke2", allAt(V, "c1", "c2"), {}],
  ["kubeadm", { s1: V }, { kubeadm: { version: V, externalEtcd: true } }],
])("reports the external datastore of %s, also after the end", async (distribution, nodes, rest) => {
  const t = await useDistribution(distribution, nodes, rest);
  const { phase, clusters } = await t.runRecipe();

  expect(phase).toBe("Succeeded");
  expect(clusters[0].warnings).toContainEqual(expect.stringContaining("datastore is external"));
  expect(snapshotsOf(t.edge)).toEqual([]);
});

it("moves to another etcd member when its node is skipped, and is never skipped with it", async () => {
  const t = await useDistribution("k3s", allAt(V, "c1", "e1", "e2"));
  t.edge.script({ step: "snapshot", exitCode: 1 });
  await t.runRecipe({}, { strategy: { retries: 0 } });
  for (const node of ["e1", "e2"]) {
    await t.home.api.skip({ upgrade: "up", cluster: "edge", node });
    await t.world.runFor(5 * MINUTE);
  }

  expect(snapshotsOf(t.edge)).toEqual(["34-snapshot e1", "34-snapshot e2"]);
  expect((await t.after(0)).cluster).toMatchObject({ phase: "Failed", reason: "NoSnapshot" });
  expectUntouched(t.edge);
});
