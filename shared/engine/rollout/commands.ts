import { digestOf } from "../../data/digest.ts";
import type { Condition } from "../../model/reasons.ts";
import type { ClusterRollout } from "../../model/records/cluster-rollout.ts";
import type { Rollout, StageRecord, StateCounts } from "../../model/records/rollout.ts";
import type { Resolution, UpgradeRecord } from "../../model/records/upgrade-record.ts";
import { dropCluster, requestNodeSkip } from "../cluster-state.ts";

export function skipClusterOrNode(
  clusterRollout: ClusterRollout,
  node: string | undefined,
  by: string,
  now: number,
): ClusterRollout {
  if (node !== undefined) return requestNodeSkip(clusterRollout, node, now);
  const cause =
    clusterRollout.standing === "failed" && clusterRollout.why ? ` It had failed: ${clusterRollout.why.message}` : "";
  const why: Condition = {
    reason: "SkippedByUser",
    message: `Cluster ${clusterRollout.cluster} was skipped by ${by}.${cause}`,
  };
  return dropCluster(clusterRollout, why, now);
}

/** Forgives the failures that have left the stage. With `skipped`, it also needs no evidence, nor the rest of its soak. */
export function markStageSkipped(rollout: Rollout, name: string, skipped: StageRecord["skipped"]): Rollout {
  const departures = rollout.departures?.filter(({ stage }) => stage !== name);
  if (!skipped) return { ...rollout, departures };
  const record = {
    ...rollout.stages.find((stage) => stage.name === name),
    name,
    skipped,
    soakUntil: undefined,
  };
  return { ...rollout, departures, stages: [...rollout.stages.filter((stage) => stage.name !== name), record] };
}

/** Nobody watches the clusters of a rollout that has ended, so a soak starts over, and enrolling wakes them for it. */
export function reviveRollout(rollout: Rollout, now: number): Rollout {
  const stages = rollout.stages.map((stage) =>
    stage.passedAt === undefined ? { ...stage, doneAt: undefined } : stage,
  );
  const running = { phase: "Running" as const, why: undefined, reportedFailure: undefined, since: now, due: now };
  return { ...rollout, ...running, stages, enrolling: {} };
}

// The `revision` of `status` and `explain` stands for what an order would cover. Progress alone does not change it.

export interface ShownRecords {
  upgrade: UpgradeRecord;
  resolution?: Resolution;
  /** The newest. */
  rollout?: Rollout;
}

const PART_LENGTH = 8;

function revisionWith({ upgrade, resolution, rollout }: ShownRecords, failures: unknown): string {
  // Generations stand for the Plans. Their own digests would let a viewer test guesses at a Secret.
  const targets = rollout?.plans.map(({ name, version, stops }) => [name, version, stops]);
  const applied = [upgrade.generation, rollout?.id, rollout?.generation, targets];
  const abortedAt = rollout?.phase === "Aborted" ? rollout.since : undefined;
  const orders = [upgrade.pause, abortedAt, (resolution?.aborted ?? []).filter(({ holds }) => holds)];
  return [applied, orders, failures].map((part) => digestOf(part, PART_LENGTH)).join("-");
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

/** What has changed between two revisions, but for failures, which not every order depends on. */
export function describeChange(seen: string, current: string): string | undefined {
  const [before, after] = [seen.split("-"), current.split("-")];
  if (before[0] !== after[0]) return "it has another target, or it or one of its Plans was edited";
  return before[1] === after[1] ? undefined : "it was paused, resumed, aborted or retried";
}
