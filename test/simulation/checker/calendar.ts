import { type Change, hasBegun, type Rule, takesDown, versionToChange } from "./change.ts";
import type { UserCommand } from "./contract.ts";
import {
  compareVersions,
  DAY,
  failures,
  HOUR,
  isOsPlan,
  isRollback,
  MINUTE,
  millis,
  minorOf,
  SECOND,
  unsupported,
} from "./notation.ts";
import type { Calendar, ClusterSpec, Freeze, PlanWindow, UpgradeSpec, Window } from "./product.d.ts";
import { HAND_OVER_MS, IN_FLIGHT_MS } from "./tolerances.ts";

// The Calendar promise, with the checker's own reading of windows and freezes. A "wall" time is what a zone's clocks
// show, treated as UTC.

const WEEK = ["su", "mo", "tu", "we", "th", "fr", "sa"];
const formats = new Map<string, Intl.DateTimeFormat>();

function offsetAt(instant: number, timeZone: string): number {
  if (timeZone === "UTC") return 0;
  const format = formats.get(timeZone) ?? new Intl.DateTimeFormat("en", { timeZone, timeZoneName: "longOffset" });
  formats.set(timeZone, format);
  const [, sign, hours = 0, minutes = 0] = /GMT([+-])(\d\d):(\d\d)/.exec(format.format(instant)) ?? [];
  return (sign === "-" ? -1 : 1) * (Number(hours) * HOUR + Number(minutes) * MINUTE);
}

function sinceMidnight(time: string): number {
  const [, hours, minutes, seconds = 0] = /^(\d\d?):(\d\d)(?::(\d\d))?$/.exec(time) ?? unsupported(`the time ${time}`);
  return Number(hours) * HOUR + Number(minutes) * MINUTE + Number(seconds) * SECOND;
}

function isOneOf(days: string[], wall: number): boolean {
  const weekday = new Date(wall).getUTCDay();
  return days.some((day) => day === String(weekday) || day.slice(0, 2) === WEEK[weekday]);
}

function isOpen({ days, start, duration, timeZone }: Window, clusterZone: string, at: number): boolean {
  const zone = timeZone ?? clusterZone;
  const offset = offsetAt(at, zone);
  const length = millis(duration);
  const today = Math.floor((at + offset) / DAY) * DAY;
  for (let day = today; day >= today - length - DAY; day -= DAY) {
    const wall = day + sinceMidnight(start);
    const opens = wall - offsetAt(wall - offset, zone);
    if (opens <= at && at < opens + length && (!days || isOneOf(days, day))) return true;
  }
  return false;
}

/** A Plan's window applies its days to the current day, and includes both its ends. */
function isPlanOpen({ days = [], startTime, endTime, timeZone }: PlanWindow, at: number): boolean {
  const wall = at + offsetAt(at, timeZone ?? "UTC");
  const time = Math.floor((wall % DAY) / SECOND) * SECOND;
  const [start, end] = [sinceMidnight(startTime), sinceMidnight(endTime)];
  return isOneOf(days, wall) && (start <= end ? start <= time && time <= end : start <= time || time <= end);
}

function holds({ from, to, timeZone }: Freeze, clusterZone: string, at: number): boolean {
  if (from.includes("T")) return Date.parse(from) <= at && at < Date.parse(to);
  const wall = at + offsetAt(at, timeZone ?? clusterZone);
  return Date.parse(from) <= wall && wall < Date.parse(to) + DAY;
}

export interface Calendars {
  upgrade: UpgradeSpec;
  cluster: ClusterSpec;
  plan?: PlanWindow;
  selecting: Calendar["spec"][];
}

function overrideAt({ override }: UpgradeSpec, at: number): UpgradeSpec["override"] {
  return override && at < Date.parse(override.until) ? override : undefined;
}

export function isOutsideWindow({ upgrade, cluster, plan, selecting }: Calendars, at: number): boolean {
  if (overrideAt(upgrade, at)?.windows) return false;
  const isClosed = (windows: Window[] = []): boolean =>
    windows.length > 0 && !windows.some((window) => isOpen(window, cluster.timeZone ?? "UTC", at));
  return (
    [upgrade, cluster, ...selecting].some(({ windows }) => isClosed(windows)) ||
    (plan !== undefined && !isPlanOpen(plan, at))
  );
}

export function isFrozen({ upgrade, cluster, selecting }: Calendars, at: number, changesMinor: boolean): boolean {
  const lifted = overrideAt(upgrade, at)?.freezes ?? [];
  return [upgrade, cluster, ...selecting]
    .flatMap(({ freezes = [] }) => freezes)
    .filter(({ scope }) => changesMinor || scope !== "minor")
    .some((freeze) => !lifted.includes(freeze.name ?? "") && holds(freeze, cluster.timeZone ?? "UTC", at));
}

/** A rollback stops its release as an abort does. */
function stopsRun({ kind }: UserCommand, nodeRun: Change["nodeRun"]): boolean {
  return kind === "abort" || (kind === "rollback" && !isRollback(nodeRun?.plan ?? ""));
}

