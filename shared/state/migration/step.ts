import type { VaultContext } from "../../handler-context.ts";

/**
 * Write with a `Transaction`, whose messages are dropped. To read a record of the old shape, give `table` a
 * `RecordType` with the old schema and key, or use `store`. After `reset-key` the vault cannot open what is stored:
 * see `unlessLost`.
 */
export type Migration = VaultContext;

/**
 * One change from format 1 to format 2. Nothing else uses the table meanwhile. A step:
 *
 * - may be interrupted after any write and run again, so it must test a record's shape, never its `format`;
 * - must produce the same keys each time, since a repeated restore migrates its backup again;
 * - finds no state index, cluster locks, slots or agents' records in a backup;
 * - has the permissions of `api-admin` on AWS.
 */
export interface Step {
  /** Stored to mark the step as done, so it must not change. */
  name: string;
  run(migration: Migration): Promise<void>;
}
