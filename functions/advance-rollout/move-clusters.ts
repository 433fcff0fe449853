import { owesExpiryNotice } from "../../shared/engine/cluster/refresh.ts";
import { grantSlot, requestRecheck, requestSurvey, startLooking } from "../../shared/engine/cluster-state.ts";
import type { RolloutContext } from "../../shared/engine/rollout/assess.ts";
import type { StageAssessment } from "../../shared/engine/rollout/assess-stage.ts";
import { reactsToEdits } from "../../shared/engine/rollout/assignment.ts";
import { applyBulkCommand } from "../../shared/engine/rollout/commands.ts";
import { ASSIGNMENTS_PER_MOVE, countMoves, movesLeft, withGrant } from "../../shared/engine/rollout/slots.ts";
import { checkEnded, checkStopped } from "../../shared/engine/rollout/stage-gate.ts";
import { stagesOf } from "../../shared/engine/strategy.ts";
import type { ClusterRecord } from "../../shared/model/records/cluster-record.ts";
import { CLUSTER_STATES, type ClusterRollout, type ClusterState } from "../../shared/model/records/cluster-rollout.ts";
import { type BulkCommand, type CheckRequest, type Rollout, slotPool } from "../../shared/model/records/rollout.ts";
import type { UpgradeRecord } from "../../shared/model/records/upgrade-record.ts";
import { nextSelected, removeSelection } from "../../shared/state/bulk-commands.ts";
import {
  CLUSTERS_PER_TRANSACTION,
  changeClusterRollouts,
  inTransactions,
  namesIn,
  PAGE,
  putClusterRollout,
  readClusterRollouts,
  readStateIndex,
  stepMessage,
  wakeClusters,
  wakeClustersInProgress,
} from "../../shared/state/cluster-rollouts.ts";
import { clustersFor } from "../../shared/state/clusters.ts";
import { keys, ranges } from "../../shared/state/keys.ts";
import { CLUSTER, CLUSTER_LOCK, ROLLOUT, UPGRADE } from "../../shared/state/record-types.ts";
import { assignClusters, isCurrent } from "../../shared/state/rollouts.ts";
import type { RecordPage } from "../../shared/state/table.ts";
import { enqueue, paceOf, type State, Transaction } from "../../shared/state/transaction.ts";
import type { PageResult } from "./turn.ts";

// The writes that move many clusters: into stages, out of waiting, into slots, and back for another check or try.
// Each does one page. The rollout's record says where the next one begins.

function pageSize(state: State, rollout: Rollout, clustersPerMove = 1): number {
  return Math.min(PAGE, clustersPerMove * movesLeft(rollout, paceOf(state), state.clock.now()));
}

async function nextClusters(
  { table }: State,
  upgrade: UpgradeRecord,
  { scope, enrolling }: Rollout,
  limit: number,
): Promise<RecordPage<ClusterRecord>> {
  const after = enrolling?.after;
  if (!scope) return table.page(CLUSTER, { ...ranges.clusters, limit, after });
  const remaining = scope.filter((name) => after === undefined || name > after).sort();
  const names = remaining.slice(0, limit);
  const next = remaining.length > limit ? names.at(-1) : undefined;
  return { records: await clustersFor(table, upgrade, names), next };
}

/** Assigns the next page of clusters to stages. A page that loses a race is simply done again. */
export async function assignNextPage(state: State, upgrade: UpgradeRecord, rollout: Rollout): Promise<PageResult> {
  const { records, next } = await nextClusters(state, upgrade, rollout, pageSize(state, rollout, ASSIGNMENTS_PER_MOVE));
  let { edited } = rollout;
  const written = await inTransactions(state, records, async (clusters) => {
    const transaction = new Transaction(state);
    const { changed, affected } = await assignClusters(transaction, upgrade, rollout, clusters);
    if (changed) transaction.requireUnchanged(UPGRADE, upgrade);
    for (const clusterRollout of affected) {
      // Woken now, this rollout's clusters could only poll until the last page is done.
      if (clusterRollout.rollout === rollout.number) edited = true;
      else transaction.send(stepMessage(clusterRollout));
    }
    for (const cluster of clusters.filter((each) => owesExpiryNotice(upgrade, each, state.clock.now()))) {
      transaction.send({ type: "observe-cluster", cluster: cluster.name, fromRun: cluster.fromRun });
    }
    return transaction.commit();
  });
  const moves = records.length / ASSIGNMENTS_PER_MOVE;
  // If this Upgrade was already outdated, no cluster seemed to need a move, and the page must not count as done.
  if (written.includes(false) || !(await isCurrent(state.table, upgrade))) return { moves };
  const enrolling = next === undefined ? undefined : { after: next };
  // Clusters may have changed their stages, so a check starts afresh, and so does the count of slots.
  return { moves, advanced: true, change: { enrolling, edited, checking: undefined, slotChanges: undefined } };
}

