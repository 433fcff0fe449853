import { describe, expect, it } from "vitest";
import { HOUR, MINUTE } from "../../../../shared/time/clock.ts";
import { NEWER, OLD, plan, upgrade } from "../../../support/documents.ts";
import { CANARY, documents, FAILS, KILLS, numbered, type TestFleet, useRings } from "../../../support/sandbox-fleet.ts";
import { timesOf } from "../../../support/sandbox-history.ts";

const UP = { upgrade: "up" };
const GATED = { stages: [CANARY, { name: "prod", approval: true }] };

/** Leaves prod-1's worker in a drain that a disruption budget holds up. */
async function stuckInDrain({ home, clusters, untilReason }: TestFleet) {
  clusters["prod-1"].addPod({ name: "till", node: "w1", labels: { app: "till" } });
  const budget = clusters["prod-1"].addBudget({ name: "till", matchLabels: { app: "till" }, maxUnavailable: 0 });
  await home.apply(documents({ ignore: ["DisruptionBudget"] }, { drain: {} }));
  await untilReason("DisruptionBudget");
  return budget;
}

describe("pause", () => {
  it("lets an upgrade that has begun finish, starts nothing, and is recorded", async () => {
    const { home, api, world, ended, clusters, status, touched, untilPodRuns, events } = await useRings(
      numbered("prod", 2),
      1,
    );
    await home.apply(documents());
    await untilPodRuns("prod-1");
    await api.pause({ ...UP, reason: "sales" });
    await world.runFor(HOUR);
    expect(timesOf(clusters["prod-1"], "uncordon")).toHaveLength(1);
    expect(clusters["prod-1"].node("w1").kubeletVersion).toBe(OLD);
    expect(touched()).toEqual(["prod-1"]);
    const paused = await status();
    expect(paused).toMatchObject({ phase: "Paused", inProgress: 0, message: expect.stringContaining("(sales)") });
    expect(paused.clusters.map(({ reason }) => reason)).toEqual(["Paused", "Paused"]);
    expect(await events("Paused")).toMatchObject([{ by: "tester", note: "sales" }]);
    expect(await events("Stalled")).toEqual([]);
    await api.resume(UP);
    expect(await ended(MINUTE)).toMatchObject({ counts: { Succeeded: 2 } });
  });

  it.each([["apply"], ["run", {}]])("outlasts another %s and a new target", async (_command, run) => {
    const { home, api, world, status, touched } = await useRings(["prod-1"]);
    await home.apply(documents(), run);
    await api.pause(UP);
    await world.runFor(MINUTE);
    await home.apply(documents({ poll: "1m" }, { version: NEWER }), run);
    await world.runFor(HOUR);
    expect(await status()).toMatchObject({ rollout: "up-2", phase: "Paused" });
    expect(touched()).toEqual([]);
  });

  it("shows in the status of a rollout that has ended", async () => {
    const { home, api, ended, status } = await useRings(["prod-1"]);
    await home.apply(documents());
    await ended();
    await api.pause(UP);
    expect(await status()).toMatchObject({ phase: "Succeeded", warnings: [expect.stringContaining("was paused by")] });
  });

  it("of everything covers a later Upgrade, and is lifted apart from an Upgrade's own", async () => {
    const { home, api, world, ended, touched } = await useRings(["prod-1"]);
    await api.pauseAll({});
    await home.apply(documents());
    expect((await api.resume(UP)).warnings.join()).toContain("fleetroll resume --all");
    await world.runFor(MINUTE);
    await api.pause(UP);
    expect((await api.resumeAll({})).warnings.join()).toContain("fleetroll resume up");
    await world.runFor(MINUTE);
    expect(touched()).toEqual([]);
    await api.resume(UP);
    expect(await ended()).toMatchObject({ phase: "Succeeded" });
  });
});

it.each([
  ["pause", "resume", "Paused"],
  ["abort", "retry", "Aborted"],
] as const)("%s gives a draining node back, and %s takes it up again", async (stop, go, reason) => {
  const t = await useRings(["prod-1"], 1);
  const { api, world, ended, clusters } = t;
  const budget = await stuckInDrain(t);
  await api[stop](UP);
  await world.runFor(MINUTE);
  expect(clusters["prod-1"].node("w1")).toMatchObject({ unschedulable: false, kubeletVersion: OLD });
  expect(clusters["prod-1"].lease()).toBeNull();
  expect(await api.explain({ cluster: "prod-1", node: "w1" })).toMatchObject({ phase: "Pending", reason });
  budget.release();
  await api[go](UP);
  expect(await ended()).toMatchObject({ phase: "Succeeded", rollout: "up-1" });
});

