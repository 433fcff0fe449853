import { describe, expect, it } from "vitest";
import type { NodeSetup } from "../../../sandbox/cluster.ts";
import { HOUR, MINUTE, SECOND } from "../../../shared/time/clock.ts";
import { NEW, plan, upgrade, WORKERS } from "../../support/documents.ts";
import { OS_PATCH, type Scene, servers, TOUCHED, UNTOUCHED, UPGRADE, useScene, workers } from "./node-scene.ts";

const BEFORE_ITS_JOB = ["pull", "prepare", "drain"] as const;

describe("a container that fails every time", () => {
  it.each([0, 1, 4])("fails its node after %i retries, which stays cordoned, and no other starts", async (retries) => {
    const scene = await useScene();
    scene.edge.script({ exitCode: 7, logs: ["unpacking", "disk full"] });
    await scene.apply({}, { strategy: { retries } });
    const status = await scene.after(HOUR);
    expect(status).toMatchObject({ phase: "Failed", reason: "JobFailed", node: { w2: { phase: "Pending" } } });
    expect(status.message).toMatch(/node w1 .*exit code 7.*disk full.*stays cordoned/);
    const { upgrades } = await scene.home.api.explain({ cluster: "edge", node: "w1" });
    expect(upgrades[0]?.nodes[0]?.logs).toEqual(["unpacking", "disk full"]);
    expect(scene.story()).toEqual(["cordon w1", "jobCreated w1"]);
    expect(scene.story("podStarted")).toHaveLength(retries + 1);
  });

  it("costs no cordon when it is the prepare container", async () => {
    const scene = await useScene();
    scene.edge.script({ step: "prepare", exitCode: 1 });
    await scene.apply({ prepare: { image: "registry.example.com/prepare" } });
    expect(await scene.after(HOUR)).toMatchObject({ phase: "Failed", reason: "JobFailed" });
    expect(scene.story()).toEqual([]);
  });

  it.each([...UNTOUCHED, ...TOUCHED])("lets a node at the %s finish only if its upgrade has begun", async (point) => {
    const scene = await useScene(workers(3));
    const failing = scene.edge.script({ node: "w2", hold: true, exitCode: 1 });
    const hold = await scene.holdAt(point, { concurrency: 2 }, { strategy: { prePull: true, retries: 0 } });
    failing.release();
    await scene.after(MINUTE);
    hold.release();
    const phase = TOUCHED.some((each) => each === point) ? "Succeeded" : "Pending";
    expect(await scene.after()).toMatchObject({ phase: "Failed", node: { w1: { phase }, w3: { phase: "Pending" } } });
    expect([scene.cordoned(), scene.liveJobs()]).toEqual([["w2"], []]);
  });
});

describe("a NotReady worker", () => {
  it.each([{}, OS_PATCH])(
    "takes no slot, blocks the cluster at the end, and is upgraded on its return",
    async (spec) => {
      const scene = await useScene(workers(3));
      scene.edge.setReady("w1", false);
      await scene.apply({ ...spec, nodeSelector: WORKERS });
      const status = await scene.after(HOUR);
      expect(status).toMatchObject({ phase: "Blocked", reason: "NodeNotReady", node: { w1: { phase: "Pending" } } });
      expect(status.message).toContain("Node w1 is NotReady");
      expect(scene.story("cordon")).toEqual(["cordon w2", "cordon w3"]);
      scene.edge.setReady("w1", true);
      expect(await scene.after(10 * MINUTE)).toMatchObject({ phase: "Succeeded" });
    },
  );

  it.each(["deleted", "skipped"])("holds nothing up once it is %s, as its message advises", async (how) => {
    const scene = await useScene();
    scene.edge.setReady("w1", false);
    await scene.apply();
    await scene.after();
    if (how === "deleted") scene.edge.removeNode("w1");
    else await scene.home.api.skip({ ...UPGRADE, cluster: "edge", node: "w1" });
    expect(await scene.after(10 * MINUTE)).toMatchObject({ phase: "Succeeded", node: { w1: { phase: "Skipped" } } });
  });

  it("is passed over when it goes down while it waits in line", async () => {
    const scene = await useScene(workers(3));
    const hold = await scene.holdAt("upgrade");
    scene.edge.setReady("w2", false);
    hold.release();
    expect(await scene.after()).toMatchObject({ phase: "Blocked", node: { w2: { reason: "NodeNotReady" } } });
    expect(scene.story("cordon")).toEqual(["cordon w1", "cordon w3"]);
  });

  it("gives up its slot and its cordon when it goes down while it drains", async () => {
    const scene = await useScene();
    const hold = await scene.holdAt("drain");
    scene.edge.setReady("w1", false);
    expect(await scene.after()).toMatchObject({
      phase: "Blocked",
      node: { w1: { phase: "Pending", reason: "NodeNotReady" }, w2: { phase: "Succeeded" } },
    });
    expect(scene.cordoned()).toEqual([]);
    hold.release();
    scene.edge.setReady("w1", true);
    expect(await scene.after(10 * MINUTE)).toMatchObject({ phase: "Succeeded" });
  });

  it("is not blamed on an upgrade that it had for another hash of the same version", async () => {
    const scene = await useScene();
    await scene.apply({ ...OS_PATCH, nodeSelector: WORKERS });
    await scene.after();
    scene.edge.setReady("w1", false);
    await scene.apply({ ...OS_PATCH, nodeSelector: WORKERS, serviceAccountName: "patcher" });
    const status = await scene.after();
    expect(status.node).toMatchObject({ w1: { reason: "NodeNotReady" }, w2: { phase: "Succeeded" } });
  });
});

