import { pairUp } from "../../../shared/data/collections.ts";
import { canonicalJson, sameData } from "../../../shared/data/digest.ts";
import { frozenSpan } from "../../../shared/engine/calendar/gates.ts";
import type { Span } from "../../../shared/engine/calendar/wall-clock.ts";
import type { Freeze, Window } from "../../../shared/model/calendar.ts";
import type { ClusterSpec } from "../../../shared/model/cluster.ts";
import { count, quoted } from "../../../shared/text/wording.ts";
import type { ResolvedUpgrade } from "./fleet.ts";

// How a change alters the freezes and windows of one cluster, now or in the future.

/** A sentence about some clusters, which go between its `start` and its `end`. */
export interface ClusterEffect {
  start: string;
  end?: string;
  /** The resource that it is about, if that is not the Cluster. */
  owner?: string;
  /** It may let nodes start sooner: those of this Upgrade, or with `true` those of any. */
  frees?: string | true;
}

/** What binds one cluster. */
export interface Bindings {
  spec: ClusterSpec;
  calendars: { owner: string; spec: ClusterSpec }[];
  upgrades: ResolvedUpgrade[];
}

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

function freezesOf({ spec, calendars, upgrades }: Bindings, now: number): BoundFreeze[] {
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

function datesOf({ from, to, timeZone }: Freeze): string {
  return `${from} to ${to}${timeZone ? `, ${timeZone}` : ""}`;
}

function titleOf({ owner, freeze }: BoundFreeze): string {
  const name = freeze.name === undefined ? "" : ` ${quoted(freeze.name)}`;
  return `the freeze${name} of ${owner} (${datesOf(freeze)}${freeze.scope === "minor" ? ", minor versions only" : ""})`;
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

function about({ owner }: BoundFreeze, start: string, more?: Pick<ClusterEffect, "end" | "frees">): ClusterEffect {
  return { start, owner: owner === OWN ? undefined : owner, ...more };
}

function editedFreeze(was: BoundFreeze, is: BoundFreeze): ClusterEffect[] {
  const frees = was.upgrade ?? true;
  const effects: ClusterEffect[] = [];
  const loses = is.span.start > was.span.start || is.span.end < was.span.end;
  const gains = is.span.start < was.span.start || is.span.end > was.span.end;
  if (loses || gains) {
    const verb = !gains ? "Shortens" : loses ? "Moves" : "Extends";
    const dates =
      datesOf(is.freeze) === datesOf(was.freeze) ? "with the time zone" : `to run from ${datesOf(is.freeze)}`;
    effects.push(about(was, `${verb} ${titleOf(was)} ${dates} on`, loses ? { frees } : {}));
  }
  const [wasMinor, isMinor] = [was, is].map(({ freeze }) => freeze.scope === "minor");
  if (isMinor && !wasMinor) effects.push(about(was, `Lifts ${titleOf(was)} for all but minor versions on`, { frees }));
  if (wasMinor && !isMinor) effects.push(about(was, `Widens ${titleOf(was)} to all upgrades on`));
  return effects;
}

/** A freeze is the same one if its owner and its time are the same, or else its owner and its name. */
function pairFreezes(earlier: BoundFreeze[], later: BoundFreeze[]): Map<BoundFreeze, BoundFreeze> {
  const byTime = ({ owner, span, freeze }: BoundFreeze): string =>
    `${owner} ${span.start} ${span.end} ${freeze.scope === "minor"}`;
  const byName = ({ owner, freeze }: BoundFreeze): string => canonicalJson([owner, freeze.name]);
  return pairUp(earlier, later, [byTime, byName]);
}

function freezeEffects(earlier: BoundFreeze[], later: BoundFreeze[], { upgrades }: Bindings): ClusterEffect[] {
  const pairs = pairFreezes(earlier, later);
  const kept = new Set(pairs.values());
  const removed = earlier
    .filter((was) => !kept.has(was))
    .map((was) =>
      isCovered(was, later, upgrades)
        ? about(was, `Removes ${titleOf(was)} from`, { end: ", where other freezes cover all of its time" })
        : about(was, `Lifts ${titleOf(was)} on`, { frees: true }),
    );
  const others = later.flatMap((is) => {
    const was = pairs.get(is);
    return was ? editedFreeze(was, is) : about(is, `Adds ${titleOf(is)} on`);
  });
  return [...removed, ...others];
}

/** What the Upgrade's override lifts from now on, each with the time until which it does. */
function liftedBy(upgrade: ResolvedUpgrade | undefined, freezes: BoundFreeze[], now: number): Map<string, string> {
  const override = upgrade?.record.resource.spec.override;
  if (!upgrade || !override) return new Map();
  const lifted = freezes.filter((freeze) => isOverridden(upgrade, freeze)).map(titleOf);
  if (override.windows && Date.parse(override.until) > now) lifted.push("all windows");
  return new Map(lifted.map((what) => [what, override.until]));
}

/** `freezes` are those after the change. */
function overrideEffects(before: Bindings, after: Bindings, freezes: BoundFreeze[], now: number): ClusterEffect[] {
  return after.upgrades.flatMap((upgrade) => {
    const [owner, frees] = [ownerOf(upgrade), upgrade.record.resource.metadata.name];
    const earlier = liftedBy(
      before.upgrades.find((each) => ownerOf(each) === owner),
      freezes,
      now,
    );
    const later = liftedBy(upgrade, freezes, now);
    const begun = [...later].filter(([what, until]) => earlier.get(what) !== until);
    const ended = [...earlier.keys()].filter((what) => !later.has(what));
    return [
      ...begun.map(([what, until]) => ({ start: `Lifts ${what} for ${owner} until ${until} on`, owner, frees })),
      ...ended.map((what) => ({ start: `Ends the override of ${what} for ${owner} on`, owner })),
    ];
  });
}

function inZone(windows: Window[] | undefined, { timeZone = "UTC" }: ClusterSpec): Window[] | undefined {
  return windows?.length ? windows.map((window) => ({ ...window, timeZone: window.timeZone ?? timeZone })) : undefined;
}

/** By owner. An Upgrade's and its Plans' count only if it has the cluster both before and after. */
function windowsOf({ spec, calendars, upgrades }: Bindings, other: Bindings): Map<string, unknown> {
  const staying = new Set(other.upgrades.map(ownerOf));
  const entries: (readonly [string, unknown])[] = [
    [OWN, inZone(spec.windows, spec)],
    ...calendars.map(({ owner, spec: { windows } }) => [owner, inZone(windows, spec)] as const),
    ...upgrades
      .filter((each) => staying.has(ownerOf(each)))
      .flatMap((each) => [
        [ownerOf(each), inZone(each.record.resource.spec.windows, spec)] as const,
        ...each.plans.map(({ metadata, spec: { window } }) => [`Plan ${metadata.name}`, window] as const),
      ]),
  ];
  return new Map(entries.filter(([, windows]) => windows));
}

function windowEffects(before: Bindings, after: Bindings): ClusterEffect[] {
  const [earlier, later] = [windowsOf(before, after), windowsOf(after, before)];
  const noneLeft = windowsOf(after, after).size === 0;
  return [...new Set([...earlier.keys(), ...later.keys()])].flatMap((whose): ClusterEffect | [] => {
    const [was, is] = [earlier.get(whose), later.get(whose)];
    const owner = whose === OWN ? undefined : whose;
    if (sameData(was, is)) return [];
    if (!was) return { start: `Adds the windows of ${whose} on`, owner };
    if (is) return { start: `Changes the windows of ${whose} on`, owner, frees: true };
    const end = noneLeft ? ", where nodes may then start at any hour" : undefined;
    return { start: `Removes the windows of ${whose} from`, end, owner, frees: true };
  });
}

/** Each one is counted for every cluster of the fleet. */
const MAX_EFFECTS = 50;

/** Of too many, those that let nodes start are kept. */
export function calendarEffects(before: Bindings, after: Bindings, now: number): ClusterEffect[] {
  const [earlier, later] = [freezesOf(before, now), freezesOf(after, now)];
  const effects = [
    ...freezeEffects(earlier, later, after),
    ...overrideEffects(before, after, later, now),
    ...windowEffects(before, after),
  ];
  if (effects.length <= MAX_EFFECTS) return effects;
  const sorted = effects.toSorted((a, b) => Number(b.frees !== undefined) - Number(a.frees !== undefined));
  const { owner, frees } = sorted[MAX_EFFECTS] ?? {};
  const start = `Makes ${count(effects.length - MAX_EFFECTS, "more change")} to freezes and windows on`;
  return [...sorted.slice(0, MAX_EFFECTS), { start, owner, frees }];
}