it.each([["apply"], ["run", {}]])(
  "abort ends catching up, and another %s does not revive it",
  async (_command, run) => {
    const { home, api, world, ended, add, clusters, status, touched } = await useRings(["prod-1"]);
    await home.apply(documents(), run);
    await ended();
    await api.abort(UP);
    await add("prod-2");
    clusters["prod-1"].addNode({ name: "late", version: OLD });
    await api.clusterChanged({ cluster: "prod-1" });
    await home.apply(documents({}, { concurrency: 2 }), run);
    await world.runFor(13 * HOUR);
    expect(await status()).toMatchObject({ phase: "Aborted", rollout: "up-1" });
    expect(touched()).toEqual(["prod-1"]);
    expect(clusters["prod-1"].node("late").kubeletVersion).toBe(OLD);
    await api.retry(UP);
    expect(await ended()).toMatchObject({ counts: { Succeeded: 2 } });
  },
);

describe("approval", () => {
  it("is asked for once, when the stage is next, and says who gave it", async () => {
    const { home, api, world, ended, clusters, untilReason, events } = await useRings(["canary-1", "prod-1"]);
    await home.apply(documents(GATED), {});
    await untilReason("ApprovalNeeded");
    await home.apply(documents(GATED), {});
    await world.runFor(HOUR);
    expect(await events("ApprovalNeeded")).toMatchObject([{ stage: "prod" }]);
    expect(clusters["prod-1"].counts().actions).toEqual({});
    expect((await api.explain({ cluster: "prod-1" })).message).toContain("fleetroll approve up prod");
    await api.approve({ ...UP, stage: "prod" });
    expect((await ended()).stages[1]).toMatchObject({ phase: "Succeeded", approvedBy: "tester" });
  });

  it("may be given early, and does not hurry the stage", async () => {
    const { home, api, ended, clusters, untilPodRuns, touched } = await useRings(["canary-1", "prod-1"]);
    clusters["canary-1"].script(FAILS);
    await home.apply(documents(GATED));
    await untilPodRuns("canary-1");
    expect((await api.approve({ ...UP, stage: "prod" })).warnings).toEqual(["Stage prod comes after stage canary."]);
    await ended();
    expect(touched()).toEqual(["canary-1"]);
  });

  it.each([
    ["a new target", { version: NEWER }],
    ["an edited Plan", { concurrency: 2 }],
  ])("is voided by %s", async (_case, edit) => {
    const { home, api, world, status, untilPodRuns, untilReason, touched, events } = await useRings([
      "canary-1",
      "prod-1",
      "prod-2",
    ]);
    await home.apply(documents(GATED));
    await untilReason("ApprovalNeeded");
    await api.approve({ ...UP, stage: "prod" });
    await untilPodRuns("prod-1");
    await home.apply(documents(GATED, edit));
    await world.runFor(HOUR);
    expect(await status()).toMatchObject({ phase: "Running", reason: "ApprovalNeeded" });
    expect(touched()).toEqual(["canary-1", "prod-1"]);
    expect(await events("ApprovalNeeded")).toHaveLength(2);
  });

  it("is not asked for again when an edit leaves the stage nothing to do", async () => {
    const { home, api, world, ended, status, untilReason, events } = await useRings([
      "canary-1",
      ...numbered("prod", 3),
    ]);
    await home.apply(documents(GATED));
    await untilReason("ApprovalNeeded");
    await api.approve({ ...UP, stage: "prod" });
    await ended();
    await home.apply(documents(GATED, { concurrency: 2 }));
    await world.runFor(HOUR);
    expect(await status()).toMatchObject({ phase: "Succeeded" });
    expect(await events("ApprovalNeeded")).toHaveLength(1);
  });

  it("does not pass to a target that was applied a moment before", async () => {
    const { home, api, world, untilReason, touched } = await useRings(["canary-1", "prod-1"]);
    await home.apply(documents(GATED));
    await untilReason("ApprovalNeeded");
    await home.apply(documents(GATED, { version: NEWER }));
    await api.approve({ ...UP, stage: "prod" });
    await world.runFor(HOUR);
    expect(touched()).toEqual(["canary-1"]);
  });
});

