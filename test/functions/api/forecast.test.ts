import { describe, expect, it } from "vitest";
import { forecastSchema } from "../../../shared/model/api/forecast.ts";
import { resourceSchema } from "../../../shared/model/resource.ts";
import { HOUR, MINUTE } from "../../../shared/time/clock.ts";
import { setupOf } from "../../support/distributions.ts";
import {
  CHANNEL,
  calendar,
  cluster,
  NEW,
  NEWER,
  patchPlan,
  plan,
  recipeUpgrade,
  SERVERS,
  secret,
  upgrade,
  WORKERS,
} from "../../support/documents.ts";
import { servers } from "../../support/nodes.ts";
import { CANARY, FAILS, numbered, type TestFleet, useFleet } from "../../support/sandbox-fleet.ts";
import { everything, offlineApi } from "./diff/roles.ts";

// The clock starts on Monday 4 January 2027, at noon in UTC.

const TEN = { nodeTime: "10m" };
const NIGHTS = [{ start: "23:00", duration: "1h" }];
const TWO_STAGES = [CANARY, { name: "rest" }];

/** Each cluster has a server and `workers` workers, and its ring is its name up to the dash. */
function useShops(names: string[], workers = 0, jobMs = 4 * MINUTE): Promise<TestFleet> {
  const fleet = Object.fromEntries(names.map((name) => [name, undefined]));
  return useFleet(fleet, { workers, jobMs, labelsOf: (name) => ({ ring: name.split("-")[0] }) });
}

const k3s = (spec: object = {}, planSpec: object = {}): object[] => [
  plan("k3s", planSpec),
  upgrade("up", ["k3s"], spec),
];
const parsed = (documents: object[]) => documents.map((each) => resourceSchema.parse(each));
/** As `04 12:30`. */
const short = (time?: string): string | undefined => time?.slice(8, 16).replace("T", " ");
const spans = ({ stages }) => stages.map(({ name, start, end }) => `${name} ${short(start)} - ${short(end)}`);

async function ofFiles({ api }: TestFleet, documents: object[], flags: object = TEN) {
  const { items, problems } = await api.forecastApply({ resources: parsed(documents), ...flags });
  expect(problems).toEqual([]);
  return forecastSchema.parse(items[0]);
}

async function ofStored({ api }: TestFleet, flags: object = TEN) {
  return forecastSchema.parse(await api.forecast({ upgrade: "up", ...flags }));
}