describe("an upgraded node that goes NotReady", () => {
  it.each(BEFORE_ITS_JOB)("halts the cluster, also for a node that is at the %s, until it is back", async (point) => {
    const scene = await useScene([...workers(2), ...servers(1, [], "a")]);
    const hold = await scene.holdAt(point);
    scene.edge.setReady("a1", false);
    hold.release();
    const status = await scene.after();
    expect(status).toMatchObject({ phase: "Blocked", reason: "NodeNotReady" });
    expect(status.message).toContain("Node a1 is NotReady since its upgrade");
    expect([scene.story("jobCreated"), scene.cordoned()]).toEqual([["jobCreated a1"], []]);
    scene.edge.setReady("a1", true);
    expect(await scene.after(10 * MINUTE)).toMatchObject({ phase: "Succeeded" });
  });

  it.each(["deleted", "skipped"])("halts it no longer once it is %s, as its message advises", async (how) => {
    const scene = await useScene([...workers(2), ...servers(1, [], "a")]);
    const hold = await scene.holdAt("upgrade");
    scene.edge.setReady("a1", false);
    hold.release();
    expect(await scene.after()).toMatchObject({ phase: "Blocked", node: { w2: { phase: "Pending" } } });
    if (how === "deleted") scene.edge.removeNode("a1");
    else await scene.home.api.skip({ ...UPGRADE, cluster: "edge", node: "a1" });
    expect(await scene.after(10 * MINUTE)).toMatchObject({ phase: "Succeeded" });
  });
});

describe("servers", () => {
  it.each([
    [1, 1],
    [2, 1],
    [3, 1],
    [4, 1],
    [5, 2],
    [7, 3],
  ])("of %i etcd members, %i are in progress at most, whatever the concurrency", async (clusterRollouts, most) => {
    const scene = await useScene([...servers(clusterRollouts), ...servers(2, [], "a")]);
    scene.edge.script({ reboot: { forMs: 20 * SECOND } });
    await scene.apply({ concurrency: 10, drain: {} });
    const { warnings } = await scene.after(SECOND);
    expect(warnings?.join()).toContain(clusterRollouts <= 2 ? "Servers go one at a time" : `${most} at a time`);
    expect(await scene.after(20 * MINUTE)).toMatchObject({ phase: "Succeeded" });
    expect([scene.peakCordoned("s"), scene.peakCordoned("a")]).toEqual([most, 2]);
    expect(scene.story("cordon").slice(-2)).toEqual(["cordon a1", "cordon a2"]);
  });

  it.each<[string, NodeSetup[], Record<string, number>]>([
    ["kubeadm's labels", servers(3, ["control-plane"]).map((node) => ({ ...node, roleValue: "" })), { s: 1 }],
    ["the master label", servers(5, ["master"]), { s: 2 }],
    ["etcd on nodes of its own", [...servers(3, ["etcd"], "e"), ...servers(2, ["control-plane"])], { e: 1, s: 1 }],
  ])("keep quorum and an API server with %s", async (_layout, nodes, peaks) => {
    const scene = await useScene(nodes);
    await scene.apply({ concurrency: 10 });
    expect(await scene.after()).toMatchObject({ phase: "Succeeded" });
    for (const [prefix, most] of Object.entries(peaks)) expect(scene.peakCordoned(prefix)).toBe(most);
  });

  it.each([
    [2, "s1", {}],
    [3, "s3", {}],
    [5, "s2", {}],
    [3, "s3", OS_PATCH],
    [3, "s3", { nodeSelector: { matchLabels: { "kubernetes.io/hostname": "s1" } } }],
  ])("of %i are all left alone while %s is NotReady, under %j", async (count, down, spec) => {
    const scene = await useScene([...servers(count), ...servers(1, [], "w")]);
    scene.edge.setReady(down, false);
    await scene.apply({ concurrency: 5, ...spec });
    const status = await scene.after(HOUR);
    expect(status).toMatchObject({ phase: "Blocked", reason: "NodeNotReady" });
    expect(status.message).toContain(`Server ${down} is NotReady`);
    expect(scene.story()).toEqual([]);
    scene.edge.setReady(down, true);
    expect(await scene.after(10 * MINUTE)).toMatchObject({ phase: "Succeeded" });
  });

  it("are cordoned again only once for each return of one that flaps", async () => {
    const scene = await useScene(servers(3, undefined, "w"));
    await scene.holdAt("drain");
    for (const ready of [false, true, false, true]) {
      scene.edge.setReady("w3", ready);
      await scene.after(3 * MINUTE);
    }
    expect(scene.story("cordon")).toEqual(["cordon w1", "cordon w1", "cordon w1"]);
  });

  it("are left alone though the NotReady one is skipped", async () => {
    const scene = await useScene(servers(3));
    scene.edge.setReady("s3", false);
    await scene.apply();
    await scene.after();
    await scene.home.api.skip({ ...UPGRADE, cluster: "edge", node: "s3" });
    expect(await scene.after()).toMatchObject({ phase: "Blocked", reason: "NodeNotReady" });
    expect(scene.story()).toEqual([]);
  });

  it.each(UNTOUCHED)("are given back from the %s when another goes down", async (point) => {
    const scene = await useScene(servers(3, undefined, "w"));
    const hold = await scene.holdAt(point);
    scene.edge.setReady("w3", false);
    await scene.after(MINUTE);
    expect(scene.cordoned()).toEqual([]);
    hold.release();
    expect(await scene.after()).toMatchObject({ phase: "Blocked", reason: "NodeNotReady" });
    expect([scene.story("podStarted"), scene.cordoned()]).toEqual([[], []]);
  });

  it("wait, drained, for one that restarts in its own upgrade", async () => {
    const scene = await useScene(servers(5, undefined, "w"));
    scene.edge.script({ node: "w2", reboot: { forMs: 4 * MINUTE } });
    const hold = await scene.holdAt("drain", { concurrency: 2 });
    hold.release();
    expect((await scene.after(MINUTE)).node.w1?.message).toContain("waits for server w2");
    expect(scene.story("jobCreated")).toEqual(["jobCreated w2"]);
    expect(await scene.after(10 * MINUTE)).toMatchObject({ phase: "Succeeded" });
    expect(scene.story("cordon")).toHaveLength(5);
  });

  it("are not drained further when one is down for no known reason, beside one that restarts", async () => {
    const scene = await useScene(servers(5, undefined, "w"));
    scene.edge.script({ node: "w2", reboot: { forMs: 8 * MINUTE } });
    await scene.holdAt("drain", { concurrency: 2 });
    scene.edge.setReady("w5", false);
    await scene.after(MINUTE);
    expect(scene.cordoned()).toEqual(["w2"]);
  });
});

