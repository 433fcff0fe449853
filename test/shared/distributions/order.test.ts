import { describe, expect, it } from "vitest";
import { VERSION } from "../../../shared/product.ts";
import { MINUTE } from "../../../shared/time/clock.ts";
import { allAt, BUILDS, DISTRIBUTIONS, TARGETS, useDistribution } from "../../support/distributions.ts";
import { changesOf, expectUntouched, peak, podsOf } from "../../support/sandbox-history.ts";

const V = "v1.33.11";
const containerOf = (job) => job.spec.template.spec.containers[0];

describe.each(["k3s", "rke2"])("%s", (distribution) => {
  it("pulls everywhere, takes a snapshot, and then does etcd, the control plane and the workers", async () => {
    const t = await useDistribution(distribution, allAt(V, "c1", "e1", "s1", "s2", "w1"));

    expect(await t.runRecipe()).toMatchObject({ phase: "Succeeded" });
    expect(podsOf(t.edge)).toEqual([
      ...["e1", "s1", "s2", "c1", "w1"].map((node) => `34-pull ${node}`),
      ...["34-snapshot e1", "34-etcd e1", "34-servers s1", "34-servers s2", "34-servers c1", "34-workers w1"],
    ]);
    const tag = `${TARGETS[distribution]}${BUILDS[distribution].replace("+", "-")}`;
    expect(containerOf(t.jobOf("pull"))).toMatchObject({
      name: "pull",
      image: `rancher/${distribution}-upgrade:${tag}`,
    });
    expect(containerOf(t.jobOf("workers"))).toMatchObject({
      name: "upgrade",
      image: `rancher/${distribution}-upgrade:${tag}`,
    });
    expect(containerOf(t.jobOf("snapshot"))).toMatchObject({ name: "snapshot", image: "busybox:1.37" });
  });
});

