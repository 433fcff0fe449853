import { setImmediate } from "node:timers/promises";
import { describe, expect, it, onTestFinished } from "vitest";
import { ClusterError } from "../../../shared/errors.ts";
import type { Api } from "../../../shared/model/api/operations.ts";
import { HOUR, MINUTE, SECOND } from "../../../shared/time/clock.ts";
import { cluster, NEW, NEWER, plan, upgrade } from "../../support/documents.ts";
import { CANARY, documents, FAILS, numbered, useRings } from "../../support/sandbox-fleet.ts";
import { mostAtOnce, timesOf } from "../../support/sandbox-history.ts";
import { START } from "../../support/sandbox-pipeline.ts";

const PROD = { name: "prod" };

describe("a stage", () => {
  it.each([
    [undefined, 1],
    [3, 3],
    ["50%", 2],
    ["1%", 1],
  ])("of five with concurrency %s runs %i at a time", async (concurrency, most) => {
    const { home, ended, all } = await useRings(numbered("prod", 5));
    await home.apply(documents({ stages: [{ ...PROD, concurrency }] }));
    expect(await ended()).toMatchObject({ phase: "Succeeded", counts: { Succeeded: 5 } });
    expect(mostAtOnce(all())).toBe(most);
  });

  it("takes the clusters that match it first, and one that matches none is reported", async () => {
    const { home, api, ended, touched } = await useRings(["canary-1", "lab-1", "prod-1"]);
    const both = { matchExpressions: [{ key: "ring", operator: "In", values: ["canary", "prod"] }] };
    await home.apply(documents({ stages: [CANARY, { ...PROD, clusters: both }] }));
    const { stages, warnings } = await ended();
    expect(stages.map(({ counts }) => counts)).toEqual([{ Succeeded: 1 }, { Succeeded: 1 }]);
    expect(warnings).toEqual(["1 cluster matched no stage, and will not be upgraded."]);
    expect(await api.explain({ cluster: "lab-1" })).toMatchObject({ phase: "Skipped", reason: "NoStage" });
    expect(touched()).toEqual(["canary-1", "prod-1"]);
  });

  it("says why it waits while the Upgrade selects no cluster", async () => {
    const { home, status, untilReason } = await useRings([]);
    await home.apply(documents({ stages: [CANARY, PROD] }));
    await untilReason("NoClustersSelected");
    expect((await status()).stages.map(({ reason }) => reason)).toEqual(["NoClustersSelected", "WaitingForStage"]);
  });

  it("that fails leaves the next without a single write", async () => {
    const { home, world, ended, clusters, clusterStatus } = await useRings(["canary-1", "prod-1"]);
    clusters["canary-1"].script(FAILS);
    await home.apply(documents({ stages: [CANARY, PROD] }));
    expect(await ended()).toMatchObject({ phase: "Failed", reason: "JobFailed" });
    await world.runFor(13 * HOUR);
    expect(clusters["prod-1"].counts().actions).toEqual({});
    expect(await clusterStatus("prod-1")).toMatchObject({ phase: "Pending", reason: "RolloutFailed" });
  });

  it("goes on within maxFailures, and tells of each failure", async () => {
    const { home, ended, clusters, events } = await useRings(numbered("prod", 4));
    for (const name of ["prod-1", "prod-3"]) clusters[name].script(FAILS);
    await home.apply(documents({ stages: [{ ...PROD, maxFailures: "74%" }] }));
    expect(await ended()).toMatchObject({
      phase: "Succeeded",
      counts: { Succeeded: 2, Failed: 2 },
      warnings: ["2 clusters failed, within maxFailures."],
    });
    expect((await events("Failed")).map(({ cluster }) => cluster).sort()).toEqual(["prod-1", "prod-3"]);
  });

  it.each([
    ["is empty", [], "has no cluster"],
    ["reached none of its clusters", ["canary-1"], "verified no cluster"],
  ])("that is optional and %s does not pass for a canary in silence", async (_case, canaries, words) => {
    const { home, ended, clusters, events } = await useRings([...canaries, "prod-1"]);
    for (const name of canaries) clusters[name].takeApiAway();
    await home.apply(documents({ stages: [{ ...CANARY, optional: true, maxUnreachable: 1, soak: "1h" }, PROD] }));
    const { stages, warnings } = await ended();
    expect(stages[0]).toMatchObject({ phase: "Succeeded", reason: "NothingVerified" });
    expect(warnings.join()).toContain(words);
    expect(await events("Warning")).toMatchObject([{ stage: "canary", reason: "NothingVerified" }]);
  });

  it("keeps to its concurrency when it is renamed with clusters in progress", async () => {
    const { home, ended, all, untilPodRuns } = await useRings(numbered("prod", 4));
    await home.apply(documents({ stages: [{ ...PROD, concurrency: 2 }] }));
    await untilPodRuns("prod-2");
    await home.apply(documents({ stages: [{ name: "t", concurrency: 2 }] }));
    expect(await ended()).toMatchObject({ rollout: "up-1", counts: { Succeeded: 4 } });
    expect(mostAtOnce(all())).toBe(2);
  });

  it("is begun again by a new target, whose clusters wait for the node in progress", async () => {
    const { home, ended, clusters, all, untilPodRuns } = await useRings(["canary-1", "prod-1", "prod-2"]);
    const stages = [{ ...CANARY, soak: "1m" }, PROD];
    await home.apply(documents({ stages }));
    await untilPodRuns("prod-1");
    await home.apply(documents({ stages }, { version: NEWER }));
    expect(await ended()).toMatchObject({ rollout: "up-2", phase: "Succeeded" });
    const versions = all().map(({ history }) => history.flatMap((entry) => ("version" in entry ? entry.version : [])));
    expect(versions).toEqual([[NEW, NEWER], [NEW, NEWER], [NEWER]]);
    const soaked = Math.max(...timesOf(clusters["canary-1"], "uncordon")) + MINUTE;
    expect(timesOf(clusters["prod-2"], "cordon")[0]).toBeGreaterThanOrEqual(soaked);
  });
});

