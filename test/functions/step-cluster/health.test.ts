import { describe, expect, it } from "vitest";
import { BASELINE_MARK } from "../../../shared/model/marks.ts";
import { MINUTE, SECOND } from "../../../shared/time/clock.ts";
import { NEW, plan, upgrade } from "../../support/documents.ts";
import { type Scene, UPGRADE, useScene, workers } from "./node-scene.ts";

const DRAIN = { drain: {} };
const ALL = ["w1", "w2", "w3"];

/** The server takes no pods, as if it were tainted. */
async function useWorkers(count = 3): Promise<Scene> {
  const [server, ...rest] = workers(count);
  return useScene([{ ...server, cordoned: true }, ...rest]);
}

function ready({ edge }: Scene, app: string): number {
  return edge.pods().filter((pod) => pod.labels.app === app && pod.ready).length;
}

/** The fewest Ready pods that any of the workloads has at any moment, until the rollout ends. */
async function fewestReady(scene: Scene, ...apps: string[]): Promise<number> {
  let fewest = Number.POSITIVE_INFINITY;
  await scene.world.runUntil(async () => {
    fewest = Math.min(fewest, ...apps.map((app) => ready(scene, app)));
    return (await scene.home.api.status({ ...UPGRADE, summary: true })).ended;
  });
  return fewest;
}

function upgraded({ edge }: Scene): string[] {
  return edge.nodes().flatMap(({ name, kubeletVersion }) => (name !== "s1" && kubeletVersion === NEW ? name : []));
}

function untilJobOn(scene: Scene, node: string): Promise<void> {
  return scene.world.runUntil(() => scene.story("podStarted").includes(`podStarted ${node}`));
}

