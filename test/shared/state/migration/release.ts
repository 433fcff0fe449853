import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { connect } from "../../../../shared/adapters/sqlite/connection.ts";
import { openDatabase } from "../../../../shared/adapters/sqlite/database.ts";
import { sqliteStore } from "../../../../shared/adapters/sqlite/store.ts";
import type { Entry, Store } from "../../../../shared/adapters/store.ts";
import type { Vault } from "../../../../shared/adapters/vault.ts";
import { keyVault } from "../../../../shared/adapters/vault.ts";
import { entriesOf } from "../../../support/backups.ts";
import { scratchFolder } from "../../adapters/scratch.ts";

const FIXTURES = join(import.meta.dirname, "../../../support/fixtures/release-19662fa");

export const RELEASE = JSON.parse(readFileSync(join(FIXTURES, "clusters.json"), "utf8"));
export const RELEASE_BACKUP = join(FIXTURES, "fleet.backup");

/** The path of a new copy of the release's home. */
export function releaseHome(): string {
  const path = scratchFolder();
  for (const name of ["fleetroll.db", "fleetroll.db-wal", "key"])
    writeFileSync(join(path, name), gunzipSync(readFileSync(join(FIXTURES, `${name}.gz`))), { mode: 0o600 });
  return path;
}

/** A home's records and counters as they are, with no migration. */
export async function storedIn(path: string): Promise<Entry[]> {
  const database = await openDatabase(join(path, "fleetroll.db"));
  return entriesOf(sqliteStore(database)).finally(() => database.close());
}

export function vaultOf(path: string): Vault {
  return keyVault(Buffer.from(readFileSync(join(path, "key"), "utf8"), "base64"));
}

export async function fill(store: Store, entries: Entry[]): Promise<void> {
  await store.transact(
    entries.map(({ item, key, counters }) =>
      item ? { type: "put", item, expect: "absent" } : { type: "add", key, amounts: counters },
    ),
  );
}

export function markersIn(text: string): string[] {
  return [...new Set(text.match(/marker-[a-z]+/g))].sort();
}

export function markersInFiles(path: string): string[] {
  return markersIn(
    readdirSync(path)
      .map((name) => readFileSync(join(path, name), "latin1"))
      .join(),
  );
}

/** The release refuses any but 1. */
export function schemaVersionOf(path: string): number {
  const connection = connect(join(path, "fleetroll.db"));
  const [[version]] = connection.rows("PRAGMA home.user_version");
  connection.close();
  return version;
}
