import type { Connection, Sql } from "./connection.ts";

export interface GroupCommit {
  add<T>(work: (sql: Sql) => T, sync: boolean): Promise<T>;
  flush(): void;
}

interface Waiting {
  sync: boolean;
  /** Does the work, and returns what tells its caller once the commit is in. */
  run(): () => void;
  reject(error: unknown): void;
}

export interface CommitOptions {
  /** The turns of the event loop whose writes one commit may gather. */
  mostTurns: number;
  /** The write lock has been taken. */
  onBegin(): void;
  onUndo(): void;
  /** The write lock has been given back. */
  onCommit(): void;
}

/** A batch runs from BEGIN to COMMIT without yielding, so no read on this connection can see it half done. */
export function groupCommit(connection: Connection, options: CommitOptions): GroupCommit {
  const { mostTurns, onBegin, onUndo, onCommit } = options;
  let waiting: Waiting[] = [];

  function runAlone(write: Waiting): () => void {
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
  function runTogether(batch: Waiting[]): (() => void)[] {
    try {
      return batch.map((write) => write.run());
    } catch (error) {
      if (batch.length === 1 || !connection.inTransaction()) throw error;
      connection.script("ROLLBACK; BEGIN IMMEDIATE");
      onUndo();
      return batch.map(runAlone);
    }
  }

  function commit(batch: Waiting[]): (() => void)[] {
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
    const batch = waiting;
    if (batch.length === 0) return;
    waiting = [];
    try {
      for (const settle of commit(batch)) settle();
      onCommit();
    } catch (error) {
      for (const write of batch) write.reject(error);
    }
  }

  /** An fsync takes as long for one write as for many, so a commit waits a few turns while each brings more. */
  function flushWhenQuiet(turns: number, seen: number): void {
    if (turns >= mostTurns || waiting.length <= seen) flush();
    else setImmediate(flushWhenQuiet, turns + 1, waiting.length);
  }

  function add<T>(work: (sql: Sql) => T, sync: boolean): Promise<T> {
    return new Promise((resolve, reject) => {
      const run = (): (() => void) => {
        const result = work(connection);
        return () => resolve(result);
      };
      if (waiting.push({ sync, run, reject }) === 1) setImmediate(flushWhenQuiet, 1, 0);
    });
  }

  return { add, flush };
}
