import { UserError } from "../shared/errors.ts";
import { MAX_NAMESPACES } from "../shared/model/api/operations.ts";
import { dayOrInstantSchema } from "../shared/model/calendar.ts";
import { DEFAULT_NAMESPACE } from "../shared/model/metadata.ts";
import { dnsLabelSchema } from "../shared/model/names.ts";
import { quoted } from "../shared/text/wording.ts";
import { isoTime } from "../shared/time/clock.ts";
import { parseDuration } from "../shared/time/duration.ts";

export function parseDurationFlag(flag: string, text: string): number {
  const ms = parseDuration(text);
  if (ms === undefined)
    throw new UserError(`${flag} ${quoted(text)} is not a duration; write one like 90s, 10m or 1h30m.`);
  return ms;
}

/** Returns the deadline, in epoch milliseconds. */
export function parseTimeout(timeout: string | undefined): number | undefined {
  return timeout === undefined ? undefined : Date.now() + parseDurationFlag("--timeout", timeout);
}

/** A day or an instant as the API takes it. A duration counts back from now. */
export function parsePastTime(flag: string, text: string | undefined): string | undefined {
  if (text === undefined) return undefined;
  const ago = parseDuration(text);
  const time = ago === undefined ? dayOrInstantSchema.safeParse(text).data : isoTime(Date.now() - ago);
  if (time !== undefined) return time;
  throw new UserError(
    `${flag} ${quoted(text)} is not a time; write a duration such as 24h or 7d, a day as YYYY-MM-DD, or an instant as YYYY-MM-DDThh:mm:ssZ.`,
  );
}

/** Reads `CLUSTER` or `CLUSTER/NODE`. */
export function parseTarget(text: string): { cluster: string; node?: string } {
  const [cluster, node, ...more] = text.split("/");
  if (!cluster || node === "" || more.length > 0)
    throw new UserError(`${quoted(text)} names no cluster or node; write CLUSTER or CLUSTER/NODE.`);
  return { cluster, node };
}

export function parseNamespaces(given: string[]): string[] {
  const [fault] = given.flatMap((name) => dnsLabelSchema.safeParse(name).error?.issues ?? []);
  if (fault) throw new UserError(`--namespace ${fault.message}`);
  if (given.length > MAX_NAMESPACES) throw new UserError(`--namespace can be given at most ${MAX_NAMESPACES} times.`);
  return given.length > 0 ? given : [DEFAULT_NAMESPACE];
}
