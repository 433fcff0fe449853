import { once, pairUp } from "../../../shared/data/collections.ts";
import { canonicalJson, sameData } from "../../../shared/data/digest.ts";
import { frozenSpan, type Gate, planWindowGate, windowsGate } from "../../../shared/engine/calendar/gates.ts";
import type { Span } from "../../../shared/engine/calendar/wall-clock.ts";
import type { Freeze, Window } from "../../../shared/model/calendar.ts";
import { formatFreezeDates, isDate } from "../../../shared/model/calendar.ts";
import type { ClusterSpec } from "../../../shared/model/cluster.ts";
import type { PlanWindow } from "../../../shared/model/plan.ts";
import { count, quoted } from "../../../shared/text/wording.ts";
import { formatTime } from "../../../shared/time/format-time.ts";
import type { ResolvedUpgrade } from "./fleet.ts";
import type { Placement } from "./placement.ts";
import type { ClusterEffect } from "./sentences.ts";

// How a change alters the freezes and windows of one cluster, now or in the future.

const OWN = "the Cluster";

function ownerOf({ record }: ResolvedUpgrade): string {
  return `Upgrade ${record.resource.metadata.name}`;
}

interface BoundFreeze {
  owner: string;
  /** It binds only this Upgrade, and `run`. */
  upgrade?: string;
  freeze: Freeze;
  /** The part of it that is still to come. */
  span: Span;
}

function freezesOf({ cluster: { spec }, calendars, upgrades }: Placement, now: number): BoundFreeze[] {
  const owners: { owner: string; upgrade?: string; spec: ClusterSpec }[] = [
    { owner: OWN, spec },
    ...calendars,
    ...upgrades.map((each) => {
      const { metadata, spec: own } = each.record.resource;
      return { owner: ownerOf(each), upgrade: metadata.name, spec: own };
    }),
  ];
  return owners.flatMap(({ owner, upgrade, spec: { freezes = [] } }) =>
    freezes.flatMap((freeze) => {
      const { start, end } = frozenSpan(freeze, freeze.timeZone ?? spec.timeZone ?? "UTC");
      return end > now ? { owner, upgrade, freeze, span: { start: Math.max(start, now), end } } : [];
    }),
  );
}

function datesOf(freeze: Freeze): string {
  return `${formatFreezeDates(freeze)}${freeze.timeZone && isDate(freeze.from) ? `, ${freeze.timeZone}` : ""}`;
}

function describeFreeze({ owner, freeze }: BoundFreeze): string {
  const name = freeze.name === undefined ? "" : ` ${quoted(freeze.name)}`;
  return `the freeze${name}${owner === OWN ? "" : ` of ${owner}`} (${datesOf(freeze)}${freeze.scope === "minor" ? ", minor versions only" : ""})`;
}

/** For at least a part of its time. */
function isOverridden({ record }: ResolvedUpgrade, { upgrade, freeze, span }: BoundFreeze): boolean {
  const { metadata, spec } = record.resource;
  const { freezes = [], until = "" } = spec.override ?? {};
  const binds = upgrade === undefined || upgrade === metadata.name;
  return binds && freezes.some((name) => name === freeze.name) && Date.parse(until) > span.start;
}

/** Whether every Upgrade that the freeze has bound stays frozen for all of its time. */
function isCovered(lost: BoundFreeze, later: BoundFreeze[], upgrades: ResolvedUpgrade[]): boolean {
  const asStrong = later.filter(({ freeze }) => freeze.scope !== "minor" || lost.freeze.scope === "minor");
  function covers(freezes: BoundFreeze[]): boolean {
    const spans = freezes.map(({ span }) => span).sort((a, b) => a.start - b.start);
    return (
      spans.reduce((until, { start, end }) => (start <= until ? Math.max(until, end) : until), lost.span.start) >=
      lost.span.end
    );
  }
  const own = upgrades.filter((each) => ownerOf(each) === lost.owner);
  if (upgrades.length === 0) return covers(asStrong);
  return (own.length > 0 ? own : upgrades).every((each) =>
    covers(asStrong.filter((other) => (!other.upgrade || other.owner === ownerOf(each)) && !isOverridden(each, other))),
  );
}

function about({ owner }: BoundFreeze, start: string, more?: Partial<ClusterEffect>): ClusterEffect {
  return { start, owner: owner === OWN ? undefined : owner, ...more };
}

