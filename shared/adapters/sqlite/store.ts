import { z } from "zod";
import {
  type CheckedWrite,
  type Counters,
  checkKey,
  checkLimit,
  checkPartition,
  checkWrites,
  type DuePage,
  damagedRecord,
  type Entry,
  type Item,
  type Key,
  MAX_PAGE_BYTES,
  MAX_PAGE_ROWS,
  type Page,
  parseCursor,
  type Query,
  type WholeStore,
} from "../store.ts";
import { type Row, RowCache } from "./cache.ts";
import { type Sql, storedText } from "./connection.ts";
import type { Database } from "./database.ts";

const storedRow = z.tuple([storedText, z.number().nullable(), storedText]);
const sortAndRevision = z.tuple([z.string(), z.string()]);
const storedValue = z.object({ value: z.unknown() });
const textRow = z.tuple([storedText]);
const countedRow = z.tuple([storedText, z.number()]);
const keyPair = z.tuple([z.string(), z.string()]);
const dueCursor = z.tuple([z.number(), z.string(), z.string()]);
const storedKey = z.object({ partition: z.string(), sort: z.string() });
const storedItem = z.object({
  key: storedKey,
  revision: z.string(),
  value: z.unknown(),
  due: z.number().optional(),
});
const storedEntry = z.discriminatedUnion("type", [
  z.object({ type: z.literal("item"), item: storedItem }),
  z.object({ type: z.literal("counters"), key: storedKey, counters: z.record(z.string(), z.number()) }),
]);

const SELECT = "SELECT CAST(json_array(sort, revision) AS BLOB), due, CAST(item AS BLOB) FROM items";
const ONE = `${SELECT} WHERE part = ? AND sort = ?`;
// No UTF-8 text holds the byte F8, so a prefix followed by it sorts after every key with that prefix.
const ASCENDING = `${SELECT}
  WHERE part = ?1 AND sort >= max(?2, ?3) AND sort <> ?3 AND sort < ?2 || x'F8' ORDER BY sort LIMIT ?4`;
const DESCENDING = `${SELECT}
  WHERE part = ?1 AND sort >= ?2 AND sort < min(?2 || x'F8', iif(?3 = '', '' || x'F8', ?3)) ORDER BY sort DESC LIMIT ?4`;
const PUT = `INSERT INTO items (part, sort, revision, due, item) VALUES (?, ?, ?, ?, ?)
  ON CONFLICT DO UPDATE SET revision = excluded.revision, due = excluded.due, item = excluded.item`;
const DUE = `SELECT CAST(json_array(part, sort) AS BLOB), due FROM items
  WHERE due <= ? AND (due, part, sort) > (?, ?, ?) ORDER BY due, part, sort LIMIT ?`;
const ADD = `INSERT INTO counters (part, sort, name, amount) VALUES (?, ?, ?, ?)
  ON CONFLICT DO UPDATE SET amount = amount + excluded.amount`;
const EVERYTHING = `SELECT CAST(json_object('type', 'item', 'item', json(item)) AS BLOB) FROM items
  UNION ALL SELECT CAST(json_object('type', 'counters', 'key', json_object('partition', part, 'sort', sort),
    'counters', json_group_object(name, amount)) AS BLOB) FROM counters WHERE amount <> 0 GROUP BY part, sort`;

/** `everything` is a snapshot, since one statement reads it all. Only this store may write items to `database`. */
export function sqliteStore(database: Database): WholeStore {
  const cache = new RowCache();
  database.onStale(() => cache.clear());
  return {
    async *everything(): AsyncIterable<Entry> {
      const entries = await database.read(streamEntries);
      // Each step is a separate read, so that corruption deep in the file gets the usual error message.
      const step = (): Promise<IteratorResult<Entry, void>> => database.read(() => entries.next());
      try {
        for (let next = await step(); !next.done; next = await step()) yield next.value;
      } finally {
        entries.return();
      }
    },
    get: (key) =>
      database.read((sql) => {
        checkKey(key);
        const row = selectRow(sql, cache, key);
        return row ? new LazyItem(key.partition, row) : undefined;
      }),
    query: (query) => database.read((sql) => queryItems(sql, cache, query)),
    due: (now, limit, after) => database.read((sql) => dueKeys(sql, now, limit, after)),
    counters: (key) => database.read((sql) => readCounters(sql, key)),
    async transact(writes): Promise<boolean> {
      const checked = checkWrites(writes);
      if (checked.length === 0) return true;
      return database.write((sql) => {
        if (!checked.every((write) => conditionHolds(sql, cache, write))) return false;
        for (const write of checked) apply(sql, cache, write);
        return true;
      });
    },
  };
}

