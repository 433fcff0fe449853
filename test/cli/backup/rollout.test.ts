import { join } from "node:path";
import { describe, expect, it, vi } from "vitest";
import { backUp } from "../../../cli/backup/back-up.ts";
import { readSlots } from "../../../shared/state/cluster-rollouts.ts";
import { createTable } from "../../../shared/state/table.ts";
import { DAY, HOUR, MINUTE } from "../../../shared/time/clock.ts";
import {
  entriesOf,
  NODES,
  PASSPHRASE,
  patch,
  placeOf,
  restored,
  restorer,
  saved,
  storageOf,
  upgradedNodes,
} from "../../support/backups.ts";
import { calendar, OLD, plan, upgrade } from "../../support/documents.ts";
import { worker } from "../../support/nodes.ts";
import { scratchFolder } from "../../support/processes.ts";
import { recovered } from "../../support/recovery.ts";
import { useFleet } from "../../support/sandbox-fleet.ts";
import { nodesOf } from "../../support/sandbox-history.ts";
import { useSandbox } from "../../support/sandbox-pipeline.ts";

/** Cluster a is done, b has the Job of its second node running, and c is yet to come. */
async function midRollout() {
  const t = await useFleet({ a: {}, b: {}, c: {} }, { nodes: NODES.map((name) => worker(name)) });
  const held = t.clusters.b.script({ node: "w2", hold: true });
  await t.home.apply([patch("v1"), upgrade("up", ["patch"])]);
  await t.world.runUntil(() => nodesOf(t.clusters.b, "podStarted").includes("w2"));
  return { ...t, clusters: t.all(), held };
}

async function expectFinish({ world, clusters }, next, rollout = "up-1") {
  await next.api.resumeAll({});
  await world.runUntil(async () => (await next.status("up")).ended);
  await world.runFor(5 * MINUTE);
  const status = await next.status("up");
  expect(status).toMatchObject({ rollout, phase: "Succeeded", inProgress: 0 });
  expect(status.counts).toEqual({ Succeeded: 3 });
  expect(clusters.map(upgradedNodes)).toEqual([NODES, NODES, NODES]);
  expect(clusters.flatMap((cluster) => cluster.nodes()).filter((node) => node.unschedulable)).toEqual([]);
  expect(clusters.map((cluster) => cluster.lease())).toEqual([null, null, null]);
  const { items } = await next.api.listNodes({});
  expect(items.map(({ phase }) => phase)).toEqual(Array(9).fill("Succeeded"));
  const places = (await entriesOf(next.home.store)).map(placeOf);
  expect(places.filter((place) => /claim|restore/.test(place))).toEqual([]);
  expect((await readSlots(createTable(next.home.store), { upgrade: "up" })).size).toBe(0);
  expect(places.filter((place) => place.startsWith("roster#"))).toHaveLength(3);
  expect((await next.home.store.due(world.timeline.now() - 2 * MINUTE, 10)).entries).toEqual([]);
}

