import { describe, expect, it } from "vitest";
import { DAY, HOUR, MINUTE } from "../../../shared/time/clock.ts";
import { calendar, cluster, NEW, OLD, patchPlan, recipeUpgrade, secret, upgrade } from "../../support/documents.ts";
import { documents, useFleet, useRings } from "../../support/sandbox-fleet.ts";

const STORES = { matchLabels: { ring: "store" } };
const HOLIDAYS = { name: "holidays", from: "2027-01-01", to: "2027-01-05" };
const frozen = (freeze: object = {}) => calendar("retail", { clusters: STORES, freezes: [{ ...HOLIDAYS, ...freeze }] });
const PATCH = "v1.33.5+k3s1";

describe("a Calendar", () => {
  it("binds the clusters that it selects, each in its own zone", async () => {
    const t = await useRings(["lab-1", "store-1", "store-2"]);
    const retail = calendar("retail", {
      clusters: STORES,
      windows: [{ start: "23:00", duration: "5h" }],
      freezes: [HOLIDAYS],
    });
    const { notes } = await t.home.apply([retail, cluster("store-2", { timeZone: "Asia/Tokyo" }), ...documents()]);
    expect(notes).toContain("Calendar retail selects 2 clusters.");
    await t.untilReason("Frozen");
    expect((await t.status()).message).toContain('the Calendar retail\'s freeze "holidays"');
    await t.ended(3 * DAY);
    expect(["lab-1", "store-1", "store-2"].flatMap(t.starts)).toEqual([
      "2027-01-04T12:00",
      "2027-01-06T00:00",
      "2027-01-05T15:00",
    ]);
  });

  it("stops a rollout that is under way, before its next node", async () => {
    const t = await useRings(["store-1"], 2);
    await t.home.apply(documents());
    await t.untilPodRuns("store-1");
    await t.home.apply([frozen()]);
    expect(await t.statusAfter(HOUR)).toMatchObject({ reason: "Frozen", rollout: "up-1" });
    expect(t.starts("store-1")).toHaveLength(1);
  });

  it.each([
    ["is edited", (t) => t.home.apply([frozen({ to: "2027-01-02" })])],
    ["is deleted", (t) => t.api.delete({ kind: "calendars", name: "retail" })],
    ["no longer selects it", (t) => t.api.label({ cluster: "store-1", remove: ["ring"] })],
    [
      "is overridden",
      (t) =>
        t.home.apply(documents({ override: { freezes: ["holidays"], until: "2027-01-05T00:01:00Z", reason: "CVE" } })),
    ],
  ])("frees a cluster at once when it %s", async (_how, lift) => {
    const t = await useRings(["store-1"]);
    await t.home.apply([frozen(), ...documents()]);
    expect((await t.statusAfter(HOUR)).reason).toBe("Frozen");
    expect((await lift(t)).warnings).toEqual([]);
    expect(await t.ended(2 * MINUTE)).toMatchObject({ phase: "Succeeded", rollout: "up-1" });
  });

  it("binds a run until --ignore Frozen, whatever the run's own files say", async () => {
    const t = await useRings(["store-1"]);
    await t.home.apply([frozen()]);
    await t.api.importCluster({ name: "mine", credential: t.world.fleet.credentialOf("store-1"), forRun: true });
    const files = [...documents(), calendar("retail"), cluster("store-1", {}, {})];
    await t.home.apply(files, { clusters: ["store-1"] });
    expect(await t.statusAfter(HOUR)).toMatchObject({
      reason: "Frozen",
      message: expect.stringContaining("--ignore Frozen"),
    });
    await t.home.apply(files, { clusters: ["store-1"], ignore: ["Frozen"] });
    expect((await t.ended()).phase).toBe("Succeeded");
    expect((await t.api.listCalendars({})).items).toEqual([frozen()]);
  });

  it("in a run's files binds that run, and is not stored", async () => {
    const t = await useRings(["store-1"]);
    await t.home.apply([frozen(), ...documents()], {});
    expect((await t.statusAfter(HOUR)).reason).toBe("Frozen");
    expect((await t.api.listCalendars({})).items).toEqual([]);
  });

  it("is warned of if it selects nothing, or its windows never meet another's", async () => {
    const t = await useRings(["store-1"]);
    const windows = (start: string) => ({ windows: [{ start, duration: "1h" }] });
    const typo = calendar("typo", { clusters: { matchLabels: { ring: "stores" } } });
    const { warnings } = await t.home.apply([
      typo,
      calendar("a", windows("01:00")),
      calendar("b", windows("03:00")),
      ...documents(),
    ]);
    expect(warnings).toEqual([
      expect.stringMatching(/^Calendar typo selects no cluster yet with ring=stores/),
      expect.stringMatching(/Calendar a's window .* and the Calendar b's window .* are never open together/),
    ]);
  });

  it("is listed for the clusters that it binds", async () => {
    const t = await useRings(["lab-1", "store-1"]);
    await t.home.apply([frozen(), calendar("all")]);
    const names = async (name: string) =>
      (await t.api.listCalendars({ cluster: name })).items.map(({ metadata }) => metadata.name);
    expect([await names("lab-1"), await names("store-1")]).toEqual([["all"], ["all", "retail"]]);
    await expect(t.api.listCalendars({ name: "retial" })).rejects.toThrow("Did you mean retail?");
  });
});

