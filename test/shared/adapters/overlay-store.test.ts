import fc from "fast-check";
import { beforeEach, expect, test } from "vitest";
import { memoryHome } from "../../../runtime/embedded/home/home.ts";
import { overlayStore } from "../../../shared/adapters/overlay-store.ts";
import { systemClock } from "../../../shared/time/clock.ts";
import { closedAfterTest } from "./scratch.ts";
import { key, put, sortKeys, storeContract } from "./store-contract.ts";

const emptyStore = async () => (await closedAfterTest(Promise.resolve(memoryHome(systemClock)))).store;

// Its writes stay in memory, so a page of them has no limit in bytes, and nobody works on them or backs them up.
beforeEach(({ task, skip }) =>
  skip(/^(cuts a page of large items|lists what is due|gives everything)/.test(task.name)),
);

storeContract("An overlay", async () => overlayStore(await emptyStore()));

test("answers as its base would after the same writes, and leaves the base alone", async () => {
  const sort = fc.constantFrom("a", "b#1", "b#2", "b#3", "b#4", "c");
  const expectation = fc.constantFrom("any", "absent", { revision: "r1" }, { revision: "r2" });
  const write = fc.oneof(
    fc.tuple(sort, expectation).map(([name, expected]) => put(name, { revision: "r2" }, expected)),
    fc.tuple(sort, expectation).map(([name, expected]) => ({ type: "delete", key: key(name), expect: expected })),
    fc.constantFrom(
      { type: "add", key: key("sums"), amounts: { n: 2 } },
      { type: "delete", key: key("sums"), expect: "any" },
    ),
  );
  async function contents(store) {
    const queries = [1, 2, 9].flatMap((limit) => [{ limit }, { limit, descending: true }, { limit, prefix: "b#" }]);
    const pages = await Promise.all(queries.map((query) => sortKeys(store, query)));
    return [pages, await store.get(key("b#2")), await store.counters(key("sums"))];
  }
  const property = fc.asyncProperty(fc.uniqueArray(sort), fc.array(write), async (stored, writes) => {
    const [base, twin] = [await emptyStore(), await emptyStore()];
    const start = [...stored.map((name) => put(name)), { type: "add", key: key("sums"), amounts: { n: 1 } }];
    for (const store of [base, twin]) await store.transact(start);
    const before = await contents(base);
    const overlay = overlayStore(base);
    for (const each of writes) expect(await overlay.transact([each])).toBe(await twin.transact([each]));
    expect([await contents(overlay), await contents(base)]).toEqual([await contents(twin), before]);
  });
  await fc.assert(property, { seed: 1, numRuns: 50 });
});

test("has nothing due", async () => {
  const overlay = overlayStore(await emptyStore());
  await overlay.transact([put("a", { due: 1 })]);
  expect((await overlay.due(2, 10)).entries).toEqual([]);
});
