import type { Calendar } from "../../model/calendar.ts";
import type { ClusterSpec } from "../../model/cluster.ts";
import type { Labels } from "../../model/labels.ts";
import type { PlanWindow } from "../../model/plan.ts";
import type { UpgradeSpec } from "../../model/upgrade.ts";
import { DAY } from "../../time/clock.ts";
import { formatTime } from "../../time/format-time.ts";
import {
  type CalendarCondition,
  frozen,
  outsideWindow,
  windowHasNoDays,
  windowsNeverOverlap,
} from "../conditions/calendar.ts";
import { matches } from "../selectors.ts";
import { freezeGate, type Gate, liftedUntil, planWindowGate, windowsGate } from "./gates.ts";
import type { Span } from "./wall-clock.ts";

/** All the windows and freezes that bind one cluster. */
export interface ClusterCalendar {
  cluster: ClusterSpec;
  upgrade: Pick<UpgradeSpec, "windows" | "freezes" | "override">;
  planWindow?: PlanWindow;
  /** The Calendars that select it, and the fleet's settings for a `run`. Each has its own time zone. */
  others?: { owner: string; spec: ClusterSpec }[];
  /** The node keeps its minor version, so a freeze of minors does not bind it. */
  keepsMinor?: boolean;
  ignoresFreezesAt?: number;
  ignoresWindows?: boolean;
  /** Lifts every window and freeze until then. */
  ignoredUntil?: number;
}

type CalendarState =
  | { open: true; until?: number }
  | (CalendarCondition & {
      open: false;
      opensAt?: number;
      /** When the freeze or window named in the message ends, if another one then still blocks. */
      relievedAt?: number;
    });

/** Over a year, because windows in two zones may overlap only in the weeks when just one is on summer time. */
const HORIZON = 400 * DAY;

export function calendarAt(calendar: ClusterCalendar, now: number): CalendarState {
  const gates = bindingGates(calendar);
  const closed = gates.find((gate) => nextOpen(gate, now) > now);
  if (!closed) {
    const until = firstClosed(gates, now);
    return until === Infinity ? { open: true } : { open: true, until };
  }
  const opensAt = nextOpenTogether(gates, now);
  if (opensAt === undefined) return { open: false, ...explainNeverOpen(calendar, now) };
  const endsAt = nextOpen(closed, now);
  const times = endsAt < opensAt ? { opensAt, relievedAt: endsAt } : { opensAt };
  const condition = closed.kind === "freeze" ? frozen : outsideWindow;
  return { open: false, ...condition(closed.title, formatTime(opensAt, closed.zone)), ...times };
}

/** For many questions about one calendar: the span from `time` or later in which nodes may start, if one ever comes. */
export function openingsOf(calendar: ClusterCalendar): (time: number) => Span | undefined {
  const gates = bindingGates(calendar);
  return (time: number): Span | undefined => {
    const start = nextOpenTogether(gates, time);
    return start === undefined ? undefined : { start, end: firstClosed(gates, start) };
  };
}

function bindingGates(calendar: ClusterCalendar): Gate[] {
  const { ignoredUntil } = calendar;
  return gatesOf(calendar).map((gate) => (ignoredUntil === undefined ? gate : liftedUntil(gate, ignoredUntil)));
}

/** Freezes come first, so that the reason does not change each time a window opens during one. */
function gatesOf(calendar: ClusterCalendar): Gate[] {
  const { cluster, upgrade, planWindow, others = [], keepsMinor, ignoresFreezesAt, ignoresWindows } = calendar;
  const { override } = upgrade;
  const lift = (gate: Gate, lifted: boolean | undefined): Gate =>
    override && lifted ? liftedUntil(gate, Date.parse(override.until)) : gate;
  const owners = [
    ...others,
    { owner: "Cluster", spec: cluster },
    { owner: "Upgrade", spec: { ...upgrade, timeZone: cluster.timeZone } },
  ].map(({ owner, spec }) => ({ owner, spec, zone: spec.timeZone ?? "UTC" }));
  const counts = (gate: Gate): boolean =>
    ignoresFreezesAt === undefined || nextOpen(gate, ignoresFreezesAt) === ignoresFreezesAt;
  const freezes = owners.flatMap(({ owner, spec, zone }) =>
    (spec.freezes ?? [])
      .filter(({ scope }) => scope !== "minor" || !keepsMinor)
      .map((freeze) =>
        lift(freezeGate(owner, freeze, zone), freeze.name !== undefined && override?.freezes?.includes(freeze.name)),
      ),
  );
  if (ignoresWindows) return freezes.filter(counts);
  const windows = owners.flatMap(({ owner, spec, zone }) =>
    spec.windows?.length ? windowsGate(owner, spec.windows, zone) : [],
  );
  if (planWindow) windows.push(planWindowGate(planWindow));
  return [...freezes.filter(counts), ...windows.map((gate) => lift(gate, override?.windows))];
}

function nextOpen(gate: Gate, time: number): number {
  return Math.max(time, gate.opening(time)?.start ?? Infinity);
}

/** Treats openings that touch or overlap as one. Stops searching at `enough`. */
function nextClosed(gate: Gate, now: number, enough: number): number {
  let limit = Infinity;
  for (let time = now; time < Math.min(enough, limit); ) {
    const span = gate.opening(time);
    if (!span || span.start > time) return time;
    time = span.end;
    // Counted from the first opening's end, which an override can put years away.
    limit = Math.min(limit, time + HORIZON);
  }
  return Infinity;
}

function firstClosed(gates: Gate[], now: number): number {
  return gates.reduce((soonest, gate) => Math.min(soonest, nextClosed(gate, now, soonest)), Infinity);
}

function nextOpenTogether(gates: Gate[], now: number): number | undefined {
  let limit = now + HORIZON;
  for (let time = now; time <= limit; ) {
    const before = time;
    for (const gate of gates) {
      const next = nextOpen(gate, time);
      if (next === Infinity) return undefined;
      if (gate.kind === "freeze" && next > time) limit = next + HORIZON;
      time = next;
    }
    if (time === before) return time;
  }
  return undefined;
}

function explainNeverOpen(calendar: ClusterCalendar, now: number): CalendarCondition {
  const gates = gatesOf({ ...calendar, upgrade: { windows: calendar.upgrade.windows } });
  const windows = gates.filter(({ kind }) => kind === "window");
  const dayless = windows.find((gate) => nextOpen(gate, now) === Infinity);
  return dayless ? windowHasNoDays(dayless.title) : windowsNeverOverlap(windows.map(({ title }) => title));
}

/** The Calendars that select a cluster with any of these sets of labels, as `ClusterCalendar.others` takes them. */
export function calendarsSelecting(
  calendars: Calendar[],
  labels: Labels[],
  timeZone: string | undefined,
): NonNullable<ClusterCalendar["others"]> {
  return calendars
    .filter(({ spec }) => labels.some((each) => matches(spec.clusters, each)))
    .map(({ metadata, spec: { windows, freezes } }) => ({
      owner: `Calendar ${metadata.name}`,
      spec: { timeZone, windows, freezes },
    }));
}
