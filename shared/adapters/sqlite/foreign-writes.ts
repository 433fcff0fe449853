import { z } from "zod";
import type { Sql } from "./connection.ts";

const versionRow = z.tuple([z.number()]);

export interface ForeignWrites {
  /** Under the write lock, its finding holds until the commit. */
  look(): void;
  /** Looks first, unless this process cannot have learned of a commit since the last look. */
  read<T>(work: (sql: Sql) => T): T;
}

/**
 * Calls back when it finds that another connection has committed. Word of a commit can come through the event loop, or
 * in a row that it wrote. So one look serves a whole run of promise callbacks, until one of them reads the file.
 */
export function foreignWrites(sql: Sql, onFound: () => void): ForeignWrites {
  let version: number | undefined;
  let current = false;
  let expiring = false;

  function look(): void {
    const [found] = versionRow.parse(sql.row("PRAGMA home.data_version"));
    if (found !== version) onFound();
    version = found;
  }

  function expire(): void {
    current = false;
    expiring = false;
  }

  function file(): Sql {
    current = false;
    return sql;
  }

  const watched: Sql = {
    run: (...call) => file().run(...call),
    row: (...call) => file().row(...call),
    rows: (...call) => file().rows(...call),
    stream: (statement) => file().stream(statement),
  };

  return {
    look,
    read(work) {
      if (!current) look();
      if (!expiring) process.nextTick(expire);
      current = true;
      expiring = true;
      return work(watched);
    },
  };
}
