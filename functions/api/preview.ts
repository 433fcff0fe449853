import pMap from "p-map";
import { overlayStore } from "../../shared/adapters/overlay-store.ts";
import { NO_QUEUE } from "../../shared/adapters/queue.ts";
import { isFromRun } from "../../shared/apply/input.ts";
import { clusterPause, heldGate } from "../../shared/engine/cluster/gate.ts";
import { decideHold, decideSilentHold } from "../../shared/engine/cluster/hold.ts";
import { releaseRolledBack } from "../../shared/engine/conditions/rollback.ts";
import type { ClusterContext, ReconcileRecords } from "../../shared/engine/context.ts";
import { previewCluster, previewUnreachable } from "../../shared/engine/preview/preview-cluster.ts";
import { noClustersSelected } from "../../shared/engine/rollout/assess.ts";
import { assignCluster, stageOf } from "../../shared/engine/rollout/assignment.ts";
import {
  hasWork,
  judgeFleet,
  passOver,
  previewStages,
  settledStages,
} from "../../shared/engine/rollout/fleet-blockers.ts";
import { checkApproval, checkClusterTurn, checkStopped } from "../../shared/engine/rollout/stage-gate.ts";
import { isResolved } from "../../shared/engine/target/resolution.ts";
import { ClusterError, UserError } from "../../shared/errors.ts";
import { type ApiContext, type HandlerContext, leaseTermsIn } from "../../shared/handler-context.ts";
import { ClusterClientPool } from "../../shared/kube/client-pool.ts";
import { withMemoisedReader } from "../../shared/kube/memoised-reader.ts";
import { CLUSTERS_PER_PAGE, type Input, type Output } from "../../shared/model/api/operations.ts";
import type { Blocker, ClusterPreview, Preview } from "../../shared/model/api/views.ts";
import type { NodeKinds } from "../../shared/model/node-kinds.ts";
import type { Condition } from "../../shared/model/reasons.ts";
import { type ClusterRecord, isImported, isLive } from "../../shared/model/records/cluster-record.ts";
import { NO_STAGE } from "../../shared/model/records/cluster-rollout.ts";
import type { InventoryNode } from "../../shared/model/records/node-inventory.ts";
import { isActive } from "../../shared/model/records/node-task.ts";
import type { Revision } from "../../shared/model/records/plan-record.ts";
import { type Rollout, revisionsOf } from "../../shared/model/records/rollout.ts";
import type { UpgradeRecord } from "../../shared/model/records/upgrade-record.ts";
import type { Upgrade } from "../../shared/model/upgrade.ts";
import { resolveTarget, type TargetInputs } from "../../shared/resolve/resolve-target.ts";
import { calendarsAsOf } from "../../shared/state/calendars.ts";
import { loadRevisions } from "../../shared/state/cluster-context.ts";
import { clusterFor, protectionsOf, selectableClusters } from "../../shared/state/clusters.ts";
import { kindsInRollout } from "../../shared/state/compared-clusters.ts";
import { keys, ranges } from "../../shared/state/keys.ts";
import { readInventoryNodes } from "../../shared/state/node-inventory.ts";
import { CLUSTER, CLUSTER_ROLLOUT, RESOLUTION, TASK } from "../../shared/state/record-types.ts";
import { checkSecondName, refreshInventory } from "../../shared/state/refresh-inventory.ts";
import { appliedUpgrades, newestRollout } from "../../shared/state/rollouts.ts";
import { openRevisions } from "../../shared/state/sealed.ts";
import { createTable } from "../../shared/state/table.ts";
import { retryOnConflict, Transaction } from "../../shared/state/transaction.ts";
import { apply, applyResources } from "./apply/apply.ts";
import { importCluster } from "./import-cluster.ts";
import { upgradeNamed } from "./lookup.ts";
import {
  digestOfTargets,
  parseResolved,
  type Resolved,
  readPage,
  requireSameTargets,
  withinPage,
} from "./preview-pages.ts";
import { conditionFor, stageNameOf, targetsIn } from "./views.ts";

/** The clusters that a `run` names come in one request, however many they are. */
export const A_PAGE_AT_ONCE = { concurrency: CLUSTERS_PER_PAGE };

