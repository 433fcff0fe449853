import type { Condition, Reason } from "../../model/reasons.ts";
import type { ClusterRecord, Identity } from "../../model/records/cluster-record.ts";
import {
  type BulkCommand,
  type Rollout,
  rolloutName,
  type TargetPlan,
  type UnresolvedFailure,
  usesRecipes,
} from "../../model/records/rollout.ts";
import type { Pause } from "../../model/records/upgrade-record.ts";
import { listOf } from "../../text/wording.ts";
import { formatTime } from "../../time/format-time.ts";
import { toGoOn } from "./rollback.ts";

// Why a rollout has ended.

export function upgradeDeleted(upgrade: string): Condition {
  return { reason: "UpgradeDeleted", message: `Upgrade ${upgrade} was deleted.` };
}

/** `successor` names the newer rollout, if that is known. */
export function superseded(rollout: Pick<Rollout, "upgrade" | "number">, successor = "a newer one"): Condition {
  return { reason: "Superseded", message: `Rollout ${rolloutName(rollout)} was superseded by ${successor}.` };
}

export function rolloutAborted(rollout: Rollout): Condition {
  const message = `Rollout ${rolloutName(rollout)} was aborted. ${toGoOn(rollout)}`;
  return { reason: "Aborted", message };
}

export function rolloutFailed(rollout: Rollout): Condition {
  const message = `Rollout ${rolloutName(rollout)} has failed, and starts no further node. To go on: fleetroll retry ${rollout.upgrade}`;
  return { reason: "RolloutFailed", message };
}

/** `example` is one node's message. */
export function everyNodeIsNewer(example: string): Condition {
  const message = `Every node is newer than the version that was named, so there is nothing to upgrade. ${example} Name a newer version. An upgrade never goes back; to undo one: fleetroll rollback UPGRADE`;
  return { reason: "AlreadyNewer", message };
}

// Why a whole rollout waits.

export const APPLYING: Condition = {
  reason: "Resolving",
  message: "A large apply is being stored. Nothing starts until all of it is.",
};

export const SORTING: Condition = { reason: "Planning", message: "The clusters are being sorted into stages." };

export function commandInProgress({ action, by, done, total }: BulkCommand): Condition {
  const message = `The ${action} by ${by} has reached ${done} of its ${total} clusters. No other cluster starts until it has reached all.`;
  return { reason: "Planning", message };
}

/** With no `upgrade`, it is `pause --all`. */
export function paused({ by, at, reason }: Pause, upgrade?: string): Condition {
  const subject = upgrade === undefined ? "Everything" : `Upgrade ${upgrade}`;
  const message = `${subject} was paused by ${by} at ${formatTime(at)}${reason ? ` (${reason})` : ""}. To go on: fleetroll resume ${upgrade ?? "--all"}`;
  return { reason: "Paused", message };
}

export function targetExcluded({ name, version, distribution }: TargetPlan): Condition {
  const message = `${version}, the target ${distribution ? "for" : "of Plan"} ${name}, is in the Upgrade's excludeVersions. Nothing starts until there is another target.`;
  return { reason: "VersionExcluded", message };
}

export function selectorMatchesNoCluster({ upgrade, scope }: Rollout, selector: string): Condition {
  const message = `Upgrade ${upgrade} selects no cluster${scope ? ` among ${listOf(scope)}` : ""} with ${selector}. Import or label one, or fix the selector.`;
  return { reason: "NoClustersSelected", message };
}

// Why a stage waits.

export function waitingForStage(stage: string, previous: string): Condition {
  return { reason: "WaitingForStage", message: `Stage ${stage} comes after stage ${previous}.` };
}

export function waitingForRecheck(stage: string, previous: string): Condition {
  const message = `Stage ${stage} starts once stage ${previous} has been checked again, and is healthy.`;
  return { reason: "WaitingForStage", message };
}

export function stageRemoved(stage: string): Condition {
  return { reason: "WaitingForStage", message: `Stage ${stage} is gone, and its clusters are being sorted again.` };
}

/** `outdated`: it was approved, but for other Plans or settings. */
export function approvalNeeded(rollout: Rollout, stage: string, outdated: boolean): Condition {
  const changed = usesRecipes(rollout) ? "its versions or settings" : "its Plans";
  const message = `Stage ${stage} needs approval${outdated ? ` again, because ${changed} have changed` : ""}. To give it: fleetroll approve ${rollout.upgrade} ${stage}`;
  return { reason: "ApprovalNeeded", message };
}

export function soaking(stage: string, until: number): Condition {
  return { reason: "Soaking", message: `Stage ${stage} soaks until ${formatTime(until)}.` };
}

export function removedStageSoaking(upgrade: string, stage: string, until: number): Condition {
  const message = `Stage ${stage} was changed or removed during its soak, which still lasts until ${formatTime(until)}. To go on now: fleetroll skip ${upgrade} --stage ${stage}`;
  return { reason: "Soaking", message };
}

export function stageInProgress(stage: string): Condition {
  return { reason: "InProgress", message: `Stage ${stage} is moving on.` };
}

interface UnverifiedStage {
  upgrade: string;
  stage: string;
  selector?: string;
  /** What became of its clusters, such as "2 skipped". Empty if it has none. */
  outcomes: string[];
  unresolved?: UnresolvedFailure[];
}

