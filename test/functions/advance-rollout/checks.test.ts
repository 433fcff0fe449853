import { describe, expect, it } from "vitest";
import { HOUR, MINUTE } from "../../../shared/time/clock.ts";
import { NEW, OLD } from "../../support/documents.ts";
import { HEALTH_CHECK, setHealth } from "../../support/health.ts";
import { CANARY, documents, numbered, timesOf, useStores } from "../../support/stores.ts";

const FLEET = { upgrade: "fleet" };

async function useChecked(names: string[], workers: number, spec: object = {}) {
  const stores = await useStores(names, workers);
  for (const cluster of stores.all()) setHealth(cluster, "good");
  await stores.home.apply(documents({ checks: [HEALTH_CHECK], ...spec }));
  return stores;
}

describe("before a node", () => {
  it.each([
    ["bad", "Check shop fails"],
    ["unknown", "Check shop cannot be evaluated"],
  ] as const)("a check that is %s blocks, with no slot and no failure", async (health, words) => {
    const { world, ended, store, status, touched, events } = await useChecked(numbered("prod", 2), 0);
    setHealth(store("prod-1"), health);
    await world.runFor(HOUR);
    expect(touched()).toEqual(["prod-2"]);
    expect(store("prod-1").counts().actions).toEqual({});
    expect(await status()).toMatchObject({
      phase: "Running",
      reason: "CheckFailed",
      message: expect.stringContaining(words),
    });
    expect(await events("Stalled")).toMatchObject([{ cluster: "prod-1", reason: "CheckFailed" }]);
    setHealth(store("prod-1"), "good");
    expect(await ended(6 * MINUTE)).toMatchObject({ phase: "Succeeded" });
  });

  it("checks are asked afresh when the cluster gets its slot", async () => {
    const { world, store, touched, untilPodRuns } = await useChecked(numbered("prod", 2), 0);
    await untilPodRuns("prod-1");
    setHealth(store("prod-2"), "bad");
    await world.runFor(MINUTE);
    expect(touched()).toEqual(["prod-1"]);
  });
});

describe("after a node", () => {
  async function afterFirstNode(health: "bad" | "unknown", workers = 1) {
    const stores = await useChecked(numbered("prod", 2), workers);
    await stores.untilPodRuns("prod-1");
    setHealth(stores.store("prod-1"), health);
    await stores.untilReason("CheckFailed");
    return stores;
  }

  it("a failing check holds the node's slot and the cluster's, until it passes", async () => {
    const { api, world, ended, store, touched } = await afterFirstNode("bad");
    await world.runFor(MINUTE);
    expect(touched()).toEqual(["prod-1"]);
    expect(store("prod-1").nodes()).toMatchObject(
      [NEW, OLD].map((kubeletVersion) => ({ kubeletVersion, unschedulable: false })),
    );
    expect(await api.explain({ cluster: "prod-1", node: "server" })).toMatchObject({
      phase: "Verifying",
      reason: "CheckFailed",
    });
    setHealth(store("prod-1"), "good");
    expect(await ended()).toMatchObject({ phase: "Succeeded" });
  });

  it.each([0, 1])("one that outlasts its timeout fails the cluster until a retry (%i more nodes)", async (workers) => {
    const { home, api, world, ended, store, touched } = await afterFirstNode("bad", workers);
    const since = world.timeline.now();
    expect(await ended()).toMatchObject({ phase: "Failed", message: expect.stringContaining("still fails after 2m") });
    expect(world.timeline.now() - since).toBeGreaterThanOrEqual(2 * MINUTE);
    setHealth(store("prod-1"), "good");
    await home.apply(documents({ checks: [HEALTH_CHECK], poll: "1m" }));
    expect(await ended()).toMatchObject({ phase: "Failed", reason: "CheckFailed" });
    expect(touched()).toEqual(["prod-1"]);
    await api.retry(FLEET);
    expect(await ended()).toMatchObject({ counts: { Succeeded: 2 } });
    expect(timesOf(store("prod-1"), "jobCreated")).toHaveLength(1 + workers);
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
    const { api, ended, store } = await afterFirstNode("unknown");
    await api.abort(FLEET);
    expect(await ended(MINUTE)).toMatchObject({ phase: "Aborted", inProgress: 0 });
    expect(store("prod-1").lease()).toBeNull();
  });
});

describe("in a soak", () => {
  async function midSoak(health: "bad" | "unknown") {
    const stores = await useChecked(["canary-1", "prod-1"], 0, {
      stages: [{ ...CANARY, soak: "20m" }, { name: "prod" }],
    });
    await stores.untilReason("Soaking");
    await stores.world.runFor(15 * MINUTE);
    setHealth(stores.store("canary-1"), health);
    await stores.untilReason("CheckFailed");
    return stores;
  }

  it("a check that fails for its timeout fails the cluster, and the next stage gets no write", async () => {
    const { ended, store } = await midSoak("bad");
    expect(await ended(4 * MINUTE)).toMatchObject({ phase: "Failed", reason: "CheckFailed" });
    expect(store("prod-1").counts().actions).toEqual({});
  });

  it.each([
    ["bad", MINUTE],
    ["unknown", HOUR],
  ] as const)("one that is %s for a while starts the soak over", async (health, forMs) => {
    const { world, ended, store } = await midSoak(health);
    await world.runFor(forMs);
    setHealth(store("canary-1"), "good");
    const mended = world.timeline.now();
    expect(await ended()).toMatchObject({ phase: "Succeeded" });
    expect(timesOf(store("prod-1"), "cordon")[0]).toBeGreaterThanOrEqual(mended + 20 * MINUTE);
  });

  it("a pause does not blind it", async () => {
    const { api, world, status } = await midSoak("bad");
    await api.pause(FLEET);
    await world.runFor(HOUR);
    expect(await status()).toMatchObject({ phase: "Failed", reason: "CheckFailed" });
  });

  it("checks end with it", async () => {
    const { world, ended, store, status } = await useChecked(["canary-1"], 0, { stages: [{ ...CANARY, soak: "1m" }] });
    await ended();
    setHealth(store("canary-1"), "bad");
    await world.runFor(13 * HOUR);
    expect(await status()).toMatchObject({ phase: "Succeeded" });
  });
});