/** A new target may follow an abort at once, so only a node that was in progress before the abort must stop. */
function isAborted({ commands, sent, nodeRun, decidedSince, firstSeen }: Change): boolean {
  const run = firstSeen.get(nodeRun?.run ?? "");
  if (run?.pipeline !== sent.pipeline || run.upgrade !== sent.upgrade) return false;
  const last = commands.entries.findLast(
    ({ command }) => /^(abort|rollback|retry)$/.test(command.kind) && command.upgrade === sent.upgrade,
  );
  return (
    last !== undefined &&
    stopsRun(last.command, nodeRun) &&
    last.reply === "acknowledged" &&
    run.at < last.begunAt &&
    last.endedAt < decidedSince
  );
}

function whatForbids(change: Change): string | undefined {
  const { commands, sent, plans, decidedSince, now, clockSkewMs } = change;
  if (commands.paused(sent.upgrade, sent.cluster, decidedSince).surely) return "while paused";
  if (commands.holds.since(sent.cluster, decidedSince).every((until = 0) => until > now + clockSkewMs))
    return "while held";
  if (isAborted(change)) return "after an abort";
  const calendars = commands.calendars(sent.upgrade, sent.cluster, plans, decidedSince);
  if (calendars.length === 0) return "after its Upgrade or its Cluster was deleted";
  const moments = [now, now - IN_FLIGHT_MS - clockSkewMs, now + clockSkewMs];
  const rollsBack = isRollback(change.nodeRun?.plan ?? "");
  if (rollsBack && commands.rollbacks(sent.upgrade).some(({ command }) => command.ignore?.includes("Frozen")))
    return undefined;
  if (commands.expedites(sent.upgrade, sent.cluster).some(({ ignoreCalendar }) => ignoreCalendar)) return undefined;
  const from = versionToChange(change);
  const changesMinor = from !== undefined && minorOf(from) !== minorOf(change.nodeRun.version);
  const isOpenAt = (each: Calendars, at: number): boolean =>
    !isFrozen(each, at, changesMinor) && (rollsBack || !isOutsideWindow(each, at));
  if (calendars.some((each) => moments.some((at) => isOpenAt(each, at)))) return undefined;
  return calendars.every((each) => isFrozen(each, now, changesMinor)) ? "in a freeze" : "outside its window";
}

const beginsOnlyWhenAllowed: Rule = (change) => {
  const evicts = change.sent.action.kind === "removePod" && !hasBegun(change.nodeRun);
  const installs =
    isOsPlan(change.nodeRun?.plan ?? "") && change.job?.spec.template.spec.containers[0].name === "prepare";
  const forbidden = takesDown(change) || evicts || installs ? whatForbids(change) : undefined;
  if (installs) return forbidden && `${change.label} began to install its updates ${forbidden}.`;
  const what = evicts ? "went on draining" : change.cordons ? "was cordoned" : "got its upgrade Job";
  return forbidden && `${change.label} ${what} ${forbidden}.`;
};

const nothingSentAfterStop: Rule = ({ stops, sent, cordons, job, nodeRun, firstSeen, label }) => {
  if (!(cordons || job || sent.action.kind === "removePod") || hasBegun(nodeRun)) return undefined;
  // A new target may follow an abort at once.
  const run = firstSeen.get(nodeRun?.run ?? "");
  const ownSince = run?.pipeline === sent.pipeline && run.upgrade === sent.upgrade ? run.at : Infinity;
  const startedAt = Math.min(ownSince, nodeRun?.start?.reportedAt ?? Infinity);
  const stop = stops.find(
    ({ command, begunAt }) => /^(pause|hold)/.test(command.kind) || (stopsRun(command, nodeRun) && startedAt < begunAt),
  );
  return stop && `${sent.action.kind} was sent for ${label} after ${stop.command.kind} had returned.`;
};

const agentObeysPause: Rule = ({ sent: { action, pausedForMs = 0, roundTripMs = 0 }, cordons, job, nodeRun, label }) =>
  pausedForMs > HAND_OVER_MS + roundTripMs && (cordons || job || action.kind === "removePod") && !hasBegun(nodeRun)
    ? `An agent sent ${action.kind} for ${label} ${pausedForMs} ms after a pause was stored.`
    : undefined;

/**
 * The Job was deleted before fleetroll recorded that it existed, and changed no version. fleetroll cannot know that it
 * ran.
 */
function leftNoTrace(change: Change): boolean {
  const { nodeRun, notedJobs } = change;
  if (!nodeRun?.jobLost || nodeRun.upgradeJobs.some((name) => notedJobs.has(name))) return false;
  const version = versionToChange(change);
  return version === undefined || compareVersions(version, nodeRun.version) !== 0;
}

const startedUpgradeFinishes: Rule = (change) => {
  const { closes, nodeRun, state, node, decidedSince, finishes, label } = change;
  if (!closes || finishes || !nodeRun || !state.unfinished || (nodeRun.begunAt ?? Infinity) >= decidedSince) {
    return undefined;
  }
  if (failures(node).some(({ plan }) => plan === nodeRun.plan) || leftNoTrace(change)) return undefined;
  return `${label} was released, neither finished nor failed, after its upgrade container had started.`;
};

export const CALENDAR: Rule[] = [beginsOnlyWhenAllowed, nothingSentAfterStop, agentObeysPause, startedUpgradeFinishes];
