import { describe, expect, it } from "vitest";
import { createHandlerContext } from "../../../runtime/embedded/pipeline.ts";
import { CHANNEL as CHANNEL_RECORD } from "../../../shared/state/record-types.ts";
import { Transaction } from "../../../shared/state/transaction.ts";
import { HOUR, MINUTE, SECOND } from "../../../shared/time/clock.ts";
import { CHANNEL, NEW, OLD, OS_IMAGE, plan, upgrade } from "../../support/documents.ts";
import { useFleet } from "../../support/sandbox-fleet.ts";

const NEXT = "v1.34.2+k3s1";
const LAST = "v1.34.3+k3s1";
const POLL = 15 * MINUTE;
const k3s = plan("k3s", { channel: CHANNEL });
const os = (spec = {}) => plan("os", { channel: CHANNEL, ...OS_IMAGE, ...spec });
const STAGES = [
  { name: "canary", clusters: { matchLabels: { ring: "canary" } } },
  { name: "rest", approval: true },
];

async function following(spec = {}, fleet = undefined) {
  const t = await useFleet(fleet);
  t.release(NEW);
  await t.home.apply([k3s, upgrade("up", ["k3s"], spec)]);
  await t.statusAfter(MINUTE);
  return t;
}

describe("a channel", () => {
  it("starts one rollout each time that it moves, at the next poll", async () => {
    const { release, statusAfter, rollouts, clusters } = await following();
    release(NEXT);
    expect(await statusAfter(POLL - 2 * MINUTE)).toMatchObject({ rollout: "up-1" });
    await statusAfter(HOUR);
    expect(await rollouts()).toEqual([`up-1 ${NEW} Succeeded`, `up-2 ${NEXT} Succeeded`]);
    expect(clusters.edge.node("s1").kubeletVersion).toBe(NEXT);
  });

  it("is read once per poll, however many Plans and Upgrades use it", async () => {
    const { home, world, release, channelReads } = await useFleet();
    release("1");
    const names = ["a", "b", "c", "d"];
    const upgrades = names.map((name) => upgrade(name, names, { clusters: { matchLabels: { team: name } } }));
    await home.apply([...names.map((name) => plan(name, { channel: CHANNEL, ...OS_IMAGE })), ...upgrades]);
    await world.runFor(4 * POLL + MINUTE);
    expect(channelReads).toHaveLength(5);
  });

  it("is not read for a Plan that also has a version, or for a deleted Upgrade", async () => {
    const { home, world, channelReads } = await following();
    await home.api.delete({ kind: "upgrades", name: "up" });
    await home.apply([plan("pinned", { channel: CHANNEL, version: NEW }), upgrade("other", ["pinned"])]);
    await world.runFor(HOUR);
    expect(channelReads).toHaveLength(1);
  });

  it("that is down from the start says so, is asked less and less, and starts the rollout once it answers", async () => {
    const { home, statusAfter, release, channelReads, events } = await useFleet();
    await home.apply([k3s, upgrade("up", ["k3s"])]);
    expect(await statusAfter(HOUR)).toMatchObject({ phase: "Pending", reason: "ChannelUnavailable", ended: false });
    expect(channelReads.length).toBeLessThan(50);
    expect(await events("Warning", "Stalled")).toMatchObject([{ type: "Warning" }, { type: "Stalled" }]);
    release(NEW);
    expect(await statusAfter(6 * MINUTE)).toMatchObject({ phase: "Succeeded", warnings: [] });
  });

  it("is read at once after a restart, though the process before died while reading it", async () => {
    const { home, world, release, statusAfter } = await following({ poll: "1s" });
    const transaction = new Transaction(createHandlerContext(home.home, home.outside));
    const stored = await transaction.state.table.get(CHANNEL_RECORD, CHANNEL_RECORD.key({ url: CHANNEL }));
    transaction.put(CHANNEL_RECORD, { ...stored, readingUntil: world.timeline.now() + 19 * SECOND }, stored);
    await transaction.commit();
    await home.restart();
    release(NEXT);
    expect(await statusAfter(2 * SECOND)).toMatchObject({ rollout: "up-2" });
  });

  it("that stays down is notified once, though the Upgrade has a target", async () => {
    const { release, statusAfter, events } = await following();
    release(undefined);
    expect(await statusAfter(3 * HOUR)).toMatchObject({ phase: "Succeeded" });
    expect(await events("Stalled")).toMatchObject([{ reason: "ChannelUnavailable", upgrade: "up" }]);
  });

  it("starts no further rollout for a run that has ended, until it is run again", async () => {
    const { home, release, statusAfter, rollouts } = await useFleet();
    const run = () => home.apply([k3s, upgrade("up", ["k3s"])], { clusters: ["edge"] });
    release(NEW);
    await run();
    await statusAfter(MINUTE);
    release(NEXT);
    expect(await statusAfter(HOUR)).toMatchObject({ ended: true, warnings: [expect.stringContaining("Run it again")] });
    expect(await rollouts()).toEqual([`up-1 ${NEW} Succeeded`]);
    await run();
    expect(await statusAfter(MINUTE)).toMatchObject({ rollout: "up-2", phase: "Succeeded", warnings: [] });
  });

  it("that goes down later is reported once, while late clusters still get the target", async () => {
    const { release, statusAfter, add, events } = await following();
    release(undefined);
    await statusAfter(HOUR);
    const late = await add("late");
    expect(await statusAfter(MINUTE)).toMatchObject({ rollout: "up-1", warnings: [expect.stringContaining("404")] });
    expect(late.node("s1").kubeletVersion).toBe(NEW);
    expect(await events("Warning")).toHaveLength(1);
  });

  it.each([
    [OLD, "has gone back"],
    ["latest", "not a Kubernetes version"],
  ])("that flaps to %s and back starts nothing, and is reported", async (answer, words) => {
    const { release, statusAfter, rollouts, starts } = await following();
    for (let flap = 0; flap < 2; flap++) {
      release(answer);
      expect((await statusAfter(POLL)).warnings).toEqual([expect.stringContaining(words)]);
      release(NEW);
      expect((await statusAfter(POLL)).warnings).toEqual([]);
    }
    expect(await rollouts()).toEqual([`up-1 ${NEW} Succeeded`]);
    expect(starts("edge")).toHaveLength(1);
  });

  it("keeps its login and its query out of the status, the rollouts and the events", async () => {
    const { home, release, statusAfter, events } = await useFleet();
    const url = "https://me:hunter2@releases.example.com/stable?token=hunter3";
    release(NEW, url);
    await home.apply([plan("k3s", { channel: url }), upgrade("up", ["k3s"])]);
    await statusAfter(MINUTE);
    release(OLD, url);
    const shown = JSON.stringify([await statusAfter(POLL), await events(), await home.api.listRollouts({})]);
    expect(shown).toContain("releases.example.com/stable has gone back");
    expect(shown).not.toContain("hunter");
  });
});

