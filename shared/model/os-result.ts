import * as z from "zod";
import { count } from "../text/wording.ts";

// The dashboard bundles this file, so it is kept apart from os.ts, which reaches the node scripts.

/** What became of a node's packages. */
export const osResultSchema = z.object({
  /** How many packages changed. Absent if the Job's log could not be read. */
  changed: z.number().optional(),
  rebooted: z.boolean(),
  rebootDue: z.boolean(),
  /** The one that it has rebooted into. */
  kernel: z.string().optional(),
});
export type OsResult = z.infer<typeof osResultSchema>;

/** As `3 packages changed, rebooted`. */
export function formatOsResult({ changed, rebooted, rebootDue }: OsResult): string {
  const packages = changed === undefined ? [] : [changed === 0 ? "unchanged" : `${count(changed, "package")} changed`];
  return [...packages, rebooted ? "rebooted" : rebootDue ? "needs a reboot" : "no reboot needed"].join(", ");
}
