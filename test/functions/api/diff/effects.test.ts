import { describe, expect, it } from "vitest";
import { formatDiff } from "../../../../cli/output/diff.ts";
import { formatDiffAsMarkdown } from "../../../../cli/output/diff-markdown.ts";
import { HOUR, MINUTE } from "../../../../shared/time/clock.ts";
import { CHANNEL, calendar, cluster, NEW, NEWER, plan, recipeUpgrade, upgrade } from "../../../support/documents.ts";
import { server } from "../../../support/nodes.ts";
import { CANARY, FAILS, type TestFleet, useFleet } from "../../../support/sandbox-fleet.ts";
import { applyWith, diffAs, PRUNE } from "./roles.ts";

// The clock starts on 2027-01-04 at noon.
const HOLIDAYS = { name: "holidays", from: "2026-12-20", to: "2027-01-10" };
const EASTER = { name: "easter", from: "2027-03-26", to: "2027-03-29" };
const STORES = { clusters: { matchLabels: { kind: "store" } } };
const STAGES = [CANARY, { name: "rest", concurrency: 5 }];
const ALL = "3 clusters (a, b and c)";

const retail = (spec = {}) => calendar("retail", { ...STORES, freezes: [HOLIDAYS, EASTER], ...spec });
const up = (spec = {}) => upgrade("up", ["k3s"], { stages: STAGES, ...spec });

async function useStores(...documents: object[]) {
  const fleet = { a: { kind: "store", ring: "canary" }, b: { kind: "store" }, c: { kind: "store" } };
  const t = await useFleet(fleet, { jobMs: 1000 });
  await applyWith(t.home, documents.length > 0 ? documents : [retail(), plan("k3s"), up()], PRUNE);
  await t.world.runFor(MINUTE);
  return t;
}

/** The same for a viewer as for an admin. */
async function effects({ home }: TestFleet, documents: object[], flags = {}): Promise<Record<string, string[]>> {
  const { items, clusterEffects } = await diffAs("viewer", home, documents, flags);
  expect((await diffAs("admin", home, documents, flags)).items).toEqual(items);
  const entries = items.map(({ kind, name, effects }) => [`${kind} ${name}`, effects]);
  return { ...Object.fromEntries(entries), ...(clusterEffects.length > 0 && { together: clusterEffects }) };
}