/** Undefined for a cluster that the Upgrade does not select. */
export async function previewOfCluster(
  context: HandlerContext,
  upgrade: UpgradeRecord,
  rollout: Rollout,
  cluster: ClusterRecord,
): Promise<ClusterPreview | undefined> {
  const { table, clock, clients } = context;
  const { name } = cluster;
  const now = clock.now();
  const clusterRollout = assignCluster(
    { now, upgrade, rollout, cluster },
    await table.get(CLUSTER_ROLLOUT, keys.clusterRollout(rollout.upgrade, name)),
  );
  if (clusterRollout?.rollout !== rollout.number || clusterRollout.dropped?.reason === "NotSelected") return undefined;
  const stage = stageNameOf(clusterRollout);
  const nothing: ClusterPreview = { name, stage, blockers: [], waits: [], notes: [], warnings: [], nodes: [] };
  if (clusterRollout.dropped) return passOver(nothing, clusterRollout.dropped);

  const tasks = await table.all(TASK, ranges.tasks(rollout.upgrade, name));
  const revisions = new Map<string, Revision>();
  await loadRevisions(table, [...revisionsOf(rollout), ...tasks.flatMap(({ revision }) => revision || [])], revisions);
  await openRevisions(context, revisions);
  const protections = await protectionsOf(table, upgrade, cluster);
  const calendars = await calendarsAsOf(table, upgrade);
  const clusterContext: ClusterContext = {
    now,
    upgrade,
    rollout,
    cluster,
    calendars,
    protections,
    clusterRollout,
    revisions,
  };
  const [lease, active] = [leaseTermsIn(context, cluster), tasks.filter(isActive)];
  const records: ReconcileRecords = { ...clusterContext, ...lease, active, failed: [], next: [] };
  const readNodes = (): Promise<InventoryNode[] | undefined> => readInventoryNodes(table, cluster);
  const kindsFrom = (nodeKinds: NodeKinds | undefined): Promise<NodeKinds | undefined> =>
    kindsInRollout(records, { cluster, clusterRollout: { ...clusterRollout, nodeKinds }, readNodes });
  const asLastSeen = async (): Promise<ClusterPreview> => ({
    ...nothing,
    nodeKinds: await kindsFrom(clusterRollout.nodeKinds),
  });
  const held = heldGate(records);
  const byHold = active.length === 0 ? decideHold(records) : undefined;
  if (byHold?.why)
    return byHold.state === "held"
      ? passOver(await asLastSeen(), byHold.why)
      : { ...nothing, ...previewUnreachable(records, byHold.why) };
  try {
    const found = await clients.use(context, cluster, (client) =>
      withMemoisedReader(context, records, client, async (reader) => {
        const second = await checkSecondName(context, cluster, (await reader.read({ kind: "identity" })).uid);
        return second ? { ...nothing, blockers: [second.why] } : previewCluster({ ...records, reader }, tasks);
      }),
    );
    const stageWait = checkClusterTurn(upgrade, rollout, clusterRollout);
    const approval =
      stageWait?.reason === "WaitingForStage" ? checkApproval(upgrade, rollout, clusterRollout.stage) : undefined;
    // Pinned, or else the command would approve the rollout that these files have yet to replace.
    const ofStage = [stageWait, approval].map((why) => conditionFor(records, why));
    const waits: Blocker[] = [held?.why, ...ofStage, clusterPause(records)].filter((why) => why !== undefined);
    const nodeKinds = found.nodeKinds && (await kindsFrom(found.nodeKinds));
    return { ...nothing, ...found, nodeKinds, waits: hasWork(found) ? [...waits, ...found.waits] : [] };
  } catch (error) {
    if (!(error instanceof ClusterError)) throw error;
    if (held && active.length === 0 && decideSilentHold(records)) return passOver(await asLastSeen(), held.why);
    return {
      ...(await asLastSeen()),
      ...previewUnreachable(records, { reason: error.reason, message: error.message }),
    };
  }
}

async function refreshCluster(context: ApiContext, upgrade: UpgradeRecord, name: string): Promise<void> {
  const cluster = await clusterFor(context.table, upgrade, name);
  if (!cluster) return;
  const transaction = new Transaction(context);
  try {
    const seen = await context.clients.use(context, cluster, (client) =>
      refreshInventory(transaction, cluster, client),
    );
    transaction.put(CLUSTER, seen.cluster, cluster);
    await transaction.commit();
  } catch (error) {
    // The preview of that cluster says why it does not answer.
    if (!(error instanceof ClusterError)) throw error;
  }
}

/**
 * A cluster that has changed since it was last read may need versions that the rollout lacks. This resolves them as a
 * real rollout would. False if no cluster lacked any.
 */
async function resolveLateVersions(
  context: ApiContext,
  upgrade: UpgradeRecord,
  previews: ClusterPreview[],
  memo: TargetInputs,
): Promise<boolean> {
  const late = previews.filter(({ blockers }) => blockers.some(({ reason }) => reason === "Resolving"));
  await pMap(late, ({ name }) => refreshCluster(context, upgrade, name), A_PAGE_AT_ONCE);
  for (const { name } of late)
    await resolveTarget(context, { upgrade: upgrade.resource.metadata.name, cluster: name }, { memo });
  return late.length > 0;
}

