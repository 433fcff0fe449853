import { describe, expect, it } from "vitest";
import { HOUR, MINUTE } from "../../../shared/time/clock.ts";
import { OLD, plan, upgrade } from "../../support/documents.ts";
import {
  CANARY,
  documents,
  FAILS,
  KILLS,
  NEWER,
  numbered,
  type Stores,
  timesOf,
  useStores,
} from "../../support/stores.ts";

const FLEET = { upgrade: "fleet" };
const GATED = { stages: [CANARY, { name: "prod", approval: true }] };

/** Leaves prod-1's worker in a drain that a disruption budget holds up. */
async function stuckInDrain({ home, store, untilReason }: Stores) {
  store("prod-1").addPod({ name: "till", node: "w1", labels: { app: "till" } });
  const budget = store("prod-1").addBudget({ name: "till", matchLabels: { app: "till" }, maxUnavailable: 0 });
  await home.apply(documents({ ignore: ["DisruptionBudget"] }, { drain: {} }));
  await untilReason("DisruptionBudget");
  return budget;
}

describe("pause", () => {
  it("lets an upgrade that has begun finish, starts nothing, and is recorded", async () => {
    const { home, api, world, ended, store, status, touched, untilPodRuns, events } = await useStores(
      numbered("prod", 2),
      1,
    );
    await home.apply(documents());
    await untilPodRuns("prod-1");
    await api.pause({ ...FLEET, reason: "sales" });
    await world.runFor(HOUR);
    expect(timesOf(store("prod-1"), "uncordon")).toHaveLength(1);
    expect(store("prod-1").node("w1").kubeletVersion).toBe(OLD);
    expect(touched()).toEqual(["prod-1"]);
    const paused = await status();
    expect(paused).toMatchObject({ phase: "Paused", inProgress: 0, message: expect.stringContaining("(sales)") });
    expect(paused.clusters.map(({ reason }) => reason)).toEqual(["Paused", "Paused"]);
    expect(await events("Paused")).toMatchObject([{ by: "tester", note: "sales" }]);
    expect(await events("Stalled")).toEqual([]);
    await api.resume(FLEET);
    expect(await ended(MINUTE)).toMatchObject({ counts: { Succeeded: 2 } });
  });

  it.each([["apply"], ["run", {}]])("outlasts another %s and a new target", async (_command, run) => {
    const { home, api, world, status, touched } = await useStores(["prod-1"]);
    await home.apply(documents(), run);
    await api.pause(FLEET);
    await world.runFor(MINUTE);
    await home.apply(documents({ poll: "1m" }, { version: NEWER }), run);
    await world.runFor(HOUR);
    expect(await status()).toMatchObject({ rollout: "fleet-2", phase: "Paused" });
    expect(touched()).toEqual([]);
  });

  it("shows in the status of a rollout that has ended", async () => {
    const { home, api, ended, status } = await useStores(["prod-1"]);
    await home.apply(documents());
    await ended();
    await api.pause(FLEET);
    expect(await status()).toMatchObject({ phase: "Succeeded", warnings: [expect.stringContaining("was paused by")] });
  });

  it("of everything covers a later Upgrade, and is lifted apart from an Upgrade's own", async () => {
    const { home, api, world, ended, touched } = await useStores(["prod-1"]);
    await api.pauseAll({});
    await home.apply(documents());
    expect((await api.resume(FLEET)).warnings.join()).toContain("fleetroll resume --all");
    await world.runFor(MINUTE);
    await api.pause(FLEET);
    expect((await api.resumeAll({})).warnings.join()).toContain("fleetroll resume fleet");
    await world.runFor(MINUTE);
    expect(touched()).toEqual([]);
    await api.resume(FLEET);
    expect(await ended()).toMatchObject({ phase: "Succeeded" });
  });
});

it.each([
  ["pause", "resume", "Paused"],
  ["abort", "retry", "Aborted"],
] as const)("%s gives a draining node back, and %s takes it up again", async (stop, go, reason) => {
  const stores = await useStores(["prod-1"], 1);
  const { api, world, ended, store } = stores;
  const budget = await stuckInDrain(stores);
  await api[stop](FLEET);
  await world.runFor(MINUTE);
  expect(store("prod-1").node("w1")).toMatchObject({ unschedulable: false, kubeletVersion: OLD });
  expect(store("prod-1").lease()).toBeNull();
  expect(await api.explain({ cluster: "prod-1", node: "w1" })).toMatchObject({ phase: "Pending", reason });
  budget.release();
  await api[go](FLEET);
  expect(await ended()).toMatchObject({ phase: "Succeeded", rollout: "fleet-1" });
});

