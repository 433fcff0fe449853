import type { Forecast, ForecastChange, StageForecast } from "../../shared/model/api/forecast.ts";
import { MINUTE } from "../../shared/time/clock.ts";
import { formatDuration } from "../../shared/time/duration.ts";
import { formatTime } from "../../shared/time/format-time.ts";
import { formatTargets, indented } from "./status.ts";
import { formatTable } from "./table.ts";

/** A forecast's seconds mean nothing. */
function toMinute(time: string): number {
  return Math.round(Date.parse(time) / MINUTE) * MINUTE;
}

function cell(time: string | undefined): string | undefined {
  return time && formatTime(toMinute(time));
}

function noteOn({ start, end, approval, approvalAt, reason }: StageForecast): string | undefined {
  if (reason) return `no end (${reason})`;
  if (approval) return `needs approval${approvalAt ? ` from ${cell(approvalAt)}` : ""}`;
  return (start ?? end) === undefined ? "nothing to upgrade" : undefined;
}

function describeEnd({ end, reason }: Pick<Forecast, "end" | "reason">): string {
  if (end === undefined) return `no end can be expected (${reason})`;
  const left = Date.parse(end) - Date.now();
  if (left < -MINUTE) return `ended ${cell(end)}`;
  return `expected to end ${cell(end)}, in ${formatDuration(Math.max(1, Math.round(left / MINUTE)) * MINUTE)}`;
}

function section(heading: string, sentences: string[]): string[] {
  return sentences.length > 0 ? ["", heading, ...indented(sentences)] : [];
}

export function formatForecast(forecast: Forecast): string[] {
  const { upgrade, rollout, targets, message, stages, limits, assumptions, warnings } = forecast;
  const rows = stages.map((stage) => [
    ...[stage.name, String(stage.clusters)],
    ...[stage.start, stage.end, stage.soakEnd].map(cell),
    noteOn(stage),
  ]);
  return [
    `Upgrade ${upgrade}${rollout ? `, rollout ${rollout}` : ""}: ${describeEnd(forecast)}`,
    ...indented([
      message,
      targets.length > 0 ? `Target: ${formatTargets(targets)}` : undefined,
      ...warnings.map((warning) => `warning: ${warning}`),
    ]),
    ...(targets.length > 0
      ? ["", ...formatTable(["STAGE", "CLUSTERS", "START", "END", "SOAKS UNTIL", "NOTE"], rows)]
      : []),
    ...section(
      "What limits the pace:",
      limits.map((limit) => limit.message),
    ),
    ...section("It assumes:", assumptions),
  ];
}

/** For `diff`. */
export function forecastChangeLines({ upgrade, end, endBefore, message, warnings }: ForecastChange): string[] {
  const moved = endBefore !== undefined && cell(endBefore) !== cell(end);
  const now = end === undefined ? "has no expected end" : `is expected to end ${cell(end)}`;
  const before = moved ? `, instead of ${cell(endBefore)}` : endBefore === undefined ? "" : ", as before";
  const why = message === undefined ? "" : ` ${message}`;
  return [`Upgrade ${upgrade} ${now}${before}.${why}`, ...warnings.map((warning) => `warning: ${warning}`)];
}

export const FORECAST_BASIS =
  "If nothing fails, and each approval comes at once. For the rest: fleetroll forecast -f FILE";