describe("a forecast", () => {
  it("follows the stages, their concurrency and their soaks, the last one's too", async () => {
    const t = await useShops(["canary-1", ...numbered("shop", 5)], 1);
    const stages = [
      { ...CANARY, soak: "2h" },
      { name: "rest", concurrency: "40%", soak: "30m" },
    ];
    const found = await ofFiles(t, k3s({ stages }));
    expect(spans(found)).toEqual(["canary 04 12:00 - 04 12:20", "rest 04 14:20 - 04 15:20"]);
    expect([found.start, found.stages[0].soakEnd, found.end].map(short)).toEqual(["04 12:00", "04 14:20", "04 15:50"]);
    expect(found.assumptions[0]).toBe("A node takes 10m for each Plan or version that it gets, as given.");
  });

  it("starts nodes only in each cluster's own window, and lets the last one run past it", async () => {
    const t = await useShops(["berlin", "tokyo"], 2);
    const zones = [cluster("berlin", { timeZone: "Europe/Berlin" }), cluster("tokyo", { timeZone: "Asia/Tokyo" })];
    const found = await ofFiles(t, [...k3s(), ...zones, calendar("nights", { windows: NIGHTS })], { nodeTime: "40m" });
    // Two nodes start in each night: Tokyo's from 14:00 UTC, and Berlin's from 22:00.
    expect(spans(found)).toEqual(["all 04 14:00 - 05 22:40"]);
  });

  it("waits for a freeze, but not for one of minors that a patch does not cross", async () => {
    const t = await useShops(["shop"]);
    const freeze = { from: "2027-01-01", to: "2027-01-17", scope: "minor" };
    expect(short((await ofFiles(t, k3s({ freezes: [freeze] }))).end)).toBe("18 00:10");
    expect(short((await ofFiles(t, k3s({ freezes: [freeze] }, { version: "v1.33.9+k3s1" }))).end)).toBe("04 12:10");
  });

  it("holds a patch on the way to a frozen minor too, since the pulls for both come first", async () => {
    const t = await useFleet({});
    await t.world.addCluster(setupOf("rke2", { s1: "v1.33.1" }));
    const freezes = [{ from: "2027-01-01", to: "2027-01-17", scope: "minor" }];
    const found = await ofFiles(t, [recipeUpgrade({ version: "v1.34.3", via: ["v1.33.5"] }, { freezes })]);
    expect(short(found.end)).toBe("18 00:20");
  });

  it("goes on without a held cluster, unless it is the only canary", async () => {
    const t = await useShops(["canary-1", "shop-1", "shop-2"]);
    await t.api.hold({ cluster: "shop-1", until: "2027-01-10" });
    const passedOver = await ofFiles(t, k3s({ stages: TWO_STAGES }));
    expect(short(passedOver.end)).toBe("04 12:20");
    expect(passedOver.assumptions).toContain(
      "Cluster shop-1 is held until Mon 2027-01-11 00:00 UTC, and catches up after the end.",
    );

    await t.api.hold({ cluster: "canary-1", until: "2027-01-05" });
    const waiting = await ofFiles(t, k3s({ stages: TWO_STAGES }));
    expect(spans(waiting)).toEqual(["canary 06 00:00 - 06 00:10", "rest 06 00:10 - 06 00:20"]);
    expect(waiting.limits[0].kind).toBe("holds");
  });

  it("gives an approval no time unless told, and counts that from when it was first needed", async () => {
    const t = await useShops(["canary-1", "shop-1"]);
    const documents = k3s({ stages: [CANARY, { name: "rest", approval: true }] });
    const atOnce = await ofFiles(t, documents);
    expect([short(atOnce.end), atOnce.stages[1].approval]).toEqual(["04 12:20", true]);
    expect(short((await ofFiles(t, documents, { ...TEN, approvalTime: "1d" })).end)).toBe("05 12:20");

    await t.home.apply(documents);
    await t.world.runFor(5 * HOUR);
    expect(spans(await ofStored(t, { ...TEN, approvalTime: "1d" }))).toEqual([
      "canary 04 12:00 - 04 12:04",
      "rest 05 12:04 - 05 12:14",
    ]);
    expect(short((await ofStored(t, { ...TEN, approvalTime: "1h" })).end)).toBe("04 17:10");
  });

  it.each([
    ["k3s", { s1: "v1.34.3", w1: "v1.34.3" }, {}, "04 12:00"],
    ["k3s", { s1: "v1.34.3", w1: "v1.33.1" }, {}, "04 12:10"],
    ["rke2", { s1: "v1.31.1", w1: "v1.31.1" }, {}, "04 13:00"],
    ["kubeadm", { s1: "v1.33.1", s2: "v1.33.1", w1: "v1.33.1" }, {}, "04 12:30"],
    [
      "kubeadm",
      { s1: "v1.34.1", w1: "v1.34.1", w2: "v1.34.1", w3: "v1.34.1", w4: "v1.34.1" },
      { workers: { concurrency: "50%" } },
      "04 12:30",
    ],
    // The quorum lets only one of three go.
    ["k3s", { s1: "v1.34.1", s2: "v1.34.1", s3: "v1.34.1" }, { servers: { concurrency: 3 } }, "04 12:30"],
  ])("plans the nodes and stops of %s with %j", async (distribution, nodes, strategy, end) => {
    const t = await useFleet({});
    await t.world.addCluster(setupOf(distribution, nodes));
    expect(short((await ofFiles(t, [recipeUpgrade({ version: "v1.34.3" }, { strategy })])).end)).toBe(end);
  });

  it("counts only the nodes that each Plan selects, at that Plan's concurrency and in its window", async () => {
    const t = await useShops(["shop"], 4);
    const window = { days: ["tue"], startTime: "03:00", endTime: "05:00" };
    const plans = [
      plan("servers", { nodeSelector: SERVERS }),
      plan("workers", { nodeSelector: WORKERS, concurrency: 3, window }),
    ];
    expect(spans(await ofFiles(t, [...plans, upgrade("up", ["workers", "servers"])]))).toEqual([
      "all 04 12:00 - 05 03:20",
    ]);
  });

  it("goes by how long nodes have taken: in this rollout, or else in the one before", async () => {
    const t = await useShops(numbered("shop", 3), 1, 7 * MINUTE);
    expect((await ofFiles(t, k3s(), {})).assumptions[0]).toContain("That is a guess");
    await t.home.apply(k3s());
    await t.world.runFor(17 * MINUTE);
    const halfWay = await ofStored(t, {});
    expect(halfWay.assumptions[0]).toMatch(/7m\d*s? on average, from 2 measurements in this rollout/);
    const { since } = await t.ended();
    expect(Math.abs(Date.parse(halfWay.end) - Date.parse(since))).toBeLessThan(30_000);
    expect(await ofStored(t, {})).toMatchObject({ end: since, assumptions: [], limits: [] });

    const next = await ofFiles(t, k3s({}, { version: NEWER }), {});
    expect(next.assumptions[0]).toContain("from 6 measurements in earlier rollouts");
    expect(Math.round((Date.parse(next.end) - t.world.timeline.now()) / MINUTE)).toBe(42);
  });

  it("knows which nodes a cluster has left when its window closed on an OS patch", async () => {
    const t = await useFleet({ shop: {} }, { workers: 3, jobMs: 25 * MINUTE, start: "2027-01-04T22:59:00Z" });
    await t.home.apply([patchPlan({ jobActiveDeadlineSecs: 3600 }), upgrade("up", ["patch"], { windows: NIGHTS })]);
    await t.world.runFor(2 * HOUR);
    expect(short((await ofStored(t, {})).end)).toBe("05 23:25");
  });

  it.each([
    ["its only server restarts", { apiAway: { forMs: 100_000 } }],
    ["a pod is slow to come back", {}],
  ])("keeps its end while %s", async (_title, script) => {
    const t = await useShops(["shop"], 1, 2 * MINUTE);
    t.clusters.shop.script({ node: "s1", ...script });
    t.clusters.shop.addWorkload({ name: "web", nodes: ["s1", "w1"], startMs: 90_000 });
    await t.home.apply(k3s({}, { drain: {} }));
    const phases = new Set();
    for (let status = await t.statusAfter(30_000); !status.ended; status = await t.statusAfter(30_000)) {
      phases.add(status.clusters[0].phase);
      expect([status.estimatedEndAt, (await ofStored(t)).end]).not.toContain(undefined);
    }
    expect(phases).toContain("Blocked");
  });

  it.each([
    ["a wider selector, after a success", { nodeSelector: SERVERS }, {}],
    ["a selector that is mended, after a failure", { nodeSelector: { matchLabels: { no: "node" } } }, {}],
    ["a concurrency above 0", { concurrency: 0 }, {}],
    ["a higher concurrency, in a cluster that has begun", {}, { concurrency: 3 }],
    ["a window that opens", { window: { days: [], startTime: "01:00", endTime: "02:00" } }, {}],
  ])("goes by the edit, and not by what was planned before: %s", async (_title, before, after) => {
    const t = await useShops(["shop"], 4, MINUTE);
    const documents = (spec: object) => [patchPlan(spec), upgrade("up", ["patch"])];
    await t.home.apply(documents(before));
    await t.world.runFor(100_000);
    const found = await ofFiles(t, documents(after), { nodeTime: "1m" });
    await t.home.apply(documents(after));
    await t.world.runFor(1);
    const { phase, since } = await t.ended();
    expect(phase).toBe("Succeeded");
    expect(Math.abs(Date.parse(found.end) - Date.parse(since))).toBeLessThan(15_000);
  });

  it("is of the release that will replace this one, once that is old enough", async () => {
    const t = await useShops(["shop"], 0, MINUTE);
    t.release(NEW);
    await t.home.apply(
      k3s({ minReleaseAge: "20m", poll: "1m", stages: [{ name: "all", soak: "1h" }] }, { channel: CHANNEL }),
    );
    await t.world.runFor(25 * MINUTE);
    t.release(NEWER);
    await t.world.runFor(3 * MINUTE);
    const found = await ofStored(t, {});
    expect([found.targets[0].version, found.assumptions[0]]).toEqual([NEWER, expect.stringContaining("replaces up-1")]);
    await t.world.runFor(30 * MINUTE);
    expect(Math.abs(Date.parse(found.end) - Date.parse((await t.ended()).since))).toBeLessThan(2 * MINUTE);
  });

  it("takes no time from another Upgrade's Plan", async () => {
    const t = await useShops(["shop"], 0, 3000);
    await t.home.apply([patchPlan(), upgrade("up", ["patch"])]);
    await t.ended();
    const found = await ofFiles(t, [plan("k3s"), upgrade("kubernetes", ["k3s"])], {});
    expect(found.assumptions[0]).toContain("That is a guess");
  });

  it("takes an expedited cluster now", async () => {
    const t = await useShops(["canary-1", "shop-1"]);
    await t.home.apply(k3s({ stages: [{ ...CANARY, soak: "1d" }, { name: "rest" }] }));
    await t.world.runFor(HOUR);
    await t.api.expedite({ upgrade: "up", cluster: "shop-1" });
    const found = await ofStored(t);
    expect([spans(found)[1], short(found.end)]).toEqual(["rest 04 13:00 - 04 13:10", "05 12:04"]);
  });

  it("begins at the first scheduled time at which the release is old enough", async () => {
    const t = await useShops(["shop"]);
    t.release(NEW);
    await t.home.apply(k3s({ schedule: { cron: "0 14 * * *" }, minReleaseAge: "1h" }, { channel: CHANNEL }));
    await t.world.runFor(MINUTE);
    const found = await ofStored(t);
    expect([found.rollout, ...spans(found)]).toEqual([undefined, "all 04 14:00 - 04 14:10"]);
    const older = k3s({ schedule: { cron: "0 14 * * *" }, minReleaseAge: "5h" }, { channel: CHANNEL });
    // The tick is kept until then.
    expect(short((await ofFiles(t, older)).start)).toBe("04 17:00");
    await t.world.runFor(3 * HOUR);
    expect(t.starts("shop")).toEqual(["2027-01-04T14:00"]);
  });

  it("reads no channel and no cluster, and stores nothing", async () => {
    const t = await useShops(["shop"]);
    t.release(NEW);
    const documents = k3s({ windows: NIGHTS }, { channel: CHANNEL });
    const unread = await ofFiles(t, documents);
    expect(unread).toMatchObject({
      reason: "ChannelUnavailable",
      message: expect.stringContaining("no stored answer"),
    });
    expect([unread.end, t.channelReads, (await t.api.listUpgrades({})).items]).toEqual([undefined, [], []]);

    await t.home.apply(documents);
    await t.world.runFor(MINUTE);
    t.release(NEWER);
    const [before, offline] = [await everything(t.home), { ...t, api: offlineApi("admin", t.home) }];
    for (const found of [await ofStored(offline), await ofFiles(offline, documents)]) {
      expect([short(found.end), found.targets[0].version]).toEqual(["04 23:10", NEW]);
      expect(found.assumptions).toContain(
        `Channel ${CHANNEL} brings no release after ${NEW}. Only its stored answer counts.`,
      );
    }
    expect(await everything(t.home)).toBe(before);
  });

  it("names what limits the pace, and the change gains what it says", async () => {
    const t = await useShops(["canary-1", ...numbered("shop", 12)]);
    const spec = (concurrency: number) => ({ windows: NIGHTS, stages: [CANARY, { name: "rest", concurrency }] });
    const { limits } = await ofFiles(t, k3s(spec(1)), { nodeTime: "25m" });
    expect(limits.map(({ message }) => message)).toEqual([
      "Nodes wait for their windows. With no windows, it would end 4d6h sooner.",
      "Stage rest takes 1 cluster at a time. With concurrency: 2, it would end 2d sooner.",
    ]);
    expect((await ofFiles(t, k3s(spec(2)), { nodeTime: "25m" })).end).toBe(limits[1].end);
  });

  it("says when slightly slower nodes would cost a night", async () => {
    const t = await useShops(numbered("shop", 3));
    const { end, assumptions } = await ofFiles(t, k3s({ windows: NIGHTS }), { nodeTime: "29m" });
    expect(short(end)).toBe("05 00:27");
    expect(assumptions[1]).toBe(
      "Nodes are not 5% slower than that. If they are, it ends Tue 2027-01-05 23:30 UTC instead.",
    );
  });

  it("warns when it ends after the end of life of what the clusters run", async () => {
    const t = await useShops(numbered("shop", 2));
    const warning =
      /^Kubernetes v1\.33, which clusters still run, has its end of life on 2026-\d\d-\d\d, before the expected end\.$/;
    expect((await ofFiles(t, k3s())).warnings).toEqual([expect.stringMatching(warning)]);
    const earlier = await useFleet({ shop: {} }, { start: "2026-03-02T12:00:00Z" });
    expect((await ofFiles(earlier, k3s())).warnings).toEqual([]);
    const frozen = k3s({ freezes: [{ from: "2026-03-01", to: "2026-09-01" }] });
    expect((await ofFiles(earlier, frozen)).warnings).toHaveLength(1);

    await t.home.apply(k3s({ windows: NIGHTS }));
    const status = await t.statusAfter(MINUTE);
    expect([short(status.estimatedEndAt), status.warnings]).toEqual(["04 23:20", [expect.stringMatching(warning)]]);
  });
});

