import { expect, it } from "vitest";
import { NEW, plan } from "../../support/documents.ts";
import { eventually, pathOf, useCli, useSharedControlPlane } from "../../support/fixtures.ts";
import { naming, saying } from "../../support/report.ts";
import { startRun } from "../../support/run.ts";

const cluster = await useSharedControlPlane();
const { kubelet, workloads } = cluster;
const SERVER = { name: "s1", roles: ["control-plane", "etcd"] };
const IMAGE = "rancher/k3s-upgrade:v1.34.1-k3s1";

it("fails PodRejected in Pod Security's words, before any cordon", async () => {
  await kubelet.addNodes(SERVER, "w1");
  await workloads.addNamespace("guarded", { labels: { "pod-security.kubernetes.io/enforce": "baseline" } });
  const failure = saying("Failed", "PodRejected", "s1", "violates PodSecurity", "kubectl label namespace guarded");

  const run = startRun(cluster, [plan("k3s", {}, { namespace: "guarded" })]);
  expect(await run.ended()).toMatchObject({ code: 3, status: failure, nodes: { s1: failure } });
  expect((await cluster.history()).lines()).toEqual([]);
});

it("is Blocked by a full quota, before any cordon, and goes on once there is room", async () => {
  await kubelet.addNodes(SERVER);
  await workloads.addNamespace("tight");
  const removeQuota = await workloads.addQuota({ name: "no-pods", namespace: "tight", hard: { pods: "0" } });
  const run = startRun(cluster, [plan("k3s", {}, { namespace: "tight" })]);

  await run.shows((report) =>
    expect(report.cluster).toMatchObject(saying("Blocked", "PodRejected", "exceeded quota", "no-pods")),
  );
  expect((await cluster.history()).lines()).toEqual([]);
  await removeQuota();

  expect(await run.ended()).toMatchObject({ code: 0, status: { phase: "Succeeded" } });
  expect(await cluster.node("s1")).toMatchObject({ version: NEW, cordoned: false });
});

it.each([
  { prePull: false, jobs: ["upgrade"] },
  { prePull: true, jobs: ["pull", "upgrade"] },
])("is Blocked on a missing image, and resumes when it appears (prePull: $prePull)", async ({ prePull, jobs }) => {
  await kubelet.addNodes(SERVER);
  const image = kubelet.script({ container: "*", imagePull: true });
  const run = startRun(cluster, [plan("k3s")], { strategy: { prePull } });

  await run.shows((report) => expect(report.cluster).toMatchObject(saying("Blocked", "ImagePull", IMAGE)));
  expect(await cluster.node("s1")).toMatchObject({ cordoned: !prePull });
  image.release();

  expect(await run.ended()).toMatchObject({ code: 0, status: { phase: "Succeeded" } });
  expect((await cluster.history()).of("job-created").map(({ step }) => step)).toEqual(jobs);
});

it("fails ImagePull at the Job's deadline, and lifts the cordon", async () => {
  await kubelet.addNodes(SERVER, "w1");
  kubelet.script({ imagePull: true });
  const failure = saying("Failed", "ImagePull", IMAGE, "s1", "not cordoned");

  const run = startRun(cluster, [plan("k3s", { jobActiveDeadlineSecs: 20 })]);
  expect(await run.ended()).toMatchObject({ code: 3, status: failure, nodes: { s1: failure } });
  expect((await cluster.history()).lines("cordon", "pod-started", "uncordon")).toEqual(["cordon s1", "uncordon s1"]);
});

it("tells a pod that hangs until the deadline from one that never started", async () => {
  await kubelet.addNodes(SERVER, "w1");
  kubelet.script({ hold: true });
  const failure = saying("Failed", "JobFailed", "s1", "deadline of 35s", "stays cordoned");

  const run = startRun(cluster, [plan("k3s", { jobActiveDeadlineSecs: 35 })]);
  expect(await run.ended()).toMatchObject({ code: 3, status: failure, nodes: { s1: failure } });
  expect((await cluster.history()).lines("cordon", "uncordon")).toEqual(["cordon s1"]);
});

it("goes on without a pull pod that the scheduler finds no room for, and preempts nothing", async () => {
  await kubelet.addNodes({ ...SERVER, version: NEW }, "w1");
  await workloads.addReplicaSet({ name: "web", nodes: ["w1"] });
  await cluster.api.patch(`${pathOf("nodes", { name: "w1" })}/status`, { status: { allocatable: { pods: "1" } } });

  const k3s = plan("k3s", { drain: {}, priorityClassName: "system-node-critical" });
  const run = startRun(cluster, [k3s], { strategy: { prePull: true } });
  expect(await run.ended()).toMatchObject({ code: 0, nodes: { w1: { warnings: [naming("Too many pods")] } } });
  const history = await cluster.history();
  expect(history.of("pod-started").map(({ step }) => step)).toEqual(["upgrade"]);
});

it("goes on without a pull pod that the kubelet rejects", async () => {
  await kubelet.addNodes(SERVER);
  kubelet.script({ container: "pull", onlyStatus: { phase: "Failed", reason: "OutOfpods", message: "Node is full" } });

  const run = startRun(cluster, [plan("k3s")], { strategy: { prePull: true } });
  expect(await run.ended()).toMatchObject({ code: 0, nodes: { s1: { warnings: [naming("OutOfpods")] } } });
});

it("keeps the cordon when a stuck pod runs and meets its deadline while fleetroll is dead", async () => {
  await kubelet.addNodes(SERVER);
  const image = kubelet.script({ imagePull: true, runMs: 600_000 });
  const cli = useCli();
  const file = cli.write("plan.yaml", plan("k3s", { jobActiveDeadlineSecs: 15 }));
  const args = ["run", "-f", file, "--kubeconfig", cluster.kubeconfig];

  const first = cli.spawn(args);
  await first.waitFor("cannot be pulled");
  await first.kill();
  image.release();
  await eventually(async () => (await cluster.jobs())[0]?.status?.failed === 1);

  expect(await cli.run(args)).toMatchObject({ code: 3 });
  expect(await cluster.node("s1")).toMatchObject({ cordoned: true });
});