describe("a freeze", () => {
  const LIFTED = `Lifts the freeze "holidays" of Calendar retail (2026-12-20 to 2027-01-10) on ${ALL}, of which 1 can start within 24 hours and 2 then wait only for their stage.`;

  it("that is deleted is named, with the clusters that then do start", async () => {
    const t = await useStores();
    const edited = retail({ freezes: [EASTER] });
    expect(await effects(t, [edited])).toEqual({ "Calendar retail": [LIFTED] });
    expect(t.touched()).toEqual([]);
    await t.home.apply([edited]);
    await t.world.runFor(HOUR);
    expect(t.touched()).toEqual(["a", "b", "c"]);
  });

  it("is lifted by pruning its Calendar, in the future too", async () => {
    const found = await effects(await useStores(), [plan("k3s"), up()], PRUNE);
    expect(found["Calendar retail"]).toEqual([LIFTED, expect.stringContaining('Lifts the freeze "easter"')]);
  });

  it("is lifted by relabelling a cluster, which is the Cluster's effect even if the Calendar changes too", async () => {
    const documents = [cluster("a", {}, { ring: "canary" }), retail({ freezes: [{ ...HOLIDAYS, reason: "sales" }] })];
    const found = await effects(await useStores(), documents);
    expect(found["Cluster a"]).toEqual([
      'Lifts the freeze "holidays" of Calendar retail (2026-12-20 to 2027-01-10) on this cluster. It can start within 24 hours.',
    ]);
    expect(found.together).toEqual([expect.stringContaining("on 1 cluster (a), of which 1 can start")]);
  });

  it.each([
    ["Shortens", { to: "2027-03-27" }, "to run from 2027-03-26 to 2027-03-27 on"],
    ["Extends", { from: "2027-03-20" }, "to run from 2027-03-20 to 2027-03-29 on"],
    ["Moves", { from: "2027-04-02", to: "2027-04-05" }, "to run from 2027-04-02 to 2027-04-05 on"],
    ["Lifts", { scope: "minor" }, "for all but minor versions on"],
  ])("%s one that is still to come, which starts nothing", async (verb, edit, words) => {
    expect(await effects(await useStores(), [retail({ freezes: [HOLIDAYS, { ...EASTER, ...edit }] })])).toEqual({
      "Calendar retail": [`${verb} the freeze "easter" of Calendar retail (2027-03-26 to 2027-03-29) ${words} ${ALL}.`],
    });
  });

  it("has no effect if it is over, is renamed, or keeps its clusters under another label", async () => {
    const t = await useStores(retail({ freezes: [HOLIDAYS, { from: "2026-01-01", to: "2026-01-02" }] }));
    const renamed = retail({ clusters: { matchLabels: { type: "shop" } }, freezes: [{ ...HOLIDAYS, name: "winter" }] });
    const relabelled = ["a", "b", "c"].map((name) => cluster(name, {}, { type: "shop" }));
    expect(Object.values(await effects(t, [renamed, ...relabelled])).flat()).toEqual([]);
  });

  it("that moves from an Upgrade to a Calendar is lifted only where that leaves a gap", async () => {
    const t = await useStores(plan("k3s"), up({ freezes: [HOLIDAYS] }));
    const found = await effects(t, [up(), retail({ clusters: CANARY.clusters, freezes: [HOLIDAYS] })]);
    const title = 'the freeze "holidays" of Upgrade up (2026-12-20 to 2027-01-10)';
    expect(found["Upgrade up"]).toEqual([
      `Lifts ${title} on 2 clusters (b and c), of which 2 then wait only for their stage.`,
      `Removes ${title} from 1 cluster (a), where other freezes cover all of its time.`,
    ]);
    const minorsOnly = await effects(t, [up(), retail({ freezes: [{ ...HOLIDAYS, scope: "minor" }] })]);
    expect(minorsOnly["Upgrade up"]).toEqual([`Lifts ${title} on ${ALL}.`]);
  });

  it("that is lifted is not lost among many that are added", async () => {
    const added = Array.from({ length: 60 }, (_, index) => ({ ...EASTER, name: `new-${index}` }));
    const found = (await effects(await useStores(), [retail({ freezes: added })]))["Calendar retail"];
    expect([found[0], found.at(-1)]).toEqual([LIFTED, `Makes 10 more changes to freezes and windows on ${ALL}.`]);
  });

  it("is lifted by an override, and by a cluster's time zone", async () => {
    const t = await useStores();
    const override = { freezes: ["holidays"], until: "2027-01-05T10:00:00Z", reason: "a fix" };
    expect((await effects(t, [up({ override })]))["Upgrade up"]).toEqual([
      LIFTED.replace(" on ", " for Upgrade up until Tue 2027-01-05 10:00 UTC on "),
    ]);
    expect((await effects(t, [cluster("b", { timeZone: "Asia/Tokyo" })]))["Cluster b"]).toEqual([
      expect.stringMatching(/^Shortens the freeze "holidays".* with the time zone on this cluster.$/),
      expect.stringMatching(/^Moves the freeze "easter"/),
    ]);
  });

  it("is lifted by taking a name that an override lists, now or later", async () => {
    const override = { freezes: ["inventory"], until: "2027-04-09T00:00:00Z", reason: "a fix" };
    const t = await useStores(retail(), plan("k3s"), up({ override }));
    const renamed = (freeze) => ({ ...freeze, name: "inventory" });
    const until = "for Upgrade up until Fri 2027-04-09 00:00 UTC on";
    expect(await effects(t, [retail({ freezes: [renamed(HOLIDAYS), EASTER] })])).toEqual({
      "Calendar retail": [LIFTED.replace("holidays", "inventory").replace(" on ", ` ${until} `)],
    });
    const later = retail({ freezes: [HOLIDAYS, renamed(EASTER)] });
    expect(await effects(t, [later])).toEqual({
      "Calendar retail": [
        `Lifts the freeze "inventory" of Calendar retail (2027-03-26 to 2027-03-29) ${until} ${ALL}.`,
      ],
    });
    await t.home.apply([later]);
    expect((await effects(t, [retail()]))["Calendar retail"]).toEqual([expect.stringMatching(/^Ends the override/)]);
  });

  it("is credited only with the starts that it has blocked, as a window is", async () => {
    const sunday = { days: ["sun"], start: "23:00", duration: "2h" };
    const credited = async (spec) => {
      const found = await effects(await useStores(retail(spec), plan("k3s"), up()), [retail({ freezes: [] })]);
      return found["Calendar retail"].map((text) => text.includes("can start within"));
    };
    expect(await credited({})).toEqual([true, false]);
    expect(await credited({ freezes: [EASTER], windows: [sunday] })).toEqual([false, true]);
    expect(await credited({ windows: [{ start: "11:00", duration: "5h" }] })).toEqual([true, false, false]);
  });

  it("of an Upgrade is not lifted by leaving that Upgrade", async () => {
    const t = await useStores(plan("k3s"), up({ freezes: [HOLIDAYS] }));
    expect(await effects(t, [up({ freezes: [HOLIDAYS], clusters: CANARY.clusters })])).toEqual({
      "Upgrade up": ["Takes 2 clusters (b and c) out of Upgrade up."],
    });
  });

  it("that one cluster loses heads the comment, although hundreds are added before it", async () => {
    const names = Array.from({ length: 300 }, (_, index) => `s${index}`);
    const { home } = await useFleet({});
    await home.apply([...names.map((name) => cluster(name)), cluster("z", { freezes: [EASTER] })]);
    const documents = [
      ...names.map((name) => cluster(name, { freezes: [{ ...EASTER, name }] })),
      ...names.map((name) =>
        calendar(name, { clusters: { matchLabels: { "fleetroll/name": name } }, freezes: [EASTER] }),
      ),
      cluster("z"),
    ];
    const comment = formatDiffAsMarkdown({ ...(await diffAs("viewer", home, documents)), problems: [] }).join("\n");
    expect(comment.slice(0, 300)).toContain('Lifts the freeze "easter" (2027-03-26 to 2027-03-29) on 1 cluster (z).');
    expect(comment).toMatch(/Left out for length: \d+ more effects/);
  });

  it("frees no cluster that is paused, held, done, or without a window in the next day", async () => {
    const t = await useStores(retail(), plan("k3s"), upgrade("up", ["k3s"]), cluster("a", { paused: true }));
    await t.api.hold({ cluster: "b", until: "2027-02-01" });
    const lifted = async (spec = {}) =>
      (await effects(t, [retail({ freezes: [EASTER], ...spec })]))["Calendar retail"][0];
    expect(await lifted()).toMatch(/, of which 1 can start within 24 hours.$/);
    expect(await lifted({ windows: [{ days: ["sat"], start: "23:00", duration: "5h" }] })).toMatch(/\(a, b and c\).$/);
    await t.home.apply([retail({ clusters: CANARY.clusters })]);
    await t.world.runFor(HOUR);
    await t.home.apply([retail()]);
    expect(t.touched()).toEqual(["c"]);
    expect(await lifted()).toMatch(/\(a, b and c\).$/);
  });
});

