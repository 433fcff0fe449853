import { describe, expect, it } from "vitest";
import { DAY, HOUR, MINUTE } from "../../../shared/time/clock.ts";
import { CHANNEL, cluster, NEW, OS_IMAGE, plan, upgrade } from "../../support/documents.ts";
import { useFleet } from "../../support/sandbox-fleet.ts";

// Unless a test says otherwise, it begins on Monday 2027-01-04, at noon in UTC.

const os = (spec = {}) => plan("os", { version: "1", ...OS_IMAGE, ...spec });
const fromChannel = plan("os", { channel: CHANNEL, ...OS_IMAGE });
const up = (spec) => upgrade("up", ["os"], spec);
const EVERY_TWO_HOURS = { cron: "0 1-23/2 * * *" };
const containing = (text) => expect.stringContaining(text);

describe("a schedule", () => {
  it("holds a target until its scheduled time, in its own zone, and says when that is", async () => {
    const { home, statusAfter, starts } = await useFleet();
    const { notes } = await home.apply([os(), up({ schedule: { cron: "30 22 * * mon", timeZone: "Asia/Tokyo" } })]);
    expect(notes).toContainEqual(containing("Mon 2027-01-04 13:30 UTC"));
    expect(await statusAfter(MINUTE)).toMatchObject({
      reason: "NotScheduled",
      nextCheckAt: "2027-01-04T13:30:00.000Z",
    });
    await statusAfter(2 * HOUR);
    expect(starts("edge")).toEqual(["2027-01-04T13:30"]);
  });

  it("starts nothing on a scheduled time with no new target, and does not save that scheduled time for later", async () => {
    const { home, statusAfter, starts } = await useFleet();
    await home.apply([os(), up({ schedule: EVERY_TWO_HOURS })]);
    await statusAfter(3.5 * HOUR);
    await home.apply([os({ version: "2" })]);
    expect(await statusAfter(MINUTE)).toMatchObject({ phase: "Pending", reason: "NotScheduled", ended: false });
    await statusAfter(2 * HOUR);
    expect(starts("edge")).toEqual(["2027-01-04T13:00", "2027-01-04T17:00"]);
  });

  it("does not save a scheduled time that passed while its Plan was deleted", async () => {
    const { home, statusAfter, starts } = await useFleet();
    await home.apply([os(), up({ schedule: EVERY_TWO_HOURS })]);
    await home.api.delete({ kind: "plans", name: "os" });
    await statusAfter(2 * HOUR);
    await home.apply([os()]);
    await statusAfter(2 * HOUR);
    expect(starts("edge")).toEqual(["2027-01-04T15:00"]);
  });

  it("reads the channel afresh on a scheduled time", async () => {
    const { home, statusAfter, release, rollouts } = await useFleet();
    release("1");
    await home.apply([fromChannel, up({ schedule: EVERY_TWO_HOURS, poll: "24h" })]);
    await statusAfter(MINUTE);
    release("2");
    await statusAfter(1.5 * HOUR);
    expect(await rollouts()).toEqual(["up-1 2 Succeeded"]);
  });

  it("keeps a scheduled time until its channel answers", async () => {
    const { home, statusAfter, release } = await useFleet();
    await home.apply([fromChannel, up({ schedule: { at: "2027-01-04T12:10:00Z" } })]);
    expect(await statusAfter(20 * MINUTE)).toMatchObject({ reason: "ChannelUnavailable" });
    release("1");
    expect(await statusAfter(6 * MINUTE)).toMatchObject({ phase: "Succeeded" });
  });

  it("with `at` fires once, and then says that no time is left to come", async () => {
    const { home, statusAfter, starts } = await useFleet();
    await home.apply([os(), up({ schedule: { at: "2027-01-04T14:00:00+01:00" } })]);
    await statusAfter(2 * HOUR);
    await home.apply([os({ version: "2" })]);
    expect(await statusAfter(HOUR)).toMatchObject({
      reason: "NotScheduled",
      message: containing("no time left to come"),
    });
    expect(starts("edge")).toEqual(["2027-01-04T13:00"]);
  });

  it("with `at` in the past starts nothing, and apply warns", async () => {
    const { home, statusAfter } = await useFleet();
    const { warnings } = await home.apply([os(), up({ schedule: { at: "2027-01-04T11:00:00Z" } })]);
    expect(warnings).toEqual([containing("no time left to come")]);
    expect(await statusAfter(HOUR)).toMatchObject({ reason: "NotScheduled" });
  });

  it("starts the waiting target at once when it is removed", async () => {
    const { home, statusAfter } = await useFleet();
    await home.apply([os(), up({ schedule: EVERY_TWO_HOURS })]);
    await statusAfter(MINUTE);
    await home.apply([up({})]);
    expect(await statusAfter(MINUTE)).toMatchObject({ phase: "Succeeded" });
  });

  it("lets a late cluster catch up between scheduled times", async () => {
    const { home, statusAfter, add, starts } = await useFleet();
    await home.apply([os(), up({ schedule: EVERY_TWO_HOURS })]);
    await statusAfter(1.5 * HOUR);
    await add("late");
    await statusAfter(MINUTE);
    expect(starts("late")).toEqual(["2027-01-04T13:30"]);
  });

  it("fires once for all the scheduled times that were missed, though it was applied again meanwhile", async () => {
    const { home, world, statusAfter, starts } = await useFleet();
    const schedule = { ...EVERY_TWO_HOURS, repeat: true };
    await home.apply([os(), up({ schedule })]);
    await statusAfter(1.5 * HOUR);
    await home.stop();
    world.timeline.advanceTo(world.timeline.now() + DAY);
    await home.apply([up({ schedule, poll: "1h" })]);
    await home.restart();
    await statusAfter(2 * HOUR);
    expect(starts("edge")).toEqual(["2027-01-04T13:00", "2027-01-05T13:30", "2027-01-05T15:00"]);
  });

  it.each([
    ["skipped", "2027-03-27T23:00:00Z", "2027-03-28T01:00"],
    ["repeated", "2027-10-30T23:00:00Z", "2027-10-31T00:30"],
  ])("fires once in an hour that is %s", async (_how, start, fired) => {
    const { home, statusAfter, starts } = await useFleet(undefined, { start });
    await home.apply([os(), up({ schedule: { cron: "30 2 * * *", timeZone: "Europe/Berlin", repeat: true } })]);
    await statusAfter(5 * HOUR);
    expect(starts("edge")).toEqual([fired]);
  });
});

