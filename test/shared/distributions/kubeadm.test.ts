import { describe, expect, it } from "vitest";
import { literal } from "../../../shared/engine/recipe-plan.ts";
import { MINUTE } from "../../../shared/time/clock.ts";
import { allAt, useDistribution } from "../../support/distributions.ts";
import { recipeUpgrade } from "../../support/documents.ts";
import { changesOf, expectUntouched, podsOf } from "../../support/sandbox-history.ts";

const V = "v1.33.4";
const THREE = allAt(V, "s1", "s2", "s3", "w1");
const KUBELETS = ["34-servers s1", "34-servers s2", "34-servers s3", "34-workers w1"];
const WHOLE_UPGRADE = ["34-snapshot s1", "34-apply s1", "34-control-plane s2", "34-control-plane s3", ...KUBELETS];
const ahead = { version: V, controlPlane: "v1.34.3" };

it("applies once, follows on the other servers, and only then moves the kubelets", async () => {
  const t = await useDistribution("kubeadm", THREE);

  expect(await t.runRecipe({}, { strategy: { servers: { concurrency: 3 } } })).toMatchObject({ phase: "Succeeded" });
  expect(changesOf(t.edge)).toEqual(WHOLE_UPGRADE);
  const types = t.edge.history.map(({ type }) => type);
  expect(types.indexOf("cordon")).toBeGreaterThan(types.lastIndexOf("controlPlaneChanged"));
  expect(
    t.edge.nodes().filter(({ annotations }) => "upgraded.fleetroll/kubeadm-1-34-apply" in annotations),
  ).toHaveLength(1);
});

it("gives its Jobs 30 minutes, and their values as variables", async () => {
  const t = await useDistribution("kubeadm", allAt(V, "s1", "s2", "w1"));
  await t.runRecipe({ version: "v1.34.77", patches: "/etc/my patches", binaries: "https://mirror.example.com/k8s/" });

  for (const plan of ["pull", "apply", "control-plane", "servers", "workers"]) {
    const { spec } = t.jobOf(plan);
    const [{ env, command }] = spec.template.spec.containers;
    expect(spec.activeDeadlineSeconds).toBe(1800);
    expect(Object.fromEntries(env.map(({ name, value }) => [name, value]))).toMatchObject({
      ...{ KUBERNETES_VERSION: "v1.34.77", KUBEADM_PATCHES: "/etc/my patches" },
      ...{ BINARIES_URL: "https://mirror.example.com/k8s", NODE_ROLE: plan === "workers" ? "worker" : "server" },
    });
    expect(command.join()).not.toMatch(/my patches|mirror\.example|1\.34\.77/);
  }
});

it.each(["$(HOME)", "$$", "$$$(A)", "a$", "$((1+1))", "${A}$B"])("keeps %s from the kubelet's expansion", (text) => {
  expect(literal(text).replace(/\$\$|\$\(\w+\)/g, (found) => (found === "$$" ? "$" : "expanded"))).toBe(text);
});

describe("a half-upgraded cluster", () => {
  it.each([
    ["after somebody's apply", { s2: ahead }, "v1.34.3", ["34-control-plane s1", "34-control-plane s3"]],
    [
      "after an apply that was cut short",
      { s2: ahead },
      V,
      ["34-apply s2", "34-control-plane s1", "34-control-plane s3"],
    ],
    ["with its control plane done", { s1: ahead, s2: ahead, s3: ahead }, "v1.34.3", []],
  ])("is picked up %s", async (_name, nodes, version, steps) => {
    const t = await useDistribution("kubeadm", { ...THREE, ...nodes }, { kubeadm: { version } });

    expect(await t.runRecipe()).toMatchObject({ phase: "Succeeded" });
    expect(changesOf(t.edge)).toEqual(["34-snapshot s1", ...steps, ...KUBELETS]);
  });

  it("is refused a target that is older than what has been applied", async () => {
    const t = await useDistribution(
      "kubeadm",
      { ...THREE, s2: { version: V, controlPlane: "v1.34.5" } },
      { kubeadm: { version: "v1.34.5" } },
    );

    expect(await t.runRecipe()).toMatchObject({
      phase: "Failed",
      reason: "VersionSkew",
      message: expect.stringContaining("v1.34.5"),
    });
    expect(t.edge.history).toEqual([]);
  });
});