it.each([["apply"], ["run", {}]])(
  "abort ends catching up, and another %s does not revive it",
  async (_command, run) => {
    const { home, api, world, ended, add, store, status, touched } = await useStores(["prod-1"]);
    await home.apply(documents(), run);
    await ended();
    await api.abort(FLEET);
    await add("prod-2");
    store("prod-1").addNode({ name: "late", version: OLD });
    await api.clusterChanged({ cluster: "prod-1" });
    await home.apply(documents({}, { concurrency: 2 }), run);
    await world.runFor(13 * HOUR);
    expect(await status()).toMatchObject({ phase: "Aborted", rollout: "fleet-1" });
    expect(touched()).toEqual(["prod-1"]);
    expect(store("prod-1").node("late").kubeletVersion).toBe(OLD);
    await api.retry(FLEET);
    expect(await ended()).toMatchObject({ counts: { Succeeded: 2 } });
  },
);

describe("approval", () => {
  it("is asked for once, when the stage is next, and says who gave it", async () => {
    const { home, api, world, ended, store, untilReason, events } = await useStores(["canary-1", "prod-1"]);
    await home.apply(documents(GATED), {});
    await untilReason("ApprovalNeeded");
    await home.apply(documents(GATED), {});
    await world.runFor(HOUR);
    expect(await events("ApprovalNeeded")).toMatchObject([{ stage: "prod" }]);
    expect(store("prod-1").counts().actions).toEqual({});
    expect((await api.explain({ cluster: "prod-1" })).message).toContain("fleetroll approve fleet prod");
    await api.approve({ ...FLEET, stage: "prod" });
    expect((await ended()).stages[1]).toMatchObject({ phase: "Succeeded", approvedBy: "tester" });
  });

  it("may be given early, and does not hurry the stage", async () => {
    const { home, api, ended, store, untilPodRuns, touched } = await useStores(["canary-1", "prod-1"]);
    store("canary-1").script(FAILS);
    await home.apply(documents(GATED));
    await untilPodRuns("canary-1");
    expect((await api.approve({ ...FLEET, stage: "prod" })).warnings).toEqual(["Stage prod comes after stage canary."]);
    await ended();
    expect(touched()).toEqual(["canary-1"]);
  });

  it.each([
    ["a new target", { version: NEWER }],
    ["an edited Plan", { concurrency: 2 }],
  ])("is voided by %s", async (_case, edit) => {
    const { home, api, world, status, untilPodRuns, untilReason, touched, events } = await useStores([
      "canary-1",
      "prod-1",
      "prod-2",
    ]);
    await home.apply(documents(GATED));
    await untilReason("ApprovalNeeded");
    await api.approve({ ...FLEET, stage: "prod" });
    await untilPodRuns("prod-1");
    await home.apply(documents(GATED, edit));
    await world.runFor(HOUR);
    expect(await status()).toMatchObject({ phase: "Running", reason: "ApprovalNeeded" });
    expect(touched()).toEqual(["canary-1", "prod-1"]);
    expect(await events("ApprovalNeeded")).toHaveLength(2);
  });

  it("is not asked for again when an edit leaves the stage nothing to do", async () => {
    const { home, api, world, ended, status, untilReason, events } = await useStores([
      "canary-1",
      ...numbered("prod", 3),
    ]);
    await home.apply(documents(GATED));
    await untilReason("ApprovalNeeded");
    await api.approve({ ...FLEET, stage: "prod" });
    await ended();
    await home.apply(documents(GATED, { concurrency: 2 }));
    await world.runFor(HOUR);
    expect(await status()).toMatchObject({ phase: "Succeeded" });
    expect(await events("ApprovalNeeded")).toHaveLength(1);
  });

  it("does not pass to a target that was applied a moment before", async () => {
    const { home, api, world, untilReason, touched } = await useStores(["canary-1", "prod-1"]);
    await home.apply(documents(GATED));
    await untilReason("ApprovalNeeded");
    await home.apply(documents(GATED, { version: NEWER }));
    await api.approve({ ...FLEET, stage: "prod" });
    await world.runFor(HOUR);
    expect(touched()).toEqual(["canary-1"]);
  });
});

