import { describe, expect, it } from "vitest";
import { BASELINE_MARK } from "../../../shared/model/marks.ts";
import { MINUTE, SECOND } from "../../../shared/time/clock.ts";
import { DRAIN, NEW, OS_IMAGE, plan, upgrade } from "../../support/documents.ts";
import { halfByDay } from "../../support/nightly.ts";
import { workers } from "../../support/nodes.ts";
import { type TestCluster, UPGRADE, useCluster } from "../../support/sandbox-cluster.ts";
import { peakCordoned } from "../../support/sandbox-history.ts";

const ALL = ["w1", "w2", "w3"];

/** The server takes no pods, as if it were tainted. */
async function useWorkers(count = 3): Promise<TestCluster> {
  const [server, ...rest] = workers(count);
  return useCluster([{ ...server, cordoned: true }, ...rest]);
}

function ready({ edge }: TestCluster, app: string): number {
  return edge.pods().filter((pod) => pod.labels.app === app && pod.ready).length;
}

/** The fewest Ready pods that any of the workloads has at any moment, until the rollout ends. */
async function fewestReady(t: TestCluster, ...apps: string[]): Promise<number> {
  let fewest = Number.POSITIVE_INFINITY;
  await t.world.runUntil(async () => {
    fewest = Math.min(fewest, ...apps.map((app) => ready(t, app)));
    return (await t.home.api.status({ ...UPGRADE, summary: true })).ended;
  });
  return fewest;
}

function upgraded({ edge }: TestCluster): string[] {
  return edge.nodes().flatMap(({ name, kubeletVersion }) => (name !== "s1" && kubeletVersion === NEW ? name : []));
}

function untilJobOn(t: TestCluster, node: string): Promise<void> {
  return t.world.runUntil(() => t.actions("podStarted").includes(`podStarted ${node} upgrade`));
}

