import { clusterPause } from "../../shared/engine/cluster/gate.ts";
import type { ReconcileRecords } from "../../shared/engine/context.ts";
import { previewCluster } from "../../shared/engine/preview/preview-cluster.ts";
import { assignCluster } from "../../shared/engine/rollout/assignment.ts";
import { checkApproval, checkStageOrder } from "../../shared/engine/rollout/stage-gate.ts";
import { ClusterError } from "../../shared/errors.ts";
import { type HandlerContext, leaseTermsIn } from "../../shared/handler-context.ts";
import { memoisedReader } from "../../shared/kube/memoised-reader.ts";
import type { Blocker, ClusterPreview } from "../../shared/model/api/views.ts";
import type { ClusterRecord } from "../../shared/model/records/cluster-record.ts";
import { isActive } from "../../shared/model/records/node-task.ts";
import type { Revision } from "../../shared/model/records/plan-record.ts";
import { type Rollout, revisionsOf } from "../../shared/model/records/rollout.ts";
import type { UpgradeRecord } from "../../shared/model/records/upgrade-record.ts";
import { loadRevisions } from "../../shared/state/cluster-context.ts";
import { protectionsOf } from "../../shared/state/clusters.ts";
import { keys, ranges } from "../../shared/state/keys.ts";
import { CLUSTER_ROLLOUT, TASK } from "../../shared/state/record-types.ts";
import { openRevisions } from "../../shared/state/sealed.ts";
import { stageNameOf } from "./views.ts";

/** Nothing, for a cluster that the Upgrade does not select. */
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
  const nothing: ClusterPreview = {
    name,
    stage: stageNameOf(clusterRollout),
    blockers: [],
    waits: [],
    notes: [],
    warnings: [],
    nodes: [],
  };
  if (clusterRollout.dropped) return { ...nothing, warnings: [clusterRollout.dropped.message] };

  const tasks = await table.all(TASK, ranges.tasks(rollout.upgrade, name));
  const revisions = new Map<string, Revision>();
  await loadRevisions(table, [...revisionsOf(rollout), ...tasks.flatMap(({ revision }) => revision || [])], revisions);
  await openRevisions(context, revisions);
  const work: ReconcileRecords = {
    ...{
      now,
      upgrade,
      rollout,
      cluster,
      protections: await protectionsOf(table, upgrade, cluster),
      clusterRollout,
      revisions,
    },
    ...{ ...leaseTermsIn(context, cluster), active: tasks.filter(isActive), failed: [], next: [] },
  };
  try {
    const found = await clients.use(context, cluster, (client) =>
      previewCluster({ ...work, reader: memoisedReader(context, work, client) }, tasks),
    );
    const turn = checkStageOrder(upgrade, rollout, clusterRollout.stage);
    const approval =
      turn?.reason === "WaitingForStage" ? checkApproval(upgrade, rollout, clusterRollout.stage) : undefined;
    const waits: Blocker[] = [turn, approval, clusterPause(work)].filter((why) => why !== undefined);
    const hasWork = found.nodes.some(({ steps }) => steps.length > 0);
    return { ...nothing, ...found, waits: hasWork ? [...waits, ...found.waits] : [] };
  } catch (error) {
    if (!(error instanceof ClusterError)) throw error;
    return { ...nothing, blockers: [{ reason: error.reason, message: error.message }] };
  }
}