describe("repeat", () => {
  const schedule = { ...EVERY_TWO_HOURS, repeat: true };

  it("runs the same version once on each scheduled time, whatever restarts and applies come between", async () => {
    const { home, statusAfter, starts } = await useFleet();
    for (let hours = 0; hours < 6; hours++) {
      await home.apply([os(), up({ schedule })]);
      await home.restart();
      await statusAfter(HOUR + MINUTE);
    }
    expect(starts("edge")).toEqual(["13:00", "15:00", "17:00"].map((time) => `2027-01-04T${time}`));
  });

  it("waits for the last rollout to end, and then runs once", async () => {
    const { home, statusAfter, rollouts } = await useFleet();
    await home.apply([os(), up({ schedule })]);
    await home.api.pause({ upgrade: "up" });
    expect(await statusAfter(6 * HOUR)).toMatchObject({ rollout: "up-1", phase: "Paused" });
    await home.api.resume({ upgrade: "up" });
    await statusAfter(10 * MINUTE);
    expect(await rollouts()).toEqual(["up-1 1 Succeeded", "up-2 1 Succeeded"]);
  });

  it("asks for approval on each scheduled time", async () => {
    const { home, statusAfter } = await useFleet();
    await home.apply([os(), up({ schedule, stages: [{ name: "all", approval: true }] })]);
    await statusAfter(1.5 * HOUR);
    await home.api.approve({ upgrade: "up", stage: "all" });
    expect(await statusAfter(2 * HOUR)).toMatchObject({ rollout: "up-2", reason: "ApprovalNeeded" });
  });

  it("does not repeat an aborted rollout, and records each scheduled time that it lets pass", async () => {
    const { home, statusAfter, rollouts, events } = await useFleet();
    await home.apply([os(), up({ schedule })]);
    await statusAfter(1.5 * HOUR);
    await home.api.abort({ upgrade: "up" });
    await statusAfter(4 * HOUR);
    expect(await events("Warning")).toMatchObject(
      [1, 2].map(() => ({ message: containing("schedule does not repeat it") })),
    );
    expect(await rollouts()).toEqual(["up-1 1 Aborted"]);
    await home.api.retry({ upgrade: "up" });
    expect(await statusAfter(MINUTE)).toMatchObject({ rollout: "up-1", phase: "Succeeded", warnings: [] });
    expect(await statusAfter(2 * HOUR)).toMatchObject({ rollout: "up-2", phase: "Succeeded" });
  });

  it("leaves a failed node to a person, though the next scheduled time starts a rollout", async () => {
    const { home, statusAfter, clusters, rollouts, starts } = await useFleet();
    clusters.edge.script({ exitCode: 1, times: 1 });
    await home.apply([os(), up({ schedule, strategy: { retries: 0 } })]);
    await statusAfter(3.5 * HOUR);
    expect(await rollouts()).toEqual(["up-1 1 Failed", "up-2 1 Failed"]);
    expect(starts("edge")).toHaveLength(1);
    await home.api.retry({ upgrade: "up" });
    expect(await statusAfter(MINUTE)).toMatchObject({ rollout: "up-2", phase: "Succeeded" });
  });
});

