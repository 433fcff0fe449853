import { describe, expect, it } from "vitest";
import { previewAllPages } from "../../../cli/commands/plan.ts";
import { resourceSchema } from "../../../shared/model/resource.ts";
import { HOUR, MINUTE } from "../../../shared/time/clock.ts";
import { CHANNEL, cluster, NEW, NEWER, OLD } from "../../support/documents.ts";
import { CANARY, documents, FAILS, numbered, type TestFleet, useRings } from "../../support/sandbox-fleet.ts";
import { timesOf } from "../../support/sandbox-history.ts";

const PROD = { name: "prod" };
const SOAK_MS = 20 * MINUTE;
const SOAKS = { ...CANARY, soak: "20m" };
const TYPO = { ...SOAKS, clusters: { matchLabels: { ring: "canray" } } };
const SKIP = { upgrade: "up", stage: "canary" };

function firstCordon({ clusters }: TestFleet, name: string): number | undefined {
  return timesOf(clusters[name], "cordon")[0];
}

function lastUncordon({ clusters }: TestFleet, name: string): number {
  return Math.max(...timesOf(clusters[name], "uncordon"));
}

async function blockersOf({ api }: TestFleet, given: object[]) {
  const [preview] = await previewAllPages(api, { resources: given.map((each) => resourceSchema.parse(each)) });
  return preview?.blockers;
}

describe("a stage that has verified nothing", () => {
  it("holds the next, says why beforehand and meanwhile, and lets it go on skip --stage", async () => {
    const t = await useRings(["canary-1", "prod-1"]);
    const given = documents({ stages: [TYPO, PROD] });
    const message = expect.stringMatching(/Stage canary has no cluster with ring=canray.*skip up --stage canary\b/);
    expect(await blockersOf(t, given)).toEqual([{ reason: "NothingVerified", message }]);
    await t.home.apply(given, {});
    await t.world.runFor(HOUR);
    expect(t.touched()).toEqual([]);
    expect(await t.status()).toMatchObject({ ended: false, reason: "NothingVerified", message });
    expect(await t.clusterStatus("prod-1")).toMatchObject({ reason: "WaitingForStage" });
    for (const type of ["Warning", "Stalled"])
      expect(await t.events(type)).toMatchObject([{ stage: "canary", reason: "NothingVerified" }]);

    await t.api.skip({ ...SKIP, reason: "no lab today" });
    expect(await blockersOf(t, given)).toEqual([]);
    const { phase, warnings } = await t.ended(5 * MINUTE);
    expect([phase, warnings]).toEqual(["Succeeded", [expect.stringContaining("skipped by tester")]]);
    expect(await t.events("Skipped")).toMatchObject([{ stage: "canary", by: "tester", note: "no lab today" }]);
  });

  it.each<[string, string, (t: TestFleet) => unknown]>([
    ["deferred", "1 unreachable", (t) => t.clusters["canary-1"].takeApiAway()],
    ["failed within its budget", "1 failed", (t) => t.clusters["canary-1"].script(FAILS)],
    ["newer than the target", "1 skipped", (t) => t.clusters["canary-1"].setVersion("s1", "v1.35.0+k3s1")],
  ])("holds the next when its only cluster is %s", async (_case, words, prepare) => {
    const t = await useRings(["canary-1", "prod-1"]);
    prepare(t);
    await t.home.apply(documents({ stages: [{ ...SOAKS, maxFailures: 1, maxUnreachable: 1 }, PROD] }));
    await t.world.runFor(2 * SOAK_MS);
    expect(await t.status()).toMatchObject({ reason: "NothingVerified", message: expect.stringContaining(words) });
    expect(t.touched()).not.toContain("prod-1");
    await t.api.skip(SKIP);
    expect(await t.ended(5 * MINUTE)).toMatchObject({ phase: "Succeeded" });
  });

  it("gives a canary that turns up later its full soak", async () => {
    const t = await useRings(["prod-1"]);
    await t.home.apply(documents({ stages: [SOAKS, PROD] }));
    await t.world.runFor(2 * SOAK_MS);
    await t.add("canary-1");
    await t.ended();
    expect(firstCordon(t, "prod-1")).toBe(lastUncordon(t, "canary-1") + SOAK_MS);
  });

  it("passes under a run that names none of its clusters", async () => {
    const t = await useRings(["canary-1", "prod-1"]);
    await t.home.apply(documents({ stages: [SOAKS, PROD] }), { clusters: ["prod-1"] });
    expect(await t.ended(5 * MINUTE)).toMatchObject({ phase: "Succeeded" });
    expect(t.touched()).toEqual(["prod-1"]);
  });

  it("holds nothing while there is nothing to do, and then holds a late cluster that has work", async () => {
    const t = await useRings(["prod-1"]);
    const given = documents({ stages: [SOAKS, PROD] }, { version: OLD });
    expect(await blockersOf(t, given)).toEqual([]);
    t.clusters["prod-1"].setVersion("s1", NEW);
    await t.home.apply(documents({ stages: [SOAKS, PROD] }));
    expect(await t.ended(MINUTE)).toMatchObject({ phase: "Succeeded" });
    await t.add("prod-2");
    await t.untilReason("NothingVerified");
    await t.add("canary-1");
    await t.ended();
    expect(firstCordon(t, "prod-2")).toBe(lastUncordon(t, "canary-1") + SOAK_MS);
  });

  it("is foreseen by a plan of more clusters than one page holds", async () => {
    const t = await useRings(numbered("prod", 60));
    expect((await t.api.preview({ resources: [] })).next).toBeDefined();
    expect(await blockersOf(t, documents({ stages: [TYPO, PROD] }))).toMatchObject([{ reason: "NothingVerified" }]);
  });
});