describe("a bad release", () => {
  it.each(["Deployment", "StatefulSet", "Operator"])("leaves a %s replicas, and names it", async (kind) => {
    const t = await useWorkers();
    t.edge.addWorkload({ name: "web", kind, nodes: ALL });
    t.edge.breakPods({ workload: "web", onVersion: NEW, logs: ["exec format error"] });
    await t.applyPlan(DRAIN);

    const waiting = (await t.after(2 * MINUTE)).cluster;
    expect(waiting).toMatchObject({ phase: "Blocked", reason: "WorkloadUnhealthy" });
    expect(waiting.message).toContain(`${kind} default/web has 2 Ready pods, and had 3 before node`);
    expect(waiting.message).toContain("fleetroll skip up edge/w");

    expect(await fewestReady(t, "web")).toBe(2);
    const failed = (await t.after(0)).cluster;
    expect(failed).toMatchObject({ phase: "Failed", reason: "WorkloadUnhealthy" });
    expect(failed.message).toMatch(/not come back within 10m.*fleetroll retry up edge\/w/);
    expect(upgraded(t)).not.toContain("w3");
  });

  it("stops at an operator that makes no pod for the evicted one, even if its object may not be read", async () => {
    const t = await useWorkers();
    t.edge.forbid("workloads");
    t.edge.addWorkload({ name: "db", kind: "Operator", nodes: ALL }).stall();
    await t.applyPlan(DRAIN);

    expect(await fewestReady(t, "db")).toBe(2);
    const failed = (await t.after(0)).cluster;
    expect(failed).toMatchObject({ phase: "Failed", reason: "WorkloadUnhealthy" });
    expect(failed.message).toMatch(/cannot read whether.*kubectl describe -n default operator\.example\.com\/db/);
  });

  it("stops after one node when it breaks the CNI, keeps that node cordoned, and shows the pod's log", async () => {
    const t = await useWorkers();
    t.edge.addWorkload({ name: "cni", namespace: "kube-system", kind: "DaemonSet", nodes: ALL });
    const fault = t.edge.breakPods({ workload: "cni", onVersion: NEW, logs: ["no such device"] });
    await t.applyPlan(DRAIN);

    const waiting = (await t.after(MINUTE)).cluster;
    expect(waiting).toMatchObject({ phase: "Blocked", reason: "WorkloadUnhealthy" });
    expect(waiting.message).toMatch(/DaemonSet kube-system\/cni was Ready on node w1.*Pod cni-\w+ .*CrashLoopBackOff/);
    const explained = await t.home.api.explain({ cluster: "edge", node: "w1" });
    expect(explained.upgrades[0].nodes[0].logs).toEqual(["no such device"]);

    expect((await t.after(15 * MINUTE)).cluster).toMatchObject({ phase: "Failed", reason: "WorkloadUnhealthy" });
    expect(upgraded(t)).toEqual(["w1"]);
    expect(t.cordoned()).toEqual(["s1", "w1"]);

    // A retry does not take the harm for something that was broken before.
    await t.home.api.retry(UPGRADE);
    expect((await t.after(15 * MINUTE)).cluster).toMatchObject({ phase: "Failed", reason: "WorkloadUnhealthy" });
    expect(upgraded(t)).toEqual(["w1"]);

    fault.release();
    await t.home.api.retry(UPGRADE);
    expect((await t.after()).cluster).toMatchObject({ phase: "Succeeded" });
    expect(t.cordoned()).toEqual(["s1"]);
  });

  it("is still caught when it redeploys the CNI in kube-system", async () => {
    const t = await useWorkers();
    const cni = t.edge.addWorkload({ name: "cni", namespace: "kube-system", kind: "DaemonSet", nodes: ALL });
    t.edge.breakPods({ workload: "cni", onlyNew: true });
    await t.applyPlan(DRAIN);
    await untilJobOn(t, "w1");
    cni.redeploy();
    expect((await t.after(15 * MINUTE)).cluster).toMatchObject({ phase: "Failed", reason: "WorkloadUnhealthy" });
    expect(upgraded(t)).toEqual(["w1"]);
  });

  it.each([
    ["a static pod", "Node"],
    ["a pod with no controller", "none"],
  ])("is caught by %s, on a Plan that does not drain", async (_what, controller) => {
    const t = await useWorkers();
    t.edge.addPod({ name: "proxy", node: "w1", controller });
    t.edge.breakPods({ workload: "proxy", onVersion: NEW });
    await t.applyPlan();
    const failed = (await t.after(15 * MINUTE)).cluster;
    expect(failed).toMatchObject({ phase: "Failed", message: expect.stringContaining("Pod default/proxy was Ready") });
    expect(upgraded(t)).toEqual(["w1"]);
  });

  it("is caught when a pod crashes only after its node has passed", async () => {
    const t = await useWorkers();
    t.edge.addWorkload({ name: "cni", kind: "DaemonSet", nodes: ALL });
    await t.applyPlan(DRAIN);
    await untilJobOn(t, "w2");
    t.edge.breakPods({ workload: "cni", node: "w1" });
    expect((await t.after(MINUTE)).cluster).toMatchObject({ phase: "Blocked", reason: "WorkloadUnhealthy" });
    expect((await t.after(15 * MINUTE)).cluster).toMatchObject({ phase: "Failed", reason: "WorkloadUnhealthy" });
    expect(upgraded(t)).toEqual(["w1", "w2"]);
  });

  it("is caught by the check after the last node", async () => {
    const t = await useWorkers(4);
    t.edge.addWorkload({ name: "cni", kind: "DaemonSet" });
    await t.applyPlan(DRAIN);
    await untilJobOn(t, "w4");
    const fault = t.edge.breakPods({ workload: "cni", node: "w2" });
    expect((await t.after(MINUTE)).cluster).toMatchObject({ phase: "Blocked", reason: "WorkloadUnhealthy" });
    fault.release();
    expect((await t.after()).cluster).toMatchObject({ phase: "Succeeded" });
  });

  it("is not taken for broken before by a drain that was paused and resumed", async () => {
    const t = await useWorkers(2);
    t.edge.addWorkload({ name: "web", nodes: ["w1", "w1", "w1"] });
    t.edge.breakPods({ workload: "web", onlyNew: true });
    await t.applyPlan(DRAIN);
    await t.after(2 * MINUTE);
    await t.home.api.pause(UPGRADE);
    await t.after(MINUTE);
    expect(t.edge.node("w1").annotations).toEqual({});
    await t.home.api.resume(UPGRADE);
    expect(await fewestReady(t, "web")).toBe(2);

    await t.home.api.retry(UPGRADE);
    await t.after(SECOND);
    expect(await fewestReady(t, "web")).toBe(2);
  });

  it.each(["k3s", "other"])("is not taken for broken before when Plan %s supersedes a drain", async (name) => {
    const t = await useWorkers(2);
    t.edge.addWorkload({ name: "web", nodes: ["w1", "w1", "w1"] });
    t.edge.breakPods({ workload: "web", onlyNew: true });
    await t.applyPlan(DRAIN);
    await t.after(2 * MINUTE);
    await t.home.apply([plan(name, { ...DRAIN, version: "v1.34.9+k3s1" }), upgrade("up", [name])]);
    expect(await fewestReady(t, "web")).toBe(2);
    expect((await t.after(0)).cluster.phase).toBe("Failed");
  });

  it("goes on past a workload when its node is skipped", async () => {
    const t = await useWorkers();
    t.edge.addWorkload({ name: "cni", kind: "DaemonSet", nodes: ALL });
    t.edge.breakPods({ workload: "cni", node: "w1", onVersion: NEW });
    await t.applyPlan(DRAIN);
    await t.after(MINUTE);
    await t.home.api.skip({ ...UPGRADE, cluster: "edge", node: "w1" });
    expect((await t.after(2 * MINUTE)).cluster).toMatchObject({ phase: "Succeeded" });
    expect(upgraded(t)).toEqual(ALL);
  });

  it.each([
    ["health: false", false],
    ["an ignored namespace", { ignore: [{ namespace: "ci" }] }],
    ["ignored labels", { ignore: [{ selector: { matchLabels: { app: "runner" } } }] }],
  ])("is not waited for with %s, also when that is applied meanwhile", async (_what, health) => {
    const t = await useWorkers();
    t.edge.addWorkload({ name: "runner", namespace: "ci", kind: "DaemonSet", nodes: ALL });
    t.edge.breakPods({ workload: "runner", onVersion: NEW });
    await t.applyPlan(DRAIN);
    expect((await t.after(MINUTE)).cluster).toMatchObject({ reason: "WorkloadUnhealthy" });
    await t.applyPlan(DRAIN, { strategy: { health } });
    expect((await t.after(MINUTE)).cluster).toMatchObject({ phase: "Succeeded" });
  });
});

