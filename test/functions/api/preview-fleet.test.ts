import { describe, expect, it, vi } from "vitest";
import { previewAllPages } from "../../../cli/commands/plan.ts";
import { blockerCount, formatPreview, nodesToChange } from "../../../cli/output/preview.ts";
import { previewSchema } from "../../../shared/model/api/views.ts";
import { resourceSchema } from "../../../shared/model/resource.ts";
import { MINUTE } from "../../../shared/time/clock.ts";
import { calendar, cluster, NEW, plan, recipeUpgrade, upgrade } from "../../support/documents.ts";
import { server, worker } from "../../support/nodes.ts";
import { CANARY, documents, FAILS, numbered, useFleet, useRings } from "../../support/sandbox-fleet.ts";

vi.mock("../../../cli/output/print.ts", async (original) => ({ ...(await original()), say() {}, warn() {} }));

const containing = (text) => expect.stringContaining(text);

async function previewsOf({ api }, given) {
  const previews = await previewAllPages(api, {
    resources: given.map((each) => resourceSchema.parse(each)),
    asApply: true,
  });
  return previews.map((each) => previewSchema.parse(each));
}

/** Its blockers, as "cluster Reason" or a reason alone, and the clusters that are passed over. */
async function verdictOf(t, given) {
  const [{ blockers, clusters }] = await previewsOf(t, given);
  return {
    blockers: [
      ...blockers.map(({ reason }) => reason),
      ...clusters.flatMap(({ name, blockers }) => blockers.map(({ reason }) => `${name} ${reason}`)),
    ],
    passedOver: clusters.flatMap(({ name, passedOver }) => (passedOver ? `${name} ${passedOver.reason}` : [])),
  };
}

describe("plan finds a blocker exactly where the rollout does not get through", () => {
  const fleet = ["canary-1", "canary-2", ...numbered("prod", 4)];
  it.each([
    [["prod-1"], 0, 0, ["prod-1 Unreachable"]],
    [["prod-1"], 0, 1, []],
    [["prod-1"], 0, "25%", []],
    [["prod-1"], 0, "24%", ["prod-1 Unreachable"]],
    [["prod-1", "prod-2"], 0, 1, ["prod-1 Unreachable", "prod-2 Unreachable"]],
    [["canary-1"], 0, 4, ["canary-1 Unreachable"]],
    [["canary-1", "prod-1"], 1, 1, []],
    [["canary-1", "canary-2"], 2, 0, ["NothingVerified"]],
    [fleet, 2, 4, fleet.map((name) => `${name} Unreachable`)],
  ])("with %j offline, and maxUnreachable %j and %j", async (offline, ofCanary, ofProd, blockers) => {
    const t = await useRings(fleet);
    for (const name of offline) t.clusters[name].takeApiAway();
    const stages = [
      { ...CANARY, maxUnreachable: ofCanary },
      { name: "prod", maxUnreachable: ofProd },
    ];
    expect((await verdictOf(t, documents({ stages }))).blockers).toEqual(blockers);
    await t.home.apply(documents({ stages }));
    expect((await t.statusAfter(10 * MINUTE)).phase === "Succeeded").toBe(blockers.length === 0);
  });
});

