import { describe, expect, it } from "vitest";
import { HOUR, MINUTE } from "../../../shared/time/clock.ts";
import { NEW, plan, upgrade } from "../../support/documents.ts";
import { server, worker } from "../../support/nodes.ts";
import { saying } from "../../support/report.ts";
import { type TestCluster, useCluster } from "../../support/sandbox-cluster.ts";

const UP = { upgrade: "up" };
const SCALE_DOWN_DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
const DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt";

function twoWorkers(): Promise<TestCluster> {
  return useCluster([server("s1", { version: NEW }), worker("w1"), worker("w2")]);
}

function taint(t: TestCluster, node: string, key: string): void {
  t.edge.show(node, { taints: [{ key, value: "", effect: "NoSchedule" }] });
}

async function withLostWorker(run?: { clusters: string[] }): Promise<TestCluster> {
  const t = await twoWorkers();
  t.edge.script({ node: "w1", reboot: { from: "start" } });
  await t.home.apply([plan("k3s"), upgrade("up", ["k3s"])], run);
  await t.after(MINUTE);
  t.edge.removeNode("w1");
  await t.ended();
  return t;
}

describe("a node that vanishes during its upgrade", () => {
  it.each([{ hold: true }, { reboot: { from: "start" } }, { reboot: {} }] as const)(
    "has failed, and no other starts: %j",
    async (script) => {
      const t = await twoWorkers();
      t.edge.script({ node: "w1", ...script });
      await t.apply([plan("k3s")]);
      await t.after(MINUTE);
      t.edge.removeNode("w1");

      const { status, nodes } = await t.after(HOUR);
      expect(status.phase).toBe("Failed");
      expect(nodes.w1).toMatchObject(saying("Failed", "NodeLost", "w1", "fleetroll skip up edge/w1"));
      expect(t.lines("jobCreated")).toEqual(["jobCreated w1 upgrade"]);
      expect(t.edge.jobs()).toEqual([]);
    },
  );

  it("has failed too if its container started and its pod went while fleetroll was away", async () => {
    const t = await twoWorkers();
    const registry = t.edge.script({ node: "w1", imagePull: true, runMs: HOUR });
    await t.apply([plan("k3s")]);
    await t.after(MINUTE);
    await t.home.stop();
    registry.release();
    await t.world.runFor(MINUTE);
    t.edge.removeNode("w1");
    await t.world.runFor(5 * MINUTE);
    await t.home.restart();

    expect((await t.ended()).nodes.w1).toMatchObject({ phase: "Failed", reason: "NodeLost" });
  });

  it.each<[string, (t: TestCluster) => Promise<unknown>]>([
    ["a retry of another node", (t) => t.home.api.retry({ ...UP, cluster: "edge", node: "w2" })],
    ["an edit of its Plan", (t) => t.apply([plan("k3s", { concurrency: 2 })])],
    ["another run", (t) => t.home.apply([plan("k3s"), upgrade("up", ["k3s"])], { clusters: ["edge"] })],
    [
      "the arrival of a namesake",
      (t) => {
        t.edge.addNode(worker("w1"));
        return t.home.api.retry({ ...UP, cluster: "edge", node: "w2" });
      },
    ],
  ])("stays failed through %s", async (what, disturb) => {
    const t = await withLostWorker(what === "another run" ? { clusters: ["edge"] } : undefined);
    await disturb(t);

    expect(await t.after(HOUR)).toMatchObject({ status: { phase: "Failed" }, nodes: { w1: { reason: "NodeLost" } } });
    expect(t.lines("jobCreated")).toHaveLength(1);
  });

  it.each(["retry", "skip"] as const)("lets the others go on after a %s", async (order) => {
    const t = await withLostWorker();
    await t.home.api[order]({ ...UP, cluster: "edge", node: "w1" });

    expect(await t.ended()).toMatchObject({
      status: { phase: "Succeeded" },
      nodes: { w1: saying("Skipped", "NodeGone"), w2: { phase: "Succeeded" } },
    });
  });

  it("is not forgiven an earlier failure by being deleted", async () => {
    const t = await twoWorkers();
    t.edge.script({ node: "w1", reboot: {} });
    await t.apply([plan("k3s")]);
    expect((await t.ended()).nodes.w1).toMatchObject({ phase: "Failed", reason: "NodeNotReady" });
    t.edge.removeNode("w1");
    await t.home.api.retry({ ...UP, cluster: "edge", node: "w2" });

    expect((await t.after(HOUR)).nodes.w1).toMatchObject(saying("Failed", "NodeLost", "NodeNotReady"));
    expect(t.lines("jobCreated")).toHaveLength(1);
  });

  it.each([
    { node: "w1", key: "ToBeDeletedByClusterAutoscaler", phase: "Skipped" },
    { node: "w1", key: "karpenter.sh/disrupted", phase: "Skipped" },
    { node: "w1", key: "aws-node-termination-handler/spot-itn", phase: "Skipped" },
    { node: "w1", key: "DeletionCandidateOfClusterAutoscaler", phase: "Failed" },
    { node: "w1", key: "node.cloudprovider.kubernetes.io/shutdown", phase: "Failed" },
    { node: "s1", key: "aws-node-termination-handler/spot-itn", phase: "Failed" },
  ])("is $phase if it is $node, and had the taint $key", async ({ node, key, phase }) => {
    const t = await useCluster([server("s1"), worker("w1"), worker("w2")]);
    t.edge.script({ node, hold: true });
    await t.apply([plan("k3s")]);
    await t.until(`podStarted ${node} upgrade`);
    taint(t, node, key);
    await t.after(MINUTE);
    t.edge.removeNode(node);

    const { nodes } = await t.ended();
    expect([nodes[node]?.phase, nodes.w2?.phase]).toEqual([phase, phase === "Skipped" ? "Succeeded" : "Pending"]);
  });
});

