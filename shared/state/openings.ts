import pMap from "p-map";
import { type ClusterCalendar, calendarAt } from "../engine/calendar/calendar.ts";
import { type CalendarContext, calendarFor } from "../engine/cluster/calendar-gate.ts";
import type { ClusterContext } from "../engine/context.ts";
import type { RolloutContext } from "../engine/rollout/assess.ts";
import type { Reason } from "../model/reasons.ts";
import type { Opening } from "../model/records/analysis.ts";
import { holdAt } from "../model/records/cluster-record.ts";
import { revisionsOf } from "../model/records/rollout.ts";
import { calendarsAsOf } from "./calendars.ts";
import { loadRevisions } from "./cluster-context.ts";
import { BOUNDED, clustersIn } from "./cluster-rollouts.ts";
import { clusterFor, protectionsOf } from "./clusters.ts";
import { ranges } from "./keys.ts";
import { type StateIndexEntry, TASK } from "./record-types.ts";
import type { Table } from "./table.ts";
import type { State } from "./transaction.ts";

/** The calendar tells when a wait for such a reason ends. */
export function endsByCalendar(reason: Reason | undefined): boolean {
  return reason === "Frozen" || reason === "OutsideWindow" || reason === "Held";
}

type Shared = RolloutContext & Pick<ClusterContext, "calendars" | "revisions">;

/** Otherwise every node of a cluster has the same calendar, and no task need be read. */
function differsByNode({ revisions }: Shared, { cluster, upgrade, others = [] }: ClusterCalendar): boolean {
  const freezes = [cluster, upgrade, ...others.map(({ spec }) => spec)].flatMap((spec) => spec.freezes ?? []);
  return freezes.some(({ scope }) => scope === "minor") || [...revisions.values()].some(({ plan }) => plan.spec.window);
}

async function nextStart(table: Table, context: Shared & CalendarContext): Promise<number | undefined> {
  const { rollout, cluster, revisions, now } = context;
  let calendar = calendarFor(context);
  if (differsByNode(context, calendar)) {
    const [task] = (await table.page(TASK, { ...ranges.tasks(rollout.upgrade, cluster.name, "todo"), limit: 1 }))
      .records;
    const digest = task?.revision ?? revisionsOf(rollout)[0] ?? "";
    await loadRevisions(table, [digest], revisions);
    calendar = calendarFor(context, revisions.get(digest)?.plan, task);
  }
  const state = calendarAt(calendar, now);
  return state.open ? undefined : state.opensAt;
}

async function openingOf(table: Table, shared: Shared, entry: StateIndexEntry): Promise<Opening[]> {
  const { stage, standing, reason } = entry;
  const cluster = await clusterFor(table, shared.upgrade, entry.cluster);
  if (!cluster || !reason) return [];
  const protections = await protectionsOf(table, shared.upgrade, cluster);
  const at =
    reason === "Held"
      ? holdAt(protections?.cluster ?? cluster, shared.now)?.until
      : await nextStart(table, { ...shared, cluster, protections });
  return at === undefined ? [] : [{ stage, standing, reason, at }];
}

/** Reads every cluster that waits for a window, a freeze or a hold. */
export async function findOpenings({ table }: State, context: RolloutContext): Promise<Opening[]> {
  const entries = await clustersIn(table, context.rollout, ["blocked", "held"]);
  const waiting = entries.filter(({ reason }) => endsByCalendar(reason));
  const shared: Shared = { ...context, calendars: await calendarsAsOf(table, context.upgrade), revisions: new Map() };
  await loadRevisions(table, revisionsOf(context.rollout), shared.revisions);
  const openings = await pMap(waiting, (entry) => openingOf(table, shared, entry), BOUNDED);
  const latestFirst = openings.flat().sort((a, b) => b.at - a.at);
  return [...new Map(latestFirst.map((opening) => [`${opening.standing} ${opening.stage}`, opening])).values()];
}