describe("a cluster that the rollout would pass over", () => {
  it("is counted against its stage's budget across pages", async () => {
    const t = await useRings(numbered("prod", 60));
    const given = documents({ stages: [{ name: "prod", maxUnreachable: "4%" }] });
    // The first and the last by name.
    for (const name of ["prod-1", "prod-9"]) t.clusters[name].takeApiAway();
    expect(await verdictOf(t, given)).toEqual({
      blockers: [],
      passedOver: ["prod-1 Unreachable", "prod-9 Unreachable"],
    });
    t.clusters["prod-8"].takeApiAway();
    const previews = await previewsOf(t, given);
    expect(blockerCount(previews)).toBe(3);
    expect(previews[0].warnings).toEqual([
      containing("3 unreachable clusters, and its maxUnreachable lets it pass over 2"),
    ]);
  });

  it("may be not imported, in no stage, or have a credential that is refused", async () => {
    const t = await useRings(["prod-1", "prod-2", "stray-1"]);
    t.clusters["prod-2"].setAccess("unauthorized");
    const stages = [{ name: "prod", clusters: { matchLabels: { ring: "prod" } }, maxUnreachable: 1 }];
    expect(await verdictOf(t, [cluster("prod-3", {}, { ring: "prod" }), ...documents({ stages })])).toEqual({
      blockers: [],
      passedOver: ["prod-2 Unauthorized", "prod-3 NotImported", "stray-1 NoStage"],
    });
  });

  it("may be held, and is then not contacted", async () => {
    const t = await useRings(["canary-1", "prod-1", "prod-2"]);
    const given = documents({ stages: [CANARY, { name: "prod" }] });
    await t.api.hold({ cluster: "prod-1", until: "2027-02-01" });
    await t.world.runFor(MINUTE);
    const before = t.clusters["prod-1"].counts();
    expect(await verdictOf(t, given)).toEqual({ blockers: [], passedOver: ["prod-1 Held"] });
    expect(t.clusters["prod-1"].counts()).toEqual(before);

    await t.api.hold({ cluster: "canary-1", until: "2027-02-01" });
    const [{ blockers }] = await previewsOf(t, given);
    expect(blockers).toEqual([{ reason: "NothingVerified", message: containing("1 would be passed over as Held") }]);
  });

  it("may have failed within maxFailures, and then has no node to upgrade", async () => {
    const t = await useRings(numbered("prod", 2), 1);
    t.clusters["prod-1"].script(FAILS);
    const given = (maxFailures) => documents({ stages: [{ name: "prod", maxFailures }] });
    await t.home.apply(given(1));
    expect((await t.ended()).phase).toBe("Succeeded");
    expect(await verdictOf(t, given(1))).toEqual({ blockers: [], passedOver: ["prod-1 JobFailed"] });
    expect(nodesToChange(await previewsOf(t, given(1)))).toBe(0);
    expect((await verdictOf(t, given(0))).blockers).toContain("prod-1 JobFailed");
    await t.api.hold({ cluster: "prod-1", until: "2027-02-01" });
    expect((await verdictOf(t, given(0))).blockers).toContain("prod-1 JobFailed");
  });

  it("is not one whose failure is only foreseen", async () => {
    const t = await useRings(numbered("prod", 2));
    t.clusters["prod-1"].setVersion("s1", "v1.31.1+k3s1");
    const given = documents({ stages: [{ name: "prod", maxFailures: 1 }] });
    expect((await verdictOf(t, given)).blockers).toEqual(["prod-1 VersionSkew"]);
  });

  it("may have gone offline after it was done, unless the next stage has yet to check it", async () => {
    const t = await useRings(["canary-1", "canary-2", "prod-1"]);
    const given = documents({ stages: [CANARY, { name: "prod", approval: true }] });
    await t.home.apply(given);
    await t.untilReason("ApprovalNeeded");
    t.clusters["canary-1"].takeApiAway({ forMs: MINUTE });
    expect((await verdictOf(t, given)).blockers).toEqual(["canary-1 Unreachable"]);
    await t.world.runFor(2 * MINUTE);
    await t.api.approve({ upgrade: "up", stage: "prod" });
    await t.ended();
    t.clusters["canary-1"].takeApiAway();
    expect(await verdictOf(t, given)).toEqual({ blockers: [], passedOver: ["canary-1 Unreachable"] });
  });

  it("is not one that went silent with a node in progress", async () => {
    const t = await useRings(numbered("prod", 2));
    const given = documents({ stages: [{ name: "prod", maxUnreachable: 2 }] });
    await t.home.apply(given);
    await t.untilPodRuns("prod-1");
    t.clusters["prod-1"].takeApiAway();
    expect((await verdictOf(t, given)).blockers).toEqual(["prod-1 Unreachable"]);
  });
});

