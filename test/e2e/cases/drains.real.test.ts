import { expect, it } from "vitest";
import { NO_RETRIES, patchPlan } from "../../support/documents.ts";
import { eventually, useSharedControlPlane } from "../../support/fixtures.ts";
import { cordonedNodes, podsOn, startRun } from "../../support/run.ts";

const cluster = await useSharedControlPlane();

/** Drains w1, and leaves w2 to take its pods. */
function draining(drain: object, spec: object = {}) {
  const nodeSelector = { matchLabels: { "kubernetes.io/hostname": "w1" } };
  return startRun(cluster, [patchPlan({ nodeSelector, drain })], { ...NO_RETRIES, ...spec });
}

async function changes(): Promise<string[]> {
  return (await cluster.history()).lines("cordon", "eviction", "pod-deleted", "job-created", "uncordon");
}

async function addWeb(): Promise<void> {
  await cluster.kubelet.addNodes("w1", "w2");
  await cluster.workloads.addReplicaSet({ name: "web", nodes: ["w1"] });
}

/** Lets the drain itself meet the budget. */
const UNFORESEEN = { ignore: ["DisruptionBudget"] };
const DRAINED = ["cordon w1", "eviction w1 web-0", "job-created w1 upgrade", "uncordon w1"];

it("is Blocked by a disruption budget, names it and its pod, and resumes unaided", async () => {
  await addWeb();
  const removeBudget = await cluster.workloads.addBudget({ name: "keep-one", app: "web", minAvailable: 1 });
  const rollout = draining({}, UNFORESEEN);

  const waiting = await rollout.blocked("DisruptionBudget");
  expect(waiting).toMatchObject({
    code: 4,
    status: { reason: "DisruptionBudget" },
    nodes: { w1: { phase: "Draining" } },
  });
  expect(waiting.status.message).toMatch(/default\/web-0.*keep-one/);
  expect(await changes()).toEqual(["cordon w1"]);

  await removeBudget();
  expect(await rollout.ended()).toMatchObject({ code: 0, status: { phase: "Succeeded" } });
  expect(await changes()).toEqual(DRAINED);
});

it("fails a drain that a budget holds past its timeout, and uncordons the node", async () => {
  await addWeb();
  await cluster.workloads.addBudget({ name: "keep-one", app: "web", minAvailable: 1 });

  const end = await draining({ timeout: "4s" }, UNFORESEEN).ended();
  expect(end).toMatchObject({
    code: 3,
    status: { phase: "Failed", reason: "DrainTimeout" },
    nodes: { w1: { phase: "Failed" } },
  });
  expect(end.status.message).toMatch(/w1 .*default\/web-0.*keep-one.*not cordoned/);
  expect(await changes()).toEqual(["cordon w1", "uncordon w1"]);
  expect(await podsOn(cluster, "w1")).toEqual(["web-0"]);
});

it.each([
  { reason: "UnmanagedPod", drain: {}, emptyDir: false },
  { reason: "LocalData", drain: { force: true, deleteEmptydirData: false }, emptyDir: true },
])("fails with $reason before it cordons or evicts anything", async ({ reason, drain, emptyDir }) => {
  await addWeb();
  await cluster.workloads.addPod({ name: "precious", node: "w1", emptyDir });

  const end = await draining(drain).ended();
  expect(end).toMatchObject({
    code: 3,
    status: { phase: "Failed", reason },
    nodes: { w1: { phase: "Failed", reason } },
  });
  expect(end.status.message).toMatch(/w1 .*default\/precious/);
  expect(await changes()).toEqual([]);
  expect(await cordonedNodes(cluster)).toEqual([]);
});

it("leaves mirror and DaemonSet pods where they are", async () => {
  await addWeb();
  await cluster.workloads.addMirrorPod({ name: "static", node: "w1" });
  await cluster.workloads.addDaemonSet({ name: "agent" });

  expect(await draining({}).ended()).toMatchObject({ code: 0, status: { phase: "Succeeded" } });
  expect(await changes()).toEqual(DRAINED);
  expect(await podsOn(cluster, "w1")).toEqual([expect.stringMatching(/^agent-/), "static"]);
});

it("passes over a pod that stays Terminating, after skipWaitForDeleteTimeout", async () => {
  await addWeb();
  cluster.kubelet.holdDeletion("web-0");

  const end = await draining({ gracePeriod: 1, skipWaitForDeleteTimeout: 1 }).ended();
  expect(end).toMatchObject({ code: 0, status: { phase: "Succeeded" } });
  expect(await changes()).toEqual(DRAINED);
});

it("fails on a pod that stays Terminating past the timeout, names it, and uncordons the node", async () => {
  await addWeb();
  cluster.kubelet.holdDeletion("web-0");

  const end = await draining({ timeout: "4s" }).ended();
  expect(end).toMatchObject({
    code: 3,
    status: { phase: "Failed", reason: "DrainTimeout" },
    nodes: { w1: { phase: "Failed" } },
  });
  expect(end.status.message).toContain("default/web-0, Terminating");
  expect(await changes()).toEqual(["cordon w1", "eviction w1 web-0", "uncordon w1"]);
});

it("leaves an evicted pod's namesake alone on another node", async () => {
  await addWeb();
  await cluster.workloads.addStatefulSet({ name: "db", node: "w1" });
  // This keeps the drain going until the namesake is there.
  const letGo = cluster.kubelet.holdDeletion("web-0");
  const rollout = draining({});
  await eventually(async () => expect(await podsOn(cluster, "w2")).toContain("db-0"));
  letGo();

  expect(await rollout.ended()).toMatchObject({ code: 0, status: { phase: "Succeeded" } });
  expect((await cluster.history()).lines("eviction", "pod-deleted").sort()).toEqual([
    "eviction w1 db-0",
    "eviction w1 web-0",
  ]);
  expect(await podsOn(cluster, "w2")).toContain("db-0");
});
