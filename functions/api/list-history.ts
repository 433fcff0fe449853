import { stageOf } from "../../shared/engine/rollout/assignment.ts";
import { UserError } from "../../shared/errors.ts";
import type { HandlerContext } from "../../shared/handler-context.ts";
import type { EventItem, NodeItem, RolloutItem } from "../../shared/model/api/items.ts";
import type { Output } from "../../shared/model/api/operations.ts";
import { isShortName } from "../../shared/model/names.ts";
import { type ClusterRecord, labelsOf } from "../../shared/model/records/cluster-record.ts";
import type { Event } from "../../shared/model/records/event.ts";
import { type Rollout, rolloutName } from "../../shared/model/records/rollout.ts";
import type { UpgradeRecord } from "../../shared/model/records/upgrade-record.ts";
import { loadClusterContext } from "../../shared/state/cluster-context.ts";
import { readStateCounts } from "../../shared/state/cluster-rollouts.ts";
import { keys, ranges } from "../../shared/state/keys.ts";
import { CLUSTER, CLUSTER_ROLLOUT, EVENT, ROLLOUT, TASK, UPGRADE } from "../../shared/state/record-types.ts";
import type { State } from "../../shared/state/transaction.ts";
import { quoted } from "../../shared/text/wording.ts";
import { isoTime } from "../../shared/time/clock.ts";
import { DEFAULT_PAGE, type ListInput, labelFilter } from "./list-resources.ts";
import { clusterNamed, notFound, pageOfKnownClusters } from "./lookup.ts";
import { statusOf } from "./status.ts";
import { explained, isCurrent, nodeStatus, phaseCounts, rollbackIn, targetsIn } from "./views.ts";

// These lists span partitions, so a page token names the Upgrade or cluster, and the position within it.

const CLUSTERS_PER_PAGE = 50;

function parsePageToken(token: string | undefined): { owner: string; after?: string } {
  const [owner = "", ...rest] = (token ?? "").split("/");
  if (token && !isShortName(owner)) throw new UserError(`${quoted(token)} is not the next of any page of this list.`);
  return { owner, after: rest.length > 0 ? rest.join("/") : undefined };
}

async function rolloutItem(state: State, upgrade: UpgradeRecord, rollout: Rollout): Promise<RolloutItem> {
  const name = rolloutName(rollout);
  const live = rollout.number === upgrade.newest ? await statusOf(state, upgrade, true) : undefined;
  const stored = { phase: rollout.phase, ...explained(rollout.why, rollout.since) };
  const { phase, reason, message, since, nextCheckAt } = live?.rollout === name ? live : stored;
  return {
    ...{ name, upgrade: rollout.upgrade, phase, reason, message, since, nextCheckAt },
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

async function loadNodeItems(
  context: HandlerContext,
  cluster: string,
  limit: number,
  after?: string,
): Promise<{ items: NodeItem[]; next?: string }> {
  const { table } = context;
  const { records, next } = await table.page(TASK, { ...ranges.allTasks(cluster), limit, after });
  const clusterRollouts = records.length > 0 ? await table.all(CLUSTER_ROLLOUT, ranges.clusterRollouts(cluster)) : [];
  const clusterContexts = await Promise.all(
    clusterRollouts.map((clusterRollout) => loadClusterContext(context, clusterRollout)),
  );
  const items = records.flatMap((task): NodeItem[] => {
    const clusterContext = clusterContexts.find((each) => each?.clusterRollout.upgrade === task.upgrade);
    if (!clusterContext || !isCurrent(clusterContext, task)) return [];
    if (clusterContext.upgrade.deletedAt !== undefined && !task.run && task.phase !== "Failed") return [];
    const rollout = rolloutName(clusterContext.rollout);
    return [{ cluster, upgrade: task.upgrade, rollout, ...nodeStatus(clusterContext, task) }];
  });
  return { items, next };
}

/** Each node once for each Plan that selects it. A selector is matched against the cluster's labels. */
export async function listNodes(context: HandlerContext, input: ListInput): Promise<Output<"listNodes">> {
  const { table } = context;
  const wanted = labelFilter(input);
  const { name, limit = DEFAULT_PAGE } = input;
  const { owner, after } = parsePageToken(input.after);
  const unfinished =
    after === undefined
      ? undefined
      : ((await table.get(CLUSTER, keys.cluster(owner))) ?? (await table.get(CLUSTER, keys.cluster(owner, true))));
  const page: { records: ClusterRecord[]; next?: string } =
    input.cluster === undefined
      ? await pageOfKnownClusters(table, owner || undefined, CLUSTERS_PER_PAGE)
      : { records: unfinished ? [] : [await clusterNamed(table, input.cluster, "or-deleted")] };
  const items: NodeItem[] = [];
  for (const cluster of [...(unfinished ? [unfinished] : []), ...page.records]) {
    if (!wanted(labelsOf(cluster))) continue;
    const from = cluster === unfinished ? after : undefined;
    const own = await loadNodeItems(context, cluster.name, limit - items.length, from);
    items.push(...own.items.filter((item) => name === undefined || item.name === name));
    if (own.next !== undefined) return { items, next: `${cluster.name}/${own.next}` };
    if (items.length >= limit && input.cluster === undefined) return { items, next: cluster.name };
  }
  return { items, next: page.next };
}

/** Oldest first. `name` is an Upgrade's, or a rollout's. */
export async function listEvents({ table }: State, input: ListInput): Promise<Output<"listEvents">> {
  if (input.selector !== undefined) throw new UserError("Events have no labels. Name an Upgrade, or give --cluster.");
  const { name, cluster, after, limit = DEFAULT_PAGE } = input;
  const { records, next } = await table.page(EVENT, { ...ranges.events, after, limit });
  const wanted = (event: Event): boolean =>
    (name === undefined || name === event.upgrade || name === event.rollout) &&
    (cluster === undefined || cluster === event.cluster);
  return { items: records.filter(wanted).map((event): EventItem => ({ ...event, at: isoTime(event.at) })), next };
}
