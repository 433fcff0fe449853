import { randomBytes, randomInt, randomUUID } from "node:crypto";
import { accessSync, constants, existsSync } from "node:fs";
import { homedir } from "node:os";
import { isAbsolute, join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { type Sql, storedText } from "../../../shared/adapters/sqlite/connection.ts";
import { type Database, memoryDatabase, openDatabase } from "../../../shared/adapters/sqlite/database.ts";
import { explainFault, HomeFault, statIfThere } from "../../../shared/adapters/sqlite/faults.ts";
import { type LocalQueue, sqliteQueue } from "../../../shared/adapters/sqlite/queue.ts";
import { rewriteDatabase } from "../../../shared/adapters/sqlite/rewrite.ts";
import { formatState } from "../../../shared/adapters/sqlite/schema.ts";
import { snapshotDatabase } from "../../../shared/adapters/sqlite/snapshot.ts";
import { sqliteStore } from "../../../shared/adapters/sqlite/store.ts";
import type { WholeStore } from "../../../shared/adapters/store.ts";
import { KEY_BYTES, keyVault, type Vault } from "../../../shared/adapters/vault.ts";
import { UserError } from "../../../shared/errors.ts";
import { migrate } from "../../../shared/state/migration/migrate.ts";
import { type Clock, SECOND, systemClock } from "../../../shared/time/clock.ts";
import { ensureKey, fingerprintOf, loadKey, usableKey } from "./key-file.ts";
import { lockHolder, tryLock } from "./lock.ts";
import { createIfMissing, makeFolder } from "./private-files.ts";

/** The folder in which an embedded pipeline keeps its state. */
export interface Home {
  path: string;
  /** Random, and made once for each home. */
  id: string;
  store: WholeStore;
  queue: LocalQueue;
  vault: Vault;
  close(): Promise<void>;
}

/** A `snapshot` is a copy in memory: it can be written to, and nothing on disk is created or changed. */
export type HomeMode = "create" | "existing" | "existing-or-empty" | "snapshot";

interface Identity {
  id: string;
  key: Buffer;
}

const DATABASE_FILE = "fleetroll.db";
const KEY_FILE = "key";

const IDENTITY = `SELECT CAST(id.value AS BLOB), CAST(key.value AS BLOB) FROM settings id, settings key
  WHERE id.name = 'id' AND key.name = 'key'`;
const SET_KEY = "UPDATE settings SET value = ? WHERE name = 'key'";

const identityRow = z.tuple([storedText, storedText]).optional();

export function homePath(flag: string | undefined, env: Record<string, string | undefined>): string {
  // An unset shell variable must not quietly select the default home.
  if (flag === "") throw new UserError("--home is empty. Give it a folder, or leave it out.");
  const chosen = flag ?? env.FLEETROLL_HOME;
  if (chosen) return resolve(chosen);
  // The XDG specification says to ignore a relative path.
  const state = env.XDG_STATE_HOME;
  return resolve(state && isAbsolute(state) ? state : join(env.HOME || homedir(), ".local", "state"), "fleetroll");
}

export async function openHome(path: string, mode: HomeMode, clock: Clock = systemClock): Promise<Home> {
  const file = join(path, DATABASE_FILE);
  if (mode === "existing-or-empty") return openHome(path, existsSync(file) ? "existing" : "snapshot", clock);
  refuseBrokenDatabase(path, file);
  const keyFile = join(path, KEY_FILE);
  if (mode !== "snapshot") prepareFolder(path, file, mode);
  const database = await (mode === "snapshot" ? snapshotDatabase(file) : openDatabase(file));
  try {
    const identity =
      (await database.read((sql) => readIdentity(sql, keyFile))) ??
      (mode === "snapshot"
        ? temporaryIdentity()
        : // The database's write lock decides between processes that create the home at once.
          await database.write((sql) => readIdentity(sql, keyFile) ?? createIdentity(sql, keyFile)));
    const vault = keyVault(identity.key);
    const format = await database.read(formatState);
    if (mode === "snapshot" && format === "old") await migrateDatabase(database, vault, clock);
    if (mode === "snapshot" || format === "current") return createHome(database, path, identity, clock);
    await database.close();
    await migrateHome(path, file, vault, clock);
  } catch (error) {
    await database.close();
    throw error;
  }
  return openHome(path, mode, clock);
}

export function memoryHome(clock: Clock): Home {
  return createHome(memoryDatabase(), ":memory:", temporaryIdentity(), clock);
}

/** Switches the home to the key in its key file, or to a new one. What the old key encrypted is left as it is. */
export async function adoptKey(path: string): Promise<void> {
  const file = join(path, DATABASE_FILE);
  refuseBrokenDatabase(path, file);
  prepareFolder(path, file, "existing");
  const lock = tryLock(path, "reset-key");
  if (!lock) throw new UserError(`Another fleetroll is working in ${path}. Stop it first.`, "conflict");
  try {
    const database = await openDatabase(file);
    await database
      .write((sql) => sql.run(SET_KEY, fingerprintOf(usableKey(join(path, KEY_FILE)))))
      .finally(() => database.close());
  } finally {
    lock.release();
  }
}

/** SQLite takes an empty file for a new database, and would wait for ever on a pipe. */
function refuseBrokenDatabase(path: string, file: string): void {
  try {
    // A key is made only once the database has its tables, so it is checked for first.
    const wasUsed = existsSync(join(path, KEY_FILE));
    const stat = statIfThere(file);
    if (stat === undefined || (stat.isFile() && (stat.size > 0 || !wasUsed))) return;
    throw new HomeFault(
      `${file} is ${stat.isFile() ? "empty, though the home has a key" : "not a file"}. Restore it from a backup, or remove it to start with an empty home.`,
    );
  } catch (error) {
    throw explainFault(error, file);
  }
}

function prepareFolder(path: string, file: string, mode: "create" | "existing"): void {
  try {
    if (mode === "create") {
      makeFolder(path);
      createIfMissing(file);
    } else if (statIfThere(file) === undefined) {
      throw new UserError(
        `There is no fleetroll state in ${path}. Start with \`fleetroll run\` or \`fleetroll import\`, or name another folder with --home.`,
        "not-found",
      );
    }
    // SQLite would open a read-only file silently, and fail only at the first write.
    for (const target of [path, file]) accessSync(target, constants.R_OK | constants.W_OK);
  } catch (error) {
    throw explainFault(error, file);
  }
}

function readIdentity(sql: Sql, keyFile: string): Identity | undefined {
  const row = identityRow.parse(sql.row(IDENTITY));
  return row && { id: row[0], key: loadKey(keyFile, row[1]) };
}

function createIdentity(sql: Sql, keyFile: string): Identity {
  const identity = { id: randomUUID(), key: ensureKey(keyFile) };
  sql.run("INSERT INTO settings VALUES ('id', ?), ('key', ?)", identity.id, fingerprintOf(identity.key));
  return identity;
}

function temporaryIdentity(): Identity {
  return { id: randomUUID(), key: randomBytes(KEY_BYTES) };
}

function createHome(database: Database, path: string, { id, key }: Identity, clock: Clock): Home {
  return {
    path,
    id,
    store: sqliteStore(database),
    queue: sqliteQueue(database, clock),
    vault: keyVault(key),
    close: () => database.close(),
  };
}

/** Long enough for a short command to close the home. */
const MIGRATION_WAIT_MS = 2 * SECOND;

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
async function migrateHome(path: string, file: string, vault: Vault, clock: Clock): Promise<void> {
  const deadline = performance.now() + MIGRATION_WAIT_MS;
  try {
    while (!(await rewriteDatabase(file, (database) => migrateDatabase(database, vault, clock)))) {
      // Jittered, since two commands that start together lock each other out.
      await sleep(randomInt(10, 100));
      // This waits for a migration that another command has begun.
      const database = await openDatabase(file);
      if ((await database.read(formatState).finally(() => database.close())) === "current") return;
      if (performance.now() > deadline) throw inUse(path);
    }
  } catch (error) {
    throw explainFault(error, file);
  }
}
