import { digestOf } from "../../data/digest.ts";
import { mayBeDays } from "../../model/calendar.ts";
import { type FieldPath, formatPath } from "../../model/issues.ts";
import type { PlanWindow } from "../../model/plan.ts";
import type { ClusterRecord } from "../../model/records/cluster-record.ts";
import type { Resource } from "../../model/resource.ts";
import type { Upgrade } from "../../model/upgrade.ts";
import { nearest } from "../../text/suggest.ts";
import { listOf, quoted } from "../../text/wording.ts";
import { calendarAt } from "./calendar.ts";

type Clusters = Pick<ClusterRecord, "name" | "spec">[];

/** Each "did you mean" compares against every known name. */
const MAX_GUESSES = 10;

function overrideWarnings({ metadata, spec }: Upgrade, clusters: Clusters, now: number): string[] {
  const { override } = spec;
  if (!override) return [];
  const subject = `The override of Upgrade ${metadata.name}`;
  if (Date.parse(override.until) <= now) return [`${subject} expired at ${override.until}, so it lifts nothing.`];
  const freezes = [spec, ...clusters.map((cluster) => cluster.spec)].flatMap((owner) => owner.freezes ?? []);
  const known = new Set(freezes.flatMap(({ name }) => name ?? []));
  return (override.freezes ?? [])
    .filter((name) => !known.has(name))
    .map((name, index) => {
      const likely = index < MAX_GUESSES ? nearest(name, known) : undefined;
      return `${subject} names the freeze ${quoted(name)}, which neither it nor its clusters have.${likely ? ` Did you mean ${likely}?` : ""}`;
    });
}

function windowWarnings(
  { metadata, spec }: Upgrade,
  planWindow: PlanWindow | undefined,
  clusters: Clusters,
  now: number,
): string[] {
  // Proving that windows never overlap means searching a whole year, so do it once for each distinct calendar.
  const byCalendar = new Map<string, Clusters>();
  for (const cluster of clusters) {
    const key = digestOf([cluster.spec.timeZone, cluster.spec.windows]);
    const group = byCalendar.get(key) ?? [];
    group.push(cluster);
    byCalendar.set(key, group);
  }
  return [...byCalendar.values()].flatMap((group) => {
    const { timeZone, windows } = group[0]?.spec ?? {};
    const state = calendarAt({ cluster: { timeZone, windows }, upgrade: { windows: spec.windows }, planWindow }, now);
    if (state.open || state.reason !== "WindowNeverOpens") return [];
    return `Upgrade ${metadata.name}, in ${listOf(group.map(({ name }) => name))}: ${state.message}`;
  });
}

/** Warns of fields that may have been plain dates before kustomize rewrote them, and says how each is read. */
export function rewrittenDates(resource: Resource): { path: FieldPath; message: string }[] {
  if (resource.kind !== "Upgrade" && resource.kind !== "Cluster") return [];
  const subject = `${resource.kind} ${resource.metadata.name}`;
  const cause = "at midnight UTC, which is what kustomize makes of a date without quotes";
  const freezes = (resource.spec?.freezes ?? []).flatMap((freeze, index) => {
    if (!mayBeDays(freeze)) return [];
    const [from, to] = [freeze.from, freeze.to].map((edge) => edge.slice(0, 10));
    const called = freeze.name === undefined ? `from ${from}` : quoted(freeze.name);
    const zone = freeze.timeZone ?? `${resource.kind === "Cluster" ? "the" : "each"} cluster's zone`;
    return {
      path: ["spec", "freezes", index],
      message: `The freeze ${called} of ${subject} begins and ends ${cause}. It holds between those instants, and also on the whole days in ${zone}. For the days alone, write from: "${from}" and to: "${to}", with the quotes. For instants alone, end it at 23:59:59Z.`,
    };
  });
  if (resource.kind === "Cluster") return freezes;
  const { schedule, override } = resource.spec;
  const instants = [
    { path: ["spec", "schedule", "at"], text: schedule?.at },
    { path: ["spec", "override", "until"], text: override?.until },
  ].flatMap(({ path, text }) => {
    if (!text?.endsWith("T00:00:00Z")) return [];
    const remedy = `If a day was meant, write its time and offset. If midnight UTC was, write "${text.slice(0, 16)}Z".`;
    return {
      path,
      message: `The ${formatPath(path)} of ${subject} is ${cause}. It is read as that instant. ${remedy}`,
    };
  });
  return [...freezes, ...instants];
}

/** Warns of windows and overrides that cannot work as written, for the clusters that the Upgrade selects. */
export function calendarAdvice(
  upgrade: Upgrade,
  planWindows: (PlanWindow | undefined)[],
  clusters: Clusters,
  now: number,
): string[] {
  return [
    ...planWindows.flatMap((planWindow) => windowWarnings(upgrade, planWindow, clusters, now)),
    ...overrideWarnings(upgrade, clusters, now),
  ];
}