describe("minReleaseAge", () => {
  it("holds a version back for that long, and says until when", async () => {
    const { statusAfter, home, starts } = await following({ minReleaseAge: "100m" });
    const message = expect.stringContaining("Mon 2027-01-04 13:40");
    expect(await home.status("up")).toMatchObject({ phase: "Pending", reason: "ReleaseTooNew", message });
    await statusAfter(2 * HOUR);
    expect(starts("edge")).toEqual(["2027-01-04T13:40"]);
  });

  it("counts again for a version that was withdrawn and came back", async () => {
    const { release, statusAfter, starts } = await following({ minReleaseAge: "1h" });
    release(NEXT);
    await statusAfter(POLL);
    release(NEW);
    await statusAfter(2 * HOUR);
    expect(starts("edge")).toEqual(["2027-01-04T13:30"]);
  });

  it("does not roll out a version that was withdrawn since the last poll", async () => {
    const { release, statusAfter, rollouts } = await following({ minReleaseAge: "1h", poll: "24h" });
    release(NEXT);
    await statusAfter(3 * HOUR);
    expect(await rollouts()).toEqual([`up-1 ${NEXT} Succeeded`]);
  });

  it("does not roll out a version while its channel is silent", async () => {
    const { release, statusAfter } = await following({ minReleaseAge: "1h" });
    release(undefined);
    expect(await statusAfter(2 * HOUR)).toMatchObject({ reason: "ChannelUnavailable", targets: [] });
  });

  it("does not apply to a version that a Plan names", async () => {
    const { home, statusAfter } = await useFleet();
    await home.apply([plan("k3s"), upgrade("up", ["k3s"], { minReleaseAge: "24h" })]);
    expect(await statusAfter(MINUTE)).toMatchObject({ phase: "Succeeded" });
  });
});

