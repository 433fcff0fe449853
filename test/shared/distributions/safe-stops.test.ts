import { describe, expect, it } from "vitest";
import { formatPreview } from "../../../cli/output/preview.ts";
import { formatStatus } from "../../../cli/output/status.ts";
import { resourceSchema } from "../../../shared/model/resource.ts";
import { HOUR } from "../../../shared/time/clock.ts";
import { allAt, useDistribution } from "../../support/distributions.ts";
import { recipeUpgrade } from "../../support/documents.ts";
import { changesOf, expectUntouched, podsOf } from "../../support/sandbox-history.ts";

// These URLs are answered by the sandbox.
const K3S = "https://update.k3s.io/v1-release/channels";
const THREE = ["s1", "s2", "s3"];

function versionsOf({ history }, node: string): string[] {
  return history.flatMap((entry) => (entry.type === "versionChanged" && entry.node === node ? entry.version : []));
}

describe("several etcd members", () => {
  it("go from v1.33.4 to v1.33.13 through a safe etcd, each step once, and without the workers", async () => {
    const t = await useDistribution("k3s", allAt("v1.33.4", ...THREE, "w1"));
    await t.applyRecipe({ version: "v1.33.13" });
    await t.started("33-10-servers s1");
    expect((await t.after(0)).cluster.warnings).toContainEqual(expect.stringContaining("also stop at v1.33.10+k3s1"));

    const { phase, clusters } = (await t.ended()).status;
    const on = (plan: string): string[] => THREE.map((node) => `${plan} ${node}`);
    expect(phase).toBe("Succeeded");
    expect(podsOf(t.edge)).toEqual([
      ...[...on("33-10-pull"), ...on("33-pull"), "33-pull w1"],
      ...["33-10-snapshot s1", ...on("33-10-servers")],
      ...["33-snapshot s1", ...on("33-servers"), "33-workers w1"],
    ]);
    expect(clusters[0].progress).toEqual({ done: podsOf(t.edge).length, total: podsOf(t.edge).length });
  });

  it("show the added stop with their cluster, in a preview and to the end of the rollout", async () => {
    const t = await useDistribution("k3s", allAt("v1.32.5", "s1", "s2"));
    t.world.fleet.channels.set(`${K3S}/v1.33`, "v1.33.13+k3s2");
    const stops = ["v1.33.10+k3s1", "v1.33.13+k3s1"];
    const heading = `Cluster edge (via ${stops.join(", ")})`;

    const resources = [resourceSchema.parse(recipeUpgrade({ version: "v1.34.9" }))];
    const [preview] = (await t.home.api.preview({ resources })).items;
    expect(preview.clusters).toMatchObject([{ stops }]);
    expect(formatPreview([preview])).toContain(heading);

    const status = await t.runRecipe({ version: "v1.34.9" });
    expect(status.clusters).toMatchObject([{ phase: "Succeeded", stops }]);
    expect(formatStatus(status)).toContainEqual(expect.stringContaining(heading));
  });

  it.each([
    ["k3s", "v1.33.4", "v1.34.4", {}, ["v1.33.8+k3s1", "v1.34.4+k3s1"]],
    ["k3s", "v1.33.4", "v1.34.9", { excludeVersions: ["v1.33.10"] }, ["v1.33.9+k3s1", "v1.34.9+k3s1"]],
    ["k3s", "v1.32.5", "v1.34.9", {}, ["v1.33.10+k3s1", "v1.33.13+k3s1", "v1.34.9+k3s1"]],
    ["k3s", "v1.32.5", "v1.34.4", {}, ["v1.33.8+k3s1", "v1.34.4+k3s1"]],
    ["k3s", "v1.33.8", "v1.34.9", {}, ["v1.34.9+k3s1"]],
    ["k3s", "v1.33.4", "v1.34.9", { ignore: ["EtcdTooOld"] }, ["v1.34.9+k3s1"]],
    ["rke2", "v1.33.4", "v1.34.3", {}, ["v1.33.7+rke2r3", "v1.34.3+rke2r1"]],
  ])("of %s go from %s to %s, with %j, through %j", async (distribution, from, version, spec, way) => {
    const t = await useDistribution(distribution, allAt(from, "s1", "s2"));
    t.world.fleet.channels.set(`${K3S}/v1.33`, "v1.33.13+k3s2");

    expect(await t.runRecipe({ version }, spec)).toMatchObject({ phase: "Succeeded" });
    expect([versionsOf(t.edge, "s1"), versionsOf(t.edge, "s2")]).toEqual([way, way]);
  });

  it("are blocked if no stop is both safe and old enough, and go on to the target that is named", async () => {
    const t = await useDistribution("k3s", allAt("v1.32.5", "s1", "s2"));
    t.world.fleet.channels.set(`${K3S}/v1.33`, "v1.33.13+k3s2");
    await t.applyRecipe({ version: "v1.34.3" });
    await t.world.runFor(HOUR);

    const { reason, message } = (await t.after(0)).cluster;
    expect(reason).toBe("EtcdTooOld");
    expectUntouched(t.edge);
    const [, version] = /oldest target that works is (\S+)\./.exec(message) ?? [];
    expect(await t.runRecipe({ version })).toMatchObject({ phase: "Succeeded" });
    expect(versionsOf(t.edge, "s2")).toEqual(["v1.33.8+k3s1", "v1.34.3+k3s3"]);
  });
});