describe("a healthy cluster", () => {
  it("has each slow replica back before the next node, and waits no longer than they take", async () => {
    const t = await useWorkers();
    t.edge.addWorkload({ name: "web", nodes: ALL, startMs: 12 * SECOND, onePerNode: true });
    const start = t.world.timeline.now();
    await t.applyPlan(DRAIN);
    expect(await fewestReady(t, "web")).toBe(2);
    expect(t.world.timeline.now() - start).toBeLessThan(3 * 18 * SECOND);
    expect((await t.after(0)).cluster).toMatchObject({ phase: "Succeeded" });
  });

  it.each(["Deployment", "StatefulSet", "Operator"])(
    "moves the replicas of a %s off a node one at a time",
    async (kind) => {
      const t = await useWorkers();
      t.edge.addWorkload({ name: "web", kind, nodes: ["w1", "w1", "w1"], startMs: 12 * SECOND });
      await t.applyPlan(DRAIN);
      expect(await fewestReady(t, "web")).toBe(2);
      expect((await t.after(0)).cluster).toMatchObject({ phase: "Succeeded" });
    },
  );

  it.each([2, 3])(
    "does not start nodes together that hold all replicas, at a concurrency of %i",
    async (concurrency) => {
      const t = await useWorkers(4);
      t.edge.addWorkload({ name: "web", nodes: ["w1", "w2"], startMs: 12 * SECOND, pinned: true });
      await t.applyPlan({ ...DRAIN, concurrency });
      expect(await fewestReady(t, "web")).toBe(1);
      expect((await t.after(0)).cluster).toMatchObject({ phase: "Succeeded" });
      expect(peakCordoned(t.edge, "w")).toBe(concurrency);
    },
  );

  it.each(halfByDay([1, 2, 3, 4], 1))(
    "does not deadlock at a concurrency of %i, however long a Job takes",
    async (concurrency) => {
      const t = await useWorkers(4);
      const nodes = [...ALL, "w4"];
      t.edge.addWorkload({ name: "spread", nodes, onePerNode: true, startMs: 5 * SECOND });
      t.edge.addWorkload({ name: "db", kind: "StatefulSet", nodes: ALL, pinned: true });
      t.edge.addWorkload({ name: "engine", kind: "Operator", nodes: ["w1", "w1", "w2"], pinned: true });
      t.edge.addWorkload({ name: "web", nodes: ["w2", "w2", "w3"], startMs: 20 * SECOND });
      t.edge.script({ node: "w2", runMs: 14 * MINUTE });
      await t.applyPlan({ ...DRAIN, concurrency });
      expect(await fewestReady(t, "web")).toBeGreaterThan(0);
      expect((await t.after(0)).cluster).toMatchObject({ phase: "Succeeded" });
      expect(["spread", "db", "engine", "web"].map((app) => ready(t, app))).toEqual([4, 3, 3, 3]);
    },
  );

  it("keeps a replica while the only nodes that it could move to are in progress too", async () => {
    const t = await useWorkers();
    for (const node of ["w1", "w2"]) t.edge.addWorkload({ name: `on-${node}`, nodes: [node, node], startMs: SECOND });
    t.edge.script({ node: "w3", runMs: 12 * MINUTE });
    await t.applyPlan({ ...DRAIN, concurrency: 3 });
    expect(await fewestReady(t, "on-w1", "on-w2")).toBe(1);
    expect((await t.after(0)).cluster).toMatchObject({ phase: "Succeeded" });
  });

  it("drains a lone node of replicas that cannot move, and waits for them after the uncordon", async () => {
    const t = await useWorkers(1);
    t.edge.addWorkload({ name: "web", nodes: ["w1", "w1"], startMs: 10 * SECOND });
    await t.applyPlan(DRAIN);
    await t.world.runUntil(() => t.actions().includes("uncordon w1"));
    expect((await t.after(SECOND)).nodes.w1).toMatchObject({ phase: "Verifying" });
    expect((await t.after(20 * SECOND)).cluster).toMatchObject({ phase: "Succeeded" });
  });

  it.each([1, 2])(
    "does not wait for what needs a node that somebody else has cordoned (%i at once)",
    async (concurrency) => {
      const t = await useWorkers();
      t.edge.addWorkload({ name: "db", kind: "StatefulSet", nodes: ALL, pinned: true });
      t.edge.addWorkload({ name: "engine", kind: "Operator", nodes: ["w1"], pinned: true });
      t.edge.cordon("w1");
      await t.applyPlan({ ...DRAIN, concurrency });
      expect((await t.after(30 * SECOND)).cluster).toMatchObject({ phase: "Succeeded" });
      expect(t.cordoned()).toEqual(["s1", "w1"]);
    },
  );

  it("keeps the last Ready replica while one that somebody else started is on its way", async () => {
    const t = await useWorkers();
    t.edge.addWorkload({ name: "web", nodes: ["w1"], startMs: 20 * SECOND }).scale(2);
    await t.applyPlan(DRAIN);
    expect(await fewestReady(t, "web")).toBe(1);
    expect((await t.after(0)).cluster).toMatchObject({ phase: "Succeeded" });
  });
});

