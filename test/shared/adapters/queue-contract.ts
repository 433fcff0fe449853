import { describe, expect, test } from "vitest";
import { MAX_DELAY_MS, MAX_RECEIVES, type Queue } from "../../../shared/adapters/queue.ts";

export interface QueueUnderTest {
  /** Has the empty queues `one` and `two`. */
  queue: Queue;
  /** Lets that much time go by. The contract asks for whole seconds, and few. */
  pass(ms: number): Promise<void>;
}

const LONG = 60_000;

export async function bodies(queue: Queue, name = "one") {
  return (await queue.receive(name, 10, LONG)).map((delivery) => delivery.body).sort();
}

/** What every Queue must do. */
export function queueContract(name: string, open: () => Promise<QueueUnderTest>) {
  describe(`${name} as a Queue`, () => {
    test("delivers each message to its own queue, as it was sent", async () => {
      const { queue } = await open();
      await queue.send([
        { queue: "one", body: '{"a":"é😀\'"}' },
        { queue: "two", body: "007" },
      ]);
      expect(await queue.receive("two", 10, LONG)).toMatchObject([{ queue: "two", body: "007", receives: 1 }]);
      expect(await bodies(queue)).toEqual(['{"a":"é😀\'"}']);
    });

    test("gives racing receivers different messages, and none more than it asked for", async () => {
      const { queue } = await open();
      const sent = Array.from({ length: 25 }, (_, index) => `m${index}`);
      await queue.send(sent.map((body) => ({ queue: "one", body })));
      const batches = await Promise.all(Array.from({ length: 10 }, () => queue.receive("one", 4, LONG)));
      expect(Math.max(...batches.map((batch) => batch.length))).toBeLessThanOrEqual(4);
      expect(batches.flatMap((batch) => batch.map(({ body }) => body)).sort()).toEqual(sent.sort());
    });

    test("holds a delayed message back, past the longest delay too", async () => {
      const { queue, pass } = await open();
      await queue.send(
        [1000, LONG, 10 * MAX_DELAY_MS].map((delayMs) => ({ queue: "one", body: `${delayMs}`, delayMs })),
      );
      await pass(1000);
      expect(await bodies(queue)).toEqual(["1000"]);
    });

    test("delivers again only what was not acknowledged in time", async () => {
      const { queue, pass } = await open();
      await queue.send([{ queue: "one", body: "in hand" }]);
      await queue.receive("one", 1, LONG);
      await queue.send(["a", "b"].map((body) => ({ queue: "one", body })));
      const deliveries = await queue.receive("one", 10, 1000);
      await queue.acknowledge(deliveries.filter(({ body }) => body === "a"));
      await pass(1000);
      expect(await queue.receive("one", 10, LONG)).toMatchObject([{ body: "b", receives: 2 }]);
    });

    test("brings a postponed message back after its delay", async () => {
      const { queue, pass } = await open();
      await queue.send([1000, LONG].map((delayMs) => ({ queue: "one", body: `${delayMs}` })));
      for (const delivery of await queue.receive("one", 2, LONG)) await queue.postpone(delivery, Number(delivery.body));
      await pass(1000);
      expect(await bodies(queue)).toEqual(["1000"]);
    });

    test("lists dead letters without taking them, and redrives as many as asked, as new messages", async () => {
      const { queue } = await open();
      await queue.send(["a", "b", "c"].map((body) => ({ queue: "one", body })));
      for (let count = 0; count <= MAX_RECEIVES; count++) {
        for (const delivery of await queue.receive("one", 10, LONG)) await queue.postpone(delivery, 0);
      }
      expect(await queue.deadLetters("one", 2)).toHaveLength(2);
      expect([await queue.redrive("two", 10), await queue.redrive("one", 2)]).toEqual([0, 2]);
      const back = await queue.receive("one", 10, LONG);
      expect(back.map(({ receives }) => receives)).toEqual([1, 1]);
      expect([...back, ...(await queue.deadLetters("one", 10))].map(({ body }) => body).sort()).toEqual([
        "a",
        "b",
        "c",
      ]);
    });

    test("ignores the receipt of a message that is gone", async () => {
      const { queue, pass } = await open();
      await queue.send([{ queue: "one", body: "a" }]);
      const old = await queue.receive("one", 1, LONG);
      await queue.acknowledge(old);
      await queue.send([{ queue: "one", body: "b" }]);
      await queue.receive("one", 1, 1000);
      await queue.acknowledge(old);
      await queue.postpone(old[0], LONG);
      await pass(1000);
      expect(await bodies(queue)).toEqual(["b"]);
    });

    test("makes a dead letter of a message that is never acknowledged", async () => {
      const { queue } = await open();
      await queue.send([{ queue: "one", body: "poison" }]);
      for (let receives = 1; receives <= MAX_RECEIVES; receives++) {
        const [delivery] = await queue.receive("one", 1, LONG);
        expect(delivery.receives).toBe(receives);
        expect(await queue.deadLetters("one", 10)).toEqual([]);
        await queue.postpone(delivery, 0);
      }
      expect(await bodies(queue)).toEqual([]);
      expect(await queue.deadLetters("one", 10)).toEqual([
        { queue: "one", body: "poison", sentAt: expect.any(Number) },
      ]);
      expect(await queue.deadLetters("two", 10)).toEqual([]);
    });
  });
}
