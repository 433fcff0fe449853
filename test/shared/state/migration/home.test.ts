import { renameSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { adoptKey, migrateDatabase, openHome } from "../../../../runtime/embedded/home/home.ts";
import { tryLock } from "../../../../runtime/embedded/home/lock.ts";
import { connect } from "../../../../shared/adapters/sqlite/connection.ts";
import { rewriteDatabase } from "../../../../shared/adapters/sqlite/rewrite.ts";
import { markMigrated } from "../../../../shared/adapters/sqlite/schema.ts";
import { systemClock } from "../../../../shared/time/clock.ts";
import { entriesOf } from "../../../support/backups.ts";
import { closedAfterTest, contentsOf } from "../../adapters/scratch.ts";
import { markersIn, markersInFiles, releaseHome, schemaVersionOf, storedIn, vaultOf } from "./release.ts";

it.each(["killed", "stopped"])("of a release that was %s keeps no old byte, with two commands at once", async (end) => {
  const path = releaseHome();
  // The last to close the database moves its log into it.
  if (end === "stopped") await storedIn(path);
  expect(markersInFiles(path)).toEqual(expect.arrayContaining(["marker-password", "marker-query"]));
  await Promise.all([1, 2].map(() => closedAfterTest(openHome(path, "existing"))));
  expect([schemaVersionOf(path), markersInFiles(path)]).toEqual([2, []]);
});

it("is migrated only in memory for a snapshot", async () => {
  const path = releaseHome();
  await storedIn(path);
  const before = contentsOf(path);
  const { store } = await closedAfterTest(openHome(path, "snapshot"));
  expect(markersIn(JSON.stringify(await entriesOf(store)))).toEqual([]);
  expect(contentsOf(path)).toEqual(before);
});

it("is not migrated while another process has it open", async () => {
  const path = releaseHome();
  const [before, older, lock] = [await storedIn(path), connect(join(path, "fleetroll.db")), tryLock(path, "serve")];
  await expect(openHome(path, "existing")).rejects.toThrow(
    `cannot be migrated while fleetroll serve (process ${process.pid}) has it open. Stop that`,
  );
  older.close();
  lock.release();
  expect([schemaVersionOf(path), await storedIn(path)]).toEqual([1, before]);
});

it("is not migrated without its key, until reset-key has given it another", async () => {
  const path = releaseHome();
  renameSync(join(path, "key"), join(path, "lost"));
  await expect(openHome(path, "existing")).rejects.toThrow(/key .* is missing/);
  expect(schemaVersionOf(path)).toBe(1);
  await adoptKey(path);
  await closedAfterTest(openHome(path, "existing"));
  expect([schemaVersionOf(path), markersInFiles(path)]).toEqual([2, []]);
});

it("stays as it was if the migration is cut off before its commit", async () => {
  const path = releaseHome();
  const before = await storedIn(path);
  const vault = vaultOf(path);
  const cutOff = rewriteDatabase(join(path, "fleetroll.db"), async (database) => {
    await migrateDatabase(database, vault, systemClock);
    throw new Error("cut");
  });
  await expect(cutOff).rejects.toThrow("cut");
  expect([schemaVersionOf(path), await storedIn(path)]).toEqual([1, before]);
});

it("loses its old bytes at the next command if the migration is cut off after its commit", async () => {
  const path = releaseHome();
  const connection = connect(join(path, "fleetroll.db"));
  connection.script("PRAGMA home.secure_delete = OFF; DELETE FROM items");
  markMigrated(connection);
  connection.close();
  expect(markersInFiles(path)).toContain("marker-password");
  await closedAfterTest(openHome(path, "existing"));
  expect(markersInFiles(path)).toEqual([]);
});
