import { expect, it } from "vitest";
import { countingStore } from "../../bench/aws/counting-store.ts";
import { rollOut } from "../../bench/aws/scenario.ts";
import { usageOf } from "../../bench/aws/usage.ts";
import { dynamoClient, kmsClient, sqsClient } from "../../shared/adapters/aws/clients.ts";
import { sqsQueue } from "../../shared/adapters/aws/queue.ts";
import { dynamoStore } from "../../shared/adapters/aws/store.ts";
import { QUEUES } from "../../shared/model/messages.ts";
import { useMoto } from "../support/moto.ts";

const moto = await useMoto();

it("the benchmark counts the very calls that the adapters make", async () => {
  const backends = {
    store: dynamoStore(dynamoClient(moto.config), await moto.createTable()),
    queue: sqsQueue(sqsClient(moto.config), await moto.createQueues(QUEUES)),
    kms: kmsClient(moto.config),
    keyId: await moto.createKey(),
  };
  moto.calls.length = 0;

  const size = { clusters: 1, nodes: 1, jobMs: 5000 };
  const { stack } = await rollOut(size, backends, Object.fromEntries(QUEUES.map((queue) => [queue, 1024])));
  await stack.run(60_000);

  const callsTo = (name) => moto.calls.filter(({ service }) => service === name).length;
  expect(stack.usage).toMatchObject({
    tableCalls: callsTo("dynamodb"),
    sqsSends: callsTo("sqs"),
    kmsCalls: callsTo("kms"),
  });
  expect(moto.calls.some(({ body }) => body.IndexName)).toBe(true);
  expect(Math.min(...["dynamodb", "sqs", "kms"].map(callsTo))).toBeGreaterThan(1);
});

it("the benchmark bills by size, doubles a transaction, and adds the index's writes", async () => {
  const usage = usageOf();
  const store = countingStore(dynamoStore(dynamoClient(moto.config), await moto.createTable()), usage);
  const key = (sort) => ({ partition: "p", sort });
  const put = (sort, bytes, due?) => ({
    type: "put",
    item: { key: key(sort), revision: `r${bytes}${due}`, value: "x".repeat(bytes), due },
    expect: "any",
  });
  async function billed(...writes) {
    usage.writeUnits = 0;
    await store.transact(writes);
    return usage.writeUnits;
  }

  expect(await billed(put("a", 4500))).toBe(5);
  await store.get(key("a"));
  await store.get(key("absent"));
  expect(usage.readUnits).toBe(2 + 1);
  expect(await billed(put("a", 10, 1))).toBe(5 + 1);
  expect(await billed(put("a", 10, 2))).toBe(1 + 2);
  expect(await billed(put("b", 1500), { type: "check", key: key("c"), expect: "absent" })).toBe(2 * (2 + 1));
  expect(await billed({ type: "add", key: key("n"), amounts: { one: 1 } })).toBe(2);
});
