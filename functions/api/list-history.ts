import { pinCommands } from "../../shared/engine/conditions/commands.ts";
import { stageOf } from "../../shared/engine/rollout/assignment.ts";
import { UserError } from "../../shared/errors.ts";
import type { EventItem, RolloutItem } from "../../shared/model/api/items.ts";
import type { Input, Output } from "../../shared/model/api/operations.ts";
import { isDate } from "../../shared/model/calendar.ts";
import type { Event } from "../../shared/model/records/event.ts";
import { type Rollout, rolloutName } from "../../shared/model/records/rollout.ts";
import type { UpgradeRecord } from "../../shared/model/records/upgrade-record.ts";
import { readStateCounts } from "../../shared/state/cluster-rollouts.ts";
import { keys, ranges } from "../../shared/state/keys.ts";
import { EVENT, ROLLOUT, UPGRADE } from "../../shared/state/record-types.ts";
import type { State } from "../../shared/state/transaction.ts";
import { DAY, isoTime } from "../../shared/time/clock.ts";
import { DEFAULT_PAGE, type ListInput, labelFilter } from "./list-resources.ts";
import { clusterNamed, notFound, parsePageToken } from "./lookup.ts";
import { recordedState } from "./past-status.ts";
import { statusOf } from "./status.ts";
import { phaseCounts, rollbackIn, targetsIn } from "./views.ts";

export async function rolloutItem(state: State, upgrade: UpgradeRecord, rollout: Rollout): Promise<RolloutItem> {
  const name = rolloutName(rollout);
  const live = rollout.number === upgrade.newest ? await statusOf(state, upgrade) : undefined;
  const current = live?.rollout === name ? live : undefined;
  const { phase, reason, message, since, nextCheckAt } = current ?? recordedState(upgrade, rollout);
  return {
    ...{ name, upgrade: rollout.upgrade, phase, reason, message, since, nextCheckAt, waiting: current?.waiting },
    createdAt: isoTime(rollout.createdAt),
    targets: targetsIn(rollout),
    rollback: rollbackIn(rollout),
    counts: phaseCounts(rollout, [...(await readStateCounts(state.table, rollout)).values()]),
  };
}

/** `name` is a rollout's, or an Upgrade's. A selector is matched against the Upgrade's labels. */
export async function listRollouts(state: State, input: ListInput): Promise<Output<"listRollouts">> {
  const { table } = state;
  const wanted = labelFilter(input);
  const { name, limit = DEFAULT_PAGE } = input;
  const cluster = input.cluster === undefined ? undefined : await clusterNamed(table, input.cluster);
  const { owner, after } = parsePageToken(input.after);
  const items: RolloutItem[] = [];
  const upgrades = await table.all(UPGRADE, ranges.upgrades);
  for (const upgrade of upgrades) {
    const { name: own, labels } = upgrade.resource.metadata;
    if (own < owner || !wanted(labels) || (name !== undefined && name !== own && !name.startsWith(`${own}-`))) continue;
    if (items.length >= limit) return { items, next: own };
    const page = { ...ranges.rollouts(own), after: own === owner ? after : undefined };
    const exact = name !== undefined && name !== own;
    const { records, next } = await table.page(ROLLOUT, { ...page, limit: exact ? Infinity : limit - items.length });
    const shown = records
      .filter((rollout) => !exact || rolloutName(rollout) === name)
      .filter(
        ({ scope }) => !cluster || (scope?.includes(cluster.name) ?? stageOf(upgrade, scope, cluster) !== undefined),
      );
    items.push(...(await Promise.all(shown.map((rollout) => rolloutItem(state, upgrade, rollout)))));
    if (next !== undefined) return { items, next: `${own}/${next}` };
  }
  const filtered = input.selector !== undefined || cluster !== undefined || input.after !== undefined;
  const unknown = name !== undefined && items.length === 0 && !filtered;
  const known = upgrades.map(({ resource }) => resource.metadata.name);
  if (unknown && !known.includes(name))
    throw notFound("rollout or Upgrade", name, known, "To list them: fleetroll get rollouts");
  return { items };
}

/** A day is whole, in UTC. */
function instantOf(time: string, ofDay: "start" | "end"): number {
  return Math.max(0, Date.parse(time) + (ofDay === "end" && isDate(time) ? DAY : 0));
}

/** Oldest first. `name` is an Upgrade's, or a rollout's. */
export async function listEvents({ table }: State, input: Input<"listEvents">): Promise<Output<"listEvents">> {
  if (input.selector !== undefined) throw new UserError("Events have no labels. Name an Upgrade, or give --cluster.");
  const { name, cluster, limit = DEFAULT_PAGE } = input;
  const since = input.since === undefined ? undefined : instantOf(input.since, "start");
  const until = input.until === undefined ? Number.POSITIVE_INFINITY : instantOf(input.until, "end");
  if (since !== undefined && since > until) throw new UserError("--since is after --until. Swap them.");
  const after = input.after ?? (since === undefined ? undefined : keys.event(since, "").sort);
  const page = await table.page(EVENT, { ...ranges.events, after, limit });
  const records = page.records.filter(({ at }) => at < until);
  const next = records.length < page.records.length ? undefined : page.next;
  const wanted = (event: Event): boolean =>
    (name === undefined || name === event.upgrade || name === event.rollout) &&
    (cluster === undefined || cluster === event.cluster);
  return { items: records.filter(wanted).map(eventItem), next };
}

/** An earlier version stored its commands with no rollout. */
function eventItem(event: Event): EventItem {
  const message = event.rollout === undefined ? event.message : pinCommands(event.message, event.rollout);
  return { ...event, message, at: isoTime(event.at) };
}