describe("a bad release", () => {
  it.each(["Deployment", "StatefulSet", "Operator"])("leaves a %s replicas, and names it", async (kind) => {
    const scene = await useWorkers();
    scene.edge.addWorkload({ name: "web", kind, nodes: ALL });
    scene.edge.breakPods({ workload: "web", onVersion: NEW, logs: ["exec format error"] });
    await scene.apply(DRAIN);

    const waiting = await scene.after(2 * MINUTE);
    expect(waiting).toMatchObject({ phase: "Blocked", reason: "WorkloadUnhealthy" });
    expect(waiting.message).toContain(`${kind} default/web has 2 Ready pods, and had 3 before node`);
    expect(waiting.message).toContain("fleetroll skip nodes edge/w");

    expect(await fewestReady(scene, "web")).toBe(2);
    const failed = await scene.after(0);
    expect(failed).toMatchObject({ phase: "Failed", reason: "WorkloadUnhealthy" });
    expect(failed.message).toMatch(/not come back within 10m.*fleetroll retry nodes edge\/w/);
    expect(upgraded(scene)).not.toContain("w3");
  });

  it("stops at an operator that makes no pod for the evicted one, even if its object may not be read", async () => {
    const scene = await useWorkers();
    scene.edge.forbid("workloads");
    scene.edge.addWorkload({ name: "db", kind: "Operator", nodes: ALL }).stall();
    await scene.apply(DRAIN);

    expect(await fewestReady(scene, "db")).toBe(2);
    const failed = await scene.after(0);
    expect(failed).toMatchObject({ phase: "Failed", reason: "WorkloadUnhealthy" });
    expect(failed.message).toMatch(/cannot read whether.*kubectl describe -n default operator\.example\.com\/db/);
  });

  it("stops after one node when it breaks the CNI, keeps that node cordoned, and shows the pod's log", async () => {
    const scene = await useWorkers();
    scene.edge.addWorkload({ name: "cni", namespace: "kube-system", kind: "DaemonSet", nodes: ALL });
    const fault = scene.edge.breakPods({ workload: "cni", onVersion: NEW, logs: ["no such device"] });
    await scene.apply(DRAIN);

    const waiting = await scene.after(MINUTE);
    expect(waiting).toMatchObject({ phase: "Blocked", reason: "WorkloadUnhealthy" });
    expect(waiting.message).toMatch(/DaemonSet kube-system\/cni was Ready on node w1.*Pod cni-\w+ .*CrashLoopBackOff/);
    const explained = await scene.home.api.explain({ cluster: "edge", node: "w1" });
    expect(explained.upgrades[0].nodes[0].logs).toEqual(["no such device"]);

    expect(await scene.after(15 * MINUTE)).toMatchObject({ phase: "Failed", reason: "WorkloadUnhealthy" });
    expect(upgraded(scene)).toEqual(["w1"]);
    expect(scene.cordoned()).toEqual(["s1", "w1"]);

    // A retry does not take the harm for something that was broken before.
    await scene.home.api.retry(UPGRADE);
    expect(await scene.after(15 * MINUTE)).toMatchObject({ phase: "Failed", reason: "WorkloadUnhealthy" });
    expect(upgraded(scene)).toEqual(["w1"]);

    fault.release();
    await scene.home.api.retry(UPGRADE);
    expect(await scene.after()).toMatchObject({ phase: "Succeeded" });
    expect(scene.cordoned()).toEqual(["s1"]);
  });

  it("is still caught when it redeploys the CNI in kube-system", async () => {
    const scene = await useWorkers();
    const cni = scene.edge.addWorkload({ name: "cni", namespace: "kube-system", kind: "DaemonSet", nodes: ALL });
    scene.edge.breakPods({ workload: "cni", onlyNew: true });
    await scene.apply(DRAIN);
    await untilJobOn(scene, "w1");
    cni.redeploy();
    expect(await scene.after(15 * MINUTE)).toMatchObject({ phase: "Failed", reason: "WorkloadUnhealthy" });
    expect(upgraded(scene)).toEqual(["w1"]);
  });

  it.each([
    ["a static pod", "Node"],
    ["a pod with no controller", "none"],
  ])("is caught by %s, on a Plan that does not drain", async (_what, controller) => {
    const scene = await useWorkers();
    scene.edge.addPod({ name: "proxy", node: "w1", controller });
    scene.edge.breakPods({ workload: "proxy", onVersion: NEW });
    await scene.apply();
    const failed = await scene.after(15 * MINUTE);
    expect(failed).toMatchObject({ phase: "Failed", message: expect.stringContaining("Pod default/proxy was Ready") });
    expect(upgraded(scene)).toEqual(["w1"]);
  });

  it("is caught when a pod crashes only after its node has passed", async () => {
    const scene = await useWorkers();
    scene.edge.addWorkload({ name: "cni", kind: "DaemonSet", nodes: ALL });
    await scene.apply(DRAIN);
    await untilJobOn(scene, "w2");
    scene.edge.breakPods({ workload: "cni", node: "w1" });
    expect(await scene.after(MINUTE)).toMatchObject({ phase: "Blocked", reason: "WorkloadUnhealthy" });
    expect(await scene.after(15 * MINUTE)).toMatchObject({ phase: "Failed", reason: "WorkloadUnhealthy" });
    expect(upgraded(scene)).toEqual(["w1", "w2"]);
  });

  it("is caught by the look after the last node", async () => {
    const scene = await useWorkers(4);
    scene.edge.addWorkload({ name: "cni", kind: "DaemonSet" });
    await scene.apply(DRAIN);
    await untilJobOn(scene, "w4");
    const fault = scene.edge.breakPods({ workload: "cni", node: "w2" });
    expect(await scene.after(MINUTE)).toMatchObject({ phase: "Blocked", reason: "WorkloadUnhealthy" });
    fault.release();
    expect(await scene.after()).toMatchObject({ phase: "Succeeded" });
  });

  it("is not taken for broken before by a drain that was paused and resumed", async () => {
    const scene = await useWorkers(2);
    scene.edge.addWorkload({ name: "web", nodes: ["w1", "w1", "w1"] });
    scene.edge.breakPods({ workload: "web", onlyNew: true });
    await scene.apply(DRAIN);
    await scene.after(2 * MINUTE);
    await scene.home.api.pause(UPGRADE);
    await scene.after(MINUTE);
    expect(scene.edge.node("w1").annotations).toEqual({});
    await scene.home.api.resume(UPGRADE);
    expect(await fewestReady(scene, "web")).toBe(2);

    await scene.home.api.retry(UPGRADE);
    await scene.after(SECOND);
    expect(await fewestReady(scene, "web")).toBe(2);
  });

  it("goes on past a workload when its node is skipped", async () => {
    const scene = await useWorkers();
    scene.edge.addWorkload({ name: "cni", kind: "DaemonSet", nodes: ALL });
    scene.edge.breakPods({ workload: "cni", node: "w1", onVersion: NEW });
    await scene.apply(DRAIN);
    await scene.after(MINUTE);
    await scene.home.api.skip({ ...UPGRADE, cluster: "edge", node: "w1" });
    expect(await scene.after(2 * MINUTE)).toMatchObject({ phase: "Succeeded" });
    expect(upgraded(scene)).toEqual(ALL);
  });

  it.each([
    ["health: false", false],
    ["an ignored namespace", { ignore: [{ namespace: "ci" }] }],
    ["ignored labels", { ignore: [{ selector: { matchLabels: { app: "runner" } } }] }],
  ])("is not waited for with %s, also when that is applied meanwhile", async (_what, health) => {
    const scene = await useWorkers();
    scene.edge.addWorkload({ name: "runner", namespace: "ci", kind: "DaemonSet", nodes: ALL });
    scene.edge.breakPods({ workload: "runner", onVersion: NEW });
    await scene.apply(DRAIN);
    expect(await scene.after(MINUTE)).toMatchObject({ reason: "WorkloadUnhealthy" });
    await scene.apply(DRAIN, { strategy: { health } });
    expect(await scene.after(MINUTE)).toMatchObject({ phase: "Succeeded" });
  });
});

