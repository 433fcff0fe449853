import { readdirSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { connect } from "../../../../shared/adapters/sqlite/connection.ts";
import { openDatabase } from "../../../../shared/adapters/sqlite/database.ts";
import { sqliteStore } from "../../../../shared/adapters/sqlite/store.ts";
import { closedAfterTest, scratchFolder } from "../scratch.ts";
import { key, put, sortKeys } from "../store-contract.ts";

async function setUp() {
  const file = join(scratchFolder(), "test.db");
  const database = await closedAfterTest(openDatabase(file));
  return { file, database, store: sqliteStore(database) };
}

test("writes made in one turn share a commit", async () => {
  const { file, store } = await setUp();
  const before = statSync(`${file}-wal`).size;
  await Promise.all(Array.from({ length: 100 }, (_, index) => store.transact([put(`k${index}`)])));
  // Each commit adds at least one page to the log.
  expect((statSync(`${file}-wal`).size - before) / 4096).toBeLessThan(20);
  expect(await sortKeys(store)).toHaveLength(100);
});

test("a commit is synced if any of its writes asks for that", async () => {
  const { database } = await setUp();
  const level = (sql) => ["off", "normal", "full"][sql.rows("PRAGMA home.synchronous")[0][0]];
  expect(await database.writeUnsynced(level)).toBe("normal");
  expect(await Promise.all([database.writeUnsynced(level), database.write(level)])).toEqual(["full", "full"]);
});

test("a write that throws is undone alone", async () => {
  const { database, store } = await setUp();
  const results = await Promise.allSettled([
    store.transact([put("a")]),
    database.write((sql) => {
      sql.run("DELETE FROM items");
      throw new Error("halfway");
    }),
    store.transact([put("b")]),
  ]);
  expect(results.map(({ status }) => status)).toEqual(["fulfilled", "rejected", "fulfilled"]);
  expect(await sortKeys(store)).toEqual(["a", "b"]);
});

test("a read does not see a write that waits for its commit", async () => {
  const { store } = await setUp();
  const writing = store.transact([put("a")]);
  expect(await store.get(key("a"))).toBeUndefined();
  await writing;
  expect(await store.get(key("a"))).toBeDefined();
});

test("closing commits what waits, lets go of the file, and refuses further calls", async () => {
  const { file, database, store } = await setUp();
  const writing = store.transact([put("a")]);
  await database.close();
  expect(await writing).toBe(true);
  expect(readdirSync(dirname(file))).toEqual(["test.db"]);
  await expect(store.get(key("a"))).rejects.toThrow(/is closed/);
  expect(await sortKeys(sqliteStore(await closedAfterTest(openDatabase(file))))).toEqual(["a"]);
});

test("a full disk is named, no write that failed is kept, and work goes on once there is room", async () => {
  const { database, store } = await setUp();
  await store.transact([put("kept")]);
  await database.read((sql) => sql.rows("PRAGMA home.max_page_count = 30"));
  const [small, large] = await Promise.allSettled([
    store.transact([put("small")]),
    store.transact([put("half"), put("large", { value: "x".repeat(300_000) })]),
  ]);
  expect(large).toMatchObject({ reason: { code: "unavailable", message: expect.stringMatching(/disk is full/) } });
  expect(await sortKeys(store)).toEqual(small.status === "fulfilled" ? ["kept", "small"] : ["kept"]);
  await database.read((sql) => sql.rows("PRAGMA home.max_page_count = 10000"));
  expect(await store.transact([put("large", { value: "x".repeat(300_000) })])).toBe(true);
});

test("a statement takes its new parameters, however it was last used", async () => {
  const { database } = await setUp();
  const statement = "SELECT json(?1) WHERE ?1 <> 'none'";
  await database.read((sql) => {
    for (const use of [sql.row, sql.rows]) {
      for (const earlier of ["1", "none", "not json"]) {
        if (earlier === "not json") expect(() => use(statement, earlier)).toThrow(/JSON/);
        else use(statement, earlier);
        expect([sql.row(statement, "2"), sql.rows(statement, "3")]).toEqual([["2"], [["3"]]]);
      }
    }
  });
});

test("what was read before is read anew once another connection has written", async () => {
  const { file, store } = await setUp();
  const other = sqliteStore(await closedAfterTest(openDatabase(file)));
  await store.transact([put("a", { revision: "mine" })]);
  const seen = async () => [(await store.get(key("a")))?.revision, await store.get(key("b")), await sortKeys(store)];
  expect(await seen()).toEqual(["mine", undefined, ["a"]]);
  await other.transact([put("a", { revision: "theirs" }), put("b")]);
  expect(await seen()).toEqual(["theirs", await other.get(key("b")), ["a", "b"]]);
});

test("a condition fails on another connection's write that no read has seen", async () => {
  const { file, store } = await setUp();
  const other = sqliteStore(await closedAfterTest(openDatabase(file)));
  await store.transact([put("a", { revision: "mine" })]);
  await other.transact([put("a", { revision: "theirs" })]);
  expect(await store.transact([{ type: "check", key: key("a"), expect: { revision: "mine" } }])).toBe(false);
});

test("a write that is run again, after another has thrown, meets its condition again and counts once", async () => {
  const { database, store } = await setUp();
  const first = store.transact([
    { ...put("a"), expect: "absent" },
    { type: "add", key: key("n"), amounts: { n: 1 } },
  ]);
  await expect(database.write((sql) => sql.run("no SQL"))).rejects.toThrow(/syntax/);
  expect([await first, await store.counters(key("n"))]).toEqual([true, { n: 1 }]);
});

test("a store that has made the writes answers as one that has only the file", async () => {
  const { file, store } = await setUp();
  const other = sqliteStore(await closedAfterTest(openDatabase(file)));
  const { partition } = key("a");
  const queries = ["", "a", "b"].flatMap((prefix) => [1, 5].map((limit) => ({ partition, prefix, limit })));
  const steps = fc.sample(fc.tuple(fc.constantFrom("a1", "a2", "a3", "b1"), fc.nat(2)), { numRuns: 40, seed: 1 });
  for (const [index, [sort, keep]] of steps.entries()) {
    const item = put(sort, { revision: `r${index}`, value: index });
    await store.transact([keep ? item : { type: "delete", key: key(sort), expect: "any" }]);
    const answers = (from) => Promise.all([from.get(key(sort)), ...queries.map((query) => from.query(query))]);
    expect(await answers(store)).toEqual(await answers(other));
  }
});

test("a read that has seen part of another connection's commit is followed by none from before it", async () => {
  const { file, store } = await setUp();
  await store.transact([put("plan")]);
  expect(await store.get(key("plan"))).toBeDefined();
  const other = connect(file);
  other.script("UPDATE items SET sort = 'moved'");
  other.close();
  expect([(await store.get(key("moved")))?.revision, await store.get(key("plan"))]).toEqual(["r1", undefined]);
});

test("a commit waits four turns while writes keep coming, and no longer", async () => {
  const { database } = await setUp();
  const committedIn = [];
  const writing = [];
  let turn = 0;
  for (; turn < 8; turn++) {
    const next = new Promise(setImmediate);
    writing.push(database.write(() => committedIn.push(turn)));
    await next;
  }
  await Promise.all(writing);
  expect(committedIn).toEqual([4, 4, 4, 4, 4, 8, 8, 8]);
});
