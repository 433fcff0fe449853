import { expect, it } from "vitest";
import { plan, upgrade } from "../../support/documents.ts";
import { eventually, pathOf, useCli, useSharedControlPlane } from "../../support/fixtures.ts";
import { saying } from "../../support/report.ts";
import { startRun } from "../../support/run.ts";

const cluster = await useSharedControlPlane();
const { kubelet, api } = cluster;
const SERVER = { name: "s1", roles: ["control-plane", "etcd"] };

it("gives the kubelet's words, and lifts the cordon, when it rejects the pod", async () => {
  await kubelet.addNodes(SERVER);
  const message = "Pod was rejected: The node had condition: [DiskPressure].";
  kubelet.script({ onlyStatus: { phase: "Failed", reason: "Evicted", message } });

  const run = startRun(cluster, [plan("k3s")], { strategy: { retries: 0 } });
  expect(await run.ended()).toMatchObject({
    code: 3,
    nodes: { s1: saying("Failed", "PodNotStarting", "DiskPressure") },
  });
  expect(await cluster.node("s1")).toMatchObject({ cordoned: false });
});

it("keeps the cordon for a failed pod that does not say whether it ran", async () => {
  await kubelet.addNodes(SERVER);
  kubelet.script({ onlyStatus: { phase: "Failed" } });

  const run = startRun(cluster, [plan("k3s")], { strategy: { retries: 0 } });
  expect(await run.ended()).toMatchObject({ code: 3, nodes: { s1: saying("Failed", "JobFailed", "stays cordoned") } });
});

it("lifts the cordon when the pod has not started by the Job's deadline", async () => {
  await kubelet.addNodes(SERVER);
  kubelet.script({ onlyStatus: { phase: "Pending" } });

  const run = startRun(cluster, [plan("k3s", { jobActiveDeadlineSecs: 12 })]);
  expect(await run.ended()).toMatchObject({
    code: 3,
    nodes: { s1: saying("Failed", "PodNotStarting", "has not started") },
  });
  expect(await cluster.node("s1")).toMatchObject({ cordoned: false });
});

it.each([
  { when: "after the Job's end", renewedAt: () => Date.now() + 60_000, code: 0 },
  { when: "before the Job's end", renewedAt: (endedAt) => endedAt - 1000, code: 3 },
])("after a restart, judges a Lease that was last renewed $when", async ({ renewedAt, code }) => {
  await kubelet.addNodes(SERVER);
  const job = kubelet.script({ hold: true });
  const cli = useCli();
  const file = cli.write("plans.yaml", plan("k3s"), upgrade("up", ["k3s"], { strategy: { verifyTimeout: "2s" } }));
  const args = ["run", "-f", file, "--kubeconfig", cluster.kubeconfig];
  const first = cli.spawn(args);
  const pod = await job.reached();
  await first.kill();
  job.release();
  await eventually(async () => (await cluster.history()).of("pod-succeeded").length > 0);

  const { status } = await api.get(pathOf("pods", pod.metadata));
  const endedAt = Date.parse(status.containerStatuses[0].state.terminated.finishedAt);
  const renewTime = new Date(renewedAt(endedAt)).toISOString().replace("Z", "000Z");
  await api.create(pathOf("leases", { namespace: "kube-node-lease" }), {
    metadata: { name: "s1" },
    spec: { renewTime },
  });
  const result = await cli.run(args);
  await api.delete(pathOf("leases", { namespace: "kube-node-lease", name: "s1" })).catch(() => {});
  expect(result).toMatchObject({ code });
  expect(await cluster.node("s1")).toMatchObject({ cordoned: code !== 0 });
});

it("names a server that never answers, however short the timeout", async () => {
  await kubelet.addNodes(SERVER);
  cluster.gate.hang();
  const cli = useCli();
  const args = [
    "run",
    "-f",
    cli.write("plan.yaml", plan("k3s")),
    "--kubeconfig",
    cluster.kubeconfig,
    "--timeout",
    "1s",
  ];
  expect(await cli.run(args)).toMatchObject({ code: 4, stderr: expect.stringContaining("did not answer") });
});
