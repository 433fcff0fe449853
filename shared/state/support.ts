import { BUILT_IN_SUPPORT } from "../distributions/support-dates.ts";
import type { SupportTable } from "../model/support.ts";
import { keys } from "./keys.ts";
import { SUPPORT } from "./record-types.ts";
import type { Table } from "./table.ts";

/** The user's table, or else the one that came with this version. */
export async function loadSupportTable(table: Table): Promise<SupportTable> {
  return (await table.get(SUPPORT, keys.support()))?.table ?? BUILT_IN_SUPPORT;
}
