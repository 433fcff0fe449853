import { count } from "./wording.ts";

/** As `3 packages changed, rebooted`. */
export function formatOsResult(result: { changed?: number; rebooted: boolean; rebootDue: boolean }): string {
  const { changed, rebooted, rebootDue } = result;
  const packages = changed === undefined ? [] : [changed === 0 ? "unchanged" : `${count(changed, "package")} changed`];
  return [...packages, rebooted ? "rebooted" : rebootDue ? "needs a reboot" : "no reboot needed"].join(", ");
}
