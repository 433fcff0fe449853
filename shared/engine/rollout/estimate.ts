import { durationMs } from "../../time/duration.ts";
import { stagesOf } from "../strategy.ts";
import type { RolloutFacts } from "./assess.ts";
import { OPEN, type StageState, sum } from "./assess-stage.ts";

/** How long a stage takes for as many clusters as it allows at once. Nothing, before any has been upgraded. */
function waveMs({ now, rollout }: RolloutFacts, stages: StageState[]): number | undefined {
  let [elapsed, waves, openedAt] = [0, 0, rollout.createdAt];
  for (const { counts, budgets, record } of stages) {
    const done = sum(counts, ["succeeded", "failed"]);
    if (done > 0) elapsed += Math.max(0, (record.doneAt ?? now) - Math.max(openedAt, record.approval?.at ?? 0));
    waves += Math.ceil(done / budgets.concurrency);
    if (record.passedAt === undefined) break;
    openedAt = record.passedAt;
  }
  return waves > 0 && rollout.worked ? elapsed / waves : undefined;
}

function standsStill({ counts, culprit }: StageState): boolean {
  return culprit !== undefined && !counts.running && sum(counts, ["ailing", "blocked", "unreachable", "halted"]) > 0;
}

/** It knows the soaks that are to come, but not how long an approval or a closed window will take. */
export function estimateEnd(facts: RolloutFacts, stages: StageState[]): number | undefined {
  const pace = waveMs(facts, stages);
  if (pace === undefined || stages.some(standsStill)) return undefined;
  const specified = stagesOf(facts.upgrade.resource.spec);
  let end = facts.now;
  for (const [index, { counts, budgets, record, size, soakedAt }] of stages.entries()) {
    if (record.passedAt !== undefined || size === 0) continue;
    // A cluster at work is, on average, half done.
    const waves = Math.ceil(sum(counts, OPEN) / budgets.concurrency) - (counts.running ? 0.5 : 0);
    end = soakedAt === undefined ? end + waves * pace + durationMs(specified[index]?.soak) : Math.max(end, soakedAt);
  }
  return Math.round(end);
}
