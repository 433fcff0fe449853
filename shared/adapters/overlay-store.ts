import type { Counters, Item, Key, Page, Query, Store, Write } from "./store.ts";
import { checkWrites } from "./store.ts";

function idOf({ partition, sort }: Key): string {
  return `${partition}\n${sort}`;
}

function compare(a: string, b: string): number {
  return Buffer.compare(Buffer.from(a), Buffer.from(b));
}

/** Reads through to a store, and keeps every write to itself. Nothing that is written here ever falls due. */
export function overlayStore(base: Store): Store {
  /** An entry without an item is a deletion. */
  const written = new Map<string, { key: Key; item?: Item }>();
  const added = new Map<string, Counters>();
  const deleted = new Set<string>();

  async function get(key: Key): Promise<Item | undefined> {
    const below = written.has(idOf(key)) ? undefined : await base.get(key);
    return written.has(idOf(key)) ? written.get(idOf(key))?.item : below;
  }

  async function query(asked: Query): Promise<Page> {
    const { partition, prefix = "", after, limit } = asked;
    const order = (a: string, b: string): number => (asked.descending ? compare(b, a) : compare(a, b));
    const { items, next } = await base.query(asked);
    const inPage = ({ sort, partition: own }: Key): boolean =>
      own === partition &&
      sort.startsWith(prefix) &&
      (after === undefined || order(sort, after) > 0) &&
      (next === undefined || order(sort, next) <= 0);
    const merged = [
      ...items.filter(({ key }) => !written.has(idOf(key))),
      ...[...written.values()].flatMap(({ key, item }) => (item && inPage(key) ? item : [])),
    ].sort((a, b) => order(a.key.sort, b.key.sort));
    return merged.length > limit
      ? { items: merged.slice(0, limit), next: merged[limit - 1]?.key.sort }
      : { items: merged, next };
  }

  function apply(write: Write): void {
    if (write.type === "put") {
      const item = { ...write.item, value: JSON.parse(JSON.stringify(write.item.value)) };
      written.set(idOf(item.key), { key: item.key, item });
    } else if (write.type === "delete") {
      written.set(idOf(write.key), { key: write.key });
      added.delete(idOf(write.key));
      deleted.add(idOf(write.key));
    } else if (write.type === "add") {
      added.set(idOf(write.key), summed(added.get(idOf(write.key)) ?? {}, write.amounts));
    }
  }

  return {
    get,
    query,
    async transact(writes): Promise<boolean> {
      checkWrites(writes);
      const conditions = writes.flatMap((write) =>
        write.type === "add" || write.expect === "any"
          ? []
          : { key: write.type === "put" ? write.item.key : write.key, expect: write.expect },
      );
      const below = await Promise.all(conditions.map(({ key }) => base.get(key)));
      const hold = conditions.every(({ key, expect }, index) => {
        const item = written.has(idOf(key)) ? written.get(idOf(key))?.item : below[index];
        return expect === "absent" ? !item : item?.revision === expect.revision;
      });
      if (hold) for (const write of writes) apply(write);
      return hold;
    },
    due: async () => ({ entries: [] }),
    counters: async (key) => summed(deleted.has(idOf(key)) ? {} : await base.counters(key), added.get(idOf(key)) ?? {}),
  };
}

function summed(counters: Counters, amounts: Counters): Counters {
  const sums = new Map(Object.entries(counters));
  for (const [name, amount] of Object.entries(amounts)) sums.set(name, (sums.get(name) ?? 0) + amount);
  return Object.fromEntries(sums);
}
