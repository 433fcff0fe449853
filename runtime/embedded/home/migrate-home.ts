import { randomInt } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { type Database, openDatabase } from "../../../shared/adapters/sqlite/database.ts";
import { explainFault } from "../../../shared/adapters/sqlite/faults.ts";
import { rewriteDatabase } from "../../../shared/adapters/sqlite/rewrite.ts";
import { formatState } from "../../../shared/adapters/sqlite/schema.ts";
import { sqliteStore } from "../../../shared/adapters/sqlite/store.ts";
import type { Vault } from "../../../shared/adapters/vault.ts";
import { UserError } from "../../../shared/errors.ts";
import { migrate } from "../../../shared/state/migration/migrate.ts";
import { type Clock, SECOND } from "../../../shared/time/clock.ts";
import { lockHolder } from "./lock.ts";

/** For a short command to end. */
const PATIENCE_MS = 2 * SECOND;

async function isCurrent(database: Database): Promise<boolean> {
  return (await database.read(formatState)) === "current";
}

export function migrateDatabase(database: Database, vault: Vault, clock: Clock): Promise<void> {
  return migrate({ store: sqliteStore(database), vault, clock });
}

function inUse(path: string): UserError {
  const holder = lockHolder(path);
  const who = holder ? `fleetroll ${holder.command} (process ${holder.pid})` : "another process";
  return new UserError(
    `${path} has the format of an older fleetroll, and cannot be migrated while ${who} has it open. Stop that, and run this command again. Its rollouts then go on with this version's fleetroll serve or fleetroll run.`,
    "conflict",
  );
}

/** An older fleetroll checks the format only as it opens a home, so none may have it open. */
export async function migrateHome(path: string, file: string, vault: Vault, clock: Clock): Promise<void> {
  const deadline = performance.now() + PATIENCE_MS;
  try {
    while (!(await rewriteDatabase(file, (database) => migrateDatabase(database, vault, clock)))) {
      // At random, since two commands that start together keep each other out.
      await sleep(randomInt(10, 100));
      // This waits for a migration that another command has begun.
      const database = await openDatabase(file);
      if (await isCurrent(database).finally(() => database.close())) return;
      if (performance.now() > deadline) throw inUse(path);
    }
  } catch (error) {
    throw explainFault(error, file);
  }
}