describe("excludeVersions", () => {
  it.each([NEXT, "v1.34.2-k3s1", "v1.34.2", "1.34.2"])(
    "passes over %s, and takes the release after it",
    async (excluded) => {
      const { release, statusAfter, rollouts } = await following({ excludeVersions: [excluded] });
      release(NEXT);
      expect((await statusAfter(POLL)).warnings).toEqual([expect.stringContaining("excludeVersions")]);
      release(LAST);
      await statusAfter(POLL);
      expect(await rollouts()).toEqual([`up-1 ${NEW} Succeeded`, `up-2 ${LAST} Succeeded`]);
    },
  );

  it("holds back a version that a Plan names", async () => {
    const { home, statusAfter } = await useFleet();
    await home.apply([plan("k3s"), upgrade("up", ["k3s"], { excludeVersions: [NEW] })]);
    expect(await statusAfter(HOUR)).toMatchObject({ phase: "Pending", reason: "VersionExcluded", targets: [] });
  });

  it("stops late clusters and nodes from catching up, until it is lifted", async () => {
    const { home, statusAfter, add, clusters, starts } = await following();
    await home.apply([upgrade("up", ["k3s"], { excludeVersions: [NEW] })]);
    await add("late");
    clusters.edge.addNode({ name: "joined", version: OLD });
    await home.api.clusterChanged({ cluster: "edge" });
    expect(await statusAfter(HOUR)).toMatchObject({ reason: "VersionExcluded" });
    expect([starts("edge").length, starts("late").length]).toEqual([1, 0]);
    await home.apply([upgrade("up", ["k3s"])]);
    expect(await statusAfter(MINUTE)).toMatchObject({ rollout: "up-1", phase: "Succeeded" });
    expect([starts("edge").length, starts("late").length]).toEqual([2, 1]);
  });

  it("lets a channel step back from an excluded target, and downgrades nothing", async () => {
    const { home, release, statusAfter, add, clusters } = await following();
    release(NEXT);
    await statusAfter(POLL);
    await home.apply([upgrade("up", ["k3s"], { excludeVersions: [NEXT] })]);
    await add("late");
    release(NEW);
    expect(await statusAfter(POLL)).toMatchObject({ rollout: "up-3", phase: "Succeeded" });
    expect([clusters.edge, clusters.late].map((each) => each.node("s1").kubeletVersion)).toEqual([NEXT, NEW]);
  });
});