describe("windows and freezes", () => {
  const NIGHT = [{ start: "22:00", duration: "4h" }];
  const HOLIDAY = [{ name: "holiday", from: "2027-01-01", to: "2027-01-04", reason: "sales" }];

  it("open in each cluster's own night, and one that waits holds no slot and is not Stalled", async () => {
    const { home, statusAfter, starts, events } = await useFleet({ berlin: {}, tokyo: {}, utc: {} });
    await home.apply([
      ...[cluster("berlin", { timeZone: "Europe/Berlin" }), cluster("tokyo", { timeZone: "Asia/Tokyo" })],
      ...[os(), up({ windows: NIGHT })],
    ]);
    const { clusters } = await statusAfter(MINUTE);
    expect(clusters[0]).toMatchObject({ name: "berlin", phase: "Blocked", reason: "OutsideWindow" });
    expect(clusters[0].message).toMatch(/from .*2027-01-04.*22:00/);
    expect(await statusAfter(11 * HOUR)).toMatchObject({ phase: "Succeeded" });
    expect(["tokyo", "berlin", "utc"].flatMap(starts)).toEqual([13, 21, 22].map((hour) => `2027-01-04T${hour}:00`));
    expect(await events("Stalled")).toEqual([]);
  });

  it("of the Cluster, the Upgrade and the Plan must all be open", async () => {
    const { home, statusAfter, starts } = await useFleet();
    await home.apply([
      cluster("edge", { windows: [{ start: "13:00", duration: "3h" }] }),
      os({ window: { days: ["mon"], startTime: "14:30", endTime: "18:00" } }),
      up({ windows: [{ start: "14:00", duration: "1h" }] }),
    ]);
    await statusAfter(4 * HOUR);
    expect(starts("edge")).toEqual(["2027-01-04T14:30"]);
  });

  it("let a node finish after closing, and leave the next for the next opening", async () => {
    const { home, statusAfter, add, starts } = await useFleet({});
    const edge = await add("edge", {}, 1);
    edge.script({ runMs: 10 * MINUTE });
    const windows = ["12:30", "14:00"].map((start) => ({ start, duration: "5m" }));
    await home.apply([plan("k3s"), upgrade("up", ["k3s"], { windows })]);
    expect(await statusAfter(HOUR)).toMatchObject({ reason: "OutsideWindow", inProgress: 0 });
    expect(edge.nodes()).toMatchObject([{ kubeletVersion: NEW, unschedulable: false }, { unschedulable: false }]);
    await statusAfter(2 * HOUR);
    expect(starts("edge")).toEqual(["2027-01-04T12:30", "2027-01-04T14:00"]);
  });

  it("that never meet are reported by apply and by status, and count as Stalled", async () => {
    const { home, statusAfter, events } = await useFleet();
    await home.apply([os(), up({ windows: NIGHT })]);
    const { warnings } = await home.apply([cluster("edge", { windows: [{ start: "09:00", duration: "1h" }] })]);
    expect(warnings).toEqual([expect.stringMatching(/edge.*never open together/)]);
    expect(await statusAfter(HOUR)).toMatchObject({ reason: "WindowNeverOpens" });
    expect(await events("Stalled")).toHaveLength(1);
  });

  it("freeze whole days, the last included, in the cluster's zone", async () => {
    const { home, statusAfter, starts } = await useFleet();
    await home.apply([cluster("edge", { timeZone: "Asia/Tokyo" }), os(), up({ freezes: HOLIDAY })]);
    expect(await statusAfter(MINUTE)).toMatchObject({ reason: "Frozen", message: containing("sales") });
    await statusAfter(4 * HOUR);
    expect(starts("edge")).toEqual(["2027-01-04T15:00"]);
  });

  it.each([
    ["Cluster", (spec) => [cluster("edge", spec), up({})]],
    ["Upgrade", (spec) => [up(spec)]],
  ])("that are taken off the %s let it start at once", async (_owner, documents) => {
    const { home, statusAfter } = await useFleet();
    await home.apply([os(), ...documents({ windows: NIGHT, freezes: HOLIDAY })]);
    await statusAfter(MINUTE);
    await home.apply(documents({}));
    expect(await statusAfter(MINUTE)).toMatchObject({ phase: "Succeeded" });
  });

  describe("under an override", () => {
    const until = "2027-01-04T13:00:00Z";
    const closed = (lifts) => up({ windows: NIGHT, freezes: HOLIDAY, override: { ...lifts, until, reason: "CVE" } });
    const BOTH = { windows: true, freezes: ["holiday"] };

    it.each([
      [{ windows: true }, "Frozen"],
      [{ freezes: ["holiday"] }, "OutsideWindow"],
      [{ windows: true, freezes: ["holliday"] }, "Frozen"],
    ])("open only as far as %j says", async (lifts, reason) => {
      const { home, statusAfter } = await useFleet();
      await home.apply([os(), closed(lifts)]);
      expect(await statusAfter(MINUTE)).toMatchObject({ reason });
    });

    it("are open until its end, and the audit trail has who and why", async () => {
      const { home, statusAfter, add, events } = await useFleet();
      await home.apply([os(), closed(BOTH)]);
      expect(await statusAfter(HOUR)).toMatchObject({ phase: "Succeeded" });
      await add("late");
      expect(await statusAfter(MINUTE)).toMatchObject({ reason: "Frozen" });
      const entry = { upgrade: "up", by: "tester", note: "CVE", message: containing("the windows and freeze holiday") };
      expect(await events("Applied")).toContainEqual(expect.objectContaining(entry));
    });

    it("still yield to a pause of the Upgrade or of the Cluster", async () => {
      const { home, statusAfter, starts } = await useFleet();
      await home.apply([cluster("edge", { paused: true }), os(), closed(BOTH)]);
      expect(await statusAfter(MINUTE)).toMatchObject({ reason: "Paused", message: containing("Cluster edge") });
      await home.api.pause({ upgrade: "up" });
      await home.apply([cluster("edge"), closed({ ...BOTH, freezes: ["holiday", "holiday"] })]);
      expect(await statusAfter(MINUTE)).toMatchObject({ phase: "Paused" });
      expect(starts("edge")).toEqual([]);
    });

    it("get a warning if it names no freeze that exists, or has run out", async () => {
      const { home, world } = await useFleet();
      const misspelt = await home.apply([os(), closed({ freezes: ["holliday"] })]);
      expect(misspelt.warnings).toEqual([expect.stringMatching(/"holliday".*holiday\?/)]);
      await world.runFor(HOUR);
      expect((await home.apply([closed(BOTH)])).warnings).toEqual([containing("expired")]);
    });
  });
});
