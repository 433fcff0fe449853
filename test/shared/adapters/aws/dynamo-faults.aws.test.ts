import { inspect } from "node:util";
import { describe, expect, test } from "vitest";
import { type ClientConfig, dynamoClient } from "../../../../shared/adapters/aws/clients.ts";
import { dynamoStore } from "../../../../shared/adapters/aws/store.ts";
import type { Write } from "../../../../shared/adapters/store.ts";
import { awsError, type Interceptor, useMoto } from "../../../support/moto.ts";
import { dueKeys, key, put, sortKeys } from "../store-contract.ts";

const moto = await useMoto();
const open = async () => dynamoStore(dynamoClient(moto.config), await moto.createTable());
const add: Write = { type: "add", key: key("sums"), amounts: { n: 1 } };
const cancelled = (...codes: string[]) =>
  awsError("TransactionCanceledException", { CancellationReasons: codes.map((Code) => ({ Code })) });

function onNextCall(interceptor: Interceptor) {
  const remove = moto.intercept((call, forward) => {
    remove();
    return interceptor(call, forward);
  });
}

function loseNextReply(meanwhile?: () => Promise<unknown>) {
  onNextCall(async (_, forward) => {
    await forward();
    await meanwhile?.();
    return "drop";
  });
}

describe("a write whose reply is lost", () => {
  test.each<[string, Write[]]>([
    ["a creation", [put("b", {}, "absent")]],
    ["a change", [put("a", { revision: "r2" }, { revision: "r1" })]],
    ["a deletion", [{ type: "delete", key: key("a"), expect: { revision: "r1" } }]],
    ["an addition", [add]],
    ["a transaction", [put("b", {}, "absent"), add]],
  ])("is done once, and says so: %s", async (_, writes) => {
    const store = await open();
    await store.transact([put("a")]);
    loseNextReply();
    expect(await store.transact(writes)).toBe(true);
    expect(await store.counters(key("sums"))).toEqual(writes.includes(add) ? { n: 1 } : {});
  });

  test("is not reported as unwritten when another writer came after it", async () => {
    const store = await open();
    loseNextReply(() => store.transact([put("a", { revision: "r2" })]));
    await expect(store.transact([put("a", {}, "absent")])).rejects.toThrow(/may or may not have been made/);
  });
});

test.each([
  ["a conflict", cancelled("None", "TransactionConflict"), [put("a"), add]],
  ["a throttled transaction", cancelled("ThrottlingError", "None"), [put("a"), add]],
  ["a transaction in progress", awsError("TransactionInProgressException"), [put("a"), add]],
  ["a conflict of a lone write", awsError("TransactionConflictException"), [put("a")]],
  ["throttling", awsError("ThrottlingException"), [put("a")]],
])("a write is tried again after %s", async (_, reply, writes) => {
  const store = await open();
  onNextCall(() => reply);
  expect([await store.transact(writes), await sortKeys(store)]).toEqual([true, ["a"]]);
});

test("only a failed condition gives false, after throttling too", async () => {
  const store = await open();
  onNextCall(() => awsError("ThrottlingException"));
  expect(await store.transact([put("a", {}, { revision: "r0" })])).toBe(false);
  onNextCall(() => cancelled("TransactionConflict", "ConditionalCheckFailed"));
  expect(await store.transact([put("a"), add])).toBe(false);
  onNextCall(() => cancelled("TransactionConflict", "ValidationError"));
  await expect(store.transact([put("a"), add])).rejects.toThrow(/ValidationError/);
});

test("reads are consistent, and an empty page with a next key is not the end", async () => {
  const store = await open();
  await store.transact([put("b")]);
  onNextCall(() => ({ status: 200, body: { Items: [], LastEvaluatedKey: { pk: { S: "p" }, sk: { S: "a" } } } }));
  expect(await sortKeys(store)).toEqual(["b"]);
  await store.get(key("b"));
  expect(moto.calls.slice(-3).map(({ body }) => body.ConsistentRead)).toEqual([true, true, true]);
});

test("the shards are merged in order, however short their pages are", async () => {
  const store = await open();
  const dues = Array.from({ length: 16 }, (_, due) => due);
  await store.transact(dues.map((due) => put(`k${due}`, { due })));
  moto.intercept(({ body }, forward) => forward({ ...body, Limit: 2 }));
  expect(await dueKeys(store, 99, 5)).toEqual(dues.map((due) => `${due} k${due}`));
});

test("a stale index is read to its end, though its entries are gone from the table", async () => {
  const store = await open();
  await store.transact([put("kept", { due: 9 })]);
  onNextCall(({ body }) => {
    const gone = {
      pk: { S: "p" },
      sk: { S: "gone" },
      shard: body.ExpressionAttributeValues[":shard"],
      due: { N: "1" },
    };
    return { status: 200, body: { Items: [gone], LastEvaluatedKey: gone } };
  });
  expect(await dueKeys(store, 99, 5)).toEqual(["1 gone", "9 kept"]);
});

test.each([
  ["ThrottlingException", /table state: AWS is throttling/],
  ["AccessDeniedException", /the permission dynamodb:GetItem/],
  ["InvalidSignatureException", /does not accept the credentials/],
  ["ResourceNotFoundException", /does not exist/],
])("%s is explained without AWS's own words", async (type, remedy) => {
  moto.intercept(() => awsError(type, { message: "not authorized to perform: dynamodb:GetItem token:hunter2" }));
  const error = await dynamoStore(dynamoClient(moto.config), "state")
    .get(key("a"))
    .catch((fault) => fault);
  expect(error).toMatchObject({ code: "unavailable", message: expect.stringMatching(remedy) });
  expect(inspect(error)).not.toContain("hunter2");
});

test.each<[string, ClientConfig]>([
  ["no AWS region", { endpoint: moto.endpoint, credentials: moto.config.credentials }],
  ["no AWS credentials", { endpoint: moto.endpoint, region: moto.config.region }],
])("a machine with %s is told so", async (fault, config) => {
  await expect(dynamoStore(dynamoClient(config), "state").get(key("a"))).rejects.toThrow(fault);
});