/** The same pipeline, with its writes kept in memory and its messages dropped. */
export function dryRunContext(context: ApiContext): ApiContext {
  const store = overlayStore(context.store);
  return {
    ...context,
    store,
    table: createTable(store),
    queue: NO_QUEUE,
    liveState: context.liveState ?? context,
    clients: new ClusterClientPool(context.clients.connect),
    sleep: undefined,
    onProgress: undefined,
    onEvent: undefined,
  };
}

async function resolveAndRead(
  context: ApiContext,
  name: string,
  memo: TargetInputs,
): Promise<{ waiting?: Condition; warnings: string[] }> {
  const upgrade = await upgradeNamed(context.table, name);
  // The real pipeline may read the same channel at this moment, and a dry run has no queue to bring a retry.
  const { waiting, warnings } = await retryOnConflict(async () => {
    await resolveTarget(context, { upgrade: name }, { memo });
    const resolution = await context.table.get(RESOLUTION, keys.resolution(name));
    return isResolved(upgrade, resolution) ? resolution : undefined;
  });
  return { waiting: waiting && { reason: waiting.reason, message: waiting.message }, warnings };
}

/** An Upgrade, and the name that it is or would be stored under. */
interface Previewed {
  resource: Upgrade;
  name: string;
}

/** Resolves as if the schedule and minReleaseAge allowed it now, and reports them as waits. */
async function resolveAsIfDue(
  context: ApiContext,
  { resource, name }: Previewed,
  { resources, run }: Input<"apply">,
  memo: TargetInputs,
): Promise<Pick<Preview, "blockers" | "waits" | "warnings">> {
  const { schedule, minReleaseAge, ...spec } = resource.spec;
  const now = await resolveAndRead(context, name, memo);
  if (schedule || minReleaseAge) {
    const due = { ...resource, spec };
    // An Upgrade that is not in the files was read from the store, where its URLs are sealed already.
    if (!resources.includes(resource)) await applyResources(context, { resources: [due] });
    else await apply(context, { resources: resources.map((each) => (each === resource ? due : each)), run });
  }
  const { waiting } = schedule || minReleaseAge ? await resolveAndRead(context, name, memo) : now;
  const repeats = schedule?.repeat
    ? ["Each tick of the schedule runs the Plans again, also on nodes that are shown as done."]
    : [];
  return {
    blockers: waiting ? [waiting] : [],
    waits: now.waiting && now.waiting.reason !== waiting?.reason ? [now.waiting] : [],
    warnings: [...now.warnings, ...repeats],
  };
}

async function stagesAnyCluster({ table }: ApiContext, upgrade: UpgradeRecord): Promise<boolean> {
  const fleet = await selectableClusters(table, upgrade);
  return fleet
    .filter(isImported)
    .some((cluster) => (stageOf(upgrade, upgrade.scope, cluster) ?? NO_STAGE) !== NO_STAGE);
}

/** `earlierPages` is undefined on the first page. */
async function previewOfUpgrade(
  context: ApiContext,
  { resource, name: stored }: Previewed,
  input: Input<"apply">,
  fleet: ClusterRecord[],
  earlierPages: Resolved[] | undefined,
): Promise<{ item: Preview; resolved: Resolved }> {
  const { name } = resource.metadata;
  const earlier = earlierPages?.find(({ upgrade }) => upgrade === name);
  const inputs = earlier?.inputs ?? { channels: {} };
  const { blockers, waits, warnings } = await resolveAsIfDue(context, { resource, name: stored }, input, inputs);
  const upgrade = await upgradeNamed(context.table, stored);
  const page = upgrade.scope ? await selectableClusters(context.table, upgrade) : fleet;
  const first = blockers.length > 0 ? undefined : await newestRollout(context, upgrade);
  if (earlierPages) requireSameTargets(name, earlier, first);
  if (first?.rollback) blockers.push(releaseRolledBack(first, first.rollback));
  if (!first || first.rollback) {
    const item = { upgrade: name, targets: [], blockers, waits, warnings, clusters: [] };
    return { item, resolved: { upgrade: name, inputs, targets: digestOfTargets(first) } };
  }

  const previewClusters = async (of: Rollout): Promise<ClusterPreview[]> => {
    const each = earlier ? { ...of, departures: earlier.departures } : of;
    const previews = await pMap(page, (cluster) => previewOfCluster(context, upgrade, each, cluster), A_PAGE_AT_ONCE);
    return previews.filter((cluster) => cluster !== undefined);
  };
  const found = await previewClusters(first);
  const added = (await resolveLateVersions(context, upgrade, found, inputs))
    ? await newestRollout(context, upgrade)
    : undefined;
  const rollout = added ?? first;
  const clusters = added ? await previewClusters(added) : found;
  const stopped = checkStopped(upgrade, rollout);
  if (stopped) (stopped.reason === "Paused" ? waits : blockers).push(stopped);
  const staged =
    earlier?.staged ??
    (clusters.some(({ stage }) => stage !== undefined) || (await stagesAnyCluster(context, upgrade)));
  if (!staged) blockers.push(noClustersSelected(upgrade, rollout));
  const settled = settledStages(resource.spec, rollout);
  const stages = previewStages(resource.spec, rollout);
  const previewed = { upgrade: name, targets: targetsIn(rollout), blockers, waits, warnings, stages, clusters };
  return {
    item: settled.length > 0 ? { ...previewed, settledStages: settled } : previewed,
    resolved: {
      upgrade: name,
      inputs,
      targets: digestOfTargets(rollout),
      staged,
      departures: (earlier ?? rollout).departures,
    },
  };
}

