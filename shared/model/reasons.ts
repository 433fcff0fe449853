import * as z from "zod";

/** Every reason code. Users' scripts depend on them, and scripts/docs/reasons.ts has the remedy for each. */
export const REASONS = [
  // In progress, or queued.
  "Resolving",
  "Planning",
  "Queued",
  "WaitingForSlot",
  "WaitingForStage",
  "InProgress",
  "HookRunning",
  "JobRunning",
  "Draining",
  "Verifying",
  "Releasing",
  "Soaking",
  // Waiting for a person or for the calendar.
  "ApprovalNeeded",
  "Paused",
  "OutsideWindow",
  "Frozen",
  "WindowNeverOpens",
  "NotScheduled",
  "ReleaseTooNew",
  "VersionExcluded",
  "ConcurrencyZero",
  // The target.
  "ChannelUnavailable",
  "PlanMissing",
  "NoTarget",
  "TargetChanged",
  "ChangedSinceBackup",
  "NoClustersSelected",
  "NoNodesSelected",
  "NoStage",
  "NotImported",
  "Held",
  // Access to a cluster, and exclusive use of it.
  "Unreachable",
  "Unauthorized",
  "Forbidden",
  "RequestRefused",
  "ClusterChanged",
  "ClusterBusy",
  "HeldByOther",
  "RivalController",
  "TooManyNodes",
  // The preflight.
  "NodePressure",
  "ApiServerNotReady",
  "EtcdNotReady",
  "RemovedApiInUse",
  "EtcdTooOld",
  "BuildTooOld",
  "RemovedFlag",
  "RuntimeTooOld",
  "CgroupV1",
  "ManifestEdited",
  "CoreDnsEdited",
  "WebhookAtRisk",
  "WrongDistribution",
  // Before a node starts.
  "NodeNotReady",
  "WaitingForServers",
  "WaitingForPlan",
  "WaitingForJob",
  "VersionSkew",
  "NoSnapshot",
  "RollbackRefused",
  "ImagePinned",
  "SecretMissing",
  "SecretConflict",
  "NamespaceMissing",
  "ServiceAccountMissing",
  "PodRejected",
  "CheckFailed",
  // Drains.
  "DisruptionBudget",
  "DrainTimeout",
  "UnmanagedPod",
  "LocalData",
  "DaemonSetPod",
  // Jobs and their results.
  "ImagePull",
  "Unschedulable",
  "PodNotStarting",
  "JobFailed",
  "JobLost",
  "VersionMismatch",
  "Reverted",
  "LostDuringUpgrade",
  "NodeLost",
  // Health.
  "WorkloadUnhealthy",
  "NodeFlapping",
  // Hooks.
  "HookFailed",
  // Skipped.
  "UnsupportedDistribution",
  "AlreadyNewer",
  "LabelledAsDone",
  "NodeExcluded",
  "NodeGone",
  "SkippedByUser",
  "NotSelected",
  "NothingToRollBack",
  "NothingVerified",
  "UnresolvedFailure",
  // Ended by a user, or by the rollout.
  "Aborted",
  "Superseded",
  "RolloutFailed",
  "UpgradeDeleted",
  "ClusterDeleted",
] as const;

export const reasonSchema = z.enum(REASONS);
export type Reason = z.infer<typeof reasonSchema>;

/** The preflight's blockers that an Upgrade's `ignore` may name. Quorum and skew are not among them. */
export const IGNORABLE = [
  "NodePressure",
  "ApiServerNotReady",
  "RemovedApiInUse",
  "EtcdTooOld",
  "BuildTooOld",
  "RemovedFlag",
  "RuntimeTooOld",
  "CgroupV1",
  "ManifestEdited",
  "CoreDnsEdited",
  "DisruptionBudget",
  "UnmanagedPod",
  "LocalData",
  "DaemonSetPod",
  "WebhookAtRisk",
  "PodRejected",
  "Forbidden",
] as const satisfies readonly Reason[];

/** What `--ignore` takes. An Upgrade lifts a freeze with its `override` instead. */
export const IGNORABLE_BY_RUN = [...IGNORABLE, "Frozen"] as const;

export const conditionSchema = z.object({ reason: reasonSchema, message: z.string() });
export type Condition = z.infer<typeof conditionSchema>;

/** The stage blocks the next one until somebody acts. `skip --stage` ends these. */
export function lacksEvidence(reason: Reason | undefined): boolean {
  return reason === "NothingVerified" || reason === "UnresolvedFailure";
}

/** Waits that somebody asked for. They are never reported as a stall. */
export function isIntendedWait(reason: Reason): boolean {
  return reason === "OutsideWindow" || reason === "Frozen" || reason === "Paused" || reason === "Held";
}