describe("a healthy cluster", () => {
  it("has each slow replica back before the next node, and waits no longer than they take", async () => {
    const scene = await useWorkers();
    scene.edge.addWorkload({ name: "web", nodes: ALL, startMs: 12 * SECOND, onePerNode: true });
    const start = scene.world.timeline.now();
    await scene.apply(DRAIN);
    expect(await fewestReady(scene, "web")).toBe(2);
    expect(scene.world.timeline.now() - start).toBeLessThan(3 * 18 * SECOND);
    expect(await scene.after(0)).toMatchObject({ phase: "Succeeded" });
  });

  it.each(["Deployment", "StatefulSet", "Operator"])(
    "moves the replicas of a %s off a node one at a time",
    async (kind) => {
      const scene = await useWorkers();
      scene.edge.addWorkload({ name: "web", kind, nodes: ["w1", "w1", "w1"], startMs: 12 * SECOND });
      await scene.apply(DRAIN);
      expect(await fewestReady(scene, "web")).toBe(2);
      expect(await scene.after(0)).toMatchObject({ phase: "Succeeded" });
    },
  );

  it.each([2, 3])(
    "does not start nodes together that hold all replicas, at a concurrency of %i",
    async (concurrency) => {
      const scene = await useWorkers(4);
      scene.edge.addWorkload({ name: "web", nodes: ["w1", "w2"], startMs: 12 * SECOND, pinned: true });
      await scene.apply({ ...DRAIN, concurrency });
      expect(await fewestReady(scene, "web")).toBe(1);
      expect(await scene.after(0)).toMatchObject({ phase: "Succeeded" });
      expect(scene.peakCordoned("w")).toBe(concurrency);
    },
  );

  it.each([1, 2, 3, 4])("does not deadlock at a concurrency of %i, however long a Job takes", async (concurrency) => {
    const scene = await useWorkers(4);
    const nodes = [...ALL, "w4"];
    scene.edge.addWorkload({ name: "spread", nodes, onePerNode: true, startMs: 5 * SECOND });
    scene.edge.addWorkload({ name: "db", kind: "StatefulSet", nodes: ALL, pinned: true });
    scene.edge.addWorkload({ name: "engine", kind: "Operator", nodes: ["w1", "w1", "w2"], pinned: true });
    scene.edge.addWorkload({ name: "web", nodes: ["w2", "w2", "w3"], startMs: 20 * SECOND });
    scene.edge.script({ node: "w2", runMs: 14 * MINUTE });
    await scene.apply({ ...DRAIN, concurrency });
    expect(await fewestReady(scene, "web")).toBeGreaterThan(0);
    expect(await scene.after(0)).toMatchObject({ phase: "Succeeded" });
    expect(["spread", "db", "engine", "web"].map((app) => ready(scene, app))).toEqual([4, 3, 3, 3]);
  });

  it("keeps a replica while the only nodes that it could move to are in progress too", async () => {
    const scene = await useWorkers();
    for (const node of ["w1", "w2"])
      scene.edge.addWorkload({ name: `on-${node}`, nodes: [node, node], startMs: SECOND });
    scene.edge.script({ node: "w3", runMs: 12 * MINUTE });
    await scene.apply({ ...DRAIN, concurrency: 3 });
    expect(await fewestReady(scene, "on-w1", "on-w2")).toBe(1);
    expect(await scene.after(0)).toMatchObject({ phase: "Succeeded" });
  });

  it("drains a lone node of replicas that cannot move, and waits for them after the uncordon", async () => {
    const scene = await useWorkers(1);
    scene.edge.addWorkload({ name: "web", nodes: ["w1", "w1"], startMs: 10 * SECOND });
    await scene.apply(DRAIN);
    await scene.world.runUntil(() => scene.story().includes("uncordon w1"));
    expect((await scene.after(SECOND)).node.w1).toMatchObject({ phase: "Verifying" });
    expect(await scene.after(20 * SECOND)).toMatchObject({ phase: "Succeeded" });
  });

  it.each([1, 2])(
    "does not wait for what needs a node that somebody else has cordoned (%i at once)",
    async (concurrency) => {
      const scene = await useWorkers();
      scene.edge.addWorkload({ name: "db", kind: "StatefulSet", nodes: ALL, pinned: true });
      scene.edge.addWorkload({ name: "engine", kind: "Operator", nodes: ["w1"], pinned: true });
      scene.edge.cordon("w1");
      await scene.apply({ ...DRAIN, concurrency });
      expect(await scene.after(30 * SECOND)).toMatchObject({ phase: "Succeeded" });
      expect(scene.cordoned()).toEqual(["s1", "w1"]);
    },
  );

  it("keeps the last Ready replica while one that somebody else started is on its way", async () => {
    const scene = await useWorkers();
    scene.edge.addWorkload({ name: "web", nodes: ["w1"], startMs: 20 * SECOND }).scale(2);
    await scene.apply(DRAIN);
    expect(await fewestReady(scene, "web")).toBe(1);
    expect(await scene.after(0)).toMatchObject({ phase: "Succeeded" });
  });
});