it("skip --stage is no way around a canary at work or a soak, and names the stages that there are", async () => {
  const t = await useRings(["canary-1", "prod-1"]);
  await t.home.apply(documents({ stages: [SOAKS, PROD] }));
  await t.untilPodRuns("canary-1");
  await expect(t.api.skip(SKIP)).rejects.toThrow("still has clusters to upgrade");
  await t.untilReason("Soaking");
  await expect(t.api.skip(SKIP)).rejects.toThrow("has verified a cluster");
  await expect(t.api.skip({ ...SKIP, stage: "prod" })).rejects.toThrow("is the last");
  await expect(t.api.skip({ ...SKIP, stage: "canray" })).rejects.toThrow("canary");
  await expect(t.api.skip({ ...SKIP, cluster: "canary-1" })).rejects.toThrow("not both");
  expect(await t.events("Skipped")).toEqual([]);
});

describe("as a stage opens", () => {
  const NIGHT = { windows: [{ start: "14:00", duration: "8h" }] };
  const WAITS: [string, (t: TestFleet, canary: object) => Promise<() => unknown>][] = [
    [
      "an approval",
      async (t, canary) => {
        await t.home.apply(documents({ stages: [canary, { ...PROD, approval: true }] }));
        await t.untilReason("ApprovalNeeded");
        return () => t.api.approve({ upgrade: "up", stage: "prod" });
      },
    ],
    [
      "a pause",
      async (t, canary) => {
        await t.home.apply(documents({ stages: [{ ...canary, soak: "1m" }, PROD] }));
        await t.untilReason("Soaking");
        await t.api.pause({ upgrade: "up" });
        await t.world.runFor(5 * MINUTE);
        return () => t.api.resume({ upgrade: "up" });
      },
    ],
    [
      "a window",
      async (t, canary) => {
        await t.home.apply([cluster("prod-1", NIGHT, {}), ...documents({ stages: [canary, PROD] })]);
        await t.untilReason("OutsideWindow");
        return () => t.world.runFor(2 * HOUR);
      },
    ],
  ];

  it.each(WAITS)("after %s, a canary that has died holds it until it is back", async (_case, wait) => {
    const t = await useRings(["canary-1", "prod-1"]);
    const open = await wait(t, CANARY);
    t.clusters["canary-1"].takeApiAway();
    await open();
    await t.world.runFor(10 * MINUTE);
    expect(t.touched()).toEqual(["canary-1"]);
    expect(await t.status()).toMatchObject({ phase: "Running", reason: "Unreachable" });
    expect(await t.clusterStatus("prod-1")).toMatchObject({ reason: "WaitingForStage" });
    t.clusters["canary-1"].setAccess("open");
    expect(await t.ended(20 * MINUTE)).toMatchObject({ counts: { Succeeded: 2 } });
  });

  const HARMS: [string, object, (t: TestFleet) => void][] = [
    ["silent", { maxUnreachable: 1 }, (t) => t.clusters["canary-1"].takeApiAway()],
    ["unhealthy", { maxFailures: 1 }, (t) => t.clusters["canary-1"].setReady("s1", false)],
  ];

  async function approvedAfter(names: string[], budget: object, harm: (t: TestFleet) => unknown): Promise<TestFleet> {
    const t = await useRings([...names, "prod-1"]);
    await t.home.apply(
      documents({
        stages: [
          { ...CANARY, ...budget },
          { ...PROD, approval: true },
        ],
      }),
    );
    await t.untilReason("ApprovalNeeded");
    await harm(t);
    await t.api.approve({ upgrade: "up", stage: "prod" });
    await t.world.runFor(10 * MINUTE);
    return t;
  }

  it.each(HARMS)("a canary that is %s within its stage's budget does not hold it", async (_case, budget, harm) => {
    expect((await approvedAfter(numbered("canary", 2), budget, harm)).touched()).toContain("prod-1");
  });

  it.each(HARMS)("a canary that is %s holds it when there is no budget", async (_case, _budget, harm) => {
    expect((await approvedAfter(numbered("canary", 2), {}, harm)).touched()).not.toContain("prod-1");
  });

  it.each(HARMS)("the only canary, if %s, holds it whatever the budget", async (_case, budget, harm) => {
    expect((await approvedAfter(["canary-1"], budget, harm)).touched()).not.toContain("prod-1");
  });

  it("a canary that has been deleted is no evidence", async () => {
    const t = await approvedAfter(["canary-1"], {}, ({ api }) => api.delete({ kind: "clusters", name: "canary-1" }));
    expect([t.touched(), (await t.status()).reason]).toEqual([["canary-1"], "NothingVerified"]);
  });

  it("with no soak, a canary that died while the next was upgraded holds it", async () => {
    const t = await useRings(["canary-1", "canary-2", "prod-1"]);
    await t.home.apply(documents({ stages: [CANARY, PROD] }));
    await t.untilPodRuns("canary-2");
    t.clusters["canary-1"].takeApiAway();
    await t.world.runFor(10 * MINUTE);
    expect(t.touched()).toEqual(["canary-1", "canary-2"]);
  });

  it("a slot from the rollout before is no way past a dead canary", async () => {
    const t = await useRings(["canary-1", "prod-1"]);
    const stages = [CANARY, { ...PROD, approval: true }];
    const approve = () => t.api.approve({ upgrade: "up", stage: "prod" });
    const job = t.clusters["prod-1"].script({ hold: true });
    await t.home.apply(documents({ stages }, { jobActiveDeadlineSecs: 3600 }));
    await approve();
    await t.untilPodRuns("prod-1");
    await t.home.apply(documents({ stages }, { version: NEWER }));
    await t.untilReason("ApprovalNeeded");
    t.clusters["canary-1"].takeApiAway();
    await approve();
    job.release();
    await t.world.runFor(10 * MINUTE);
    expect(t.clusters["prod-1"].node("s1").kubeletVersion).toBe(NEW);
  });

  it("again after a pause, it starts no further cluster past a dead canary", async () => {
    const t = await useRings(["canary-1", "prod-1", "prod-2"]);
    await t.home.apply(documents({ stages: [CANARY, PROD] }));
    await t.untilPodRuns("prod-1");
    await t.api.pause({ upgrade: "up" });
    await t.world.runFor(5 * MINUTE);
    t.clusters["canary-1"].takeApiAway();
    await t.api.resume({ upgrade: "up" });
    await t.world.runFor(10 * MINUTE);
    expect(t.touched()).toEqual(["canary-1", "prod-1"]);
  });
});

