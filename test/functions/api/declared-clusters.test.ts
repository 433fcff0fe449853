import { describe, expect, it } from "vitest";
import { DAY, HOUR, MINUTE } from "../../../shared/time/clock.ts";
import { cluster, OS_IMAGE, plan, upgrade } from "../../support/documents.ts";
import { CANARY, useFleet } from "../../support/sandbox-fleet.ts";

const documents = (spec = {}) => [plan("os", { version: "1", ...OS_IMAGE }), upgrade("up", ["os"], spec)];
const HOLIDAYS = { freezes: [{ name: "holidays", from: "2027-12-20", to: "2027-12-30" }] };

describe("a Cluster that is applied before it is imported", () => {
  it("is NotImported, holds nothing back, and keeps its freeze through the import", async () => {
    const { home, add, statusAfter, starts } = await useFleet({ edge: {} }, { start: "2027-12-29T00:00:00Z" });
    const applied = await home.apply([...documents(), cluster("new", HOLIDAYS, { ring: "shop" })]);
    expect(applied.items).toContainEqual({ kind: "Cluster", name: "new", result: "created" });
    expect(applied.notes).toContainEqual(expect.stringContaining("Not imported yet: new"));
    const status = await statusAfter(10 * MINUTE);
    expect(status).toMatchObject({ phase: "Succeeded", warnings: ["1 cluster will take part once imported."] });
    expect(status.clusters.find(({ name }) => name === "new")).toMatchObject({ reason: "NotImported" });
    expect((await home.api.listClusters({ name: "new" })).items[0].status).toEqual({
      reason: "NotImported",
      message: expect.stringContaining("fleetroll import new"),
    });
    expect(await home.api.explain({ cluster: "new" })).toMatchObject({ reason: "NotImported" });

    await add("new", { region: "eu" });
    expect((await home.api.listClusters({ name: "new" })).items).toMatchObject([
      { metadata: { labels: { ring: "shop", region: "eu" } }, spec: HOLIDAYS },
    ]);
    expect(await statusAfter(HOUR)).toMatchObject({ phase: "Running", reason: "Frozen" });
    expect(starts("new")).toEqual([]);
    expect(await statusAfter(2 * DAY)).toMatchObject({ phase: "Succeeded", counts: { Succeeded: 2 }, warnings: [] });
  });

  it("keeps its settings when it is imported with an agent", async () => {
    const { home } = await useFleet({});
    await home.apply([cluster("ship", HOLIDAYS)]);
    expect(await home.api.importAgent({ name: "ship" })).toMatchObject({ warnings: [] });
    expect((await home.api.listClusters({})).items).toMatchObject([{ spec: HOLIDAYS, status: { agent: {} } }]);
  });

  it("is no evidence, for a rollout or for a stage", async () => {
    const { home, add, statusAfter, starts } = await useFleet({});
    await home.apply([...documents({ stages: [CANARY, { name: "rest" }] }), cluster("lab", {}, { ring: "canary" })]);
    expect(await statusAfter(HOUR)).toMatchObject({ phase: "Pending", reason: "NotImported" });
    await add("shop");
    expect(await statusAfter(HOUR)).toMatchObject({ reason: "NothingVerified" });
    expect(starts("shop")).toEqual([]);
    await add("lab");
    expect(await statusAfter(HOUR)).toMatchObject({ phase: "Succeeded", counts: { Succeeded: 2 } });
  });

  it("is pointed out if its name is nearly that of an imported cluster", async () => {
    const { home } = await useFleet({ "store-lisbon": {} });
    expect((await home.apply([cluster("store-lisboa", HOLIDAYS)])).warnings).toEqual([
      "Cluster store-lisboa has not been imported. Did you mean store-lisbon?",
    ]);
  });

  it("is not taken for a typo when it is the next of a series", async () => {
    const { home } = await useFleet({ "store-042": {}, "edge-a": {} });
    expect((await home.apply([cluster("store-043"), cluster("edge-b"), cluster("store-42")])).warnings).toEqual([
      "Cluster store-42 has not been imported. Did you mean store-042?",
    ]);
  });

  it("can be edited and deleted", async () => {
    const { home, statusAfter } = await useFleet();
    await home.apply([...documents(), cluster("new")]);
    await statusAfter(MINUTE);
    expect((await home.apply([cluster("new")])).items).toMatchObject([{ result: "unchanged" }]);
    expect((await home.apply([cluster("new", HOLIDAYS)])).items).toMatchObject([{ result: "changed" }]);
    await home.api.delete({ kind: "clusters", name: "new" });
    expect((await statusAfter(MINUTE)).clusters.map(({ name }) => name)).toEqual(["edge"]);
    expect((await home.api.listClusters({})).items).toHaveLength(1);
  });

  it("does not take the credential from a deleted cluster whose node is in progress", async () => {
    const { home, world, clusters } = await useFleet();
    await home.apply(documents());
    await world.runUntil(() => clusters.edge.history.some(({ type }) => type === "podStarted"));
    await home.api.delete({ kind: "clusters", name: "edge" });
    await expect(home.apply([cluster("edge")])).rejects.toMatchObject({
      problems: [{ message: expect.stringContaining("still has a node in progress") }],
    });
    await world.runFor(10 * MINUTE);
    expect((await home.apply([cluster("edge")])).items).toMatchObject([{ result: "created" }]);
  });
});
