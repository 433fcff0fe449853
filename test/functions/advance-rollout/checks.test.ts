import { describe, expect, it } from "vitest";
import { HOUR, MINUTE } from "../../../shared/time/clock.ts";
import { NEW, OLD } from "../../support/documents.ts";
import { CANARY, documents, numbered, useRings } from "../../support/sandbox-fleet.ts";
import { timesOf } from "../../support/sandbox-history.ts";
import { HEALTH_CHECK, setHealth } from "./health-check.ts";

const UP = { upgrade: "up" };

async function useChecked(names: string[], workers: number, spec: object = {}) {
  const t = await useRings(names, workers);
  for (const cluster of t.all()) setHealth(cluster, "good");
  await t.home.apply(documents({ checks: [HEALTH_CHECK], ...spec }));
  return t;
}

describe("before a node", () => {
  it.each([
    ["bad", "Check shop fails"],
    ["unknown", "Check shop cannot be evaluated"],
  ] as const)("a check that is %s blocks, with no slot and no failure", async (health, words) => {
    const { world, ended, clusters, status, touched, events } = await useChecked(numbered("prod", 2), 0);
    setHealth(clusters["prod-1"], health);
    await world.runFor(HOUR);
    expect(touched()).toEqual(["prod-2"]);
    expect(clusters["prod-1"].counts().actions).toEqual({});
    expect(await status()).toMatchObject({
      phase: "Running",
      reason: "CheckFailed",
      message: expect.stringContaining(words),
    });
    expect(await events("Stalled")).toMatchObject([{ cluster: "prod-1", reason: "CheckFailed" }]);
    setHealth(clusters["prod-1"], "good");
    expect(await ended(6 * MINUTE)).toMatchObject({ phase: "Succeeded" });
  });

  it("checks are asked afresh when the cluster gets its slot", async () => {
    const { world, clusters, touched, untilPodRuns } = await useChecked(numbered("prod", 2), 0);
    await untilPodRuns("prod-1");
    setHealth(clusters["prod-2"], "bad");
    await world.runFor(MINUTE);
    expect(touched()).toEqual(["prod-1"]);
  });
});

describe("after a node", () => {
  async function afterFirstNode(health: "bad" | "unknown", workers = 1) {
    const t = await useChecked(numbered("prod", 2), workers);
    await t.untilPodRuns("prod-1");
    setHealth(t.clusters["prod-1"], health);
    await t.untilReason("CheckFailed");
    return t;
  }

  it("a failing check holds the node's slot and the cluster's, until it passes", async () => {
    const { api, world, ended, clusters, touched } = await afterFirstNode("bad");
    await world.runFor(MINUTE);
    expect(touched()).toEqual(["prod-1"]);
    expect(clusters["prod-1"].nodes()).toMatchObject(
      [NEW, OLD].map((kubeletVersion) => ({ kubeletVersion, unschedulable: false })),
    );
    expect(await api.explain({ cluster: "prod-1", node: "s1" })).toMatchObject({
      phase: "Verifying",
      reason: "CheckFailed",
    });
    setHealth(clusters["prod-1"], "good");
    expect(await ended()).toMatchObject({ phase: "Succeeded" });
  });

  it.each([0, 1])("one that outlasts its timeout fails the cluster until a retry (%i more nodes)", async (workers) => {
    const { home, api, world, ended, clusters, touched } = await afterFirstNode("bad", workers);
    const since = world.timeline.now();
    expect(await ended()).toMatchObject({ phase: "Failed", message: expect.stringContaining("still fails after 2m") });
    expect(world.timeline.now() - since).toBeGreaterThanOrEqual(2 * MINUTE);
    setHealth(clusters["prod-1"], "good");
    await home.apply(documents({ checks: [HEALTH_CHECK], poll: "1m" }));
    expect(await ended()).toMatchObject({ phase: "Failed", reason: "CheckFailed" });
    expect(touched()).toEqual(["prod-1"]);
    await api.retry(UP);
    expect(await ended()).toMatchObject({ counts: { Succeeded: 2 } });
    expect(timesOf(clusters["prod-1"], "jobCreated")).toHaveLength(1 + workers);
  });

  it("one that cannot be evaluated never fails it, and taking it out lets the rollout go on", async () => {
    const { home, world, ended, status, touched } = await afterFirstNode("unknown");
    await world.runFor(10 * MINUTE);
    expect(await status()).toMatchObject({ phase: "Running", reason: "CheckFailed", inProgress: 1 });
    expect(touched()).toEqual(["prod-1"]);
    await home.apply(documents());
    expect(await ended()).toMatchObject({ phase: "Succeeded" });
  });

  it("abort does not wait for it", async () => {
    const { api, ended, clusters } = await afterFirstNode("unknown");
    await api.abort(UP);
    expect(await ended(MINUTE)).toMatchObject({ phase: "Aborted", inProgress: 0 });
    expect(clusters["prod-1"].lease()).toBeNull();
  });
});

describe("in a soak", () => {
  async function midSoak(health: "bad" | "unknown") {
    const t = await useChecked(["canary-1", "prod-1"], 0, {
      stages: [{ ...CANARY, soak: "20m" }, { name: "prod" }],
    });
    await t.untilReason("Soaking");
    await t.world.runFor(15 * MINUTE);
    setHealth(t.clusters["canary-1"], health);
    await t.untilReason("CheckFailed");
    return t;
  }

  it("a check that fails for its timeout fails the cluster, and the next stage gets no write", async () => {
    const { ended, clusters } = await midSoak("bad");
    expect(await ended(4 * MINUTE)).toMatchObject({ phase: "Failed", reason: "CheckFailed" });
    expect(clusters["prod-1"].counts().actions).toEqual({});
  });

  it.each([
    ["bad", MINUTE],
    ["unknown", HOUR],
  ] as const)("one that is %s for a while starts the soak over", async (health, forMs) => {
    const { world, ended, clusters } = await midSoak(health);
    await world.runFor(forMs);
    setHealth(clusters["canary-1"], "good");
    const fixed = world.timeline.now();
    expect(await ended()).toMatchObject({ phase: "Succeeded" });
    expect(timesOf(clusters["prod-1"], "cordon")[0]).toBeGreaterThanOrEqual(fixed + 20 * MINUTE);
  });

  it("a pause does not blind it", async () => {
    const { api, world, status } = await midSoak("bad");
    await api.pause(UP);
    await world.runFor(HOUR);
    expect(await status()).toMatchObject({ phase: "Failed", reason: "CheckFailed" });
  });

  it("checks end with it", async () => {
    const { world, ended, clusters, status } = await useChecked(["canary-1"], 0, {
      stages: [{ ...CANARY, soak: "1m" }],
    });
    await ended();
    setHealth(clusters["canary-1"], "bad");
    await world.runFor(13 * HOUR);
    expect(await status()).toMatchObject({ phase: "Succeeded" });
  });
});
