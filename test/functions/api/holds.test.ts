import { describe, expect, it } from "vitest";
import { DAY, HOUR, MINUTE } from "../../../shared/time/clock.ts";
import { calendar, cluster, NEW, NEWER, OLD, recipeUpgrade } from "../../support/documents.ts";
import { CANARY, documents, FAILS, useFleet, useRings } from "../../support/sandbox-fleet.ts";
import { timesOf } from "../../support/sandbox-history.ts";

const STAGES = { stages: [CANARY, { name: "prod" }] };
/** The fleet's clock starts on 4 January at noon. */
const until = "2027-01-05";

describe("a held cluster", () => {
  it("holds back no stage, is not read, and catches up after its last day in its own zone", async () => {
    const t = await useRings(["canary-1", "canary-2", "prod-1"]);
    await t.home.apply([cluster("canary-1", { timeZone: "Asia/Tokyo" })]);
    const { message } = await t.api.hold({ cluster: "canary-1", until, reason: "refit" });
    expect(message).toMatch(/^Cluster canary-1 is held until .*2027-01-06 00:00.*Tokyo/);
    t.clusters["canary-1"].takeApiAway({ forMs: DAY });
    await t.home.apply(documents(STAGES));
    const warnings = ["1 cluster passed over while held."];
    expect(await t.ended()).toMatchObject({ phase: "Succeeded", counts: { Succeeded: 2, Skipped: 1 }, warnings });
    expect(await t.clusterStatus("canary-1")).toMatchObject({
      ...{ stage: "canary", reason: "Held", nextCheckAt: "2027-01-05T15:00:00.000Z" },
      message: expect.stringContaining("by tester (refit). To end that sooner: fleetroll unhold canary-1"),
    });
    await t.world.runFor(28 * HOUR);
    expect(t.starts("canary-1")).toEqual(["2027-01-05T15:00"]);
    expect(await t.status()).toMatchObject({ phase: "Succeeded", counts: { Succeeded: 3 }, warnings: [] });
    expect(await t.events("Held")).toMatchObject([{ cluster: "canary-1", by: "tester", note: "refit" }]);
    expect(await t.events("Stalled")).toEqual([]);
  });

  it("shows as held before its stage opens, and waits for that stage after unhold", async () => {
    const t = await useRings(["canary-1", "prod-1"]);
    await t.home.apply(documents({ stages: [{ ...CANARY, soak: "1h" }, { name: "prod" }] }));
    await t.untilReason("Soaking");
    await t.api.hold({ cluster: "prod-1", until });
    expect((await t.api.explain({ cluster: "prod-1" })).reason).toBe("Held");
    expect((await t.api.listClusterGroups({ upgrade: "up" })).items[0]).toMatchObject({ reason: "Held" });
    await t.api.unhold({ cluster: "prod-1" });
    await t.world.runFor(30 * MINUTE);
    expect([(await t.clusterStatus("prod-1")).reason, t.touched()]).toEqual(["WaitingForStage", ["canary-1"]]);
    expect(await t.ended()).toMatchObject({ counts: { Succeeded: 2 } });
  });

  it("outlasts an apply, an import and a new target", async () => {
    const t = await useRings(["prod-1", "prod-2", "prod-3"]);
    for (const name of ["prod-1", "prod-3"]) await t.api.hold({ cluster: name, until });
    await t.home.apply([cluster("prod-1", { timeZone: "Europe/Paris" }, {}), ...documents()]);
    await t.api.importCluster({ name: "prod-1", credential: t.world.fleet.credentialOf("prod-1") });
    await t.api.importAgent({ name: "prod-3" });
    await t.ended();
    await t.home.apply(documents({}, { version: NEWER }));
    expect(await t.ended()).toMatchObject({ rollout: "up-2", counts: { Succeeded: 1, Skipped: 2 } });
    expect(t.touched()).toEqual(["prod-2"]);
    const hold = { until: "2027-01-06T00:00:00.000Z", by: "tester" };
    expect((await t.api.listClusters({})).items.map(({ status }) => status.hold)).toEqual([hold, undefined, hold]);
  });

  it("is no evidence for the next stage, unless its own is optional", async () => {
    const t = await useRings(["canary-1", "prod-1"]);
    await t.api.hold({ cluster: "canary-1", until });
    await t.home.apply(documents(STAGES));
    const waiting = await t.statusAfter(HOUR);
    expect(waiting).toMatchObject({ reason: "NothingVerified", message: expect.stringContaining("1 held") });
    await t.home.apply(documents({ stages: [{ ...CANARY, optional: true }, { name: "prod" }] }));
    expect([(await t.ended()).phase, t.touched()]).toEqual(["Succeeded", ["prod-1"]]);
  });

  it("is no success by itself", async () => {
    const t = await useRings(["prod-1"]);
    await t.api.hold({ cluster: "prod-1", until });
    await t.home.apply(documents());
    expect(await t.statusAfter(HOUR)).toMatchObject({ phase: "Running", reason: "Held", ended: false });
    await t.api.unhold({ cluster: "prod-1" });
    expect(await t.ended(5 * MINUTE)).toMatchObject({ phase: "Succeeded" });
  });

  it("still needs the approval that its stage did without", async () => {
    const t = await useRings(["canary-1", "prod-1"]);
    await t.api.hold({ cluster: "prod-1", until: "2027-01-04T13:00:00Z" });
    await t.home.apply(documents({ stages: [CANARY, { name: "prod", approval: true }] }));
    await t.ended();
    expect([(await t.statusAfter(2 * HOUR)).reason, t.touched()]).toEqual(["ApprovalNeeded", ["canary-1"]]);
  });

  it("finishes its node in progress, gives up its slot, and later goes on from there", async () => {
    const t = await useRings(["prod-1", "prod-2"], 2);
    await t.home.apply(documents());
    await t.untilPodRuns("prod-1");
    const { warnings } = await t.api.hold({ cluster: "prod-1", until });
    expect(warnings).toEqual([expect.stringContaining("Upgrade up has begun there")]);
    expect(await t.ended()).toMatchObject({ phase: "Succeeded", counts: { Succeeded: 1, Skipped: 1 } });
    const nodes = () => t.clusters["prod-1"].nodes().map((node) => [node.kubeletVersion, node.unschedulable]);
    expect(nodes()).toEqual([NEW, OLD, OLD].map((version) => [version, false]));
    await t.api.unhold({ cluster: "prod-1" });
    await t.world.runFor(10 * MINUTE);
    expect(nodes()).toEqual([NEW, NEW, NEW].map((version) => [version, false]));
  });

  it("keeps its stage waiting while the release has made it unhealthy", async () => {
    const t = await useRings(["canary-1", "canary-2", "prod-1"], 2);
    await t.home.apply(documents(STAGES));
    const sick = t.clusters["canary-1"];
    await t.world.runUntil(() => timesOf(sick, "podStarted").length === 2);
    sick.setReady("s1", false);
    await t.api.hold({ cluster: "canary-1", until });
    await t.world.runFor(HOUR);
    expect([(await t.clusterStatus("canary-1")).reason, t.touched()]).toEqual(["NodeNotReady", ["canary-1"]]);
    sick.setReady("s1", true);
    expect(await t.ended()).toMatchObject({ phase: "Succeeded", counts: { Succeeded: 2, Skipped: 1 } });
  });

  it("stays failed, and stays evidence, if it was", async () => {
    const t = await useRings(["canary-1", "prod-1"]);
    t.clusters["prod-1"].script(FAILS);
    await t.home.apply(documents({ stages: [{ ...CANARY, soak: "1h" }, { name: "prod" }] }));
    await t.untilReason("Soaking");
    await t.api.hold({ cluster: "canary-1", until });
    expect(await t.ended()).toMatchObject({ phase: "Failed", counts: { Succeeded: 1, Failed: 1 } });
    const { warnings } = await t.api.hold({ cluster: "prod-1", until });
    expect(warnings).toEqual([expect.stringContaining("fleetroll skip up prod-1")]);
    expect(await t.statusAfter(HOUR)).toMatchObject({ phase: "Failed", counts: { Failed: 1 } });
    expect((await t.api.explain({ cluster: "canary-1" })).warnings).toEqual([expect.stringContaining("is held until")]);
  });

  it("no longer holds its stage back for being offline", async () => {
    const t = await useRings(["canary-1", "canary-2", "prod-1"]);
    t.clusters["canary-1"].takeApiAway();
    await t.home.apply(documents(STAGES));
    expect((await t.statusAfter(HOUR)).reason).toBe("Unreachable");
    await t.api.hold({ cluster: "canary-1", until });
    expect(await t.ended(10 * MINUTE)).toMatchObject({ phase: "Succeeded", deferred: 0 });
  });

  it("binds a run with its own kubeconfig", async () => {
    const t = await useRings(["prod-1"]);
    await t.api.hold({ cluster: "prod-1", until });
    await t.api.importCluster({ name: "mine", credential: t.world.fleet.credentialOf("prod-1"), forRun: true });
    await t.home.apply(documents(), { clusters: ["prod-1"], ignore: ["Frozen"] });
    expect([(await t.statusAfter(HOUR)).reason, t.touched()]).toEqual(["Held", []]);
    await t.api.unhold({ cluster: "prod-1" });
    expect(await t.ended(5 * MINUTE)).toMatchObject({ phase: "Succeeded" });
  });

  it("keeps a rollback waiting, which would else succeed without it", async () => {
    const t = await useFleet();
    const patch = "v1.33.5+k3s1";
    await t.home.apply([recipeUpgrade({ version: patch })]);
    await t.ended();
    await t.api.hold({ cluster: "edge", until });
    await t.api.rollback({ upgrade: "up" });
    expect(await t.statusAfter(HOUR)).toMatchObject({ phase: "Running", reason: "Held" });
    await t.api.unhold({ cluster: "edge" });
    expect([(await t.ended()).phase, t.clusters.edge.node("s1").kubeletVersion]).toEqual(["Succeeded", OLD]);
  });
});

