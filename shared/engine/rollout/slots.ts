import type { Rollout } from "../../model/records/rollout.ts";
import { SECOND } from "../../time/clock.ts";
import type { Pace } from "../../time/pace.ts";

// The count is on the rollout's record, so it holds however many workers and messages there are.

/** Enrolling a cluster writes a quarter as much to any one partition as waking or admitting it does. */
export const ENROLLED_PER_MOVE = 4;

function thisSecond({ paced }: Rollout, now: number): NonNullable<Rollout["paced"]> {
  return paced && now < paced.until ? paced : { until: now + SECOND, moved: 0 };
}

/** How many more clusters the rollout may move for now. */
export function allowance(rollout: Rollout, pace: Pace, now: number): number {
  return Math.max(0, pace.clustersPerSecond - thisSecond(rollout, now).moved);
}

export function afterMoving(rollout: Rollout, pace: Pace, now: number, clusters: number): Pick<Rollout, "paced"> {
  if (!Number.isFinite(pace.clustersPerSecond)) return { paced: undefined };
  const { until, moved } = thisSecond(rollout, now);
  return { paced: { until, moved: moved + Math.ceil(clusters) } };
}
