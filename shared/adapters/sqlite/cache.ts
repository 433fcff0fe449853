import { LRUCache } from "lru-cache";
import type { Key } from "../store.ts";

/** Enough for what 500 clusters in flight read again and again. */
const CAPACITY_BYTES = 16_000_000;
/** What an entry costs beyond its text. */
const ENTRY_BYTES = 200;
const SELECTIONS_PER_PARTITION = 6;

export interface Row {
  sort: string;
  revision: string;
  due: number | undefined;
  /** The whole item. */
  json: string;
  bytes: number;
}

/** The first `limit` rows that have a prefix. */
export interface Range {
  partition: string;
  prefix: string;
  limit: number;
}

interface Selection extends Range {
  rows: readonly Row[];
}

function idOf({ partition, sort }: Key): string {
  return `${partition.length} ${partition}${sort}`;
}

function weightOf(selections: Selection[]): number {
  let weight = ENTRY_BYTES;
  for (const { rows } of selections) weight += rows.reduce((sum, { bytes }) => sum + bytes + ENTRY_BYTES, ENTRY_BYTES);
  return weight;
}

/** Nothing, if the write may have changed which rows belong to it. */
function afterWrite(selection: Selection, sort: string, row: Row | null): Selection[] {
  if (!sort.startsWith(selection.prefix)) return [selection];
  const index = selection.rows.findIndex((other) => other.sort === sort);
  return row && index >= 0 ? [{ ...selection, rows: selection.rows.with(index, row) }] : [];
}

/** Rows as the database has them, since a call into SQLite costs more than most decisions. False is a key with no row. */
export class RowCache {
  readonly #rows = new LRUCache<string, Row | false>({
    maxSize: CAPACITY_BYTES,
    sizeCalculation: (row) => (row ? row.bytes : 0) + ENTRY_BYTES,
  });
  readonly #selections = new LRUCache<string, Selection[]>({ maxSize: CAPACITY_BYTES, sizeCalculation: weightOf });

  row(key: Key, load: () => Row | null): Row | null {
    const id = idOf(key);
    const known = this.#rows.get(id);
    if (known !== undefined) return known || null;
    const row = load();
    this.#rows.set(id, row ?? false);
    return row;
  }

  rows(range: Range, load: () => Row[]): readonly Row[] {
    const others = this.#selections.get(range.partition) ?? [];
    const known = others.find(({ prefix, limit }) => prefix === range.prefix && limit === range.limit);
    if (known) return known.rows;
    const rows = load();
    const selections = [{ ...range, rows }, ...others].slice(0, SELECTIONS_PER_PARTITION);
    if (weightOf(selections) <= CAPACITY_BYTES / 2) this.#selections.set(range.partition, selections);
    return rows;
  }

  written(key: Key, row: Row | null): void {
    this.#rows.set(idOf(key), row ?? false);
    const selections = this.#selections.get(key.partition)?.flatMap((each) => afterWrite(each, key.sort, row));
    if (selections) this.#selections.set(key.partition, selections);
  }

  clear(): void {
    this.#rows.clear();
    this.#selections.clear();
  }
}