describe("a hold hides nothing that the release has done", () => {
  async function useFailedCanary() {
    const t = await useRings(["canary-1", "canary-2", "prod-1"]);
    const script = t.clusters["canary-2"].script(FAILS);
    await t.home.apply(documents(STAGES));
    await t.ended();
    script.remove();
    await t.api.hold({ cluster: "canary-2", until });
    return t;
  }

  it.each([
    ["a retry", (t) => t.api.retry({ upgrade: "up" })],
    ["an edit", (t) => t.home.apply(documents(STAGES, { concurrency: 2 }))],
    ["a new rollout", (t) => t.home.apply(documents(STAGES, { serviceAccountName: "other" }))],
  ])("a canary stays failed through %s, until it is skipped", async (_what, goOn) => {
    const t = await useFailedCanary();
    await goOn(t);
    expect(await t.statusAfter(HOUR)).toMatchObject({ phase: "Failed", reason: "JobFailed" });
    expect(t.touched()).not.toContain("prod-1");
    await t.api.skip({ upgrade: "up", cluster: "canary-2" });
    expect(await t.statusAfter(HOUR)).toMatchObject({ phase: "Succeeded", counts: { Succeeded: 2 } });
  });

  it("a retry says so, and works after unhold", async () => {
    const t = await useFailedCanary();
    expect((await t.api.retry({ upgrade: "up" })).warnings).toEqual([expect.stringContaining("hold ends: canary-2")]);
    await t.world.runFor(MINUTE);
    await t.api.unhold({ cluster: "canary-2" });
    await t.api.retry({ upgrade: "up" });
    expect(await t.statusAfter(HOUR)).toMatchObject({ phase: "Succeeded", counts: { Succeeded: 3 } });
  });

  it("a tolerated failure is tried again by the next rollout, once the hold ends", async () => {
    const t = await useRings(["prod-1", "prod-2"]);
    const tolerant = { stages: [{ name: "prod", maxFailures: 1 }] };
    t.clusters["prod-1"].script({ ...FAILS, times: 1 });
    await t.home.apply(documents(tolerant));
    await t.ended();
    await t.api.hold({ cluster: "prod-1", until });
    await t.home.apply(documents(tolerant, { version: NEWER }));
    expect((await t.statusAfter(HOUR)).counts).toEqual({ Succeeded: 1, Failed: 1 });
    await t.api.unhold({ cluster: "prod-1" });
    expect((await t.statusAfter(10 * MINUTE)).counts).toEqual({ Succeeded: 2 });
  });

  it("a check that fails between two nodes still holds the stage back", async () => {
    const t = await useRings(["canary-1", "canary-2", "prod-1"], 1);
    const health = { apiVersion: "example.com/v1", kind: "Health" };
    const setWell = (each, well: boolean) => each.putObject({ ...health, metadata: { name: "shop" }, well });
    for (const each of t.all()) setWell(each, true);
    await t.home.apply(
      documents({ ...STAGES, checks: [{ name: "shop", resource: { ...health, expression: "object.well" } }] }),
    );
    await t.untilPodRuns("canary-1");
    await t.api.pause({ upgrade: "up" });
    await t.world.runFor(5 * MINUTE);
    setWell(t.clusters["canary-1"], false);
    await t.api.hold({ cluster: "canary-1", until });
    await t.api.resume({ upgrade: "up" });
    expect([(await t.statusAfter(HOUR)).reason, t.touched()]).toEqual(["CheckFailed", ["canary-1"]]);
  });

  it("the canary soaks for the clusters that are held", async () => {
    const t = await useRings(["canary-1", "prod-1"]);
    t.clusters["canary-1"].setVersion("s1", NEW);
    await t.api.hold({ cluster: "prod-1", until: "2027-01-04T13:00:00Z" });
    await t.home.apply(documents({ stages: [{ ...CANARY, soak: "3h" }, { name: "prod" }] }));
    expect([(await t.statusAfter(2 * HOUR)).reason, t.touched()]).toEqual(["Soaking", []]);
  });

  it("a canary that goes silent in its soak is waited for, with the way out", async () => {
    const t = await useRings(["canary-1", "canary-2", "prod-1"]);
    await t.home.apply(documents({ stages: [{ ...CANARY, soak: "1h" }, { name: "prod" }] }));
    await t.untilReason("Soaking");
    await t.api.hold({ cluster: "canary-2", until });
    t.clusters["canary-2"].takeApiAway();
    expect((await t.statusAfter(2 * HOUR)).message).toMatch(
      /It is held, but .* fleetroll skip up canary-2 --rollout up-1$/,
    );
    const { items } = await t.api.preview({ resources: [], asApply: true });
    expect(items[0].clusters[1].blockers).toMatchObject([{ reason: "Unreachable" }]);
  });
});

