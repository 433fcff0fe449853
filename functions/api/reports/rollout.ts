// A rollout's evidence comes from the audit trail, since the next rollout replaces its tasks.

import { countClusters } from "../../../shared/engine/rollout/assess-stage.ts";
import { describeOverride } from "../../../shared/engine/rollout/origin.ts";
import { UserError } from "../../../shared/errors.ts";
import type { Input, Output } from "../../../shared/model/api/operations.ts";
import type { NodeChange, ReportedEvent } from "../../../shared/model/api/reports.ts";
import { isShortName } from "../../../shared/model/names.ts";
import { type ClusterState, clusterStateSchema } from "../../../shared/model/records/cluster-rollout.ts";
import type { Event, EventType } from "../../../shared/model/records/event.ts";
import { type Rollout, rolloutName } from "../../../shared/model/records/rollout.ts";
import type { UpgradeRecord } from "../../../shared/model/records/upgrade-record.ts";
import { readClusterRollouts, readStateCounts } from "../../../shared/state/cluster-rollouts.ts";
import { keys, ranges } from "../../../shared/state/keys.ts";
import { CLUSTER_ROLLOUT, EVENT, ROLLOUT, UPGRADE } from "../../../shared/state/record-types.ts";
import { liveUpgrades } from "../../../shared/state/rollouts.ts";
import { createTable, type Table } from "../../../shared/state/table.ts";
import type { State } from "../../../shared/state/transaction.ts";
import { count, listOf, quoted } from "../../../shared/text/wording.ts";
import { HOUR, isoTime } from "../../../shared/time/clock.ts";
import { formatTime } from "../../../shared/time/format-time.ts";
import { rolloutItem } from "../list-history.ts";
import { notFound } from "../lookup.ts";
import { bytesOf, MAX_LIST_BYTES } from "../reply-size.ts";
import { textFor } from "../views.ts";

const SCANNED_PER_PAGE = 500;
const MAX_NAMED = 20;
const NOT_SUCCEEDED = clusterStateSchema.options.filter((state) => state !== "succeeded");
/** Events of a rollout go on for a moment after the next has begun, until its clusters have joined that one. */
const LINGERS_MS = HOUR;

const OUTCOMES: Partial<Record<EventType, NodeChange["outcome"]>> = {
  NodeStarted: "InProgress",
  NodeSucceeded: "Succeeded",
  NodeFailed: "Failed",
  NodeGivenBack: "Released",
};
/** Beside every command: how it went, and what was let through. */
const REPORTED: EventType[] = [
  ...(["Started", "Succeeded", "Failed", "Superseded", "RolledBack"] as const),
  ...(["BlockerIgnored", "HookFailed", "ClusterHeld"] as const),
];
/** They name no Upgrade, and act on all. */
const FOR_ALL: EventType[] = ["Paused", "Resumed", "Restored"];

interface Subject {
  table: Table;
  upgrade: UpgradeRecord;
  rollout: Rollout;
  /** When the next rollout began. */
  replacedAt: number;
}

/** A rollout's name goes first, since the newest rollout of an Upgrade of that name has a name of its own. */
async function findRollout(table: Table, name: string): Promise<{ upgrade: UpgradeRecord; number: number }> {
  const read = async (each: string): Promise<UpgradeRecord | undefined> =>
    isShortName(each) ? table.get(UPGRADE, keys.upgrade(each)) : undefined;
  const [, stem = "", digits] = /^(.+)-([1-9]\d{0,7})$/.exec(name) ?? [];
  const owner = await read(stem);
  if (owner && Number(digits) <= owner.newest) return { upgrade: owner, number: Number(digits) };
  const upgrade = await read(name);
  if (upgrade && upgrade.newest > upgrade.buried) return { upgrade, number: upgrade.newest };
  if (upgrade)
    throw new UserError(`Upgrade ${name} has no rollout yet. To see why: fleetroll status ${name}`, "not-found");
  const known = owner ? [] : (await liveUpgrades(table)).map(({ resource }) => resource.metadata.name);
  throw notFound("rollout or Upgrade", name, known, "To list them: fleetroll get rollouts");
}

