import pMap from "p-map";
import { calendarAt } from "../engine/calendar/calendar.ts";
import { calendarFor } from "../engine/cluster/calendar-gate.ts";
import type { RolloutContext } from "../engine/rollout/assess.ts";
import type { Reason } from "../model/reasons.ts";
import type { Opening } from "../model/records/analysis.ts";
import { holdAt } from "../model/records/cluster-record.ts";
import type { Revision } from "../model/records/plan-record.ts";
import { loadClusterContext, loadRevisions } from "./cluster-context.ts";
import { BOUNDED, clustersIn } from "./cluster-rollouts.ts";
import { ranges } from "./keys.ts";
import { type StateIndexEntry, TASK } from "./record-types.ts";
import type { State } from "./transaction.ts";

/** The calendar tells when a wait for such a reason ends. */
export function endsByCalendar(reason: Reason | undefined): boolean {
  return reason === "Frozen" || reason === "OutsideWindow" || reason === "Held";
}

/** By the calendar of its next node, since that node's Plan may have a window, and its step may keep the minor. */
async function openingOf(state: State, entry: StateIndexEntry, revisions: Map<string, Revision>): Promise<Opening[]> {
  const { table } = state;
  const { upgrade, cluster, stage, standing, reason } = entry;
  const context = await loadClusterContext(state, entry, revisions);
  if (!context || !reason) return [];
  if (reason === "Held") {
    const hold = holdAt(context.protections?.cluster ?? context.cluster, context.now);
    return hold ? [{ stage, standing, reason, at: hold.until }] : [];
  }
  const [task] = (await table.page(TASK, { ...ranges.tasks(upgrade, cluster, "todo"), limit: 1 })).records;
  const digest = task?.revision ?? context.rollout.plans.find(({ distribution }) => !distribution)?.revision ?? "";
  await loadRevisions(table, [digest], revisions);
  const calendar = calendarAt(calendarFor(context, revisions.get(digest)?.plan, task), context.now);
  return !calendar.open && calendar.opensAt ? [{ stage, standing, reason, at: calendar.opensAt }] : [];
}

/** Reads every cluster that waits for a window, a freeze or a hold. */
export async function findOpenings(state: State, { rollout }: RolloutContext): Promise<Opening[]> {
  const entries = await clustersIn(state.table, rollout, ["blocked", "held"]);
  const waiting = entries.filter(({ reason }) => endsByCalendar(reason));
  const revisions = new Map<string, Revision>();
  const openings = await pMap(waiting, (entry) => openingOf(state, entry, revisions), BOUNDED);
  const latestFirst = openings.flat().sort((a, b) => b.at - a.at);
  return [...new Map(latestFirst.map((opening) => [`${opening.standing} ${opening.stage}`, opening])).values()];
}