it("keeps the last Ready replica while one that has waited long for a node is starting", async () => {
  const t = await useWorkers(2);
  t.edge.cordon("w2");
  t.edge.addWorkload({ name: "web", nodes: ["w1"], startMs: 20 * SECOND, onePerNode: true }).scale(2);
  await t.world.runFor(5 * MINUTE);
  t.edge.uncordon("w2");
  await t.applyPlan(DRAIN);
  expect(await fewestReady(t, "web")).toBe(1);
});

describe.each(["w1", "w2", "w3"])("of two replicas on w1 and %s that had restarted lately, the second", (second) => {
  async function useRestarted(kind: string): Promise<TestCluster> {
    const t = await useWorkers(3);
    t.edge.addWorkload({ name: "other", nodes: ["w2"] });
    t.edge.addWorkload({ name: "web", kind, nodes: ["w1", second], startMs: 5 * SECOND });
    t.edge.breakPods({ workload: "web" }).release();
    await t.world.runFor(3 * MINUTE);
    return t;
  }

  it.each(["Deployment", "StatefulSet", "Operator"])("stays while a %s's new pod fails", async (kind) => {
    const t = await useRestarted(kind);
    t.edge.breakPods({ workload: "web", onlyNew: true });
    await t.applyPlan(DRAIN);
    expect((await t.after(2 * MINUTE)).cluster).toMatchObject({ phase: "Blocked", reason: "WorkloadUnhealthy" });
    expect(await fewestReady(t, "web")).toBe(1);
  });

  it.each(["Deployment", "StatefulSet", "Operator"])("goes once a %s's new pod is Ready", async (kind) => {
    const t = await useRestarted(kind);
    await t.applyPlan(DRAIN);
    expect(await fewestReady(t, "web")).toBe(1);
    expect((await t.after(0)).cluster).toMatchObject({ phase: "Succeeded" });
  });
});