describe("a freeze of minors", () => {
  it.each([
    ["a built-in patch", [recipeUpgrade({ version: PATCH })], "Succeeded"],
    ["a Plan's patch", documents({}, { version: PATCH }), "Succeeded"],
    ["a Plan that is no Kubernetes upgrade", [patchPlan({ version: NEW }), upgrade("up", ["patch"])], "Succeeded"],
    ["a built-in minor", [recipeUpgrade({ version: NEW })], "Frozen"],
    ["a Plan's minor", documents(), "Frozen"],
  ])("stops %s only if that changes the minor", async (_what, files, outcome) => {
    const t = await useRings(["store-1"]);
    await t.home.apply([frozen({ scope: "minor" }), ...files]);
    const { phase, reason } = await t.statusAfter(HOUR);
    expect([reason ?? phase, t.touched().length]).toEqual([outcome, outcome === "Frozen" ? 0 : 1]);
    expect((await t.api.explain({ cluster: "store-1" })).upgrades[0].window.open).toBe(outcome !== "Frozen");
  });

  it("goes by each node, so that one a minor behind is not taken along with a patch", async () => {
    const nodes = [
      { name: "s1", roles: ["control-plane"], version: "v1.34.0+k3s1" },
      { name: "w1", version: "v1.34.0+k3s1" },
      { name: "w2", version: OLD },
    ];
    const t = await useFleet({ edge: { ring: "store" } }, { nodes });
    await t.home.apply([frozen({ scope: "minor" }), ...documents({}, { concurrency: 2 })]);
    expect(await t.statusAfter(HOUR)).toMatchObject({ message: expect.stringContaining("of minor versions") });
    expect(t.clusters.edge.nodes().map((node) => node.kubeletVersion)).toEqual([NEW, NEW, OLD]);
  });
});

describe("label", () => {
  it("sets and removes labels, and says and records what follows", async () => {
    const t = await useFleet({ edge: { ring: "store", old: "yes" } });
    await t.home.apply([
      frozen(),
      ...documents({ stages: [{ name: "canary", clusters: { matchLabels: { ring: "canary" } } }, { name: "rest" }] }),
    ]);
    const receipt = await t.api.label({
      cluster: "edge",
      set: { ring: "canary" },
      remove: ["old", "gone"],
      reason: "pilot",
    });
    const message =
      "Cluster edge was labelled: ring=canary (was store), old removed (was yes). It is now in stage canary of Upgrade up. Calendar retail no longer binds it.";
    expect(receipt).toEqual({ message, warnings: ["Cluster edge has no label gone."] });
    expect((await t.api.listClusters({})).items[0].metadata.labels).toEqual({
      ring: "canary",
      "fleetroll/name": "edge",
    });
    expect(await t.events("Labelled")).toMatchObject([{ message, by: "tester", note: "pilot" }]);
  });

  it.each([
    [{ set: { "fleetroll/name": "other" } }, "always the cluster's name"],
    [{ set: { ring: "a" }, remove: ["ring"] }, "both set and removed"],
  ])("refuses %j", async (change, cause) => {
    const t = await useFleet();
    await expect(t.api.label({ cluster: "edge", ...change })).rejects.toThrow(cause);
  });
});

it("import sets a cluster's zone, and keeps it when it is left out", async () => {
  const t = await useFleet();
  const again = (timeZone?: string) =>
    t.api.importCluster({ name: "edge", credential: t.world.fleet.credentialOf("edge"), timeZone });
  expect(await again("Asia/Tokyo")).toMatchObject({ result: "renewed", cluster: { spec: { timeZone: "Asia/Tokyo" } } });
  expect(await again()).toMatchObject({ result: "unchanged", cluster: { spec: { timeZone: "Asia/Tokyo" } } });
  await t.api.importAgent({ name: "ship", timeZone: "Europe/Oslo" });
  expect((await t.api.listClusters({ name: "ship" })).items[0].spec).toEqual({ timeZone: "Europe/Oslo" });
});

it("Secrets are listed with their keys, and without their values", async () => {
  const t = await useFleet();
  await t.home.apply([secret("repo", { user: "name-7", password: "hunter2" })]);
  expect((await t.api.listSecrets({})).items).toEqual([
    {
      ...{ apiVersion: "v1", kind: "Secret", metadata: { name: "repo", namespace: "system-upgrade" } },
      ...{ type: "Opaque", data: { password: "(hidden)", user: "(hidden)" } },
    },
  ]);
  await expect(t.api.listSecrets({ name: "nope" })).rejects.toThrow("There is no Secret named");
});
