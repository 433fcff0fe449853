import { UserError } from "../../shared/errors.ts";
import { isShortName } from "../../shared/model/names.ts";
import type { CalendarRecord } from "../../shared/model/records/calendar-record.ts";
import { type ClusterRecord, isLive } from "../../shared/model/records/cluster-record.ts";
import type { PlanRecord } from "../../shared/model/records/plan-record.ts";
import type { UpgradeRecord } from "../../shared/model/records/upgrade-record.ts";
import { keys, type Range, ranges } from "../../shared/state/keys.ts";
import { CALENDAR, CLUSTER, PLAN, UPGRADE } from "../../shared/state/record-types.ts";
import { liveUpgrades } from "../../shared/state/rollouts.ts";
import type { RecordPage, RecordType, Table } from "../../shared/state/table.ts";
import { nearest } from "../../shared/text/suggest.ts";
import { quoted } from "../../shared/text/wording.ts";

export function notFound(kind: string, name: string, known: string[], remedy?: string): UserError {
  const likely = nearest(name, known);
  const hint =
    likely === undefined ? (remedy ?? `To list them: fleetroll get ${kind.toLowerCase()}s`) : `Did you mean ${likely}?`;
  return new UserError(`There is no ${kind} named ${quoted(name)}. ${hint}`, "not-found");
}

export async function upgradeNamed(table: Table, name: string, deleted?: "or-deleted"): Promise<UpgradeRecord> {
  const upgrade = isShortName(name) ? await table.get(UPGRADE, keys.upgrade(name)) : undefined;
  if (upgrade && (upgrade.deletedAt === undefined || deleted)) return upgrade;
  const known = (await liveUpgrades(table)).map(({ resource }) => resource.metadata.name);
  throw notFound("Upgrade", name, known);
}

/** The fleet's cluster of that name, or else the one that `run` knows by it. */
export async function clusterNamed(table: Table, name: string, deleted?: "or-deleted"): Promise<ClusterRecord> {
  const fleets = isShortName(name) ? await table.get(CLUSTER, keys.cluster(name)) : undefined;
  const runs = isShortName(name) && !isLive(fleets) ? await table.get(CLUSTER, keys.cluster(name, true)) : undefined;
  const cluster = isLive(runs) ? runs : (fleets ?? runs);
  if (cluster && (cluster.deletedAt === undefined || deleted)) return cluster;
  const similar = [ranges.clusters, ranges.runClusters].map((range) =>
    similarNames(table, CLUSTER, range, name, isLive),
  );
  throw notFound("Cluster", name, (await Promise.all(similar)).flat());
}

/** One record for each name, as `clusterNamed` would choose it. */
export async function pageOfKnownClusters(
  table: Table,
  after: string | undefined,
  limit: number,
): Promise<RecordPage<ClusterRecord>> {
  const pages = await Promise.all(
    [ranges.clusters, ranges.runClusters].map((range) => table.page(CLUSTER, { ...range, after, limit })),
  );
  const byName = new Map<string, ClusterRecord>();
  for (const cluster of pages.flatMap(({ records }) => records)) {
    const earlier = byName.get(cluster.name);
    if (!earlier || (!isLive(earlier) && isLive(cluster))) byName.set(cluster.name, cluster);
  }
  const records = [...byName.values()].sort((a, b) => (a.name < b.name ? -1 : 1)).slice(0, limit);
  const more = byName.size > limit || pages.some(({ next }) => next !== undefined);
  return { records, next: more ? records.at(-1)?.name : undefined };
}

/** For a list that spans partitions: the Upgrade or cluster, and the position within it. */
export function parsePageToken(token: string | undefined): { owner: string; after?: string } {
  const [owner = "", ...rest] = (token ?? "").split("/");
  if (token && !isShortName(owner)) throw new UserError(`${quoted(token)} is not the next of any page of this list.`);
  return { owner, after: rest.length > 0 ? rest.join("/") : undefined };
}

export async function planNamed(table: Table, name: string): Promise<PlanRecord> {
  const plan = isShortName(name) ? await table.get(PLAN, keys.plan(name)) : undefined;
  if (plan) return plan;
  throw notFound("Plan", name, await similarNames(table, PLAN, ranges.plans, name));
}

export async function calendarNamed(table: Table, name: string): Promise<CalendarRecord> {
  const calendar = isShortName(name) ? await table.get(CALENDAR, keys.calendar(name)) : undefined;
  if (calendar) return calendar;
  throw notFound("Calendar", name, await similarNames(table, CALENDAR, ranges.calendars, name));
}

/** A list no longer than this is read whole. */
export const SHORT_LIST = 200;
const NAMES_PER_SEEK = 4;
const MAX_SEEKS = 150;
const LONGEST_NAME = 63;
const LETTERS = [..."-.0123456789abcdefghijklmnopqrstuvwxyz"];

/** Every valid name that is at most one edit away, in the table's order. */
function oneEditAway(word: string): string[] {
  if (word.length > LONGEST_NAME + 1) return [];
  const all = Array.from({ length: word.length + 1 }, (_, at) => {
    const [before, rest] = [word.slice(0, at), word.slice(at)];
    const swapped = before + rest.charAt(1) + rest.charAt(0) + rest.slice(2);
    const lettered = LETTERS.flatMap((letter) => [before + letter + rest, before + letter + rest.slice(1)]);
    return [before + rest.slice(1), swapped, ...lettered];
  });
  return [...new Set(all.flat())].filter(isShortName).sort();
}

/** A key after every name that sorts before this one. */
function justBefore(name: string): string {
  return `${name.slice(0, -1)}${String.fromCharCode(name.charCodeAt(name.length - 1) - 1)}~`;
}

/**
 * The names that `typed` may be a typo for, in a range whose sort key is the name. A long list is searched only for
 * names one edit away: each read seeks to the next such spelling, and rules out all that sort before what it finds.
 */
export async function similarNames<T extends object>(
  table: Table,
  kind: RecordType<T>,
  range: Range,
  typed: string,
  counts: (record: T) => boolean = () => true,
): Promise<string[]> {
  const namesIn = (records: T[]): string[] => records.filter(counts).map((record) => kind.key(record).sort);
  let page = await table.page(kind, { ...range, limit: SHORT_LIST });
  if (page.next === undefined) return namesIn(page.records);
  const word = typed.toLowerCase();
  const same = isShortName(word) ? await table.get(kind, { partition: range.partition, sort: word }) : undefined;
  if (same && counts(same)) return [word];
  const corrections = oneEditAway(word);
  for (let seeks = 0; ; seeks++) {
    const found = namesIn(page.records).filter((name) => corrections.includes(name));
    const { next } = page;
    const ahead = next === undefined ? undefined : corrections.find((name) => name > next);
    if (found.length > 0 || ahead === undefined || seeks === MAX_SEEKS) return found;
    page = await table.page(kind, { ...range, after: justBefore(ahead), limit: NAMES_PER_SEEK });
  }
}
