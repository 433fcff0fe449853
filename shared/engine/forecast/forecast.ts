import type { Forecast, StageForecast } from "../../model/api/forecast.ts";
import { isKubernetesUpgrade } from "../../model/plan.ts";
import type { Condition } from "../../model/reasons.ts";
import { type Rollout, stageRecordOf } from "../../model/records/rollout.ts";
import type { SupportTable } from "../../model/support.ts";
import { minorName, parseVersion } from "../../model/version.ts";
import { isoTime } from "../../time/clock.ts";
import { waitingForStage } from "../conditions/rollout.ts";
import { countClusters, type StageAssessment, UNFINISHED_STATES } from "../rollout/assess-stage.ts";
import { checkApproval } from "../rollout/stage-gate.ts";
import { endOfLife, isSupported } from "../support.ts";
import { describeNodeTime, listAssumptions } from "./assumptions.ts";
import { type FleetContext, type ForecastCluster, settleObstacles } from "./clusters.ts";
import { describeSensitivity, findLimits } from "./limits.ts";
import { nodeTimesOf, type Sample } from "./node-times.ts";
import { calendarsUnder } from "./openings.ts";
import { type Outcome, play, type Scenario } from "./play.ts";

export interface ForecastOptions {
  /** One node's whole upgrade. Default: as measured. */
  nodeMs?: number;
  approvalMs?: number;
  /** Also finds what limits the pace, which plays the rollout several times more. */
  limits?: boolean;
}

export interface ForecastInput extends FleetContext {
  clusters: ForecastCluster[];
  samples: Sample[];
  support: SupportTable;
}

export type RolloutForecast = Omit<Forecast, "upgrade" | "rollout" | "targets">;

function timeOf(epochMs: number | undefined): string | undefined {
  return epochMs === undefined ? undefined : isoTime(Math.round(epochMs));
}

/** As it will be once the handlers have caught up with what was applied and ordered. */
function toScenario(input: ForecastInput, { nodeMs, approvalMs = 0 }: ForecastOptions): Scenario {
  const { now, samples } = input;
  const upgrade = { ...input.upgrade, applying: undefined };
  // Only assignment finds out which clusters a rollback is for.
  const enrolling = input.rollout.rollback && input.rollout.enrolling;
  const pending = { enrolling, commands: undefined, due: undefined };
  const rollout: Rollout = { ...input.rollout, ...pending, generation: upgrade.generation };
  const nodeTime = nodeTimesOf(samples, nodeMs);
  const pace: Scenario["pace"] = { ...calendarsUnder(), nodeTime, nodesAtOnce: (wave) => wave.concurrency };
  return { now, upgrade, rollout, clusters: settleObstacles(input, input.clusters), pace, approvalMs };
}

function stageForecast({ upgrade, rollout }: Scenario, outcome: Outcome, stage: StageAssessment): StageForecast {
  const { name, size, counts, record, phase } = stage;
  const [stored, times] = [stageRecordOf(rollout, name), outcome.times.get(name)];
  const start = stored?.startedAt ?? stored?.openedAt ?? times?.start;
  const unfinished = phase === "Failed" || stage.culprit !== undefined || countClusters(counts, UNFINISHED_STATES) > 0;
  const first = outcome.stages.find((each) => each.phase !== "Succeeded");
  const behind = first && first !== stage && stage.why?.reason === "WaitingForStage";
  const why: Condition | undefined = behind ? waitingForStage(name, first.name) : outcome.why;
  const needsApproval = checkApproval(upgrade, rollout, name) !== undefined && (unfinished || times !== undefined);
  return {
    name,
    clusters: size,
    start: timeOf(start),
    end: unfinished || start === undefined ? undefined : timeOf(times?.end ?? record.doneAt),
    soakEnd: unfinished ? undefined : timeOf(record.soakUntil),
    approval: needsApproval || undefined,
    approvalAt: timeOf(times?.approvalAt),
    ...(unfinished && why && { reason: why.reason, message: why.message }),
  };
}

/** One for each minor that clusters still have to leave, or be patched in. It has no count, so that `wait` prints it once. */
function endOfLifeWarnings({ support }: ForecastInput, { clusters }: Scenario, end: number): string[] {
  const changing = clusters.filter(
    ({ state, waves }) => state === "ready" && waves.some(({ wave: { plan } }) => !plan || isKubernetesUpgrade(plan)),
  );
  const running = new Map(
    changing.flatMap(({ runs }) => (runs ? [[`${runs.distribution} ${runs.version}`, runs]] : [])),
  );
  const warnings = [...running.values()].flatMap(({ distribution, version }) => {
    const [day, parsed] = [endOfLife(support, distribution, version), parseVersion(version)];
    if (!parsed || isSupported(day, end) !== false) return [];
    return `Kubernetes ${minorName(parsed)}, which clusters still run, has its end of life on ${day}, before the expected end.`;
  });
  return [...new Set(warnings)].sort();
}

/** Works out when each stage of a rollout starts and ends, if nothing goes wrong. */
export function makeForecast(input: ForecastInput, options: ForecastOptions = {}): RolloutForecast {
  const scenario = toScenario(input, options);
  const { now, rollout } = scenario;
  const outcome = play(scenario);
  const stages = outcome.stages.map((stage) => stageForecast(scenario, outcome, stage));
  const isOver = rollout.phase === "Succeeded" && outcome.end === now;
  const sensitivity = options.limits ? describeSensitivity(scenario, outcome) : [];
  const end = isOver ? rollout.since : outcome.end;
  return {
    start: stages.flatMap(({ start }) => start ?? []).sort()[0],
    end: timeOf(end),
    reason: outcome.why?.reason,
    message: outcome.why?.message,
    stages,
    assumptions: isOver
      ? []
      : [describeNodeTime(input.samples, options.nodeMs), ...sensitivity, ...listAssumptions(scenario, outcome)],
    limits: options.limits ? findLimits(scenario, outcome) : [],
    warnings: end === undefined || isOver || rollout.rollback ? [] : endOfLifeWarnings(input, scenario, end),
  };
}
