/** The state table. It offers only what DynamoDB offers too, so that the handlers run unchanged on either. */
export interface Store {
  /** Strongly consistent. */
  get(key: Key): Promise<Item | undefined>;
  /** Strongly consistent, in sort-key order (by UTF-8 bytes). A page may be short, or empty, and still have a `next`. */
  query(query: Query): Promise<Page>;
  /** All or nothing, durable once it resolves. False means that a condition failed and nothing was written. */
  transact(writes: Write[]): Promise<boolean>;
  /** Keys whose `due` has come, oldest first. The index may lag: it only suggests work. */
  due(now: number, limit: number, after?: string): Promise<DuePage>;
  /** The sums of every `add` to that key. Counters that stand at zero may be left out. */
  counters(key: Key): Promise<Counters>;
}

/** For backups alone: no handler may read the whole table. */
export interface WholeStore extends Store {
  /** Every item and every set of counters, in no order. It is a snapshot only where the adapter says so. */
  everything(): AsyncIterable<Entry>;
}

export type Entry = { type: "item"; item: Item } | { type: "counters"; key: Key; counters: Counters };

export const MAX_WRITES = 100;
export const MAX_ITEM_BYTES = 400_000;
export const MAX_TRANSACTION_BYTES = 4_000_000;

export interface Key {
  partition: string;
  sort: string;
}

export interface Item {
  key: Key;
  /** Chosen by the writer and never used twice, so a deleted and remade item does not pass for the old one. */
  revision: string;
  /** JSON. */
  value: unknown;
  /** When somebody has to look at this item again, in epoch milliseconds. */
  due?: number;
}

/** The revision that an item must have, or that it must not exist, or no condition at all. */
export type Expectation = { revision: string } | "absent" | "any";

/** A transaction names each key at most once. */
export type Write =
  | { type: "put"; item: Item; expect: Expectation }
  | { type: "delete"; key: Key; expect: Expectation }
  | { type: "check"; key: Key; expect: Expectation }
  | { type: "add"; key: Key; amounts: Counters };

/** Counters live under keys of their own: `get` and `query` do not see them, and `delete` removes them. */
export type Counters = Record<string, number>;

export interface Query {
  partition: string;
  prefix?: string;
  /** Continue after this sort key. */
  after?: string;
  limit: number;
  descending?: boolean;
}

export interface Page {
  items: Item[];
  next?: string;
}

export interface DuePage {
  entries: { key: Key; due: number }[];
  next?: string;
}
