import { describe, expect, it } from "vitest";
import { isAllowed } from "./iam.ts";
import { permissionsFor } from "./permissions.ts";
import { arnOf } from "./template.ts";

const TABLE = arnOf("dynamodb", "table/state");
const KEY = arnOf("kms", "key/1");

const allow = (Action, Resource, Condition?) => ({ Effect: "Allow", Action, Resource, Condition });
const inPartitions = (...patterns) => ({ "ForAllValues:StringLike": { "dynamodb:LeadingKeys": patterns } });
const POLICY = [
  allow(["dynamodb:GetItem", "dynamodb:Query"], TABLE, inPartitions("plans", "cluster#*")),
  allow(["dynamodb:PutItem", "dynamodb:ConditionCheckItem"], TABLE, inPartitions("cluster#*")),
  allow("sqs:SendMessage", arnOf("sqs", "step")),
  allow("kms:Decrypt", KEY, { StringEquals: { "kms:EncryptionContext:kind": "secret" } }),
];

const item = (partition, TableName = "state") => ({ TableName, Key: { pk: { S: partition } } });
const query = (partition, more = {}) => ({
  TableName: "state",
  KeyConditionExpression: "#p = :p AND begins_with(sk, :s)",
  ExpressionAttributeNames: { "#p": "IndexName" in more ? "shard" : "pk" },
  ExpressionAttributeValues: { ":p": { S: partition }, ":s": { S: "cluster#a" } },
  ...more,
});
const transaction = (...TransactItems) => ({ TransactItems });
const [own, other] = [item("cluster#a"), item("plans")];

function passes(call, input, policy = POLICY) {
  const [service, operation] = call.split(" ");
  return permissionsFor({ service, operation, body: input }).every((permission) => isAllowed(policy, permission));
}

describe("the policy evaluator", () => {
  it.each([
    ["dynamodb GetItem", own],
    ["dynamodb Query", query("plans")],
    ["dynamodb TransactWriteItems", transaction({ Put: own }, { ConditionCheck: own })],
    ["sqs SendMessageBatch", { QueueUrl: "http://127.0.0.1/1/step" }],
    ["kms Decrypt", { KeyId: KEY, EncryptionContext: { kind: "secret", name: "a" } }],
  ])("allows %s %j", (call, input) => {
    expect(passes(call, input)).toBe(true);
    expect(passes(call, input, [])).toBe(false);
    expect(passes(call, input, [...POLICY, { ...allow("*", "*"), Effect: "Deny" }])).toBe(false);
  });

  it.each([
    ["another partition", "dynamodb GetItem", item("secrets")],
    ["a partition that only starts alike", "dynamodb GetItem", item("plans2")],
    ["another table", "dynamodb GetItem", item("plans", "other")],
    ["another action", "dynamodb DeleteItem", own],
    ["a scan", "dynamodb Scan", { TableName: "state" }],
    ["a query of another partition", "dynamodb Query", query("secrets")],
    ["a query of an index", "dynamodb Query", query("plans", { IndexName: "due" })],
    ["one stray partition", "dynamodb TransactWriteItems", transaction({ Put: own }, { Put: other })],
    ["one stray action", "dynamodb TransactWriteItems", transaction({ Put: own }, { Update: own })],
    ["another queue", "sqs SendMessageBatch", { QueueUrl: "http://127.0.0.1/1/step-dead" }],
    ["another kind of secret", "kms Decrypt", { KeyId: KEY, EncryptionContext: { kind: "credential" } }],
    ["no encryption context", "kms Decrypt", { KeyId: KEY }],
    ["another key", "kms Decrypt", { KeyId: "2", EncryptionContext: { kind: "secret" } }],
  ])("refuses %s", (_, call, input) => {
    expect(passes(call, input)).toBe(false);
  });

  it.each([
    ["ForAllValues:StringEquals", undefined, true],
    ["ForAllValues:StringEquals", ["true", "b"], false],
    ["ForAnyValue:StringEquals", undefined, false],
    ["ForAnyValue:StringEquals", ["true", "b"], true],
    ["StringEqualsIfExists", undefined, true],
    ["StringEqualsIfExists", "b", false],
    ["StringNotEquals", undefined, true],
    ["StringNotEquals", "true", false],
    ["Null", undefined, true],
    ["Null", "b", false],
  ])('takes %s "true" of %j to be %s', (operator, key, expected) => {
    const policy = [allow("*", "*", { [operator]: { key: "true" } })];
    expect(isAllowed(policy, { action: "a:B", resource: "c", context: { key } })).toBe(expected);
  });

  it("gives no verdict on what it does not know", () => {
    const odd = allow("*", "*", { DateLessThan: { "aws:CurrentTime": "2030-01-01" } });
    expect(() => passes("dynamodb GetItem", own, [odd])).toThrow("DateLessThan");
    expect(() => passes("dynamodb GetItem", own, [{ ...allow("*", "*"), NotAction: "x" }])).toThrow("NotAction");
    expect(() => passes("dynamodb ExecuteStatement", {})).toThrow("ExecuteStatement");
    expect(() => passes("s3 GetObject", {})).toThrow("s3 GetObject");
  });
});
