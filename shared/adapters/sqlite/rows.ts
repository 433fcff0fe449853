import { z } from "zod";
import { damagedRecord } from "../damaged.ts";
import type { Item, Key, Query } from "../store.ts";
import type { Row, RowCache } from "./cache.ts";
import type { Sql } from "./connection.ts";
import { storedText } from "./stored-text.ts";

// The rows of the table `items`, read and written through the cache.

const storedRow = z.tuple([storedText, z.number().nullable(), storedText]);
const sortAndRevision = z.tuple([z.string(), z.string()]);
const storedValue = z.object({ value: z.unknown() });

const SELECT = "SELECT CAST(json_array(sort, revision) AS BLOB), due, CAST(item AS BLOB) FROM items";
const ONE = `${SELECT} WHERE part = ? AND sort = ?`;
// No UTF-8 text holds the byte F8, so a prefix followed by it sorts after every key with that prefix.
const ASCENDING = `${SELECT}
  WHERE part = ?1 AND sort >= max(?2, ?3) AND sort <> ?3 AND sort < ?2 || x'F8' ORDER BY sort LIMIT ?4`;
const DESCENDING = `${SELECT}
  WHERE part = ?1 AND sort >= ?2 AND sort < min(?2 || x'F8', iif(?3 = '', '' || x'F8', ?3)) ORDER BY sort DESC LIMIT ?4`;
const PUT = `INSERT INTO items (part, sort, revision, due, item) VALUES (?, ?, ?, ?, ?)
  ON CONFLICT DO UPDATE SET revision = excluded.revision, due = excluded.due, item = excluded.item`;

function rowOf(columns: unknown): Row {
  const [names, due, json] = storedRow.parse(columns);
  const [sort, revision] = sortAndRevision.parse(JSON.parse(names));
  return { sort, revision, due: due ?? undefined, json, bytes: Buffer.byteLength(json) };
}

/** Its value is parsed only if it is asked for, which the table does not do for a revision that it knows. */
class LazyItem implements Item {
  // An own property, so that it is copied with the rest. All items share the getter: one each would burden the collector.
  static readonly #VALUE: PropertyDescriptor = {
    enumerable: true,
    get(this: LazyItem): unknown {
      try {
        this.#parsed ??= storedValue.parse(JSON.parse(this.#json));
      } catch {
        throw damagedRecord(this.key);
      }
      return this.#parsed.value;
    },
  };

  readonly key: Key;
  readonly revision: string;
  readonly due: number | undefined;
  declare readonly value: unknown;
  readonly #json: string;
  #parsed: { value?: unknown } | undefined;

  constructor(partition: string, { sort, revision, due, json }: Row) {
    this.key = { partition, sort };
    this.revision = revision;
    this.due = due;
    this.#json = json;
    Object.defineProperty(this, "value", LazyItem.#VALUE);
  }
}

export function itemOf(partition: string, row: Row): Item {
  return new LazyItem(partition, row);
}

export function selectRow(sql: Sql, cache: RowCache, key: Key): Row | null {
  return cache.row(key, () => {
    const columns = sql.row(ONE, key.partition, key.sort);
    return columns === undefined ? null : rowOf(columns);
  });
}

export function selectRows(sql: Sql, cache: RowCache, query: Query): readonly Row[] {
  const { partition, prefix = "", after = "", limit, descending } = query;
  const load = (): Row[] => sql.rows(descending ? DESCENDING : ASCENDING, partition, prefix, after, limit).map(rowOf);
  // Later pages, and whole lists from their end, are seldom asked for twice.
  return descending || after !== "" ? load() : cache.rows({ partition, prefix, limit }, load);
}

export function putRow(sql: Sql, cache: RowCache, partition: string, row: Row): void {
  sql.run(PUT, partition, row.sort, row.revision, row.due ?? null, row.json);
  cache.written({ partition, sort: row.sort }, row);
}

export function deleteRow(sql: Sql, cache: RowCache, key: Key): void {
  sql.run("DELETE FROM items WHERE part = ? AND sort = ?", key.partition, key.sort);
  cache.written(key, null);
}
