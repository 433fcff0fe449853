import type { VNode } from "preact";
import { useCallback, useState } from "preact/hooks";
import { type Forecast, forecastSchema, type StageForecast } from "../../shared/model/api/forecast.ts";
import type { Status } from "../../shared/model/api/views.ts";
import { hasEnded } from "../../shared/model/phases.ts";
import { DAY, isoTime } from "../../shared/time/clock.ts";
import { call } from "../api.ts";
import { type Polled, usePoll } from "../live/poll.tsx";
import { formatElapsed, formatMoment, Moment, useNow } from "../live/time.tsx";
import { Sentences } from "../parts/message.tsx";
import { formatCount, percent, totalOf } from "../parts/status.tsx";

/** A forecast reads the whole fleet, which in a large one keeps the server busy for seconds. */
const [POLL_FACTOR, MAX_UNASKED] = [30, 1000];

export interface PolledForecast extends Polled<Forecast | undefined> {
  /** Present while the forecast of a large fleet waits to be asked for. */
  ask?: () => void;
}

/** It is read again early when the rollout reaches another stage, or somebody changes its course. */
export function useForecast(status: Status): PolledForecast {
  const { upgrade, rollout, revision, phase, waiting, stages, counts } = status;
  const [asked, setAsked] = useState(false);
  const withheld = !hasEnded(phase) && !asked && totalOf(counts) > MAX_UNASKED;
  const wanted = !hasEnded(phase) && !withheld;
  const read = useCallback(
    async () => (wanted ? call("forecast", { upgrade }, forecastSchema) : undefined),
    [upgrade, rollout, wanted],
  );
  const course = [revision, phase, waiting, counts.Skipped, stages.map((stage) => [stage.phase, stage.approvedBy])];
  return { ...usePoll(read, POLL_FACTOR, JSON.stringify(course)), ask: withheld ? () => setAsked(true) : undefined };
}

interface Scale {
  from: number;
  to: number;
}

function timesOf({ approvalAt, start, end, soakEnd }: StageForecast): number[] {
  return [approvalAt, start, end, soakEnd].flatMap((time) => (time ? Date.parse(time) : []));
}

function positionOf(at: number, { from, to }: Scale): string {
  return percent(at - from, to - from);
}

const MAX_MIDNIGHTS = 45;

/** In the browser's zone. None if they would be too close to tell apart. */
function midnightsIn({ from, to }: Scale): number[] {
  if (to - from > MAX_MIDNIGHTS * DAY) return [];
  const midnights: number[] = [];
  for (const day = new Date(from); day.setHours(24, 0, 0, 0) < to; ) midnights.push(day.getTime());
  return midnights;
}

function Bar({ kind, from, to, scale }: { kind: string; from?: string; to?: string; scale: Scale }): VNode | null {
  if (!from || !to) return null;
  const width = percent(Math.max(0, Date.parse(to) - Date.parse(from)), scale.to - scale.from);
  return <span class={`mark ${kind}`} style={{ left: positionOf(Date.parse(from), scale), width }} />;
}

/** Hidden from screen readers, because `Dates` says the same. */
function Lane({ stage, scale, now }: { stage: StageForecast; scale: Scale; now: number }): VNode {
  const { start, end, soakEnd, approvalAt } = stage;
  const endOrNow = end ?? isoTime(now);
  return (
    <div class="lane" aria-hidden="true">
      {midnightsIn(scale).map((at) => (
        <span key={at} class="mark midnight" style={{ left: positionOf(at, scale) }} />
      ))}
      <Bar kind="soak" from={endOrNow} to={soakEnd} scale={scale} />
      <Bar kind="nodes" from={start} to={endOrNow} scale={scale} />
      {approvalAt && <span class="mark approval" style={{ left: positionOf(Date.parse(approvalAt), scale) }} />}
      <span class="mark now" style={{ left: positionOf(now, scale) }} />
    </div>
  );
}

/** The terms have no tense: a time that has passed since the forecast was made need not have come true. */
function Dates({ stage: { approvalAt, start, end, soakEnd, reason } }: { stage: StageForecast }): VNode {
  const dates = Object.entries({ "Needs approval from": approvalAt, Start: start, End: end, "Soak until": soakEnd });
  return (
    <div class="dates quiet">
      {dates.map(
        ([term, at]) =>
          at && (
            <p key={term}>
              {term} <Moment at={at} />
            </p>
          ),
      )}
      {reason && (
        <p>
          No end: <code>{reason}</code>
        </p>
      )}
      {!reason && dates.every(([, at]) => !at) && <p>Nothing to upgrade</p>}
    </div>
  );
}

const KEY = { nodes: "First to last node", soak: "Soak", approval: "Approval", now: "Now", midnight: "Midnight" };

function StageTimeline({ stages }: Pick<Forecast, "stages">): VNode {
  const now = useNow();
  const times = [now, ...stages.flatMap(timesOf)];
  const scale = { from: Math.min(...times), to: Math.max(...times) };
  return (
    <div class="timeline">
      <ol aria-label="When each stage starts and ends">
        {stages.map((stage) => (
          <li key={stage.name} class="row">
            <h3>
              {stage.name} <span class="quiet">{formatCount(stage.clusters, "cluster")}</span>
            </h3>
            <Lane stage={stage} scale={scale} now={now} />
            <Dates stage={stage} />
          </li>
        ))}
      </ol>
      <p class="axis quiet" aria-hidden="true">
        <span>{formatMoment(scale.from)}</span> <span>{formatElapsed(scale.to - scale.from)}</span>{" "}
        <span>{formatMoment(scale.to)}</span>
      </p>
    </div>
  );
}

export function ForecastCard({ forecast: { data, ask } }: { forecast: PolledForecast }): VNode | null {
  if (ask)
    return (
      <section class="card calm" aria-labelledby="forecast">
        <h2 id="forecast">Forecast</h2>
        <button type="button" class="link" onClick={ask}>
          Work out when each stage starts and ends
        </button>
      </section>
    );
  if (!data || data.stages.flatMap(timesOf).length === 0) return null;
  const { stages, limits, assumptions } = data;
  return (
    <section class="card" aria-labelledby="forecast">
      <div class="spread">
        <h2 id="forecast">Forecast</h2>
        <ul class="legend" aria-hidden="true">
          {Object.entries(KEY).map(([kind, text]) => (
            <li key={kind}>
              <span class={`mark ${kind}`} /> {text}
            </li>
          ))}
        </ul>
      </div>
      <StageTimeline stages={stages} />
      <div class="columns">
        <Sentences title="What limits the pace" texts={limits.map(({ message }) => message)} />
        <Sentences title="What it assumes" texts={assumptions} />
      </div>
    </section>
  );
}
