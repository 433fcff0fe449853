import { LRUCache } from "lru-cache";
import * as z from "zod";
import { type Counters, damagedRecord, type Item, type Key, keyId, type Query, type Store } from "../adapters/store.ts";
import { UserError } from "../errors.ts";
import type { Message } from "../model/messages.ts";

export const RECORD_FORMAT = 2;
const PAGE = 500;
/** Enough for the records that 500 clusters in flight read again and again. */
const PARSED_RECORDS = 8000;

/** One kind of record: its shape, where it lives, and whom to wake when it is due. */
export interface RecordType<T> {
  schema: z.ZodType<T>;
  key(record: T): Key;
  timer?(record: T): Timer | undefined;
}

export interface Timer {
  due: number;
  message: Message;
}

export interface RecordPage<T> {
  records: T[];
  next?: string;
}

/** Typed records over the store. Records that come from here are never changed in place. */
export interface Table {
  get<T extends object>(kind: RecordType<T>, key: Key): Promise<T | undefined>;
  /** Up to `limit` records, however the store pages them. */
  page<T extends object>(kind: RecordType<T>, query: Query): Promise<RecordPage<T>>;
  all<T extends object>(kind: RecordType<T>, query: Omit<Query, "limit">): Promise<T[]>;
  counters(key: Key): Promise<Counters>;
  /** The revision at which this very object was read or written. */
  revisionOf(record: object): string;
  remember(record: object, revision: string): void;
}

const formatSchema = z.object({ format: z.number() });

function parseValue<T>(kind: RecordType<T>, { key, value }: Item): T {
  const format = formatSchema.safeParse(value).data?.format;
  if (format !== undefined && format > RECORD_FORMAT) {
    throw new UserError(
      `The record ${key.partition}/${key.sort} has format ${format}, which only a newer fleetroll can read. Upgrade fleetroll.`,
    );
  }
  const { data, error } = kind.schema.safeParse(value);
  if (format !== undefined && !error) return data;
  throw damagedRecord(key, error?.issues[0]?.path.join("."));
}

interface Parsed<T> {
  kind: RecordType<T>;
  revision: string;
  record: T;
}

function isOf<T>(kind: RecordType<T>, parsed: Parsed<unknown> | undefined): parsed is Parsed<T> {
  return parsed?.kind === kind;
}

const REVISION = Symbol("revision");

/** Hidden, so that a changed copy does not inherit it. A WeakMap would keep the collector busy. */
function remember(record: object, revision: string): void {
  Object.defineProperty(record, REVISION, { value: revision, configurable: true });
}

function revisionOf(record: object): string {
  if (REVISION in record && typeof record[REVISION] === "string") return record[REVISION];
  throw new Error("A write is conditional on a record that was not read from the table");
}

export function createTable(store: Store): Table {
  const parsed = new LRUCache<string, Parsed<unknown>>({ max: PARSED_RECORDS });

  /** Only what was read is kept: a record as written may hold fields that its schema drops. */
  function parseOnce<T>(kind: RecordType<T>, item: Item): T {
    const id = keyId(item.key);
    const known = parsed.get(id);
    if (isOf(kind, known) && known.revision === item.revision) return known.record;
    const record = parseValue(kind, item);
    parsed.set(id, { kind, revision: item.revision, record });
    return record;
  }

  function parse<T extends object>(kind: RecordType<T>, item: Item): T {
    // Each reader has its own copy, or one who wrote it back would move on the revision that the others hold.
    const record = { ...parseOnce(kind, item) };
    remember(record, item.revision);
    return record;
  }

  async function page<T extends object>(kind: RecordType<T>, query: Query): Promise<RecordPage<T>> {
    const records: T[] = [];
    let after = query.after;
    do {
      const { items, next } = await store.query({
        ...query,
        after,
        limit: Math.min(PAGE, query.limit - records.length),
      });
      for (const item of items) records.push(parse(kind, item));
      after = next;
    } while (after !== undefined && records.length < query.limit);
    return { records, next: after };
  }

  return {
    async get(kind, key) {
      const item = await store.get(key);
      return item && parse(kind, item);
    },
    page,
    all: async (kind, query) => (await page(kind, { ...query, limit: Number.POSITIVE_INFINITY })).records,
    counters: (key) => store.counters(key),
    revisionOf,
    remember,
  };
}
