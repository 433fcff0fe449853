import { LRUCache } from "lru-cache";
import { keyId } from "../adapters/store.ts";
import type { Calendar } from "../model/calendar.ts";
import type { UpgradeRecord } from "../model/records/upgrade-record.ts";
import { ranges } from "./keys.ts";
import { CALENDAR, UPGRADE } from "./record-types.ts";
import type { Table } from "./table.ts";

const MAX_CACHED_UPGRADES = 100;
const caches = new WeakMap<Table, LRUCache<string, { revision: string; calendars: Calendar[] }>>();

export async function storedCalendars(table: Table): Promise<Calendar[]> {
  return (await table.all(CALENDAR, ranges.calendars)).map(({ resource }) => resource);
}

/** Every stored Calendar. They are read once for each revision of the Upgrade, since a change to one rewrites it. */
export async function calendarsAsOf(table: Table, upgrade: UpgradeRecord): Promise<Calendar[]> {
  const cache = caches.get(table) ?? new LRUCache({ max: MAX_CACHED_UPGRADES });
  caches.set(table, cache);
  const [id, revision] = [keyId(UPGRADE.key(upgrade)), table.revisionOf(upgrade)];
  const cached = cache.get(id);
  if (cached?.revision === revision) return cached.calendars;
  const calendars = await storedCalendars(table);
  cache.set(id, { revision, calendars });
  return calendars;
}
