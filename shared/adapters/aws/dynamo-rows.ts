import type { AttributeValue, DynamoDBClient } from "@aws-sdk/client-dynamodb";
import * as z from "zod";
import type { Counters, Item, Key } from "../store.ts";
import type { Resource } from "./faults.ts";
import { TABLE } from "./table-layout.ts";

// A key has one row, which holds its item, its counters or both. So one action deletes all there is of it.

export type Row = Record<string, AttributeValue>;

export interface DynamoTable extends Resource {
  client: DynamoDBClient;
}

/** A row holds an item if it has a revision. The value is JSON text, which DynamoDB then cannot alter or refuse. */
export const REVISION = "revision";
export const VALUE = "value";
export const COUNTER_PREFIX = "n:";

const text = z.object({ S: z.string() }).transform(({ S }) => S);
const number = z.object({ N: z.string() }).transform(({ N }) => Number(N));

export function rowKey({ partition, sort }: Key): Row {
  return { [TABLE.partitionKey]: { S: partition }, [TABLE.sortKey]: { S: sort } };
}

export function keyOf(row: Row): Key {
  return { partition: text.parse(row[TABLE.partitionKey]), sort: text.parse(row[TABLE.sortKey]) };
}

export function dueOf(row: Row): number {
  return number.parse(row[TABLE.dueIndex.sortKey]);
}

export function itemOf(row: Row): Item | undefined {
  if (!(REVISION in row)) return undefined;
  const item = { key: keyOf(row), revision: text.parse(row[REVISION]), value: JSON.parse(text.parse(row[VALUE])) };
  return TABLE.dueIndex.sortKey in row ? { ...item, due: dueOf(row) } : item;
}

export function countersOf(row: Row): Counters {
  const counters = Object.entries(row)
    .filter(([name]) => name.startsWith(COUNTER_PREFIX))
    .map(([name, amount]) => [name.slice(COUNTER_PREFIX.length), number.parse(amount)] as const);
  return Object.fromEntries(counters.filter(([, amount]) => amount !== 0));
}
