import { LRUCache } from "lru-cache";
import { type Key, keyId } from "../store.ts";

/** Enough for what 500 clusters in flight read again and again. */
const CAPACITY_BYTES = 8_000_000;
/** What an entry costs beyond its text. */
const ENTRY_BYTES = 200;
const RANGES_PER_PARTITION = 6;

export interface Row {
  sort: string;
  revision: string;
  due: number | undefined;
  /** The whole item. */
  json: string;
  bytes: number;
}

/** The first `limit` rows that have a prefix. */
interface Range {
  partition: string;
  prefix: string;
  limit: number;
}

interface CachedRange extends Range {
  rows: readonly Row[];
}

function weightOf(ranges: CachedRange[]): number {
  let weight = ENTRY_BYTES;
  for (const { rows } of ranges) weight += rows.reduce((sum, { bytes }) => sum + bytes + ENTRY_BYTES, ENTRY_BYTES);
  return weight;
}

/** Updates a cached range, or drops it if the write may have changed which rows are in it. */
function afterWrite(cached: CachedRange, sort: string, row: Row | null): CachedRange[] {
  if (!sort.startsWith(cached.prefix)) return [cached];
  const index = cached.rows.findIndex((other) => other.sort === sort);
  return row && index >= 0 ? [{ ...cached, rows: cached.rows.with(index, row) }] : [];
}

/** Caches rows, because a call into SQLite costs more than most decisions. Null means that the key has no row. */
export class RowCache {
  readonly #rows = new LRUCache<string, Row | false>({
    maxSize: CAPACITY_BYTES,
    sizeCalculation: (row) => (row ? row.bytes : 0) + ENTRY_BYTES,
  });
  readonly #ranges = new LRUCache<string, CachedRange[]>({ maxSize: CAPACITY_BYTES, sizeCalculation: weightOf });

  row(key: Key, load: () => Row | null): Row | null {
    const id = keyId(key);
    const known = this.#rows.get(id);
    if (known !== undefined) return known || null;
    const row = load();
    this.#rows.set(id, row ?? false);
    return row;
  }

  rows(range: Range, load: () => Row[]): readonly Row[] {
    const others = this.#ranges.get(range.partition) ?? [];
    const known = others.find(({ prefix, limit }) => prefix === range.prefix && limit === range.limit);
    if (known) return known.rows;
    const rows = load();
    const ranges = [{ ...range, rows }, ...others].slice(0, RANGES_PER_PARTITION);
    if (weightOf(ranges) <= CAPACITY_BYTES / 2) this.#ranges.set(range.partition, ranges);
    return rows;
  }

  written(key: Key, row: Row | null): void {
    this.#rows.set(keyId(key), row ?? false);
    const ranges = this.#ranges.get(key.partition)?.flatMap((each) => afterWrite(each, key.sort, row));
    if (ranges) this.#ranges.set(key.partition, ranges);
  }

  clear(): void {
    this.#rows.clear();
    this.#ranges.clear();
  }
}
