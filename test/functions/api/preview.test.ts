import { describe, expect, it, vi } from "vitest";
import { previewAllPages } from "../../../cli/commands/plan.ts";
import { blockerCount, nodesToChange } from "../../../cli/output/preview.ts";
import { previewSchema } from "../../../shared/model/api/views.ts";
import { resourceSchema } from "../../../shared/model/resource.ts";
import { HOUR, MINUTE } from "../../../shared/time/clock.ts";
import { CHANNEL, cluster, NEW, plan, secret, upgrade, WORKERS } from "../../support/documents.ts";
import { useFleet } from "../../support/sandbox-fleet.ts";

vi.mock("../../../cli/output/print.ts");

const RINGS = { a: { ring: "canary" }, b: {} };
const STAGES = [
  { name: "canary", clusters: { matchLabels: { ring: "canary" } } },
  { name: "rest", approval: true },
];
const up = (spec = {}) => upgrade("up", ["k3s"], spec);
const reasons = (list) => list.map(({ reason }) => reason);
const containing = (text) => expect.stringContaining(text);

async function previewOf({ home }, documents) {
  const [preview] = await previewAllPages(home.api, { resources: documents.map((each) => resourceSchema.parse(each)) });
  return previewSchema.parse(preview);
}

describe("the preview of a fleet", () => {
  it("finds a pod that two disruption budgets cover, though both would let it go", async () => {
    const t = await useFleet();
    const { edge } = t.clusters;
    edge.addPod({ name: "db-0", node: "s1", labels: { app: "db" } });
    const budget = (name) => edge.addBudget({ name, matchLabels: { app: "db" }, minAvailable: 0 });
    const blockers = async () => (await previewOf(t, [plan("k3s", { drain: {} }), up()])).clusters[0].blockers;
    budget("one");
    expect(await blockers()).toEqual([]);
    budget("two");
    expect(await blockers()).toMatchObject([{ reason: "DisruptionBudget", message: containing("default/db-0") }]);
  });

  it("names each cluster's stage, window, checks and approval", async () => {
    const t = await useFleet(RINGS);
    const checks = [{ name: "shop", http: { url: "https://$(CLUSTER).example.com" } }];
    const windows = [{ start: "11:00", duration: "2h" }];
    const { clusters, blockers } = await previewOf(t, [
      ...[cluster("b", { timeZone: "Asia/Tokyo" }), plan("k3s")],
      up({ stages: STAGES, checks, windows }),
    ]);
    const [a, b] = clusters;
    expect([blockers, a.blockers, b.blockers, a.waits]).toEqual([[], [], [], []]);
    expect(a).toMatchObject({ stage: "canary", nodes: [{ steps: ["cordon", "upgrade", "verify", "uncordon"] }] });
    expect(a.notes).toEqual(expect.arrayContaining([containing("until Mon 2027-01-04 13:00 UTC"), containing("shop")]));
    expect(b.stage).toBe("rest");
    expect(b.waits).toMatchObject([
      { reason: "WaitingForStage", message: containing("canary") },
      { reason: "ApprovalNeeded", message: containing("fleetroll approve up rest") },
      { reason: "OutsideWindow", message: containing("Asia/Tokyo") },
    ]);
  });

  it("has a blocker for a failing check and for a silent cluster, and a warning for a cluster in no stage", async () => {
    const t = await useFleet({ down: { in: "y" }, fine: { in: "y" }, silent: { in: "y" }, stray: {} });
    t.clusters.silent.takeApiAway();
    const checks = [{ name: "shop", http: { url: "https://$(CLUSTER).example.com" } }];
    const stages = [{ name: "in", clusters: { matchLabels: { in: "y" } } }];
    const { clusters } = await previewOf(t, [plan("k3s"), up({ checks, stages })]);
    expect(clusters.map(({ blockers }) => reasons(blockers))).toEqual([["CheckFailed"], [], ["Unreachable"], []]);
    expect(clusters[3]).toMatchObject({ nodes: [], warnings: [containing("none of its stages")] });
  });

  it.each([
    [{ schedule: { cron: "0 2 * * sat" } }, ["NotScheduled"], []],
    [{ minReleaseAge: "24h" }, ["ReleaseTooNew"], []],
    [{ excludeVersions: [NEW] }, [], ["VersionExcluded"]],
    [{ schedule: { cron: "0 2 * * sat" }, excludeVersions: [NEW] }, [], ["VersionExcluded"]],
  ])("with %j waits for %j, and is blocked by %j", async (spec, waits, blockers) => {
    const t = await useFleet();
    t.release(NEW);
    const preview = await previewOf(t, [plan("k3s", { channel: CHANNEL }), up(spec)]);
    expect([reasons(preview.waits), reasons(preview.blockers)]).toEqual([waits, blockers]);
    expect(nodesToChange([preview])).toBe(blockers.length > 0 ? 0 : 1);
  });

  it("goes on from the rollout that is under way, and forgets its approval for a new target", async () => {
    const t = await useFleet(RINGS);
    const { home, statusAfter } = t;
    await home.apply([plan("k3s"), up({ stages: STAGES })]);
    await statusAfter(MINUTE);
    await home.api.pause({ upgrade: "up" });
    await home.api.approve({ upgrade: "up", stage: "rest" });
    const same = await previewOf(t, [plan("k3s"), up({ stages: STAGES })]);
    expect([reasons(same.waits), nodesToChange([same]), same.clusters[1].waits]).toEqual([["Paused"], 1, []]);
    const newer = await previewOf(t, [plan("k3s", { version: "v1.34.2+k3s1" }), up({ stages: STAGES })]);
    expect([nodesToChange([newer]), reasons(newer.clusters[1].waits)]).toEqual([
      2,
      ["WaitingForStage", "ApprovalNeeded"],
    ]);
    await home.api.abort({ upgrade: "up" });
    expect(reasons((await previewOf(t, [up({ stages: STAGES })])).blockers)).toEqual(["Aborted"]);
  });

  it("shows the new target, though the real pipeline reads the channel at the same moment", async () => {
    const t = await useFleet();
    const { home, world, release, statusAfter } = t;
    const documents = [plan("k3s", { channel: CHANNEL }), up({ poll: "1m" })];
    release(NEW);
    await home.apply(documents);
    await statusAfter(1.5 * MINUTE);
    const { transact } = home.home.store;
    const get = home.home.store.get.bind(home.home.store);
    let raced = false;
    vi.spyOn(home.home.store, "get").mockImplementation(async (key) => {
      const item = await get(key);
      if (key.partition === "channels" && !raced) {
        raced = true;
        await transact([{ type: "put", item: { ...item, revision: "rewritten" }, expect: "any" }]);
      }
      return item;
    });
    world.fleet.channels.set(CHANNEL, "v1.34.2+k3s1");
    expect((await previewOf(t, documents)).targets).toMatchObject([{ version: "v1.34.2+k3s1" }]);
  });

  it("writes nothing, sends nothing, notifies nobody and shows no Secret", async () => {
    const t = await useFleet(RINGS);
    const { home, world, clusters, posts, release } = t;
    release(NEW);
    await world.runFor(MINUTE);
    const writers = [vi.spyOn(home.home.store, "transact"), vi.spyOn(home.home.queue, "send")];
    const preview = await previewOf(t, [
      ...[cluster("b", {}, { ring: "canary" }), secret("token", { key: "hunter2" })],
      plan("k3s", { channel: CHANNEL, secrets: [{ name: "token" }], drain: {} }),
      up({ stages: STAGES, notify: [{ webhook: "https://hooks.example.com", events: ["Started"] }] }),
    ]);
    expect(preview.clusters.map(({ stage }) => stage)).toEqual(["canary", "canary"]);
    expect(JSON.stringify(preview)).not.toMatch(new RegExp(`hunter2|${btoa("hunter2")}`));
    for (const writer of writers) expect(writer).not.toHaveBeenCalled();
    await world.runFor(HOUR);
    expect([clusters.a.counts().actions, clusters.b.counts().actions, posts]).toEqual([{}, {}, []]);
  });
});

