import { requestRetry } from "../../../shared/engine/cluster-state.ts";
import { skipClusterOrNode } from "../../../shared/engine/rollout/commands.ts";
import { describeTargets } from "../../../shared/engine/rollout/conclusion.ts";
import { UserError } from "../../../shared/errors.ts";
import type { ApiContext } from "../../../shared/handler-context.ts";
import type { Input } from "../../../shared/model/api/operations.ts";
import type { Receipt } from "../../../shared/model/api/replies.ts";
import { hasStopped } from "../../../shared/model/phases.ts";
import { type ClusterRollout, type ClusterState, isStageName } from "../../../shared/model/records/cluster-rollout.ts";
import type { NewEvent } from "../../../shared/model/records/event.ts";
import { type Rollout, rolloutName } from "../../../shared/model/records/rollout.ts";
import { changeClusterRollout, readClusterRollouts } from "../../../shared/state/cluster-rollouts.ts";
import { keys, ranges } from "../../../shared/state/keys.ts";
import { CLUSTER_ROLLOUT, TASK } from "../../../shared/state/record-types.ts";
import { listOf } from "../../../shared/text/wording.ts";
import { leftBehind } from "../left-behind.ts";
import { clusterNamed, notFound } from "../lookup.ts";
import { untilClustersStop } from "./in-flight.ts";
import { type Addressed, addresseeOf, requireSameFailures, resolveFirst, rolloutFor } from "./order.ts";
import { allowInherited, heldBack, revive } from "./revive.ts";

type AimedOrder = Input<"retry">;

/** A receipt names what it has covered, short of a whole fleet. */
const MAX_NAMED = 100;

/** All that stand like this, or those of them that the order lists. */
async function failedOnes(
  { table }: ApiContext,
  order: AimedOrder,
  rollout: Rollout,
  standings: ClusterState[],
): Promise<ClusterRollout[]> {
  const { node, failedWith, clusters } = order;
  if (node !== undefined) throw new UserError("A node needs its cluster: write CLUSTER/NODE.");
  const pages = standings.map((standing) =>
    readClusterRollouts(table, rollout, { standing, limit: Number.POSITIVE_INFINITY }),
  );
  const listed = clusters && new Set(clusters);
  const aimed = (await Promise.all(pages))
    .flatMap(({ clusterRollouts }) => clusterRollouts)
    .filter(
      ({ cluster, why }) => (listed?.has(cluster) ?? true) && (failedWith === undefined || why?.reason === failedWith),
    );
  if (aimed.length > 0 || (failedWith === undefined && !clusters?.length)) return aimed;
  const among = clusters?.length ? ` among ${listOf(clusters)}` : "";
  const cause = failedWith === undefined ? "" : ` with ${failedWith}`;
  throw new UserError(`No cluster of rollout ${rolloutName(rollout)}${among} has failed${cause}.`, "conflict");
}

async function namedOne(
  { table }: ApiContext,
  order: AimedOrder,
  rollout: Rollout,
  cluster: string,
): Promise<ClusterRollout> {
  const { node, failedWith, clusters } = order;
  if (failedWith !== undefined) throw new UserError("Give either cluster or failedWith.");
  if (clusters !== undefined) throw new UserError("Give either cluster or clusters.");
  await clusterNamed(table, cluster);
  const clusterRollout = await table.get(CLUSTER_ROLLOUT, keys.clusterRollout(order.upgrade, cluster));
  if (clusterRollout?.rollout !== rollout.number || !isStageName(clusterRollout.stage)) {
    throw new UserError(
      `Cluster ${cluster} takes no part in rollout ${rolloutName(rollout)}. To see why: fleetroll explain ${cluster}`,
      "not-found",
    );
  }
  if (node === undefined || node === clusterRollout.why?.node || !clusterRollout.planned?.total) return clusterRollout;
  const nodes = (await table.all(TASK, ranges.tasks(order.upgrade, cluster))).map((task) => task.node);
  if (nodes.includes(node)) return clusterRollout;
  throw notFound("node", node, nodes, `To list those that the Plans select: fleetroll get nodes --cluster ${cluster}`);
}

/** The clusters that the order covers. One that lists them is not refused for a failure elsewhere. */
async function aimOf(
  call: ApiContext,
  order: AimedOrder,
  seen: Addressed,
  standings: ClusterState[],
): Promise<ClusterRollout[]> {
  const named = order.cluster === undefined ? undefined : await namedOne(call, order, seen.rollout, order.cluster);
  const clusterRollouts = named ? [named] : await failedOnes(call, order, seen.rollout, standings);
  if (order.clusters === undefined) await requireSameFailures(call, order, seen, named);
  return clusterRollouts;
}

/** A cluster that was picked for its failure is left alone if it has got over that meanwhile. */
async function changeClusterRollouts(
  call: ApiContext,
  order: AimedOrder,
  clusterRollouts: ClusterRollout[],
  change: (clusterRollout: ClusterRollout) => ClusterRollout,
): Promise<void> {
  const stillAimedAt = (picked: ClusterRollout, clusterRollout: ClusterRollout): boolean =>
    order.cluster !== undefined || clusterRollout.standing === picked.standing || clusterRollout.standing === "failed";
  await Promise.all(
    clusterRollouts.map((picked) =>
      changeClusterRollout(call, picked, (clusterRollout) =>
        stillAimedAt(picked, clusterRollout) ? change(clusterRollout) : undefined,
      ),
    ),
  );
}

