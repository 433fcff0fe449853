import type { Connection } from "./connection.ts";
import { statIfThere } from "./stat-if-there.ts";

// Before 3.51.3, SQLite can lose a commit that resets the log while another connection starts a checkpoint
// (https://sqlite.org/wal.html#walresetbug). Only a writer resets the log, so a checkpoint is safe under the write lock.
// SQLite's own modes do not ensure that: FULL, RESTART and TRUNCATE go on as PASSIVE when they cannot get the lock.
// The checkpoint on closing is safe, since it runs only under an exclusive lock on the whole file.

/** SQLite cuts the log back to this at each reset, so a longer one has grown past it since. */
export const LOG_LIMIT_BYTES = 4 * 2 ** 20;

/** Copies a long log into the database. It takes two connections, because none can checkpoint within a transaction. */
export function checkpointIfDue(writer: Connection, checkpointer: Connection, file: string): void {
  try {
    if ((statIfThere(`${file}-wal`)?.size ?? 0) <= LOG_LIMIT_BYTES) return;
    writer.script("BEGIN IMMEDIATE");
    try {
      checkpointer.script("PRAGMA home.wal_checkpoint(PASSIVE)");
    } finally {
      writer.script("COMMIT");
    }
  } catch {
    // Every commit is safe in the log. The next one tries again, and reports a fault of the disk itself.
  }
}
