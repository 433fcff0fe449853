import type { Home } from "../../runtime/embedded/home/home.ts";
import type { Store } from "../../shared/adapters/store.ts";

export interface Counts {
  /** Calls that read the table. */
  reads: number;
  /** The items that those gave. */
  itemsRead: number;
  transactions: number;
  /** Puts, deletes, conditions and counters in those. */
  writes: number;
  messages: number;
  /** Messages to `observe-cluster` that were received. */
  looks: number;
}

export function noCounts(): Counts {
  return { reads: 0, itemsRead: 0, transactions: 0, writes: 0, messages: 0, looks: 0 };
}

/** `onRead` is given what each read returned. */
export function observedReads(store: Store, onRead: (found: unknown[]) => void): Omit<Store, "transact"> {
  async function observed<T>(reading: Promise<T>, itemsOf: (result: T) => unknown[]): Promise<T> {
    const result = await reading;
    onRead(itemsOf(result));
    return result;
  }
  return {
    get: (key) => observed(store.get(key), (item) => (item ? [item] : [])),
    query: (query) => observed(store.query(query), ({ items }) => items),
    due: (now, limit, after) => observed(store.due(now, limit, after), ({ entries }) => entries),
    counters: (key) => observed(store.counters(key), (counters) => [counters]),
  };
}

export function countingHome(home: Home, counts: Counts): Home {
  const { store, queue } = home;
  return {
    ...home,
    store: {
      ...store,
      ...observedReads(store, (found) => {
        counts.reads++;
        counts.itemsRead += found.length;
      }),
      transact(writes) {
        counts.transactions++;
        counts.writes += writes.length;
        return store.transact(writes);
      },
    },
    queue: {
      ...queue,
      send(messages) {
        counts.messages += messages.length;
        return queue.send(messages);
      },
      async receive(name, max, visibilityMs) {
        const deliveries = await queue.receive(name, max, visibilityMs);
        if (name === "observe-cluster") counts.looks += deliveries.length;
        return deliveries;
      },
    },
  };
}
