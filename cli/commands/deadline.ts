import { UserError } from "../../shared/errors.ts";
import { quoted } from "../../shared/text/wording.ts";
import { parseDuration } from "../../shared/time/duration.ts";

/** When `--timeout` runs out. */
export function deadlineOf(timeout: string | undefined): number | undefined {
  if (timeout === undefined) return undefined;
  const ms = parseDuration(timeout);
  if (ms === undefined || ms < 0)
    throw new UserError(`--timeout ${quoted(timeout)} is not a duration; write one like 90s, 10m or 1h30m.`);
  return Date.now() + ms;
}