describe("a canary that leaves its stage mid-soak", () => {
  const relabel = (t: TestFleet, ring: string) => t.home.apply([cluster("canary-1", {}, { ring })]);
  const remove = (t: TestFleet) => t.api.delete({ kind: "clusters", name: "canary-1" });
  const ROUTES: [string, (t: TestFleet, canary: object) => Promise<unknown>][] = [
    ["relabelled", (t) => relabel(t, "prod")],
    ["deleted", remove],
    [
      "edited out of the selector",
      (t, canary) => t.home.apply(documents({ stages: [{ ...canary, clusters: TYPO.clusters }, PROD] })),
    ],
    ["left with no stage of its own", (t) => t.home.apply(documents({ stages: [PROD] }))],
  ];
  const EDITS: typeof ROUTES = [
    ["in a renamed stage", (t, canary) => t.home.apply(documents({ stages: [{ ...canary, name: "first" }, PROD] }))],
    [
      "in a stage moved to the end",
      (t, canary) => t.home.apply(documents({ stages: [{ ...PROD, clusters: {} }, canary] })),
    ],
    [
      "imported again",
      async (t) => {
        await remove(t);
        const credential = t.world.fleet.credentialOf("canary-1");
        await t.api.importCluster({ name: "canary-1", credential, labels: { ring: "canary" } });
      },
    ],
  ];

  async function soaking(names: string[], canary: object): Promise<TestFleet> {
    const t = await useRings([...names, "prod-1"]);
    await t.home.apply(documents({ stages: [canary, PROD] }));
    await t.untilReason("Soaking");
    await t.world.runFor(SOAK_MS / 4);
    return t;
  }

  it.each([...ROUTES, ...EDITS])("does not shorten the soak of an optional stage: %s", async (_case, leave) => {
    const canary = { ...SOAKS, optional: true };
    const t = await soaking(["canary-1"], canary);
    await leave(t, canary);
    expect(await t.ended()).toMatchObject({ phase: "Succeeded" });
    expect(firstCordon(t, "prod-1")).toBeGreaterThanOrEqual(lastUncordon(t, "canary-1") + SOAK_MS);
  });

  it.each(ROUTES.slice(0, 3))("leaves any other stage with nothing verified: %s", async (_case, leave) => {
    const t = await soaking(["canary-1"], SOAKS);
    await leave(t, SOAKS);
    await t.world.runFor(2 * SOAK_MS);
    expect([t.touched(), (await t.status()).reason]).toEqual([["canary-1"], "NothingVerified"]);
  });

  it("does not end the soak by falling silent within maxUnreachable, nor start it over", async () => {
    const t = await soaking(["canary-1"], { ...SOAKS, maxUnreachable: 1 });
    t.clusters["canary-1"].takeApiAway({ forMs: SOAK_MS / 4 });
    await t.ended();
    expect(firstCordon(t, "prod-1")).toBe(lastUncordon(t, "canary-1") + SOAK_MS);
  });

  async function withAilingCanary(): Promise<TestFleet> {
    const t = await soaking(numbered("canary", 2), SOAKS);
    t.clusters["canary-1"].setReady("s1", false);
    await t.untilReason("NodeNotReady");
    return t;
  }

  it.each(ROUTES)("is not forgotten if it was unhealthy: %s", async (_case, leave) => {
    const t = await withAilingCanary();
    await leave(t, SOAKS);
    await t.world.runFor(2 * SOAK_MS);
    expect(t.touched()).not.toContain("prod-1");
    expect((await t.status()).stages[0]?.message).toMatch(
      /canary-1 \(NodeNotReady\) left.*--stage canary --rollout up-1$/,
    );
  });

  it("is forgiven by skip --stage, which leaves the others their soak", async () => {
    const t = await withAilingCanary();
    await remove(t);
    const leftAt = t.world.timeline.now();
    await t.untilReason("UnresolvedFailure");
    await t.api.skip(SKIP);
    await t.ended();
    expect(firstCordon(t, "prod-1")).toBe(leftAt + SOAK_MS);
  });

  it("is judged afresh when it comes back", async () => {
    const t = await withAilingCanary();
    await relabel(t, "prod");
    await t.untilReason("UnresolvedFailure");
    await relabel(t, "canary");
    await t.untilReason("NodeNotReady");
    t.clusters["canary-1"].setReady("s1", true);
    expect(await t.ended()).toMatchObject({ phase: "Succeeded", warnings: [] });
  });

  it("has still spent its stage's maxFailures", async () => {
    const t = await useRings([...numbered("canary", 3), "prod-1"]);
    for (const name of ["canary-1", "canary-3"]) t.clusters[name].script(FAILS);
    await t.home.apply(documents({ stages: [{ ...CANARY, maxFailures: 1 }, PROD] }));
    await t.untilPodRuns("canary-2");
    await remove(t);
    expect(await t.ended()).toMatchObject({ phase: "Failed", reason: "JobFailed" });
  });
});

