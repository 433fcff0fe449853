import { LRUCache } from "lru-cache";
import * as z from "zod";
import { type Counters, damagedRecord, type Item, type Key, keyId, type Query, type Store } from "../adapters/store.ts";
import { UserError } from "../errors.ts";

export const RECORD_FORMAT = 2;
const PAGE = 500;
/** Enough for the records that 500 clusters in flight read again and again. */
const PARSED_RECORDS = 8000;

/** One type of record: its schema, and where it is stored. */
export interface RecordType<T> {
  schema: z.ZodType<T>;
  key(record: T): Key;
}

export interface RecordPage<T> {
  records: T[];
  next?: string;
}

/** Reads typed records from the store; `Transaction` writes them. Never mutate a record: parsed values are shared. */
export interface Table {
  get<T extends object>(type: RecordType<T>, key: Key): Promise<T | undefined>;
  /** Up to `limit` records, however the store pages them. */
  page<T extends object>(type: RecordType<T>, query: Query): Promise<RecordPage<T>>;
  all<T extends object>(type: RecordType<T>, query: Omit<Query, "limit">): Promise<T[]>;
  counters(key: Key): Promise<Counters>;
  /** The revision at which this exact object was read or written. */
  revisionOf(record: object): string;
  remember(record: object, revision: string): void;
}

const formatSchema = z.object({ format: z.number() });

function parseValue<T>(type: RecordType<T>, { key, value }: Item): T {
  const format = formatSchema.safeParse(value).data?.format;
  if (format !== undefined && format > RECORD_FORMAT) {
    throw new UserError(
      `The record ${key.partition}/${key.sort} has format ${format}, which only a newer fleetroll can read. Upgrade fleetroll.`,
    );
  }
  const { data, error } = type.schema.safeParse(value);
  if (format !== undefined && !error) return data;
  throw damagedRecord(key, error?.issues[0]?.path.join("."));
}

interface Parsed<T> {
  type: RecordType<T>;
  revision: string;
  record: T;
}

function isOfType<T>(type: RecordType<T>, parsed: Parsed<unknown> | undefined): parsed is Parsed<T> {
  return parsed?.type === type;
}

const REVISION = Symbol("revision");

/** Not enumerable, so that a modified copy does not inherit it. A WeakMap would burden the garbage collector. */
function remember(record: object, revision: string): void {
  Object.defineProperty(record, REVISION, { value: revision, configurable: true });
}

function revisionOf(record: object): string {
  if (REVISION in record && typeof record[REVISION] === "string") return record[REVISION];
  throw new Error("A write is conditional on a record that was not read from the table");
}

/** `more` is for a caller that goes through that many records several times. */
export function createTable(store: Store, more = 0): Table {
  const parsed = new LRUCache<string, Parsed<unknown>>({ max: PARSED_RECORDS + more });

  /** Only reads are cached: a record as it was written may have fields that its schema drops. */
  function parseOnce<T>(type: RecordType<T>, item: Item): T {
    const id = keyId(item.key);
    const known = parsed.get(id);
    if (isOfType(type, known) && known.revision === item.revision) return known.record;
    const record = parseValue(type, item);
    parsed.set(id, { type, revision: item.revision, record });
    return record;
  }

  function parse<T extends object>(type: RecordType<T>, item: Item): T {
    // Each reader gets its own copy. Otherwise writing it back would advance the revision that the others rely on.
    const record = { ...parseOnce(type, item) };
    remember(record, item.revision);
    return record;
  }

  async function page<T extends object>(type: RecordType<T>, query: Query): Promise<RecordPage<T>> {
    const records: T[] = [];
    let after = query.after;
    do {
      const limit = Math.min(PAGE, query.limit - records.length);
      const { items, next } = await store.query({ ...query, after, limit });
      for (const item of items) records.push(parse(type, item));
      after = next;
    } while (after !== undefined && records.length < query.limit);
    return { records, next: after };
  }

  return {
    async get(type, key) {
      const item = await store.get(key);
      return item && parse(type, item);
    },
    page,
    all: async (type, query) => (await page(type, { ...query, limit: Number.POSITIVE_INFINITY })).records,
    counters: (key) => store.counters(key),
    revisionOf,
    remember,
  };
}
