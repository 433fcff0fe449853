import type { V1Node } from "@kubernetes/client-node";
import { expect, it } from "vitest";
import { NO_RETRIES, patchPlan } from "../../support/documents.ts";
import { eventually, pathOf, useSharedControlPlane } from "../../support/fixtures.ts";
import { cordonedNodes, startRun } from "../../support/run.ts";

const cluster = await useSharedControlPlane();
const W1 = pathOf("nodes", { name: "w1" });

async function marks(): Promise<Record<string, string>> {
  return (await cluster.api.get<V1Node>(W1)).metadata?.annotations ?? {};
}

it("upgrades nodes that somebody else had cordoned, and leaves them so whatever the result", async () => {
  await cluster.kubelet.addNodes({ name: "w1", cordoned: true }, { name: "w2", cordoned: true });
  cluster.kubelet.script({ node: "w2", exitCode: 1, logs: [] });

  const end = await startRun(cluster, [patchPlan({ drain: {} })], NO_RETRIES).ended();
  expect(end).toMatchObject({
    code: 3,
    nodes: { w1: { phase: "Succeeded" }, w2: { phase: "Failed", reason: "JobFailed" } },
  });
  expect(end.status.message).toMatch(/node w2 .*cordon that somebody else set/);
  expect((await cluster.history()).lines("job-created", "uncordon")).toEqual([
    "job-created w1 upgrade",
    "job-created w2 upgrade",
  ]);
  expect(await cordonedNodes(cluster)).toEqual(["w1", "w2"]);
});

it("keeps a cordon that somebody lifted and set again during the upgrade", async () => {
  await cluster.kubelet.addNodes("w1");
  const job = cluster.kubelet.script({ hold: true });
  const rollout = startRun(cluster, [patchPlan()], NO_RETRIES);
  await job.reached();
  await cluster.api.patch(W1, { spec: { unschedulable: null } });
  await cluster.api.patch(W1, { spec: { unschedulable: true } });
  job.release();

  expect(await rollout.ended()).toMatchObject({ code: 0, status: { phase: "Succeeded" } });
  expect(await cordonedNodes(cluster)).toEqual(["w1"]);
  expect(await marks()).not.toHaveProperty(["fleetroll/cordoned"]);
});

const DELETIONS = [
  { kind: "upgrade", name: "up" },
  { kind: "plan", name: "patch" },
];

it.each(DELETIONS)(
  "keeps the cordon, with a reason, when the $kind is deleted after the container started",
  async ({ kind, name }) => {
    await cluster.kubelet.addNodes("w1", "w2");
    const job = cluster.kubelet.script({ hold: true, exitCode: 1, logs: ["broken"] });
    const rollout = startRun(cluster, [patchPlan()], NO_RETRIES);
    await job.reached();
    const deleted = await rollout.cli.run(["delete", kind, name]);
    expect(deleted.code).toBe(0);
    expect(deleted.stderr).toContain("w1");
    job.release();

    await eventually(() => !rollout.command.running);
    expect(await rollout.ended()).toMatchObject({ code: 3, nodes: { w1: { phase: "Failed", reason: "JobFailed" } } });
    expect((await cluster.history()).lines("cordon", "job-created", "uncordon")).toEqual([
      "cordon w1",
      "job-created w1 upgrade",
    ]);
    expect(JSON.parse((await marks())["failed.fleetroll/patch"] ?? "{}")).toMatchObject({
      reason: "JobFailed",
      plan: "patch",
    });
  },
);

it.each(DELETIONS)(
  "lifts the cordon when the $kind is deleted before the container could start",
  async ({ kind, name }) => {
    await cluster.kubelet.addNodes("w1", "w2");
    cluster.kubelet.script({ imagePull: true });
    const rollout = startRun(cluster, [patchPlan()], NO_RETRIES);
    await rollout.command.waitFor("ImagePull");
    await rollout.command.interrupt();

    expect(await rollout.cli.run(["delete", kind, name])).toMatchObject({ code: 0 });
    expect((await cluster.history()).lines("cordon", "job-created", "job-deleted", "pod-started", "uncordon")).toEqual([
      "cordon w1",
      "job-created w1 upgrade",
      "job-deleted w1 upgrade",
      "uncordon w1",
    ]);
    expect(Object.keys(await marks()).filter((key) => key.includes("fleetroll"))).toEqual([]);
  },
);