describe("a newer target", () => {
  it("lets the node in progress finish on the old one, and gives the rest only the new", async () => {
    const { home, add, release, statusAfter, rollouts, starts } = await useFleet({});
    const edge = await add("edge", {}, 1);
    const held = edge.script({ node: "s1", hold: true, times: 1 });
    release(NEW);
    await home.apply([k3s, upgrade("up", ["k3s"])]);
    await statusAfter(MINUTE);
    release(NEXT);
    await home.apply([upgrade("up", ["k3s"], { poll: "1m" })]);
    expect(await statusAfter(2 * MINUTE)).toMatchObject({ rollout: "up-2", inProgress: 1 });
    expect(starts("edge")).toHaveLength(1);
    held.release();
    await statusAfter(2 * MINUTE);
    expect(await rollouts()).toEqual([`up-1 ${NEW} Superseded`, `up-2 ${NEXT} Succeeded`]);
    expect(edge.jobs().map(({ node }) => node)).toEqual(["s1", "s1", "w1"]);
    expect(edge.nodes()).toMatchObject([1, 2].map(() => ({ kubeletVersion: NEXT, unschedulable: false })));
  });

  it("begins again at the first stage, without the old approval, and keeps a pause", async () => {
    const stages = [{ ...STAGES[0], soak: "1h" }, STAGES[1]];
    const { home, release, statusAfter, starts } = await following({ stages }, { a: { ring: "canary" }, b: {} });
    await home.api.approve({ upgrade: "up", stage: "rest" });
    await home.api.pause({ upgrade: "up" });
    release(NEXT);
    expect(await statusAfter(HOUR)).toMatchObject({ rollout: "up-2", phase: "Paused" });
    expect(starts("a")).toHaveLength(1);
    await home.api.resume({ upgrade: "up" });
    expect(await statusAfter(30 * MINUTE)).toMatchObject({ reason: "Soaking" });
    expect(await statusAfter(HOUR)).toMatchObject({ reason: "ApprovalNeeded" });
    expect([starts("a").length, starts("b").length]).toEqual([2, 0]);
  });

  it("is not made by an edit that leaves the hash alone, though that voids an approval", async () => {
    const stages = [{ ...STAGES[0], soak: "10m" }, STAGES[1]];
    const { home, statusAfter } = await following({ stages }, { a: { ring: "canary" }, b: {} });
    await home.api.approve({ upgrade: "up", stage: "rest" });
    await home.apply([plan("k3s", { channel: CHANNEL, concurrency: 2 })]);
    const message = expect.stringContaining("again");
    expect(await statusAfter(HOUR)).toMatchObject({ rollout: "up-1", reason: "ApprovalNeeded", message });
  });
});

it.each([
  ["a version", plan("k3s")],
  ["another channel", plan("k3s", { channel: `${CHANNEL}-old` })],
])("goes on with its rollout when a Plan moves from %s to a channel that gives the same", async (_source, first) => {
  const { home, release, statusAfter, add } = await useFleet();
  for (const url of [CHANNEL, `${CHANNEL}-old`]) release(NEW, url);
  await home.apply([first, upgrade("up", ["k3s"])]);
  await statusAfter(MINUTE);
  await home.apply([k3s]);
  await add("late");
  expect(await statusAfter(MINUTE)).toMatchObject({
    rollout: "up-1",
    phase: "Succeeded",
    targets: [{ channel: CHANNEL }],
  });
  release(OLD);
  expect(await statusAfter(POLL)).toMatchObject({ rollout: "up-1", warnings: [expect.stringContaining("gone back")] });
});

describe.each(["Failed", "Aborted"])("a target whose rollout is %s", (phase) => {
  async function stopped() {
    const t = await useFleet();
    const { home, clusters, release, statusAfter } = t;
    const script = clusters.edge.script({ exitCode: phase === "Failed" ? 1 : 0, runMs: 20 * SECOND });
    release("1");
    await home.apply([os(), upgrade("up", ["os"], { strategy: { retries: 0 } })]);
    await statusAfter(10 * SECOND);
    if (phase === "Aborted") await home.api.abort({ upgrade: "up" });
    expect(await statusAfter(MINUTE)).toMatchObject({ phase });
    script.remove();
    return t;
  }

  it("is not restarted by polling, an outage of the channel or a restart, and takes no late cluster", async () => {
    const { home, release, statusAfter, rollouts, add, starts } = await stopped();
    release(undefined);
    await statusAfter(POLL);
    release("1");
    await home.restart();
    await add("late");
    await statusAfter(HOUR);
    expect(await rollouts()).toEqual([`up-1 1 ${phase}`]);
    expect([starts("edge").length, starts("late").length]).toEqual([1, 0]);
  });

  it("is not restarted by a channel that comes back to it, even after an edit, until a retry", async () => {
    const { home, release, statusAfter, rollouts } = await stopped();
    release("2");
    await statusAfter(POLL);
    release("1");
    expect((await statusAfter(POLL)).warnings).toEqual([expect.stringContaining("fleetroll retry up")]);
    await home.apply([os({ concurrency: 2 })]);
    await statusAfter(POLL);
    expect(await rollouts()).toEqual([`up-1 1 ${phase}`, "up-2 2 Succeeded"]);
    await home.api.retry({ upgrade: "up" });
    expect(await statusAfter(MINUTE)).toMatchObject({
      rollout: "up-3",
      phase: "Succeeded",
      targets: [{ version: "1" }],
    });
  });
});