it("says how windows change, and warns of those that never open", async () => {
  const saturday = { days: ["sat"], start: "23:00", duration: "5h" };
  const t = await useStores(retail({ freezes: [], windows: [saturday] }), plan("k3s"), upgrade("up", ["k3s"]));
  const withWindows = async (windows) => (await effects(t, [retail({ freezes: [], windows })]))["Calendar retail"];
  expect(await withWindows([{ ...saturday, days: ["mon"] }])).toEqual([
    `Changes the windows of Calendar retail on ${ALL}, of which 3 can start within 24 hours.`,
  ]);
  expect(await withWindows(undefined)).toEqual([expect.stringContaining("where nodes may then start at any hour")]);
  const { warnings } = await diffAs("viewer", t.home, [cluster("a", { windows: [{ ...saturday, days: ["wed"] }] })]);
  expect(warnings).toEqual([expect.stringMatching(/^Upgrade up, in a: .*never/)]);
});

it("warns of dates that kustomize may have rewritten, as apply does", async () => {
  const { home } = await useFleet({ a: { kind: "store" } });
  const documents = [retail({ freezes: [{ from: "2027-03-26T00:00:00Z", to: "2027-03-29T00:00:00Z" }] })];
  const { warnings } = await diffAs("viewer", home, documents);
  expect(warnings).toEqual([expect.stringContaining("kustomize")]);
  expect((await home.apply(documents)).warnings).toContain(warnings[0]);
});