it("another Upgrade does not evict the last Ready replica that a failed one has left", async () => {
  const t = await useWorkers(2);
  t.edge.addWorkload({ name: "web", nodes: ["w1", "w2"] });
  const fault = t.edge.breakPods({ workload: "web", onlyNew: true });
  await t.applyPlan(DRAIN);
  expect((await t.after(15 * MINUTE)).cluster).toMatchObject({ phase: "Failed", reason: "WorkloadUnhealthy" });

  const nodeSelector = { matchLabels: { "kubernetes.io/hostname": "w2" } };
  await t.home.apply([plan("patch", { ...OS_IMAGE, ...DRAIN, nodeSelector }), upgrade("os", ["patch"])]);
  await t.world.runFor(5 * MINUTE);
  expect([ready(t, "web"), (await t.home.status("os")).reason]).toEqual([1, "WorkloadUnhealthy"]);

  fault.release();
  await t.world.runFor(5 * MINUTE);
  expect(await t.home.status("os")).toMatchObject({ phase: "Succeeded" });
});

describe("no alarm is raised by", () => {
  it.each(["Deployment", "DaemonSet"])("a %s that was broken before", async (kind) => {
    const t = await useWorkers();
    t.edge.addWorkload({ name: "web", kind, nodes: ALL });
    t.edge.breakPods({ workload: "web" });
    await t.applyPlan(DRAIN);
    expect((await t.after(30 * SECOND)).cluster).toMatchObject({ phase: "Succeeded" });
  });

  it.each([
    [9, "Succeeded"],
    [11, "Blocked"],
  ])("a pod that restarted lately: %i minutes before, the cluster is %s", async (minutes, phase) => {
    const t = await useWorkers();
    t.edge.addWorkload({ name: "flaky", kind: "DaemonSet", nodes: ["w1"] });
    t.edge.breakPods({ workload: "flaky" }).release();
    await t.world.runFor(minutes * MINUTE);
    t.edge.breakPods({ workload: "flaky", onVersion: NEW });
    await t.applyPlan(DRAIN);
    expect((await t.after(30 * SECOND)).cluster).toMatchObject({ phase });
  });

  const CHANGES = {
    "scaled down": (web) => web.scale(0),
    redeployed: (web) => web.redeploy(),
    deleted: (web) => web.remove(),
  };
  for (const [change, apply] of Object.entries(CHANGES)) {
    it.each(["Deployment", "StatefulSet", "Operator"])(`a %s that is ${change} meanwhile`, async (kind) => {
      const t = await useWorkers();
      const web = t.edge.addWorkload({ name: "web", kind, nodes: ["w1"] });
      t.edge.breakPods({ workload: "web", onlyNew: true });
      await t.applyPlan(DRAIN);
      expect((await t.after(MINUTE)).cluster).toMatchObject({ reason: "WorkloadUnhealthy" });
      apply(web);
      expect((await t.after(30 * SECOND)).cluster).toMatchObject({ phase: "Succeeded" });
    });
  }

  it("a Job's pod, or a drained pod with no controller", async () => {
    const t = await useWorkers();
    t.edge.addPod({ name: "report", node: "w1", controller: "Job" });
    t.edge.addPod({ name: "debug", node: "w1", controller: "none" });
    await t.applyPlan({ drain: { force: true } });
    expect((await t.after(30 * SECOND)).cluster).toMatchObject({ phase: "Succeeded" });
  });

  it("a workload that may not be read and makes no new pod, which is taken as scaled down", async () => {
    const t = await useWorkers();
    t.edge.forbid("workloads");
    const db = t.edge.addWorkload({ name: "db", kind: "StatefulSet", nodes: ["w1", "w2"] });
    await t.applyPlan(DRAIN);
    await untilJobOn(t, "w1");
    db.scale(1);
    const { cluster, nodes } = await t.after(MINUTE);
    expect(cluster.phase).toBe("Succeeded");
    expect(nodes.w1.warnings).toEqual([expect.stringMatching(/StatefulSet default\/db .* taken as scaled down/)]);
  });

  it("an operator that may not be read, and that takes the evicted pod's successor away again", async () => {
    const t = await useWorkers();
    t.edge.forbid("workloads");
    const db = t.edge.addWorkload({ name: "db", kind: "Operator", nodes: ["w1", "w2"] });
    const fault = t.edge.breakPods({ workload: "db", onlyNew: true });
    await t.applyPlan(DRAIN);
    expect((await t.after(MINUTE)).cluster).toMatchObject({ reason: "WorkloadUnhealthy" });
    db.scale(1);
    fault.release();
    expect((await t.after(2 * MINUTE)).cluster).toMatchObject({ phase: "Succeeded" });
  });
});