describe("a held cluster may be switched off", () => {
  it("once its stage has passed", async () => {
    const t = await useRings(["canary-1", "canary-2", "prod-1"]);
    await t.home.apply(documents({ stages: [CANARY, { name: "prod", approval: true }] }));
    await t.untilReason("ApprovalNeeded");
    await t.api.hold({ cluster: "canary-2", until });
    t.clusters["canary-2"].takeApiAway();
    await t.api.approve({ upgrade: "up", stage: "prod" });
    expect(await t.ended()).toMatchObject({ phase: "Succeeded", counts: { Succeeded: 2, Skipped: 1 } });
  });

  it("when it is partly upgraded, through a pause, an abort and a retry", async () => {
    const t = await useRings(["prod-1", "prod-2"], 1);
    await t.home.apply(documents());
    await t.untilPodRuns("prod-1");
    await t.api.pause({ upgrade: "up" });
    await t.world.runFor(5 * MINUTE);
    await t.api.hold({ cluster: "prod-1", until });
    await t.world.runFor(2 * MINUTE);
    t.clusters["prod-1"].takeApiAway();
    await t.api.abort({ upgrade: "up" });
    await t.home.apply([calendar("any")]);
    await t.world.runFor(MINUTE);
    await t.api.resume({ upgrade: "up" });
    await t.api.retry({ upgrade: "up" });
    expect(await t.statusAfter(HOUR)).toMatchObject({ phase: "Succeeded", counts: { Succeeded: 1, Skipped: 1 } });
  });
});