it("names the clusters that enter, leave or change stage, are paused or are deleted", async () => {
  const stages = [CANARY, { name: "rest", approval: true }];
  const t = await useStores(plan("k3s"), up({ ...STORES, stages }), cluster("a", { paused: true }), cluster("c"));
  const documents = [
    ...[plan("k3s"), up({ ...STORES, stages })],
    cluster("a", {}, { kind: "lab" }),
    cluster("b", {}, { kind: "store", ring: "canary" }),
    cluster("d", { paused: true }, { kind: "store" }),
  ];
  expect(await effects(t, documents, PRUNE)).toMatchObject({
    "Cluster a": ["Ends the pause of this cluster.", "Takes this cluster out of Upgrade up."],
    "Cluster b": [
      "Moves this cluster from stage rest to stage canary of Upgrade up, which needs no approval. It can start within 24 hours.",
    ],
    "Cluster c": ["Deletes the credential of this cluster.", "Takes this cluster out of Upgrade up."],
    "Cluster d": ["Adds this cluster to stage rest of Upgrade up.", expect.stringContaining("before an import")],
  });
});

it("names an approval that a cluster gets past, and the windows that it loses with its Upgrade", async () => {
  const stages = [
    { ...CANARY, approval: true },
    { name: "rest", approval: true },
  ];
  const windows = [{ days: ["sun"], start: "23:00", duration: "2h" }];
  const lab = upgrade("lab", ["k3s"], { clusters: { matchLabels: { kind: "lab" } } });
  const t = await useStores(plan("k3s"), up({ ...STORES, stages, windows }), lab);
  await t.api.approve({ upgrade: "up", stage: "canary" });
  const documents = [
    cluster("b", {}, { kind: "store", ring: "canary" }),
    cluster("c", { windows: [{ start: "11:00", duration: "5h" }] }, { kind: "lab" }),
  ];
  expect(await effects(t, documents)).toMatchObject({
    "Cluster b": ["Moves this cluster from stage rest to stage canary of Upgrade up, which is already approved."],
    "Cluster c": [
      "Removes the windows of Upgrade up from this cluster. It can start within 24 hours.",
      "Adds this cluster to stage all of Upgrade lab, which needs no approval, unlike stage rest of Upgrade up. It can start within 24 hours.",
      "Adds windows to this cluster.",
      "Takes this cluster out of Upgrade up.",
    ],
  });
});