describe("a target that is older than the nodes", () => {
  const OLDER = "v1.32.1+k3s1";

  it.each([[undefined], [[SOAKS, PROD]]])("fails the rollout if it was named (stages: %j)", async (stages) => {
    const t = await useRings(["canary-1", "prod-1"]);
    const given = documents({ stages }, { version: OLDER });
    const why = { reason: "AlreadyNewer", message: expect.stringMatching(/newer than v1.32.1.*fleetroll rollback/) };
    expect(await blockersOf(t, given)).toEqual([why]);
    await t.home.apply(given);
    expect(await t.ended(MINUTE)).toMatchObject({ phase: "Failed", ...why, counts: { Skipped: 2 } });
  });

  it("only skips one cluster among others", async () => {
    const t = await useRings(numbered("prod", 2));
    t.clusters["prod-1"].setVersion("s1", "v1.35.0+k3s1");
    await t.home.apply(documents());
    expect(await t.ended()).toMatchObject({ phase: "Succeeded", counts: { Skipped: 1, Succeeded: 1 } });
  });

  it("succeeds if it came from a channel", async () => {
    const t = await useRings(["canary-1", "prod-1"]);
    t.world.fleet.channels.set(CHANNEL, OLDER);
    const given = documents({ stages: [SOAKS, PROD] }, { version: undefined, channel: CHANNEL });
    expect(await blockersOf(t, given)).toEqual([]);
    await t.home.apply(given);
    expect(await t.ended(MINUTE)).toMatchObject({ phase: "Succeeded", counts: { Skipped: 2 } });
  });
});

