import type { Condition, Reason } from "../../model/reasons.ts";
import { type ClusterRecord, isImported, labelsOf } from "../../model/records/cluster-record.ts";
import { type ClusterRollout, isStageName, LEFT, NO_STAGE, NOT_IMPORTED } from "../../model/records/cluster-rollout.ts";
import { type Rollout, slotPool, type UnresolvedFailure } from "../../model/records/rollout.ts";
import { documentFor, type UpgradeRecord, usesRunCluster } from "../../model/records/upgrade-record.ts";
import { listOf } from "../../text/wording.ts";
import { dropCluster, grantSlot, inheritFailure, isFinal, joinRollout, requestRecheck } from "../cluster-state.ts";
import { matches } from "../selectors.ts";
import { stagesOf } from "../strategy.ts";
import { clusterDeleted } from "./stage-gate.ts";

export interface Enrolment {
  now: number;
  upgrade: UpgradeRecord;
  rollout: Rollout;
  cluster: ClusterRecord;
}

/** The fleet and a run may each have a record of one name, and an Upgrade goes by only one of the two. */
export function isRecordFor(upgrade: UpgradeRecord, { name, fromRun = false }: ClusterRecord): boolean {
  return fromRun === usesRunCluster(upgrade, name);
}

/** `run --imported` means the clusters that were imported when it was given. */
export function cameAfterRun({ run, appliedAt }: UpgradeRecord, { fromRun, importedAt }: ClusterRecord): boolean {
  return run !== undefined && !fromRun && importedAt !== undefined && importedAt > appliedAt;
}

/** A cluster's stage, or nothing if the Upgrade does not select it. */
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

/** Or else each new rollout of a release that kills clusters would be allowed to kill as many again. */
function lostToSameRelease({ standing, lostTo }: ClusterRollout, { plans }: Rollout): boolean {
  const failed = standing === "failed" || standing === "rechecking";
  return failed && plans.some(({ name, version }) => name === lostTo?.plan && version === lostTo.version);
}

/** A slot, with its Lease, passes from one rollout to the next. */
function joined({ now, rollout, cluster }: Enrolment, stage: string, old: ClusterRollout | undefined): ClusterRollout {
  const { upgrade, number, look } = rollout;
  const fresh = joinRollout(
    { upgrade, cluster: cluster.name, fromRun: cluster.fromRun, rollout: number, stage, look },
    now,
  );
  if (old && lostToSameRelease(old, rollout)) {
    return inheritFailure({ ...fresh, lostTo: old.lostTo }, old.why, now);
  }
  if (!old?.slot) return fresh;
  const { lease, unreachableSince, reachableSince } = old;
  const slot = { stage: old.slot.stage, pool: slotPool(rollout) };
  return grantSlot({ ...fresh, lease, unreachableSince, reachableSince }, slot, now);
}

function inNoStage({ upgrade, cluster }: Enrolment): Condition {
  return {
    reason: "NoStage",
    message: `Upgrade ${upgrade.resource.metadata.name} selects cluster ${cluster.name}, but none of its stages does. Label the cluster, or add a last stage with no selector.`,
  };
}

export function notImported(cluster: string): Condition {
  return {
    reason: "NotImported",
    message: `Cluster ${cluster} is declared, and has no credential yet. To import it: fleetroll import ${cluster} --kubeconfig FILE`,
  };
}

function leaving({ upgrade, cluster }: Enrolment): Condition {
  if (cluster.deletedAt !== undefined) return clusterDeleted(cluster.name);
  const { name } = upgrade.resource.metadata;
  return { reason: "NotSelected", message: `Upgrade ${name} no longer selects cluster ${cluster.name}.` };
}

/** What a cluster is to this rollout. The very member that was given, if nothing changes. */
export function assignCluster(
  enrolment: Enrolment,
  clusterRollout: ClusterRollout | undefined,
): ClusterRollout | undefined {
  const { now, upgrade, rollout, cluster } = enrolment;
  if ((clusterRollout && clusterRollout.rollout > rollout.number) || !isRecordFor(upgrade, cluster))
    return clusterRollout;
  const stage = stageOf(upgrade, rollout.scope, cluster);
  const current = clusterRollout?.rollout === rollout.number ? clusterRollout : undefined;
  if (stage === undefined) {
    return !current || current.stage === LEFT
      ? clusterRollout
      : dropCluster({ ...current, stage: LEFT }, leaving(enrolment), now);
  }
  const outside = (stage: string, why: Condition): ClusterRollout =>
    current?.stage === stage
      ? current
      : dropCluster({ ...(current ?? joined(enrolment, stage, clusterRollout)), stage }, why, now);
  if (!isImported(cluster)) return outside(NOT_IMPORTED, notImported(cluster.name));
  if (stage === NO_STAGE) return outside(NO_STAGE, inNoStage(enrolment));
  if (!current || !isStageName(current.stage)) return joined(enrolment, stage, clusterRollout);
  const { fromRun } = cluster;
  const placed = current.stage === stage && current.fromRun === fromRun ? current : { ...current, stage, fromRun };
  return placed.look === rollout.look ? placed : requestRecheck({ ...placed, look: rollout.look }, now);
}

