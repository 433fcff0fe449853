import { describe, expect, it } from "vitest";
import { HOUR, MINUTE, SECOND } from "../../../shared/time/clock.ts";
import { cluster, NEW, NEWER, OLD } from "../../support/documents.ts";
import { CANARY, documents, FAILS, KILLS, numbered, useRings } from "../../support/sandbox-fleet.ts";
import { mostAtOnce, timesOf } from "../../support/sandbox-history.ts";

describe("after a rollout has succeeded", () => {
  it("imported clusters catch up within the stage's concurrency, and no other is even read", async () => {
    const { home, world, ended, add, all, clusters, status } = await useRings(["prod-0"]);
    await home.apply(documents({ stages: [{ name: "prod", concurrency: 2 }] }));
    await ended();
    const before = clusters["prod-0"].counts();
    for (const name of numbered("prod", 4)) await add(name);
    await world.runFor(MINUTE);
    expect(await status()).toMatchObject({ rollout: "up-1", phase: "Succeeded", counts: { Succeeded: 5 } });
    expect(mostAtOnce(all())).toBe(2);
    expect(clusters["prod-0"].counts()).toEqual(before);
  });

  it("a relabelled cluster catches up in its window", async () => {
    const { home, world, ended, status, touched } = await useRings(["lab-1", "prod-1"]);
    await home.apply(documents({ clusters: { matchLabels: { ring: "prod" } } }));
    await ended();
    await home.apply([cluster("lab-1", { windows: [{ start: "14:00", duration: "1h" }] }, { ring: "prod" })]);
    await world.runFor(HOUR);
    expect(await status()).toMatchObject({ phase: "Running", reason: "OutsideWindow" });
    expect(touched()).toEqual(["prod-1"]);
    expect(await ended()).toMatchObject({ rollout: "up-1", counts: { Succeeded: 2 } });
  });

  it.each([
    ["at once on an event", true, MINUTE],
    ["by the periodic check", false, 12 * HOUR + MINUTE],
  ])("a node that joins with an old version is upgraded %s", async (_case, event, withinMs) => {
    const { home, api, world, ended, clusters, status } = await useRings(["prod-1"]);
    await home.apply(documents());
    await ended();
    clusters["prod-1"].addNode({ name: "late", version: OLD });
    if (event) await api.clusterChanged({ cluster: "prod-1" });
    await world.runFor(withinMs);
    expect(clusters["prod-1"].node("late").kubeletVersion).toBe(NEW);
    expect(timesOf(clusters["prod-1"], "jobCreated")).toHaveLength(2);
    expect(await status()).toMatchObject({ rollout: "up-1", phase: "Succeeded" });
  });

  it("the periodic check does not plan a cluster again while its nodes are as they were, but an event does", async () => {
    const { home, api, world, ended, clusters } = await useRings(["prod-1"]);
    await home.apply(documents());
    await ended();
    const listings = () => clusters["prod-1"].counts().reads.nodes;
    const before = listings();
    await world.runFor(24 * HOUR);
    expect(listings() - before).toBe(2);
    await api.clusterChanged({ cluster: "prod-1" });
    await world.runFor(MINUTE);
    expect(listings() - before).toBe(4);
  });

  it("a deferred cluster catches up at once on an event", async () => {
    const { home, api, world, clusters, touched } = await useRings(numbered("prod", 2));
    clusters["prod-1"].takeApiAway();
    await home.apply(documents({ stages: [{ name: "prod", maxUnreachable: 1 }] }));
    await world.runFor(HOUR);
    const asked = clusters["prod-1"].counts().reads.identity;
    await world.runUntil(() => clusters["prod-1"].counts().reads.identity !== asked);
    clusters["prod-1"].setAccess("open");
    await api.clusterChanged({ cluster: "prod-1" });
    await world.runFor(5 * SECOND);
    expect(touched()).toEqual(["prod-1", "prod-2"]);
  });

  it("a late failure spends the stage's budget and stops the other latecomers", async () => {
    const { home, ended, add, touched } = await useRings(["prod-1"]);
    await home.apply(documents());
    await ended();
    (await add("prod-2")).script(FAILS);
    await add("prod-3");
    expect(await ended()).toMatchObject({ phase: "Failed", reason: "JobFailed" });
    expect(touched()).toEqual(["prod-1", "prod-2"]);
  });

  it("the first cluster of a stage that nobody had to approve waits for approval", async () => {
    const { home, world, ended, add, status, touched, events } = await useRings(["canary-1"]);
    await home.apply(documents({ stages: [CANARY, { name: "prod", approval: true }] }));
    await ended();
    await add("prod-1");
    await world.runFor(HOUR);
    expect(await status()).toMatchObject({ phase: "Running", reason: "ApprovalNeeded" });
    expect(await events("ApprovalNeeded")).toHaveLength(1);
    expect(touched()).toEqual(["canary-1"]);
  });

  it("an excluded version is not installed by catching up", async () => {
    const { home, api, world, ended, add, touched } = await useRings(["prod-1"]);
    await home.apply(documents());
    await ended();
    await home.apply(documents({ excludeVersions: [NEW] }));
    await add("prod-2");
    await world.runFor(HOUR);
    expect(touched()).toEqual(["prod-1"]);
    expect(await api.explain({ cluster: "prod-2" })).toMatchObject({ reason: "VersionExcluded" });
  });
});