describe("a stage's gate", () => {
  const staged = (canary, spec = {}) => up({ stages: [{ ...CANARY, ...canary }, STAGES[1]], ...spec });
  const NOBODY = { clusters: { matchLabels: { ring: "none" } } };
  const ONCE = { ...STORES, strategy: { retries: 0 } };
  const [SOAKS, PAUSED] = [staged({ soak: "72h" }), cluster("b", { paused: true }, { ring: "canary" })];

  it.each([
    ["a soak is removed", [SOAKS], [up()], "Removes the soak of 72h from stage canary.", "2 clusters (b and c)"],
    ["a soak is shortened", [SOAKS], [staged({ soak: "3h" })], "from 72h to 3h.", "2 clusters (b and c)"],
    ["a soak stays long", [SOAKS], [staged({ soak: "48h" })], "Shortens the soak of stage canary", undefined],
    ["a soaking stage is removed", [SOAKS], [up({ stages: [STAGES[1]] })], "still runs to its end", undefined],
    ["an empty stage becomes optional", [staged(NOBODY)], [staged({ ...NOBODY, optional: true })], "may now pass", ALL],
    [
      "its last cluster leaves",
      [up(), PAUSED],
      [cluster("b", { paused: true }, {})],
      "Moves 1 cluster (b)",
      "1 cluster (c)",
    ],
  ])("opens as the engine has it, when %s", async (_title, before, after, words, freed) => {
    const t = await useStores(plan("k3s"), ...before);
    await t.world.runFor(30 * MINUTE);
    const printed = formatDiff({ ...(await diffAs("viewer", t.home, after)), problems: [] }).join("\n");
    expect(printed).toContain(words);
    expect(/within 24 hours(?: on (.*)\.)?/.exec(printed)?.[0]).toBe(freed && `within 24 hours on ${freed}.`);
    expect(t.touched()).not.toContain("c");
    await t.home.apply(after);
    await t.world.runFor(4 * HOUR);
    expect(t.touched().includes("c")).toBe(freed !== undefined);
  });

  it("still counts the failure of a cluster that leaves", async () => {
    const canary = { kind: "store", ring: "canary" };
    const t = await useFleet({ a: canary, b: canary, c: { kind: "store" }, d: canary }, { jobMs: 1000 });
    t.clusters.b.script(FAILS);
    await t.home.apply([plan("k3s"), staged({ maxFailures: 1 }, ONCE), cluster("d", { paused: true })]);
    await t.world.runFor(HOUR);
    const leaving = [cluster("b", {}, {}), cluster("d", { paused: true }, {})];
    const starts = async (documents) => JSON.stringify(await effects(t, documents)).includes("hours on 1 cluster (c)");
    expect([await starts(leaving), await starts([...leaving, staged({}, ONCE)])]).toEqual([true, false]);
    await t.home.apply([...leaving, staged({}, ONCE)]);
    await t.world.runFor(HOUR);
    expect(t.touched()).toEqual(["a", "b"]);
  });

  it("is named when it is weakened, and not when it is tightened", async () => {
    const http = { url: "https://shop.example.com/" };
    const strict = up({ checks: [{ name: "shop", http }], hooks: [{ name: "ticket", when: "beforeCluster", http }] });
    const loose = staged({ concurrency: "50%", maxFailures: 2, maxUnreachable: 1 }, { strategy: { health: false } });
    expect((await effects(await useStores(retail(), plan("k3s"), strict), [loose]))["Upgrade up"]).toEqual([
      "Changes the concurrency of stage canary from 1 to 50%.",
      "Raises the maxFailures of stage canary from 0 to 2.",
      "Raises the maxUnreachable of stage canary from 0 to 1.",
      "Turns off the wait for workloads to come back after each node.",
      "Removes the check shop.",
      "Removes the hook ticket.",
    ]);
    expect(await effects(await useStores(retail(), plan("k3s"), loose), [strict])).toEqual({ "Upgrade up": [] });
  });
});

