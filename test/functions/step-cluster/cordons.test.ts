import { describe, expect, it } from "vitest";
import { cordonIsOurs, failureMarksOf } from "../../../shared/model/marks.ts";
import { MINUTE } from "../../../shared/time/clock.ts";
import { NEW, OLD, plan, upgrade, WORKERS } from "../../support/documents.ts";
import { ALL_STEPS, OS_PATCH, PRE_PULL, Scene, TOUCHED, UNTOUCHED, UPGRADE, useScene, workers } from "./node-scene.ts";

const POINTS = [...UNTOUCHED, ...TOUCHED];
const NO_RETRIES = { strategy: { retries: 0 } };

function marksOn(scene: Scene, node: string): string[] {
  return Object.keys(scene.edge.node(node).annotations).filter((key) => /^(failed\.)?fleetroll\//.test(key));
}

describe("somebody else's cordon", () => {
  it.each<[string, (scene: Scene) => unknown]>([
    ["Succeeded", () => {}],
    ["JobFailed", ({ edge }) => edge.script({ exitCode: 1 })],
    ["VersionMismatch", ({ edge }) => edge.script({ keepVersion: true })],
    ["ImagePull", ({ edge }) => edge.script({ imagePull: true })],
    ["UnmanagedPod", ({ edge }) => edge.addPod({ name: "web", node: "w1", controller: "none" })],
    ["DrainTimeout", ({ edge }) => edge.addPod({ name: "web", node: "w1", stuck: true })],
  ])("outlasts the result %s", async (result, stage) => {
    const scene = await useScene(workers(1));
    scene.edge.cordon("w1");
    stage(scene);
    await scene.apply({ drain: { timeout: "1m" } }, NO_RETRIES);
    const { phase, reason, message = "" } = await scene.after(20 * MINUTE);
    expect(reason ?? phase).toBe(result);
    expect(message.includes("cordon that somebody else set")).toBe(phase === "Failed");
    expect(scene.story("cordon", "uncordon")).toEqual([]);
    expect(scene.cordoned()).toEqual(["w1"]);
  });

  it.each(POINTS)("stays when it is set, in place of any of ours, at the %s", async (point) => {
    const scene = await useScene();
    const hold = await scene.holdAt(point);
    scene.edge.uncordon("w1");
    scene.edge.cordon("w1");
    hold.release();
    expect(await scene.after()).toMatchObject({ phase: "Succeeded" });
    expect(scene.cordoned()).toEqual(["w1"]);
    expect(marksOn(scene, "w1")).toEqual([]);
  });

  it.each(UNTOUCHED)("stays when the node is given back at the %s", async (point) => {
    const scene = await useScene();
    scene.edge.cordon("w1");
    await scene.holdAt(point);
    await scene.home.api.abort(UPGRADE);
    await scene.after();
    expect(scene.cordoned()).toEqual(["w1"]);
    expect(marksOn(scene, "w1")).toEqual([]);
  });

  it.each(POINTS)("is not put back when its owner lifts it at the %s", async (point) => {
    const scene = await useScene();
    scene.edge.cordon("w1");
    const hold = await scene.holdAt(point);
    scene.edge.uncordon("w1");
    await scene.after(MINUTE);
    hold.release();
    expect(await scene.after()).toMatchObject({ phase: "Succeeded" });
    expect(scene.cordoned()).toEqual([]);
  });
});

describe("a cordon that somebody lifts", () => {
  it.each(["drain", "starting"] as const)(
    "at the %s is set again, and no pod is there for the upgrade",
    async (point) => {
      const scene = await useScene(workers(1));
      const hold = await scene.holdAt(point);
      scene.edge.uncordon("w1");
      scene.edge.addPod({ name: "late", node: "w1" });
      await scene.after(MINUTE);
      hold.release();
      expect(await scene.after()).toMatchObject({ phase: "Succeeded" });
      expect(scene.story("cordon", "eviction", "podStarted").slice(-3)).toEqual([
        "cordon w1",
        "eviction late",
        "podStarted w1",
      ]);
      expect(scene.cordoned()).toEqual([]);
    },
  );

  it.each(TOUCHED)("at the %s is left lifted, and a failure then says so", async (point) => {
    const scene = await useScene();
    await scene.holdAt(point);
    scene.edge.uncordon("w1");
    const status = await scene.after(30 * MINUTE);
    expect(status.phase).toBe("Failed");
    expect(status.message).toContain("The node is not cordoned.");
    expect(scene.cordoned()).toEqual([]);
  });
});

interface Stop {
  name: string;
  planSpec?: object;
  upgradeSpec?: object;
  stop(scene: Scene): Promise<unknown>;
  /** The cluster's reason, where the Upgrade is still there to give one. */
  reason?: string;
  goOn?(scene: Scene): Promise<unknown>;
}

const wait = async (): Promise<void> => {};
const reopening = (scene: Scene): Promise<void> => scene.world.runFor(8 * MINUTE);
const pauseCluster = (paused: boolean) => (scene: Scene) =>
  scene.home.apply([{ apiVersion: "fleetroll/v1", kind: "Cluster", metadata: { name: "edge" }, spec: { paused } }]);

/** Each calendar closes at 12:03, two minutes after w1 is found held, and opens again at 12:15. */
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
    goOn: (scene) => scene.apply(ALL_STEPS, PRE_PULL),
  },
  {
    name: "deleting the Upgrade",
    stop: ({ home }) => home.api.delete({ kind: "upgrades", name: "nodes" }),
    goOn: (scene) => scene.apply(ALL_STEPS, PRE_PULL),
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

describe.each(STOPS)("$name", ({ planSpec, upgradeSpec, stop, reason, goOn }) => {
  async function goesOnAfterwards(scene: Scene): Promise<void> {
    if (reason) expect(await scene.after(0)).toMatchObject({ reason });
    if (!goOn) return;
    await goOn(scene);
    expect(await scene.after(10 * MINUTE)).toMatchObject({ phase: "Succeeded" });
    expect(scene.story("podStarted")).toEqual(["podStarted w1", "podStarted w2"]);
    expect(scene.cordoned()).toEqual([]);
  }

  it.each(UNTOUCHED)("gives back a node at the %s", async (point) => {
    const scene = await useScene();
    const hold = await scene.holdAt(point, planSpec, upgradeSpec);
    await stop(scene);
    await scene.world.runFor(3 * MINUTE);
    expect([scene.cordoned(), marksOn(scene, "w1"), scene.liveJobs(), scene.edge.lease()]).toEqual([[], [], [], null]);
    hold.release();
    await scene.world.runFor(3 * MINUTE);
    expect(scene.story("podStarted")).toEqual([]);
    await goesOnAfterwards(scene);
  });

  it.each(TOUCHED)("sees a node through from the %s, and starts no other", async (point) => {
    const scene = await useScene();
    const hold = await scene.holdAt(point, planSpec, upgradeSpec);
    await stop(scene);
    await scene.world.runFor(3 * MINUTE);
    expect(scene.cordoned()).toEqual(["w1"]);
    hold.release();
    await scene.world.runFor(3 * MINUTE);
    expect(scene.story()).toEqual(["cordon w1", "jobCreated w1", "uncordon w1"]);
    expect(scene.edge.nodes().map(({ kubeletVersion }) => kubeletVersion)).toEqual([NEW, NEW, OLD]);
    expect([marksOn(scene, "w1"), scene.edge.lease()]).toEqual([[], null]);
    await goesOnAfterwards(scene);
  });

  it("leaves a failing node cordoned, with the reason on it", async () => {
    const scene = await useScene();
    scene.edge.script({ exitCode: 1, runMs: MINUTE });
    await scene.apply(planSpec, upgradeSpec);
    await scene.after(1.1 * MINUTE);
    await stop(scene);
    await scene.world.runFor(12 * MINUTE);
    expect(scene.story()).toEqual(["cordon w1", "jobCreated w1"]);
    expect(failureMarksOf(scene.edge.node("w1"))[0]).toMatchObject({ reason: "JobFailed", touched: true });
    expect([scene.liveJobs(), scene.edge.lease()]).toEqual([[], null]);
  });
});

describe("the cordon of a failed node", () => {
  async function failed(): Promise<Scene> {
    const scene = await useScene();
    scene.edge.script({ node: "w1", exitCode: 1, times: 1 });
    await scene.apply({ drain: {} }, NO_RETRIES);
    expect(await scene.after()).toMatchObject({ reason: "JobFailed" });
    return scene;
  }

  function patchToo(scene: Scene, spec: object = {}): Promise<unknown> {
    return scene.home.apply([plan("patch", { ...OS_PATCH, ...spec }), upgrade("os", ["patch"])]);
  }

  it("is lifted by a retry that succeeds, and not before", async () => {
    const scene = await failed();
    await scene.home.api.retry(UPGRADE);
    expect(await scene.after()).toMatchObject({ phase: "Succeeded" });
    expect(scene.story().slice(0, 4)).toEqual(["cordon w1", "jobCreated w1", "jobCreated w1", "uncordon w1"]);
    expect(marksOn(scene, "w1")).toEqual([]);
  });

  it.each([
    ["stays", false],
    ["is not put back, once a person has lifted it,", true],
  ])("%s when its retry is given back", async (_what, lifted) => {
    const scene = await failed();
    if (lifted) scene.edge.uncordon("w1");
    scene.edge.addPod({ name: "slow", node: "w1", stuck: true });
    await scene.home.api.retry(UPGRADE);
    expect((await scene.after()).node.w1).toMatchObject({ phase: "Draining" });
    await scene.home.api.pause(UPGRADE);
    await scene.after();
    expect(scene.cordoned()).toEqual(lifted ? [] : ["w1"]);
  });

  it("stays until both are mended, when two Plans have failed on the node", async () => {
    const scene = await failed();
    scene.edge.script({ node: "w1", plan: "patch", exitCode: 1, times: 1 });
    await scene.home.apply([plan("patch", OS_PATCH), upgrade("os", ["patch"], NO_RETRIES)]);
    await scene.after();
    expect(failureMarksOf(scene.edge.node("w1"))).toHaveLength(2);

    await scene.home.api.retry({ upgrade: "os" });
    await scene.after();
    expect([(await scene.home.status("os")).phase, scene.cordoned()]).toEqual(["Succeeded", ["w1"]]);
    await scene.home.api.retry(UPGRADE);
    await scene.after();
    expect([scene.cordoned(), failureMarksOf(scene.edge.node("w1"))]).toEqual([[], []]);
  });

  it("stays, and the status says so, when the node is skipped", async () => {
    const scene = await failed();
    await scene.home.api.skip({ ...UPGRADE, cluster: "edge", node: "w1" });
    const status = await scene.after();
    expect(status.node).toMatchObject({ w1: { phase: "Skipped" }, w2: { phase: "Succeeded" } });
    expect(cordonIsOurs(scene.edge.node("w1"))).toBe(true);
    expect(JSON.stringify(status)).toContain("cordoned");
  });

  it.each([
    ["stays", false],
    ["is not put back, once a person has lifted it,", true],
  ])("%s when another Plan succeeds on the node", async (_what, lifted) => {
    const scene = await failed();
    if (lifted) scene.edge.uncordon("w1");
    await patchToo(scene);
    await scene.after();
    expect(await scene.home.status("os")).toMatchObject({ phase: "Succeeded" });
    expect(scene.cordoned()).toEqual(lifted ? [] : ["w1"]);
  });

  it("stays when another Plan's drain fails there, and that Plan is then mended", async () => {
    const scene = await failed();
    scene.edge.addPod({ name: "web", node: "w1", controller: "none" });
    await patchToo(scene, { drain: {} });
    await scene.after(10 * MINUTE);
    expect(await scene.home.status("os")).toMatchObject({ phase: "Failed" });
    await patchToo(scene, { drain: { force: true } });
    await scene.after();
    expect(await scene.home.status("os")).toMatchObject({ phase: "Succeeded" });
    expect(scene.cordoned()).toEqual(["w1"]);
  });
});

it("cordons nothing for a Plan with neither cordon nor drain, even when it fails", async () => {
  const scene = await useScene();
  scene.edge.script({ node: "w2", exitCode: 1 });
  await scene.apply({ cordon: false }, NO_RETRIES);
  expect((await scene.after()).message).toContain("The node is not cordoned.");
  expect(scene.story()).toEqual(["jobCreated w1", "jobCreated w2"]);
});

describe("a node in progress", () => {
  it.each(POINTS)("that is skipped at the %s is left without our cordon", async (point) => {
    const scene = await useScene();
    const hold = await scene.holdAt(point);
    const begun = TOUCHED.some((each) => each === point);
    await scene.home.api.skip({ ...UPGRADE, cluster: "edge", node: "w1" });
    await scene.after(MINUTE);
    expect(scene.cordoned()).toEqual(begun ? ["w1"] : []);
    hold.release();
    expect(await scene.after()).toMatchObject({
      phase: "Succeeded",
      node: { w1: { phase: begun ? "Succeeded" : "Skipped" } },
    });
    expect([scene.cordoned(), marksOn(scene, "w1")]).toEqual([[], []]);
  });

  it.each(POINTS)("gets a newer target that comes at the %s, alone in its slot", async (point) => {
    const scene = await useScene();
    const hold = await scene.holdAt(point);
    await scene.apply({ ...ALL_STEPS, nodeSelector: WORKERS, version: "v1.34.2+k3s1" }, PRE_PULL);
    await scene.after(MINUTE);
    hold.release();
    scene.edge.script({});
    expect(await scene.after()).toMatchObject({ phase: "Succeeded" });
    expect(scene.edge.node("w1").kubeletVersion).toBe("v1.34.2+k3s1");
    expect([scene.cordoned(), scene.peakCordoned()]).toEqual([[], 1]);
  });

  it.each(POINTS)("is taken over at the %s by an empty home, which lifts the cordon", async (point) => {
    const scene = await useScene();
    const hold = await scene.holdAt(point);
    await scene.home.stop();
    const other = new Scene(scene.world, await scene.world.addHome(), scene.edge);
    await other.home.api.importCluster({ name: "edge", credential: scene.world.fleet.credentialOf("edge") });
    await other.apply(ALL_STEPS, PRE_PULL);
    await other.after();
    hold.release();
    expect(await other.after()).toMatchObject({ phase: "Succeeded" });
    expect(scene.story("podStarted")).toEqual(["podStarted w1", "podStarted w2"]);
    expect([scene.cordoned(), scene.peakCordoned()]).toEqual([[], 1]);
  });

  it.each(POINTS)("that is replaced at the %s leaves its namesake's cordon alone", async (point) => {
    const scene = await useScene();
    const hold = await scene.holdAt(point);
    scene.edge.removeNode("w1");
    scene.edge.addNode({ name: "w1", version: NEW, cordoned: true });
    await scene.after();
    hold.release();
    await scene.home.api.retry(UPGRADE);
    expect(await scene.after()).toMatchObject({ phase: "Succeeded" });
    expect([scene.cordoned(), scene.liveJobs()]).toEqual([["w1"], []]);
  });

  it.each([
    ["given back", "drain"],
    ["finished", "upgrade"],
  ] as const)("says why it stays cordoned, when it is %s and may not be patched", async (_end, point) => {
    const scene = await useScene();
    const hold = await scene.holdAt(point);
    const denial = scene.edge.forbid("patchNode");
    await scene.home.api.pause(UPGRADE);
    hold.release();
    expect((await scene.after()).node.w1).toMatchObject({
      reason: "Forbidden",
      message: expect.stringContaining("node w1"),
    });
    denial.release();
    await scene.after();
    expect(scene.cordoned()).toEqual([]);
  });

  it("is given back once the API answers, if it was paused during an outage", async () => {
    const scene = await useScene();
    const hold = await scene.holdAt("drain");
    scene.edge.takeApiAway({ forMs: 3 * MINUTE });
    await scene.home.api.pause(UPGRADE);
    hold.release();
    await scene.after(10 * MINUTE);
    expect(scene.story()).toEqual(["cordon w1", "eviction slow", "uncordon w1"]);
  });
});
