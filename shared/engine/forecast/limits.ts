import type { Limit } from "../../model/api/forecast.ts";
import type { Stage } from "../../model/upgrade.ts";
import { count } from "../../text/wording.ts";
import { isoTime, MINUTE } from "../../time/clock.ts";
import { durationMs, formatDuration } from "../../time/duration.ts";
import { formatTime } from "../../time/format-time.ts";
import { stagesOf } from "../strategy.ts";
import type { Pace } from "./cluster-progress.ts";
import { calendarsUnder } from "./openings.ts";
import { type Outcome, play, type Scenario } from "./play.ts";

// What limits a rollout's pace. It is played again with one thing changed at a time.

/** Each one costs a whole playback. */
const MAX_STAGES_TRIED = 3;
/** Of the time that is left. A smaller gain is within the forecast's own error. */
const MIN_GAIN = 0.01;
const NODE_TIME_ERROR = 0.05;

interface Change extends Pick<Limit, "kind" | "stage"> {
  /** A sentence on the limit, and the words for lifting it. */
  limit: string;
  lifted: string;
  scenario: Partial<Scenario>;
}

function calendarChanges({ clusters, pace }: Scenario): Change[] {
  const calendars = [...new Set(clusters.flatMap(({ waves }) => waves[0]?.calendar ?? []))];
  const has = (field: "windows" | "freezes"): boolean =>
    calendars.some(({ cluster, upgrade, others = [] }) =>
      [cluster, upgrade, ...others.map(({ spec }) => spec)].some((spec) => spec[field]?.length),
    );
  const changes: Change[] = [];
  if (has("windows") || clusters.some(({ waves }) => waves.some(({ calendar }) => calendar.planWindow))) {
    const scenario = { pace: { ...pace, ...calendarsUnder((calendar) => ({ ...calendar, ignoresWindows: true })) } };
    changes.push({ kind: "windows", limit: "Nodes wait for their windows.", lifted: "With no windows", scenario });
  }
  if (has("freezes")) {
    const scenario = { pace: { ...pace, openings: pace.windows } };
    changes.push({ kind: "freezes", limit: "Nodes wait for a freeze to end.", lifted: "With no freezes", scenario });
  }
  return changes;
}

function withStages({ upgrade }: Scenario, change: (stage: Stage) => Stage): Change["scenario"] {
  const { resource } = upgrade;
  const spec = { ...resource.spec, stages: stagesOf(resource.spec).map(change) };
  return { upgrade: { ...upgrade, resource: { ...resource, spec } } };
}

function concurrencyChanges(scenario: Scenario, { stages, times }: Outcome, leastMs: number): Change[] {
  const lengthOf = (name: string): number => (times.get(name)?.end ?? 0) - (times.get(name)?.start ?? 0);
  const longest = stages
    .filter(({ name, size, budgets }) => size > budgets.concurrency && lengthOf(name) >= leastMs)
    .sort((a, b) => lengthOf(b.name) - lengthOf(a.name))
    .slice(0, MAX_STAGES_TRIED);
  return longest.map(({ name, size, budgets }) => {
    const concurrency = Math.min(size, 2 * budgets.concurrency);
    return {
      ...{ kind: "concurrency", stage: name, lifted: `With concurrency: ${concurrency}` },
      limit: `Stage ${name} takes ${count(budgets.concurrency, "cluster")} at a time.`,
      scenario: withStages(scenario, (stage) => (stage.name === name ? { ...stage, concurrency } : stage)),
    };
  });
}

function otherChanges(scenario: Scenario): Change[] {
  const { upgrade, clusters, pace, approvalMs } = scenario;
  const changes: Change[] = [];
  if (clusters.some(({ waves }) => waves.some(({ wave }) => !wave.server && wave.nodes > wave.concurrency))) {
    changes.push({
      ...{ kind: "nodeConcurrency", limit: "Workers wait for each other.", lifted: "With twice as many at a time" },
      scenario: { pace: { ...pace, nodesAtOnce: (wave) => (wave.server ? 1 : 2) * wave.concurrency } },
    });
  }
  if (stagesOf(upgrade.resource.spec).some(({ soak }) => durationMs(soak) > 0)) {
    const halved = (stage: Stage): Stage => ({ ...stage, soak: formatDuration(durationMs(stage.soak) / 2) });
    const limit = "Stages soak before the rollout goes on.";
    changes.push({ kind: "soak", limit, lifted: "With soaks half as long", scenario: withStages(scenario, halved) });
  }
  if (approvalMs > 0) {
    const limit = "Stages wait for their approval.";
    changes.push({ kind: "approval", limit, lifted: "With approvals given in advance", scenario: { approvalMs: 0 } });
  }
  if (clusters.some(({ heldUntil }) => heldUntil !== undefined)) {
    const released = clusters.map((cluster) => ({ ...cluster, heldUntil: undefined }));
    const limit = "It waits for a held cluster.";
    changes.push({ kind: "holds", limit, lifted: "With no holds", scenario: { clusters: released } });
  }
  return changes;
}

export function findLimits(scenario: Scenario, outcome: Outcome): Limit[] {
  const { end } = outcome;
  if (end === undefined || end === scenario.now) return [];
  const leastMs = Math.max(MINUTE, MIN_GAIN * (end - scenario.now));
  const changes = [
    ...concurrencyChanges(scenario, outcome, leastMs),
    ...calendarChanges(scenario),
    ...otherChanges(scenario),
  ];
  return changes
    .map((change) => ({ ...change, sooner: play({ ...scenario, ...change.scenario }).end ?? end }))
    .filter(({ sooner }) => end - sooner >= leastMs)
    .sort((a, b) => a.sooner - b.sooner)
    .map(({ kind, stage, limit, lifted, sooner }) => {
      const gain = formatDuration(Math.round((end - sooner) / MINUTE) * MINUTE);
      return { kind, stage, message: `${limit} ${lifted}, it would end ${gain} sooner.`, gain, end: isoTime(sooner) };
    });
}

/** A node more or less in a window can be a night more or less. Says so where a small error would move the end far. */
export function describeSensitivity(scenario: Scenario, { end }: Outcome): string[] {
  if (end === undefined || end === scenario.now) return [];
  const { pace, now } = scenario;
  return [-1, 1].flatMap((sign) => {
    const factor = 1 + sign * NODE_TIME_ERROR;
    const nodeTime: Pace["nodeTime"] = (wave) => {
      const { ms, revocableMs } = pace.nodeTime(wave);
      return { ms: ms * factor, revocableMs: revocableMs * factor };
    };
    const other = play({ ...scenario, pace: { ...pace, nodeTime } }).end ?? end;
    if (Math.abs(other - end) <= 2 * NODE_TIME_ERROR * (end - now)) return [];
    const time = formatTime(Math.round(other / MINUTE) * MINUTE);
    return `Nodes are not ${NODE_TIME_ERROR * 100}% ${sign > 0 ? "slower" : "faster"} than that. If they are, it ends ${time} instead.`;
  });
}
