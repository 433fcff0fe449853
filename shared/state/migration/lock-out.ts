import * as z from "zod";
import { type Item, MAX_ITEM_BYTES, MAX_TRANSACTION_BYTES, type Write } from "../../adapters/store.ts";
import { chunksOf } from "../../data/collections.ts";
import { RECORD_FORMAT } from "../table.ts";
import type { Migration, Step } from "./step.ts";

/** What users applied. Every handler reads one of these first, so they show the format of the whole table. */
export const RESOURCE_PARTITIONS = ["upgrades", "clusters", "plans", "secrets"];

const PAGE = 500;
const PER_TRANSACTION = MAX_TRANSACTION_BYTES / MAX_ITEM_BYTES;

const valueSchema = z.looseObject({ format: z.number() });

export function isOld({ value }: Item): boolean {
  return (valueSchema.safeParse(value).data?.format ?? RECORD_FORMAT) < RECORD_FORMAT;
}

function stamped(item: Item, revision: string): Write {
  return {
    type: "put",
    item: { ...item, revision, value: { ...valueSchema.parse(item.value), format: RECORD_FORMAT } },
    expect: { revision: item.revision },
  };
}

async function stampPartition({ store, newId }: Migration, partition: string): Promise<void> {
  let after: string | undefined;
  for (;;) {
    const { items, next } = await store.query({ partition, after, limit: PAGE });
    let written = true;
    for (const some of chunksOf(items.filter(isOld), PER_TRANSACTION))
      written = (await store.transact(some.map((item) => stamped(item, newId())))) && written;
    // A page is read again if an older function has written to it meanwhile.
    if (!written) continue;
    if (next === undefined) return;
    after = next;
  }
}

/** Runs first: functions of the older version may still run during a deployment, and they refuse format 2 records. */
export const lockOutOlderVersions: Step = {
  name: "lock-out",
  async run(migration) {
    for (const partition of RESOURCE_PARTITIONS) await stampPartition(migration, partition);
  },
};
