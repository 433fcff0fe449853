import { describe, expect, it } from "vitest";
import { DAY, HOUR, MINUTE } from "../../../../shared/time/clock.ts";
import { calendar, cluster, NEWER } from "../../../support/documents.ts";
import { CANARY, documents, FAILS, numbered, type TestFleet, useRings } from "../../../support/sandbox-fleet.ts";
import { mostAtOnce, timesOf } from "../../../support/sandbox-history.ts";

const SOAKED = { ...CANARY, soak: "3h" };
const HOLIDAYS = calendar("retail", {
  clusters: { matchLabels: { ring: "prod" } },
  windows: [{ start: "23:00", duration: "1h" }],
  freezes: [{ name: "holidays", from: "2027-01-01", to: "2027-01-20" }],
});

async function useSoaking(prod: object = {}, others: object[] = []): Promise<TestFleet> {
  const t = await useRings(["canary-1", "prod-1", "prod-2"]);
  await t.home.apply([...documents({ stages: [SOAKED, { name: "prod", ...prod }] }), ...others]);
  await t.untilReason("Soaking");
  return t;
}

function expedite(t: TestFleet, flags: object = {}) {
  return t.api.expedite({ upgrade: "up", cluster: "prod-2", ...flags });
}

describe("an expedited cluster", () => {
  it("goes ahead of its stage, alone, and on the record", async () => {
    const t = await useSoaking();
    const { message } = await expedite(t, { reason: "CVE" });
    expect(message).toBe("Cluster prod-2 was expedited to k3s v1.34.1+k3s1, ahead of its stage prod.");
    expect(await t.statusAfter(5 * MINUTE)).toMatchObject({ reason: "Soaking", counts: { Succeeded: 2, Pending: 1 } });
    expect(t.touched()).toEqual(["canary-1", "prod-2"]);
    expect(await t.events("Expedited")).toMatchObject([{ cluster: "prod-2", by: "tester", note: "CVE" }]);
    expect(await t.ended(4 * HOUR)).toMatchObject({ phase: "Succeeded", counts: { Succeeded: 3 } });
  });

  it("does not open its stage, whose other clusters still need a healthy canary", async () => {
    const t = await useRings(["canary-1", "prod-1", "prod-2"]);
    const later = calendar("night", {
      clusters: { matchLabels: { ring: "prod" } },
      windows: [{ start: "23:00", duration: "1h" }],
    });
    await t.home.apply([...documents({ stages: [CANARY, { name: "prod" }] }), later]);
    await t.untilReason("OutsideWindow");
    await expedite(t, { ignoreCalendar: true });
    await t.world.runFor(HOUR);
    t.clusters["canary-1"].setReady("s1", false);
    await t.world.runFor(12 * HOUR);
    expect(t.touched()).toEqual(["canary-1", "prod-2"]);
  });

  it("takes the next slot of an open stage, and no more than that", async () => {
    const t = await useRings(numbered("prod", 4));
    await t.home.apply(documents());
    await t.untilPodRuns("prod-1");
    await expedite(t, { cluster: "prod-4" });
    await t.ended();
    const order = t.all().toSorted((a, b) => timesOf(a, "jobCreated")[0] - timesOf(b, "jobCreated")[0]);
    expect(order.map(({ name }) => name)).toEqual(["prod-1", "prod-4", "prod-2", "prod-3"]);
    expect(mostAtOnce(t.all())).toBe(1);
  });

  it("waits for its stage's approval, and says so", async () => {
    const t = await useSoaking({ approval: true });
    expect((await expedite(t)).warnings[0]).toContain("fleetroll approve up prod");
    await t.world.runFor(HOUR);
    expect([(await t.clusterStatus("prod-2")).reason, t.touched()]).toEqual(["ApprovalNeeded", ["canary-1"]]);
    await t.api.approve({ upgrade: "up", stage: "prod" });
    await t.world.runFor(5 * MINUTE);
    expect(t.touched()).toEqual(["canary-1", "prod-2"]);
  });

  it("minds the calendar, unless that is lifted for it", async () => {
    const t = await useSoaking({}, [HOLIDAYS]);
    expect((await expedite(t)).warnings[0]).toMatch(/Calendar retail's freeze "holidays".*--ignore-calendar/);
    await t.world.runFor(HOUR);
    expect((await t.clusterStatus("prod-2")).reason).toBe("Frozen");
    await expedite(t, { ignoreCalendar: true });
    await t.world.runFor(DAY);
    expect([t.starts("prod-1"), t.starts("prod-2")]).toEqual([[], ["2027-01-04T13:00"]]);
  });

  it("that is offline for over a day minds the calendar again", async () => {
    const t = await useSoaking({}, [HOLIDAYS]);
    t.clusters["prod-2"].takeApiAway({ forMs: 25 * HOUR });
    await expedite(t, { ignoreCalendar: true });
    await t.world.runFor(26 * HOUR);
    expect([(await t.clusterStatus("prod-2")).reason, t.touched()]).toEqual(["Frozen", ["canary-1"]]);
  });

  it("fails the rollout if it fails, and is still ahead after a retry", async () => {
    const t = await useSoaking();
    const script = t.clusters["prod-2"].script(FAILS);
    await expedite(t);
    expect(await t.ended()).toMatchObject({ phase: "Failed", reason: "JobFailed" });
    script.remove();
    await t.api.retry({ upgrade: "up" });
    expect(await t.statusAfter(10 * MINUTE)).toMatchObject({ reason: "Soaking", counts: { Succeeded: 2 } });
  });

  it("does not go past a canary that has become unhealthy meanwhile", async () => {
    const t = await useSoaking({ approval: true });
    await expedite(t);
    t.clusters["canary-1"].setReady("s1", false);
    await t.untilReason("NodeNotReady");
    await expect(expedite(t, { cluster: "prod-1" })).rejects.toThrow(/stage canary is unhealthy.*canary-1/);
    await t.api.approve({ upgrade: "up", stage: "prod" });
    await t.world.runFor(HOUR);
    expect((await t.clusterStatus("prod-2")).message).toContain("no earlier stage has an unhealthy cluster");
    t.clusters["canary-1"].setReady("s1", true);
    await t.world.runFor(15 * MINUTE);
    expect(t.touched()).toEqual(["canary-1", "prod-2"]);
  });

  it("is no longer expedited once it was skipped", async () => {
    const t = await useSoaking({ approval: true });
    await expedite(t);
    await t.api.skip({ upgrade: "up", cluster: "prod-2" });
    await t.api.retry({ upgrade: "up", cluster: "prod-2" });
    await t.world.runFor(MINUTE);
    expect((await t.clusterStatus("prod-2")).reason).toBe("WaitingForStage");
  });

  it("waits its turn for the next target", async () => {
    const t = await useSoaking({ approval: true });
    await expedite(t, { ignoreCalendar: true });
    await t.home.apply(documents({ stages: [SOAKED, { name: "prod" }] }, { version: NEWER }));
    await t.world.runFor(HOUR);
    expect(t.touched()).toEqual(["canary-1"]);
  });
});

describe("expedite", () => {
  it.each([
    ["a paused rollout", (t: TestFleet) => t.api.pause({ upgrade: "up" }), /fleetroll resume up/],
    ["a pause of everything", (t: TestFleet) => t.api.pauseAll({}), /fleetroll resume --all/],
    ["an aborted rollout", (t: TestFleet) => t.api.abort({ upgrade: "up" }), /aborted/],
    ["a held cluster", (t: TestFleet) => t.api.hold({ cluster: "prod-2", until: "2027-02-01" }), /unhold prod-2/],
    ["a paused cluster", (t: TestFleet) => t.home.apply([cluster("prod-2", { paused: true })]), /paused: false/],
    ["a skipped cluster", (t: TestFleet) => t.api.skip({ upgrade: "up", cluster: "prod-2" }), /skipped/],
    [
      "a failed rollout",
      async (t: TestFleet) => {
        t.clusters["prod-1"].script(FAILS);
        await expedite(t, { cluster: "prod-1" });
        await t.ended();
      },
      /has failed/,
    ],
  ])("is refused for %s, and leaves nothing to take effect later", async (_what, stop, cure) => {
    const t = await useSoaking();
    await stop(t);
    await expect(expedite(t, { ignoreCalendar: true })).rejects.toThrow(cure);
    expect((await t.events("Expedited")).filter(({ cluster }) => cluster === "prod-2")).toEqual([]);
    await t.api.resume({ upgrade: "up" });
    await t.api.resumeAll({});
    await t.world.runFor(HOUR);
    expect(t.touched()).not.toContain("prod-2");
  });

  it("right after an apply is for the rollout that results from it", async () => {
    const t = await useRings(["canary-1", "prod-2"]);
    await t.home.stop();
    await t.home.apply(documents({ stages: [SOAKED, { name: "prod" }] }));
    await expedite(t);
    await t.home.restart();
    expect(await t.statusAfter(10 * MINUTE)).toMatchObject({ counts: { Succeeded: 2 } });
    expect((await expedite(t)).message).toBe("Cluster prod-2 is at the target already.");
  });
});
