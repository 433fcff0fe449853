import {
  type Counters,
  checkWrites,
  type Item,
  type Key,
  keyId,
  keyOfWrite,
  type Page,
  type Query,
  type Store,
  type Write,
} from "./store.ts";

function compare(a: string, b: string): number {
  return Buffer.compare(Buffer.from(a), Buffer.from(b));
}

/** For dry runs: reads through to `base`, but keeps all writes in memory. Nothing written here ever becomes due. */
export function overlayStore(base: Store): Store {
  /** An entry without an item is a deletion. */
  const written = new Map<string, { key: Key; item?: Item }>();
  const added = new Map<string, Counters>();
  const deleted = new Set<string>();

  async function get(key: Key): Promise<Item | undefined> {
    const fromBase = written.has(keyId(key)) ? undefined : await base.get(key);
    return written.has(keyId(key)) ? written.get(keyId(key))?.item : fromBase;
  }

  async function query(request: Query): Promise<Page> {
    const { partition, prefix = "", after, limit } = request;
    const order = (a: string, b: string): number => (request.descending ? compare(b, a) : compare(a, b));
    const { items, next } = await base.query(request);
    const inPage = ({ sort, partition: own }: Key): boolean =>
      own === partition &&
      sort.startsWith(prefix) &&
      (after === undefined || order(sort, after) > 0) &&
      (next === undefined || order(sort, next) <= 0);
    const merged = [
      ...items.filter(({ key }) => !written.has(keyId(key))),
      ...[...written.values()].flatMap(({ key, item }) => (item && inPage(key) ? item : [])),
    ].sort((a, b) => order(a.key.sort, b.key.sort));
    return merged.length > limit
      ? { items: merged.slice(0, limit), next: merged[limit - 1]?.key.sort }
      : { items: merged, next };
  }

  function apply(write: Write): void {
    if (write.type === "put") {
      const item = { ...write.item, value: JSON.parse(JSON.stringify(write.item.value)) };
      written.set(keyId(item.key), { key: item.key, item });
    } else if (write.type === "delete") {
      written.set(keyId(write.key), { key: write.key });
      added.delete(keyId(write.key));
      deleted.add(keyId(write.key));
    } else if (write.type === "add") {
      added.set(keyId(write.key), addCounters(added.get(keyId(write.key)) ?? {}, write.amounts));
    }
  }

  return {
    get,
    query,
    async transact(writes): Promise<boolean> {
      checkWrites(writes);
      const conditions = writes.flatMap((write) =>
        write.type === "add" || write.expect === "any" ? [] : { key: keyOfWrite(write), expect: write.expect },
      );
      const fromBase = await Promise.all(conditions.map(({ key }) => base.get(key)));
      const satisfied = conditions.every(({ key, expect }, index) => {
        const item = written.has(keyId(key)) ? written.get(keyId(key))?.item : fromBase[index];
        return expect === "absent" ? !item : item?.revision === expect.revision;
      });
      if (satisfied) for (const write of writes) apply(write);
      return satisfied;
    },
    due: async () => ({ entries: [] }),
    counters: async (key) =>
      addCounters(deleted.has(keyId(key)) ? {} : await base.counters(key), added.get(keyId(key)) ?? {}),
  };
}

function addCounters(counters: Counters, amounts: Counters): Counters {
  const sums = new Map(Object.entries(counters));
  for (const [name, amount] of Object.entries(amounts)) sums.set(name, (sums.get(name) ?? 0) + amount);
  return Object.fromEntries(sums);
}