describe("a node that flaps", () => {
  it("holds the next until it has stayed Ready, even if nobody saw it go down", async () => {
    const t = await useWorkers();
    const job = t.edge.script({ node: "w2", hold: true });
    await t.applyPlan(DRAIN);
    await t.after(10 * SECOND);
    t.edge.setReady("w1", false);
    t.edge.setReady("w1", true);
    job.release();
    for (let flaps = 0; flaps < 5; flaps++) {
      expect((await t.after(MINUTE)).cluster).toMatchObject({ phase: "Blocked", reason: "NodeFlapping" });
      t.edge.setReady("w1", false);
      expect((await t.after(5 * SECOND)).cluster).toMatchObject({ phase: "Blocked", reason: "NodeFlapping" });
      t.edge.setReady("w1", true);
    }
    await t.after(119 * SECOND);
    expect(upgraded(t)).toEqual(["w1", "w2"]);
    expect((await t.after(20 * SECOND)).cluster).toMatchObject({ phase: "Succeeded" });
  });

  it("keeps a cluster with no soak from being done", async () => {
    const t = await useWorkers();
    await t.applyPlan(DRAIN, { strategy: { health: { stableFor: "10s" } } });
    await untilJobOn(t, "w3");
    t.edge.setReady("w1", false);
    expect((await t.after()).cluster).toMatchObject({ phase: "Blocked", reason: "NodeNotReady" });
    t.edge.setReady("w1", true);
    expect((await t.after(3 * MINUTE)).cluster).toMatchObject({ phase: "Succeeded" });
  });
});

