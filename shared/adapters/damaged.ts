import { UserError } from "../errors.ts";
import type { Key } from "./store.ts";

/** It never quotes the record, which may hold anything by now. */
export function damagedRecord({ partition, sort }: Key, field?: string): UserError {
  return new UserError(
    `The record ${partition}/${sort} is damaged${field ? `, at ${field}` : ""}. Restore a backup into an empty pipeline.`,
    "unavailable",
  );
}