describe("a soak", () => {
  const stages = [{ ...CANARY, soak: "1h" }, PROD];

  it("counts from the stage's last cluster, and status says until when", async () => {
    const { home, ended, clusters, status, untilReason, clusterStatus } = await useRings([
      "canary-1",
      "canary-2",
      "prod-1",
    ]);
    await home.apply(documents({ stages }));
    await untilReason("Soaking");
    const until = Math.max(...timesOf(clusters["canary-2"], "uncordon")) + HOUR;
    expect(await status()).toMatchObject({ phase: "Running", nextCheckAt: new Date(until).toISOString() });
    expect(await clusterStatus("prod-1")).toMatchObject({ reason: "WaitingForStage" });
    await ended();
    expect(timesOf(clusters["prod-1"], "cordon")).toEqual([until]);
  });

  it.each([
    ["while it is watched", 0],
    ["while fleetroll is down", 2 * HOUR],
  ])("does not pass a canary that dies %s", async (_case, downMs) => {
    const { home, world, clusters, status, touched, untilReason } = await useRings(["canary-1", "prod-1"]);
    await home.apply(documents({ stages }));
    await untilReason("Soaking");
    await home.stop();
    clusters["canary-1"].takeApiAway();
    await world.runFor(downMs);
    await home.restart();
    await world.runFor(2 * HOUR);
    expect(touched()).toEqual(["canary-1"]);
    expect(await status()).toMatchObject({ phase: "Running", reason: "Unreachable" });
  });

  it.each([
    ["aborted", (api: Api) => api.abort({ upgrade: "up" })],
    ["without its Plan", (api: Api) => api.delete({ kind: "plans", name: "k3s" })],
  ])("does not pass a canary that dies while the rollout is %s", async (_case, stop) => {
    const { home, api, world, clusters, touched, untilReason } = await useRings(["canary-1", "prod-1"]);
    await home.apply(documents({ stages }));
    await untilReason("Soaking");
    await stop(api);
    await world.runFor(10 * MINUTE);
    clusters["canary-1"].takeApiAway();
    await world.runFor(HOUR);
    await home.apply(documents({ stages }));
    await world.runFor(MINUTE);
    await api.retry({ upgrade: "up" });
    await world.runFor(HOUR + MINUTE);
    expect(touched()).toEqual(["canary-1"]);
  });

  it("that ran out while fleetroll was down ends soon after it is back", async () => {
    const { home, world, ended, untilReason } = await useRings(["canary-1", "prod-1"]);
    await home.apply(documents({ stages }));
    await untilReason("Soaking");
    await home.stop();
    await world.runFor(2 * HOUR);
    await home.restart();
    expect(await ended(5 * MINUTE)).toMatchObject({ phase: "Succeeded" });
  });
});

