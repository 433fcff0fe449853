import type { Condition, Reason } from "../../model/reasons.ts";
import { type ClusterRecord, isImported, labelsOf } from "../../model/records/cluster-record.ts";
import { type ClusterRollout, isStageName, LEFT, NO_STAGE, NOT_IMPORTED } from "../../model/records/cluster-rollout.ts";
import {
  type Rollback,
  type Rollout,
  slotPool,
  stageRecordOf,
  type UnresolvedFailure,
} from "../../model/records/rollout.ts";
import { documentFor, type UpgradeRecord, usesRunCluster } from "../../model/records/upgrade-record.ts";
import { checkHold } from "../calendar/hold.ts";
import {
  dropCluster,
  grantSlot,
  holdCluster,
  inheritFailure,
  isFinal,
  joinRollout,
  requestRecheck,
  wake,
} from "../cluster-state.ts";
import * as conditions from "../conditions/rollout.ts";
import { matches } from "../selectors.ts";
import { stagesOf } from "../strategy.ts";

// Assignment gives each selected cluster its stage in a rollout. The rollout's `enrolling` field tracks its progress.

interface AssignmentContext {
  now: number;
  upgrade: UpgradeRecord;
  rollout: Rollout;
  cluster: ClusterRecord;
}

/** The fleet and a run may each have a cluster record with the same name. An Upgrade uses only one of the two. */
export function isRecordFor(upgrade: UpgradeRecord, { name, fromRun = false }: ClusterRecord): boolean {
  return fromRun === usesRunCluster(upgrade, name);
}

/** `run --imported` covers only the clusters that were already imported when it was given. */
export function cameAfterRun({ run, appliedAt }: UpgradeRecord, { fromRun, importedAt }: ClusterRecord): boolean {
  return run !== undefined && !fromRun && importedAt !== undefined && importedAt > appliedAt;
}

/** A cluster's stage, or undefined if the Upgrade does not select it. */
export function stageOf(
  upgrade: UpgradeRecord,
  scope: string[] | undefined,
  cluster: ClusterRecord,
): string | undefined {
  const { spec } = upgrade.resource;
  const labels = labelsOf({ name: cluster.name, labels: documentFor(upgrade, cluster.name)?.labels ?? cluster.labels });
  if (!isRecordFor(upgrade, cluster) || cameAfterRun(upgrade, cluster)) return undefined;
  if (cluster.deletedAt !== undefined || scope?.includes(cluster.name) === false) return undefined;
  if (!matches(spec.clusters, labels)) return undefined;
  return stagesOf(spec).find(({ clusters }) => matches(clusters ?? {}, labels))?.name ?? NO_STAGE;
}

/** The cluster's record in this rollout. Returns `stored` itself if nothing changes. */
export function assignCluster(
  context: AssignmentContext,
  stored: ClusterRollout | undefined,
): ClusterRollout | undefined {
  const { now, upgrade, rollout, cluster } = context;
  if ((stored && stored.rollout > rollout.number) || !isRecordFor(upgrade, cluster)) return stored;
  const { name, fromRun } = cluster;
  const stage = stageOf(upgrade, rollout.scope, cluster);
  const current = stored?.rollout === rollout.number ? stored : undefined;
  if (rollout.rollback && !current && !isInRollback(rollout.rollback, name, stored)) return stored;
  if (stage === undefined) {
    // A rollback lists a cluster that has the release, and is no longer selected.
    const missed = rollout.rollback && cluster.deletedAt === undefined && !current && !stored?.slot;
    const listed = missed ? join(context, LEFT, stored) : current;
    if (!listed || current?.stage === LEFT) return stored;
    const why =
      cluster.deletedAt === undefined
        ? conditions.noLongerSelected(rollout.upgrade, name)
        : conditions.clusterDeleted(name);
    return dropCluster({ ...listed, stage: LEFT }, why, now);
  }
  const setAside = (stage: string, why: Condition): ClusterRollout =>
    current?.stage === stage ? current : dropCluster({ ...(current ?? join(context, stage, stored)), stage }, why, now);
  if (!isImported(cluster)) return setAside(NOT_IMPORTED, conditions.notImported(name));
  if (stage === NO_STAGE) return setAside(NO_STAGE, conditions.inNoStage(rollout.upgrade, name));
  if (!current || !isStageName(current.stage)) return followHold(context, join(context, stage, stored));
  const placed = current.stage === stage && current.fromRun === fromRun ? current : { ...current, stage, fromRun };
  return followHold(
    context,
    placed.look === rollout.look ? placed : requestRecheck({ ...placed, look: rollout.look }, now),
  );
}

/** A cluster that waits untouched is held at once. Any other is woken, for `cluster/hold.ts` to decide. */
function followHold({ now, rollout, cluster }: AssignmentContext, record: ClusterRollout): ClusterRollout {
  // A run's own record has no hold, and the run is woken when the fleet's changes.
  if (cluster.fromRun || record.dropped) return record;
  const hold = checkHold(cluster, now);
  const { standing, begun, why, due } = record;
  if (standing === "waiting")
    return hold && !begun && !rollout.rollback ? holdCluster(record, hold.why, hold.until, now) : record;
  if (why?.reason === "Held") return why.message === hold?.why.message ? record : wake(record, now);
  // A failed cluster has a timer only for the end of its hold.
  const affected = hold ? !isFinal(standing) : standing === "failed" && due !== undefined;
  return affected ? wake(record, now) : record;
}

