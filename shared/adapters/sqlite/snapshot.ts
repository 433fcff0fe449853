import { accessSync, constants } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { UserError } from "../../errors.ts";
import { type Connection, connect, literal } from "./connection.ts";
import { type Database, databaseOver } from "./database.ts";
import { explainFault, faultCode, statIfThere } from "./faults.ts";
import { copySchemaVersion, createSchema, hasSchema, TABLES } from "./schema.ts";

const ATTEMPTS = 100;
const RETRY_MS = 20;
/** What SQLite answers while another process is opening or closing the file. */
const TRANSIENT_FAULTS = ["SQLITE_BUSY", "SQLITE_CANTOPEN", "SQLITE_READONLY", "SQLITE_PROTOCOL"];

/** An in-memory copy of what is committed in `file`, empty if there is no file. Changes nothing on disk. */
export async function snapshotDatabase(file: string): Promise<Database> {
  for (let attempt = 1; ; attempt++) {
    const connection = connect(":memory:");
    try {
      createSchema(connection);
      if (copyFile(connection, file)) return databaseOver(connection, file);
    } catch (error) {
      if (attempt === ATTEMPTS || !TRANSIENT_FAULTS.includes(faultCode(error) ?? "")) {
        connection.close();
        throw explainFault(error, file);
      }
    }
    connection.close();
    if (attempt === ATTEMPTS) {
      throw new UserError(
        `Cannot read ${file} without changing it: its log has to be recovered first. Run \`fleetroll get clusters\` once, and try again.`,
        "unavailable",
      );
    }
    await sleep(RETRY_MS);
  }
}

/** False if the copy cannot be trusted. A plain read-only open will not do: it creates -wal and writes to -shm. */
function copyFile(connection: Connection, file: string): boolean {
  const before = fingerprint(file);
  if (before === undefined) return true;
  accessSync(file, constants.R_OK);

  const log = statIfThere(`${file}-wal`);
  if (log !== undefined && log.size > 0) {
    if (fingerprint(`${file}-shm`) === undefined) return false;
    // SQLite locks as any reader does. If the writer is dead, it rebuilds the log's index in its own memory.
    copyTables(connection, file, "mode=ro&readonly_shm=1");
    return true;
  }

  // With no log, everything is in the main file. It is read without a lock, so a concurrent writer invalidates the
  // copy.
  try {
    copyTables(connection, file, "mode=ro&immutable=1");
  } catch (error) {
    if (fingerprint(file) === before) throw error;
  }
  return fingerprint(file) === before;
}

function copyTables(connection: Connection, file: string, options: string): void {
  connection.script(`ATTACH ${literal(`${pathToFileURL(file).href}?${options}`)} AS source`);
  try {
    connection.script("BEGIN");
    if (hasSchema(connection, "source", file)) {
      for (const table of TABLES) connection.script(`INSERT INTO home.${table} SELECT * FROM source.${table}`);
      copySchemaVersion(connection, "source");
    }
    connection.script("COMMIT");
  } finally {
    if (connection.inTransaction()) connection.script("ROLLBACK");
    connection.script("DETACH source");
  }
}

function fingerprint(file: string): string | undefined {
  const stat = statIfThere(file);
  return stat && `${stat.ino} ${stat.size} ${stat.mtimeNs}`;
}
