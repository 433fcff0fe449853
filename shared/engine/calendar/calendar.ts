import type { ClusterSpec } from "../../model/cluster.ts";
import type { PlanWindow } from "../../model/plan.ts";
import type { UpgradeSpec } from "../../model/upgrade.ts";
import { DAY } from "../../time/clock.ts";
import { freezeGate, type Gate, liftedUntil, planWindowGate, windowsGate } from "./gates.ts";
import { formatInZone } from "./wall-clock.ts";

export interface Calendar {
  cluster: ClusterSpec;
  upgrade: Pick<UpgradeSpec, "windows" | "freezes" | "override">;
  planWindow?: PlanWindow;
  /** What else binds a `run`. Each has its own time zone. */
  others?: { owner: string; spec: ClusterSpec }[];
  /** The freezes that are in force at this time do not count. */
  ignoresFreezesAt?: number;
}

export type CalendarState =
  | { open: true; until?: number }
  | {
      open: false;
      reason: "OutsideWindow" | "Frozen" | "WindowNeverOpens";
      message: string;
      opensAt?: number;
      /** When another freeze or window takes over from the one that the message names, if one does. */
      relievedAt?: number;
    };

/** Over a year, because windows in two zones may meet only in the weeks when one has changed its clocks. */
const HORIZON = 400 * DAY;

/** Whether a node may start at `now`, and when that changes. */
export function calendarAt(calendar: Calendar, now: number): CalendarState {
  const gates = gatesOf(calendar);
  const shut = gates.find((gate) => nextOpen(gate, now) > now);
  if (!shut) {
    const until = gates.reduce((soonest, gate) => Math.min(soonest, nextClosed(gate, now, soonest)), Infinity);
    return until === Infinity ? { open: true } : { open: true, until };
  }
  const opensAt = nextOpenTogether(gates, now);
  if (opensAt === undefined) return { open: false, reason: "WindowNeverOpens", message: neverOpens(calendar, now) };
  const when = `Nodes can start from ${formatInZone(shut.zone, opensAt)}`;
  const endsAt = nextOpen(shut, now);
  const times = endsAt < opensAt ? { opensAt, relievedAt: endsAt } : { opensAt };
  return shut.kind === "freeze"
    ? { open: false, reason: "Frozen", message: `Held by ${shut.title}. ${when}.`, ...times }
    : { open: false, reason: "OutsideWindow", message: `Outside ${shut.title}. ${when}.`, ...times };
}

/** Freezes come first, so that the reason does not change each time a window opens during one. */
function gatesOf({ cluster, upgrade, planWindow, others = [], ignoresFreezesAt }: Calendar): Gate[] {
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
    (spec.freezes ?? []).map((freeze) =>
      lift(freezeGate(owner, freeze, zone), freeze.name !== undefined && override?.freezes?.includes(freeze.name)),
    ),
  );
  const windows = owners.flatMap(({ owner, spec, zone }) =>
    spec.windows?.length ? windowsGate(owner, spec.windows, zone) : [],
  );
  if (planWindow) windows.push(planWindowGate(planWindow));
  return [...freezes.filter(counts), ...windows.map((gate) => lift(gate, override?.windows))];
}

function nextOpen(gate: Gate, time: number): number {
  return Math.max(time, gate.opening(time)?.start ?? Infinity);
}

/** Follows openings that touch or overlap, but not past `enough`. */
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

function neverOpens(calendar: Calendar, now: number): string {
  const windows = gatesOf({ ...calendar, upgrade: { windows: calendar.upgrade.windows } }).filter(
    ({ kind }) => kind === "window",
  );
  const dayless = windows.find((gate) => nextOpen(gate, now) === Infinity);
  if (dayless) return `No node can start: ${dayless.title} never opens. Give it days, or remove it.`;
  const titles = windows.map(({ title }) => title).join(" and ");
  return `No node can start: ${titles} are never open together. Change one so that they overlap.`;
}
