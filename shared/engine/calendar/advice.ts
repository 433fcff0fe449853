import { groupBy } from "../../data/collections.ts";
import { digestOf } from "../../data/digest.ts";
import type { Calendar } from "../../model/calendar.ts";
import type { PlanWindow } from "../../model/plan.ts";
import { type ClusterRecord, labelsOf } from "../../model/records/cluster-record.ts";
import type { Upgrade } from "../../model/upgrade.ts";
import { nearest } from "../../text/suggest.ts";
import { listOf, quoted } from "../../text/wording.ts";
import { formatTime } from "../../time/format-time.ts";
import { calendarAt, calendarsSelecting } from "./calendar.ts";

type Clusters = Pick<ClusterRecord, "name" | "labels" | "spec">[];

/** Each "did you mean" compares against every known name. */
const MAX_GUESSES = 10;

function overrideWarnings(
  { metadata, spec }: Upgrade,
  clusters: Clusters,
  calendars: Calendar[],
  now: number,
): string[] {
  const { override } = spec;
  if (!override) return [];
  const subject = `The override of Upgrade ${metadata.name}`;
  if (Date.parse(override.until) <= now)
    return [`${subject} expired at ${formatTime(override.until)}, so it lifts nothing.`];
  const freezes = [spec, ...[...clusters, ...calendars].map((owner) => owner.spec)].flatMap(
    (owner) => owner.freezes ?? [],
  );
  const known = new Set(freezes.flatMap(({ name }) => name ?? []));
  return (override.freezes ?? [])
    .filter((name) => !known.has(name))
    .map((name, index) => {
      const likely = index < MAX_GUESSES ? nearest(name, known) : undefined;
      return `${subject} names the freeze ${quoted(name)}, which neither it, its clusters nor a Calendar has.${likely ? ` Did you mean ${likely}?` : ""}`;
    });
}

function windowWarnings(
  { metadata, spec }: Upgrade,
  planWindow: PlanWindow | undefined,
  clusters: Clusters,
  calendars: Calendar[],
  now: number,
): string[] {
  // Proving that windows never overlap means searching a whole year, so do it once for each distinct calendar.
  const withWindows = calendars.filter((calendar) => calendar.spec.windows);
  const bound = clusters.map((cluster) => ({
    ...cluster,
    others: calendarsSelecting(withWindows, [labelsOf(cluster)], cluster.spec.timeZone),
  }));
  const byCalendar = groupBy(bound, ({ spec, others }) =>
    digestOf([spec.timeZone, spec.windows, others.map(({ owner }) => owner)]),
  );
  return [...byCalendar.values()].flatMap((group) => {
    const { timeZone, windows } = group[0]?.spec ?? {};
    const own = { cluster: { timeZone, windows }, upgrade: { windows: spec.windows }, planWindow };
    const state = calendarAt({ ...own, others: group[0]?.others }, now);
    if (state.open || state.reason !== "WindowNeverOpens") return [];
    return `Upgrade ${metadata.name}, in ${listOf(group.map(({ name }) => name))}: ${state.message}`;
  });
}

/** Warns of windows and overrides that cannot work as written, for the clusters that the Upgrade selects. */
export function calendarAdvice(
  upgrade: Upgrade,
  planWindows: (PlanWindow | undefined)[],
  clusters: Clusters,
  calendars: Calendar[],
  now: number,
): string[] {
  return [
    ...planWindows.flatMap((planWindow) => windowWarnings(upgrade, planWindow, clusters, calendars, now)),
    ...overrideWarnings(upgrade, clusters, calendars, now),
  ];
}