describe("apply", () => {
  it("is retried on the same node, though another that sorts first has joined", async () => {
    const t = await useDistribution("kubeadm", THREE);
    t.edge.script({ plan: "kubeadm-1-34-apply", exitCode: 1, times: 1 });
    expect(await t.runRecipe({}, { strategy: { retries: 0 } })).toMatchObject({ phase: "Failed", reason: "JobFailed" });
    t.edge.addNode({ name: "s0", roles: ["control-plane"], version: V });
    await t.home.api.retry({ upgrade: "up" });

    expect((await t.ended()).status).toMatchObject({ phase: "Succeeded" });
    expect(changesOf(t.edge).filter((pod) => /apply|snapshot/.test(pod))).toEqual([
      "34-snapshot s1",
      "34-apply s1",
      "34-apply s1",
    ]);
  });

  it("is not verified by its Job alone", async () => {
    const t = await useDistribution("kubeadm", THREE);
    t.edge.script({ plan: "kubeadm-1-34-apply", keepVersion: true });

    expect(await t.runRecipe()).toMatchObject({
      phase: "Failed",
      reason: "VersionMismatch",
      message: expect.stringContaining(`API server on ${V}`),
    });
    expect(changesOf(t.edge)).toEqual(["34-snapshot s1", "34-apply s1"]);
  });

  it("is seen through, and not run again, by a pipeline with an empty home", async () => {
    const t = await useDistribution("kubeadm", THREE);
    const job = t.edge.script({ plan: "kubeadm-1-34-apply", hold: true });
    await t.applyRecipe();
    await t.started("34-apply s1");
    await t.home.stop();
    const other = await t.world.addHome();
    await other.api.importCluster({ name: "edge", credential: t.world.fleet.credentialOf("edge") });
    await other.apply([recipeUpgrade({ version: "v1.34.3" })]);
    await t.world.runFor(20 * MINUTE);
    job.release();
    await t.world.runUntil(async () => (await other.status("up")).ended);

    expect(await other.status("up")).toMatchObject({ phase: "Succeeded" });
    expect(changesOf(t.edge)).toEqual(WHOLE_UPGRADE);
  });

  it("outlasts the API server that it restarts", async () => {
    const t = await useDistribution("kubeadm", allAt(V, "s1", "w1"));
    t.edge.script({ plan: "kubeadm-1-34-apply", runMs: 8 * MINUTE, apiAway: { forMs: 3 * MINUTE } });

    expect(await t.runRecipe()).toMatchObject({ phase: "Succeeded" });
    expect(changesOf(t.edge)).toEqual(["34-snapshot s1", "34-apply s1", "34-servers s1", "34-workers w1"]);
  });
});

it("moves no kubelet past a server that was skipped", async () => {
  const t = await useDistribution("kubeadm", THREE);
  t.edge.script({ node: "s3", exitCode: 1 });
  await t.runRecipe({}, { strategy: { retries: 0 } });
  await t.home.api.skip({ upgrade: "up", cluster: "edge", node: "s3" });

  expect((await t.after(10 * MINUTE)).cluster).toMatchObject({
    phase: "Blocked",
    reason: "WaitingForServers",
    message: expect.stringContaining("s3"),
  });
  expect(t.edge.nodes().map(({ kubeletVersion }) => kubeletVersion)).toEqual([V, V, V, V]);
});

it.each(["etcd", "kube-apiserver"])(
  "touches no other server while one's %s is down, though its node is Ready",
  async (name) => {
    const t = await useDistribution("kubeadm", { ...THREE, s2: { version: V, componentDown: name } });
    await t.applyRecipe();

    expect((await t.after(10 * MINUTE)).cluster).toMatchObject({
      phase: "Blocked",
      reason: "NodeNotReady",
      message: expect.stringContaining(`${name} of server s2`),
    });
    expectUntouched(t.edge);
  },
);

it.each(["etcd", "kube-apiserver"])("moves no other kubelet while a new one shows no %s pod", async (name) => {
  const t = await useDistribution("kubeadm", { ...THREE, s1: { version: V, componentLost: name } });

  expect(await t.runRecipe()).toMatchObject({
    phase: "Failed",
    reason: "NodeNotReady",
    message: expect.stringContaining(`s1 shows no ${name} pod`),
  });
  expect(changesOf(t.edge).at(-1)).toBe("34-servers s1");
});

it("does not wait for an etcd pod that the server never showed", async () => {
  const t = await useDistribution("kubeadm", THREE, { kubeadm: { version: V, externalEtcd: true } });

  expect(await t.runRecipe()).toMatchObject({ phase: "Succeeded" });
});

it("fails on a download that fails, before any node is touched", async () => {
  const t = await useDistribution("kubeadm", THREE);
  t.edge.script({ node: "w1", step: "pull", exitCode: 65, logs: ["kubelet has the wrong checksum"] });

  expect(await t.runRecipe()).toMatchObject({
    phase: "Failed",
    reason: "JobFailed",
    message: expect.stringContaining("wrong checksum"),
  });
  expectUntouched(t.edge);
  expect(podsOf(t.edge)).not.toContain("34-snapshot s1");
});
