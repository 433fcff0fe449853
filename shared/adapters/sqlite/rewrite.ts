import { resolve } from "node:path";
import { type Connection, connect, DURABLE } from "./connection.ts";
import type { Database } from "./database.ts";
import { faultCode } from "./faults.ts";
import { formatState, markCompacted, markMigrated } from "./schema.ts";

/** Undefined while any other connection has the file open: each holds a shared lock for its whole life. */
function connectExclusively(file: string): Connection | undefined {
  let connection: Connection | undefined;
  try {
    connection = connect(resolve(file));
    connection.script(`${DURABLE}; PRAGMA home.secure_delete = ON`);
    connection.script("PRAGMA home.locking_mode = EXCLUSIVE; BEGIN IMMEDIATE");
    return connection;
  } catch (error) {
    connection?.close();
    if (faultCode(error) === "SQLITE_BUSY") return undefined;
    throw error;
  }
}

function withinTransaction(connection: Connection): Database {
  const run: Database["read"] = async (work) => work(connection);
  return { read: run, write: run, writeUnsynced: run, onStale: () => {}, close: async () => {} };
}

/**
 * Migrates a file with an older schema in one transaction, then vacuums it so that no old bytes remain. Returns false
 * and changes nothing if another connection has it open.
 */
export async function rewriteDatabase(file: string, migrate: (database: Database) => Promise<void>): Promise<boolean> {
  const connection = connectExclusively(file);
  if (!connection) return false;
  try {
    if (formatState(connection) === "old") {
      await migrate(withinTransaction(connection));
      markMigrated(connection);
    }
    connection.script("COMMIT");
    if (formatState(connection) === "uncompacted") {
      // In memory, or the copy that VACUUM makes would be left in the system's temporary folder.
      connection.script("PRAGMA temp_store = MEMORY; VACUUM home; PRAGMA home.wal_checkpoint(TRUNCATE)");
      markCompacted(connection);
    }
    return true;
  } finally {
    connection.close();
  }
}
