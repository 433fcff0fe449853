import { expect, it } from "vitest";
import { DAY, HOUR, MINUTE, SECOND } from "../../../shared/time/clock.ts";
import { NEW, OLD, plan, upgrade } from "../../support/documents.ts";
import { useSandbox } from "../../support/sandbox-pipeline.ts";

it("upgrades a server before its workers, and then leaves the cluster alone", async () => {
  const { world, home, ended } = await useSandbox();
  const edge = await world.addCluster({
    name: "edge",
    nodes: [
      { name: "a-worker", version: OLD },
      { name: "z-server", roles: ["control-plane"], version: OLD },
    ],
  });
  await home.apply([plan("k3s"), upgrade("kubernetes", ["k3s"])]);

  expect(await ended("kubernetes")).toMatchObject({
    phase: "Succeeded",
    rollout: "kubernetes-1",
    counts: { Succeeded: 1 },
  });
  expect(edge.history.filter(({ type }) => type === "jobCreated").map(({ node }) => node)).toEqual([
    "z-server",
    "a-worker",
  ]);
  expect(edge.nodes()).toMatchObject([1, 2].map(() => ({ kubeletVersion: NEW, unschedulable: false })));
  expect(edge.lease()).toBeNull();

  const { actions } = edge.counts();
  await world.runFor(DAY);
  expect(edge.counts().actions).toEqual(actions);
  expect(await home.status("kubernetes")).toMatchObject({ phase: "Succeeded", ended: true });
});

it("starts no node under another Plan while one that fleetroll broke is down, until that one is skipped", async () => {
  const { world, home, ended } = await useSandbox();
  const edge = await world.addCluster({ name: "edge", nodes: ["w1", "w2"].map((name) => ({ name, version: OLD })) });
  const patch = { version: "v1", upgrade: { image: "example.com/patch" } };
  edge.script({ node: "w1", reboot: {} });
  await home.apply([plan("first", patch), upgrade("first", ["first"])]);
  expect(await ended("first")).toMatchObject({ phase: "Failed", reason: "NodeNotReady" });

  const onlyW2 = { matchLabels: { "kubernetes.io/hostname": "w2" } };
  await home.apply([plan("second", { ...patch, nodeSelector: onlyW2 }), upgrade("second", ["second"])]);
  await world.runFor(HOUR);
  expect(await home.status("second")).toMatchObject({ reason: "NodeNotReady", message: expect.stringContaining("w1") });
  expect(edge.history.filter(({ node }) => node === "w2")).toEqual([]);

  await home.api.skip({ upgrade: "second", cluster: "edge", node: "w1" });
  expect(await ended("second")).toMatchObject({ phase: "Succeeded" });
});

it("fails too, as soon as the home that it waited for has left a node broken", async () => {
  const { world, home, ended } = await useSandbox();
  const other = await world.addHome();
  const edge = await world.addCluster({ name: "edge", nodes: ["w1", "w2"].map((name) => ({ name, version: OLD })) });
  const documents = [
    plan("patch", { version: "v1", upgrade: { image: "example.com/patch" } }),
    upgrade("up", ["patch"], { strategy: { verifyTimeout: "5s" } }),
  ];
  edge.script({ node: "w1", runMs: 20 * SECOND, reboot: {} });
  await other.apply(documents);
  await world.runFor(SECOND);
  await home.apply(documents);
  expect(await ended("up", MINUTE)).toMatchObject({ phase: "Failed", reason: "NodeNotReady" });
});

it("lists a cluster as unreachable once a rollout has found it so", async () => {
  const { world, home } = await useSandbox();
  const edge = await world.addCluster({ name: "edge", nodes: [{ name: "w1", version: OLD }] });
  await world.runFor(SECOND);
  edge.takeApiAway();
  await home.apply([plan("k3s"), upgrade("up", ["k3s"])]);
  await world.runFor(SECOND);
  expect((await home.api.listClusters({})).items).toMatchObject([{ status: { reason: "Unreachable" } }]);
});
