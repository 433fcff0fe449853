import type { TransactWriteItem } from "@aws-sdk/client-dynamodb";
import type { Counters, Expectation, Item, Write } from "../store.ts";
import { shardOf } from "./dynamo-due.ts";
import { COUNTER_PREFIX, REVISION, type Row, rowKey, VALUE } from "./dynamo-rows.ts";
import { TABLE } from "./table-layout.ts";

interface Clauses {
  ConditionExpression?: string;
  ExpressionAttributeNames?: Record<string, string>;
  ExpressionAttributeValues?: Row;
}

type Change = Clauses & { UpdateExpression: string };

function condition(expect: Expectation): Clauses {
  if (expect === "any") return {};
  const ExpressionAttributeNames = { "#revision": REVISION };
  if (expect === "absent") return { ConditionExpression: "attribute_not_exists(#revision)", ExpressionAttributeNames };
  return {
    ConditionExpression: "#revision = :expected",
    ExpressionAttributeNames,
    ExpressionAttributeValues: { ":expected": { S: expect.revision } },
  };
}

/** An update, since a put would wipe the row's counters. */
function setItem({ key, revision, value, due }: Item, expect: Expectation): Change {
  const { ConditionExpression, ExpressionAttributeValues } = condition(expect);
  const timer = due === undefined ? " REMOVE #shard, #due" : ", #shard = :shard, #due = :due";
  return {
    UpdateExpression: `SET #revision = :revision, #value = :value${timer}`,
    ConditionExpression,
    ExpressionAttributeNames: {
      "#revision": REVISION,
      "#value": VALUE,
      "#shard": TABLE.dueIndex.partitionKey,
      "#due": TABLE.dueIndex.sortKey,
    },
    ExpressionAttributeValues: {
      ...ExpressionAttributeValues,
      ":revision": { S: revision },
      ":value": { S: JSON.stringify(value ?? null) },
      ...(due !== undefined && { ":shard": { S: shardOf(key) }, ":due": { N: String(due) } }),
    },
  };
}

function addAmounts(amounts: Counters): Change {
  const all = Object.entries(amounts);
  return {
    UpdateExpression: `ADD ${all.map((_, at) => `#n${at} :n${at}`).join(", ")}`,
    ExpressionAttributeNames: Object.fromEntries(all.map(([name], at) => [`#n${at}`, COUNTER_PREFIX + name])),
    ExpressionAttributeValues: Object.fromEntries(all.map(([, amount], at) => [`:n${at}`, { N: String(amount) }])),
  };
}

/** DynamoDB has no action for a write that neither checks nor changes anything. */
export function matters(write: Write): boolean {
  if (write.type === "add") return Object.keys(write.amounts).length > 0;
  return write.type !== "check" || write.expect !== "any";
}

export function actionOf(TableName: string, write: Write): TransactWriteItem {
  const target = { TableName, Key: rowKey(write.type === "put" ? write.item.key : write.key) };
  switch (write.type) {
    case "put":
      return { Update: { ...target, ...setItem(write.item, write.expect) } };
    case "add":
      return { Update: { ...target, ...addAmounts(write.amounts) } };
    case "delete":
      return { Delete: { ...target, ...condition(write.expect) } };
    case "check":
      return { ConditionCheck: { ...target, ConditionExpression: undefined, ...condition(write.expect) } };
  }
}

/**
 * The write as a plain call, at half a transaction's cost, if a retry after a lost reply does no harm. An `add` would
 * count twice, and a conditional delete could not tell who had deleted.
 */
export function plainActionOf(TableName: string, write: Write): TransactWriteItem | undefined {
  if (write.type === "delete" && write.expect === "any") return actionOf(TableName, write);
  if (write.type !== "put") return undefined;
  const change = setItem(write.item, write.expect);
  // No revision is used twice, so a retry that finds its own knows that the first attempt landed.
  const ConditionExpression = change.ConditionExpression && `${change.ConditionExpression} OR #revision = :revision`;
  return { Update: { TableName, Key: rowKey(write.item.key), ...change, ConditionExpression } };
}
