import { type DynamoDBClient, GetItemCommand, QueryCommand, ScanCommand } from "@aws-sdk/client-dynamodb";
import type { Entry, Key, Page, Query, WholeStore } from "../store.ts";
import { checkKey, checkLimit, checkPartition, MAX_PAGE_ROWS, MAX_SORT_BYTES } from "../store-limits.ts";
import { dueKeys } from "./dynamo-due.ts";
import { countersOf, type DynamoTable, itemOf, keyOf, type Row, rowKey } from "./dynamo-rows.ts";
import { transact } from "./dynamo-transact.ts";
import { explained } from "./faults.ts";
import { TABLE } from "./table-layout.ts";

/** `everything` is no snapshot: each row is as it was when the scan came by. */
export function dynamoStore(client: DynamoDBClient, tableName: string): WholeStore {
  const table: DynamoTable = { kind: "DynamoDB table", name: tableName, client };
  return {
    get: async (key) => itemOf(await getRow(table, key)),
    counters: async (key) => countersOf(await getRow(table, key)),
    query: (query) => queryItems(table, query),
    transact: (writes) => transact(table, writes),
    due: (now, limit, after) => dueKeys(table, now, limit, after),
    everything: () => scan(table),
  };
}

async function getRow(table: DynamoTable, key: Key): Promise<Row> {
  checkKey(key);
  const command = new GetItemCommand({ TableName: table.name, Key: rowKey(key), ConsistentRead: true });
  return (await explained(table, table.client.send(command))).Item ?? {};
}

async function queryItems(table: DynamoTable, query: Query): Promise<Page> {
  const { partition, prefix = "", after = "", descending = false } = query;
  checkPartition(partition);
  checkLimit(query.limit);
  if (Buffer.byteLength(prefix) > MAX_SORT_BYTES) return { items: [] };
  // DynamoDB refuses to start from a key outside the prefix. Such a key comes before all of the range, or after it.
  const inside = after !== "" && after.startsWith(prefix);
  const side = Buffer.compare(Buffer.from(after), Buffer.from(prefix));
  if (after !== "" && !inside && side === (descending ? -1 : 1)) return { items: [] };
  if (inside) checkKey({ partition, sort: after });

  const most = Math.min(query.limit, MAX_PAGE_ROWS);
  const command = new QueryCommand({
    TableName: table.name,
    KeyConditionExpression: prefix ? "#pk = :pk AND begins_with(#sk, :prefix)" : "#pk = :pk",
    ExpressionAttributeNames: { "#pk": TABLE.partitionKey, ...(prefix && { "#sk": TABLE.sortKey }) },
    ExpressionAttributeValues: { ":pk": { S: partition }, ...(prefix && { ":prefix": { S: prefix } }) },
    ExclusiveStartKey: inside ? rowKey({ partition, sort: after }) : undefined,
    ScanIndexForward: !descending,
    ConsistentRead: true,
    // One more tells whether there are more: DynamoDB gives a next key with every full page, the last one too.
    Limit: most + 1,
  });
  const { Items = [], LastEvaluatedKey } = await explained(table, table.client.send(command));
  const items = Items.flatMap((row) => itemOf(row) ?? []);
  if (items.length > most) return { items: items.slice(0, most), next: items[most - 1]?.key.sort };
  return LastEvaluatedKey ? { items, next: keyOf(LastEvaluatedKey).sort } : { items };
}

async function* scan(table: DynamoTable): AsyncIterable<Entry> {
  let after: Row | undefined;
  do {
    const command = new ScanCommand({ TableName: table.name, ConsistentRead: true, ExclusiveStartKey: after });
    const { Items = [], LastEvaluatedKey } = await explained(table, table.client.send(command));
    for (const row of Items) {
      const item = itemOf(row);
      const counters = countersOf(row);
      if (item) yield { type: "item", item };
      if (Object.keys(counters).length > 0) yield { type: "counters", key: keyOf(row), counters };
    }
    after = LastEvaluatedKey;
  } while (after);
}
