import { expect, it } from "vitest";
import { NEW, NO_RETRIES, OLD_MEMBER, patchPlan, plan } from "../../support/documents.ts";
import { useSharedControlPlane } from "../../support/fixtures.ts";
import { SERVER_ROLES } from "../../support/nodes.ts";
import { cordonedNodes, startRun } from "../../support/run.ts";

const cluster = await useSharedControlPlane();

it("fails a node whose container fails every time, shows its log, keeps it cordoned and starts no other", async () => {
  await cluster.kubelet.addNodes("w1", "w2");
  cluster.kubelet.script({ exitCode: 7, logs: ["unpacking", "no space left on device"] });
  const rollout = startRun(cluster, [patchPlan()], { strategy: { retries: 1 } });

  const end = await rollout.ended();
  expect(end).toMatchObject({ code: 3, status: { phase: "Failed", reason: "JobFailed" } });
  expect(end.nodes).toMatchObject({ w1: { phase: "Failed", reason: "JobFailed" }, w2: { phase: "Pending" } });
  expect(end.nodes.w1?.message).toMatch(/node w1 .*2 pods.*exit code 7.*no space left on device.*stays cordoned/);
  const explained = await rollout.cli.run(["explain", `${end.status.clusters[0]?.name}/w1`]);
  expect(explained.stdout).toMatch(/unpacking\n.*no space left on device/);
  expect((await cluster.history()).lines("cordon", "uncordon", "job-created", "pod-failed")).toEqual([
    "cordon w1",
    "job-created w1 upgrade",
    "pod-failed w1 upgrade",
    "pod-failed w1 upgrade",
  ]);
  expect(await cordonedNodes(cluster)).toEqual(["w1"]);
});

it("passes over a NotReady worker, and is then Blocked until it returns", async () => {
  await cluster.kubelet.addNodes({ name: "s1", roles: SERVER_ROLES }, { name: "w1", ready: false }, "w2");
  const rollout = startRun(cluster, [plan("k3s")], NO_RETRIES);

  const waiting = await rollout.blocked("NodeNotReady");
  expect(waiting).toMatchObject({ code: 4, status: { phase: "Running", reason: "NodeNotReady" } });
  expect(waiting.status.message).toContain("Node w1 is NotReady");
  expect(waiting.nodes).toMatchObject({
    s1: { phase: "Succeeded" },
    w1: { phase: "Pending", reason: "NodeNotReady" },
    w2: { phase: "Succeeded" },
  });
  expect((await cluster.history()).nodes("cordon")).toEqual(["s1", "w2"]);

  await cluster.kubelet.setReady("w1", true);
  expect(await rollout.ended()).toMatchObject({ code: 0, nodes: { w1: { phase: "Succeeded", to: NEW } } });
  expect((await cluster.history()).nodes("job-created")).toEqual(["s1", "w2", "w1"]);
  expect(await cordonedNodes(cluster)).toEqual([]);
});

it("touches no server while one is NotReady, and then one at a time", async () => {
  await cluster.kubelet.addNodes(
    ...["s1", "s2", "s3"].map((name) => ({ name, roles: SERVER_ROLES, version: OLD_MEMBER, ready: name !== "s3" })),
  );
  await cluster.mark();
  const rollout = startRun(cluster, [plan("k3s", { concurrency: 3 })], NO_RETRIES);

  const waiting = await rollout.blocked("NodeNotReady");
  expect(waiting).toMatchObject({ code: 4, status: { phase: "Running", reason: "NodeNotReady" } });
  expect(waiting.status.message).toContain("Server s3 is NotReady");
  expect((await cluster.history()).lines("cordon", "job-created")).toEqual([]);

  await cluster.kubelet.setReady("s3", true);
  expect(await rollout.ended()).toMatchObject({ code: 0, status: { phase: "Succeeded" } });
  const history = await cluster.history();
  expect(history.nodes("job-created")).toEqual(["s1", "s2", "s3"]);
  expect(history.peakNodesDown()).toBe(1);
});

it("runs two Plans one after the other on a node that both select", async () => {
  await cluster.kubelet.addNodes("w1", "w2");
  const plans = ["first", "second"].map((name) => patchPlan({ concurrency: 2 }, name));

  const end = await startRun(cluster, plans, NO_RETRIES).ended();
  expect(end).toMatchObject({
    code: 0,
    status: { phase: "Succeeded", clusters: [{ progress: { done: 4, total: 4 } }] },
  });
  const history = await cluster.history();
  expect(history.of("job-created").map(({ job }) => job?.match(/first|second/)?.[0])).toEqual([
    "first",
    "first",
    "second",
    "second",
  ]);
  expect(history.peakLiveJobsPerNode()).toBe(1);
  expect(await cordonedNodes(cluster)).toEqual([]);
});
