import { describe, expect, it } from "vitest";
import { prune, setRetention } from "../../../functions/sweep/prune.ts";
import { createHandlerContext } from "../../../runtime/embedded/pipeline.ts";
import { NOTIFY_EVENTS } from "../../../shared/model/notification.ts";
import { DAY, HOUR, MINUTE } from "../../../shared/time/clock.ts";
import { cluster, OS_IMAGE, plan, secret, upgrade } from "../../support/documents.ts";
import { useFleet } from "../../support/sandbox-fleet.ts";

const os = (version = "1") => plan("os", { version, ...OS_IMAGE });
const HOOK = { webhook: "https://hooks.example.com/in" };
const up = (spec = {}) => upgrade("up", ["os"], { notify: [HOOK], strategy: { retries: 0 }, ...spec });
const told = ({ posts }) => posts.map(({ type, data }) => `${type} ${data.cluster ?? data.rollout ?? data.upgrade}`);
const APPROVAL = [{ name: "all", approval: true }];

describe("what is notified", () => {
  it("is nothing by default, for a rollout that goes well", async () => {
    const t = await useFleet();
    await t.home.apply([os(), up()]);
    expect(await t.statusAfter(HOUR)).toMatchObject({ phase: "Succeeded" });
    expect(told(t)).toEqual([]);
  });

  it("is each change of a rollout once, for a receiver that lists them all", async () => {
    const t = await useFleet();
    const { home, statusAfter, add } = t;
    const spec = { stages: APPROVAL, notify: [{ ...HOOK, events: NOTIFY_EVENTS }] };
    for (const change of [
      () => home.apply([os(), up(spec)]),
      () => home.restart(),
      () => home.apply([os("2")]),
      () => home.api.abort({ upgrade: "up" }),
      () => home.api.retry({ upgrade: "up" }),
      () => home.api.approve({ upgrade: "up", stage: "all" }),
      () => add("late"),
    ]) {
      await change();
      await statusAfter(40 * MINUTE);
    }
    expect(told(t).sort()).toEqual([
      ...["Aborted up-2", "ApprovalNeeded up-1", "ApprovalNeeded up-2", "ClusterStarted edge", "ClusterStarted late"],
      ...["ClusterSucceeded edge", "ClusterSucceeded late", "Started up-1", "Started up-2"],
      ...["Succeeded up-2", "Superseded up-1"],
    ]);
  });

  it("is Failed for each cluster, even within maxFailures, and for the rollout past it", async () => {
    const t = await useFleet({ a: {}, b: {}, c: {} });
    for (const name of ["a", "c"]) t.clusters[name].script({ exitCode: 1 });
    await t.home.apply([os(), up({ stages: [{ name: "all", maxFailures: 1 }] })]);
    await t.statusAfter(HOUR);
    expect(told(t)).toEqual(["Failed a", "Failed c", "Failed up-1"]);
  });

  it("holds up nothing while its receiver is down, and is not lost in a restart", async () => {
    const { home, statusAfter, posts } = await useFleet();
    await home.apply([os(), up({ notify: [{ webhook: "https://down.example.com", events: ["Started"] }] })]);
    expect(await statusAfter(MINUTE)).toMatchObject({ phase: "Succeeded" });
    const before = posts.length;
    await home.restart();
    await statusAfter(10 * MINUTE);
    expect(posts.length).toBeGreaterThan(before);
    expect(new Set(posts.map(({ data }) => data.id)).size).toBe(1);
  });
});

