import { describe, expect, it } from "vitest";
import { Scheduler } from "../../../../runtime/embedded/serve/scheduler.ts";

/** Gives the number of handlers that ran in each turn of the event loop, when each takes that long. */
async function turnsOf(handlers, ms) {
  let [time, turn] = [0, 0];
  const scheduler = new Scheduler(() => time);
  const turns = new Map();
  const count = () => {
    turn++;
    counting = setImmediate(count);
  };
  let counting = setImmediate(count);
  const handle = async () => {
    await scheduler.beforeHandler();
    // A handler's reads of the store come back at once, and do not end the turn.
    for (let reads = 0; reads < 20; reads++) await Promise.resolve();
    time += ms;
    turns.set(turn, (turns.get(turn) ?? 0) + 1);
  };
  await Promise.all(Array.from({ length: handlers }, handle));
  clearImmediate(counting);
  return [...turns.values()];
}

describe("the scheduler", () => {
  it("spreads a burst of handlers over short time slices, with at least one in each", async () => {
    expect(await turnsOf(7, 4)).toEqual([3, 3, 1]);
    expect(await turnsOf(3, 500)).toEqual([1, 1, 1]);
    expect(await turnsOf(100, 0)).toEqual([100]);
  });

  it("lets an action go at once, and a read before a new handler, and waits for no answer", async () => {
    const scheduler = new Scheduler();
    const order = [];
    const hang = (what) => () => new Promise(() => order.push(what));
    const client = scheduler.scheduled({ read: hang("read"), act: hang("act") });
    const started = scheduler.beforeHandler().then(() => order.push("start"));
    client.read({ kind: "identity" });
    client.act({ kind: "createNamespace", name: "a" }, 0);
    await started;
    expect(order).toEqual(["act", "read", "start"]);
  });

  it("lets the client ask whether an action is still wanted, so that a pause stops its retries", async () => {
    const client = new Scheduler().scheduled({ act: async (...given) => given });
    const given = [{ kind: "createNamespace", name: "a" }, 0, async () => false];
    expect(await client.act(...given)).toEqual(given);
  });
});
