import { describe, expect, it } from "vitest";
import { MINUTE } from "../../../shared/time/clock.ts";
import { allAt, changesOf, podsOf, useCluster } from "./scene.ts";

const V = "v1.33.11";
const NO_RETRIES = { strategy: { retries: 0 } };
const SUCCEEDED = { phase: "Succeeded" };

it.each(["k3s", "kubeadm"])("puts a %s node that failed back in service once a later minor is on it", async (name) => {
  const t = await useCluster(name, allAt("v1.33.2", "s1", "w1"));
  t.cluster.script({ node: "w1", exitCode: 1, times: 1 });
  await t.run({ version: V }, NO_RETRIES);
  expect(t.node("w1").unschedulable).toBe(true);
  await t.apply();
  await t.started("34-workers w1");

  expect(await t.ended("up")).toMatchObject(SUCCEEDED);
  expect(t.node("w1").unschedulable).toBe(false);
  expect(Object.keys(t.node("w1").annotations).filter((key) => key.startsWith("failed."))).toEqual([]);
});

describe("no server goes before the snapshot", () => {
  // a1 takes the snapshot, and e1 is the first to be upgraded.
  const nodes = { a1: { version: V, roles: ["control-plane", "etcd"] }, ...allAt(V, "e1", "s2", "w1") };

  it("when the node that is taking it leaves", async () => {
    const t = await useCluster("k3s", nodes);
    t.cluster.script({ step: "snapshot", hold: true, times: 1 });
    await t.apply();
    await t.started("34-snapshot a1");
    t.cluster.removeNode("a1");

    expect(await t.ended("up")).toMatchObject(SUCCEEDED);
    expect(changesOf(t.cluster).slice(0, 3)).toEqual(["34-snapshot a1", "34-snapshot e1", "34-etcd e1"]);
  });

  it("when that node loses the label of its pull", async () => {
    const t = await useCluster("k3s", nodes);
    await t.apply();
    await t.started("34-pull s2");
    t.cluster.label("a1", { "plan.upgrade.cattle.io/k3s-1-34-pull": null });

    expect(await t.ended("up")).toMatchObject(SUCCEEDED);
    expect(changesOf(t.cluster).slice(0, 2)).toEqual(["34-snapshot a1", "34-etcd e1"]);
  });

  it("when a Plan of the same name has run", async () => {
    const t = await useCluster("k3s", allAt(V, "s1"));
    const metadata = { name: "k3s-1-34-snapshot", namespace: "system-upgrade" };
    const spec = { concurrency: 1, nodeSelector: {}, version: "v1.34.7+k3s1", upgrade: { image: "alpine:3" } };
    t.cluster.script({ plan: metadata.name, keepVersion: true });
    await t.home.apply([
      { apiVersion: "upgrade.cattle.io/v1", kind: "Plan", metadata, spec },
      {
        ...{ apiVersion: "fleetroll/v1", kind: "Upgrade", metadata: { name: "own" } },
        spec: { clusters: {}, plans: [metadata.name] },
      },
    ]);
    await t.ended("own");

    expect(await t.run()).toMatchObject(SUCCEEDED);
    expect(changesOf(t.cluster)).toEqual(["34-snapshot s1", "34-snapshot s1", "34-servers s1"]);
  });
});

it.each(["snapshot", "apply"])("gives the %s to a server that no label keeps from it", async (role) => {
  const t = await useCluster("kubeadm", allAt(V, "s1", "s2"));
  t.cluster.label("s1", { [`plan.upgrade.cattle.io/kubeadm-1-34-${role}`]: "disabled" });

  expect(await t.run()).toMatchObject(SUCCEEDED);
  expect(changesOf(t.cluster).filter((pod) => pod.includes(role))).toEqual([`34-${role} s2`]);
});

describe("kubeadm moves no control plane to a stop that is behind what has been applied", () => {
  const controlPlanes = (cluster) => changesOf(cluster).filter((pod) => /apply|control-plane/.test(pod));

  it("in a cluster that is half upgraded", async () => {
    const t = await useCluster("kubeadm", { s1: { version: V, controlPlane: "v1.34.3" }, s2: "v1.33.4", s3: V });

    expect(await t.run({ via: [V] })).toMatchObject(SUCCEEDED);
    expect(controlPlanes(t.cluster)).toEqual(["34-control-plane s2", "34-control-plane s3"]);
  });

  it("on a server that joins late", async () => {
    const t = await useCluster("kubeadm", allAt(V, "s1", "w1"));
    await t.apply({ via: [V] });
    await t.started("34-servers s1");
    t.cluster.addNode({ name: "s0", roles: ["control-plane"], version: "v1.33.1" });

    expect(await t.ended("up")).toMatchObject(SUCCEEDED);
    expect(controlPlanes(t.cluster)).toEqual(["34-apply s1", "34-control-plane s0"]);
  });
});

it("leaves a node out of the whole walk once it is skipped for a failed pull", async () => {
  const t = await useCluster("kubeadm", allAt("v1.32.1", "s1", "w1", "w2"));
  t.cluster.script({ node: "w1", step: "pull", exitCode: 1 });
  expect(await t.run({ via: [V] }, NO_RETRIES)).toMatchObject({ phase: "Failed" });
  await t.home.api.skip({ upgrade: "up", cluster: "edge", node: "w1" });
  await t.started("34-workers w2");

  expect(await t.ended("up")).toMatchObject(SUCCEEDED);
  expect(podsOf(t.cluster).filter((pod) => pod.endsWith("w1"))).toEqual(["33-pull w1"]);
});

it("does not race a system-upgrade-controller that upgrades k3s too", async () => {
  const t = await useCluster("k3s", allAt(V, "s1", "w1"));
  const running = { namespace: "system-upgrade", controllerRuns: true };
  t.cluster.addRivalPlan({ ...running, name: "patch", image: "alpine:3" });
  const rival = t.cluster.addRivalPlan({ ...running, name: "server-plan", image: "rancher/k3s-upgrade" });
  await t.apply();
  await t.world.runFor(5 * MINUTE);

  expect(await t.status()).toMatchObject({
    reason: "RivalController",
    message: expect.stringContaining("server-plan"),
  });
  expect(t.cluster.history).toEqual([]);
  rival.release();
  expect(await t.ended("up")).toMatchObject(SUCCEEDED);
});
