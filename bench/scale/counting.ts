import { apiFor } from "../../functions/api/api.ts";
import { bytesOf } from "../../functions/api/reply-size.ts";
import type { Home } from "../../runtime/embedded/home/home.ts";
import type { Store } from "../../shared/adapters/store.ts";
import type { HandlerContext } from "../../shared/handler-context.ts";
import type { Api } from "../../shared/model/api/operations.ts";
import { createTable } from "../../shared/state/table.ts";

export interface Counts {
  /** Calls that read the table. */
  reads: number;
  /** The items that those calls returned. */
  itemsRead: number;
  transactions: number;
  /** Puts, deletes, conditions and counters in those. */
  writes: number;
  messages: number;
  /** Messages to `observe-cluster` that were received. */
  observations: number;
}

export function noCounts(): Counts {
  return { reads: 0, itemsRead: 0, transactions: 0, writes: 0, messages: 0, observations: 0 };
}

/** `onRead` is given what each read returned. */
function observedReads(store: Store, onRead: (found: unknown[]) => void): Omit<Store, "transact"> {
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
        if (name === "observe-cluster") counts.observations += deliveries.length;
        return deliveries;
      },
    },
  };
}

export interface ReadCost {
  request: string;
  reads: number;
  bytesRead: number;
  replyBytes: number;
}

/** `cluster` and its `node` must exist. */
export interface Subject {
  upgrade: string;
  cluster: string;
  node: string;
}

function requestsAbout({ upgrade, cluster, node }: Subject): Record<string, (api: Api) => Promise<unknown>> {
  return {
    "status, summary": (api) => api.status({ upgrade, summary: true }),
    status: (api) => api.status({ upgrade }),
    "get clusters, a page": (api) => api.listClusters({}),
    "get clusters -l, a page": (api) => api.listClusters({ selector: `fleetroll/name=${cluster}` }),
    "explain CLUSTER": (api) => api.explain({ cluster }),
    "explain CLUSTER/NODE": (api) => api.explain({ cluster, node }),
  };
}

/** What each request takes from the store, and how large its reply is. */
export async function readCosts(context: HandlerContext, subject: Subject): Promise<ReadCost[]> {
  const costs: ReadCost[] = [];
  for (const [request, ask] of Object.entries(requestsAbout(subject))) {
    const cost: ReadCost = { request, reads: 0, bytesRead: 0, replyBytes: 0 };
    const reads = observedReads(context.store, (found) => {
      cost.reads++;
      cost.bytesRead += bytesOf(found);
    });
    const store = { ...context.store, ...reads };
    cost.replyBytes = bytesOf(await ask(apiFor({ ...context, store, table: createTable(store) }, "bench")));
    costs.push(cost);
  }
  return costs;
}
