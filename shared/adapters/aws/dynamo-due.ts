import { createHash } from "node:crypto";
import { QueryCommand } from "@aws-sdk/client-dynamodb";
import * as z from "zod";
import { parseCursor } from "../cursor.ts";
import type { DuePage, Key } from "../store.ts";
import { checkLimit, MAX_PAGE_ROWS } from "../store-limits.ts";
import { type DynamoTable, dueOf, keyOf, type Row, rowKey } from "./dynamo-rows.ts";
import { explained } from "./faults.ts";
import { TABLE } from "./table-layout.ts";

/** Each takes 1,000 writes a second, and costs every sweep a read. Rows name theirs, so the number may only grow. */
export const SHARDS = 4;
const INDEX = TABLE.dueIndex;

const entrySchema = z.object({ key: z.object({ partition: z.string(), sort: z.string() }), due: z.number() });
const positionSchema = z.union([z.enum(["start", "end"]), entrySchema]);
/** How far each shard has been read. */
const cursorSchema = z.array(positionSchema).length(SHARDS);

type DueEntry = z.infer<typeof entrySchema>;
type Position = z.infer<typeof positionSchema>;

interface ShardPage {
  from: Position;
  entries: DueEntry[];
  to: DueEntry | "end";
}

export function shardOf({ partition, sort }: Key): string {
  return String(createHash("sha256").update(`${partition}\n${sort}`).digest().readUInt8() % SHARDS);
}

function entryOf(row: Row): DueEntry {
  return { key: keyOf(row), due: dueOf(row) };
}

async function readShard(
  table: DynamoTable,
  shard: number,
  from: Position,
  now: number,
  limit: number,
): Promise<ShardPage> {
  if (from === "end" || (from !== "start" && from.due > now)) return { from: "end", entries: [], to: "end" };
  const name = { S: String(shard) };
  const command = new QueryCommand({
    TableName: table.name,
    IndexName: INDEX.name,
    KeyConditionExpression: "#shard = :shard AND #due <= :now",
    ExpressionAttributeNames: { "#shard": INDEX.partitionKey, "#due": INDEX.sortKey },
    ExpressionAttributeValues: { ":shard": name, ":now": { N: String(Math.min(now, Number.MAX_SAFE_INTEGER)) } },
    ExclusiveStartKey:
      from === "start"
        ? undefined
        : { ...rowKey(from.key), [INDEX.partitionKey]: name, [INDEX.sortKey]: { N: String(from.due) } },
    Limit: Math.min(limit, MAX_PAGE_ROWS),
  });
  const { Items = [], LastEvaluatedKey } = await explained(table, table.client.send(command));
  return { from, entries: Items.map(entryOf), to: LastEvaluatedKey ? entryOf(LastEvaluatedKey) : "end" };
}

function positionAfter({ from, entries, to }: ShardPage, taken: Set<DueEntry>): Position {
  const own = entries.filter((entry) => taken.has(entry));
  return own.length === entries.length ? to : (own.at(-1) ?? from);
}

/** Merges the shards, oldest first. */
export async function dueKeys(table: DynamoTable, now: number, limit: number, after?: string): Promise<DuePage> {
  checkLimit(limit);
  const from = after === undefined ? Array<Position>(SHARDS).fill("start") : parseCursor(cursorSchema, after);
  const pages = await Promise.all(from.map((position, shard) => readShard(table, shard, position, now, limit)));
  // Past the point at which one shard's page was cut, that shard may hold something older than the others' entries.
  const known = Math.min(...pages.map(({ to }) => (to === "end" ? now : to.due)));
  const entries = pages
    .flatMap((page) => page.entries.filter(({ due }) => due <= known))
    .sort((a, b) => a.due - b.due)
    .slice(0, limit);
  const taken = new Set(entries);
  const next = pages.map((page) => positionAfter(page, taken));
  return next.every((position) => position === "end") ? { entries } : { entries, next: JSON.stringify(next) };
}
