import type { Vault } from "../../adapters/vault.ts";
import type { State } from "../transaction.ts";

/**
 * Write with a `Batch`, whose messages go nowhere. To read a record of the old shape, give `table` a `Kind` with the old
 * schema and key, or use `store`.
 */
export interface Migration extends State {
  /** After `reset-key` it cannot open what is stored: see `unlessLost`. */
  vault: Vault;
}

/**
 * One change from format 1 to format 2. Nothing else uses the table meanwhile. A step:
 *
 * - may be cut off after any write and run again, so it goes by a record's shape, and never by its `format`;
 * - makes the same keys each time, since a restore that is repeated migrates its backup anew;
 * - finds no rosters, claims, slots or agents' records in a backup;
 * - has the rights of `api-admin` on AWS.
 */
export interface Step {
  /** Stored, to say that it is done. */
  name: string;
  run(migration: Migration): Promise<void>;
}