describe("retry", () => {
  it("tries the failed cluster before it risks another", async () => {
    const { home, api, ended, store, touched, events } = await useStores(numbered("prod", 3));
    const broken = store("prod-1").script(FAILS);
    await home.apply(documents());
    await ended();
    await api.retry(FLEET);
    expect(await ended()).toMatchObject({ phase: "Failed" });
    expect(touched()).toEqual(["prod-1"]);
    expect((await events("Failed")).filter(({ cluster }) => cluster)).toHaveLength(2);
    broken.remove();
    await api.retry(FLEET);
    expect(await ended()).toMatchObject({ counts: { Succeeded: 3 } });
    expect(store("prod-1").node("server").unschedulable).toBe(false);
  });

  it("of one cluster says that the others still stop the stage", async () => {
    const { home, api, ended, all, touched } = await useStores(numbered("prod", 3));
    for (const cluster of all()) cluster.script({ ...FAILS, times: 1 });
    await home.apply(documents({ stages: [{ name: "prod", concurrency: 2 }] }));
    await ended();
    expect((await api.retry({ ...FLEET, cluster: "prod-1" })).warnings.join()).toContain("still has 1 failed cluster");
    expect(await ended()).toMatchObject({ phase: "Failed" });
    expect(touched()).toEqual(["prod-1", "prod-2"]);
  });

  it("finishes a lost cluster only once it is back", async () => {
    const { home, api, ended, store } = await useStores(numbered("prod", 2));
    store("prod-1").script({ ...KILLS, times: 1 });
    await home.apply(documents());
    expect(await ended()).toMatchObject({ reason: "LostDuringUpgrade" });
    expect((await api.retry(FLEET)).warnings.join()).toContain("stays Failed unless it answers: prod-1");
    expect(await ended()).toMatchObject({ phase: "Failed", reason: "LostDuringUpgrade" });
    store("prod-1").setAccess("open");
    await api.retry(FLEET);
    expect(await ended()).toMatchObject({ counts: { Succeeded: 2 } });
    expect(store("prod-1").node("server").unschedulable).toBe(false);
  });

  it("waits for a failed cluster that happens to be away", async () => {
    const { home, api, world, ended, store, status } = await useStores(["prod-1"]);
    store("prod-1").script({ ...FAILS, times: 1 });
    await home.apply(documents());
    await ended();
    store("prod-1").takeApiAway({ forMs: 10 * MINUTE });
    await api.retry(FLEET);
    await world.runFor(MINUTE);
    expect(await status()).toMatchObject({ phase: "Running", reason: "Unreachable" });
    expect(await ended()).toMatchObject({ phase: "Succeeded" });
  });
});

describe("skip", () => {
  it("passes over the failed clusters, names their cordons, and retry takes it back", async () => {
    const { home, api, ended, store, clusterStatus } = await useStores(numbered("prod", 2));
    store("prod-1").script({ ...FAILS, times: 1 });
    await home.apply(documents());
    await ended();
    expect((await api.skip(FLEET)).warnings.join()).toContain("Left cordoned after a failure: prod-1/server");
    expect(await ended()).toMatchObject({ phase: "Succeeded", counts: { Succeeded: 1, Skipped: 1 } });
    expect(await clusterStatus("prod-1")).toMatchObject({ reason: "SkippedByUser" });
    await api.retry({ ...FLEET, cluster: "prod-1" });
    expect(await ended()).toMatchObject({ counts: { Succeeded: 2 } });
  });

  it("of a draining node gives it back, and the next one starts", async () => {
    const stores = await useStores(["prod-1"], 2);
    await stuckInDrain(stores);
    await stores.api.skip({ ...FLEET, cluster: "prod-1", node: "w1" });
    const { phase, clusters } = await stores.ended();
    expect(phase).toBe("Succeeded");
    expect(clusters[0]?.nodes.filter((node) => node.phase !== "Succeeded")).toMatchObject([
      { name: "w1", reason: "SkippedByUser" },
    ]);
    expect(stores.store("prod-1").node("w1")).toMatchObject({ unschedulable: false, kubeletVersion: OLD });
  });

  it("of a cluster that went silent mid-node stands once that node counts as lost", async () => {
    const { home, api, ended, store, untilReason, clusterStatus, events } = await useStores(numbered("prod", 2));
    store("prod-1").script(KILLS);
    await home.apply(documents());
    await untilReason("Unreachable");
    await api.skip({ ...FLEET, cluster: "prod-1" });
    expect(await ended()).toMatchObject({ phase: "Succeeded", counts: { Succeeded: 1, Skipped: 1 } });
    expect((await clusterStatus("prod-1"))?.nodes).toMatchObject([{ reason: "LostDuringUpgrade" }]);
    expect(await events("Failed")).toEqual([]);
  });
});

it("refuses commands that do not apply, and records none of them", async () => {
  const { home, api, ended } = await useStores(["canary-1"]);
  await home.apply([plan("other", { channel: "https://channel.invalid/stable" }), upgrade("idle", ["other"])]);
  await home.apply(documents(GATED));
  await ended();
  const before = await api.listEvents({});
  for (const order of ["pause", "resume", "abort", "retry", "skip"] as const) {
    await expect(api[order]({ ...FLEET, rollout: "fleet-7" })).rejects.toThrow("That is fleet-1");
  }
  await expect(api.approve({ ...FLEET, stage: "prod", rollout: "fleet-7" })).rejects.toThrow("That is fleet-1");
  await expect(api.approve({ ...FLEET, stage: "prd" })).rejects.toThrow("Did you mean prod?");
  await expect(api.approve({ ...FLEET, stage: "canary" })).rejects.toThrow("needs no approval");
  await expect(api.abort({ upgrade: "idle" })).rejects.toThrow("has no rollout yet");
  await expect(api.skip(FLEET)).rejects.toThrow("has no failed cluster");
  await expect(api.skip({ ...FLEET, cluster: "canary-1", node: "sever" })).rejects.toThrow("server");
  expect((await api.retry(FLEET)).message).toContain("nothing to retry");
  expect(await api.listEvents({})).toEqual(before);
});
