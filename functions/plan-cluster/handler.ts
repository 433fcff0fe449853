import { requeueIfBetweenPolls } from "../../shared/agent/calls.ts";
import { sameData } from "../../shared/data/digest.ts";
import { whenUnreachable } from "../../shared/engine/cluster/unreachable.ts";
import type { ClusterReader } from "../../shared/engine/cluster-reader.ts";
import type { ClusterContext } from "../../shared/engine/context.ts";
import { planCluster as layOutCluster, type Planned, stopped } from "../../shared/engine/planning/plan-cluster.ts";
import { keptOfSurvey } from "../../shared/engine/planning/survey.ts";
import { ClusterError } from "../../shared/errors.ts";
import type { HandlerContext } from "../../shared/handler-context.ts";
import { memoisedReader } from "../../shared/kube/memoised-reader.ts";
import type { ClusterRecord } from "../../shared/model/records/cluster-record.ts";
import { isActive } from "../../shared/model/records/node-task.ts";
import { type ClusterRolloutKey, loadClusterContext, recordDecision } from "../../shared/state/cluster-context.ts";
import { ranges } from "../../shared/state/keys.ts";
import { CLUSTER, TASK } from "../../shared/state/record-types.ts";
import { findDuplicate, refreshInventory, withProblem } from "../../shared/state/refresh-inventory.ts";
import { withRevisions } from "../../shared/state/revisions.ts";
import { openRevisions } from "../../shared/state/sealed.ts";
import { enqueue, retryOnConflict, Transaction } from "../../shared/state/transaction.ts";

/** Planning sees all that the inventory needs. A write that loses its race is made up for by the next look. */
async function recordSighting(transaction: Transaction, cluster: ClusterRecord, seen: ClusterRecord): Promise<void> {
  const undated = ({ inventory, ...rest }: ClusterRecord): unknown => [rest, { ...inventory, at: 0 }];
  if (sameData(undated(seen), undated(cluster))) return;
  transaction.put(CLUSTER, seen, cluster);
  await transaction.commit();
}

/** Or else the fleet would list the versions from before a run, until its own next look. */
async function shareInventory(
  context: HandlerContext,
  { protections }: ClusterContext,
  seen: ClusterRecord,
): Promise<void> {
  const fleets = protections?.cluster;
  if (!seen.fromRun || seen.problem || fleets?.uid === undefined || fleets.uid !== seen.uid) return;
  await recordSighting(new Transaction(context), fleets, { ...fleets, inventory: seen.inventory });
}

async function planAndRecord(
  context: HandlerContext,
  situation: ClusterContext,
  reader: ClusterReader,
): Promise<boolean> {
  const { upgrade, cluster } = situation.clusterRollout;
  const existing = await context.table.all(TASK, ranges.tasks(upgrade, cluster));
  let planned: Planned;
  try {
    const twin = await findDuplicate(context.table, situation.cluster, reader);
    planned = twin
      ? stopped(situation, existing, { standing: "failed", why: twin })
      : await layOutCluster(reader, situation, existing);
  } catch (error) {
    if (!(error instanceof ClusterError)) throw error;
    const { reason, message } = error;
    const failed = existing.filter(({ phase }) => phase === "Failed");
    const later = { ...situation, now: context.clock.now(), active: existing.filter(isActive), failed };
    if (
      !(await recordDecision(context, situation, keptOfSurvey(situation, whenUnreachable(later, { reason, message }))))
    )
      return false;
    await recordSighting(
      new Transaction(context),
      situation.cluster,
      withProblem(situation.cluster, { reason, message }, later.now),
    );
    return true;
  }
  const made = planned.changes.length > 0 ? (planned.made ?? []) : [];
  const answered = { ...planned, clusterRollout: { ...planned.clusterRollout, lostTo: undefined } };
  const decision = keptOfSurvey(situation, answered);
  if (!(await withRevisions(context, made, () => recordDecision(context, situation, decision)))) return false;
  const transaction = new Transaction(context);
  const { cluster: seen } = await refreshInventory(transaction, situation.cluster, reader);
  await recordSighting(transaction, situation.cluster, seen);
  await shareInventory(context, situation, seen);
  if (planned.unresolved) await enqueue(context, { type: "resolve-channel", upgrade, cluster });
  await enqueue(context, { type: "step-cluster", upgrade, cluster });
  return true;
}

async function planIfAsked(context: HandlerContext, key: ClusterRolloutKey): Promise<void> {
  await retryOnConflict(async () => {
    const situation = await loadClusterContext(context, key);
    if (!situation?.clusterRollout.replan) return true;
    await openRevisions(context, situation.revisions);
    const written = await context.clients.use(context, situation.cluster, (client) =>
      planAndRecord(context, situation, memoisedReader(context, situation, client)),
    );
    return written || undefined;
  });
}

/** Only reads the cluster. Whether it may be read yet is decided by `step-cluster`, which alone asks for a plan. */
export function planCluster(context: HandlerContext, { upgrade, cluster }: ClusterRolloutKey): Promise<void> {
  return requeueIfBetweenPolls(
    context,
    { type: "step-cluster", upgrade, cluster },
    planIfAsked(context, { upgrade, cluster }),
  );
}