it("keeps the last Ready replica while one that has waited long for a node is starting", async () => {
  const scene = await useWorkers(2);
  scene.edge.cordon("w2");
  scene.edge.addWorkload({ name: "web", nodes: ["w1"], startMs: 20 * SECOND, onePerNode: true }).scale(2);
  await scene.world.runFor(5 * MINUTE);
  scene.edge.uncordon("w2");
  await scene.apply(DRAIN);
  expect(await fewestReady(scene, "web")).toBe(1);
});

describe("of two replicas on one node that had restarted lately, the second", () => {
  async function useRestarted(kind: string): Promise<Scene> {
    const scene = await useWorkers(2);
    scene.edge.addWorkload({ name: "web", kind, nodes: ["w1", "w1"], startMs: 5 * SECOND });
    scene.edge.breakPods({ workload: "web" }).release();
    await scene.world.runFor(3 * MINUTE);
    return scene;
  }

  it.each(["Deployment", "StatefulSet", "Operator"])("stays while a %s's new pod fails", async (kind) => {
    const scene = await useRestarted(kind);
    scene.edge.breakPods({ workload: "web", onlyNew: true });
    await scene.apply(DRAIN);
    expect(await scene.after(2 * MINUTE)).toMatchObject({ phase: "Blocked", reason: "WorkloadUnhealthy" });
    expect(await fewestReady(scene, "web")).toBe(1);
  });

  it.each(["Deployment", "StatefulSet", "Operator"])("goes once a %s's new pod is Ready", async (kind) => {
    const scene = await useRestarted(kind);
    await scene.apply(DRAIN);
    expect(await fewestReady(scene, "web")).toBe(1);
    expect(await scene.after(0)).toMatchObject({ phase: "Succeeded" });
  });
});

