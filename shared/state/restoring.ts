import * as z from "zod";
import type { Key } from "../adapters/store.ts";
import { UserError } from "../errors.ts";
import { formatTime } from "../time/format-time.ts";
import type { RecordType, Table } from "./table.ts";

const restoringSchema = z.object({
  /** Which backup, and when it was made. */
  backup: z.string(),
  madeAt: z.number(),
  /** The records that handlers act on are written. They may have changed since, so they are not written again. */
  copied: z.boolean(),
});
export type Restoring = z.infer<typeof restoringSchema>;

export const RESTORING_KEY: Key = { partition: "settings", sort: "restore" };

/** It exists from a restore's first write to its last. */
export const RESTORING: RecordType<Restoring> = { schema: restoringSchema, key: () => RESTORING_KEY };

export function restoreUnfinished({ madeAt }: Restoring): UserError {
  return new UserError(
    `The restore of the backup of ${formatTime(madeAt)} into this pipeline has not finished. If it was interrupted, run fleetroll restore again with that file.`,
    "conflict",
  );
}

export async function refuseWhileRestoring(table: Table): Promise<void> {
  const restoring = await table.get(RESTORING, RESTORING_KEY);
  if (restoring) throw restoreUnfinished(restoring);
}