export function wasEdited(upgrade: UpgradeRecord, rollout: Rollout): boolean {
  return rollout.edited === true || rollout.calendarChange !== upgrade.calendarChange;
}

/** Wakes the clusters that an edit, a pause, a resume or the rollout's end concerns. */
export async function wakeAffected(state: State, upgrade: UpgradeRecord, rollout: Rollout): Promise<PageResult> {
  if (wasEdited(upgrade, rollout)) {
    const inAnyStage = CLUSTER_STATES.map((standing) => ({ standing, stage: undefined }));
    const succeeded = stagesOf(upgrade.resource.spec).map(({ name }) => ({
      standing: "succeeded" as const,
      stage: name,
    }));
    const reacting = [...inAnyStage, ...succeeded].filter(({ standing, stage = "" }) =>
      reactsToEdits({ standing, stage }, upgrade),
    );
    await wakeClusters(state, rollout, reacting);
  } else await wakeClustersInProgress(state, rollout);
  // Their hooks are to hear of the end now, and not at their next check.
  if (upgrade.resource.spec.hooks && checkEnded(upgrade, rollout))
    await wakeClusters(state, rollout, [{ standing: "halted" }, { standing: "held" }]);
  const { calendarChange } = upgrade;
  return { moves: 0, change: { edited: undefined, calendarChange, told: checkStopped(upgrade, rollout)?.reason } };
}

type Request = (clusterRollout: ClusterRollout, now: number) => ClusterRollout;

/** Makes a request of the next page of clusters in a state. Gives their number, and where the page after it begins. */
async function requestOfPage(
  state: State,
  rollout: Rollout,
  which: { standing: ClusterState; stage?: string; after?: string },
  request: Request,
): Promise<{ moves: number; next?: string }> {
  const { records, next } = await readStateIndex(state.table, rollout, { ...which, limit: pageSize(state, rollout) });
  await changeClusterRollouts(state, rollout, namesIn(records), (current, now) =>
    current.standing === which.standing && current.stage === (which.stage ?? current.stage)
      ? request(current, now)
      : undefined,
  );
  return { moves: Math.max(1, records.length), next };
}

/** Wakes the next page of a stage's waiting clusters, so that they are planned. */
export async function wakeStage(
  state: State,
  rollout: Rollout,
  { name, counts }: StageAssessment,
): Promise<PageResult> {
  const standing = counts.halted ? "halted" : "waiting";
  const { moves, next } = await requestOfPage(state, rollout, { standing, stage: name }, startLooking);
  return { moves, advanced: next !== undefined, change: { wokenAt: state.clock.now() } };
}

/** Wakes those of these clusters that wait for their stage. False if there are none. */
export async function wakeWaiting(state: State, rollout: Rollout, clusterRollouts: ClusterRollout[]): Promise<boolean> {
  const waits = ({ standing }: ClusterRollout): boolean => standing === "waiting" || standing === "halted";
  const waiting = namesIn(clusterRollouts.filter(waits));
  await changeClusterRollouts(state, rollout, waiting, (current, now) =>
    waits(current) ? startLooking(current, now) : undefined,
  );
  return waiting.length > 0;
}

/**
 * Has the next page of clusters checked. One that had succeeded does so again only once it has answered, has no new
 * node, and passes the checks. The stage learns of the request with the last page.
 */