describe("a forecast has no end, and says why,", () => {
  const apart = [cluster("shop-1", { windows: [{ start: "03:00", duration: "1h" }] }, { ring: "shop" })];
  it.each([
    ["Paused", [...k3s(), cluster("shop-1", { paused: true })]],
    ["ConcurrencyZero", k3s({}, { concurrency: 0 })],
    ["WindowNeverOpens", [...k3s({ windows: [{ start: "12:00", duration: "2h" }] }), ...apart]],
    [
      "NothingVerified",
      k3s({ stages: [{ name: "canary", clusters: { matchLabels: { ring: "typo" } } }, { name: "rest" }] }),
    ],
    ["NoClustersSelected", k3s({ clusters: { matchLabels: { ring: "typo" } } })],
    ["NoNodesSelected", k3s({}, { nodeSelector: { matchLabels: { no: "node" } } })],
    ["AlreadyNewer", k3s({}, { version: "v1.33.1+k3s1" })],
    ["VersionSkew", [recipeUpgrade({ version: "v1.36.1", via: ["v1.35.1"] })]],
    ["VersionSkew", k3s({}, { version: "v1.36.1+k3s1" })],
    ["Frozen", k3s({ freezes: [{ from: "2027-01-01", to: "9999-12-31" }] })],
    ["NotImported", [...k3s({ clusters: { matchLabels: { ring: "new" } } }), cluster("new", {}, { ring: "new" })]],
    ["NotScheduled", k3s({ schedule: { at: "2020-01-01T00:00:00Z" } })],
  ])("as the rollout would: %s", async (reason, documents) => {
    const t = await useShops(["canary-1", "shop-1"]);
    const found = await ofFiles(t, documents);
    expect([found.end, found.reason, found.limits]).toEqual([undefined, reason, []]);
    await t.home.apply(documents);
    expect((await t.statusAfter(15 * MINUTE)).reason).toBe(reason);
    expect([(await ofStored(t)).reason, (await t.status()).estimatedEndAt]).toEqual([reason, undefined]);
  });

  it("while it is paused, and once it has failed or was aborted", async () => {
    const t = await useShops(["canary-1", "shop-1"]);
    await t.home.apply(k3s({ stages: TWO_STAGES, strategy: { retries: 0 } }));
    t.clusters["canary-1"].script(FAILS);
    await t.world.runFor(MINUTE);
    await t.api.pause({ upgrade: "up" });
    expect(await ofStored(t)).toMatchObject({ reason: "Paused", stages: [{}, { reason: "WaitingForStage" }] });
    await t.api.resume({ upgrade: "up" });
    await t.ended();
    expect(await ofStored(t)).toMatchObject({ reason: "JobFailed", message: expect.stringContaining("canary-1") });
    await t.api.abort({ upgrade: "up" });
    await t.world.runFor(MINUTE);
    expect((await ofStored(t)).end).toBeUndefined();
  });

  it("for a rollback that is paused, whose clusters all count", async () => {
    const t = await useFleet({});
    for (const name of ["a", "b"]) await t.world.addCluster({ ...setupOf("k3s", { s1: "v1.34.1" }), name });
    await t.home.apply([recipeUpgrade({ version: "v1.34.3" })]);
    await t.ended();
    await t.api.pauseAll({});
    await t.api.rollback({ upgrade: "up" });
    expect((await ofStored(t)).reason).toBe("Paused");
    await t.world.runFor(MINUTE);
    expect(await ofStored(t)).toMatchObject({ reason: "Paused", stages: [{ clusters: 2 }] });
    await t.api.resumeAll({});
    expect(Date.parse((await ofStored(t)).end) - t.world.timeline.now()).toBe(20 * MINUTE);
  });

  it("when the only canary is held for ever", async () => {
    const t = await useShops(["canary-1", "shop-1"]);
    await t.api.hold({ cluster: "canary-1", until: "9999-12-30" });
    expect((await ofFiles(t, k3s({ stages: TWO_STAGES, windows: NIGHTS }))).reason).toBe("NothingVerified");
  });

  it("only once a blocked cluster is all that its stage has left", async () => {
    const t = await useShops(numbered("shop", 3), 1);
    t.clusters["shop-1"].setAccess("unreachable");
    await t.home.apply(k3s());
    await t.world.runFor(2 * MINUTE);
    expect((await ofStored(t)).assumptions).toContain("Cluster shop-1 recovers from Unreachable in time for its turn.");
    await t.world.runFor(HOUR);
    expect(await ofStored(t)).toMatchObject({ reason: "Unreachable", message: expect.stringContaining("shop-1") });
    const allowed = await ofFiles(t, k3s({ stages: [{ name: "all", maxUnreachable: 1 }] }));
    expect(allowed.assumptions).toContain("Cluster shop-1 stays unreachable, within maxUnreachable.");
  });

  it("when its windows close before a node has been drained", async () => {
    const t = await useFleet({ shop: {} }, { nodes: servers(1) });
    t.clusters.shop.script({ step: "prepare", runMs: 8 * MINUTE });
    const slow = { prepare: { image: "example.com/wait" } };
    await t.home.apply(k3s({}, slow));
    await t.ended();
    const found = await ofFiles(
      t,
      k3s({ windows: [{ start: "23:00", duration: "5m" }] }, { ...slow, version: NEWER }),
      {},
    );
    expect(found).toMatchObject({ reason: "OutsideWindow", message: expect.stringContaining("Make them longer") });
  });
});

