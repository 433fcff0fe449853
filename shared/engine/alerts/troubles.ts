// Which troubles an Upgrade's records show, and how each is worded when it begins and when it is over.

import { hasEnded } from "../../model/phases.ts";
import { lacksEvidence } from "../../model/reasons.ts";
import type { Alert, Trouble } from "../../model/records/alert.ts";
import type { ClusterRecord } from "../../model/records/cluster-record.ts";
import type { ClusterRollout } from "../../model/records/cluster-rollout.ts";
import type { NewEvent } from "../../model/records/event.ts";
import { type Rollout, rolloutName } from "../../model/records/rollout.ts";
import type { Resolution, UpgradeRecord } from "../../model/records/upgrade-record.ts";
import { clusterFailure, clusterStall } from "../cluster/events.ts";
import { expiryWarning } from "../cluster/refresh.ts";
import { phaseOf } from "../cluster-state.ts";
import { assess, type RolloutContext } from "../rollout/assess.ts";
import { stageOf } from "../rollout/assignment.ts";
import { hasTroubledCluster, rolloutFailure } from "../rollout/conclusion.ts";

/** A closed window or a newer rollout has fixed nothing: it only keeps fleetroll from looking, or has yet to. */
function stillStands(open: Trouble, rollout: Rollout, { standing, why }: ClusterRollout): boolean {
  const blocked = phaseOf(standing) === "Blocked";
  if (open.rollout !== rolloutName(rollout)) return blocked || standing === "waiting" || standing === "looking";
  return open.type === "Stalled" && blocked && why?.reason !== "Paused";
}

/** `open` is the cluster's alert so far. It stands while the records cannot say yet whether the trouble is over. */
export function clusterTrouble(
  rollout: Rollout,
  record: ClusterRollout,
  open: Trouble | undefined,
): Trouble | undefined {
  const { upgrade, standing, why, stallReported, since, dropped } = record;
  if (record.rollout !== rollout.number) return rollout.enrolling ? open : undefined;
  // An abort is a person's answer to the failures so far. A node that was still in progress may fail after it.
  if (rollout.phase === "Aborted" && (standing !== "failed" || since <= rollout.since)) return undefined;
  if (standing === "failed" || (standing === "rechecking" && why && open))
    return { ...clusterFailure(record), upgrade, type: "Failed" };
  if (dropped) return undefined;
  const kept = open && stillStands(open, rollout, record) ? open : undefined;
  if (!stallReported || kept?.type === "Failed") return kept;
  return phaseOf(standing) === "Blocked" ? { ...clusterStall(record), upgrade, type: "Stalled" } : open;
}

export function credentialTrouble(upgrade: UpgradeRecord, cluster: ClusterRecord, now: number): Trouble | undefined {
  const message = expiryWarning(cluster, now);
  if (message === undefined || stageOf(upgrade, upgrade.scope, cluster) === undefined) return undefined;
  return { type: "CredentialExpiring", upgrade: upgrade.resource.metadata.name, cluster: cluster.name, message };
}

/** Those of the rollout and its stages for which no cluster has an alert. */
export function rolloutTroubles(context: RolloutContext): Trouble[] {
  const { rollout, stateCounts } = context;
  const place = { upgrade: rollout.upgrade, rollout: rolloutName(rollout) };
  if (rollout.phase === "Failed") {
    const failed = [...stateCounts.values()].some((counts) => counts.failed || counts.rechecking);
    return failed ? [] : [{ ...place, ...rolloutFailure(rollout), type: "Failed" }];
  }
  if (hasEnded(rollout.phase)) return [];
  return assess(context).stages.flatMap((stage): Trouble[] => {
    const { name, why, record } = stage;
    if (why?.reason === "ApprovalNeeded" && record.asked) return [{ ...place, ...why, stage: name, type: why.reason }];
    const stalled = why && lacksEvidence(why.reason) && record.lacking?.stalled && !hasTroubledCluster(stage);
    return stalled ? [{ ...place, ...why, stage: name, type: "Stalled" }] : [];
  });
}

/** While a rollout goes on, a channel that is down is only among the warnings. */
export function targetTrouble(resolution: Resolution, open: Trouble | undefined): Trouble | undefined {
  const { upgrade, stallReported, waiting, warnings } = resolution;
  if (!stallReported) return undefined;
  const reason = waiting?.reason === "PlanMissing" ? waiting.reason : "ChannelUnavailable";
  const cause = waiting?.reason === reason ? waiting.message : warnings.join(" ");
  const message = open?.reason === reason ? open.message : `Upgrade ${upgrade} cannot find its target. ${cause}`;
  return { type: "Stalled", upgrade, reason, message };
}

/** One line, with no text from a cluster. */
export function summaryOf({ type, upgrade, rollout = upgrade, stage, cluster, reason }: Trouble): string {
  if (type === "CredentialExpiring") return `The credential of cluster ${cluster} needs renewing`;
  if (type === "ApprovalNeeded") return `Stage ${stage} of rollout ${rollout} needs approval`;
  const whole = type === "Failed" ? `Rollout ${rollout}` : `Upgrade ${upgrade}`;
  const part = cluster === undefined ? stage && `Stage ${stage}` : `Cluster ${cluster}`;
  const subject = part ? `${part} of rollout ${rollout}` : whole;
  return `${subject} has ${type === "Failed" ? "failed" : "stalled"}${reason ? ` (${reason})` : ""}`;
}

export interface AlertEnd {
  upgrade: UpgradeRecord;
  rollout: Rollout | undefined;
  clusterRollout: ClusterRollout | undefined;
}

/** Over is not always fixed, so this says what became of the subject. */
function describeEnd(alert: Alert, { upgrade, rollout, clusterRollout }: AlertEnd): string {
  if (upgrade.deletedAt !== undefined) return "The Upgrade was deleted.";
  if (alert.type === "CredentialExpiring") return "It was renewed, or the Upgrade no longer selects the cluster.";
  if (alert.rollout === undefined || !rollout) return "The Upgrade no longer waits for that.";
  const name = rolloutName(rollout);
  if (rollout.phase === "Aborted") return "The rollout was aborted.";
  const succession = `Rollout ${name} ${rollout.rollback ? "rolls it back" : "has taken its place"}.`;
  if (alert.cluster === undefined) return name === alert.rollout ? `The rollout is now ${rollout.phase}.` : succession;
  if (!clusterRollout) return "The cluster was deleted.";
  if (clusterRollout.rollout !== rollout.number) return succession;
  const { standing, why } = clusterRollout;
  const state = `The cluster is now ${phaseOf(standing)}${why ? ` (${why.reason})` : ""}.`;
  return name === alert.rollout ? state : `${succession} ${state}`;
}

export function resolvedEvent(alert: Alert, end: AlertEnd): NewEvent {
  const { upgrade, rollout, stage, cluster, node, reason, type } = alert;
  const message = `No longer so: ${summaryOf(alert)}. ${describeEnd(alert, end)}`;
  return { type: "Resolved", resolves: type, upgrade, rollout, stage, cluster, node, reason, message };
}