function lastBegunIn(record: ClusterRollout | undefined): number | undefined {
  return record?.begun ? record.rollout : record?.begunIn;
}

/** A cluster that the release has not reached is not even read. */
function isInRollback({ all, named, since }: Rollback, name: string, stored: ClusterRollout | undefined): boolean {
  return named.some(({ cluster }) => cluster === name) || (all && (lastBegunIn(stored) ?? 0) >= since);
}

/** `old` is the cluster's record from before. Its slot, its Lease and what it owes its hooks pass on to this rollout. */
function join({ now, rollout, cluster }: AssignmentContext, stage: string, old?: ClusterRollout): ClusterRollout {
  const { upgrade, number, look } = rollout;
  const { name, fromRun } = cluster;
  const joined = joinRollout({ upgrade, cluster: name, fromRun, rollout: number, stage, look }, now);
  const retry = rollout.retries || rollout.rollback ? ("all" as const) : undefined;
  const { maintenance, afterHooks } = old ?? {};
  const hooks = { maintenance, afterHooks, due: maintenance && now + 1 };
  const fresh = { ...joined, ...hooks, lastWrite: old?.lastWrite, begunIn: lastBegunIn(old), retry };
  if (old && !rollout.rollback && wasLostToSameRelease(old, rollout))
    return inheritFailure({ ...fresh, lostTo: old.lostTo }, old.why, now);
  // A held cluster cannot show that a new rollout has fixed it.
  if (old && !old.slot && !rollout.rollback && toUnresolvedFailure(old) && checkHold(cluster, now))
    return inheritFailure(fresh, old.why, now);
  if (!old?.slot) return fresh;
  const { lease, unreachableSince, reachableSince } = old;
  const slot = { stage: old.slot.stage, pool: slotPool(rollout) };
  return grantSlot({ ...fresh, lease, unreachableSince, reachableSince }, slot, now);
}

/** Such a failure still counts. Otherwise each new rollout of a release that kills clusters could kill as many again. */
function wasLostToSameRelease({ standing, lostTo }: ClusterRollout, { plans }: Rollout): boolean {
  const failed = standing === "failed" || standing === "rechecking";
  return failed && plans.some(({ name, version }) => name === lostTo?.plan && version === lostTo.version);
}

/** Whether an edit to its Upgrade or its Cluster can change what this cluster does next. */
export function reactsToEdits(
  { standing, stage }: Pick<ClusterRollout, "standing" | "stage">,
  upgrade: UpgradeRecord,
): boolean {
  if (standing === "waiting" || standing === "halted") return false;
  if (standing === "held") return true;
  const soaks = upgrade.resource.spec.stages?.some(({ name, soak }) => name === stage && soak !== undefined);
  return !isFinal(standing) || (standing === "succeeded" && soaks === true);
}

// A stage counts only the clusters that are in it now, so relabelling or deleting a failed canary would clear its
// failure. The rollout therefore remembers clusters that left a stage while failed or unhealthy, in `departures`.

const MAX_UNRESOLVED = 100;
const UNHEALTHY_REASONS: Reason[] = ["NodeNotReady", "NodeFlapping", "WorkloadUnhealthy"];

export function unresolvedFailuresOf({ departures = [] }: Rollout, stage: string): UnresolvedFailure[] {
  return departures.filter((each) => each.stage === stage);
}

/** Updates the unresolved failures when a cluster leaves or rejoins a stage. Returns the same list if it is unchanged. */
export function trackStageChange(
  { upgrade, rollout, now }: Omit<AssignmentContext, "cluster">,
  before: ClusterRollout | undefined,
  after: ClusterRollout,
): { departures: Rollout["departures"]; clusterRollout: ClusterRollout } {
  const { departures } = rollout;
  const was = before?.rollout === rollout.number ? before : undefined;
  if (after.rollout !== rollout.number || was?.stage === after.stage) return { departures, clusterRollout: after };

  const specified = stagesOf(upgrade.resource.spec).map(({ name }) => name);
  const toNewStage = specified.includes(after.stage) && !stageRecordOf(rollout, after.stage);
  const stageRenamed = was && toNewStage && !specified.includes(was.stage);
  const rejoined = departures?.find(({ cluster, stage }) => cluster === after.cluster && stage === after.stage);
  const left = was && !stageRenamed && !rejoined ? toUnresolvedFailure(was) : undefined;
  if (!left && !rejoined) return { departures, clusterRollout: after };
  const others = (departures ?? []).filter((each) => each !== rejoined);
  return {
    departures: [...others, ...(left ? [left] : [])].slice(0, MAX_UNRESOLVED),
    clusterRollout: rejoined ? rejoinStage(after, rejoined, now) : after,
  };
}

function toUnresolvedFailure({ cluster, stage, standing, why, begun }: ClusterRollout): UnresolvedFailure | undefined {
  if (!why || !isStageName(stage)) return undefined;
  const failed = standing === "failed" || standing === "rechecking";
  const unhealthy = standing === "ailing" || (begun && UNHEALTHY_REASONS.includes(why.reason));
  return failed || unhealthy ? { cluster, stage, reason: why.reason, failed } : undefined;
}

/** A cluster that comes back to its stage does not start afresh: it must show that it has recovered. */
function rejoinStage(record: ClusterRollout, failure: UnresolvedFailure, now: number): ClusterRollout {
  if (record.standing !== "waiting") return record;
  const begun = { ...record, begun: true };
  return failure.failed ? inheritFailure(begun, conditions.returnedStillFailed(record.upgrade, failure), now) : begun;
}