describe("diff", () => {
  it("says how a change moves the expected end, and nothing of an end that stays", async () => {
    const t = await useShops(numbered("shop", 2));
    await t.home.apply(k3s({ windows: NIGHTS }));
    await t.world.runFor(MINUTE);
    const endsOf = async (...documents: object[]) =>
      (await t.api.diff({ resources: parsed(documents) })).forecasts.map(({ endBefore, end }) =>
        [endBefore, end].map(short),
      );
    expect(await endsOf(calendar("sales", { freezes: [{ from: "2027-01-04", to: "2027-01-10" }] }))).toEqual([
      ["04 23:20", "11 23:20"],
    ]);
    expect(await endsOf(calendar("easter", { freezes: [{ from: "2027-03-25", to: "2027-03-29" }] }))).toEqual([]);
    expect(await endsOf(...k3s({ windows: NIGHTS }))).toEqual([]);
  });
});

describe("a viewer", () => {
  it("gets the same forecast, but cannot use one to test a guess at the hash of a Plan with a Secret", async () => {
    const t = await useShops(["shop"]);
    const documents = [
      secret("repo", { password: "guessable" }),
      patchPlan({ secrets: [{ name: "repo", path: "/repo" }] }),
    ];
    await t.home.apply([...documents, upgrade("up", ["patch"])]);
    await t.ended();
    await t.api.clusterChanged({ cluster: "shop" });
    await t.world.runFor(MINUTE);
    const viewer = { ...t, api: offlineApi("viewer", t.home) };
    expect(await ofStored(viewer)).toEqual(await ofStored(t));

    const label = "plan.upgrade.cattle.io/patch";
    const probe = (hash: string) => [
      plan("probe", { nodeSelector: { matchLabels: { [label]: hash } } }),
      upgrade("probe", ["probe"]),
    ];
    const hash = t.clusters.shop.nodes()[0].labels[label];
    expect((await ofFiles(t, probe(hash))).end).toBeDefined();
    const wrong = "0".repeat(hash.length);
    const [toRight, toWrong] = [await ofFiles(viewer, probe(hash)), await ofFiles(viewer, probe(wrong))];
    expect(JSON.stringify(toRight).replace(hash, wrong)).toBe(JSON.stringify(toWrong));
  });
});
