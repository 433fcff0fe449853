import { describe, expect, it } from "vitest";
import { cordonIsOurs, failureMarksOf } from "../../../shared/model/marks.ts";
import { MINUTE } from "../../../shared/time/clock.ts";
import { NEW, NO_RETRIES, OLD, OS_PATCH, plan, upgrade, WORKERS } from "../../support/documents.ts";
import { halfByDay } from "../../support/nightly.ts";
import { workers } from "../../support/nodes.ts";
import { manageCluster, type TestCluster, UPGRADE, useCluster } from "../../support/sandbox-cluster.ts";
import { peakCordoned } from "../../support/sandbox-history.ts";
import { ALL_STEPS, PRE_PULL, stallAt, TOUCHED, UNTOUCHED } from "./stall-node.ts";

const POINTS = [...UNTOUCHED, ...TOUCHED];

function marksOn(t: TestCluster, node: string): string[] {
  return Object.keys(t.edge.node(node).annotations).filter((key) => /^(failed\.)?fleetroll\//.test(key));
}

describe("somebody else's cordon", () => {
  it.each<[string, (t: TestCluster) => unknown]>([
    ["Succeeded", () => {}],
    ["JobFailed", ({ edge }) => edge.script({ exitCode: 1 })],
    ["VersionMismatch", ({ edge }) => edge.script({ keepVersion: true })],
    ["ImagePull", ({ edge }) => edge.script({ imagePull: true })],
    ["UnmanagedPod", ({ edge }) => edge.addPod({ name: "web", node: "w1", controller: "none" })],
    ["DrainTimeout", ({ edge }) => edge.addPod({ name: "web", node: "w1", stuck: true })],
  ])("outlasts the result %s", async (result, stage) => {
    const t = await useCluster(workers(1));
    t.edge.cordon("w1");
    stage(t);
    await t.applyPlan({ drain: { timeout: "1m" } }, NO_RETRIES);
    const { phase, reason, message = "" } = (await t.after(20 * MINUTE)).cluster;
    expect(reason ?? phase).toBe(result);
    expect(message.includes("cordon that somebody else set")).toBe(phase === "Failed");
    expect(t.actions("cordon", "uncordon")).toEqual([]);
    expect(t.cordoned()).toEqual(["w1"]);
  });

  it.each(POINTS)("stays when it is set, in place of any of ours, at the %s", async (point) => {
    const t = await useCluster(workers(2));
    const stall = await stallAt(t, point);
    t.edge.uncordon("w1");
    t.edge.cordon("w1");
    stall.release();
    expect((await t.after()).cluster).toMatchObject({ phase: "Succeeded" });
    expect(t.cordoned()).toEqual(["w1"]);
    expect(marksOn(t, "w1")).toEqual([]);
  });

  it.each(UNTOUCHED)("stays when the node is released at the %s", async (point) => {
    const t = await useCluster(workers(2));
    t.edge.cordon("w1");
    await stallAt(t, point);
    await t.home.api.abort(UPGRADE);
    await t.after();
    expect(t.cordoned()).toEqual(["w1"]);
    expect(marksOn(t, "w1")).toEqual([]);
  });

  it.each(POINTS)("is not put back when its owner lifts it at the %s", async (point) => {
    const t = await useCluster(workers(2));
    t.edge.cordon("w1");
    const stall = await stallAt(t, point);
    t.edge.uncordon("w1");
    await t.after(MINUTE);
    stall.release();
    expect((await t.after()).cluster).toMatchObject({ phase: "Succeeded" });
    expect(t.cordoned()).toEqual([]);
  });
});

describe("a cordon that somebody lifts", () => {
  it.each(["drain", "starting"] as const)(
    "at the %s is set again, and no pod is there for the upgrade",
    async (point) => {
      const t = await useCluster(workers(1));
      const stall = await stallAt(t, point);
      t.edge.uncordon("w1");
      t.edge.addPod({ name: "late", node: "w1" });
      await t.after(MINUTE);
      stall.release();
      expect((await t.after()).cluster).toMatchObject({ phase: "Succeeded" });
      expect(t.actions("cordon", "eviction", "podStarted").slice(-3)).toEqual([
        "cordon w1",
        "eviction w1 late",
        "podStarted w1 upgrade",
      ]);
      expect(t.cordoned()).toEqual([]);
    },
  );

  it.each(TOUCHED)("at the %s is left lifted, and a failure then says so", async (point) => {
    const t = await useCluster(workers(2));
    await stallAt(t, point);
    t.edge.uncordon("w1");
    const { cluster } = await t.after(30 * MINUTE);
    expect(cluster.phase).toBe("Failed");
    expect(cluster.message).toContain("The node is not cordoned.");
    expect(t.cordoned()).toEqual([]);
  });
});

interface Stop {
  name: string;
  planSpec?: object;
  upgradeSpec?: object;
  stop(t: TestCluster): Promise<unknown>;
  /** The cluster's reason, where the Upgrade is still there to give one. */
  reason?: string;
  goOn?(t: TestCluster): Promise<unknown>;
}

const wait = async (): Promise<void> => {};
const reopening = (t: TestCluster): Promise<void> => t.world.runFor(8 * MINUTE);
const pauseCluster = (paused: boolean) => (t: TestCluster) =>
  t.home.apply([{ apiVersion: "fleetroll/v1", kind: "Cluster", metadata: { name: "edge" }, spec: { paused } }]);

/** Each calendar closes at 12:03, two minutes after w1 is found stalled, and opens again at 12:15. */
const STOPS: Stop[] = [
  {
    name: "pause",
    reason: "Paused",
    stop: ({ home }) => home.api.pause(UPGRADE),
    goOn: ({ home }) => home.api.resume(UPGRADE),
  },
  {
    name: "pause --all",
    reason: "Paused",
    stop: ({ home }) => home.api.pauseAll({}),
    goOn: ({ home }) => home.api.resumeAll({}),
  },
  { name: "pausing the Cluster", reason: "Paused", stop: pauseCluster(true), goOn: pauseCluster(false) },
  {
    name: "abort",
    reason: "Aborted",
    stop: ({ home }) => home.api.abort(UPGRADE),
    goOn: ({ home }) => home.api.retry(UPGRADE),
  },
  {
    name: "deleting the Plan",
    reason: "PlanMissing",
    stop: ({ home }) => home.api.delete({ kind: "plans", name: "k3s" }),
    goOn: (t) => t.applyPlan(ALL_STEPS, PRE_PULL),
  },
  {
    name: "deleting the Upgrade",
    stop: ({ home }) => home.api.delete({ kind: "upgrades", name: "up" }),
    goOn: (t) => t.applyPlan(ALL_STEPS, PRE_PULL),
  },
  { name: "deleting the Cluster", stop: ({ home }) => home.api.delete({ kind: "clusters", name: "edge" }) },
  {
    name: "the end of the Plan's window",
    reason: "OutsideWindow",
    planSpec: { window: { days: ["mon"], startTime: "12:15", endTime: "12:03" } },
    stop: wait,
    goOn: reopening,
  },
  {
    name: "the end of the Upgrade's window",
    reason: "OutsideWindow",
    upgradeSpec: {
      windows: [
        { start: "12:00", duration: "3m" },
        { start: "12:15", duration: "1h" },
      ],
    },
    stop: wait,
    goOn: reopening,
  },
  {
    name: "a freeze",
    reason: "Frozen",
    upgradeSpec: { freezes: [{ name: "sales", from: "2027-01-04T12:03:00Z", to: "2027-01-04T12:15:00Z" }] },
    stop: wait,
    goOn: reopening,
  },
];

describe.each(STOPS.map((stop, row) => ({ ...stop, row })))(
  "$name",
  ({ planSpec, upgradeSpec, stop, reason, goOn, row }) => {
    async function goesOnAfterwards(t: TestCluster): Promise<void> {
      if (reason) expect((await t.after(0)).cluster).toMatchObject({ reason });
      if (!goOn) return;
      await goOn(t);
      expect((await t.after(10 * MINUTE)).cluster).toMatchObject({ phase: "Succeeded" });
      expect(t.actions("podStarted")).toEqual(["podStarted w1 upgrade", "podStarted w2 upgrade"]);
      expect(t.cordoned()).toEqual([]);
    }

    it.each(halfByDay(UNTOUCHED, row))("releases a node at the %s", async (point) => {
      const t = await useCluster(workers(2));
      const stall = await stallAt(t, point, planSpec, upgradeSpec);
      await stop(t);
      await t.world.runFor(3 * MINUTE);
      expect([t.cordoned(), marksOn(t, "w1"), t.liveJobs(), t.edge.lease()]).toEqual([[], [], [], null]);
      stall.release();
      await t.world.runFor(3 * MINUTE);
      expect(t.actions("podStarted")).toEqual([]);
      await goesOnAfterwards(t);
    });

    it.each(halfByDay(TOUCHED, row))("finishes a node from the %s, and starts no other", async (point) => {
      const t = await useCluster(workers(2));
      const stall = await stallAt(t, point, planSpec, upgradeSpec);
      await stop(t);
      await t.world.runFor(3 * MINUTE);
      expect(t.cordoned()).toEqual(["w1"]);
      stall.release();
      await t.world.runFor(3 * MINUTE);
      expect(t.actions()).toEqual(["cordon w1", "jobCreated w1 upgrade", "uncordon w1"]);
      expect(t.edge.nodes().map(({ kubeletVersion }) => kubeletVersion)).toEqual([NEW, NEW, OLD]);
      expect([marksOn(t, "w1"), t.edge.lease()]).toEqual([[], null]);
      await goesOnAfterwards(t);
    });

    it("leaves a failing node cordoned, with the reason on it", async () => {
      const t = await useCluster(workers(2));
      t.edge.script({ exitCode: 1, runMs: MINUTE });
      await t.applyPlan(planSpec, upgradeSpec);
      await t.after(1.1 * MINUTE);
      await stop(t);
      await t.world.runFor(12 * MINUTE);
      expect(t.actions()).toEqual(["cordon w1", "jobCreated w1 upgrade"]);
      expect(failureMarksOf(t.edge.node("w1"))[0]).toMatchObject({ reason: "JobFailed", touched: true });
      expect([t.liveJobs(), t.edge.lease()]).toEqual([[], null]);
    });
  },
);

describe("the cordon of a failed node", () => {
  async function failed(): Promise<TestCluster> {
    const t = await useCluster(workers(2));
    t.edge.script({ node: "w1", exitCode: 1, times: 1 });
    await t.applyPlan({ drain: {} }, NO_RETRIES);
    expect((await t.after()).cluster).toMatchObject({ reason: "JobFailed" });
    return t;
  }

  function patchToo(t: TestCluster, spec: object = {}): Promise<unknown> {
    return t.home.apply([plan("patch", { ...OS_PATCH, ...spec }), upgrade("os", ["patch"])]);
  }

  it("is lifted by a retry that succeeds, and not before", async () => {
    const t = await failed();
    await t.home.api.retry(UPGRADE);
    expect((await t.after()).cluster).toMatchObject({ phase: "Succeeded" });
    expect(t.actions().slice(0, 4)).toEqual([
      "cordon w1",
      "jobCreated w1 upgrade",
      "jobCreated w1 upgrade",
      "uncordon w1",
    ]);
    expect(marksOn(t, "w1")).toEqual([]);
  });

  it.each([
    ["stays", false],
    ["is not put back, once a person has lifted it,", true],
  ])("%s when its retry is released", async (_what, lifted) => {
    const t = await failed();
    if (lifted) t.edge.uncordon("w1");
    t.edge.addPod({ name: "slow", node: "w1", stuck: true });
    await t.home.api.retry(UPGRADE);
    expect((await t.after()).nodes.w1).toMatchObject({ phase: "Draining" });
    await t.home.api.pause(UPGRADE);
    await t.after();
    expect(t.cordoned()).toEqual(lifted ? [] : ["w1"]);
  });

  it("stays until both are fixed, when two Plans have failed on the node", async () => {
    const t = await failed();
    t.edge.script({ node: "w1", plan: "patch", exitCode: 1, times: 1 });
    await t.home.apply([plan("patch", OS_PATCH), upgrade("os", ["patch"], NO_RETRIES)]);
    await t.after();
    expect(failureMarksOf(t.edge.node("w1"))).toHaveLength(2);

    await t.home.api.retry({ upgrade: "os" });
    await t.after();
    expect([(await t.home.status("os")).phase, t.cordoned()]).toEqual(["Succeeded", ["w1"]]);
    await t.home.api.retry(UPGRADE);
    await t.after();
    expect([t.cordoned(), failureMarksOf(t.edge.node("w1"))]).toEqual([[], []]);
  });

  it("stays, and the status says so, when the node is skipped", async () => {
    const t = await failed();
    await t.home.api.skip({ ...UPGRADE, cluster: "edge", node: "w1" });
    const { cluster, nodes } = await t.after();
    expect(nodes).toMatchObject({ w1: { phase: "Skipped" }, w2: { phase: "Succeeded" } });
    expect(cordonIsOurs(t.edge.node("w1"))).toBe(true);
    expect(JSON.stringify(cluster)).toContain("cordoned");
  });

  it.each([
    ["stays", false],
    ["is not put back, once a person has lifted it,", true],
  ])("%s when another Plan succeeds on the node", async (_what, lifted) => {
    const t = await failed();
    if (lifted) t.edge.uncordon("w1");
    await patchToo(t);
    await t.after();
    expect(await t.home.status("os")).toMatchObject({ phase: "Succeeded" });
    expect(t.cordoned()).toEqual(lifted ? [] : ["w1"]);
  });

  it("stays when another Plan's drain fails there, and that Plan is then fixed", async () => {
    const t = await failed();
    t.edge.addPod({ name: "web", node: "w1", controller: "none" });
    await patchToo(t, { drain: {} });
    await t.after(10 * MINUTE);
    expect(await t.home.status("os")).toMatchObject({ phase: "Failed" });
    await patchToo(t, { drain: { force: true } });
    await t.after();
    expect(await t.home.status("os")).toMatchObject({ phase: "Succeeded" });
    expect(t.cordoned()).toEqual(["w1"]);
  });
});

it("cordons nothing for a Plan with neither cordon nor drain, even when it fails", async () => {
  const t = await useCluster(workers(2));
  t.edge.script({ node: "w2", exitCode: 1 });
  await t.applyPlan({ cordon: false }, NO_RETRIES);
  expect((await t.after()).cluster.message).toContain("The node is not cordoned.");
  expect(t.actions()).toEqual(["jobCreated w1 upgrade", "jobCreated w2 upgrade"]);
});

describe("a node in progress", () => {
  it.each(POINTS)("that is skipped at the %s is left without our cordon", async (point) => {
    const t = await useCluster(workers(2));
    const stall = await stallAt(t, point);
    const begun = TOUCHED.some((each) => each === point);
    await t.home.api.skip({ ...UPGRADE, cluster: "edge", node: "w1" });
    await t.after(MINUTE);
    expect(t.cordoned()).toEqual(begun ? ["w1"] : []);
    stall.release();
    expect(await t.after()).toMatchObject({
      cluster: {
        phase: "Succeeded",
      },
      nodes: { w1: { phase: begun ? "Succeeded" : "Skipped" } },
    });
    expect([t.cordoned(), marksOn(t, "w1")]).toEqual([[], []]);
  });

  it.each(POINTS)("gets a newer target that comes at the %s, alone in its slot", async (point) => {
    const t = await useCluster(workers(2));
    const stall = await stallAt(t, point);
    await t.applyPlan({ ...ALL_STEPS, nodeSelector: WORKERS, version: "v1.34.2+k3s1" }, PRE_PULL);
    await t.after(MINUTE);
    stall.release();
    t.edge.script({});
    expect((await t.after()).cluster).toMatchObject({ phase: "Succeeded" });
    expect(t.edge.node("w1").kubeletVersion).toBe("v1.34.2+k3s1");
    expect([t.cordoned(), peakCordoned(t.edge)]).toEqual([[], 1]);
  });

  it.each(POINTS)("is taken over at the %s by an empty home, which lifts the cordon", async (point) => {
    const t = await useCluster(workers(2));
    const stall = await stallAt(t, point);
    await t.home.stop();
    const other = manageCluster(t.world, await t.world.addHome(), t.edge);
    await other.home.api.importCluster({ name: "edge", credential: t.world.fleet.credentialOf("edge") });
    await other.applyPlan(ALL_STEPS, PRE_PULL);
    await other.after();
    stall.release();
    expect((await other.after()).cluster).toMatchObject({ phase: "Succeeded" });
    expect(t.actions("podStarted")).toEqual(["podStarted w1 upgrade", "podStarted w2 upgrade"]);
    expect([t.cordoned(), peakCordoned(t.edge)]).toEqual([[], 1]);
  });

  it.each(POINTS)("that is replaced at the %s leaves its namesake's cordon alone", async (point) => {
    const t = await useCluster(workers(2));
    const stall = await stallAt(t, point);
    t.edge.removeNode("w1");
    t.edge.addNode({ name: "w1", version: NEW, cordoned: true });
    await t.after();
    stall.release();
    await t.home.api.retry(UPGRADE);
    expect((await t.after()).cluster).toMatchObject({ phase: "Succeeded" });
    expect([t.cordoned(), t.liveJobs()]).toEqual([["w1"], []]);
  });

  it.each([
    ["released", "drain"],
    ["finished", "upgrade"],
  ] as const)("says why it stays cordoned, when it is %s and may not be patched", async (_end, point) => {
    const t = await useCluster(workers(2));
    const stall = await stallAt(t, point);
    const denial = t.edge.forbid("patchNode");
    await t.home.api.pause(UPGRADE);
    stall.release();
    expect((await t.after()).nodes.w1).toMatchObject({
      reason: "Forbidden",
      message: expect.stringContaining("node w1"),
    });
    denial.release();
    await t.after();
    expect(t.cordoned()).toEqual([]);
  });

  it("is released once the API answers, if it was paused during an outage", async () => {
    const t = await useCluster(workers(2));
    const stall = await stallAt(t, "drain");
    t.edge.takeApiAway({ forMs: 3 * MINUTE });
    await t.home.api.pause(UPGRADE);
    stall.release();
    await t.after(10 * MINUTE);
    expect(t.actions()).toEqual(["cordon w1", "eviction w1 slow", "uncordon w1"]);
  });
});
