// When the stored analysis of a large rollout can be shown, and when it must be made again.

import { digestOf } from "../../data/digest.ts";
import { hasEnded } from "../../model/phases.ts";
import type { Analysis, Findings, Observed, Opening } from "../../model/records/analysis.ts";
import { plansDigest } from "../../model/records/rollout.ts";
import { HOUR, MINUTE } from "../../time/clock.ts";
import type { RolloutContext } from "./assess.ts";
import { countClusters } from "./assess-stage.ts";

type Counted = Pick<RolloutContext, "now" | "upgrade" | "rollout" | "stateCounts">;

/** As many as a status lists anyway. */
const MAX_ANALYSED_ON_REQUEST = 100;
/** Progress alone is followed at this pace, which makes ten minutes for 10,000 clusters. */
const PAUSE_PER_CLUSTER_MS = 60;
/** Some changes show in no count, such as a new kernel or an edit to one cluster's window. */
const MAX_AGE_MS = HOUR;

function sizeOf({ stateCounts }: Counted): number {
  return [...stateCounts.values()].reduce((total, counts) => total + countClusters(counts), 0);
}

export function isAnalysedOnRequest(context: Counted): boolean {
  return sizeOf(context) <= MAX_ANALYSED_ON_REQUEST;
}

export function observedIn({ upgrade, rollout, stateCounts }: Counted): Observed {
  const stages = [...stateCounts].sort(([a], [b]) => (a < b ? -1 : 1));
  const passes = rollout.stages.map(({ name, passedAt, approval }) => [name, passedAt, approval]);
  const applied = [upgrade.generation, upgrade.calendarChange, rollout.id, plansDigest(rollout)];
  return {
    settings: digestOf([applied, rollout.phase, passes]),
    failures: digestOf(stages.map(([stage, { failed = 0 }]) => [stage, failed])),
    progress: digestOf(stages),
  };
}

/** What still holds of it. Nothing does after an edit, a pause, an approval or the end of a stage. */
export function whatHolds(context: Counted, stored: Analysis | undefined): Analysis | undefined {
  const { settings, failures } = observedIn(context);
  if (stored?.observed.settings !== settings) return undefined;
  const { commonToFailures, estimatedEndAt = 0 } = stored.findings;
  const findings: Findings = {
    ...stored.findings,
    commonToFailures: stored.observed.failures === failures ? commonToFailures : undefined,
    estimatedEndAt: estimatedEndAt > context.now ? estimatedEndAt : undefined,
  };
  return { ...stored, findings, openings: stored.openings.filter(({ at }: Opening) => at > context.now) };
}

export function isAnalysisDue(context: Counted, stored: Analysis | undefined): boolean {
  const { now, rollout } = context;
  if (isAnalysedOnRequest(context)) return false;
  const { settings, failures, progress } = observedIn(context);
  if (stored?.observed.settings !== settings || stored.observed.failures !== failures) return true;
  const age = now - stored.at;
  if (age < Math.max(MINUTE, sizeOf(context) * PAUSE_PER_CLUSTER_MS)) return false;
  const times = [stored.findings.estimatedEndAt ?? Infinity, ...stored.openings.map(({ at }) => at)];
  const overtaken = age >= MAX_AGE_MS || times.some((time) => time <= now);
  return stored.observed.progress !== progress || (overtaken && !hasEnded(rollout.phase));
}