describe("files with no Upgrade", () => {
  it("show what the applied ones would do with them", async () => {
    const t = await useRings(["canary-1", "prod-1"]);
    expect(await previewsOf(t, [calendar("retail")])).toEqual([]);
    const notify = [{ webhook: "https://hooks.example.com/?token=hunter2" }];
    await t.home.apply([
      plan("k3s"),
      upgrade("up", ["k3s"], { stages: [CANARY, { name: "prod" }], schedule: { cron: "0 2 * * sat" }, notify }),
    ]);
    await t.world.runFor(MINUTE);
    const freezes = [{ name: "holidays", from: "2027-01-01", to: "2027-01-20" }];
    const previews = await previewsOf(t, [calendar("retail", { freezes }), cluster("prod-1", {}, { ring: "canary" })]);
    const frozen = { stage: "canary", waits: [{ reason: "Frozen", message: containing("holidays") }] };
    expect(previews).toMatchObject([{ upgrade: "up", targets: [{ version: NEW }], clusters: [frozen, frozen] }]);
    expect(previews[0].waits).toMatchObject([{ reason: "NotScheduled" }]);
  });
});

describe("the text for a fleet", () => {
  /** Every node has a name of its own. Each tenth store has a worker, and three have something wrong. */
  async function stores(amount) {
    const t = await useFleet({});
    for (const [index, name] of numbered("store", amount).entries()) {
      const nodes = [server(`${name}-a`), ...(index % 10 === 0 ? [worker(`${name}-b`)] : [])];
      const store = await t.world.addCluster({ name, nodes }, { ring: index < 2 ? "canary" : "prod" });
      if (index % 10 === 0) store.addWorkload({ name: "till", replicas: 1, nodes: [`${name}-b`] });
      if (index === 3 || index === 4) store.show(`${name}-a`, { pressures: ["DiskPressure"] });
      if (index === 5) store.takeApiAway();
    }
    const stages = [CANARY, { name: "prod", approval: true, concurrency: "10%", maxUnreachable: 1 }];
    return previewsOf(t, [recipeUpgrade({ version: "v1.34.7" }, { stages })]);
  }

  it("begins with a summary, says each thing once, and does not grow with the fleet", async () => {
    const previews = await stores(120);
    const lines = formatPreview(previews);
    expect(lines.slice(0, 11)).toEqual([
      "Upgrade up: k3s v1.34.7+k3s1",
      "  120 clusters: 117 to upgrade, 2 blocked, 1 passed over. 131 nodes to upgrade.",
      "  Blocked by: NodePressure (2 clusters).",
      "  Waits for: ApprovalNeeded (117 clusters).",
      "",
      "  STAGE   AT ONCE  APPROVAL  CLUSTERS",
      "  canary  1                  2 to upgrade",
      "  prod    11       yes       115 to upgrade, 2 blocked, 1 passed over",
      "",
      "  FROM          TO            CLUSTERS  NODES",
      "  v1.33.4+k3s1  v1.34.7+k3s1  119       131",
    ]);
    const once = [
      "datastore member",
      "No revert on server",
      "only replica moves",
      "in store-4",
      "in store-5",
      "Unreachable, in store-6",
    ];
    for (const text of once) expect(lines.filter((line) => line.includes(text))).toHaveLength(1);
    expect(lines).toHaveLength(formatPreview(await stores(40)).length);
    expect(formatPreview(previews, true).filter((line) => line.startsWith("Cluster store-"))).toHaveLength(120);
  });

  it("names every blocked cluster, though it quotes only one of their messages", async () => {
    const t = await useRings(numbered("prod", 12));
    for (const each of t.all().slice(1)) each.takeApiAway();
    const text = formatPreview(await previewsOf(t, documents())).join("\n");
    for (const { name } of t.all().slice(1))
      expect(text).toMatch(new RegExp(`Unreachable, in 11 clusters: .*${name}\\b`));
    expect(text.match(/does not answer/g)).toHaveLength(1);
  });

  it("does not let a common warning stand for a rare one of the same reason", async () => {
    const t = await useRings(numbered("prod", 8), 1);
    for (const each of t.all()) each.addWorkload({ name: `till-${each.name}`, replicas: 1, nodes: ["w1"] });
    t.clusters["prod-7"].addPod({ name: "by-hand", node: "w1", controller: "none" });
    const text = formatPreview(await previewsOf(t, documents({}, { drain: { force: true } }))).join("\n");
    expect(text).toMatch(/In prod-7\n +Deleted for good/);
  });

  it("lists a few clusters one by one", async () => {
    const lines = formatPreview(await previewsOf(await useRings(numbered("prod", 5)), documents()));
    expect(lines.slice(0, 3)).toEqual([`Upgrade up: k3s ${NEW}`, "", "Cluster prod-1"]);
  });
});
