import { readdirSync, readFileSync } from "node:fs";
import { describe, expect, it, vi } from "vitest";
import { resourceSchema } from "../../../shared/model/resource.ts";
import { setupOf } from "../../support/distributions.ts";
import { recipeUpgrade } from "../../support/documents.ts";
import { expectUntouched, podsOf } from "../../support/sandbox-history.ts";
import { useSandbox } from "../../support/sandbox-pipeline.ts";

// The folder is ./acme, and this is the line in the table.
vi.mock("../../../shared/distributions/table.ts", async (original) => ({
  DISTRIBUTIONS: [...(await original()).DISTRIBUTIONS, (await import("./acme/acme.ts")).acme],
}));

async function useAcme(version: string, worker = {}) {
  const sandbox = await useSandbox();
  const nodes = [
    { name: "s1", roles: ["control-plane"], version },
    { name: "w1", version, ...worker },
  ];
  return { ...sandbox, cluster: await sandbox.world.addCluster({ name: "acme", nodes }) };
}

const versionsIn = (cluster) => cluster.nodes().map(({ kubeletVersion }) => kubeletVersion);

describe("a distribution that is added as one folder and one line", () => {
  it("is detected, follows its channels, and is upgraded one minor at a time with its own image and script", async () => {
    const { world, home, ended, cluster } = await useAcme("v1.32.4+acme1");
    world.fleet.channels.set("https://acme.example/channels/stable", "v1.34.3+acme2");
    world.fleet.channels.set("https://acme.example/channels/v1.33", "v1.33.9+acme1");
    await home.apply([recipeUpgrade({ channel: { acme: "stable" } })]);

    expect(await ended("up")).toMatchObject({ phase: "Succeeded", counts: { Succeeded: 1 } });
    expect((await home.api.listClusters({})).items[0].status.distribution).toBe("acme");
    expect(versionsIn(cluster)).toEqual(["v1.34.3+acme2", "v1.34.3+acme2"]);
    expect(podsOf(cluster)).toEqual([
      ...["33-pull s1", "33-pull w1", "34-pull s1", "34-pull w1"],
      ...["33-snapshot s1", "33-servers s1", "33-workers w1", "34-snapshot s1", "34-servers s1", "34-workers w1"],
    ]);
    const containerOf = (name) =>
      cluster.history.findLast(({ type, plan }) => type === "jobCreated" && plan === name).manifest.spec.template.spec
        .containers[0];
    expect(containerOf("acme-1-34-workers").image).toBe("acme/node-installer:v1.34.3-acme2");
    expect(containerOf("acme-1-34-snapshot").command.at(-1)).toContain("on_host acme backup");
  });

  it("gets its own first build of a plain version, beside a k3s cluster", async () => {
    const { world, home, ended, cluster } = await useAcme("v1.34.1+acme1");
    const k3s = await world.addCluster(setupOf("k3s", { s1: "v1.34.1" }));
    await home.apply([recipeUpgrade({ version: "v1.34.3" })]);

    expect(await ended("up")).toMatchObject({ phase: "Succeeded", counts: { Succeeded: 2 } });
    expect([...versionsIn(cluster), ...versionsIn(k3s)]).toEqual(["v1.34.3+acme1", "v1.34.3+acme1", "v1.34.3+k3s1"]);
  });

  it("has its own preflight check block a cluster before any node is touched", async () => {
    const { world, home, cluster } = await useAcme("v1.34.1+acme1", { labels: { "acme.example/licence": "expired" } });
    await home.apply([recipeUpgrade({ version: "v1.34.1+acme2" })]);
    await world.runFor(10_000);

    expect((await home.status("up")).clusters).toMatchObject([
      { phase: "Blocked", message: "Renew the licence of w1." },
    ]);
    expectUntouched(cluster);
  });

  it.each([
    [{ version: { other: "v1.34.3" } }, /other/],
    [{ version: {} }, /one of k3s, rke2, kubeadm, acme/],
    [{ version: { acme: "v1.34.3+k3s1" } }, /is a release of k3s; write v1\.34\.3\+acme1/],
  ])("is known to the schema, which refuses %j", (kubernetes, message) => {
    expect(() => resourceSchema.parse(recipeUpgrade(kubernetes))).toThrow(message);
  });
});

it("no distribution imports code from the model, which reads their table, or anything from the engine", () => {
  const folder = new URL("../../../shared/distributions/", import.meta.url);
  const imports = readdirSync(folder, { recursive: true })
    .filter((name) => name.endsWith(".ts"))
    .flatMap((name) => readFileSync(new URL(name, folder), "utf8").match(/^import [^;]*;/gm) ?? []);

  expect(imports.filter((line) => line.includes("/model/")).length).toBeGreaterThan(0);
  expect(imports.filter((line) => /^import (?!type )[^;]*\/model\/|\/engine\//.test(line))).toEqual([]);
});