describe("retry", () => {
  it("tries the failed cluster before it risks another", async () => {
    const { home, api, ended, clusters, touched, events } = await useRings(numbered("prod", 3));
    const broken = clusters["prod-1"].script(FAILS);
    await home.apply(documents());
    await ended();
    await api.retry(UP);
    expect(await ended()).toMatchObject({ phase: "Failed" });
    expect(touched()).toEqual(["prod-1"]);
    expect((await events("Failed")).filter(({ cluster }) => cluster)).toHaveLength(2);
    broken.remove();
    await api.retry(UP);
    expect(await ended()).toMatchObject({ counts: { Succeeded: 3 } });
    expect(clusters["prod-1"].node("s1").unschedulable).toBe(false);
  });

  it("of one cluster says that the others still stop the stage", async () => {
    const { home, api, ended, all, touched } = await useRings(numbered("prod", 3));
    for (const cluster of all()) cluster.script({ ...FAILS, times: 1 });
    await home.apply(documents({ stages: [{ name: "prod", concurrency: 2 }] }));
    await ended();
    expect((await api.retry({ ...UP, cluster: "prod-1" })).warnings.join()).toContain("still has 1 failed cluster");
    expect(await ended()).toMatchObject({ phase: "Failed" });
    expect(touched()).toEqual(["prod-1", "prod-2"]);
  });

  it("finishes a lost cluster only once it is back", async () => {
    const { home, api, ended, clusters } = await useRings(numbered("prod", 2));
    clusters["prod-1"].script({ ...KILLS, times: 1 });
    await home.apply(documents());
    expect(await ended()).toMatchObject({ reason: "LostDuringUpgrade" });
    expect((await api.retry(UP)).warnings.join()).toContain("stays Failed unless it answers: prod-1");
    expect(await ended()).toMatchObject({ phase: "Failed", reason: "LostDuringUpgrade" });
    clusters["prod-1"].setAccess("open");
    await api.retry(UP);
    expect(await ended()).toMatchObject({ counts: { Succeeded: 2 } });
    expect(clusters["prod-1"].node("s1").unschedulable).toBe(false);
  });

  it("waits for a failed cluster that happens to be away", async () => {
    const { home, api, world, ended, clusters, status } = await useRings(["prod-1"]);
    clusters["prod-1"].script({ ...FAILS, times: 1 });
    await home.apply(documents());
    await ended();
    clusters["prod-1"].takeApiAway({ forMs: 10 * MINUTE });
    await api.retry(UP);
    await world.runFor(MINUTE);
    expect(await status()).toMatchObject({ phase: "Running", reason: "Unreachable" });
    expect(await ended()).toMatchObject({ phase: "Succeeded" });
  });
});

describe("skip", () => {
  it("passes over the failed clusters, names their cordons, and retry takes it back", async () => {
    const { home, api, ended, clusters, clusterStatus } = await useRings(numbered("prod", 2));
    clusters["prod-1"].script({ ...FAILS, times: 1 });
    await home.apply(documents());
    await ended();
    expect((await api.skip(UP)).warnings.join()).toContain("Left cordoned after a failure: prod-1/s1");
    expect(await ended()).toMatchObject({ phase: "Succeeded", counts: { Succeeded: 1, Skipped: 1 } });
    expect(await clusterStatus("prod-1")).toMatchObject({ reason: "SkippedByUser" });
    await api.retry({ ...UP, cluster: "prod-1" });
    expect(await ended()).toMatchObject({ counts: { Succeeded: 2 } });
  });

  it("of a draining node gives it back, and the next one starts", async () => {
    const t = await useRings(["prod-1"], 2);
    await stuckInDrain(t);
    await t.api.skip({ ...UP, cluster: "prod-1", node: "w1" });
    const { phase, clusters } = await t.ended();
    expect(phase).toBe("Succeeded");
    expect(clusters[0]?.nodes.filter((node) => node.phase !== "Succeeded")).toMatchObject([
      { name: "w1", reason: "SkippedByUser" },
    ]);
    expect(t.clusters["prod-1"].node("w1")).toMatchObject({ unschedulable: false, kubeletVersion: OLD });
  });

  it("of a cluster that went silent mid-node stands once that node counts as lost", async () => {
    const { home, api, ended, clusters, untilReason, clusterStatus, events } = await useRings(numbered("prod", 2));
    clusters["prod-1"].script(KILLS);
    await home.apply(documents());
    await untilReason("Unreachable");
    await api.skip({ ...UP, cluster: "prod-1" });
    expect(await ended()).toMatchObject({ phase: "Succeeded", counts: { Succeeded: 1, Skipped: 1 } });
    expect((await clusterStatus("prod-1"))?.nodes).toMatchObject([{ reason: "LostDuringUpgrade" }]);
    expect(await events("Failed")).toEqual([]);
  });
});

it("refuses commands that do not apply, and records none of them", async () => {
  const { home, api, ended } = await useRings(["canary-1"]);
  await home.apply([plan("other", { channel: "https://channel.invalid/stable" }), upgrade("idle", ["other"])]);
  await home.apply(documents(GATED));
  await ended();
  const before = await api.listEvents({});
  for (const order of ["pause", "resume", "abort", "retry", "skip"] as const) {
    await expect(api[order]({ ...UP, rollout: "up-7" })).rejects.toThrow("That is up-1");
  }
  await expect(api.approve({ ...UP, stage: "prod", rollout: "up-7" })).rejects.toThrow("That is up-1");
  await expect(api.approve({ ...UP, stage: "prd" })).rejects.toThrow("Did you mean prod?");
  await expect(api.approve({ ...UP, stage: "canary" })).rejects.toThrow("needs no approval");
  await expect(api.abort({ upgrade: "idle" })).rejects.toThrow("has no rollout yet");
  await expect(api.skip(UP)).rejects.toThrow("has no failed cluster");
  await expect(api.skip({ ...UP, cluster: "canary-1", node: "s11" })).rejects.toThrow("s1");
  expect((await api.retry(UP)).message).toContain("nothing to retry");
  expect(await api.listEvents({})).toEqual(before);
});