describe("no alarm is raised by", () => {
  it.each(["Deployment", "DaemonSet"])("a %s that was broken before", async (kind) => {
    const scene = await useWorkers();
    scene.edge.addWorkload({ name: "web", kind, nodes: ALL });
    scene.edge.breakPods({ workload: "web" });
    await scene.apply(DRAIN);
    expect(await scene.after(30 * SECOND)).toMatchObject({ phase: "Succeeded" });
  });

  it.each([
    [9, "Succeeded"],
    [11, "Blocked"],
  ])("a pod that restarted lately: %i minutes before, the cluster is %s", async (minutes, phase) => {
    const scene = await useWorkers();
    scene.edge.addWorkload({ name: "flaky", kind: "DaemonSet", nodes: ["w1"] });
    scene.edge.breakPods({ workload: "flaky" }).release();
    await scene.world.runFor(minutes * MINUTE);
    scene.edge.breakPods({ workload: "flaky", onVersion: NEW });
    await scene.apply(DRAIN);
    expect(await scene.after(30 * SECOND)).toMatchObject({ phase });
  });

  const CHANGES = {
    "scaled down": (web) => web.scale(0),
    redeployed: (web) => web.redeploy(),
    deleted: (web) => web.remove(),
  };
  for (const [change, apply] of Object.entries(CHANGES)) {
    it.each(["Deployment", "StatefulSet", "Operator"])(`a %s that is ${change} meanwhile`, async (kind) => {
      const scene = await useWorkers();
      const web = scene.edge.addWorkload({ name: "web", kind, nodes: ["w1"] });
      scene.edge.breakPods({ workload: "web", onlyNew: true });
      await scene.apply(DRAIN);
      expect(await scene.after(MINUTE)).toMatchObject({ reason: "WorkloadUnhealthy" });
      apply(web);
      expect(await scene.after(30 * SECOND)).toMatchObject({ phase: "Succeeded" });
    });
  }

  it("a Job's pod, or a drained pod with no controller", async () => {
    const scene = await useWorkers();
    scene.edge.addPod({ name: "report", node: "w1", controller: "Job" });
    scene.edge.addPod({ name: "debug", node: "w1", controller: "none" });
    await scene.apply({ drain: { force: true } });
    expect(await scene.after(30 * SECOND)).toMatchObject({ phase: "Succeeded" });
  });

  it("a workload that may not be read and makes no new pod, which is taken as scaled down", async () => {
    const scene = await useWorkers();
    scene.edge.forbid("workloads");
    const db = scene.edge.addWorkload({ name: "db", kind: "StatefulSet", nodes: ["w1", "w2"] });
    await scene.apply(DRAIN);
    await untilJobOn(scene, "w1");
    db.scale(1);
    const { phase, node } = await scene.after(MINUTE);
    expect(phase).toBe("Succeeded");
    expect(node.w1.warnings).toEqual([expect.stringMatching(/StatefulSet default\/db .* taken as scaled down/)]);
  });

  it("an operator that may not be read, and that takes the evicted pod's successor away again", async () => {
    const scene = await useWorkers();
    scene.edge.forbid("workloads");
    const db = scene.edge.addWorkload({ name: "db", kind: "Operator", nodes: ["w1", "w2"] });
    const fault = scene.edge.breakPods({ workload: "db", onlyNew: true });
    await scene.apply(DRAIN);
    expect(await scene.after(MINUTE)).toMatchObject({ reason: "WorkloadUnhealthy" });
    db.scale(1);
    fault.release();
    expect(await scene.after(2 * MINUTE)).toMatchObject({ phase: "Succeeded" });
  });
});