describe("a backup made in the middle of a rollout", () => {
  it.each([
    ["Held", (home) => home.api.hold({ cluster: "c", until: "2027-01-04T14:00:00Z" })],
    [
      "Frozen",
      (home) =>
        home.apply([calendar("retail", { freezes: [{ from: "2027-01-04T12:00:00Z", to: "2027-01-04T14:00:00Z" }] })]),
    ],
  ])("keeps a cluster %s for as long as it was to be", async (reason, stop) => {
    const t = await midRollout();
    await stop(t.home);
    const file = await saved(storageOf(t.home.home), t.world.timeline);
    await t.home.stop();
    const next = await restored(t.world, file);
    t.held.release();
    await next.api.resumeAll({});
    await t.world.runFor(HOUR);
    expect([(await next.api.explain({ cluster: "c" })).reason, upgradedNodes(t.clusters[2])]).toEqual([reason, []]);
    await t.world.runFor(2 * HOUR);
    await expectFinish(t, next);
  });

  it("starts paused, sees its node through, and then upgrades each other node once", async () => {
    const t = await midRollout();
    const { world, home, clusters, held } = t;
    const file = await saved(storageOf(home.home), world.timeline);
    await home.stop();
    const next = await restored(world, file);
    held.release();

    await world.runFor(HOUR);
    expect(clusters.map(upgradedNodes)).toEqual([NODES, ["w1", "w2"], []]);
    expect(clusters[1].node("w2").unschedulable).toBe(false);
    expect(await next.status("up")).toMatchObject({
      phase: "Paused",
      message: expect.stringMatching(/restorer .*restored from the backup of .* fleetroll resume --all/),
    });
    const { items } = await next.api.listEvents({ limit: 500 });
    expect(items.filter(({ type }) => type === "Restored")).toMatchObject([{ by: "restorer" }]);
    await expectFinish(t, next);
  });

  it("touches no node when the old pipeline has finished since", async () => {
    const t = await midRollout();
    const { world, home, held, ended } = t;
    const file = await saved(storageOf(home.home), world.timeline);
    held.release();
    await ended();
    // Stopped meanwhile only to spare the test three days of sweeps.
    await home.stop();
    await world.runFor(3 * DAY);
    await home.restart();
    await expectFinish(t, await restored(world, file));
  });

  it("waits for an old pipeline that still runs, though its own copy of the Lease has time left", async () => {
    const t = await midRollout();
    const { world, home, clusters, held } = t;
    const next = await restored(world, await saved(storageOf(home.home), world.timeline));
    const { holder } = clusters[1].lease();
    await next.restart();
    await world.runFor(1);
    expect((await next.status("up")).clusters).toContainEqual(
      expect.objectContaining({ name: "b", reason: "HeldByOther" }),
    );
    expect(clusters[1].lease().holder).toBe(holder);
    held.release();
    await expectFinish(t, next);
  });

  it("does not mark a node as failed that the old pipeline was giving up on, and has since upgraded", async () => {
    const t = await midRollout();
    const { world, home, held, ended } = t;
    const entries = await entriesOf(home.home.store);
    const { run } = entries.find(({ item }) => item?.value.run).item.value;
    Object.assign(run, { step: "release", ending: { phase: "Failed", reason: "JobFailed", message: "It failed." } });
    const file = await savedAs(home, entries, world);
    held.release();
    await ended();
    await expectFinish(t, await restored(world, file));
  });
});

function savedAs({ home }, entries, world) {
  const everything = async function* () {
    yield* entries;
  };
  return saved(storageOf({ ...home, store: { ...home.store, everything } }), world.timeline);
}

const WAYS = {
  "a scan that is no snapshot": async (world, home, entries) => restored(world, await savedAs(home, entries, world)),
  "a recovered table that holds part of a transaction": recovered,
};

