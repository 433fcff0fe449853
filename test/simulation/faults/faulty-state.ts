import type { Outgoing, Queue } from "../../../shared/adapters/queue.ts";
import type { DuePage, Store } from "../../../shared/adapters/store.ts";
import { SECOND } from "../../../shared/time/clock.ts";
import type { MemoryQueue } from "../memory-queue.ts";
import type { Worker } from "../worker.ts";
import { Injected } from "./call-faults.ts";

/** A home's table and queue as one worker sees them, with faults. */
export function faultyState(worker: Worker, store: Store, queue: MemoryQueue): { store: Store; queue: Queue } {
  const { random, timeline } = worker.world;
  let throttledUntil = 0;
  let lastDue: DuePage = { entries: [] };

  function call<T>(work: () => Promise<T>): Promise<T> {
    return worker.call(() => {
      if (worker.occurs("throttled")) throttledUntil = timeline.now() + random.pick([1, 1, SECOND, 10 * SECOND]);
      return timeline.now() < throttledUntil ? Promise.reject(new Injected("Throttled")) : work();
    });
  }

  function write<T>(work: () => Promise<T>): Promise<T | undefined> {
    return call(async () => {
      if (worker.crashes("crashBeforeWrite")) return undefined;
      const result = await work();
      if (result === false || worker.crashes("crashAfterWrite")) return result;
      if (worker.occurs("writeReportedFailed")) throw new Injected("The answer to a write was lost");
      return result;
    });
  }

  function withMessageFaults(message: Outgoing): Outgoing[] {
    const later = (maxMs: number): Outgoing => ({
      ...message,
      delayMs: (message.delayMs ?? 0) + random.between(0, maxMs),
    });
    if (worker.occurs("messageLost")) return [];
    if (worker.occurs("messageDuplicated")) return [message, later(random.pick([0, 0, 20 * SECOND]))];
    if (worker.occurs("messageLate")) return [later(random.pick([5, 5, 90]) * SECOND)];
    return [worker.occurs("messagesReordered") ? later(50) : message];
  }

  return {
    store: {
      get: (key) => call(() => store.get(key)),
      query: (query) =>
        call(() => store.query(query.limit > 1 && worker.occurs("shortPage") ? { ...query, limit: 1 } : query)),
      counters: (key) => call(() => store.counters(key)),
      transact: (writes) => write(() => store.transact(writes)),
      due: (now, limit, after) =>
        call(async () => {
          if (!worker.occurs("staleIndex")) lastDue = await store.due(now, limit, after);
          return lastDue;
        }),
    },
    queue: {
      ...queue,
      send: (messages) => write(() => queue.send(messages.flatMap(withMessageFaults))),
      acknowledge: async (deliveries) =>
        deliveries.length > 0 ? write(() => queue.acknowledge(deliveries)) : undefined,
      postpone: (delivery, delayMs) => call(() => queue.postpone(delivery, delayMs)),
    },
  };
}