describe("past one page of clusters", () => {
  const names = Array.from({ length: 60 }, (_, index) => `store-${String(index).padStart(2, "0")}`);
  const large = () => useFleet(Object.fromEntries(names.map((name) => [name, {}])));

  it("has each cluster once", async () => {
    const t = await large();
    await t.home.api.delete({ kind: "clusters", name: "store-49" });
    const preview = await previewOf(t, [plan("k3s"), up()]);
    expect(preview.clusters.map(({ name }) => name)).toEqual(names.filter((name) => name !== "store-49"));
    expect([nodesToChange([preview]), blockerCount([preview])]).toEqual([59, 0]);
  });

  it("is blocked by a selector only if that matches no cluster on any page", async () => {
    const t = await large();
    const selecting = (name) =>
      previewOf(t, [plan("k3s"), up({ clusters: { matchLabels: { "fleetroll/name": name } } })]);
    expect(reasons((await selecting("store-99")).blockers)).toEqual(["NoClustersSelected"]);
    expect(await selecting("store-59")).toMatchObject({ blockers: [], clusters: [{ name: "store-59" }] });
  });

  it("is blocked by a Plan only if that selects no node on any page", async () => {
    const t = await large();
    const documents = [plan("k3s", { nodeSelector: WORKERS, version: "v1.33.5+k3s1" }), up()];
    expect(blockerCount([await previewOf(t, documents)])).toBe(60);
    await t.add("the-last", {}, 1);
    expect(blockerCount([await previewOf(t, documents)])).toBe(0);
  });
});