describe("a cluster that cannot start", () => {
  it("holds no slot while it waits for its window, and is no stall", async () => {
    const { home, world, ended, clusters, status, touched, events } = await useRings(numbered("prod", 2));
    const night = { windows: [{ start: "14:00", duration: "2h" }] };
    await home.apply([cluster("prod-1", night, {}), ...documents()]);
    await world.runFor(HOUR);
    expect(touched()).toEqual(["prod-2"]);
    const opens = START + 2 * HOUR;
    expect(await status()).toMatchObject({
      reason: "OutsideWindow",
      inProgress: 0,
      nextCheckAt: new Date(opens).toISOString(),
    });
    await ended(HOUR + 2 * MINUTE);
    expect(timesOf(clusters["prod-1"], "cordon")[0]).toBeGreaterThanOrEqual(opens);
    expect(await events("Stalled")).toEqual([]);
  });

  it("holds up the next stage, but not its own, when it is unreachable past maxUnreachable", async () => {
    const { home, world, ended, clusters, status, touched, events } = await useRings([
      "canary-1",
      "canary-2",
      "prod-1",
    ]);
    clusters["canary-1"].takeApiAway({ forMs: 2 * HOUR });
    await home.apply(documents({ stages: [CANARY, PROD] }));
    await world.runFor(HOUR);
    expect(touched()).toEqual(["canary-2"]);
    expect(await status()).toMatchObject({ phase: "Running", reason: "Unreachable", deferred: 0 });
    expect(await events("Stalled")).toMatchObject([{ cluster: "canary-1", reason: "Unreachable" }]);
    expect(await ended()).toMatchObject({ counts: { Succeeded: 3 } });
  });

  it("is deferred within maxUnreachable, and catches up unaided", async () => {
    const { home, world, ended, clusters, status, events } = await useRings(["canary-1", "canary-2", "prod-1"]);
    clusters["canary-1"].takeApiAway({ forMs: HOUR });
    await home.apply(documents({ stages: [{ ...CANARY, maxUnreachable: "50%" }, PROD] }));
    expect(await ended()).toMatchObject({ phase: "Succeeded", deferred: 1, counts: { Succeeded: 2, Blocked: 1 } });
    await world.runFor(HOUR + 10 * MINUTE);
    expect(await status()).toMatchObject({ rollout: "up-1", deferred: 0, counts: { Succeeded: 3 } });
    expect(await events("Succeeded")).toHaveLength(1);
  });

  it("delays no other by taking calls and never answering", async () => {
    const { home, world, api, touched, clusterStatus } = await useRings(numbered("prod", 3));
    let hangUp = () => {};
    const silence = new Promise<never>((_resolve, reject) => {
      hangUp = () => reject(new ClusterError("Unreachable", "No answer."));
    });
    onTestFinished(() => hangUp());
    const { connect } = home.outside;
    home.outside.connect = (credential) =>
      credential.server.includes("prod-1") ? { ...connect(credential), read: () => silence } : connect(credential);
    await world.runFor(0);
    await home.restart();
    await home.apply(documents());
    // The world's own loop waits for every handler, and one of these never ends.
    while ((await api.status({ upgrade: "up", summary: true })).counts.Succeeded !== 2) {
      for (let turn = 0; turn < 20; turn++) await Promise.all([home.pipeline?.dispatcher.pump(), setImmediate()]);
      world.timeline.advanceTo(world.timeline.now() + SECOND / 4);
    }
    expect(touched()).toEqual(["prod-2", "prod-3"]);
    expect(await clusterStatus("prod-1")).toMatchObject({ phase: "Pending", reason: "Planning" });
  });
});

it("runs two Upgrades one after the other in one cluster, and the one that waits goes on elsewhere", async () => {
  const { home, world, clusters, untilPodRuns } = await useRings(numbered("prod", 2));
  const held = clusters["prod-1"].script({ plan: "k3s", hold: true });
  await home.apply(documents());
  await untilPodRuns("prod-1");
  await home.apply([plan("os", { version: "1", upgrade: { image: "patch" } }), upgrade("os", ["os"])]);
  await world.runFor(MINUTE);
  expect((await home.status("os")).clusters).toMatchObject([
    { name: "prod-1", phase: "Blocked", reason: "ClusterBusy" },
    { name: "prod-2", phase: "Succeeded" },
  ]);
  held.release();
  await world.runFor(MINUTE);
  for (const name of ["up", "os"]) expect(await home.status(name)).toMatchObject({ counts: { Succeeded: 2 } });
  expect(clusters["prod-1"].history.flatMap((entry) => ("pod" in entry && "plan" in entry ? entry.plan : []))).toEqual([
    "k3s",
    "k3s",
    "os",
    "os",
  ]);
});