/**
 * Whether to preview an `apply` instead of a `run`.
 * Somebody who plans an applied Upgrade is about to apply it again. A run of the same files would be bound by the
 * freezes that they remove, and would not know that Upgrade's pause, approvals or failures.
 */
async function showsApply(
  { table }: ApiContext,
  { resources, clusters, ignore, asApply }: Input<"preview">,
): Promise<boolean> {
  if (clusters || ignore?.length) return false;
  if (asApply || !resources.some(({ kind }) => kind === "Upgrade")) return true;
  const applied = new Set((await appliedUpgrades(table)).map(({ resource }) => resource.metadata.name));
  return resources.some(({ kind, metadata }) => kind === "Upgrade" && applied.has(metadata.name));
}

/** The Upgrades of the files. Files with none, such as a Calendar alone, show what the applied ones would do then. */
async function upgradesToPreview(
  { table }: ApiContext,
  { resources, run }: Input<"apply">,
  applied: Output<"apply">,
): Promise<Previewed[]> {
  const given = resources.filter((each) => each.kind === "Upgrade");
  if (run)
    return given.map((resource, index) => ({ resource, name: (applied.items[index] ?? resource.metadata).name }));
  const upgrades = given.length > 0 ? given : (await appliedUpgrades(table)).map(({ resource }) => resource);
  return upgrades.flatMap((resource) => (isFromRun(resource) ? [] : { resource, name: resource.metadata.name }));
}

/** Imports, applies, resolves and plans as `run` or `apply` would, and changes nothing anywhere. */
export async function preview(real: ApiContext, input: Input<"preview">): Promise<Output<"preview">> {
  const { resources, clusters, ignore, after } = input;
  if (input.resolved !== undefined && (after === undefined || clusters))
    throw new UserError(
      "resolved is for a later page of the imported clusters; give it with after, and without clusters.",
    );
  const earlierPages = input.resolved === undefined ? undefined : parseResolved(input.resolved);
  const dryRun = dryRunContext(real);
  const context = earlierPages ? { ...dryRun, table: withinPage(dryRun.table, after) } : dryRun;
  try {
    const imported = await pMap(
      clusters ?? [],
      (cluster) => importCluster(context, { ...cluster, forRun: true }),
      A_PAGE_AT_ONCE,
    );
    const scope = clusters && imported.map(({ cluster }) => cluster.metadata.name);
    const run = (await showsApply(context, input)) ? undefined : { clusters: scope, ignore };
    const applied = await apply(context, { resources, run });
    const { records, next } = clusters ? { records: [], next: undefined } : await readPage(context.table, input);
    const items: Preview[] = [];
    const forNextPage: Resolved[] = [];
    for (const upgrade of await upgradesToPreview(context, { resources, run }, applied)) {
      const { item, resolved } = await previewOfUpgrade(
        context,
        upgrade,
        { resources, run },
        records.filter(isLive),
        earlierPages,
      );
      forNextPage.push(resolved);
      const wholeFleet = after === undefined && next === undefined;
      items.push(wholeFleet ? judgeFleet(item, clusters !== undefined) : item);
    }
    // Those of a later page would take that page for the fleet.
    const { notes, warnings } = earlierPages ? { notes: [], warnings: [] } : applied;
    return { items, next, notes, warnings, resolved: next && JSON.stringify(forNextPage) };
  } finally {
    context.clients.close();
  }
}
