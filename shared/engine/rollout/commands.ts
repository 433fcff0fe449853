import { digestOf } from "../../data/digest.ts";
import type { ClusterRollout } from "../../model/records/cluster-rollout.ts";
import {
  type BulkCommand,
  type Rollout,
  type StageRecord,
  type StateCounts,
  stageRecordOf,
} from "../../model/records/rollout.ts";
import type { Resolution, UpgradeRecord } from "../../model/records/upgrade-record.ts";
import { dropCluster, isBlockedByHook, requestNodeSkip, requestRetry } from "../cluster-state.ts";
import { clusterSkipped } from "../conditions/rollout.ts";
import { inCaseLost, nextDue } from "../timing.ts";

// What `skip` and `retry` do to the records, and how a command tells that it was given on an outdated status.

export function skipClusterOrNode(
  clusterRollout: ClusterRollout,
  node: string | undefined,
  by: string,
  now: number,
): ClusterRollout {
  if (node !== undefined) return requestNodeSkip(clusterRollout, node, now);
  const { cluster, standing, why } = clusterRollout;
  return dropCluster(clusterRollout, clusterSkipped(cluster, by, standing === "failed" ? why : undefined), now);
}

/**
 * It goes before the rest of any earlier command, so that the later order decides about a cluster that both selected.
 * The timer also covers a rollout that has ended, and so has no other.
 */
export function withBulkCommand(rollout: Rollout, command: BulkCommand, now: number): Rollout {
  return {
    ...rollout,
    commands: [command, ...(rollout.commands ?? [])],
    due: nextDue(rollout.due, inCaseLost(now), now),
  };
}

/** Undefined for a cluster that has recovered or failed anew since it was selected, so a page is safe to do twice. */
export function applyBulkCommand(
  { action, by, at }: BulkCommand,
  clusterRollout: ClusterRollout,
  now: number,
): ClusterRollout | undefined {
  const { standing, since } = clusterRollout;
  const asSelected =
    since <= at && (standing === "failed" || standing === "unmatched" || isBlockedByHook(clusterRollout));
  if (action === "skip") return asSelected ? skipClusterOrNode(clusterRollout, undefined, by, now) : undefined;
  if (!asSelected && standing !== "rechecking") return undefined;
  const retried = requestRetry(clusterRollout, undefined, now);
  // The skip of a node may be what has reopened it since, and that is the later order.
  return since > at ? { ...retried, skippedNodes: clusterRollout.skippedNodes } : retried;
}

/** Clears the stage's unresolved failures. With `skipped`, it also needs no evidence, and its soak ends. */
export function markStageSkipped(rollout: Rollout, name: string, skipped: StageRecord["skipped"]): Rollout {
  const departures = rollout.departures?.filter(({ stage }) => stage !== name);
  if (!skipped) return { ...rollout, departures };
  const record = { ...stageRecordOf(rollout, name), name, skipped, soakUntil: undefined };
  return { ...rollout, departures, stages: [...rollout.stages.filter((stage) => stage.name !== name), record] };
}

/** Nobody watches the clusters of an ended rollout, so a soak restarts. Assigning them again wakes them for it. */
export function reviveRollout(rollout: Rollout, now: number): Rollout {
  const stages = rollout.stages.map((stage) =>
    stage.passedAt === undefined ? { ...stage, doneAt: undefined } : stage,
  );
  const running = { phase: "Running" as const, why: undefined, reportedFailure: undefined, since: now, due: now };
  return { ...rollout, ...running, stages, enrolling: {} };
}

// The `revision` in `status` and `explain` identifies what a command would act on. Progress alone does not change it.

export interface ShownRecords {
  upgrade: UpgradeRecord;
  resolution?: Resolution;
  /** The newest rollout. */
  rollout?: Rollout;
}

const PART_LENGTH = 8;

function revisionWith({ upgrade, resolution, rollout }: ShownRecords, failures: unknown): string {
  // Generations stand in for the Plans, whose own digests would let a viewer test guesses at a Secret.
  const targets = rollout?.plans.map(({ name, version, stops }) => [name, version, stops]);
  const applied = [upgrade.generation, rollout?.id, rollout?.generation, targets];
  const abortedAt = rollout?.phase === "Aborted" ? rollout.since : undefined;
  const commands = [upgrade.pause, abortedAt, (resolution?.aborted ?? []).filter(({ holds }) => holds)];
  return [applied, commands, failures].map((part) => digestOf(part, PART_LENGTH)).join("-");
}

export function rolloutRevision(shown: ShownRecords, stateCounts: StateCounts | undefined): string {
  const failed = [...(stateCounts ?? [])].flatMap(([stage, { failed }]) => (failed ? `${stage} ${failed}` : []));
  return revisionWith(shown, [failed.sort(), shown.rollout?.departures ?? []]);
}

export function clusterRevision(
  shown: ShownRecords,
  { cluster, standing, why, dropped, skippedNodes }: ClusterRollout,
): string {
  const failure = standing === "failed" && [why?.reason, why?.node];
  return revisionWith(shown, [cluster, failure, dropped?.reason, skippedNodes]);
}

/** What changed between two revisions. It ignores failures, which only some commands depend on. */
export function describeChange(seen: string, current: string): string | undefined {
  const [before, after] = [seen.split("-"), current.split("-")];
  if (before[0] !== after[0]) return "it has another target, or it or one of its Plans was edited";
  return before[1] === after[1] ? undefined : "it was paused, resumed, aborted or retried";
}
