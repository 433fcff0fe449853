import { describe, expect, it } from "vitest";
import { createHandlerContext } from "../../../runtime/embedded/pipeline.ts";
import { keys } from "../../../shared/state/keys.ts";
import { ROLLOUT } from "../../../shared/state/record-types.ts";
import { Transaction } from "../../../shared/state/transaction.ts";
import { HOUR, MINUTE, SECOND } from "../../../shared/time/clock.ts";
import { CHANNEL, OS_IMAGE, plan, upgrade } from "../../support/documents.ts";
import { useFleet } from "../../support/sandbox-fleet.ts";

const os = plan("os", { channel: CHANNEL, ...OS_IMAGE });
const up = (spec = {}) => upgrade("up", ["os"], spec);
const containing = (words) => expect.stringContaining(words);

async function following(spec = {}) {
  const t = await useFleet();
  t.release("v2.0.1");
  await t.home.apply([os, up(spec)]);
  await t.statusAfter(2 * MINUTE);
  return t;
}

describe("an answer that is no release", () => {
  it("starts nothing when it is the first", async () => {
    const { home, release, statusAfter } = await useFleet();
    release("sign_in");
    await home.apply([os, up()]);
    expect(await statusAfter(MINUTE)).toMatchObject({ phase: "Pending", reason: "ChannelUnavailable", targets: [] });
  });

  it("leaves the target as it is, and is notified if it lasts", async () => {
    const { release, statusAfter, events } = await following();
    release("v2");
    const warnings = [expect.stringMatching(/^ChannelUnavailable: .*not named like/)];
    expect(await statusAfter(HOUR)).toMatchObject({ targets: [{ version: "v2.0.1" }], warnings });
    expect(await events("Stalled")).toMatchObject([{ reason: "ChannelUnavailable" }]);
  });

  it("is taken for one once the Plan has named it", async () => {
    const { home, release, statusAfter, rollouts } = await following();
    release("os-3.0");
    for (const document of [plan("os", { version: "os-3.0", ...OS_IMAGE }), os]) {
      await home.apply([document]);
      await statusAfter(MINUTE);
    }
    release("os-3.1");
    await statusAfter(20 * MINUTE);
    expect(await rollouts()).toEqual(["up-1 v2.0.1 Succeeded", "up-2 os-3.0 Succeeded", "up-3 os-3.1 Succeeded"]);
  });

  it("gets no node if an older fleetroll has made it the target", async () => {
    const { home, release, statusAfter, starts } = await useFleet();
    await home.api.pauseAll({});
    await home.apply([plan("os", { version: "sign_in", ...OS_IMAGE }), up()]);
    await statusAfter(SECOND);
    const transaction = new Transaction(createHandlerContext(home.home, home.outside));
    const stored = await transaction.state.table.get(ROLLOUT, keys.rollout("up", 1));
    await home.stop();
    transaction.put(ROLLOUT, { ...stored, plans: [{ ...stored.plans[0], channel: CHANNEL }] }, stored);
    expect(await transaction.commit()).toBe(true);
    release("sign_in");
    await home.apply([os]);
    await home.restart();
    await home.api.resumeAll({});
    expect(await statusAfter(MINUTE)).toMatchObject({ reason: "TargetChanged", message: containing("sign_in") });
    expect(starts("edge")).toEqual([]);
    release("v2.0.2");
    expect(await statusAfter(20 * MINUTE)).toMatchObject({ phase: "Succeeded", targets: [{ version: "v2.0.2" }] });
  });
});