function* streamEntries(sql: Sql): Generator<Entry, void> {
  for (const row of sql.stream(EVERYTHING)) yield storedEntry.parse(JSON.parse(textRow.parse(row)[0]));
}

function queryItems(sql: Sql, cache: RowCache, query: Query): Page {
  const { partition } = query;
  checkPartition(partition);
  checkLimit(query.limit);
  const max = Math.min(query.limit, MAX_PAGE_ROWS);
  const items: Item[] = [];
  let bytes = 0;
  for (const row of selectRows(sql, cache, { ...query, limit: max + 1 })) {
    bytes += row.bytes;
    if (items.length === max || bytes > MAX_PAGE_BYTES) return { items, next: items.at(-1)?.key.sort };
    items.push(new LazyItem(partition, row));
  }
  return { items };
}

function dueKeys(sql: Sql, now: number, limit: number, after: string | undefined): DuePage {
  checkLimit(limit);
  const from = after === undefined ? [-Number.MAX_VALUE, "", ""] : parseCursor(dueCursor, after);
  const max = Math.min(limit, MAX_PAGE_ROWS);
  const rows = sql.rows(DUE, now, ...from, max + 1);
  const entries = rows.slice(0, max).map((row) => {
    const [json, due] = countedRow.parse(row);
    const [partition, sort] = keyPair.parse(JSON.parse(json));
    return { key: { partition, sort }, due };
  });
  const last = entries.at(-1);
  if (last === undefined || rows.length <= max) return { entries };
  return { entries, next: JSON.stringify([last.due, last.key.partition, last.key.sort]) };
}

function readCounters(sql: Sql, key: Key): Counters {
  checkKey(key);
  const statement = "SELECT CAST(name AS BLOB), amount FROM counters WHERE part = ? AND sort = ? AND amount <> 0";
  return Object.fromEntries(sql.rows(statement, key.partition, key.sort).map((row) => countedRow.parse(row)));
}

function conditionHolds(sql: Sql, cache: RowCache, { write, key }: CheckedWrite): boolean {
  if (write.type === "add" || write.expect === "any") return true;
  const row = selectRow(sql, cache, key);
  return write.expect === "absent" ? row === null : row?.revision === write.expect.revision;
}

function apply(sql: Sql, cache: RowCache, { write, key, json, bytes }: CheckedWrite): void {
  const { partition, sort } = key;
  switch (write.type) {
    case "put":
      sql.run(PUT, partition, sort, write.item.revision, write.item.due ?? null, json);
      cache.written(key, { sort, revision: write.item.revision, due: write.item.due, json, bytes });
      return;
    case "delete":
      sql.run("DELETE FROM items WHERE part = ? AND sort = ?", partition, sort);
      cache.written(key, null);
      sql.run("DELETE FROM counters WHERE part = ? AND sort = ?", partition, sort);
      return;
    case "add":
      for (const [name, amount] of Object.entries(write.amounts)) sql.run(ADD, partition, sort, name, amount);
      return;
    case "check":
      return;
    default:
      write satisfies never;
  }
}

function rowOf(columns: unknown): Row {
  const [names, due, json] = storedRow.parse(columns);
  const [sort, revision] = sortAndRevision.parse(JSON.parse(names));
  return { sort, revision, due: due ?? undefined, json, bytes: Buffer.byteLength(json) };
}

/** Parses its value on first use. The table skips that for a revision that it has already parsed. */
class LazyItem implements Item {
  // An own property, so that spreading copies it. All items share one getter, to spare the garbage collector.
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

function selectRow(sql: Sql, cache: RowCache, key: Key): Row | null {
  return cache.row(key, () => {
    const columns = sql.row(ONE, key.partition, key.sort);
    return columns === undefined ? null : rowOf(columns);
  });
}

function selectRows(sql: Sql, cache: RowCache, query: Query): readonly Row[] {
  const { partition, prefix = "", after = "", limit, descending } = query;
  const load = (): Row[] => sql.rows(descending ? DESCENDING : ASCENDING, partition, prefix, after, limit).map(rowOf);
  // Later pages and descending queries are seldom repeated, so they are not cached.
  return descending || after !== "" ? load() : cache.rows({ partition, prefix, limit }, load);
}
