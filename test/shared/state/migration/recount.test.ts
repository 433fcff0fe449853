import { expect, it, onTestFinished } from "vitest";
import { guardedStore } from "../../../../runtime/lambda/table-guard.ts";
import { keys } from "../../../../shared/state/keys.ts";
import { TABLE_IDENTITY_KEY } from "../../../../shared/state/migration/identity.ts";
import { recountTable } from "../../../../shared/state/migration/recount.ts";
import { createTable } from "../../../../shared/state/table.ts";
import { HOUR, MINUTE } from "../../../../shared/time/clock.ts";
import { entriesOf, NODES, patch, placeOf, upgradedNodes } from "../../../support/backups.ts";
import { upgrade } from "../../../support/documents.ts";
import { NIGHTLY } from "../../../support/nightly.ts";
import { worker } from "../../../support/nodes.ts";
import { noticed, recovered } from "../../../support/recovery.ts";
import { allOf, useFleet } from "../../../support/sandbox-fleet.ts";

const UP = { upgrade: "up" };

it("a rollout that was aborted after the table's moment does not resume, and status says what to do", async () => {
  const t = await useFleet({ a: {}, b: {} }, { nodes: NODES.map((name) => worker(name)) });
  await t.home.apply([patch("v1"), upgrade("up", ["patch"])]);
  await t.untilPodRuns("a");
  const entries = await entriesOf(t.home.home.store);
  await t.api.abort(UP);
  await t.world.runFor(10 * MINUTE);
  await t.home.stop();

  const next = await recovered(t.world, t.home, entries);
  await t.world.runFor(HOUR);
  expect(t.all().map(upgradedNodes)).toEqual([["w1"], []]);
  expect(await next.status("up")).toMatchObject({
    phase: "Paused",
    message: expect.stringMatching(/recovered to its state of Mon 2027-01-04 12:0.*repeat every abort.*resume --all/),
  });
  expect((await allOf(next.api.listEvents)).filter(({ type }) => type === "Restored")).toHaveLength(1);
});

/** Two rollouts of `up` and one of `other` on one cluster, whose records are then copied for `amount` clusters. */
async function largeFleet(amount) {
  const t = await useFleet({ zzz: {} }, { nodes: [worker("w1")] });
  for (const version of ["v1", "v2"]) {
    await t.home.apply([patch(version), upgrade("up", ["patch"])]);
    await t.ended();
  }
  await t.home.apply([{ ...patch("v1"), metadata: { name: "more" } }, upgrade("other", ["more"])]);
  await t.world.runFor(HOUR);
  await t.home.stop();
  const all = await entriesOf(t.home.home.store);
  const own = JSON.stringify(all.filter((entry) => placeOf(entry).includes("zzz")));
  const copies = Array.from({ length: amount - 1 }, (_, index) => JSON.parse(own.replaceAll("zzz", `c${index}`)));
  return { ...t, entries: [...all, ...copies.flat()] };
}

async function open({ world, home }, entries) {
  const { table, context } = await noticed(world, home, entries);
  onTestFinished(() => table.close());
  const counts = () =>
    Promise.all(
      [
        ["up", 1],
        ["up", 2],
        ["other", 1],
      ].map(async (rollout) => Object.values(await table.store.counters(keys.stateCounts(...rollout))).filter(Boolean)),
    );
  const isDone = async () => !(await table.store.get(TABLE_IDENTITY_KEY)).value.recovery;
  return { store: table.store, context, counts, isDone };
}

it("counts each cluster once, however often the recount is killed or runs out of time", async () => {
  const t = await largeFleet(40);
  for (const way of ["killed before a write", "killed after a write", "out of time"]) {
    const { store, context, counts, isDone } = await open(t, t.entries);
    const guarded = guardedStore({ ...context, key: "key", describe: async () => ({ id: "new" }) }, "step-cluster");
    let runs = 0;
    for (; !(await isDone()); runs++) {
      expect(runs, way).toBeLessThan(50);
      await expect(guarded.get(keys.upgrade("up"))).rejects.toThrow("being recounted");
      let writes = 0;
      async function transact(all) {
        if (way === "killed before a write" && writes === 3) throw new Error("killed");
        const written = await context.store.transact(all);
        if (++writes === 3 && way === "killed after a write") throw new Error("killed");
        return written;
      }
      const state = {
        ...context,
        store: { ...context.store, transact },
        timeIsUp: () => way === "out of time" && writes > 1,
      };
      await recountTable(state, 0).catch((error) => expect(error.message).toBe("killed"));
    }
    expect(runs, way).toBeGreaterThan(4);
    expect(await counts(), way).toEqual([[1], [40], [40]]);
    const entries = await entriesOf(store);
    expect(entries.filter((entry) => placeOf(entry).startsWith("roster#"))).toHaveLength(80);
    expect(entries.filter(({ item }) => item?.value.type === "Restored")).toHaveLength(1);
    expect((await guarded.get(keys.upgrade("up"))).value.restored.plans[0].restores).toHaveLength(1);
  }
});

it("leaves the table to a recount that is running, and removes what belongs to a cluster that has no record", async () => {
  const t = await largeFleet(3);
  const { store, context, counts, isDone } = await open(
    t,
    t.entries.filter((entry) => placeOf(entry) !== "clusters/c1"),
  );
  let writes = 0;
  const transact = (all) => (writes++ > 0 ? Promise.reject(new Error("killed")) : store.transact(all));
  const heldUntil = t.world.timeline.now() + MINUTE;
  await expect(recountTable({ ...context, store: { ...store, transact } }, heldUntil)).rejects.toThrow("killed");
  await recountTable(context, 0);
  expect(await isDone()).toBe(false);

  await t.world.runFor(MINUTE);
  await recountTable(context, 0);
  expect(await counts()).toEqual([[1], [2], [2]]);
  expect((await entriesOf(store)).map(placeOf).filter((place) => /c1\/(member|task)|#c1$/.test(place))).toEqual([]);
});

it("makes a few calls for each cluster, and few at once", async () => {
  const amount = NIGHTLY ? 10_000 : 300;
  const t = await largeFleet(amount);
  const { store, context, counts } = await open(t, t.entries);
  const seen = { reads: 0, transactions: 0, now: 0, peak: 0 };
  const counted = (name, kind) => (input) => {
    seen[kind]++;
    seen.peak = Math.max(seen.peak, ++seen.now);
    return store[name](input).finally(() => seen.now--);
  };
  const own = {
    ...store,
    get: counted("get", "reads"),
    query: counted("query", "reads"),
    transact: counted("transact", "transactions"),
  };
  await recountTable({ ...context, store: own, table: createTable(own) }, 0);

  expect(await counts()).toEqual([[1], [amount], [amount]]);
  expect(seen.peak).toBeLessThanOrEqual(32);
  expect(seen.reads).toBeLessThan(9 * amount);
  expect(seen.transactions).toBeLessThan(amount / 5);
});