async function loadSubject({ store }: State, name: string): Promise<Subject> {
  // A table of its own, so that a scan of the trail does not push the handlers' records out of their cache.
  const table = createTable(store);
  const { upgrade, number } = await findRollout(table, name);
  const own = { upgrade: upgrade.resource.metadata.name, number };
  const key = keys.rollout(own.upgrade, number);
  const rollout = await table.get(ROLLOUT, key);
  if (!rollout)
    throw new UserError(
      `Rollout ${rolloutName(own)} is older than the retention period, and has been deleted. Only a backup can have it.`,
      "not-found",
    );
  const [next] = (await table.page(ROLLOUT, { ...ranges.rollouts(own.upgrade), after: key.sort, limit: 1 })).records;
  return { table, upgrade, rollout, replacedAt: next?.createdAt ?? Number.POSITIVE_INFINITY };
}

/** Events are deleted oldest first, and the first of a rollout is written with its record. */
async function checkPruned({ table, rollout }: Subject): Promise<string | undefined> {
  const [oldest] = (await table.page(EVENT, { ...ranges.events, limit: 1 })).records;
  if (oldest && (oldest.at <= rollout.createdAt || (oldest.type === "Started" && isOf(rollout, oldest))))
    return undefined;
  const which = oldest ? `the events before ${formatTime(oldest.at)}` : "every event";
  return `This report is incomplete: retention has deleted ${which}, and the rollout began at ${formatTime(rollout.createdAt)}. Nodes and commands from then are missing.`;
}

/** A cluster that was passed over may have no event and no node. Those that a newer rollout has taken over are only counted. */
async function checkLeftOut({ table, rollout }: Subject): Promise<string | undefined> {
  const stages = [...(await readStateCounts(table, rollout)).values()];
  const amountIn = (states: ClusterState[]): number =>
    stages.reduce((total, counts) => total + countClusters(counts, states), 0);
  const states = NOT_SUCCEEDED.filter((state) => amountIn([state]) > 0);
  if (states.length === 0) return undefined;
  const pages = await Promise.all(
    states.map((standing) => readClusterRollouts(table, rollout, { standing, limit: MAX_NAMED })),
  );
  const named = pages
    .flatMap(({ clusterRollouts }) => clusterRollouts)
    .slice(0, MAX_NAMED)
    .map(({ cluster, why }) => (why ? `${cluster} (${why.reason})` : cluster));
  const amount = amountIn(states);
  const names = named.length === 0 ? "" : `${amount > named.length ? ", such as" : ":"} ${listOf(named, MAX_NAMED)}`;
  return `${count(amount, "cluster")} ${amount === 1 ? "has" : "have"} not succeeded in this rollout${names}. To see what each runs now: fleetroll report versions`;
}

export async function reportRollout(state: State, { name }: Input<"reportRollout">): Promise<Output<"reportRollout">> {
  const subject = await loadSubject(state, name);
  const { upgrade, rollout } = subject;
  const pruned = await checkPruned(subject);
  const leftOut = await checkLeftOut(subject);
  const unrecorded = `An earlier version of fleetroll did not record with this rollout who applied it${rollout.origin ? "" : ", nor its nodes' Plans and versions"}. For what the audit trail says: fleetroll get events ${rollout.upgrade}`;
  return {
    ...(await rolloutItem(state, upgrade, rollout)),
    generatedAt: isoTime(state.clock.now()),
    complete: pruned === undefined,
    warnings: [pruned ?? [], rollout.origin?.by === undefined ? unrecorded : [], leftOut ?? []].flat(),
  };
}

function isOf(rollout: Rollout, event: Event): boolean {
  return event.upgrade === rollout.upgrade && event.rollout === rolloutName(rollout);
}