describe("in a soak", () => {
  async function soaking() {
    const t = await useWorkers();
    t.edge.addWorkload({ name: "web", nodes: ALL });
    await t.applyPlan(DRAIN, { stages: [{ name: "canary", soak: "1h" }] });
    await t.world.runFor(MINUTE);
    return { t, rollout: async () => (await t.home.status("up")).phase };
  }

  it("a pod that is down for less than the timeout does not restart it", async () => {
    const { t, rollout } = await soaking();
    for (let times = 0; times < 3; times++) {
      const fault = t.edge.breakPods({ workload: "web" });
      expect((await t.after(8 * MINUTE)).cluster).toMatchObject({ phase: "Succeeded" });
      fault.release();
      await t.world.runFor(8 * MINUTE);
    }
    await t.world.runFor(12 * MINUTE);
    expect(await rollout()).toBe("Succeeded");
  });

  it("a workload that stays short for the whole timeout fails the cluster", async () => {
    const { t } = await soaking();
    t.edge.breakPods({ workload: "web" });
    expect((await t.after(15 * MINUTE)).cluster).toMatchObject({ phase: "Failed", reason: "WorkloadUnhealthy" });
  });

  it("a workload that is short at the end delays it, and does not start it over", async () => {
    const { t, rollout } = await soaking();
    await t.world.runFor(58 * MINUTE);
    const fault = t.edge.breakPods({ workload: "web" });
    await t.world.runFor(5 * MINUTE);
    expect(await rollout()).toBe("Running");
    fault.release();
    await t.world.runFor(2 * MINUTE);
    expect(await rollout()).toBe("Succeeded");
  });
});

describe("the note on the node", () => {
  async function takenOver(t: TestCluster, meanwhile: () => void) {
    t.edge.addWorkload({ name: "cni", kind: "DaemonSet", nodes: ALL });
    t.edge.breakPods({ workload: "cni", node: "w1", onVersion: NEW });
    await t.applyPlan(DRAIN);
    await untilJobOn(t, "w1");
    await t.home.stop();
    meanwhile();
    const other = await t.world.addHome();
    await other.api.importCluster({ name: "edge", credential: t.world.fleet.credentialOf("edge") });
    await other.apply([plan("k3s", DRAIN), upgrade("up", ["k3s"])]);
    await t.world.runFor(3 * MINUTE);
    return (await other.status("up")).clusters[0];
  }

  it("lets another home go on waiting for the same workloads", async () => {
    const t = await useWorkers();
    expect(await takenOver(t, () => {})).toMatchObject({ phase: "Blocked", reason: "WorkloadUnhealthy" });
    expect(upgraded(t)).toEqual(["w1"]);
  });

  it("may be missing, and then Ready suffices, with a warning", async () => {
    const t = await useWorkers();
    const { phase, nodes } = await takenOver(t, () => t.edge.annotate("w1", { [BASELINE_MARK]: null }));
    expect(phase).toBe("Succeeded");
    expect(nodes.find(({ name }) => name === "w1").warnings).toEqual([expect.stringContaining("has no record")]);
  });

  it("is bounded, while the home that wrote it waits for more", async () => {
    const t = await useWorkers();
    for (let index = 100; index < 300; index++) t.edge.addWorkload({ name: `app-${index}`, nodes: ["w1"] });
    t.edge.breakPods({ workload: "app-299", onlyNew: true });
    await t.applyPlan(DRAIN);
    expect((await t.after(20 * SECOND)).cluster.message).toContain("Deployment default/app-299");
    expect(t.edge.node("w1").annotations[BASELINE_MARK].length).toBeLessThanOrEqual(16 * 1024);
  });
});

it("waits for the workloads of a worker that leaves after its upgrade, and then skips it", async () => {
  const t = await useWorkers();
  t.edge.addWorkload({ name: "web", nodes: ["w1"], startMs: 3 * MINUTE });
  await t.applyPlan(DRAIN);
  await t.after(10 * SECOND);
  t.edge.removeNode("w1");
  await t.after(2 * MINUTE);
  expect(upgraded(t)).toEqual([]);
  expect((await t.after(2 * MINUTE)).nodes.w1).toMatchObject({ phase: "Skipped", reason: "NodeGone" });
});