export async function checkNextPage(state: State, rollout: Rollout, request: CheckRequest): Promise<PageResult> {
  const { kind, stage, requester, at, after } = request;
  const pagedAt = state.clock.now();
  const { moves, next } = await (kind === "survey"
    ? requestOfPage(state, rollout, { standing: "waiting", after }, requestSurvey)
    : requestOfPage(state, rollout, { standing: "succeeded", stage, after }, requestRecheck));
  if (next !== undefined) return { moves, advanced: true, change: { checking: { ...request, pagedAt, after: next } } };
  if (kind === "survey") return { moves, change: { checking: undefined, surveyed: true } };
  const sent = kind === "final" ? { lastLookAt: at } : { recheckAt: pagedAt };
  const stages = rollout.stages.map((record) => (record.name === requester ? { ...record, ...sent } : record));
  // The next grant of slots relies on this check, so it first waits for the counters.
  return { moves, change: { checking: undefined, stages, slotChanges: undefined } };
}

/** Retries or skips the next page of a bulk command's clusters. */
export async function commandNextPage(state: State, rollout: Rollout, command: BulkCommand): Promise<PageResult> {
  const clusters = await nextSelected(state.table, rollout, command, pageSize(state, rollout));
  await changeClusterRollouts(state, rollout, clusters, (current, now) => applyBulkCommand(command, current, now));
  const others = rollout.commands?.slice(1) ?? [];
  if (clusters.length > 0) {
    const commands = [{ ...command, done: command.done + clusters.length }, ...others];
    return { moves: clusters.length, advanced: true, change: { commands } };
  }
  await removeSelection(state, rollout, command);
  return { moves: 0, change: { commands: others.length > 0 ? others : undefined } };
}

/** Grants slots to an open stage's first ready clusters, by name. False if no cluster could be admitted. */
export async function admit(state: State, context: RolloutContext, stage: string, free: number): Promise<boolean> {
  const { rollout } = context;
  const limit = Math.min(free, CLUSTERS_PER_TRANSACTION, pageSize(state, rollout));
  const { clusterRollouts } = await readClusterRollouts(state.table, rollout, { standing: "ready", stage, limit });
  return grantSlots(state, context, stage, clusterRollouts);
}

/**
 * The write changes the rollout and is conditional on it, so if two handlers counted the same free slots, only one wins.
 * An expedited cluster does not start its stage, whose other clusters still need the evidence of the stage before.
 */
export async function grantSlots(
  state: State,
  context: RolloutContext,
  stage: string,
  clusterRollouts: ClusterRollout[],
): Promise<boolean> {
  const { table, clock } = state;
  const { rollout, slotChanges: seen } = context;
  const locks = await Promise.all(
    clusterRollouts.map(({ cluster }) => table.get(CLUSTER_LOCK, keys.clusterLock(cluster))),
  );
  // Another Upgrade has locked these. Once woken, they find that out and stop being `ready`.
  await enqueue(state, ...clusterRollouts.filter((_record, index) => locks[index]).map(stepMessage));
  const unlocked = clusterRollouts.filter((_record, index) => !locks[index]);
  if (unlocked.length === 0) return false;

  const transaction = new Transaction(state);
  const slot = { stage, pool: slotPool(rollout) };
  for (const clusterRollout of unlocked) {
    putClusterRollout(transaction, grantSlot(clusterRollout, slot, clock.now()), clusterRollout);
    transaction.send(stepMessage(clusterRollout));
  }
  // It counts as a full transaction, so that the rollout's record is mostly free for a person's command.
  const paced = countMoves(rollout, paceOf(state), clock.now(), CLUSTERS_PER_TRANSACTION);
  const opens = unlocked.some(({ expedited }) => !expedited);
  const stages = withGrant(rollout, stage, clock.now(), opens);
  const slotChanges = seen && { ...seen, granted: seen.granted + unlocked.length };
  transaction.put(ROLLOUT, { ...rollout, ...paced, stages, slotChanges, worked: true }, rollout);
  await transaction.commit();
  return true;
}