describe.each(Object.keys(WAYS))("%s", (way) => {
  const from = (entries, pattern) => entries.filter((entry) => pattern.test(placeOf(entry)));
  const without = (entries, pattern) => entries.filter((entry) => !pattern.test(placeOf(entry)));
  const mixed = (pattern) => (early, late) => [...without(early, pattern), ...from(late, pattern)];
  const DERIVED = /^roster#|tally#|slots#|claim$/;

  it.each([
    ["the state index, state counts, slots and cluster locks are of a later moment", mixed(DERIVED)],
    ["the cluster rollouts are of a later moment", mixed(/member#/)],
    ["the tasks are of a later moment", mixed(/task#/)],
    [
      "tasks are there both before and after they moved",
      (early, late) => [...new Map([...early, ...from(late, /task#/)].map((each) => [placeOf(each), each])).values()],
    ],
    ["a cluster rollout is missing", (early) => without(early, /^cluster#b\/member#/)],
    ["the resolution is missing", (early) => without(early, /resolution$/)],
    ["the rollout is missing", (early) => without(early, /rollout#/), "up-2"],
    ["the rollout's Plan is missing", (early) => without(early, /^revisions/), "up-2"],
    [
      "the Upgrade has yet to hear of its rollout",
      (early) => {
        from(early, /^upgrades/)[0].item.value.newest = 0;
        return early;
      },
    ],
  ])("is fixed when %s", async (_name, tear, rollout = undefined) => {
    const t = await midRollout();
    const { world, home, clusters, held } = t;
    const early = await entriesOf(home.home.store);
    held.release();
    await world.runUntil(() => upgradedNodes(clusters[2]).length === 1);
    const torn = tear(early, await entriesOf(home.home.store));
    await home.stop();
    const next = await WAYS[way](world, home, torn);
    const nodes = (await next.api.listNodes({})).items.map(({ cluster, name }) => `${cluster}/${name}`);
    expect(nodes).toEqual([...new Set(nodes)]);
    await expectFinish(t, next, rollout);
  });
});

it("an older rollout keeps its counts, and an Upgrade keeps a pause of its own", async () => {
  const { world, home, ended } = await useSandbox();
  for (const name of ["a", "b"]) await world.addCluster({ name, nodes: [{ name: "w1", version: OLD }] });
  for (const version of ["v1", "v2"]) {
    await home.apply([patch(version), upgrade("up", ["patch"])]);
    await ended("up");
  }
  await home.api.pause({ upgrade: "up" });
  const next = await restored(world, await saved(storageOf(home.home), world.timeline));
  expect((await next.api.resumeAll({})).warnings).toEqual([expect.stringContaining("fleetroll resume up")]);
  await world.runFor(HOUR);
  const { items } = await next.api.listRollouts({});
  expect(items.map(({ counts }) => counts)).toEqual([{ Succeeded: 2 }, { Succeeded: 2 }]);
  expect(items).toEqual((await home.api.listRollouts({})).items);
});

it("a restore that is cut off at any write leaves nothing that starts a node, and finishes when run again", async () => {
  for (let cutAt = 1; ; cutAt++) {
    const t = await midRollout();
    const { world, home, clusters, held } = t;
    // Enough for several transactions.
    for (let each = 0; each < 60; each++) await home.api.createToken({ name: `t${each}`, role: "viewer" });
    const restore = await restorer(await saved(storageOf(home.home), world.timeline), world.timeline);
    await home.stop();
    held.release();
    const next = await world.addHome();
    const { store } = next.home;
    let writes = 0;
    const transact = (all) => (writes++ === cutAt ? Promise.reject(new Error("cut")) : store.transact(all));
    const fault = await restore(storageOf({ ...next.home, store: { ...store, transact } })).catch((error) => error);
    if (!fault) return expect(cutAt).toBeGreaterThan(3);
    expect(fault.message).toBe("cut");

    await world.runFor(10 * MINUTE);
    expect(clusters.map(upgradedNodes)).toEqual([NODES, ["w1", "w2"], []]);
    const unfinished = /has not finished/;
    await expect(next.api.resumeAll({})).rejects.toThrow(unfinished);
    await expect(next.apply([patch("v1")])).rejects.toThrow(unfinished);
    await expect(saved(storageOf(next.home), world.timeline)).rejects.toThrow(unfinished);
    if (cutAt === 1) await expect(restoreOther(home, next, world)).rejects.toThrow(/another backup/);
    await restore(storageOf(next.home));
    await expectFinish(t, next);
  }
});

async function restoreOther(home, next, world) {
  await (await restorer(await saved(storageOf(home.home), world.timeline), world.timeline))(storageOf(next.home));
}

it("no backup is made of a part of a large apply", async () => {
  const { world, home } = await useSandbox();
  await home.stop();
  const { store } = home.home;
  const transact = store.transact.bind(store);
  vi.spyOn(store, "transact").mockImplementation((writes) =>
    writes.some(({ item }) => item?.key.sort === "p40") ? Promise.reject(new Error("killed")) : transact(writes),
  );
  await expect(home.apply(Array.from({ length: 60 }, (_, index) => plan(`p${index}`)))).rejects.toThrow("killed");
  await expect(saved(storageOf(home.home), world.timeline)).rejects.toThrow("A large apply is being stored");
});

it("counts what get lists, and not a run's own copies", async () => {
  const { world, home } = await useSandbox();
  await world.addCluster({ name: "a", nodes: [{ name: "w1" }] });
  await home.apply([patch("v1"), upgrade("up", ["patch"])]);
  await home.api.importCluster({ name: "a", credential: world.fleet.credentialOf("a"), forRun: true });
  await home.apply([patch("v2"), upgrade("run", ["patch"])], { clusters: ["a"] });
  const file = join(scratchFolder(), "fleet.backup");
  expect(await backUp(storageOf(home.home), file, PASSPHRASE, 0)).toMatchObject({ clusters: 1, plans: 1, upgrades: 2 });
});