/** For an effect that takes away some of the freeze. */
function lifting({ span }: BoundFreeze, upgrade: string | undefined): Pick<ClusterEffect, "frees" | "blocked"> {
  return { frees: upgrade ?? true, blocked: (at) => span.start <= at && at < span.end };
}

function editedFreeze(was: BoundFreeze, is: BoundFreeze): ClusterEffect[] {
  const lifts = lifting(was, was.upgrade);
  const effects: ClusterEffect[] = [];
  const loses = is.span.start > was.span.start || is.span.end < was.span.end;
  const gains = is.span.start < was.span.start || is.span.end > was.span.end;
  if (loses || gains) {
    const verb = !gains ? "Shortens" : loses ? "Moves" : "Extends";
    const dates =
      datesOf(is.freeze) === datesOf(was.freeze) ? "with the time zone" : `to run from ${datesOf(is.freeze)}`;
    effects.push(about(was, `${verb} ${describeFreeze(was)} ${dates} on`, loses ? lifts : {}));
  }
  const [wasMinor, isMinor] = [was, is].map(({ freeze }) => freeze.scope === "minor");
  if (isMinor && !wasMinor)
    effects.push(about(was, `Lifts ${describeFreeze(was)} for all but minor versions on`, lifts));
  if (wasMinor && !isMinor) effects.push(about(was, `Widens ${describeFreeze(was)} to all upgrades on`));
  return effects;
}

/** A freeze is the same one if its owner and its time are the same, or else its owner and its name. */
function pairFreezes(earlier: BoundFreeze[], later: BoundFreeze[]): Map<BoundFreeze, BoundFreeze> {
  const byTime = ({ owner, span, freeze }: BoundFreeze): string =>
    `${owner} ${span.start} ${span.end} ${freeze.scope === "minor"}`;
  const byName = ({ owner, freeze }: BoundFreeze): string => canonicalJson([owner, freeze.name]);
  return pairUp(earlier, later, [(each) => byTime(each) + byName(each), byTime, byName]);
}

interface Freezes {
  earlier: BoundFreeze[];
  later: BoundFreeze[];
  /** For a later one, the earlier one that it was. */
  pairs: Map<BoundFreeze, BoundFreeze>;
}

function freezeEffects({ earlier, later, pairs }: Freezes, { upgrades, stages }: Placement): ClusterEffect[] {
  const kept = new Set(pairs.values());
  const removed = earlier
    .filter((was) => !kept.has(was))
    .map((was) => {
      if (isCovered(was, later, upgrades))
        return about(was, `Removes ${describeFreeze(was)} from`, {
          end: ", where other freezes cover all of its time",
        });
      const staying = was.upgrade !== undefined && stages.has(was.upgrade) ? was.upgrade : undefined;
      return about(was, `Lifts ${describeFreeze(was)} on`, lifting(was, staying));
    });
  const others = later.flatMap((is) => {
    const was = pairs.get(is);
    return was ? editedFreeze(was, is) : about(is, `Adds ${describeFreeze(is)} on`);
  });
  return [...removed, ...others];
}

/** An override goes by names, so an edit to a freeze can bring it under one that was there already. */
function overrideEffects(
  before: ResolvedUpgrade | undefined,
  after: ResolvedUpgrade,
  { later, pairs }: Freezes,
  now: number,
): ClusterEffect[] {
  const [owner, name] = [ownerOf(after), after.record.resource.metadata.name];
  const [earlier, override] = [before, after].map((upgrade) => upgrade?.record.resource.spec.override);
  function compare(
    what: string,
    was: boolean | undefined,
    is: boolean | undefined,
    lifts: Partial<ClusterEffect>,
  ): ClusterEffect[] {
    if (!is) return was ? [{ start: `Ends the override of ${what} for ${owner} on`, owner }] : [];
    if (was && earlier?.until === override?.until) return [];
    return [
      { start: `Lifts ${what} for ${owner} until ${override && formatTime(override.until)} on`, owner, ...lifts },
    ];
  }
  if (!earlier && !override) return [];
  const ofFreezes = later.flatMap((is) => {
    const was = pairs.get(is);
    const wasLifted = before && was && isOverridden(before, was);
    const effects = compare(describeFreeze(is), wasLifted, isOverridden(after, is), lifting(is, name));
    return sameData(earlier, override)
      ? effects.map(({ owner: _upgrade, ...rest }) => about(is, rest.start, rest))
      : effects;
  });
  const [had, has] = [earlier, override].map((each) => each?.windows && Date.parse(each.until) > now);
  return [...ofFreezes, ...compare("all windows", had, has, { frees: name })];
}

