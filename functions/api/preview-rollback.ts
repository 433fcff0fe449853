import pMap from "p-map";
import { checkPaused } from "../../shared/engine/rollout/stage-gate.ts";
import type { ApiContext } from "../../shared/handler-context.ts";
import { CLUSTERS_PER_PAGE, type Input, type Output } from "../../shared/model/api/operations.ts";
import { type ClusterRecord, isLive } from "../../shared/model/records/cluster-record.ts";
import type { UpgradeRecord } from "../../shared/model/records/upgrade-record.ts";
import { clustersFor, selectableClusters } from "../../shared/state/clusters.ts";
import { ranges } from "../../shared/state/keys.ts";
import { CLUSTER } from "../../shared/state/record-types.ts";
import type { RecordPage } from "../../shared/state/table.ts";
import { A_PAGE_AT_ONCE, dryRunContext, previewOfCluster } from "./preview.ts";
import { loadRollout } from "./steer/command.ts";
import { checkCanRollBack, startRollback } from "./steer/rollback.ts";
import { targetsIn } from "./views.ts";

async function pageOfClusters(
  { table }: ApiContext,
  upgrade: UpgradeRecord,
  { cluster, after }: Input<"previewRollback">,
): Promise<RecordPage<ClusterRecord>> {
  if (cluster !== undefined) return { records: await clustersFor(table, upgrade, [cluster]) };
  if (upgrade.scope) return { records: await selectableClusters(table, upgrade) };
  return await table.page(CLUSTER, { ...ranges.clusters, after, limit: CLUSTERS_PER_PAGE });
}

/** Starts the rollback in memory, and plans one page of its clusters. */
export async function previewRollback(
  real: ApiContext,
  input: Input<"previewRollback">,
): Promise<Output<"previewRollback">> {
  const context = dryRunContext(real);
  const empty = { upgrade: input.upgrade, targets: [], blockers: [], waits: [], warnings: [], clusters: [] };
  try {
    const refusal = await checkCanRollBack(context, input);
    if (refusal) return { ...empty, blockers: [refusal] };
    const started = await startRollback(context, input);
    const { upgrade, rollout } = await loadRollout(context, { upgrade: input.upgrade });
    const { records, next } = await pageOfClusters(context, upgrade, input);
    const found = await pMap(
      records.filter(isLive),
      (each) => previewOfCluster(context, upgrade, rollout, each),
      A_PAGE_AT_ONCE,
    );
    const pause = checkPaused(upgrade);
    const clusters = found.filter((cluster) => cluster !== undefined);
    const warnings = started.warnings.filter((warning) => warning !== pause?.message);
    return { ...empty, targets: targetsIn(rollout), waits: pause ? [pause] : [], warnings, clusters, next };
  } finally {
    context.clients.close();
  }
}
