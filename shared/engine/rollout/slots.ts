import type { Rollout, StageRecord } from "../../model/records/rollout.ts";
import { SECOND } from "../../time/clock.ts";
import type { Pace } from "../../time/pace.ts";
import type { RolloutContext } from "./assess.ts";
import { countClusters, type StageAssessment } from "./assess-stage.ts";

// Two limits on starting clusters: a stage's slots, and the rollout's rate of writes.

/** How many more clusters of a stage may start. An `ailing` cluster uses up a slot without having one. */
export function freeSlots({ slots }: RolloutContext, stages: StageAssessment[], stage: StageAssessment): number {
  if (stages.some(({ counts, budgets }) => countClusters(counts, ["failed", "rechecking"]) > budgets.failures))
    return 0;
  let used = stage.counts.ailing ?? 0;
  for (const [name, amount] of slots) {
    // A slot of a stage that has since been renamed could belong to any stage.
    if (name === stage.name || !stages.some((other) => other.name === name)) used += amount;
  }
  return Math.max(0, stage.budgets.concurrency - used);
}

/** Assigning a cluster writes a quarter as much to any one partition as waking or admitting it. */
export const ASSIGNMENTS_PER_MOVE = 4;

/** The count is stored on the rollout, so the limit applies however many workers and messages there are. */
function currentSecond({ paced }: Rollout, now: number): NonNullable<Rollout["paced"]> {
  return paced && now < paced.until ? paced : { until: now + SECOND, moved: 0 };
}

/** How many more clusters the rollout may wake or admit in this second. */
export function movesLeft(rollout: Rollout, pace: Pace, now: number): number {
  return Math.max(0, pace.clustersPerSecond - currentSecond(rollout, now).moved);
}

export function countMoves(rollout: Rollout, pace: Pace, now: number, clusters: number): Pick<Rollout, "paced"> {
  if (!Number.isFinite(pace.clustersPerSecond)) return { paced: undefined };
  const { until, moved } = currentSecond(rollout, now);
  return { paced: { until, moved: moved + Math.ceil(clusters) } };
}

/** An expedited cluster needs no evidence that the release is safe, but does not go past a sign that it is not. */
export function unhealthyStageBefore(stages: StageAssessment[], name: string): string | undefined {
  const index = stages.findIndex((stage) => stage.name === name);
  return stages.slice(0, index).find(({ counts }) => counts.ailing)?.name;
}

/** The stages' records once one of them has granted a slot. An expedited cluster does not open its stage. */
export function withGrant({ stages }: Rollout, stage: string, now: number, opens: boolean): StageRecord[] {
  return stages.map((record) => {
    if (record.name !== stage) return record;
    const started = { ...record, startedAt: record.startedAt ?? record.openedAt ?? now };
    return opens ? { ...started, openedAt: record.openedAt ?? now, recheckAt: undefined } : started;
  });
}