describe("two Plans that select one node", () => {
  it.each([
    ["one Upgrade", [upgrade("nodes", ["k3s", "patch"])]],
    ["two Upgrades", [upgrade("nodes", ["k3s"]), upgrade("os", ["patch"])]],
  ])("take turns under %s", async (_how, upgrades) => {
    const scene = await useScene();
    scene.edge.script({ plan: "k3s", runMs: MINUTE });
    scene.edge.script({ plan: "patch", runMs: MINUTE, keepVersion: true });
    const shared = { concurrency: 2, nodeSelector: WORKERS };
    await scene.home.apply([plan("k3s", shared), plan("patch", { ...OS_PATCH, ...shared }), ...upgrades]);
    expect(await scene.after(20 * MINUTE)).toMatchObject({ phase: "Succeeded" });
    const turn = ["jobCreated w1", "jobCreated w2", "podEnded w1", "podEnded w2"];
    expect(scene.story("jobCreated", "podEnded")).toEqual([...turn, ...turn]);
    expect(scene.edge.node("w1")).toMatchObject({ kubeletVersion: NEW, unschedulable: false });
  });

  it("do not run the second where the first has failed", async () => {
    const scene = await useScene();
    scene.edge.script({ plan: "k3s", exitCode: 1 });
    await scene.home.apply([
      plan("k3s"),
      plan("patch", { ...OS_PATCH, nodeSelector: WORKERS }),
      upgrade("nodes", ["k3s", "patch"]),
    ]);
    expect(await scene.after(HOUR)).toMatchObject({ phase: "Failed", reason: "JobFailed" });
    expect(scene.story("jobCreated")).toEqual(["jobCreated w1"]);
  });
});

it.each<[string, (scene: Scene) => unknown]>([
  ["NodeNotReady", ({ edge }) => edge.setReady("w1", false)],
  ["Draining", ({ edge }) => edge.addPod({ name: "web", node: "w1", stuck: true })],
  [
    "DisruptionBudget",
    ({ edge }) => {
      edge.addPod({ name: "web", node: "w1", labels: { app: "web" } });
      edge.addBudget({ name: "keep-one", matchLabels: { app: "web" }, minAvailable: 1 });
    },
  ],
])("reports a cluster that %s holds for half an hour as Stalled, once", async (reason, stage) => {
  const scene = await useScene(workers(1));
  stage(scene);
  await scene.apply({ drain: {} });
  await scene.after(65 * MINUTE);
  const { items } = await scene.home.api.listEvents({});
  expect(items.filter(({ type }) => type === "Stalled")).toMatchObject([{ reason }]);
});
