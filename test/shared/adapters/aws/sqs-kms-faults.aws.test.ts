import { randomBytes } from "node:crypto";
import { describe, expect, test } from "vitest";
import { kmsClient, sqsClient } from "../../../../shared/adapters/aws/clients.ts";
import { sqsQueue } from "../../../../shared/adapters/aws/queue.ts";
import { DATA_KEY_MS, kmsVault } from "../../../../shared/adapters/aws/vault.ts";
import { MAX_DELAY_MS } from "../../../../shared/adapters/queue.ts";
import { keyVault } from "../../../../shared/adapters/vault.ts";
import { awsError, useMoto } from "../../../support/moto.ts";
import { bodies } from "../queue-contract.ts";

const moto = await useMoto();
const sent = (operation: string) => moto.calls.filter((call) => call.operation === operation).map(({ body }) => body);
const messages = (...all: string[]) => all.map((body) => ({ queue: "one", body }));

describe("SQS", () => {
  async function open(...dead: string[]) {
    const urls = await moto.createQueues(["one"]);
    const client = sqsClient(moto.config);
    await sqsQueue(client, { queues: urls.deadLetterQueues, deadLetterQueues: {} }).send(messages(...dead));
    return sqsQueue(client, urls);
  }

  test("only the entries that failed in a batch are sent again", async () => {
    const queue = await open();
    const remove = moto.intercept(async ({ body }, forward) => {
      remove();
      const [first, ...Entries] = body.Entries;
      const reply = await forward({ ...body, Entries });
      return {
        ...reply,
        body: { ...reply.body, Failed: [{ Id: first.Id, Code: "InternalError", SenderFault: false }] },
      };
    });
    await queue.send(messages("a", "b", "c"));
    expect(await bodies(queue)).toEqual(["a", "b", "c"]);
  });

  test("delays are rounded up and cut at 15 minutes, and large messages go in smaller batches", async () => {
    const queue = await open();
    await queue.send([-5, 1, 1001, MAX_DELAY_MS + 1].map((delayMs) => ({ queue: "one", body: "a", delayMs })));
    expect(sent("SendMessageBatch")[0].Entries.map((entry) => entry.DelaySeconds)).toEqual([0, 1, 2, 900]);
    await queue.send(messages(...Array(3).fill("x".repeat(100_000))));
    expect(
      sent("SendMessageBatch")
        .map(({ Entries }) => Entries.length)
        .sort(),
    ).toEqual([1, 2, 4]);
  });

  test("one empty reply is not the end of the dead letters", async () => {
    const queue = await open("a");
    const remove = moto.intercept(() => {
      remove();
      return { status: 200, body: {} };
    });
    expect(await queue.deadLetters("one", 10)).toMatchObject([{ body: "a" }]);
  });

  test("a redrive that cannot send leaves the dead letters visible", async () => {
    const queue = await open("a");
    const body = { Successful: [], Failed: [{ Id: "0", Code: "InvalidMessageContents", SenderFault: true }] };
    moto.intercept(({ operation }) => (operation === "SendMessageBatch" ? { status: 200, body } : undefined));
    await expect(queue.redrive("one", 10)).rejects.toThrow(/InvalidMessageContents/);
    expect(await queue.deadLetters("one", 10)).toMatchObject([{ body: "a" }]);
  });

  test("a redrive ends though every message dies again at once", async () => {
    const { deadLetterQueues } = await moto.createQueues(["one"]);
    const queue = sqsQueue(sqsClient(moto.config), { queues: deadLetterQueues, deadLetterQueues });
    await queue.send(messages(..."abcdefghijkl"));
    expect(await queue.redrive("one", 100)).toBe(12);
    expect(await queue.deadLetters("one", 100)).toHaveLength(12);
  });
});

describe("KMS", () => {
  const binding = { kind: "credential", name: "edge-1" } as const;

  async function open() {
    const clock = { time: 0, now: () => clock.time };
    const vault = kmsVault(kmsClient(moto.config), await moto.createKey(), clock);
    return { clock, vault, sealed: await vault.seal("text", binding) };
  }

  test("opens share one call until the data key expires, and only for their own record", async () => {
    const { clock, vault, sealed } = await open();
    await Promise.all([vault.open(sealed, binding), vault.open(sealed, binding)]);
    await vault.open(sealed, binding);
    expect(sent("Decrypt")).toMatchObject([
      { EncryptionContext: { "fleetroll:kind": "credential", "fleetroll:name": "edge-1" } },
    ]);
    await expect(vault.open(sealed, { ...binding, name: "edge-2" })).rejects.toThrow(/cannot be decrypted/);
    clock.time += DATA_KEY_MS;
    await vault.open(sealed, binding);
    expect(sent("Decrypt")).toHaveLength(3);
  });

  test("a disabled key is named, and works as soon as it is enabled", async () => {
    const { vault, sealed } = await open();
    const enable = moto.intercept(() => awsError("DisabledException"));
    await expect(vault.open(sealed, binding)).rejects.toThrow(/KMS key arn:.*it is disabled/);
    enable();
    expect(await vault.open(sealed, binding)).toBe("text");
  });

  test("each home's vault recognises the other's texts", async () => {
    const { vault, sealed } = await open();
    const local = keyVault(randomBytes(32));
    await expect(local.open(sealed, binding)).rejects.toThrow(/sealed with a KMS key/);
    await expect(vault.open(await local.seal("text", binding), binding)).rejects.toThrow(/a local home's key/);
  });
});
