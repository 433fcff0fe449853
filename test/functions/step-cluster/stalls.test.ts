import { describe, expect, it } from "vitest";
import type { NodeSetup } from "../../../sandbox/cluster.ts";
import { HOUR, MINUTE, SECOND } from "../../../shared/time/clock.ts";
import { NEW, OS_PATCH, plan, upgrade, WORKERS } from "../../support/documents.ts";
import { NIGHTLY } from "../../support/nightly.ts";
import { servers, workers } from "../../support/nodes.ts";
import { type TestCluster, UPGRADE, useCluster } from "../../support/sandbox-cluster.ts";
import { peakCordoned } from "../../support/sandbox-history.ts";
import { stallAt, TOUCHED, UNTOUCHED } from "./stall-node.ts";

const BEFORE_ITS_JOB = ["pull", "prepare", "drain"] as const;

describe("a container that fails every time", () => {
  it.each([0, 1, 4])("fails its node after %i retries, which stays cordoned, and no other starts", async (retries) => {
    const t = await useCluster(workers(2));
    t.edge.script({ exitCode: 7, logs: ["unpacking", "disk full"] });
    await t.applyPlan({}, { strategy: { retries } });
    const { cluster, nodes } = await t.after(HOUR);
    expect(cluster).toMatchObject({ phase: "Failed", reason: "JobFailed" });
    expect(nodes).toMatchObject({ w2: { phase: "Pending" } });
    expect(cluster.message).toMatch(/node w1 .*exit code 7.*disk full.*stays cordoned/);
    const { upgrades } = await t.home.api.explain({ cluster: "edge", node: "w1" });
    expect(upgrades[0]?.nodes[0]?.logs).toEqual(["unpacking", "disk full"]);
    expect(t.actions()).toEqual(["cordon w1", "jobCreated w1 upgrade"]);
    expect(t.actions("podStarted")).toHaveLength(retries + 1);
  });

  it("costs no cordon when it is the prepare container", async () => {
    const t = await useCluster(workers(2));
    t.edge.script({ step: "prepare", exitCode: 1 });
    await t.applyPlan({ prepare: { image: "registry.example.com/prepare" } });
    expect((await t.after(HOUR)).cluster).toMatchObject({ phase: "Failed", reason: "JobFailed" });
    expect(t.actions()).toEqual([]);
  });

  it.each([...UNTOUCHED, ...TOUCHED])("lets a node at the %s finish only if its upgrade has begun", async (point) => {
    const t = await useCluster(workers(3));
    const failing = t.edge.script({ node: "w2", hold: true, exitCode: 1 });
    const stall = await stallAt(t, point, { concurrency: 2 }, { strategy: { prePull: true, retries: 0 } });
    failing.release();
    await t.after(MINUTE);
    stall.release();
    const phase = TOUCHED.some((each) => each === point) ? "Succeeded" : "Pending";
    expect(await t.after()).toMatchObject({
      cluster: { phase: "Failed" },
      nodes: { w1: { phase }, w3: { phase: "Pending" } },
    });
    expect([t.cordoned(), t.liveJobs()]).toEqual([["w2"], []]);
  });
});

describe("a NotReady worker", () => {
  it.each([{}, OS_PATCH])(
    "takes no slot, blocks the cluster at the end, and is upgraded on its return",
    async (spec) => {
      const t = await useCluster(workers(3));
      t.edge.setReady("w1", false);
      await t.applyPlan({ ...spec, nodeSelector: WORKERS });
      const { cluster, nodes } = await t.after(HOUR);
      expect(cluster).toMatchObject({ phase: "Blocked", reason: "NodeNotReady" });
      expect(nodes).toMatchObject({ w1: { phase: "Pending" } });
      expect(cluster.message).toContain("Node w1 is NotReady");
      expect(t.actions("cordon")).toEqual(["cordon w2", "cordon w3"]);
      t.edge.setReady("w1", true);
      expect((await t.after(10 * MINUTE)).cluster).toMatchObject({ phase: "Succeeded" });
    },
  );

  it.each(["deleted", "skipped"])("holds nothing up once it is %s, as its message advises", async (how) => {
    const t = await useCluster(workers(2));
    t.edge.setReady("w1", false);
    await t.applyPlan();
    await t.after();
    if (how === "deleted") t.edge.removeNode("w1");
    else await t.home.api.skip({ ...UPGRADE, cluster: "edge", node: "w1" });
    expect(await t.after(10 * MINUTE)).toMatchObject({
      cluster: { phase: "Succeeded" },
      nodes: { w1: { phase: "Skipped" } },
    });
  });

  it("is passed over when it goes down while it waits in line", async () => {
    const t = await useCluster(workers(3));
    const stall = await stallAt(t, "upgrade");
    t.edge.setReady("w2", false);
    stall.release();
    expect(await t.after()).toMatchObject({ cluster: { phase: "Blocked" }, nodes: { w2: { reason: "NodeNotReady" } } });
    expect(t.actions("cordon")).toEqual(["cordon w1", "cordon w3"]);
  });

  it("gives up its slot and its cordon when it goes down while it drains", async () => {
    const t = await useCluster(workers(2));
    const stall = await stallAt(t, "drain");
    t.edge.setReady("w1", false);
    expect(await t.after()).toMatchObject({
      cluster: {
        phase: "Blocked",
      },
      nodes: { w1: { phase: "Pending", reason: "NodeNotReady" }, w2: { phase: "Succeeded" } },
    });
    expect(t.cordoned()).toEqual([]);
    stall.release();
    t.edge.setReady("w1", true);
    expect((await t.after(10 * MINUTE)).cluster).toMatchObject({ phase: "Succeeded" });
  });

  it("is not blamed on an upgrade that it had for another hash of the same version", async () => {
    const t = await useCluster(workers(2));
    await t.applyPlan({ ...OS_PATCH, nodeSelector: WORKERS });
    await t.after();
    t.edge.setReady("w1", false);
    await t.applyPlan({ ...OS_PATCH, nodeSelector: WORKERS, serviceAccountName: "patcher" });
    const { nodes } = await t.after();
    expect(nodes).toMatchObject({ w1: { reason: "NodeNotReady" }, w2: { phase: "Succeeded" } });
  });
});

