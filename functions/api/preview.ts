import { overlayStore } from "../../shared/adapters/overlay-store.ts";
import { NO_QUEUE } from "../../shared/adapters/queue.ts";
import { excusingUnmatched } from "../../shared/engine/preview/unmatched.ts";
import { noClustersSelected } from "../../shared/engine/rollout/assess.ts";
import { stageOf } from "../../shared/engine/rollout/assignment.ts";
import { settledStages, withFleetBlockers } from "../../shared/engine/rollout/fleet-blockers.ts";
import { checkEnded, checkSuspended } from "../../shared/engine/rollout/stage-gate.ts";
import { isResolved } from "../../shared/engine/target/resolution.ts";
import type { Call } from "../../shared/handler-context.ts";
import { ClusterClientPool } from "../../shared/kube/client-pool.ts";
import type { Input, Output } from "../../shared/model/api/operations.ts";
import type { ClusterPreview, Preview } from "../../shared/model/api/views.ts";
import type { Condition } from "../../shared/model/reasons.ts";
import { type ClusterRecord, isImported } from "../../shared/model/records/cluster-record.ts";
import { NO_STAGE } from "../../shared/model/records/cluster-rollout.ts";
import type { Rollout } from "../../shared/model/records/rollout.ts";
import type { UpgradeRecord } from "../../shared/model/records/upgrade-record.ts";
import type { Upgrade } from "../../shared/model/upgrade.ts";
import { resolveTarget } from "../../shared/resolve/resolve-target.ts";
import { selectableClusters } from "../../shared/state/clusters.ts";
import { keys, ranges } from "../../shared/state/keys.ts";
import { CLUSTER, RESOLUTION } from "../../shared/state/record-types.ts";
import { appliedUpgrades, newestRollout } from "../../shared/state/rollouts.ts";
import { createTable, type RecordPage } from "../../shared/state/table.ts";
import { retryOnConflict } from "../../shared/state/transaction.ts";
import { importCluster } from "./import-cluster.ts";
import { upgradeNamed } from "./lookup.ts";
import { previewOfCluster } from "./preview-cluster.ts";
import { resolveLateVersions } from "./preview-versions.ts";
import { applyBesideRuns as apply, isFromRun } from "./runs/beside-runs.ts";
import { targetsIn } from "./views.ts";

const CLUSTERS_PER_PAGE = 50;

/** The same pipeline, but no write of it is kept, and no message of it is heard. */
function onPaper(call: Call): Call {
  const store = overlayStore(call.store);
  return {
    ...call,
    store,
    table: createTable(store),
    queue: NO_QUEUE,
    mailbox: call.mailbox ?? call,
    clients: new ClusterClientPool(call.clients.connect),
    sleep: undefined,
    onProgress: undefined,
    onEvent: undefined,
  };
}

async function resolved(call: Call, name: string): Promise<{ waiting?: Condition; warnings: string[] }> {
  const upgrade = await upgradeNamed(call.table, name);
  // The real pipeline may read the same channel at this moment, and no message here would bring a second try.
  const { waiting, warnings } = await retryOnConflict(async () => {
    await resolveTarget(call, { upgrade: name });
    const resolution = await call.table.get(RESOLUTION, keys.resolution(name));
    return isResolved(upgrade, resolution) ? resolution : undefined;
  });
  return { waiting: waiting && { reason: waiting.reason, message: waiting.message }, warnings };
}

/** An Upgrade of the files, and the name that it would be stored under. */
interface Previewed {
  resource: Upgrade;
  name: string;
}

/** What would happen once its schedule and its minReleaseAge allow is shown too, beside that wait. */
async function resolveAsIfDue(
  call: Call,
  { resource, name }: Previewed,
  { resources, run }: Input<"apply">,
): Promise<Pick<Preview, "blockers" | "waits" | "warnings">> {
  const { schedule, minReleaseAge, ...spec } = resource.spec;
  const now = await resolved(call, name);
  if (schedule || minReleaseAge)
    await apply(call, { resources: resources.map((each) => (each === resource ? { ...resource, spec } : each)), run });
  const { waiting } = schedule || minReleaseAge ? await resolved(call, name) : now;
  const repeats = schedule?.repeat
    ? ["Each tick of the schedule runs the Plans again, also on nodes that are shown as done."]
    : [];
  return {
    blockers: waiting ? [waiting] : [],
    waits: now.waiting && now.waiting.reason !== waiting?.reason ? [now.waiting] : [],
    warnings: [...now.warnings, ...repeats],
  };
}

