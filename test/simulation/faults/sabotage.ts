import type { SandboxCluster } from "../../../sandbox/cluster.ts";
import type { Counters, Item, Store, Write } from "../../../shared/adapters/store.ts";
import type { WebRequest } from "../../../shared/http/request.ts";
import type { Action } from "../../../shared/model/actions.ts";
import type { ClusterClient } from "../../../shared/model/cluster-client.ts";
import type { Answer, NodeView, Read, ReadKind } from "../../../shared/model/observations.ts";

/**
 * Defeats one of the product's guards from outside, by falsifying what crosses one of its boundaries. The checker reads
 * the sandbox and the store directly, so it still sees the truth.
 */
export interface Sabotage {
  /** Replaces each node in what a cluster answers. */
  node?(node: NodeView): NodeView;
  /** Replaces a cluster's whole answer to one kind of read. */
  answers?: { [K in ReadKind]?: (answer: Answer<K>, read: Read<K>, cluster: SandboxCluster) => Answer<K> };
  /** Replaces an action on its way to a cluster. */
  action?(action: Action): Action;
  /** Replaces a request of a hook. */
  request?(request: WebRequest): WebRequest;
  /** Edits a copy of each record that the store returns to a process of that role. Returning false hides it. */
  onRead?(record: Record<string, unknown>, role: string): unknown;
  /** Edits a copy of each record that is written. */
  onWrite?(record: Record<string, unknown>): void;
  /** Replaces what is added to counters. */
  counters?(amounts: Counters): Counters;
  /** Replaces the time within which an agent must send the actions of a call. */
  agentDeadlineMs?: number;
}

export function sabotageReads(
  { node, answers }: Sabotage,
  client: ClusterClient,
  cluster: SandboxCluster,
): ClusterClient {
  if (!node && !answers) return client;
  const perNode = node && { node: (one) => one && node(one), nodes: (all) => all.map(node) };
  const replacements = { ...perNode, ...answers };
  return {
    ...client,
    async read(read) {
      const answer = await client.read(read);
      return read.kind in replacements ? replacements[read.kind](answer, read, cluster) : answer;
    },
  };
}

export function sabotageStore({ onRead, onWrite, counters }: Sabotage, store: Store, role: string): Store {
  if (!onRead && !onWrite && !counters) return store;
  function afterRead(item: Item | undefined): Item | undefined {
    if (!item || !onRead) return item;
    const value = structuredClone(item.value);
    return onRead(value, role) === false ? undefined : { ...item, value };
  }
  function beforeWrite(write: Write): Write {
    if (write.type === "add" && counters) return { ...write, amounts: counters(write.amounts) };
    if (write.type !== "put" || !onWrite) return write;
    const value = structuredClone(write.item.value);
    onWrite(value);
    return { ...write, item: { ...write.item, value } };
  }
  return {
    ...store,
    get: async (key) => afterRead(await store.get(key)),
    async query(query) {
      const page = await store.query(query);
      return { ...page, items: page.items.flatMap((item) => afterRead(item) ?? []) };
    },
    transact: (writes) => store.transact(writes.map(beforeWrite)),
  };
}
