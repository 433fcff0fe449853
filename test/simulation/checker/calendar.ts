import { isFrozen, isOutsideWindow } from "./hours.ts";
import { hasBegun, type Judge, type Move, takesDown, versionToChange } from "./move.ts";
import { failures } from "./nodes.ts";
import { compareVersions } from "./notation.ts";
import { HAND_OVER_MS, IN_FLIGHT_MS } from "./tolerances.ts";

/** A new target may follow an abort at once, so only a node that was in progress before it is sure to be stopped. */
function isAborted({ orders, sent, passage, decidedSince, firstSeen }: Move): boolean {
  const run = firstSeen.get(passage?.run ?? "");
  if (run?.pipeline !== sent.pipeline || run.upgrade !== sent.upgrade) return false;
  const last = orders.acts.findLast(
    ({ act }) => (act.kind === "abort" || act.kind === "retry") && act.upgrade === sent.upgrade,
  );
  return (
    last?.act.kind === "abort" && last.reply === "acknowledged" && run.at < last.begunAt && last.endedAt < decidedSince
  );
}

function whatForbids(move: Move): string | undefined {
  const { orders, sent, plans, decidedSince, now, clockSkewMs } = move;
  if (orders.paused(sent.upgrade, sent.cluster, decidedSince).surely) return "while paused";
  if (isAborted(move)) return "after an abort";
  const calendars = orders.calendars(sent.upgrade, sent.cluster, plans, decidedSince);
  if (calendars.length === 0) return "after its Upgrade or its Cluster was deleted";
  const moments = [now, now - IN_FLIGHT_MS - clockSkewMs, now + clockSkewMs];
  if (calendars.some((each) => moments.some((at) => !isFrozen(each, at) && !isOutsideWindow(each, at)))) {
    return undefined;
  }
  return calendars.every((each) => isFrozen(each, now)) ? "in a freeze" : "outside its window";
}

const beginsOnlyWhenAllowed: Judge = (move) => {
  const evicts = move.sent.action.kind === "removePod" && !hasBegun(move.passage);
  const forbidden = takesDown(move) || evicts ? whatForbids(move) : undefined;
  const what = evicts ? "went on draining" : move.cordons ? "was cordoned" : "got its upgrade Job";
  return forbidden && `${move.place} ${what} ${forbidden}.`;
};

const aStopIsAStop: Judge = ({ stops, sent, cordons, job, passage, firstSeen, place }) => {
  if (!(cordons || job || sent.action.kind === "removePod") || hasBegun(passage)) return undefined;
  // A new target may follow an abort at once.
  const run = firstSeen.get(passage?.run ?? "");
  const ownSince = run?.pipeline === sent.pipeline && run.upgrade === sent.upgrade ? run.at : Infinity;
  const startedAt = Math.min(ownSince, passage?.start?.toldAt ?? Infinity);
  const stop = stops.find(({ act, begunAt }) => act.kind !== "abort" || startedAt < begunAt);
  return stop && `${sent.action.kind} was sent for ${place} after ${stop.act.kind} had returned.`;
};

const agentHeedsPause: Judge = ({ sent: { action, pausedForMs = 0 }, cordons, job, passage, place }) =>
  pausedForMs > HAND_OVER_MS && (cordons || job || action.kind === "removePod") && !hasBegun(passage)
    ? `An agent sent ${action.kind} for ${place} ${pausedForMs} ms after a pause was stored.`
    : undefined;

/** Its Job was deleted before any news of it was stored, and changed no version: just as if it had never been made. */
function leftNoTrace(move: Move): boolean {
  const { passage, notedJobs } = move;
  if (!passage?.jobLost || passage.upgradeJobs.some((name) => notedJobs.has(name))) return false;
  const version = versionToChange(move);
  return version === undefined || compareVersions(version, passage.version) !== 0;
}

const begunIsSeenThrough: Judge = (move) => {
  const { closes, passage, life, node, decidedSince, finishes, place } = move;
  if (!closes || finishes || !passage || !life.unfinished || (passage.begunAt ?? Infinity) >= decidedSince) {
    return undefined;
  }
  if (failures(node).some(({ plan }) => plan === passage.plan) || leftNoTrace(move)) return undefined;
  return `${place} was given back, neither finished nor failed, after its upgrade container had started.`;
};

export const CALENDAR: Judge[] = [beginsOnlyWhenAllowed, aStopIsAStop, agentHeedsPause, begunIsSeenThrough];
