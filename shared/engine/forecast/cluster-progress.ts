import type { Span } from "../calendar/wall-clock.ts";
import type { BoundWave, ForecastCluster } from "./clusters.ts";
import type { NodeTime } from "./node-times.ts";
import type { Calendars } from "./openings.ts";
import type { RemainingWave } from "./waves.ts";

// How far one cluster gets each time that it has a slot.

export interface Pace extends Calendars {
  nodeTime(wave: RemainingWave): NodeTime;
  nodesAtOnce(wave: RemainingWave): number;
}

export interface Progress {
  cluster: ForecastCluster;
  /** Its place in the order of names. */
  order: number;
  /** The index of its current wave, and how many nodes of that have started. */
  wave: number;
  started: number;
  /** How many whole windows in a row were too short for its next node. */
  missedWindows: number;
}

export function currentWave({ cluster, wave }: Progress): BoundWave | undefined {
  return cluster.waves[wave];
}

/**
 * Starts nodes from `now` until none is left, or the calendar closes. Returns when the last one has ended, and so the
 * slot is free. With `resumes`, the cluster has its slot already, and may have nodes in progress.
 */
export function workThrough(progress: Progress, now: number, pace: Pace, resumes = false): number {
  let time = now;
  let known: { calendar?: BoundWave["calendar"]; span?: Span } = {};
  for (let bound = currentWave(progress); bound; bound = currentWave(progress)) {
    const { wave, calendar } = bound;
    const { ms, revocableMs } = pace.nodeTime(wave);
    const atOnce = pace.nodesAtOnce(wave);
    // All take equally long, so they end in the order in which they started.
    const ends = resumes ? (wave.startedAt ?? []).map((at) => Math.max(now, at + ms)).sort((a, b) => a - b) : [];
    // Pulls that take no time still wait for their calendar, so one of them stands for all.
    if (ms === 0) progress.started = Math.max(progress.started, wave.nodes - 1);
    let busyUntil = ends.at(-1) ?? time;
    while (progress.started < wave.nodes) {
      if (ends.length >= atOnce) time = Math.max(time, ends[ends.length - atOnce] ?? time);
      if (known.calendar !== calendar || time >= (known.span?.end ?? time))
        known = { calendar, span: pace.openings(calendar)(time) };
      const { span } = known;
      if (!span || span.start > time) return Math.max(time, busyUntil);
      if (time + revocableMs >= span.end) {
        if (time === span.start) progress.missedWindows++;
        return Math.max(span.end, busyUntil);
      }
      busyUntil = time + ms;
      ends.push(busyUntil);
      progress.started++;
      progress.missedWindows = 0;
    }
    time = Math.max(time, busyUntil);
    progress.wave++;
    progress.started = 0;
  }
  return time;
}