function subjectOf({ cluster, node }: AimedOrder, clusterRollouts: ClusterRollout[]): string {
  if (node !== undefined) return `node ${node} of cluster ${cluster}`;
  return `${clusterRollouts.length === 1 ? "cluster" : "clusters"} ${listOf(
    clusterRollouts.map((clusterRollout) => clusterRollout.cluster),
    MAX_NAMED,
  )}`;
}

function retryMessage(
  order: AimedOrder,
  { rollout }: Addressed,
  clusterRollouts: ClusterRollout[],
  allowed: string[],
): string {
  const name = rolloutName(rollout);
  return [
    clusterRollouts.length > 0
      ? `Rollout ${name} tries ${subjectOf(order, clusterRollouts)} again.`
      : `Upgrade ${order.upgrade} goes on.`,
    ...(rollout.phase === "Aborted" ? [`The abort of ${describeTargets(rollout)} is lifted.`] : []),
    ...(allowed.length > 0 ? [`It may install ${listOf(allowed, MAX_NAMED)} again.`] : []),
  ].join(" ");
}

export async function retry(call: ApiContext, order: AimedOrder): Promise<Receipt> {
  const whole = order.cluster === undefined && order.failedWith === undefined;
  const before = await addresseeOf(call, order);
  // Right after an `apply`, the abort to lift is the one that holds back what was applied.
  if (whole && before.resolution?.aborted) await resolveFirst(call, order);
  const allowedFirst = whole && !before.rollout && (await allowInherited(call, order));
  if (allowedFirst) return allowedFirst;
  const seen = await rolloutFor(call, order);
  const { rollout, resolution } = seen;
  const standings: ClusterState[] =
    rollout.phase === "Failed" ? ["failed", "rechecking", "unmatched"] : ["failed", "rechecking"];
  const clusterRollouts = await aimOf(call, order, seen, standings);
  const allowed = whole ? heldBack(resolution) : [];
  const lifts = whole && allowed.length + (resolution?.barred?.length ?? 0) > 0;
  if (clusterRollouts.length === 0 && !hasStopped(rollout.phase) && !lifts)
    return { message: `Rollout ${rolloutName(rollout)} has nothing to retry.`, warnings: [] };
  await changeClusterRollouts(call, order, clusterRollouts, (clusterRollout) =>
    requestRetry(clusterRollout, order.node, call.clock.now()),
  );
  const message = retryMessage(order, seen, clusterRollouts, allowed);
  const event: NewEvent = { type: "Retried", message, cluster: order.cluster, node: order.node };
  const { warnings } = await revive(call, order, { seen, from: ["Failed", "Aborted"], lifts, event });
  const everywhere = `Rollout ${rolloutName(rollout)} had been aborted, and now goes on in every cluster. To stop it again: fleetroll abort ${order.upgrade}`;
  const lost = clusterRollouts.filter(({ lostTo }) => lostTo).map(({ cluster }) => cluster);
  const stillLost = `A lost cluster stays Failed unless it answers: ${listOf(lost)}. To go on without one: fleetroll skip ${order.upgrade} CLUSTER`;
  return {
    message,
    warnings: [
      ...(lost.length > 0 ? [stillLost] : []),
      ...(!whole && rollout.phase === "Aborted" ? [everywhere] : []),
      ...warnings,
    ],
  };
}

export async function skip(call: ApiContext, order: AimedOrder): Promise<Receipt> {
  const seen = await rolloutFor(call, order);
  const clusterRollouts = await aimOf(call, order, seen, ["failed"]);
  const name = rolloutName(seen.rollout);
  if (clusterRollouts.length === 0) {
    throw new UserError(
      `Rollout ${name} has no failed cluster. Name what to skip: fleetroll skip ${order.upgrade} CLUSTER[/NODE]`,
      "conflict",
    );
  }
  if (order.node === undefined && clusterRollouts.every(({ standing }) => standing === "succeeded")) {
    return { message: `Cluster ${order.cluster} has succeeded already, so there is nothing to skip.`, warnings: [] };
  }
  const left = await leftBehind(call.table, clusterRollouts, order.node);
  await changeClusterRollouts(call, order, clusterRollouts, (clusterRollout) =>
    skipClusterOrNode(clusterRollout, order.node, call.by, call.clock.now()),
  );
  const message = `Rollout ${name} skips ${subjectOf(order, clusterRollouts)}.`;
  const event: NewEvent = { type: "Skipped", message, cluster: order.cluster, node: order.node };
  const { warnings } = await revive(call, order, { seen, from: ["Failed"], event });
  await untilClustersStop(
    call,
    clusterRollouts.flatMap(({ cluster, slot }) => (slot ? cluster : [])),
  );
  return { message, warnings: [...left, ...warnings] };
}
