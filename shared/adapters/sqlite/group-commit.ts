import type { Connection, Sql } from "./connection.ts";

interface GroupCommit {
  add<T>(work: (sql: Sql) => T, sync: boolean): Promise<T>;
  flush(): void;
}

interface PendingWrite {
  sync: boolean;
  /** Does the work, and returns a callback that resolves the caller's promise after the commit. */
  run(): () => void;
  reject(error: unknown): void;
}

interface CommitOptions {
  /** How many turns of the event loop one commit may wait for more writes. */
  maxTurns: number;
  /** The write lock has been taken. */
  onBegin(): void;
  onUndo(): void;
  /** The write lock has been released. */
  onCommit(): void;
}

/** A batch runs from BEGIN to COMMIT without yielding, so no read on this connection can see it half done. */
export function groupCommit(connection: Connection, options: CommitOptions): GroupCommit {
  const { maxTurns, onBegin, onUndo, onCommit } = options;
  let pending: PendingWrite[] = [];

  function runAlone(write: PendingWrite): () => void {
    connection.script("SAVEPOINT write");
    try {
      const settle = write.run();
      connection.script("RELEASE write");
      return settle;
    } catch (error) {
      // After some faults, such as a full disk, SQLite has rolled the whole batch back.
      if (!connection.inTransaction()) throw error;
      connection.script("ROLLBACK TO write; RELEASE write");
      onUndo();
      return () => write.reject(error);
    }
  }

  /** Savepoints cost as much as the writes, so they are used only once a write of this batch has thrown. */
  function runTogether(batch: PendingWrite[]): (() => void)[] {
    try {
      return batch.map((write) => write.run());
    } catch (error) {
      if (batch.length === 1 || !connection.inTransaction()) throw error;
      connection.script("ROLLBACK; BEGIN IMMEDIATE");
      onUndo();
      return batch.map(runAlone);
    }
  }

  function commit(batch: PendingWrite[]): (() => void)[] {
    const level = batch.some((write) => write.sync) ? "FULL" : "NORMAL";
    connection.script(`PRAGMA home.synchronous = ${level}; BEGIN IMMEDIATE`);
    try {
      onBegin();
      const settlers = runTogether(batch);
      connection.script("COMMIT");
      return settlers;
    } catch (error) {
      onUndo();
      if (connection.inTransaction()) connection.script("ROLLBACK");
      throw error;
    }
  }

  function flush(): void {
    const batch = pending;
    if (batch.length === 0) return;
    pending = [];
    try {
      for (const settle of commit(batch)) settle();
      onCommit();
    } catch (error) {
      for (const write of batch) write.reject(error);
    }
  }

  /** An fsync costs the same for one write as for many, so wait a few turns while more keep arriving. */
  function flushWhenQuiet(turns: number, seen: number): void {
    if (turns >= maxTurns || pending.length <= seen) flush();
    else setImmediate(flushWhenQuiet, turns + 1, pending.length);
  }

  function add<T>(work: (sql: Sql) => T, sync: boolean): Promise<T> {
    return new Promise((resolve, reject) => {
      const run = (): (() => void) => {
        const result = work(connection);
        return () => resolve(result);
      };
      if (pending.push({ sync, run, reject }) === 1) setImmediate(flushWhenQuiet, 1, 0);
    });
  }

  return { add, flush };
}