describe("apply", () => {
  it.each([
    ["the same files", [os, up()], "unchanged"],
    ["the same Plan alone", [os], "unchanged"],
    ["an edit", [up({ poll: "1h" })], "changed"],
  ])("of %s has the channel read, and nothing has ended until then", async (_what, documents, result) => {
    const { home, release, statusAfter } = await following();
    release("v2.0.2");
    await home.stop();
    expect((await home.apply(documents)).items).toMatchObject(documents.map(() => ({ result })));
    expect(await home.status("up")).toMatchObject({ ended: false, reason: "Resolving" });
    await home.restart();
    expect(await statusAfter(2 * MINUTE)).toMatchObject({ ended: true, targets: [{ version: "v2.0.2" }] });
  });

  it("of the same files starts and records nothing if the channel has not moved", async () => {
    const { home, statusAfter, events, channelReads } = await following();
    const before = await events();
    await home.apply([os, up()]);
    expect(await statusAfter(SECOND)).toMatchObject({ rollout: "up-1", phase: "Succeeded", ended: true });
    expect([await events(), channelReads.length]).toEqual([before, 2]);
  });

  it.each([undefined, "latest"])("has not ended while the channel answers %s", async (answer) => {
    const { home, release, statusAfter } = await following({ poll: "5m" });
    release(answer);
    await home.apply([os]);
    expect(await statusAfter(MINUTE)).toMatchObject({ ended: false, reason: "ChannelUnavailable", warnings: [] });
    release("v2.0.1");
    expect(await statusAfter(5 * MINUTE)).toMatchObject({ rollout: "up-1", phase: "Succeeded", ended: true });
  });

  it.each([
    [0, { ended: false, reason: "ChannelUnavailable" }],
    [1, { ended: true, phase: "Failed" }],
  ])("during an outage lets a rollout go on, whose Job exits %i", async (exitCode, outcome) => {
    const { home, clusters, release, statusAfter, world } = await useFleet();
    const held = clusters.edge.script({ hold: true, exitCode });
    release("v2.0.1");
    await home.apply([os, up({ strategy: { retries: 0 } })]);
    await statusAfter(MINUTE);
    release(undefined);
    await home.apply([os]);
    expect(await statusAfter(MINUTE)).toMatchObject({ phase: "Running", warnings: [containing("404")] });
    held.release();
    await world.runUntil(async () => (await home.status("up")).phase !== "Running");
    expect(await home.status("up")).toMatchObject(outcome);
  });
});

describe("a scheduled time that falls inside minReleaseAge", () => {
  const AT = { at: "2027-01-04T12:30:00Z" };

  it.each([AT, { cron: "30 12 * * *" }])("of %j is kept for the first release", async (schedule) => {
    const { statusAfter, starts } = await following({ schedule, minReleaseAge: "1h" });
    expect(await statusAfter(40 * MINUTE)).toMatchObject({ reason: "ReleaseTooNew" });
    expect(await statusAfter(30 * MINUTE)).toMatchObject({ phase: "Succeeded" });
    expect(starts("edge")).toEqual(["2027-01-04T13:00"]);
  });

  async function nextReleaseAtTick(schedule) {
    const t = await following({ minReleaseAge: "30m" });
    await t.statusAfter(33 * MINUTE);
    t.release("v2.0.2");
    await t.home.apply([up({ schedule: { cron: "50 12 * * *", ...schedule }, minReleaseAge: "30m" })]);
    await t.statusAfter(20 * MINUTE);
    return t;
  }

  it.each([
    [false, ["12:30", "13:05"]],
    [true, ["12:30", "12:50", "13:05"]],
  ])("is kept for a later release, and for no release after that (repeat: %s)", async (repeat, times) => {
    const { release, statusAfter, starts } = await nextReleaseAtTick({ repeat });
    expect(await statusAfter(15 * MINUTE)).toMatchObject({ targets: [{ version: "v2.0.2" }] });
    release("v2.0.3");
    expect((await statusAfter(HOUR)).warnings).toEqual([containing("next scheduled time")]);
    expect(starts("edge").map((time) => time.slice(11))).toEqual(times);
  });

  it("is dropped when the channel takes that release back", async () => {
    const { release, statusAfter, rollouts } = await nextReleaseAtTick({});
    release("v2.0.1");
    await statusAfter(15 * MINUTE);
    release("v2.0.3");
    await statusAfter(HOUR);
    expect(await rollouts()).toEqual(["up-1 v2.0.1 Succeeded"]);
  });
});
