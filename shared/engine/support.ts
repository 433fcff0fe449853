// When support for a version ends. What the table does not list is unknown, and never counts as supported.

import { distributionSchema } from "../model/distributions.ts";
import type { SupportTable } from "../model/support.ts";
import { minorName, parseVersion } from "../model/version.ts";
import { DAY } from "../time/clock.ts";
import { UNKNOWN_DISTRIBUTION } from "./distribution.ts";

/** Kubernetes has a new minor about every 120 days. */
const STALE_AFTER_MS = 180 * DAY;

/** The last day of support, as `2025-11-11`. A platform such as EKS has its own dates, so upstream's do not apply. */
export function endOfLife(
  { kubernetes, distributions = {} }: SupportTable,
  distribution: string,
  version: string,
): string | undefined {
  const parsed = parseVersion(version);
  if (!parsed) return undefined;
  const minor = minorName(parsed).replace(/^v/, "");
  const followsUpstream = distribution === UNKNOWN_DISTRIBUTION || distributionSchema.safeParse(distribution).success;
  return distributions[distribution]?.[minor] ?? (followsUpstream ? kubernetes[minor] : undefined);
}

/** The longest entry that the image starts with wins. It must end where a word or a number does: `Linux 2` is not 2023. */
export function osEndOfLife({ operatingSystems = {} }: SupportTable, osImage: string): string | undefined {
  const [longest] = Object.keys(operatingSystems)
    .filter((start) => osImage.startsWith(start) && !/[a-z\d]/i.test(osImage.charAt(start.length)))
    .sort((a, b) => b.length - a.length);
  return longest && operatingSystems[longest];
}

/** Through the whole of its last day, in UTC. */
export function isSupported(lastDay: string | undefined, now: number): boolean | undefined {
  return lastDay === undefined ? undefined : now < Date.parse(lastDay) + DAY;
}

export function isStale({ updated }: SupportTable, now: number): boolean {
  return now - Date.parse(updated) > STALE_AFTER_MS;
}