describe("an upgraded node that goes NotReady", () => {
  it.each(BEFORE_ITS_JOB)("halts the cluster, also for a node that is at the %s, until it is back", async (point) => {
    const t = await useCluster([...workers(2), ...servers(1, [], "a")]);
    const stall = await stallAt(t, point);
    t.edge.setReady("a1", false);
    stall.release();
    const { cluster } = await t.after();
    expect(cluster).toMatchObject({ phase: "Blocked", reason: "NodeNotReady" });
    expect(cluster.message).toContain("Node a1 is NotReady since its upgrade");
    expect([t.actions("jobCreated"), t.cordoned()]).toEqual([["jobCreated a1 upgrade"], []]);
    t.edge.setReady("a1", true);
    expect((await t.after(10 * MINUTE)).cluster).toMatchObject({ phase: "Succeeded" });
  });

  it.each(["deleted", "skipped"])("halts it no longer once it is %s, as its message advises", async (how) => {
    const t = await useCluster([...workers(2), ...servers(1, [], "a")]);
    const stall = await stallAt(t, "upgrade");
    t.edge.setReady("a1", false);
    stall.release();
    expect(await t.after()).toMatchObject({ cluster: { phase: "Blocked" }, nodes: { w2: { phase: "Pending" } } });
    if (how === "deleted") t.edge.removeNode("a1");
    else await t.home.api.skip({ ...UPGRADE, cluster: "edge", node: "a1" });
    expect((await t.after(10 * MINUTE)).cluster).toMatchObject({ phase: "Succeeded" });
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
  ])("of %i etcd members, %i are in progress at most, whatever the concurrency", async (members, most) => {
    const t = await useCluster([...servers(members), ...servers(2, [], "a")]);
    t.edge.script({ reboot: { forMs: 20 * SECOND } });
    await t.applyPlan({ concurrency: 10, drain: {} });
    const { warnings } = (await t.after(SECOND)).cluster;
    expect(warnings?.join()).toContain(members <= 2 ? "Servers go one at a time" : `${most} at a time`);
    expect((await t.after(20 * MINUTE)).cluster).toMatchObject({ phase: "Succeeded" });
    expect([peakCordoned(t.edge, "s"), peakCordoned(t.edge, "a")]).toEqual([most, 2]);
    expect(t.actions("cordon").slice(-2)).toEqual(["cordon a1", "cordon a2"]);
  });

  it.each<[string, NodeSetup[], Record<string, number>]>([
    ["kubeadm's labels", servers(3, ["control-plane"]).map((node) => ({ ...node, roleValue: "" })), { s: 1 }],
    ["the master label", servers(5, ["master"]), { s: 2 }],
    ["etcd on nodes of its own", [...servers(3, ["etcd"], "e"), ...servers(2, ["control-plane"])], { e: 1, s: 1 }],
  ])("keep quorum and an API server with %s", async (_layout, nodes, peaks) => {
    const t = await useCluster(nodes);
    await t.applyPlan({ concurrency: 10 });
    expect((await t.after()).cluster).toMatchObject({ phase: "Succeeded" });
    for (const [prefix, most] of Object.entries(peaks)) expect(peakCordoned(t.edge, prefix)).toBe(most);
  });

  it.each([
    [2, "s1", {}],
    [3, "s3", {}],
    [5, "s2", {}],
    [3, "s3", OS_PATCH],
    [3, "s3", { nodeSelector: { matchLabels: { "kubernetes.io/hostname": "s1" } } }],
  ])("of %i are all left alone while %s is NotReady, under %j", async (count, down, spec) => {
    const t = await useCluster([...servers(count), ...servers(1, [], "w")]);
    t.edge.setReady(down, false);
    await t.applyPlan({ concurrency: 5, ...spec });
    const { cluster } = await t.after(HOUR);
    expect(cluster).toMatchObject({ phase: "Blocked", reason: "NodeNotReady" });
    expect(cluster.message).toContain(`Server ${down} is NotReady`);
    expect(t.actions()).toEqual([]);
    t.edge.setReady(down, true);
    expect((await t.after(10 * MINUTE)).cluster).toMatchObject({ phase: "Succeeded" });
  });

  it("are cordoned again only once for each return of one that flaps", async () => {
    const t = await useCluster(servers(3, undefined, "w"));
    await stallAt(t, "drain");
    for (const ready of [false, true, false, true]) {
      t.edge.setReady("w3", ready);
      await t.after(3 * MINUTE);
    }
    expect(t.actions("cordon")).toEqual(["cordon w1", "cordon w1", "cordon w1"]);
  });

  it("are left alone though the NotReady one is skipped", async () => {
    const t = await useCluster(servers(3));
    t.edge.setReady("s3", false);
    await t.applyPlan();
    await t.after();
    await t.home.api.skip({ ...UPGRADE, cluster: "edge", node: "s3" });
    expect((await t.after()).cluster).toMatchObject({ phase: "Blocked", reason: "NodeNotReady" });
    expect(t.actions()).toEqual([]);
  });

  it.each(UNTOUCHED)("are released from the %s when another goes down", async (point) => {
    const t = await useCluster(servers(3, undefined, "w"));
    const stall = await stallAt(t, point);
    t.edge.setReady("w3", false);
    await t.after(MINUTE);
    expect(t.cordoned()).toEqual([]);
    stall.release();
    expect((await t.after()).cluster).toMatchObject({ phase: "Blocked", reason: "NodeNotReady" });
    expect([t.actions("podStarted"), t.cordoned()]).toEqual([[], []]);
  });

  it("wait, drained, for one that restarts in its own upgrade", async () => {
    const t = await useCluster(servers(5, undefined, "w"));
    t.edge.script({ node: "w2", reboot: { forMs: 4 * MINUTE } });
    const stall = await stallAt(t, "drain", { concurrency: 2 });
    stall.release();
    expect((await t.after(MINUTE)).nodes.w1?.message).toContain("waits for server w2");
    expect(t.actions("jobCreated")).toEqual(["jobCreated w2 upgrade"]);
    expect((await t.after(10 * MINUTE)).cluster).toMatchObject({ phase: "Succeeded" });
    expect(t.actions("cordon")).toHaveLength(5);
  });

  it("are not drained further when one is down for no known reason, beside one that restarts", async () => {
    const t = await useCluster(servers(5, undefined, "w"));
    t.edge.script({ node: "w2", reboot: { forMs: 8 * MINUTE } });
    await stallAt(t, "drain", { concurrency: 2 });
    t.edge.setReady("w5", false);
    await t.after(MINUTE);
    expect(t.cordoned()).toEqual(["w2"]);
  });
});

