import { expect, it } from "vitest";
import { NEW, OLD, plan } from "../../support/documents.ts";
import { eventually, pathOf, useSharedControlPlane } from "../../support/fixtures.ts";
import { saying } from "../../support/report.ts";
import { startRun } from "../../support/run.ts";

const cluster = await useSharedControlPlane();
const { kubelet } = cluster;
const SERVER = { name: "s1", roles: ["control-plane", "etcd"] };
const OS_PATCH = { version: "2027.1", upgrade: { image: "example.com/patch" } };
const FINISHED = "plan.upgrade.cattle.io/k3s";

function deleteJob(name = ""): Promise<void> {
  return cluster.api.delete(pathOf("jobs", { namespace: "system-upgrade", name }), { propagationPolicy: "Background" });
}

it("lets the Job's next pod decide when a reboot kills the first, and succeeds once the node is Ready", async () => {
  await kubelet.addNodes({ ...SERVER, heartbeat: true });
  kubelet.script({ notReady: true });
  kubelet.script({ times: 1, exitCode: 255 });
  const run = startRun(cluster, [plan("k3s")]);

  await run.shows(({ nodes }) => expect(nodes.s1).toMatchObject(saying("Verifying", "Verifying", "s1", "NotReady")));
  expect(await cluster.node("s1")).toMatchObject({ cordoned: true });
  await kubelet.setReady("s1", true);

  expect(await run.ended()).toMatchObject({ code: 0, nodes: { s1: { phase: "Succeeded", from: OLD, to: NEW } } });
  expect((await cluster.history()).lines("job-created", "pod-failed", "pod-succeeded", "ready", "uncordon")).toEqual([
    "job-created s1 upgrade",
    "pod-failed s1 upgrade",
    "pod-succeeded s1 upgrade",
    "ready s1",
    "uncordon s1",
  ]);
});

it("holds the cordon and the slot through postCompleteDelay", async () => {
  await kubelet.addNodes("w1", "w2");
  const run = startRun(cluster, [plan("os", { ...OS_PATCH, postCompleteDelay: "1h" })]);

  await run.shows(({ nodes }) => nodes.w1?.phase === "Verifying");
  await eventually(async () => (await cluster.history()).of("job-ended").length === 1);
  const { code, json } = await run.cli.json(["wait", "up", "--timeout", "1s"]);
  expect(code).toBe(4);
  expect(json).toMatchObject({
    clusters: [{ nodes: [saying("Verifying", "Verifying", "w1", "postCompleteDelay of 1h"), { phase: "Pending" }] }],
  });
  expect((await cluster.history()).lines("cordon", "uncordon")).toEqual(["cordon w1"]);
});

it("holds them after the delay too, until a rebooted node is Ready", async () => {
  await kubelet.addNodes({ name: "w1", heartbeat: true }, "w2");
  // Its Lease stops with the Job, and it is only seen to be down later, as after a real reboot.
  kubelet.script({ node: "w1", onStart: () => kubelet.setHeartbeat("w1", false), runMs: 1000 });
  const run = startRun(cluster, [plan("os", { ...OS_PATCH, postCompleteDelay: "3s" })]);

  await run.shows(({ nodes }) => nodes.w1?.phase === "Verifying");
  await kubelet.setReady("w1", false);
  const { nodes } = await run.shows(({ nodes }) =>
    expect(nodes.w1).toMatchObject(saying("Verifying", "Verifying", "w1", "NotReady")),
  );
  expect(nodes.w2).toMatchObject({ phase: "Pending" });
  await kubelet.setReady("w1", true);
  kubelet.setHeartbeat("w1", true);

  expect(await run.ended()).toMatchObject({ code: 0, status: { phase: "Succeeded" } });
  expect((await cluster.history()).lines("cordon", "not-ready", "ready", "uncordon")).toEqual([
    "cordon w1",
    "not-ready w1",
    "ready w1",
    "uncordon w1",
    "cordon w2",
    "uncordon w2",
  ]);
});

