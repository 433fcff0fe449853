import { digestOf } from "../../data/digest.ts";
import type { ClusterRollout } from "../../model/records/cluster-rollout.ts";
import type { Rollout, StateCounts } from "../../model/records/rollout.ts";
import type { Resolution, UpgradeRecord } from "../../model/records/upgrade-record.ts";

// The `revision` of `status` and `explain` stands for what an order would cover. Progress alone does not change it.

export interface Shown {
  upgrade: UpgradeRecord;
  resolution?: Resolution;
  /** The newest. */
  rollout?: Rollout;
}

const PART_LENGTH = 8;

function revisionWith({ upgrade, resolution, rollout }: Shown, failures: unknown): string {
  // Generations stand for the Plans. Their own digests would let a viewer test guesses at a Secret.
  const targets = rollout?.plans.map(({ name, version, stops }) => [name, version, stops]);
  const applied = [upgrade.generation, rollout?.id, rollout?.generation, targets];
  const abortedAt = rollout?.phase === "Aborted" ? rollout.since : undefined;
  const orders = [upgrade.pause, abortedAt, (resolution?.aborted ?? []).filter(({ holds }) => holds)];
  return [applied, orders, failures].map((part) => digestOf(part, PART_LENGTH)).join("-");
}

export function rolloutRevision(shown: Shown, stateCounts: StateCounts | undefined): string {
  const failed = [...(stateCounts ?? [])].flatMap(([stage, { failed }]) => (failed ? `${stage} ${failed}` : []));
  return revisionWith(shown, [failed.sort(), shown.rollout?.departures ?? []]);
}

export function clusterRevision(
  shown: Shown,
  { cluster, standing, why, dropped, skippedNodes }: ClusterRollout,
): string {
  const failure = standing === "failed" && [why?.reason, why?.node];
  return revisionWith(shown, [cluster, failure, dropped?.reason, skippedNodes]);
}

/** What has changed between two revisions, but for failures, which not every order depends on. */
export function changeBetween(seen: string, current: string): string | undefined {
  const [before, after] = [seen.split("-"), current.split("-")];
  if (before[0] !== after[0]) return "it has another target, or it or one of its Plans was edited";
  return before[1] === after[1] ? undefined : "it was paused, resumed, aborted or retried";
}
