import { isUtf8 } from "node:buffer";
import Libsql from "libsql";
import { z } from "zod";

type Parameter = string | number | null;
type Statement = Libsql.Statement;

/** Rows are arrays of columns. libsql truncates text at a NUL, so select user-supplied text as JSON. */
export interface Sql {
  /** Returns the number of rows changed. */
  run(statement: string, ...parameters: Parameter[]): number;
  row(statement: string, ...parameters: Parameter[]): unknown;
  rows(statement: string, ...parameters: Parameter[]): unknown[];
  /** Reads a few rows at a time. Only a write through this same connection can change the result meanwhile. */
  stream(statement: string): Iterable<unknown>;
}

export interface Connection extends Sql {
  /** Runs statements that take no parameters, and keeps none of them prepared. */
  script(statements: string): void;
  inTransaction(): boolean;
  close(): void;
}

/** On macOS, only `fullfsync` reaches the disk itself. */
export const DURABLE = "PRAGMA fullfsync = ON; PRAGMA home.synchronous = FULL";

/**
 * Opens `location` as the schema `home`. It is attached, because libsql's own `close` leaves a file open until every
 * prepared statement has been garbage-collected, whereas a detached file is closed at once.
 */
export function connect(location: string, busyTimeoutMs = 0): Connection {
  const native = new Libsql(":memory:");
  // Unless a statement outlives it, libsql's `close` closes the connection twice, the second time in freed memory.
  const outliving = [native.prepare("SELECT 1")];
  function closeNative(): void {
    native.close();
    outliving.pop();
  }
  // libsql silently keeps a statement's old parameters unless its last use reset it, which `all` and errors do not. So
  // each method has its own prepared statements, and one that failed is prepared again.
  const prepared = {
    run: new Map<string, Statement>(),
    get: new Map<string, Statement>(),
    all: new Map<string, Statement>(),
  };

  function call<T>(cache: Map<string, Statement>, text: string, use: (statement: Statement) => T): T {
    let statement = cache.get(text);
    if (statement === undefined) {
      statement = native.prepare(text);
      if (statement.reader) statement.raw();
      cache.set(text, statement);
    }
    try {
      return use(statement);
    } catch (error) {
      cache.delete(text);
      throw error;
    }
  }

  try {
    // An automatic checkpoint can lose another process's commit: see checkpointIfDue.
    native.exec(`PRAGMA busy_timeout = ${busyTimeoutMs}; PRAGMA wal_autocheckpoint = 0`);
    native.exec(`ATTACH ${literal(location)} AS home`);
  } catch (error) {
    closeNative();
    throw error;
  }

  return {
    run: (text, ...parameters) => call(prepared.run, text, (statement) => statement.run(parameters).changes),
    row: (text, ...parameters) => call(prepared.get, text, (statement) => statement.get(parameters)),
    rows: (text, ...parameters) => call(prepared.all, text, (statement) => statement.all(parameters)),
    *stream(text): Iterable<unknown> {
      const rows = native.prepare(text).raw().iterate([]);
      let row = rows.next();
      try {
        for (; !row.done; row = rows.next()) yield row.value;
      } finally {
        // libsql ends a statement, and with it the read transaction, only at its last row.
        while (!row.done) row = rows.next();
      }
    },
    script: (statements) => void native.exec(statements),
    inTransaction: () => native.inTransaction,
    close(): void {
      for (const cache of Object.values(prepared)) cache.clear();
      try {
        if (native.inTransaction) native.exec("ROLLBACK");
        native.exec("DETACH home");
      } finally {
        closeNative();
      }
    },
  };
}

export function literal(text: string): string {
  return `'${text.replaceAll("'", "''")}'`;
}

/** Parses a column selected as `CAST(… AS BLOB)`. As text, corrupt UTF-8 would make libsql abort the process. */
export const storedText = z
  .custom<Buffer>((bytes) => Buffer.isBuffer(bytes) && isUtf8(bytes))
  .transform((bytes) => bytes.toString());