export function nothingVerified({ upgrade, stage, selector, outcomes, unresolved = [] }: UnverifiedStage): Condition {
  const left = unresolved.length > 0 ? `${describeUnresolved(stage, unresolved)}. ` : "";
  const [state, remedy] =
    outcomes.length > 0
      ? [`has verified no cluster (${outcomes.join(", ")})`, "Bring one of its clusters to the target, or add another"]
      : [`has no cluster${selector ? ` with ${selector}` : ""}`, "Fix its selector, or import or label a cluster"];
  const message = `${left}Stage ${stage} ${state}, so the next stage waits. ${remedy}. To go on without that: fleetroll skip ${upgrade} --stage ${stage}`;
  return { reason: "NothingVerified", message };
}

export function passedUnverified(stage: string, empty: boolean, skippedBy: string | undefined): Condition {
  const skipped = skippedBy === undefined ? "" : ` It was skipped by ${skippedBy}.`;
  const message = `Stage ${stage} ${empty ? "has" : "verified"} no cluster, so it says nothing about this release.${skipped}`;
  return { reason: "NothingVerified", message };
}

export function describeUnresolved(stage: string, failures: UnresolvedFailure[]): string {
  const names = listOf(failures.map(({ cluster, reason }) => `${cluster} (${reason})`));
  return `${failures.length === 1 ? "Cluster" : "Clusters"} ${names} left stage ${stage} while failed or unhealthy`;
}

export function unresolvedFailure(upgrade: string, stage: string, failures: UnresolvedFailure[]): Condition {
  const message = `${describeUnresolved(stage, failures)}, so the next stage waits. If the release is not at fault: fleetroll skip ${upgrade} --stage ${stage}`;
  return { reason: "UnresolvedFailure", message };
}

// One cluster's place in a rollout.

export function clusterBeingChecked(cluster: string): Condition {
  return { reason: "Planning", message: `Cluster ${cluster} is being checked.` };
}

export function waitingForSlot(cluster: string, stage: string, expedited = false): Condition {
  const also = expedited ? ", and no earlier stage has an unhealthy cluster" : "";
  const message = `Cluster ${cluster} starts when the concurrency of stage ${stage} allows another${also}.`;
  return { reason: "WaitingForSlot", message };
}

export const ABOUT_TO_START_NODE: Condition = {
  reason: "InProgress",
  message: "The cluster is about to start a node.",
};

export function inNoStage(upgrade: string, cluster: string): Condition {
  const message = `Upgrade ${upgrade} selects cluster ${cluster}, but none of its stages does. Label the cluster, or add a last stage with no selector.`;
  return { reason: "NoStage", message };
}

export function notImported(cluster: string): Condition {
  const message = `Cluster ${cluster} is declared, and has no credential yet. To import it: fleetroll import ${cluster} --kubeconfig FILE`;
  return { reason: "NotImported", message };
}

export function noLongerSelected(upgrade: string, cluster: string): Condition {
  return { reason: "NotSelected", message: `Upgrade ${upgrade} no longer selects cluster ${cluster}.` };
}

export function clusterDeleted(cluster: string): Condition {
  return { reason: "ClusterDeleted", message: `Cluster ${cluster} was deleted.` };
}

export function clusterSkipped(cluster: string, by: string, failure: Condition | undefined): Condition {
  const message = `Cluster ${cluster} was skipped by ${by}.${failure ? ` It had failed: ${failure.message}` : ""}`;
  return { reason: "SkippedByUser", message };
}

export function returnedStillFailed(upgrade: string, { cluster, stage, reason }: UnresolvedFailure): Condition {
  const message = `The cluster had failed with ${reason} when it left stage ${stage}, and has not recovered. To try it again: fleetroll retry ${upgrade} ${cluster}`;
  return { reason, message };
}

export function serverIsOtherCluster(server: string): Condition {
  const message = `${server} now answers as another cluster than the one that was imported.`;
  return { reason: "ClusterChanged", message };
}

export function duplicateCluster({ name, agent }: ClusterRecord, known: Identity): Condition {
  const remedy = agent
    ? `Nothing is upgraded under this name. To keep only this one: fleetroll delete cluster ${known.cluster}. To keep only the other`
    : "Run the command again, and remove the second name";
  const message = `This cluster has turned out to be the one that is ${known.fromRun ? "known" : "imported"} as ${known.cluster}. ${remedy}: fleetroll delete cluster ${name}`;
  return { reason: "ClusterChanged", message };
}

/**
 * Every message with one of these reasons names its cluster. No other message that can hold up a stage may do so,
 * except in a command: it says "the cluster", and gets the name as a prefix.
 */
const NAMES_ITS_CLUSTER: Reason[] = ["Planning", "WaitingForSlot", "Paused", "NoStage", "NotImported", "TooManyNodes"];

/** A cluster's condition, as the condition of the stage or rollout that it holds up. */
export function causedByCluster(cluster: string, { reason, message }: Condition): Condition {
  return { reason, message: NAMES_ITS_CLUSTER.includes(reason) ? message : `${cluster}: ${message}` };
}

export function tooFarAhead(): Condition {
  return { reason: "InProgress", message: "At this pace it would not end within a lifetime." };
}