describe("Stalled", () => {
  it("is sent once after 30 minutes Blocked, and again only for a new stall", async () => {
    const t = await useFleet();
    const { home, statusAfter, clusters, posts } = t;
    for (const [stalls, version] of ["1", "2"].entries()) {
      clusters.edge.takeApiAway({ forMs: 2 * HOUR });
      await home.apply([os(version), up()]);
      await statusAfter(29 * MINUTE);
      expect(posts).toHaveLength(stalls);
      await statusAfter(3 * MINUTE);
      expect(posts.at(-1)).toMatchObject({ type: "Stalled", data: { cluster: "edge", reason: "Unreachable" } });
      expect(await statusAfter(2 * HOUR)).toMatchObject({ phase: "Succeeded" });
    }
    expect(posts).toHaveLength(2);
  });

  it("is sent for a check that goes on failing before a node", async () => {
    const t = await useFleet();
    await t.home.apply([os(), up({ checks: [{ name: "shop", http: { url: "https://down.example.com" } }] })]);
    await t.statusAfter(HOUR);
    expect(t.posts).toMatchObject([{ type: "Stalled", data: { reason: "CheckFailed" } }]);
  });

  it.each([
    ["a freeze", [up({ freezes: [{ from: "2027-01-01", to: "2027-02-01" }] })]],
    ["a schedule", [up({ schedule: { at: "2027-02-01T00:00:00Z" } })]],
    ["a paused cluster", [cluster("edge", { paused: true }), up()]],
  ])("is not sent for %s", async (_what, documents) => {
    const t = await useFleet();
    await t.home.apply([os(), ...documents]);
    await t.statusAfter(HOUR);
    expect([told(t), t.starts("edge")]).toEqual([[], []]);
  });
});

describe("CredentialExpiring", () => {
  function renew({ home, world }, days) {
    const claims = Buffer.from(JSON.stringify({ exp: (world.timeline.now() + days * DAY) / 1000 }));
    const credential = { ...world.fleet.credentialOf("edge"), token: `head.${claims.toString("base64url")}.hunter2` };
    return home.api.importCluster({ name: "edge", credential });
  }

  it("is sent once from 30 days before, and again for the next credential, without the credential", async () => {
    const t = await useFleet();
    await renew(t, 30.25);
    await t.home.apply([os(), up()]);
    await t.statusAfter(5 * HOUR);
    expect(told(t)).toEqual([]);
    await t.statusAfter(DAY + 2 * HOUR);
    expect(told(t)).toEqual(["CredentialExpiring edge"]);
    await renew(t, 10);
    await t.statusAfter(MINUTE);
    expect(told(t)).toHaveLength(2);
    expect(JSON.stringify([t.posts, await t.events()])).not.toContain("hunter2");
  });

  it("reaches an Upgrade that is applied later, if that selects the cluster", async () => {
    const t = await useFleet();
    await renew(t, 10);
    await t.world.runFor(MINUTE);
    const other = upgrade("other", ["os"], { clusters: { matchLabels: { no: "match" } }, notify: [HOOK] });
    await t.home.apply([os(), up(), other]);
    await t.statusAfter(MINUTE);
    expect(t.posts).toMatchObject([{ type: "CredentialExpiring", data: { upgrade: "up" } }]);
  });
});

