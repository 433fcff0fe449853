import { parseDuration } from "../../shared/model/duration.ts";
import { UserError } from "../../shared/model/errors.ts";
import { quoted } from "../../shared/model/names.ts";

/** When `--timeout` runs out. */
export function deadlineOf(timeout: string | undefined): number | undefined {
  if (timeout === undefined) return undefined;
  const ms = parseDuration(timeout);
  if (ms === undefined || ms < 0)
    throw new UserError(`--timeout ${quoted(timeout)} is not a duration; write one like 90s, 10m or 1h30m.`);
  return Date.now() + ms;
}
