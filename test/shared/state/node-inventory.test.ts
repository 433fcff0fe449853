import { randomBytes } from "node:crypto";
import { describe, expect, it, vi } from "vitest";
import { recordEndedNodes } from "../../../functions/step-cluster/ended-nodes.ts";
import { CallPostponed } from "../../../shared/agent/calls.ts";
import { keys, ranges } from "../../../shared/state/keys.ts";
import { clustersWithNodes } from "../../../shared/state/node-inventory.ts";
import { CLUSTER } from "../../../shared/state/record-types.ts";
import { createTable } from "../../../shared/state/table.ts";
import { createState } from "../../../shared/state/transaction.ts";
import { HOUR, MINUTE } from "../../../shared/time/clock.ts";
import { NEW, OLD } from "../../support/documents.ts";
import { aContext, aServer } from "../../support/engine.ts";
import { server, servers, worker } from "../../support/nodes.ts";
import { allOf, documents, FAILS, useFleet } from "../../support/sandbox-fleet.ts";

const UBUNTU = { osImage: "Ubuntu 24.04.3 LTS", kernel: "6.8.0-79-generic", runtime: "containerd://2.1.4" };

async function scan({ home }, after?: string) {
  const found = {};
  for await (const { cluster, nodes } of clustersWithNodes(createTable(home.home.store), after))
    found[cluster.name] = nodes;
  return found;
}

const stored = async ({ home }) => (await home.home.store.query({ ...ranges.nodeInventory(), limit: 1000 })).items;
const versions = async (t) => (await scan(t)).edge.map(({ version }) => version);
const summary = async (t) => (await t.api.listClusters({ name: "edge" })).items[0].status;

it("has each node from the import on, and lists it outside any rollout without its labels", async () => {
  const labels = { "kubernetes.io/arch": "arm64" };
  const t = await useFleet({ edge: {} }, { nodes: [server("s1", { shows: UBUNTU, labels }), worker("w1")] });

  expect((await scan(t)).edge[0]).toMatchObject({ os: UBUNTU.osImage, labels });
  const usual = { cluster: "edge", ready: true, unschedulable: false, version: OLD };
  expect(await allOf(t.api.listNodes, { limit: 1 })).toEqual([
    { ...usual, name: "s1", server: true, architecture: "arm64", ...UBUNTU },
    { ...usual, name: "w1", server: false },
  ]);
});

it("lists the nodes that no Plan selects after those of a rollout, in pages of any size", async () => {
  const t = await useFleet({ edge: {} }, { workers: 2 });
  const nodeSelector = { matchLabels: { "kubernetes.io/hostname": "s1" } };
  await t.home.apply(documents({}, { nodeSelector }));
  await t.ended();

  for (const limit of [1, 2, 500]) {
    const items = await allOf(t.api.listNodes, { limit });
    expect(items.map(({ name, version, rollout, from }) => [name, version, rollout, from])).toEqual([
      ["s1", NEW, "up-1", OLD],
      ["w1", OLD, undefined, undefined],
      ["w2", OLD, undefined, undefined],
    ]);
  }
});

describe("in a half-upgraded cluster", () => {
  it("has each node's version as soon as it has ended, also under a pause", async () => {
    const t = await useFleet({ edge: {} }, { workers: 2 });
    await t.home.apply(documents());
    await t.untilPodRuns("edge");
    await t.api.pause({ upgrade: "up" });
    await t.world.runFor(5 * MINUTE);

    expect(await versions(t)).toEqual([NEW, OLD, OLD]);
    expect(await summary(t)).toMatchObject({ version: NEW, nodes: 3, kubelets: { [NEW]: 1, [OLD]: 2 } });
  });

  it("has what a failure has left, and a cordon until somebody lifts it", async () => {
    const t = await useFleet({ edge: {} }, { workers: 2 });
    t.clusters.edge.script({ node: "w1", ...FAILS });
    await t.home.apply(documents({}, { cordon: true }));
    await t.untilPodRuns("edge");
    t.clusters.edge.show("w2", UBUNTU);
    expect((await t.ended()).phase).toBe("Failed");

    expect(await versions(t)).toEqual([NEW, OLD, OLD]);
    expect((await scan(t)).edge[2].kernel).toBe(UBUNTU.kernel);
    expect(await summary(t)).toMatchObject({ kubelets: { [NEW]: 1, [OLD]: 2 }, cordoned: ["w1"] });

    t.clusters.edge.uncordon("w1");
    await t.api.clusterChanged({ cluster: "edge" });
    await t.world.runFor(MINUTE);
    expect((await summary(t)).cordoned).toBeUndefined();
  });
});