it("adds no stop for a lone etcd member", async () => {
  const t = await useDistribution("k3s", allAt("v1.33.4", "s1"));
  await t.runRecipe({ version: "v1.33.13" });
  expect(changesOf(t.edge)).toEqual(["33-snapshot s1", "33-servers s1"]);
});

it.each([
  ["v1.31.2", "v1.34.3", [], ["v1.32.11+k3s1", "v1.33.7+k3s1"]],
  ["v1.31.2", "v1.34.3", ["v1.33.7", "v1.33.13"], ["v1.32.10+k3s1", "v1.33.6+k3s1"]],
  ["v1.32.5", "v1.34.12", [], ["v1.33.13+k3s2"]],
  ["v1.34.5", "v1.36.39", [], ["v1.35.9+k3s1"]],
  ["v1.34.5", "v1.36.40", [], ["v1.35.44+k3s1"]],
])("a k3s walk from %s to %s, without %j, stops at %j", async (from, version, excludeVersions, stops) => {
  const t = await useDistribution("k3s", allAt(from, "c1"));
  for (const newest of ["v1.32.13+k3s1", "v1.33.13+k3s2", "v1.35.44+k3s1"]) {
    t.world.fleet.channels.set(`${K3S}/${newest.slice(0, 5)}`, newest);
  }

  const spec = excludeVersions.length > 0 ? { excludeVersions } : {};
  expect(await t.runRecipe({ version }, spec)).toMatchObject({ phase: "Succeeded", targets: [{ stops }] });
  expect(versionsOf(t.edge, "c1")).toEqual([...stops, `${version}+k3s1`]);
});

it("does not drain a node with a younger build that joins once the cluster has begun", async () => {
  const t = await useDistribution("k3s", allAt("v1.33.4", "c1", "w1"));
  await t.applyRecipe({ version: "v1.34.3" });
  await t.started("34-servers c1");
  t.edge.addNode({ name: "w2", version: "v1.33.13+k3s1" });

  expect((await t.after(HOUR)).cluster).toMatchObject({
    reason: "BuildTooOld",
    message: expect.stringMatching(/w2.*v1\.34\.9/),
  });
  expect(t.edge.history.filter(({ type, node }) => type === "cordon" && node === "w2")).toEqual([]);
  expect(await t.runRecipe({ version: "v1.34.9" })).toMatchObject({ phase: "Succeeded" });
});