it("fails VersionMismatch when the Job succeeds and the version is unchanged", async () => {
  await kubelet.addNodes(SERVER, "w1");
  kubelet.script({ keepVersion: true });
  const failure = saying("Failed", "VersionMismatch", "s1", OLD, NEW);

  expect(await startRun(cluster, [plan("k3s")], { strategy: { verifyTimeout: "1s" } }).ended()).toMatchObject({
    code: 3,
    status: failure,
    cluster: failure,
    nodes: { s1: failure, w1: { phase: "Pending" } },
  });
  const node = await cluster.node("s1");
  expect(node.cordoned).toBe(true);
  expect(node.labels).not.toHaveProperty([FINISHED]);
  expect((await cluster.history()).nodes("job-created")).toEqual(["s1"]);
});

it("keeps the recorded result when the Job is collected, and fails a node that never returns", async () => {
  await kubelet.addNodes(SERVER, "w1");
  kubelet.script({ notReady: true });
  const run = startRun(cluster, [plan("k3s")], { strategy: { verifyTimeout: "5s" } });

  await run.shows(({ nodes }) => ["Verifying", "Failed"].includes(nodes.s1?.phase ?? ""));
  await deleteJob((await cluster.jobs())[0]?.metadata?.name);

  const failure = saying("Failed", "NodeNotReady", "s1", "stays cordoned");
  expect(await run.ended()).toMatchObject({ code: 3, status: failure, nodes: { s1: failure } });
  expect(await cluster.node("s1")).toMatchObject({ cordoned: true });
  expect((await cluster.history()).nodes("job-created")).toEqual(["s1"]);
});

it("retries a Job that vanishes under a new name, and fails JobLost once the retries are spent", async () => {
  await kubelet.addNodes(SERVER, "w1");
  const held = kubelet.script({ hold: true });
  const run = startRun(cluster, [plan("k3s")], { strategy: { retries: 1 } });

  for (const attempt of [1, 2]) await deleteJob((await held.reached(attempt)).metadata?.ownerReferences?.[0]?.name);

  const result = await run.ended();
  const history = await cluster.history();
  const [first, second = "", ...more] = history.of("job-created").map(({ job }) => job);
  const failure = saying("Failed", "JobLost", "s1", second, "retries (1)");
  expect(result).toMatchObject({ code: 3, status: failure, nodes: { s1: failure } });
  expect(more).toEqual([]);
  expect(second).not.toBe(first);
  expect(history.peakLiveJobsPerNode()).toBe(1);
  expect(await cluster.node("s1")).toMatchObject({ cordoned: true });
});

it("picks up the same Job, with no retry spent, when the only API server comes back", async () => {
  await kubelet.addNodes(SERVER, "w1");
  kubelet.script({ node: "s1", onStart: () => cluster.gate.close() });
  const run = startRun(cluster, [plan("k3s")], { strategy: { retries: 0 } });

  // A status reads the rollout's reason and its clusters one after the other, so both are waited for.
  await run.shows(({ cluster, status }) => {
    expect(cluster).toMatchObject(saying("Blocked", "Unreachable", "127.0.0.1"));
    expect(status).toMatchObject({ phase: "Running", reason: "Unreachable", deferred: 0, inProgress: 1 });
  });
  await eventually(async () => (await cluster.history()).of("job-ended").length === 1);
  cluster.gate.open();

  expect(await run.ended()).toMatchObject({ code: 0, status: { phase: "Succeeded" } });
  expect((await cluster.history()).nodes("job-created")).toEqual(["s1", "w1"]);
  expect(await cluster.nodes()).toMatchObject([1, 2].map(() => ({ version: NEW, cordoned: false })));
});

it("fails LostDuringUpgrade when the only API server never comes back", async () => {
  await kubelet.addNodes(SERVER, "w1");
  kubelet.script({ node: "s1", hold: true, onStart: () => cluster.gate.close() });
  const run = startRun(cluster, [plan("k3s", { jobActiveDeadlineSecs: 20 })], { strategy: { verifyTimeout: "1s" } });

  const failure = saying("Failed", "LostDuringUpgrade", "s1", "fleetroll retry");
  expect(await run.ended()).toMatchObject({ code: 3, status: failure, cluster: failure, nodes: { s1: failure } });
  expect((await cluster.history()).lines("cordon", "job-created", "uncordon")).toEqual([
    "cordon s1",
    "job-created s1 upgrade",
  ]);
});