describe("hold", () => {
  it("takes the last day that there is", async () => {
    const t = await useFleet();
    await t.api.hold({ cluster: "edge", until: "9999-12-31" });
    await t.home.apply(documents());
    expect((await t.statusAfter(MINUTE)).reason).toBe("Held");
    expect((await t.api.listClusters({})).items[0].status.hold.until).toBe("9999-12-31T00:00:00.000Z");
  });

  it.each(["2027-01-03", "2027-01-04T11:59:00Z"])("refuses %s, which is past, and changes nothing", async (past) => {
    const t = await useFleet();
    await expect(t.api.hold({ cluster: "edge", until: past })).rejects.toThrow(
      /is in the past: in cluster edge it is now .*2027-01-04 12:00.*Give a later date/,
    );
    expect([(await t.api.listClusters({})).items[0].status.hold, await t.events("Held")]).toEqual([undefined, []]);
  });

  it("can be shortened, and says what it replaces", async () => {
    const t = await useRings(["prod-1"]);
    await t.api.hold({ cluster: "prod-1", until: "2027-03-01" });
    await t.home.apply(documents());
    await t.untilReason("Held");
    const { message } = await t.api.hold({ cluster: "prod-1", until: "2027-01-04T13:00:00Z" });
    expect(message).toMatch(/That replaces the hold by tester until .*2027-03-02/);
    await t.ended();
    expect(t.starts("prod-1")).toEqual(["2027-01-04T13:00"]);
  });
});
