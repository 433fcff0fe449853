import { z } from "zod";
import { UserError } from "../../errors.ts";
import type { Connection, Sql } from "./connection.ts";

const SCHEMA_VERSION = 2;
/** "flrl", in the file's header. */
const APPLICATION_ID = 0x666c726c;

export const TABLES = ["settings", "items", "counters", "messages", "dead_letters"];

const SCHEMA = `
  CREATE TABLE home.settings (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;

  CREATE TABLE home.items (
    part TEXT NOT NULL, sort TEXT NOT NULL, revision TEXT NOT NULL, due INTEGER, item TEXT NOT NULL,
    UNIQUE (part, sort)
  );
  CREATE INDEX home.items_by_due ON items (due, part, sort) WHERE due IS NOT NULL;

  CREATE TABLE home.counters (
    part TEXT NOT NULL, sort TEXT NOT NULL, name TEXT NOT NULL, amount INTEGER NOT NULL,
    PRIMARY KEY (part, sort, name)
  ) WITHOUT ROWID;

  -- A receipt is an id and a turn. Neither is used twice, so a stale receipt matches nothing.
  CREATE TABLE home.messages (
    id INTEGER PRIMARY KEY AUTOINCREMENT, queue TEXT NOT NULL, body TEXT NOT NULL,
    sent_at INTEGER NOT NULL, visible_at INTEGER NOT NULL,
    receives INTEGER NOT NULL DEFAULT 0, turn INTEGER NOT NULL DEFAULT 0, held INTEGER NOT NULL DEFAULT 0
  );
  CREATE INDEX home.messages_by_visibility ON messages (queue, visible_at);

  CREATE TABLE home.dead_letters (
    id INTEGER PRIMARY KEY, queue TEXT NOT NULL, body TEXT NOT NULL, sent_at INTEGER NOT NULL
  );
  CREATE INDEX home.dead_letters_by_age ON dead_letters (queue, sent_at);

  PRAGMA home.application_id = ${APPLICATION_ID};
  PRAGMA home.user_version = ${SCHEMA_VERSION};
`;

const numberRow = z.tuple([z.number()]);

/** False for an empty database. Throws for one that this version must not touch. Call it inside a transaction. */
export function hasSchema(sql: Sql, schema: string, file: string): boolean {
  const [objects] = numberRow.parse(sql.row(`SELECT count(*) FROM ${schema}.sqlite_schema`));
  const [application] = numberRow.parse(sql.row(`PRAGMA ${schema}.application_id`));
  const [version] = numberRow.parse(sql.row(`PRAGMA ${schema}.user_version`));
  if (objects === 0 && application === 0 && version === 0) return false;
  if (application !== APPLICATION_ID) {
    throw new UserError(`${file} is another program's database. Choose another folder with --home.`, "conflict");
  }
  if (version > SCHEMA_VERSION) {
    throw new UserError(
      `${file} was written by a newer fleetroll (schema ${version}; this one reads ${SCHEMA_VERSION}). Upgrade fleetroll, or choose another folder with --home.`,
      "conflict",
    );
  }
  return true;
}

/** A file is `uncompacted` from its migration until it has been rebuilt without the old bytes. */
export function formatState(sql: Sql): "old" | "uncompacted" | "current" {
  const [version] = numberRow.parse(sql.row("PRAGMA home.user_version"));
  if (version < SCHEMA_VERSION) return "old";
  const [marks] = numberRow.parse(sql.row("SELECT count(*) FROM home.settings WHERE name = 'uncompacted'"));
  return marks > 0 ? "uncompacted" : "current";
}

export function markMigrated(connection: Connection): void {
  connection.script(
    `PRAGMA home.user_version = ${SCHEMA_VERSION}; INSERT INTO home.settings VALUES ('uncompacted', '')`,
  );
}

export function markCompacted(connection: Connection): void {
  connection.script("DELETE FROM home.settings WHERE name = 'uncompacted'");
}

/** Use after copying another file's tables. */
export function copySchemaVersion(connection: Connection, schema: string): void {
  const [version] = numberRow.parse(connection.row(`PRAGMA ${schema}.user_version`));
  connection.script(`PRAGMA home.user_version = ${version}`);
}

export function createSchema(connection: Connection): void {
  connection.script(SCHEMA);
}