describe.each(DISTRIBUTIONS)("%s", (distribution) => {
  it("drains by default, servers too, and leaves no cordon", async () => {
    const t = await useDistribution(distribution, allAt(V, "s1", "w1"));
    for (const node of ["s1", "w1"]) t.edge.addPod({ name: `app-${node}`, node });
    await t.runRecipe();

    expect(new Set(t.edge.history.flatMap(({ type, node }) => (type === "eviction" ? node : [])))).toEqual(
      new Set(["s1", "w1"]),
    );
    expect(t.edge.nodes().map(({ unschedulable }) => unschedulable)).toEqual([false, false]);
  });

  it.each([
    ["the only node", { s1: V }, {}],
    ["a role with drain: false", allAt(V, "s1", "w1"), { strategy: { servers: { drain: false } } }],
  ])("cordons and does not drain %s", async (_name, nodes, spec) => {
    const t = await useDistribution(distribution, nodes);
    t.edge.addPod({ name: "app", node: "s1", controller: "none" });

    expect(await t.runRecipe({}, spec)).toMatchObject({ phase: "Succeeded" });
    expect(t.edge.history.filter(({ node, type }) => node === "s1" && /cordon|evict/.test(type))).toMatchObject([
      { type: "cordon" },
      { type: "uncordon" },
    ]);
  });

  it("takes a percentage of the workers at once, and never a quorum of the servers", async () => {
    const t = await useDistribution(distribution, allAt(V, "s1", "s2", "s3", "w1", "w2", "w3", "w4", "w5"));
    await t.runRecipe({}, { strategy: { servers: { concurrency: 3 }, workers: { concurrency: "50%" } } });
    const down = (prefix) =>
      peak(t.edge.history.filter(({ node }) => node[0] === prefix).map((each) => ({ ...each, owner: each.node })));

    expect([down("s"), down("w")]).toEqual([1, 2]);
  });

  it("does nothing again after an edit, and takes a late node without another snapshot", async () => {
    const t = await useDistribution(distribution, allAt(V, "s1", "w1"));
    await t.runRecipe();
    const before = podsOf(t.edge).length;
    await t.applyRecipe(
      { registry: "mirror.example.com", patches: "/etc/patches" },
      { strategy: { workers: { concurrency: 5 } } },
    );
    t.edge.addNode({ name: "w2", version: V + BUILDS[distribution] });
    await t.home.api.clusterChanged({ cluster: "edge" });
    await t.world.runFor(10 * MINUTE);

    expect(podsOf(t.edge).slice(before)).toEqual(["34-pull w2", "34-workers w2"]);
  });

  it("records on each node who last changed it", async () => {
    const t = await useDistribution(distribution, allAt(V, "s1", "w1"));
    await t.runRecipe();

    for (const { annotations } of t.edge.nodes()) {
      const { fleetroll, kubeadm } = JSON.parse(annotations["fleetroll/changed-by"]);
      expect([fleetroll, kubeadm]).toEqual([VERSION, distribution === "kubeadm" ? "v1.34.3" : undefined]);
    }
  });

  it("takes no node down while the last of them cannot pull", async () => {
    const t = await useDistribution(distribution, allAt(V, "s1", "w1", "w2"));
    const missing = t.edge.script({ node: "w2", step: "pull", imagePull: true });
    await t.applyRecipe();

    expect((await t.after(5 * MINUTE)).cluster).toMatchObject({ phase: "Blocked", reason: "ImagePull" });
    expectUntouched(t.edge);
    missing.release();
    expect((await t.ended()).status).toMatchObject({ phase: "Succeeded" });
  });

  it("does not pull with prePull: false", async () => {
    const t = await useDistribution(distribution, { s1: V });

    expect(await t.runRecipe({}, { strategy: { prePull: false } })).toMatchObject({ phase: "Succeeded" });
    expect(podsOf(t.edge)).toEqual(changesOf(t.edge));
  });

  it("never downgrades", async () => {
    const t = await useDistribution(distribution, allAt("v1.35.0", "s1", "w1"));

    expect((await t.runRecipe()).clusters).toMatchObject([{ phase: "Skipped", reason: "AlreadyNewer" }]);
    expect(t.edge.history).toEqual([]);
  });

  it("keeps a failure when a node joins, though that changes a percentage", async () => {
    const t = await useDistribution(distribution, allAt(V, "s1", "w1", "w2", "w3"));
    t.edge.script({ node: "w1", exitCode: 1 });
    const spec = {
      strategy: { retries: 0, workers: { concurrency: "50%" } },
      stages: [{ name: "all", maxFailures: 1 }],
    };
    await t.runRecipe({}, spec);
    const before = podsOf(t.edge);
    t.edge.addNode({ name: "w4", version: V + BUILDS[distribution] });
    await t.home.apply([{ ...(await t.home.api.listUpgrades({})).items[0], status: undefined }], {});

    expect((await t.after(10 * MINUTE)).cluster).toMatchObject({ phase: "Failed", reason: "JobFailed" });
    expect(podsOf(t.edge)).toEqual(before);
  });
});

describe("a registry", () => {
  it.each([
    [{}, "mirror.example.com:5000/hub/library/busybox:1.37"],
    [{ image: "tools/shell" }, "mirror.example.com:5000/hub/tools/shell:latest"],
    [{ image: "other.example.com/shell:1" }, "other.example.com/shell:1"],
  ])("serves every image that names none of its own: %j", async (settings, shell) => {
    const t = await useDistribution("k3s", { s1: V });
    await t.runRecipe({ registry: "mirror.example.com:5000/hub", ...settings });

    expect(containerOf(t.jobOf("snapshot")).image).toBe(shell);
    for (const plan of ["pull", "servers"])
      expect(containerOf(t.jobOf(plan)).image).toBe("mirror.example.com:5000/hub/rancher/k3s-upgrade:v1.34.7-k3s1");
  });
});