describe("two Plans that select one node", () => {
  it.each([
    ["one Upgrade", [upgrade("up", ["k3s", "patch"])]],
    ["two Upgrades", [upgrade("up", ["k3s"]), upgrade("os", ["patch"])]],
  ])("run one after the other under %s", async (_how, upgrades) => {
    const t = await useCluster(workers(2));
    t.edge.script({ plan: "k3s", runMs: MINUTE });
    t.edge.script({ plan: "patch", runMs: MINUTE, keepVersion: true });
    const shared = { concurrency: 2, nodeSelector: WORKERS };
    await t.home.apply([plan("k3s", shared), plan("patch", { ...OS_PATCH, ...shared }), ...upgrades]);
    expect((await t.after(20 * MINUTE)).cluster).toMatchObject({ phase: "Succeeded" });
    const oneJob = ["jobCreated w1 upgrade", "jobCreated w2 upgrade", "podEnded w1 upgrade", "podEnded w2 upgrade"];
    expect(t.actions("jobCreated", "podEnded")).toEqual([...oneJob, ...oneJob]);
    expect(t.edge.node("w1")).toMatchObject({ kubeletVersion: NEW, unschedulable: false });
  });

  it("do not run the second where the first has failed", async () => {
    const t = await useCluster(workers(2));
    t.edge.script({ plan: "k3s", exitCode: 1 });
    await t.home.apply([
      plan("k3s"),
      plan("patch", { ...OS_PATCH, nodeSelector: WORKERS }),
      upgrade("up", ["k3s", "patch"]),
    ]);
    expect((await t.after(HOUR)).cluster).toMatchObject({ phase: "Failed", reason: "JobFailed" });
    expect(t.actions("jobCreated")).toEqual(["jobCreated w1 upgrade"]);
  });
});

it.each<[string, (t: TestCluster) => unknown]>([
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
  const t = await useCluster(workers(1));
  stage(t);
  await t.applyPlan({ drain: {} });
  // An hour passes the threshold twice. A drain is polled too often to run that long every time.
  await t.after(reason === "Draining" && !NIGHTLY ? 35 * MINUTE : 65 * MINUTE);
  const { items } = await t.home.api.listEvents({});
  expect(items.filter(({ type }) => type === "Stalled")).toMatchObject([{ reason }]);
});