async function stagesAnyCluster({ table }: Call, upgrade: UpgradeRecord): Promise<boolean> {
  const fleet = await selectableClusters(table, upgrade);
  return fleet
    .filter(isImported)
    .some((cluster) => (stageOf(upgrade, upgrade.scope, cluster) ?? NO_STAGE) !== NO_STAGE);
}

async function previewOfUpgrade(
  call: Call,
  { resource, name: stored }: Previewed,
  input: Input<"apply">,
  fleet: ClusterRecord[],
): Promise<Preview> {
  const { name } = resource.metadata;
  const { blockers, waits, warnings } = await resolveAsIfDue(call, { resource, name: stored }, input);
  const upgrade = await upgradeNamed(call.table, stored);
  const page = upgrade.scope ? await selectableClusters(call.table, upgrade) : fleet;
  const first = blockers.length > 0 ? undefined : await newestRollout(call, upgrade);
  if (!first) return { upgrade: name, targets: [], blockers, waits, warnings, clusters: [] };

  const lookAt = async (each: Rollout): Promise<ClusterPreview[]> => {
    const previews = await Promise.all(page.map((cluster) => previewOfCluster(call, upgrade, each, cluster)));
    return previews.filter((cluster) => cluster !== undefined);
  };
  const found = await lookAt(first);
  const added = (await resolveLateVersions(call, upgrade, found)) ? await newestRollout(call, upgrade) : undefined;
  const rollout = added ?? first;
  const clusters = excusingUnmatched(added ? await lookAt(added) : found);
  const hold = checkEnded(upgrade, rollout) ?? checkSuspended(upgrade, rollout);
  if (hold) (hold.reason === "Paused" ? waits : blockers).push(hold);
  const staged = clusters.some(({ stage }) => stage !== undefined) || (await stagesAnyCluster(call, upgrade));
  if (!staged) blockers.push(noClustersSelected(upgrade, rollout));
  const settled = settledStages(resource.spec, rollout);
  const previewed = { upgrade: name, targets: targetsIn(rollout), blockers, waits, warnings, clusters };
  return settled.length > 0 ? { ...previewed, settledStages: settled } : previewed;
}

async function pageOfFleet({ table }: Call, after: string | undefined): Promise<RecordPage<ClusterRecord>> {
  const { records, next } = await table.page(CLUSTER, { ...ranges.clusters, after, limit: CLUSTERS_PER_PAGE });
  return { records: records.filter(({ deletedAt }) => deletedAt === undefined), next };
}

/**
 * Whoever plans a standing Upgrade for the fleet is about to apply it. A run of the same files would be bound by the
 * freezes that they remove, and would not know that Upgrade's pause, approvals or failures.
 */
async function showsApply(
  { table }: Call,
  { resources, clusters, ignore, asApply }: Input<"preview">,
): Promise<boolean> {
  if (clusters || ignore?.length) return false;
  if (asApply) return true;
  const standing = new Set((await appliedUpgrades(table)).map(({ resource }) => resource.metadata.name));
  return resources.some(({ kind, metadata }) => kind === "Upgrade" && standing.has(metadata.name));
}

/** Imports, applies, resolves and plans as `run` or `apply` would, and changes nothing anywhere. */
export async function preview(real: Call, input: Input<"preview">): Promise<Output<"preview">> {
  const { resources, clusters, ignore, after } = input;
  const call = onPaper(real);
  try {
    const imported = await Promise.all(
      (clusters ?? []).map((cluster) => importCluster(call, { ...cluster, forRun: true })),
    );
    const scope = clusters && imported.map(({ cluster }) => cluster.metadata.name);
    const run = (await showsApply(call, input)) ? undefined : { clusters: scope, ignore };
    const applied = await apply(call, { resources, run });
    const { records, next } = clusters ? { records: [], next: undefined } : await pageOfFleet(call, after);
    const items: Preview[] = [];
    for (const [index, resource] of resources.filter((each) => each.kind === "Upgrade").entries()) {
      if (!run && isFromRun(resource)) continue;
      const { name } = (run && applied.items[index]) ?? resource.metadata;
      const item = await previewOfUpgrade(call, { resource, name }, { resources, run }, records);
      const whole = after === undefined && next === undefined;
      items.push(whole ? withFleetBlockers(item, resource.spec, clusters !== undefined) : item);
    }
    return { items, next, notes: applied.notes, warnings: applied.warnings };
  } finally {
    call.clients.close();
  }
}