describe("a node that flaps", () => {
  it("holds the next until it has stayed Ready, even if nobody saw it go down", async () => {
    const scene = await useWorkers();
    const job = scene.edge.script({ node: "w2", hold: true });
    await scene.apply(DRAIN);
    await scene.after(10 * SECOND);
    scene.edge.setReady("w1", false);
    scene.edge.setReady("w1", true);
    job.release();
    for (let flaps = 0; flaps < 5; flaps++) {
      expect(await scene.after(MINUTE)).toMatchObject({ phase: "Blocked", reason: "NodeFlapping" });
      scene.edge.setReady("w1", false);
      expect(await scene.after(5 * SECOND)).toMatchObject({ phase: "Blocked", reason: "NodeFlapping" });
      scene.edge.setReady("w1", true);
    }
    await scene.after(119 * SECOND);
    expect(upgraded(scene)).toEqual(["w1", "w2"]);
    expect(await scene.after(20 * SECOND)).toMatchObject({ phase: "Succeeded" });
  });

  it("keeps a cluster with no soak from being done", async () => {
    const scene = await useWorkers();
    await scene.apply(DRAIN, { strategy: { health: { stableFor: "10s" } } });
    await untilJobOn(scene, "w3");
    scene.edge.setReady("w1", false);
    expect(await scene.after()).toMatchObject({ phase: "Blocked", reason: "NodeNotReady" });
    scene.edge.setReady("w1", true);
    expect(await scene.after(3 * MINUTE)).toMatchObject({ phase: "Succeeded" });
  });
});

describe("in a soak", () => {
  async function soaking() {
    const scene = await useWorkers();
    scene.edge.addWorkload({ name: "web", nodes: ALL });
    await scene.apply(DRAIN, { stages: [{ name: "canary", soak: "1h" }] });
    await scene.world.runFor(MINUTE);
    return { scene, rollout: async () => (await scene.home.status("nodes")).phase };
  }

  it("a pod that is down for less than the timeout does not restart it", async () => {
    const { scene, rollout } = await soaking();
    for (let times = 0; times < 3; times++) {
      const fault = scene.edge.breakPods({ workload: "web" });
      expect(await scene.after(8 * MINUTE)).toMatchObject({ phase: "Succeeded" });
      fault.release();
      await scene.world.runFor(8 * MINUTE);
    }
    await scene.world.runFor(12 * MINUTE);
    expect(await rollout()).toBe("Succeeded");
  });

  it("a workload that stays short for the whole timeout fails the cluster", async () => {
    const { scene } = await soaking();
    scene.edge.breakPods({ workload: "web" });
    expect(await scene.after(15 * MINUTE)).toMatchObject({ phase: "Failed", reason: "WorkloadUnhealthy" });
  });

  it("a workload that is short at the end delays it, and does not start it over", async () => {
    const { scene, rollout } = await soaking();
    await scene.world.runFor(58 * MINUTE);
    const fault = scene.edge.breakPods({ workload: "web" });
    await scene.world.runFor(5 * MINUTE);
    expect(await rollout()).toBe("Running");
    fault.release();
    await scene.world.runFor(2 * MINUTE);
    expect(await rollout()).toBe("Succeeded");
  });
});

describe("the note on the node", () => {
  async function takenOver(scene: Scene, meanwhile: () => void) {
    scene.edge.addWorkload({ name: "cni", kind: "DaemonSet", nodes: ALL });
    scene.edge.breakPods({ workload: "cni", node: "w1", onVersion: NEW });
    await scene.apply(DRAIN);
    await untilJobOn(scene, "w1");
    await scene.home.stop();
    meanwhile();
    const other = await scene.world.addHome();
    await other.api.importCluster({ name: "edge", credential: scene.world.fleet.credentialOf("edge") });
    await other.apply([plan("k3s", DRAIN), upgrade("nodes", ["k3s"])]);
    await scene.world.runFor(3 * MINUTE);
    return (await other.status("nodes")).clusters[0];
  }

  it("lets another home go on waiting for the same workloads", async () => {
    const scene = await useWorkers();
    expect(await takenOver(scene, () => {})).toMatchObject({ phase: "Blocked", reason: "WorkloadUnhealthy" });
    expect(upgraded(scene)).toEqual(["w1"]);
  });

  it("may be missing, and then Ready suffices, with a warning", async () => {
    const scene = await useWorkers();
    const { phase, nodes } = await takenOver(scene, () => scene.edge.annotate("w1", { [BASELINE_MARK]: null }));
    expect(phase).toBe("Succeeded");
    expect(nodes.find(({ name }) => name === "w1").warnings).toEqual([expect.stringContaining("has no record")]);
  });

  it("is bounded, while the home that wrote it waits for more", async () => {
    const scene = await useWorkers();
    for (let index = 100; index < 300; index++) scene.edge.addWorkload({ name: `app-${index}`, nodes: ["w1"] });
    scene.edge.breakPods({ workload: "app-299", onlyNew: true });
    await scene.apply(DRAIN);
    expect((await scene.after(20 * SECOND)).message).toContain("Deployment default/app-299");
    expect(scene.edge.node("w1").annotations[BASELINE_MARK].length).toBeLessThanOrEqual(16 * 1024);
  });
});