/** Whether an edit to its Upgrade or its Cluster can change what this member does next. */
export function reactsToEdits(clusterRollout: ClusterRollout, upgrade: UpgradeRecord): boolean {
  if (clusterRollout.standing === "waiting" || clusterRollout.standing === "halted") return false;
  const { stages } = upgrade.resource.spec;
  const soaks = stages?.some(({ name, soak }) => name === clusterRollout.stage && soak !== undefined);
  return !isFinal(clusterRollout.standing) || (clusterRollout.standing === "succeeded" && soaks === true);
}

// A stage's counts follow its clusters, so the rollout remembers those that left a stage while failed or unhealthy.

const MAX_DEPARTURES = 100;
const SIGNS_OF_HARM: Reason[] = ["NodeNotReady", "NodeFlapping", "WorkloadUnhealthy"];

function departureOf({ cluster, stage, standing, why, begun }: ClusterRollout): UnresolvedFailure | undefined {
  if (!why || !isStageName(stage)) return undefined;
  const failed = standing === "failed" || standing === "rechecking";
  const unhealthy = standing === "ailing" || (begun && SIGNS_OF_HARM.includes(why.reason));
  return failed || unhealthy ? { cluster, stage, reason: why.reason, failed } : undefined;
}

/** A cluster that comes back to its stage is not new there: it has to show that it has recovered. */
function returned(clusterRollout: ClusterRollout, { failed, reason }: UnresolvedFailure, now: number): ClusterRollout {
  if (clusterRollout.standing !== "waiting") return clusterRollout;
  if (!failed) return { ...clusterRollout, begun: true };
  const message = `Cluster ${clusterRollout.cluster} had failed with ${reason} when it left stage ${clusterRollout.stage}, and has not recovered. To try it again: fleetroll retry ${clusterRollout.upgrade} ${clusterRollout.cluster}`;
  return inheritFailure({ ...clusterRollout, begun: true }, { reason, message }, now);
}

/** The rollout's departures, and the member, once it has moved. The very list that was given, if that is unchanged. */
export function trackStageChange(
  { upgrade, rollout, now }: { upgrade: UpgradeRecord; rollout: Rollout; now: number },
  before: ClusterRollout | undefined,
  after: ClusterRollout,
): { departures: UnresolvedFailure[] | undefined; clusterRollout: ClusterRollout } {
  const { departures } = rollout;
  const was = before?.rollout === rollout.number ? before : undefined;
  if (after.rollout !== rollout.number || was?.stage === after.stage) return { departures, clusterRollout: after };

  const specified = stagesOf(upgrade.resource.spec).map(({ name }) => name);
  const toNewStage = specified.includes(after.stage) && !rollout.stages.some(({ name }) => name === after.stage);
  const renamed = was && toNewStage && !specified.includes(was.stage);
  const back = departures?.find(({ cluster, stage }) => cluster === after.cluster && stage === after.stage);
  const left = was && !renamed && !back ? departureOf(was) : undefined;
  if (!left && !back) return { departures, clusterRollout: after };
  const kept = (departures ?? []).filter((each) => each !== back);
  return {
    departures: [...kept, ...(left ? [left] : [])].slice(0, MAX_DEPARTURES),
    clusterRollout: back ? returned(after, back, now) : after,
  };
}

export function unresolvedFailuresOf({ departures = [] }: Rollout, stage: string): UnresolvedFailure[] {
  return departures.filter((each) => each.stage === stage);
}

export function describeUnresolved(stage: string, departures: UnresolvedFailure[]): string {
  const names = listOf(departures.map(({ cluster, reason }) => `${cluster} (${reason})`));
  return `${departures.length === 1 ? "Cluster" : "Clusters"} ${names} left stage ${stage} while failed or unhealthy`;
}

export function unresolvedFailure(upgrade: string, stage: string, departures: UnresolvedFailure[]): Condition {
  return {
    reason: "UnresolvedFailure",
    message: `${describeUnresolved(stage, departures)}, so the next stage waits. If the release is not at fault: fleetroll skip ${upgrade} --stage ${stage}`,
  };
}