describe("restartSingletons", () => {
  const RESTART = { strategy: { restartSingletons: true } };

  it("moves a one-replica Deployment with no downtime, past its budget", async () => {
    const t = await useWorkers();
    t.edge.addWorkload({ name: "till", nodes: ["w1"], startMs: 12 * SECOND });
    t.edge.addBudget({ name: "till", matchLabels: { app: "till" }, minAvailable: 1 });
    await t.applyPlan(DRAIN, RESTART);
    expect(await fewestReady(t, "till")).toBe(1);
    expect((await t.after(0)).cluster).toMatchObject({ phase: "Succeeded" });
    expect(t.actions("eviction")).toEqual([]);
  });

  it("holds with the health checks off, under which other workloads are evicted at once", async () => {
    const t = await useWorkers();
    t.edge.addWorkload({ name: "till", nodes: ["w1"], startMs: 12 * SECOND });
    t.edge.addWorkload({ name: "web", nodes: ["w1", "w1"] });
    t.edge.breakPods({ workload: "web", onlyNew: true });
    await t.applyPlan(DRAIN, { strategy: { restartSingletons: true, health: false } });
    expect(await fewestReady(t, "till")).toBe(1);
    expect([(await t.after(0)).cluster.phase, ready(t, "web")]).toEqual(["Succeeded", 0]);
  });

  it("evicts the new pod if it came to the same node, which somebody had uncordoned", async () => {
    const t = await useWorkers(1);
    t.edge.addWorkload({ name: "till", nodes: ["w1"], pinned: true });
    await t.applyPlan(DRAIN, RESTART);
    await t.world.runUntil(() => t.actions("restart").length > 0);
    await t.home.stop();
    await t.world.runFor(3 * SECOND);
    t.edge.uncordon("w1");
    await t.world.runFor(20 * SECOND);
    await t.home.restart();
    expect((await t.after(5 * MINUTE)).cluster).toMatchObject({ phase: "Succeeded" });
    expect(t.actions("eviction").at(-1)).toContain("till-h2");
  });

  it("keeps the old pod when the new one never starts", async () => {
    const t = await useWorkers();
    t.edge.addWorkload({ name: "till", nodes: ["w1"] });
    t.edge.breakPods({ workload: "till", onlyNew: true });
    await t.applyPlan(DRAIN, RESTART);
    expect(await fewestReady(t, "till")).toBe(1);
    expect((await t.after(0)).cluster).toMatchObject({ phase: "Failed", reason: "WorkloadUnhealthy" });
    expect(t.cordoned()).toEqual(["s1"]);
  });

  it.each([
    ["is off", {}, {}, []],
    ["would stop the old pod first", RESTART, { recreate: true }, []],
    ["finds no other node", RESTART, { pinned: true }, ["restart w2 till"]],
  ])("evicts where it %s", async (_what, spec, setup, restarts) => {
    const t = await useWorkers(2);
    t.edge.addWorkload({ name: "till", nodes: ["w2"], ...setup });
    await t.applyPlan(DRAIN, spec);
    expect((await t.after(MINUTE)).cluster).toMatchObject({ phase: "Succeeded" });
    expect(t.actions("restart", "eviction")).toEqual([...restarts, expect.stringMatching(/^eviction w2 till/)]);
  });

  it("evicts, with a warning, where the restart is forbidden", async () => {
    const t = await useWorkers(2);
    t.edge.addWorkload({ name: "till", nodes: ["w2"] });
    t.edge.forbid("restartDeployment");
    await t.applyPlan(DRAIN, RESTART);
    const { cluster, nodes } = await t.after(MINUTE);
    expect(cluster.phase).toBe("Succeeded");
    expect(nodes.w2.warnings).toEqual([expect.stringContaining("patch deployments")]);
  });
});
