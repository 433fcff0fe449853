import type { HandlerContext } from "../../shared/handler-context.ts";
import type { Output } from "../../shared/model/api/operations.ts";
import type { NodeItem } from "../../shared/model/api/replies.ts";
import { type ClusterRecord, isLive, labelsOf } from "../../shared/model/records/cluster-record.ts";
import type { NodeTask } from "../../shared/model/records/node-task.ts";
import { rolloutName } from "../../shared/model/records/rollout.ts";
import { loadClusterContext } from "../../shared/state/cluster-context.ts";
import { keys, ranges } from "../../shared/state/keys.ts";
import { readInventoryNodes } from "../../shared/state/node-inventory.ts";
import { CLUSTER, CLUSTER_ROLLOUT, TASK } from "../../shared/state/record-types.ts";
import { DEFAULT_PAGE, type ListInput, labelFilter } from "./list-resources.ts";
import { clusterNamed, pageOfKnownClusters, parsePageToken } from "./lookup.ts";
import { isCurrent, nodeFacts, nodeStatus } from "./views.ts";

const CLUSTERS_PER_PAGE = 50;
/** Begins the position among a cluster's nodes that have no task. Any other position is a task's sort key. */
const WITHOUT_TASK = "node#";

async function itemsOfTasks(context: HandlerContext, cluster: string, tasks: NodeTask[]): Promise<NodeItem[]> {
  const { table } = context;
  const clusterRollouts = tasks.length > 0 ? await table.all(CLUSTER_ROLLOUT, ranges.clusterRollouts(cluster)) : [];
  const clusterContexts = await Promise.all(
    clusterRollouts.map((clusterRollout) => loadClusterContext(context, clusterRollout)),
  );
  return tasks.flatMap((task): NodeItem[] => {
    const clusterContext = clusterContexts.find((each) => each?.clusterRollout.upgrade === task.upgrade);
    if (!clusterContext || !isCurrent(clusterContext, task)) return [];
    if (clusterContext.upgrade.deletedAt !== undefined && !task.run && task.phase !== "Failed") return [];
    const rollout = rolloutName(clusterContext.rollout);
    return [{ cluster, upgrade: task.upgrade, rollout, ...nodeStatus(clusterContext, task) }];
  });
}

/** First the cluster's tasks, and then the nodes that have none. */
async function pageOfCluster(
  context: HandlerContext,
  record: ClusterRecord,
  limit: number,
  after?: string,
): Promise<Output<"listNodes">> {
  const { table } = context;
  const { name: cluster } = record;
  const nodes = (isLive(record) && (await readInventoryNodes(table, record))) || [];
  const facts = new Map(nodes.map((node) => [node.name, nodeFacts(node)]));
  const afterNode = after?.startsWith(WITHOUT_TASK) ? after.slice(WITHOUT_TASK.length) : undefined;
  const { records, next } =
    afterNode === undefined ? await table.page(TASK, { ...ranges.allTasks(cluster), limit, after }) : { records: [] };
  const items = (await itemsOfTasks(context, cluster, records)).map((item) => ({ ...item, ...facts.get(item.name) }));
  if (next !== undefined || nodes.length === 0) return { items, next };

  const all =
    after === undefined ? items : await itemsOfTasks(context, cluster, await table.all(TASK, ranges.allTasks(cluster)));
  const listed = new Set(all.map(({ name }) => name));
  const others = [...facts.values()].filter(({ name }) => !listed.has(name) && name > (afterNode ?? ""));
  const fitting = others.slice(0, limit - items.length);
  return {
    items: [...items, ...fitting.map((node) => ({ cluster, ...node }))],
    next: fitting.length < others.length ? `${WITHOUT_TASK}${fitting.at(-1)?.name ?? ""}` : undefined,
  };
}

/** Each node once for each Plan that selects it, or once if none does. A selector is matched against the cluster's labels. */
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
    const own = await pageOfCluster(context, cluster, limit - items.length, cluster === unfinished ? after : undefined);
    items.push(...own.items.filter((item) => name === undefined || item.name === name));
    if (own.next !== undefined) return { items, next: `${cluster.name}/${own.next}` };
    if (items.length >= limit && input.cluster === undefined) return { items, next: cluster.name };
  }
  return { items, next: page.next };
}