/** A page token is how many nodes have started and not ended, and the last key that was read. */
function parsePosition(token: string): { inProgress: number; after: string } {
  const [, inProgress, after] = /^(\d{1,9})\/(\d{15}#\w{1,100})$/.exec(token) ?? [];
  if (after === undefined) throw new UserError(`${quoted(token)} is not the next of any page of this report.`);
  return { inProgress: Number(inProgress), after };
}

function changeInProgress({ type, plan, component }: Event): number {
  if (type === "NodeStarted") return 1;
  // A pull or a snapshot may fail, and has no NodeStarted.
  return OUTCOMES[type] && (component || plan === undefined) ? -1 : 0;
}

/** Reads from the rollout's start until it has been replaced, and the last node that it started has ended. */
async function pageOfTrail<Item>(
  { table, rollout, replacedAt }: Subject,
  token: string | undefined,
  toItem: (event: Event) => Item | undefined | Promise<Item | undefined>,
): Promise<{ items: Item[]; next?: string }> {
  let { inProgress, after } =
    token === undefined ? { inProgress: 0, after: keys.event(rollout.createdAt, "").sort } : parsePosition(token);
  const { records, next } = await table.page(EVENT, { ...ranges.events, after, limit: SCANNED_PER_PAGE });
  const items: Item[] = [];
  let bytes = 0;
  for (const event of records) {
    if (event.at > replacedAt + LINGERS_MS && inProgress === 0) return { items };
    if (isOf(rollout, event)) inProgress = Math.max(0, inProgress + changeInProgress(event));
    after = EVENT.key(event).sort;
    const item = await toItem(event);
    if (!item) continue;
    items.push(item);
    bytes += bytesOf(item);
    if (bytes > MAX_LIST_BYTES) break;
  }
  return { items, next: next === undefined && bytes <= MAX_LIST_BYTES ? undefined : `${inProgress}/${after}` };
}

/** The apply or the command that the rollout began with. It is on the rollout's record, and so outlasts its event. */
function originEvent({ upgrade, origin, rollback }: Rollout): ReportedEvent[] {
  if (!origin) return [];
  const { at, by, overrides, override } = origin;
  const done = rollback ? "The rollback was ordered." : `Upgrade ${upgrade} or its Plans were last applied.`;
  const message = override ? `${done} ${describeOverride(override)}` : done;
  const note = [...new Set([origin.note, override?.reason])].filter(Boolean).join("; ") || undefined;
  return [{ at: isoTime(at), type: rollback ? "RollbackOrdered" : "Applied", by, note, overrides, message }];
}

async function concerns({ table, rollout, replacedAt }: Subject, event: Event): Promise<boolean> {
  const { type, upgrade, cluster, generation } = event;
  if (event.rollout !== undefined) return isOf(rollout, event) && (event.by !== undefined || REPORTED.includes(type));
  if (event.at >= replacedAt || event.by === undefined) return false;
  // Of the applies, the first is the origin, and the last may be that of the next rollout.
  if (generation !== undefined && (generation <= (rollout.origin?.generation ?? 0) || generation > rollout.generation))
    return false;
  if (upgrade !== undefined) return upgrade === rollout.upgrade;
  if (cluster === undefined) return FOR_ALL.includes(type);
  const isHold = type === "Held" || type === "Unheld";
  return isHold && (await table.get(CLUSTER_ROLLOUT, keys.clusterRollout(rollout.upgrade, cluster))) !== undefined;
}

export async function listRolloutEvents(
  state: State,
  { name, after }: Input<"listRolloutEvents">,
): Promise<Output<"listRolloutEvents">> {
  const subject = await loadSubject(state, name);
  const { items, next } = await pageOfTrail(subject, after, async (event): Promise<ReportedEvent | undefined> => {
    if (!(await concerns(subject, event))) return undefined;
    const { at, type, by, note, overrides, stage, cluster, node, reason } = event;
    const message = textFor(subject, event.message);
    return { at: isoTime(at), type, by, note, overrides, stage, cluster, node, reason, message };
  });
  return { items: after === undefined ? [...originEvent(subject.rollout), ...items] : items, next };
}

export async function listRolloutNodes(
  state: State,
  { name, after }: Input<"listRolloutNodes">,
): Promise<Output<"listRolloutNodes">> {
  const subject = await loadSubject(state, name);
  return pageOfTrail(subject, after, (event): NodeChange | undefined => {
    const { at, type, cluster, node, stage, plan, component, from, to, os, reason } = event;
    const outcome = OUTCOMES[type];
    if (!outcome || cluster === undefined || node === undefined || !isOf(subject.rollout, event)) return undefined;
    const time = outcome === "InProgress" ? { startedAt: isoTime(at) } : { endedAt: isoTime(at) };
    const message = reason !== undefined || plan === undefined ? textFor(subject, event.message) : undefined;
    return { cluster, node, stage, plan, component, from, to, ...time, outcome, os, reason, message };
  });
}