function inZone(windows: Window[] | undefined, { timeZone = "UTC" }: ClusterSpec): Window[] | undefined {
  return windows?.length ? windows.map((window) => ({ ...window, timeZone: window.timeZone ?? timeZone })) : undefined;
}

interface BoundWindows {
  windows: Window[] | PlanWindow;
  gate(): Gate;
}

/** By owner. */
function windowsOf(
  { cluster: { spec }, calendars }: Placement,
  upgrades: ResolvedUpgrade[],
): Map<string, BoundWindows> {
  const found = new Map<string, BoundWindows>();
  function add(owner: string, given: Window[] | undefined): void {
    const windows = inZone(given, spec);
    if (windows) found.set(owner, { windows, gate: () => windowsGate(owner, windows, "UTC") });
  }
  add(OWN, spec.windows);
  for (const calendar of calendars) add(calendar.owner, calendar.spec.windows);
  for (const upgrade of upgrades) {
    add(ownerOf(upgrade), upgrade.record.resource.spec.windows);
    for (const {
      metadata,
      spec: { window },
    } of upgrade.plans)
      if (window) found.set(`Plan ${metadata.name}`, { windows: window, gate: () => planWindowGate(window) });
  }
  return found;
}

function wereClosed({ gate }: BoundWindows): ClusterEffect["blocked"] {
  const known = new Map<number, boolean>();
  return (at) => once(known, at, () => (gate().opening(at)?.start ?? Infinity) > at);
}

function windowEffects(
  earlier: Map<string, BoundWindows>,
  later: Map<string, BoundWindows>,
  noneLeft: boolean,
): ClusterEffect[] {
  return [...new Set([...earlier.keys(), ...later.keys()])].flatMap((whose): ClusterEffect | [] => {
    const [was, is] = [earlier.get(whose), later.get(whose)];
    const owner = whose === OWN ? undefined : whose;
    if (sameData(was?.windows, is?.windows)) return [];
    if (!was) return { start: owner ? `Adds the windows of ${owner} on` : "Adds windows to", owner };
    const lifts = { owner, frees: true as const, blocked: wereClosed(was) };
    if (is) return { start: `Changes the windows ${owner ? `of ${owner}` : "set"} on`, ...lifts };
    const end = noneLeft ? ", where nodes may then start at any hour" : undefined;
    return { start: `Removes the windows ${owner ? `of ${owner} from` : "set on"}`, end, ...lifts };
  });
}

function alsoIn({ upgrades }: Placement, other: Placement): ResolvedUpgrade[] {
  return upgrades.filter(({ record }) => other.stages.has(record.resource.metadata.name));
}

/** Each one is counted for every cluster of the fleet. */
const MAX_EFFECTS = 50;

/** Of too many, those that let nodes start are kept. */
export function calendarEffects(before: Placement, after: Placement, now: number): ClusterEffect[] {
  const [stayed, staying] = [alsoIn(before, after), alsoIn(after, before)];
  // To leave an Upgrade frees nothing, unless another one takes the cluster in its place.
  const moves = stayed.length < before.upgrades.length && staying.length < after.upgrades.length;
  const [from, to] = moves ? [before.upgrades, after.upgrades] : [stayed, staying];
  const [earlier, later] = [freezesOf({ ...before, upgrades: from }, now), freezesOf(after, now)];
  const freezes = { earlier, later, pairs: pairFreezes(earlier, later) };
  const earlierOf = (upgrade: ResolvedUpgrade): ResolvedUpgrade | undefined =>
    stayed.find((each) => ownerOf(each) === ownerOf(upgrade));
  const effects = [
    ...freezeEffects(freezes, after),
    ...after.upgrades.flatMap((upgrade) => overrideEffects(earlierOf(upgrade), upgrade, freezes, now)),
    ...windowEffects(windowsOf(before, from), windowsOf(after, to), windowsOf(after, after.upgrades).size === 0),
  ];
  if (effects.length <= MAX_EFFECTS) return effects;
  const sorted = effects.toSorted((a, b) => Number(b.frees !== undefined) - Number(a.frees !== undefined));
  const rest = sorted.slice(MAX_EFFECTS);
  const { owner, frees } = rest[0] ?? {};
  const blocked = (at: number): boolean => rest.some((effect) => effect.blocked?.(at));
  const start = `Makes ${count(effects.length - MAX_EFFECTS, "more change")} to freezes and windows on`;
  return [...sorted.slice(0, MAX_EFFECTS), { start, owner, frees, blocked }];
}