describe("during a rollout", () => {
  it("a canary that is imported mid-soak starts the soak over", async () => {
    const { home, world, ended, add, clusters, untilReason } = await useRings(["canary-1", "prod-1"]);
    await home.apply(documents({ stages: [{ ...CANARY, soak: "20m" }, { name: "prod" }] }));
    await untilReason("Soaking");
    await world.runFor(15 * MINUTE);
    const late = await add("canary-2");
    await ended();
    expect(timesOf(clusters["prod-1"], "cordon")).toEqual(timesOf(late, "uncordon").map((at) => at + 20 * MINUTE));
  });

  it("a cluster that is relabelled out finishes its node, in its slot, and starts no other", async () => {
    const { home, ended, all, clusters, untilPodRuns } = await useRings(numbered("prod", 2), 1);
    await home.apply(documents({ clusters: { matchLabels: { ring: "prod" } } }));
    await untilPodRuns("prod-1");
    await home.apply([cluster("prod-1", {}, { ring: "lab" })]);
    expect((await ended()).warnings.join()).toContain("1 cluster left the rollout");
    expect(clusters["prod-1"].nodes()).toMatchObject(
      [NEW, OLD].map((kubeletVersion) => ({ kubeletVersion, unschedulable: false })),
    );
    expect(mostAtOnce(all())).toBe(1);
  });

  it("events do not revive a failed cluster", async () => {
    const { home, api, world, ended, clusters, clusterStatus } = await useRings(numbered("prod", 2));
    clusters["prod-1"].script({ ...FAILS, times: 1 });
    await home.apply(documents({ stages: [{ name: "prod", maxFailures: 1 }] }));
    await ended();
    await api.clusterChanged({ cluster: "prod-1" });
    await world.runFor(13 * HOUR);
    expect(await clusterStatus("prod-1")).toMatchObject({ phase: "Failed" });
    expect(timesOf(clusters["prod-1"], "jobCreated")).toHaveLength(1);
  });
});

describe.each([
  { kind: "upgrades", name: "up" },
  { kind: "clusters", name: "prod-1" },
] as const)("deleting from $kind", (what) => {
  it("sees a begun upgrade through, and leaves neither cordon nor Lease", async () => {
    const { home, api, world, clusters, untilPodRuns } = await useRings(["prod-1"], 1);
    await home.apply(documents());
    await untilPodRuns("prod-1");
    await world.runFor(SECOND);
    expect((await api.delete(what)).warnings.join()).toContain("has begun on prod-1/s1");
    await world.runFor(5 * MINUTE);
    expect(clusters["prod-1"].nodes()).toMatchObject(
      [NEW, OLD].map((kubeletVersion) => ({ kubeletVersion, unschedulable: false })),
    );
    expect(clusters["prod-1"].lease()).toBeNull();
  });

  it("names a cordon that an earlier rollout has left", async () => {
    const { home, api, ended, clusters, untilReason } = await useRings(["canary-1", "prod-1"]);
    const stages = [{ ...CANARY, soak: "1m" }, { name: "prod" }];
    clusters["prod-1"].script(FAILS);
    await home.apply(documents({ stages }));
    await ended();
    await home.apply(documents({ stages }, { version: NEWER }));
    await untilReason("Soaking");
    expect((await api.delete(what)).warnings.join()).toContain("Left cordoned after a failure: prod-1/s1");
  });

  it.each(["unreachable", "unauthorized"] as const)(
    "lets go of a cluster that is %s mid-node, and says so",
    async (access) => {
      const { home, api, world, clusters, status, untilPodRuns, events } = await useRings(["prod-1"]);
      await home.apply(documents());
      await untilPodRuns("prod-1");
      clusters["prod-1"].setAccess(access);
      await api.delete(what);
      await world.runFor(10 * MINUTE);
      expect(await status()).toMatchObject({ inProgress: 0 });
      expect(await events("NodeFailed")).toMatchObject([{ message: expect.stringContaining("may still be cordoned") }]);
    },
  );
});

it("keeps a deleted cluster's slot until its node has ended, and then keeps only the word of its cordon", async () => {
  const { home, api, world, ended, clusters, touched, untilReason } = await useRings(numbered("prod", 2));
  clusters["prod-1"].script(KILLS);
  await home.apply(documents());
  await untilReason("Unreachable");
  await api.delete({ kind: "clusters", name: "prod-1" });
  await world.runFor(MINUTE);
  expect(touched()).toEqual(["prod-1"]);
  expect(await ended()).toMatchObject({ phase: "Succeeded" });
  expect((await api.listClusters({})).items.map(({ metadata }) => metadata.name)).toEqual(["prod-2"]);
  expect((await api.explain({ cluster: "prod-1" })).warnings).toContainEqual(
    expect.stringContaining("may still be cordoned"),
  );
});

it("gets back the slot of a cluster that refuses its credential, once a new rollout leaves it out", async () => {
  const { home, ended, clusters, untilPodRuns } = await useRings(["lab-1", "prod-1"]);
  await home.apply(documents());
  await untilPodRuns("lab-1");
  clusters["lab-1"].setAccess("unauthorized");
  await home.apply(documents({ clusters: { matchLabels: { ring: "prod" } } }, { version: NEWER }));
  expect(await ended(10 * MINUTE)).toMatchObject({ rollout: "up-2", phase: "Succeeded" });
});

it("counts the slots of a deleted Upgrade against its namesake", async () => {
  const { home, api, ended, all, untilPodRuns } = await useRings(numbered("prod", 3));
  await home.apply(documents());
  await untilPodRuns("prod-1");
  await api.delete({ kind: "upgrades", name: "up" });
  await home.apply(documents());
  expect(await ended()).toMatchObject({ rollout: "up-2", counts: { Succeeded: 3 } });
  expect(mostAtOnce(all())).toBe(1);
});
