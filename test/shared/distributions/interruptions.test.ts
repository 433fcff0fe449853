import { describe, expect, it } from "vitest";
import { MINUTE } from "../../../shared/time/clock.ts";
import { allAt, useDistribution } from "../../support/distributions.ts";
import { changesOf, podsOf } from "../../support/sandbox-history.ts";

const V = "v1.33.11";
const NO_RETRIES = { strategy: { retries: 0 } };
const SUCCEEDED = { phase: "Succeeded" };

it.each(["k3s", "kubeadm"])("puts a %s node that failed back in service once a later minor is on it", async (name) => {
  const t = await useDistribution(name, allAt("v1.33.2", "s1", "w1"));
  t.edge.script({ node: "w1", exitCode: 1, times: 1 });
  await t.runRecipe({ version: V }, NO_RETRIES);
  expect(t.edge.node("w1").unschedulable).toBe(true);
  await t.applyRecipe();
  await t.started("34-workers w1");

  expect((await t.ended()).status).toMatchObject(SUCCEEDED);
  expect(t.edge.node("w1").unschedulable).toBe(false);
  expect(Object.keys(t.edge.node("w1").annotations).filter((key) => key.startsWith("failed."))).toEqual([]);
});

describe("no server goes before the snapshot", () => {
  // a1 takes the snapshot, and e1 is the first to be upgraded.
  const nodes = { a1: { version: V, roles: ["control-plane", "etcd"] }, ...allAt(V, "e1", "s2", "w1") };

  it("when the node that is taking it leaves", async () => {
    const t = await useDistribution("k3s", nodes);
    t.edge.script({ step: "snapshot", hold: true, times: 1 });
    await t.applyRecipe();
    await t.started("34-snapshot a1");
    t.edge.removeNode("a1");

    expect((await t.ended()).status).toMatchObject(SUCCEEDED);
    expect(changesOf(t.edge).slice(0, 3)).toEqual(["34-snapshot a1", "34-snapshot e1", "34-etcd e1"]);
  });

  it("when that node loses the label of its pull", async () => {
    const t = await useDistribution("k3s", nodes);
    await t.applyRecipe();
    await t.started("34-pull s2");
    t.edge.label("a1", { "plan.upgrade.cattle.io/k3s-1-34-pull": null });

    expect((await t.ended()).status).toMatchObject(SUCCEEDED);
    expect(changesOf(t.edge).slice(0, 2)).toEqual(["34-snapshot a1", "34-etcd e1"]);
  });

  it("when a Plan of the same name has run", async () => {
    const t = await useDistribution("k3s", allAt(V, "s1"));
    const metadata = { name: "k3s-1-34-snapshot", namespace: "system-upgrade" };
    const spec = { concurrency: 1, nodeSelector: {}, version: "v1.34.7+k3s1", upgrade: { image: "alpine:3" } };
    t.edge.script({ plan: metadata.name, keepVersion: true });
    await t.home.apply([
      { apiVersion: "upgrade.cattle.io/v1", kind: "Plan", metadata, spec },
      {
        ...{ apiVersion: "fleetroll/v1", kind: "Upgrade", metadata: { name: "own" } },
        spec: { clusters: {}, plans: [metadata.name] },
      },
    ]);
    await t.world.runUntil(async () => (await t.home.status("own")).ended);

    expect(await t.runRecipe()).toMatchObject(SUCCEEDED);
    expect(changesOf(t.edge)).toEqual(["34-snapshot s1", "34-snapshot s1", "34-servers s1"]);
  });
});

it.each(["snapshot", "apply"])("gives the %s to a server that no label keeps from it", async (role) => {
  const t = await useDistribution("kubeadm", allAt(V, "s1", "s2"));
  t.edge.label("s1", { [`plan.upgrade.cattle.io/kubeadm-1-34-${role}`]: "disabled" });

  expect(await t.runRecipe()).toMatchObject(SUCCEEDED);
  expect(changesOf(t.edge).filter((pod) => pod.includes(role))).toEqual([`34-${role} s2`]);
});

describe("kubeadm moves no control plane to a stop that is behind what has been applied", () => {
  const controlPlanes = (cluster) => changesOf(cluster).filter((pod) => /apply|control-plane/.test(pod));

  it("in a cluster that is half upgraded", async () => {
    const t = await useDistribution("kubeadm", { s1: { version: V, controlPlane: "v1.34.3" }, s2: "v1.33.4", s3: V });

    expect(await t.runRecipe({ via: [V] })).toMatchObject(SUCCEEDED);
    expect(controlPlanes(t.edge)).toEqual(["34-control-plane s2", "34-control-plane s3"]);
  });

  it("on a server that joins late", async () => {
    const t = await useDistribution("kubeadm", allAt(V, "s1", "w1"));
    await t.applyRecipe({ via: [V] });
    await t.started("34-servers s1");
    t.edge.addNode({ name: "s0", roles: ["control-plane"], version: "v1.33.1" });

    expect((await t.ended()).status).toMatchObject(SUCCEEDED);
    expect(controlPlanes(t.edge)).toEqual(["34-apply s1", "34-control-plane s0"]);
  });
});

it("leaves a node out of the whole walk once it is skipped for a failed pull", async () => {
  const t = await useDistribution("kubeadm", allAt("v1.32.1", "s1", "w1", "w2"));
  t.edge.script({ node: "w1", step: "pull", exitCode: 1 });
  expect(await t.runRecipe({ via: [V] }, NO_RETRIES)).toMatchObject({ phase: "Failed" });
  await t.home.api.skip({ upgrade: "up", cluster: "edge", node: "w1" });
  await t.started("34-workers w2");

  expect((await t.ended()).status).toMatchObject(SUCCEEDED);
  expect(podsOf(t.edge).filter((pod) => pod.endsWith("w1"))).toEqual(["33-pull w1"]);
});

it("does not race a system-upgrade-controller that upgrades k3s too", async () => {
  const t = await useDistribution("k3s", allAt(V, "s1", "w1"));
  const running = { namespace: "system-upgrade", controllerRuns: true };
  t.edge.addRivalPlan({ ...running, name: "patch", image: "alpine:3" });
  const rival = t.edge.addRivalPlan({ ...running, name: "server-plan", image: "rancher/k3s-upgrade" });
  await t.applyRecipe();

  expect((await t.after(5 * MINUTE)).cluster).toMatchObject({
    reason: "RivalController",
    message: expect.stringContaining("server-plan"),
  });
  expect(t.edge.history).toEqual([]);
  rival.release();
  expect((await t.ended()).status).toMatchObject(SUCCEEDED);
});