describe("the audit trail", () => {
  it("has who gave each command, when and why, in order, and nothing for a command that changes nothing", async () => {
    const { home, world, events } = await useFleet();
    const order = { upgrade: "up", reason: "because" };
    const documents = [os(), up({ stages: APPROVAL })];
    for (const give of [
      ...[1, 2].map(() => () => home.apply(documents)),
      ...[1, 2].map(() => () => home.api.pause(order)),
      () => home.api.approve({ ...order, stage: "all" }),
      () => home.api.skip({ ...order, cluster: "edge" }),
      () => home.api.abort(order),
      () => home.api.retry(order),
      () => home.api.resume(order),
      () => home.api.delete({ kind: "upgrades", name: "up", reason: "because" }),
    ]) {
      await world.runFor(MINUTE);
      await give();
    }
    const commands = (await events()).filter(({ by }) => by === "tester");
    expect(commands.map(({ at, type, note = "" }) => `${at.slice(14, 16)} ${type} ${note}`.trim())).toEqual([
      ...["00 Imported", "01 Applied", "01 Applied", "03 Paused because", "05 Approved because", "06 Skipped because"],
      ...["07 Aborted because", "08 Retried because", "09 Resumed because", "10 Deleted because"],
    ]);
  });

  it("shows under an Upgrade who changed its Plan, and what followed", async () => {
    const { home, statusAfter } = await useFleet();
    await home.apply([os(), up()]);
    await statusAfter(MINUTE);
    await home.apply([os("2")]);
    await statusAfter(MINUTE);
    const { items } = await home.api.listEvents({ name: "up" });
    const round = [
      "Applied",
      "Started",
      "ClusterStarted",
      "NodeStarted",
      "NodeSucceeded",
      "ClusterSucceeded",
      "Succeeded",
    ];
    expect(items.map(({ type }) => type).sort()).toEqual([...round, ...round].sort());
    expect(items.filter(({ by }) => by).at(-1)).toMatchObject({
      by: "tester",
      message: expect.stringContaining("Plans"),
    });
  });

  it("has a cluster's pause, and no value of a Secret", async () => {
    const { home, events } = await useFleet();
    await home.apply([cluster("edge", { paused: true }), secret("key", { key: "hunter2" })]);
    await home.apply([cluster("edge", { paused: false })]);
    expect((await events("Applied")).map(({ message }) => message)).toEqual([
      "Cluster edge was changed: spec.paused. It is paused.",
      "Secret system-upgrade/key was created.",
      "Cluster edge was changed: spec.paused. It is no longer paused.",
    ]);
  });
});

describe("pruning", () => {
  async function keepingAnHour(fleet = undefined) {
    const t = await useFleet(fleet);
    await setRetention(createHandlerContext(t.home.home, t.home.outside), HOUR);
    return t;
  }

  it("keeps 90 days unless it is told otherwise", async () => {
    const { world, home, events } = await useFleet();
    for (const [ms, kept] of [
      [90 * DAY - HOUR, 1],
      [2 * HOUR, 0],
    ]) {
      world.timeline.advanceTo(world.timeline.now() + ms);
      await prune(createHandlerContext(home.home, home.outside));
      expect(await events()).toHaveLength(kept);
    }
  });

  it("takes old events and rollouts, and leaves the newest rollout, which still takes late clusters", async () => {
    const { home, statusAfter, rollouts, events, add, starts } = await keepingAnHour();
    await home.apply([os(), up()]);
    await statusAfter(40 * MINUTE);
    await home.apply([os("2")]);
    await statusAfter(10 * MINUTE);
    expect(await rollouts()).toHaveLength(2);
    await statusAfter(20 * MINUTE);
    expect(await events("Started")).toMatchObject([{ rollout: "up-2" }]);
    await statusAfter(2 * HOUR);
    expect([await rollouts(), await events()]).toEqual([["up-2 2 Succeeded"], []]);
    await add("late");
    expect(await statusAfter(MINUTE)).toMatchObject({ phase: "Succeeded", counts: { Succeeded: 2 } });
    expect(starts("edge")).toHaveLength(2);
  });

  it("takes a deleted Upgrade's rollout, unless it explains a cordon, and leaves nothing due", async () => {
    const { home, world, rollouts, clusters } = await keepingAnHour({ a: { team: "a" }, b: { team: "b" } });
    clusters.a.script({ exitCode: 1 });
    const of = (team) => upgrade(team, ["os"], { clusters: { matchLabels: { team } }, strategy: { retries: 0 } });
    await home.apply([os(), of("a"), of("b")]);
    await world.runFor(MINUTE);
    for (const name of ["a", "b"]) await home.api.delete({ kind: "upgrades", name });
    await world.runFor(2 * HOUR);
    expect(await rollouts()).toEqual(["a-1 1 Failed"]);
    const nodes = (await home.api.listNodes({})).items.map(({ cluster, phase }) => `${cluster} ${phase}`);
    expect(nodes).toEqual(["a Failed", "b undefined"]);
    const { entries } = await home.home.store.due(world.timeline.now() + 365 * DAY, 100);
    expect(entries.map(({ key }) => key.partition)).toEqual(["clusters", "clusters"]);
  });
});