describe("a rollout", () => {
  const stages = [CANARY, { name: "rest", approval: true }];
  async function approved() {
    const t = await useStores(retail(), plan("k3s"), up({ stages }));
    await t.api.approve({ upgrade: "up", stage: "rest" });
    return t;
  }
  const VOIDED = "Voids the approval of stage rest by tester, so it needs a new one.";

  it("starts for a new version or a new hash, as the Plan's effect, and voids an approval", async () => {
    const t = await approved();
    expect(await effects(t, [plan("k3s", { version: NEWER })])).toEqual({
      "Plan k3s": [
        `Starts the new rollout up-2 (k3s ${NEWER}). The last target was k3s ${NEW}.`,
        "Supersedes rollout up-1, which has not ended.",
        VOIDED,
      ],
    });
    expect((await effects(t, [plan("k3s", { serviceAccountName: "other" })]))["Plan k3s"]).toContain(
      "Plan k3s gets a new hash, so its nodes run it again at the same version.",
    );
  });

  it("goes on after an edit that keeps the hash, which voids an approval too", async () => {
    const t = await approved();
    expect(await effects(t, [plan("k3s", { concurrency: 2 })])).toEqual({
      "Plan k3s": [expect.stringContaining("Rollout up-1 keeps its target"), VOIDED],
    });
    expect(await effects(t, [up({ stages, poll: "1h" })])).toEqual({ "Upgrade up": [] });
  });

  it("goes past a stage whose approval is removed", async () => {
    const t = await useStores(plan("k3s"), up({ stages }));
    await t.untilReason("ApprovalNeeded");
    expect(await effects(t, [up()])).toEqual({
      "Upgrade up": [
        "Stage rest no longer needs an approval.",
        "Raises the concurrency of stage rest from 1 to 5.",
        "Lets Upgrade up start nodes within 24 hours on 2 clusters (b and c).",
      ],
    });
  });

  it("that clusters start by bringing another distribution is named", async () => {
    const t = await useStores(retail(), recipeUpgrade({ version: "v1.34.1" }, { clusters: CANARY.clusters }));
    await t.world.addCluster({ name: "d", nodes: [server("s1", { version: "v1.33.5+rke2r1" })] }, {});
    await t.world.runFor(MINUTE);
    const { together } = await effects(t, [cluster("a", {}, {}), cluster("d", {}, { ring: "canary" })]);
    expect(together[0]).toMatch(/^Starts the new rollout up-2 \(rke2/);
  });

  it("that has failed is resumed by an edit", async () => {
    const t = await useFleet();
    t.clusters.edge.script(FAILS);
    await t.home.apply([plan("k3s"), upgrade("up", ["k3s"], { strategy: { retries: 0 } })]);
    expect(await t.ended()).toMatchObject({ phase: "Failed" });
    expect((await effects(t, [plan("k3s", { concurrency: 2 })]))["Plan k3s"][0]).toMatch(
      /^Resumes the failed rollout up-1/,
    );
  });

  it("waits for its schedule, in the engine's words", async () => {
    const found = await effects(await useStores(), [
      plan("k3s", { version: NEWER }),
      up({ schedule: { cron: "0 2 * * sat" } }),
    ]);
    expect(found["Upgrade up"]).toEqual([
      expect.stringContaining("Rollout up-1 starts no further node"),
      expect.stringContaining("starts at its next scheduled time, Sat 2027-01-09 02:00 UTC"),
    ]);
  });

  it("goes by a channel's stored answer, and says when there is none", async () => {
    const t = await useStores(retail(), plan("k3s", { channel: CHANNEL }), up());
    t.release(NEWER);
    await t.world.runFor(20 * MINUTE);
    const reads = t.channelReads.length;
    expect((await effects(t, [recipeUpgrade({ channel: CHANNEL }, {}, "other")]))["Upgrade other"]).toEqual([
      `Starts the new rollout other-1 (k3s ${NEWER}).`,
      expect.stringMatching(
        /^This goes by what the channel https:\S+stable answered at Mon 2027-01-04 12:\S+ UTC: v1.34.2/,
      ),
      `Adds ${ALL} to stage all of Upgrade other.`,
    ]);
    expect((await effects(t, [plan("k3s", { channel: `${CHANNEL}-2` })]))["Plan k3s"]).toEqual([
      expect.stringContaining("starts no further node"),
      expect.stringContaining(`The answer of the channel ${CHANNEL}-2 is unknown`),
    ]);
    expect(t.channelReads).toHaveLength(reads);
  });
});

it("shows the change together with why apply would refuse it", async () => {
  const { home } = await useStores();
  const { items, problems } = await diffAs("viewer", home, [retail(), upgrade("next", ["k3z"])], PRUNE);
  expect(items.map(({ name, action }) => `${action} ${name}`)).toEqual(["create next", "delete up", "delete k3s"]);
  expect(items[1].effects[0]).toMatch(/^Aborts rollout up-1/);
  expect(problems.map(({ message }) => message)).toEqual([
    expect.stringContaining("names the Plan k3z"),
    expect.stringContaining("its rollout up-1 is in progress"),
  ]);
});

it("pages a reply that would be past Lambda's limit", async () => {
  const { home } = await useFleet({});
  const names = Array.from({ length: 40 }, (_, index) => `c${index}`);
  const documents = names.map((name) => ({
    ...cluster(name),
    metadata: { name, annotations: { note: "x".repeat(200_000) } },
  }));
  const found = [];
  let after: string | undefined;
  do {
    const page = await diffAs("viewer", home, documents, { after });
    expect(JSON.stringify(JSON.stringify(page)).length).toBeLessThan(6_000_000);
    found.push(...page.items.map(({ name }) => name));
    after = page.next;
  } while (after !== undefined);
  expect(found).toEqual(names.toSorted());
});
