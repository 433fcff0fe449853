import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { MAX_DELAY_MS, MAX_RECEIVES } from "../../../shared/adapters/queue.ts";
import { openDatabase } from "../../../shared/adapters/sqlite/database.ts";
import { sqliteQueue } from "../../../shared/adapters/sqlite/queue.ts";
import { sqliteStore } from "../../../shared/adapters/sqlite/store.ts";
import { keyVault } from "../../../shared/adapters/vault.ts";
import { bodies, queueContract } from "./queue-contract.ts";
import { closedAfterTest, scratchFolder } from "./scratch.ts";
import { storeContract } from "./store-contract.ts";
import { vaultContract } from "./vault-contract.ts";

const START = 1_800_000_000_000;
const scratchDatabase = () => closedAfterTest(openDatabase(join(scratchFolder(), "test.db")));

async function openQueue() {
  let now = START;
  const database = await scratchDatabase();
  const pass = async (ms: number) => {
    now += ms;
  };
  return { database, queue: sqliteQueue(database, { now: () => now }), pass };
}

storeContract("SQLite", async () => sqliteStore(await scratchDatabase()));
queueContract("SQLite", openQueue);
vaultContract("A local key", async () => keyVault(randomBytes(32)));

describe("the local queue", () => {
  test("knows when the first message of any queue is visible, with long delays cut", async () => {
    const { queue } = await openQueue();
    expect(await queue.nextVisibleAt()).toBeUndefined();
    await queue.send([{ queue: "a", body: "x", delayMs: 10 * MAX_DELAY_MS }]);
    expect(await queue.nextVisibleAt()).toBe(START + MAX_DELAY_MS);
    await queue.send([900, 0, 700].map((delayMs, index) => ({ queue: `q${index}`, body: "x", delayMs })));
    expect(await queue.nextVisibleAt()).toBe(START);
    await queue.receive("q1", 1, 800);
    expect(await queue.nextVisibleAt()).toBe(START + 700);
  });

  test("releases what was in hand without counting it, and leaves delayed and postponed messages", async () => {
    const { queue } = await openQueue();
    await queue.send([{ queue: "one", body: "postponed" }]);
    await queue.postpone((await queue.receive("one", 1, 1000))[0], 5000);
    await queue.send([0, 5000].map((delayMs) => ({ queue: "one", body: `after ${delayMs}`, delayMs })));
    for (let restart = 0; restart < 2 * MAX_RECEIVES; restart++) {
      const deliveries = await queue.receive("one", 10, 1000);
      expect(deliveries).toMatchObject([{ body: "after 0", receives: 1 }]);
      await queue.releaseAll();
      await queue.acknowledge(deliveries);
    }
  });

  test("ignores a receipt once the message has gone to another receiver", async () => {
    const { queue, pass } = await openQueue();
    await queue.send([{ queue: "one", body: "a" }]);
    const late = await queue.receive("one", 1, 1000);
    await pass(1000);
    await queue.receive("one", 1, 1000);
    await queue.acknowledge(late);
    await pass(1000);
    expect(await bodies(queue)).toEqual(["a"]);
  });

  test("delivers what waits behind a dead letter in the same call", async () => {
    const { queue } = await openQueue();
    await queue.send([{ queue: "one", body: "poison" }]);
    for (let count = 0; count < MAX_RECEIVES; count++) await queue.receive("one", 1, 0);
    await queue.send([{ queue: "one", body: "good" }]);
    expect(await queue.receive("one", 1, 1000)).toMatchObject([{ body: "good" }]);
  });

  test("tells a listener of a send once it can be received, until it leaves", async () => {
    const { queue } = await openQueue();
    const seen = [];
    const leave = queue.onSend(() => seen.push(queue.nextVisibleAt()));
    await queue.send([{ queue: "one", body: "a" }]);
    leave();
    await queue.send([{ queue: "one", body: "b" }]);
    expect(await Promise.all(seen)).toEqual([START]);
  });

  test("tells a listener of a redrive", async () => {
    const { queue } = await openQueue();
    await queue.send([{ queue: "one", body: "poison" }]);
    for (let count = 0; count <= MAX_RECEIVES; count++) await queue.receive("one", 1, 0);
    const listener = vi.fn();
    queue.onSend(listener);
    await queue.redrive("one", 10);
    expect(listener).toHaveBeenCalledOnce();
  });

  test("does not write when there is nothing to receive", async () => {
    const { queue, database } = await openQueue();
    await queue.send([{ queue: "one", body: "a", delayMs: 1 }]);
    const writers = [vi.spyOn(database, "write"), vi.spyOn(database, "writeUnsynced")];
    expect(await bodies(queue)).toEqual([]);
    for (const writer of writers) expect(writer).not.toHaveBeenCalled();
  });
});