it("waits for the workloads of a worker that leaves after its upgrade, and then skips it", async () => {
  const scene = await useWorkers();
  scene.edge.addWorkload({ name: "web", nodes: ["w1"], startMs: 3 * MINUTE });
  await scene.apply(DRAIN);
  await scene.after(10 * SECOND);
  scene.edge.removeNode("w1");
  await scene.after(2 * MINUTE);
  expect(upgraded(scene)).toEqual([]);
  expect((await scene.after(2 * MINUTE)).node.w1).toMatchObject({ phase: "Skipped", reason: "NodeGone" });
});

describe("restartSingletons", () => {
  const RESTART = { strategy: { restartSingletons: true } };

  it("moves a one-replica Deployment with no downtime, past its budget", async () => {
    const scene = await useWorkers();
    scene.edge.addWorkload({ name: "till", nodes: ["w1"], startMs: 12 * SECOND });
    scene.edge.addBudget({ name: "till", matchLabels: { app: "till" }, minAvailable: 1 });
    await scene.apply(DRAIN, RESTART);
    expect(await fewestReady(scene, "till")).toBe(1);
    expect(await scene.after(0)).toMatchObject({ phase: "Succeeded" });
    expect(scene.story("eviction")).toEqual([]);
  });

  it("holds with the health checks off, under which other workloads are evicted at once", async () => {
    const scene = await useWorkers();
    scene.edge.addWorkload({ name: "till", nodes: ["w1"], startMs: 12 * SECOND });
    scene.edge.addWorkload({ name: "web", nodes: ["w1", "w1"] });
    scene.edge.breakPods({ workload: "web", onlyNew: true });
    await scene.apply(DRAIN, { strategy: { restartSingletons: true, health: false } });
    expect(await fewestReady(scene, "till")).toBe(1);
    expect([(await scene.after(0)).phase, ready(scene, "web")]).toEqual(["Succeeded", 0]);
  });

  it("keeps the old pod when the new one never starts", async () => {
    const scene = await useWorkers();
    scene.edge.addWorkload({ name: "till", nodes: ["w1"] });
    scene.edge.breakPods({ workload: "till", onlyNew: true });
    await scene.apply(DRAIN, RESTART);
    expect(await fewestReady(scene, "till")).toBe(1);
    expect(await scene.after(0)).toMatchObject({ phase: "Failed", reason: "WorkloadUnhealthy" });
    expect(scene.cordoned()).toEqual(["s1"]);
  });

  it.each([
    ["is off", {}, {}, []],
    ["would stop the old pod first", RESTART, { recreate: true }, []],
    ["finds no other node", RESTART, { pinned: true }, ["restart till"]],
  ])("evicts where it %s", async (_what, spec, setup, restarts) => {
    const scene = await useWorkers(2);
    scene.edge.addWorkload({ name: "till", nodes: ["w2"], ...setup });
    await scene.apply(DRAIN, spec);
    expect(await scene.after(MINUTE)).toMatchObject({ phase: "Succeeded" });
    expect(scene.story("restart", "eviction")).toEqual([...restarts, expect.stringMatching(/^eviction till/)]);
  });

  it("evicts, with a warning, where the restart is forbidden", async () => {
    const scene = await useWorkers(2);
    scene.edge.addWorkload({ name: "till", nodes: ["w2"] });
    scene.edge.forbid("restartDeployment");
    await scene.apply(DRAIN, RESTART);
    const { phase, node } = await scene.after(MINUTE);
    expect(phase).toBe("Succeeded");
    expect(node.w2.warnings).toEqual([expect.stringContaining("patch deployments")]);
  });
});
