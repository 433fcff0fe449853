import type { ReconcileRecords } from "../../shared/engine/context.ts";
import { type HandlerContext, leaseTermsIn } from "../../shared/handler-context.ts";
import { type Bucket, isActive, type NodeTask } from "../../shared/model/records/node-task.ts";
import type { Revision } from "../../shared/model/records/plan-record.ts";
import { type ClusterRolloutKey, loadClusterContext, loadRevisions } from "../../shared/state/cluster-context.ts";
import { keys, ranges } from "../../shared/state/keys.ts";
import { CLUSTER_LOCK, TASK } from "../../shared/state/record-types.ts";
import { openRevisions } from "../../shared/state/sealed.ts";
import type { Table } from "../../shared/state/table.ts";

/** The most nodes that one round starts. A higher concurrency takes more rounds. */
const NEXT_IN_LINE = 25;

type Tasks = Pick<ReconcileRecords, "active" | "failed" | "next">;

/** What a round left in the table. It holds for as long as the member has that revision. */
export interface KnownTasks extends Tasks {
  clusterRolloutRevision: string;
}

async function readTasks(table: Table, { upgrade, cluster }: ClusterRolloutKey): Promise<Tasks> {
  const tasks = async (bucket: Bucket, limit: number): Promise<NodeTask[]> =>
    (await table.page(TASK, { ...ranges.tasks(upgrade, cluster, bucket), limit })).records;
  const [failed, inProgress, next] = await Promise.all([
    tasks("failed", 1),
    tasks("active", Number.POSITIVE_INFINITY),
    tasks("todo", NEXT_IN_LINE),
  ]);
  return { failed, active: inProgress.filter(isActive), next };
}

/** Reads the same few tasks however large the cluster is. */
export async function loadReconcileRecords(
  context: HandlerContext,
  key: ClusterRolloutKey,
  revisions: Map<string, Revision>,
  known?: KnownTasks,
): Promise<ReconcileRecords | undefined> {
  const { table, clock } = context;
  // The member is read first: a write that is conditional on it then covers the tasks too.
  const situation = await loadClusterContext(context, key, revisions);
  if (!situation) return undefined;
  const [{ failed, active, next }, claim] = await Promise.all([
    known?.clusterRolloutRevision === table.revisionOf(situation.clusterRollout) ? known : readTasks(table, key),
    situation.clusterRollout.slot ? undefined : table.get(CLUSTER_LOCK, keys.clusterLock(key.cluster)),
  ]);
  const digests = [...active.flatMap(({ run }) => run.revision ?? []), ...next.map(({ revision }) => revision)];
  await loadRevisions(table, digests, revisions);
  await openRevisions(context, revisions);
  const busyWith = claim?.upgrade === key.upgrade ? undefined : claim?.upgrade;
  return {
    ...situation,
    now: clock.now(),
    ...leaseTermsIn(context, situation.cluster),
    busyWith,
    active,
    failed,
    next,
  };
}