describe("no success comes of", () => {
  it("a cluster whose only node at the target is NotReady", async () => {
    const t = await useRings(["canary-1", "prod-1"]);
    t.clusters["canary-1"].setVersion("s1", NEW);
    t.clusters["canary-1"].setReady("s1", false);
    await t.home.apply(documents({ stages: [CANARY, PROD] }));
    await t.world.runFor(10 * MINUTE);
    expect(await t.clusterStatus("canary-1")).toMatchObject({ phase: "Blocked", reason: "NodeNotReady" });
    expect(t.touched()).toEqual([]);
    t.clusters["canary-1"].setReady("s1", true);
    expect(await t.ended()).toMatchObject({ counts: { Succeeded: 2 } });
  });

  it("a canary whose nodes have all vanished in its soak", async () => {
    const t = await useRings(["canary-1", "prod-1"]);
    await t.home.apply(documents({ stages: [SOAKS, PROD] }));
    await t.untilReason("Soaking");
    t.clusters["canary-1"].removeNode("s1");
    expect(await t.ended()).toMatchObject({ phase: "Failed", reason: "NodeLost" });
    expect(t.touched()).toEqual(["canary-1"]);
  });

  it("a canary whose only node has pulled the image, and is then skipped", async () => {
    const t = await useRings(["canary-1", "prod-1"]);
    t.clusters["canary-1"].script({ step: "upgrade", exitCode: 1 });
    const spec = { kubernetes: { version: NEW }, strategy: { retries: 0 }, stages: [CANARY, PROD] };
    await t.home.apply([
      { apiVersion: "fleetroll/v1", kind: "Upgrade", metadata: { name: "up" }, spec: { clusters: {}, ...spec } },
    ]);
    await t.ended();
    await t.api.skip({ upgrade: "up", cluster: "canary-1", node: "s1" });
    await t.world.runFor(10 * MINUTE);
    expect([t.touched(), (await t.status()).reason]).toEqual([["canary-1"], "NothingVerified"]);
  });

  it("one skipped cluster beside another that failed within the budget", async () => {
    const t = await useRings(numbered("prod", 2));
    t.clusters["prod-1"].script(FAILS);
    await t.home.apply(documents({ stages: [{ ...PROD, maxFailures: 1 }] }));
    await t.untilPodRuns("prod-1");
    await t.api.skip({ upgrade: "up", cluster: "prod-2" });
    expect(await t.ended()).toMatchObject({ phase: "Failed", reason: "JobFailed" });
  });

  it("a run that selects no cluster, although the one before it succeeded", async () => {
    const t = await useRings(["prod-1"]);
    await t.home.apply(documents(), {});
    await t.ended();
    await t.home.apply(documents({ clusters: TYPO.clusters }), {});
    expect(await t.ended()).toMatchObject({ phase: "Failed", reason: "NoClustersSelected" });
  });
});