it("writes nothing while nothing changes, and one part of a large cluster for a change to one node", async () => {
  const t = await useFleet({ edge: {} }, { nodes: [server("s1"), ...servers(450, [], "w")] });
  const revisions = async () => (await stored(t)).map(({ revision }) => revision);
  const first = await revisions();
  await t.world.runFor(13 * HOUR);
  expect([first.length, await revisions()]).toEqual([4, first]);

  t.clusters.edge.show("w7", UBUNTU);
  await t.world.runFor(13 * HOUR);
  expect((await revisions()).filter((revision) => !first.includes(revision))).toHaveLength(1);

  for (let index = 11; index <= 450; index++) t.clusters.edge.removeNode(`w${index}`);
  await t.world.runFor(13 * HOUR);
  expect([(await stored(t)).length, (await scan(t)).edge.length]).toEqual([1, 11]);
});

it("counts nodes as unknown if they are too large to store, or were never stored, until a refresh can", async () => {
  const t = await useFleet();
  const noise = Array.from({ length: 9000 }, (_, index) => [`k${index}`, randomBytes(31).toString("hex")]);
  t.clusters.edge.label("s1", Object.fromEntries(noise));
  await t.world.runFor(13 * HOUR);
  expect([await scan(t), await stored(t), (await summary(t)).nodes]).toEqual([{ edge: undefined }, [], 1]);

  t.clusters.edge.label("s1", Object.fromEntries(noise.map(([key]) => [key, null])));
  await t.world.runFor(13 * HOUR);
  expect(await versions(t)).toEqual([OLD]);
});

it("scans a fleet in name order with a few queries, and forgets a deleted cluster", async () => {
  const names = ["a", "a-b", "a.b", "a0", ...Array.from({ length: 210 }, (_, index) => `c${1000 + index}`)];
  const t = await useFleet({});
  for (const name of names) await t.world.addCluster({ name, nodes: [server(`of-${name}`)] });
  await t.api.delete({ kind: "clusters", name: "a-b" });
  await t.world.runFor(MINUTE);

  const query = vi.spyOn(t.home.home.store, "query");
  const found = Object.entries(await scan(t)).map(([name, nodes]) => [name, nodes.map((node) => node.name)]);
  expect(query).toHaveBeenCalledTimes(5);
  expect(found).toEqual(names.filter((name) => name !== "a-b").map((name) => [name, [`of-${name}`]]));
  expect(Object.keys(await scan(t, "c1207"))).toEqual(["c1208", "c1209"]);
  expect(await stored(t)).toHaveLength(names.length - 1);
});

it("does not stop a step to wait for an agent, just to learn the API server's version", async () => {
  const t = await useFleet();
  const state = createState(t.home.home.store, t.home.home.queue, t.world.timeline);
  const cluster = await state.table.get(CLUSTER, keys.cluster("edge"));
  const agent = { read: () => Promise.reject(new CallPostponed(0)) };
  const seen = aServer("s1", { kubeletVersion: NEW });
  await recordEndedNodes(state, agent, { ...aContext(), cluster }, new Map([["s1", seen]]));
  expect(await versions(t)).toEqual([NEW]);
});