describe("a node that leaves after its upgrade", () => {
  it("is Skipped if it is a worker", async () => {
    const t = await twoWorkers();
    await t.apply([plan("k3s")]);
    await t.until("podStarted w2 upgrade");
    t.edge.removeNode("w1");

    expect(await t.ended()).toMatchObject({
      status: { phase: "Succeeded" },
      nodes: { w1: saying("Skipped", "NodeGone") },
    });
  });

  it("stops the next server if it is one, until it is skipped", async () => {
    const t = await useCluster([server("s1"), server("s2"), server("s3")]);
    await t.apply([plan("k3s")]);
    await t.until("podStarted s2 upgrade");
    t.edge.removeNode("s1");

    expect((await t.ended()).nodes).toMatchObject({
      s1: saying("Failed", "NodeLost", "Server s1"),
      s3: { phase: "Pending" },
    });
    await t.home.api.skip({ ...UP, cluster: "edge", node: "s1" });
    expect((await t.ended()).status.phase).toBe("Succeeded");
  });

  it.each([
    { afterMs: 10 * MINUTE, phase: "Failed" },
    { afterMs: 2 * HOUR, phase: "Succeeded" },
  ])("leaves its cluster $phase if it is a server, $afterMs ms into a soak of 1h", async ({ afterMs, phase }) => {
    const t = await useCluster([server("s1"), server("s2"), server("s3")]);
    await t.apply([plan("k3s")], { stages: [{ name: "canary", soak: "1h" }] });
    await t.after(afterMs);
    t.edge.removeNode("s1");
    t.edge.addNode(worker("w1", { version: NEW }));

    expect((await t.after(24 * HOUR)).cluster).toMatchObject({ phase });
  });
});

describe("autoscalers", () => {
  it.each([{ exitCode: 0 }, { exitCode: 1 }])("are asked to keep a node while it is in progress: %o", async (end) => {
    const t = await twoWorkers();
    const job = t.edge.script({ node: "w1", hold: true, ...end });
    await t.apply([plan("k3s")]);
    await t.until("podStarted w1 upgrade");

    expect(t.edge.node("w1").scaleDown).toEqual({ [SCALE_DOWN_DISABLED]: "true", [DO_NOT_DISRUPT]: "true" });
    job.release();
    await t.ended();
    expect(t.edge.node("w1").scaleDown).toEqual({});
  });

  it.each(["true", "false"])("keep the annotation that the user had set to %s", async (value) => {
    const t = await twoWorkers();
    t.edge.annotate("w1", { [DO_NOT_DISRUPT]: value });
    await t.apply([plan("k3s")]);
    await t.until("podStarted w1 upgrade");

    expect(t.edge.node("w1").scaleDown).toEqual({ [SCALE_DOWN_DISABLED]: "true", [DO_NOT_DISRUPT]: value });
    await t.ended();
    expect(t.edge.node("w1").scaleDown).toEqual({ [DO_NOT_DISRUPT]: value });
  });
});
