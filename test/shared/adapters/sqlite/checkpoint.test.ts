import { readdirSync, readFileSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { connect } from "../../../../shared/adapters/sqlite/connection.ts";
import { checkpointIfDue, LOG_LIMIT_BYTES, openDatabase } from "../../../../shared/adapters/sqlite/database.ts";
import { sqliteStore } from "../../../../shared/adapters/sqlite/store.ts";
import { closedAfterTest, scratchFolder } from "../scratch.ts";
import { key, put } from "../store-contract.ts";

const LARGE = "x".repeat(300_000);

/** Three connections to a file whose log is past the size at which SQLite would checkpoint it by itself. */
async function longLog() {
  const file = join(scratchFolder(), "test.db");
  await (await openDatabase(file)).close();
  const size = statSync(file).size;
  const [writer, checkpointer, other] = [connect(file), connect(file), connect(file)];
  onTestFinished(() => {
    for (const connection of [writer, checkpointer, other]) connection.close();
  });
  writer.run("INSERT INTO settings VALUES ('long', zeroblob(?))", 2 * LOG_LIMIT_BYTES);
  return { file, writer, checkpointer, other, wasCheckpointed: () => statSync(file).size > size };
}

test("no connection checkpoints by itself, nor on closing while another is open", async () => {
  const { file, other, wasCheckpointed } = await longLog();
  other.run("INSERT INTO settings VALUES ('more', '')");
  await (await openDatabase(file)).close();
  expect(wasCheckpointed()).toBe(false);
});

test("nobody can write, and so reset the log, from a checkpoint's start to its end", async () => {
  const { file, writer, checkpointer, other, wasCheckpointed } = await longLog();
  const tryWrite = () => {
    try {
      other.script("INSERT OR REPLACE INTO settings VALUES ('more', '')");
      return "written";
    } catch (error) {
      return error.code;
    }
  };
  const tries = [];
  const script = (text) => {
    tries.push(tryWrite());
    checkpointer.script(text);
    tries.push(tryWrite());
  };
  checkpointIfDue(writer, { ...checkpointer, script }, file);
  expect([...tries, tryWrite(), wasCheckpointed()]).toEqual(["SQLITE_BUSY", "SQLITE_BUSY", "written", true]);
});

test("no checkpoint starts while another connection writes", async () => {
  const { file, writer, checkpointer, other, wasCheckpointed } = await longLog();
  other.script("BEGIN IMMEDIATE");
  checkpointIfDue(writer, checkpointer, file);
  expect(wasCheckpointed()).toBe(false);
});

test("the log stays short and loses nothing while two databases write in turn, and shrinks after a long read", async () => {
  const file = join(scratchFolder(), "test.db");
  const open = async () => sqliteStore(await closedAfterTest(openDatabase(file)));
  const stores = [await open(), await open()];
  let written = 0;
  async function logAfter(writes: number): Promise<number> {
    for (const last = written + writes; written < last; written++)
      await stores[written % 2].transact([put(`k${written}`, { value: LARGE })]);
    return statSync(`${file}-wal`).size;
  }
  const short = LOG_LIMIT_BYTES + 2 * LARGE.length;
  expect(await logAfter(40)).toBeLessThan(short);
  const reader = connect(file);
  reader.script("BEGIN; SELECT count(*) FROM items");
  expect(await logAfter(20)).toBeGreaterThan(short);
  reader.script("COMMIT");
  expect(await logAfter(2)).toBeLessThan(short);
  expect(reader.rows("SELECT count(*) FROM items")).toEqual([[written]]);
  expect(reader.rows("PRAGMA home.integrity_check")).toEqual([["ok"]]);
  reader.close();
});

test("a deleted record leaves no bytes in the file", async () => {
  const file = join(scratchFolder(), "test.db");
  for (const write of [put("a", { value: "marker".repeat(5000) }), { type: "delete", key: key("a"), expect: "any" }]) {
    const database = await openDatabase(file);
    await sqliteStore(database).transact([write]);
    await database.close();
    expect(readFileSync(file).includes("marker")).toBe(write.type === "put");
  }
  expect(readdirSync(dirname(file))).toEqual(["test.db"]);
});
