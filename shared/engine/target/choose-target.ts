import { sameData } from "../../data/digest.ts";
import { hasEnded, hasStopped } from "../../model/phases.ts";
import type { Condition } from "../../model/reasons.ts";
import { type AbortedVersion, type Rollout, rolloutName, type TargetPlan } from "../../model/records/rollout.ts";
import type { Channel, FleetVersions, Resolution, UpgradeRecord } from "../../model/records/upgrade-record.ts";
import { SECOND } from "../../time/clock.ts";
import { waitingForRollback } from "../conditions/rollback.ts";
import {
  notScheduled,
  planMissing,
  runDoesNotFollow,
  targetFailedBefore,
  tickWaits,
  versionAborted,
} from "../conditions/target.ts";
import { describeTargets } from "../rollout/conclusion.ts";
import { earliest } from "../timing.ts";
import { markAbortedStops } from "./aborts.ts";
import { type Candidate, nextReadAt } from "./candidate.ts";
import { addStops } from "./intermediate-versions.ts";
import { type CandidateSummary, markHandled, type ScheduleState, scheduleStateOf, usableTime } from "./schedule.ts";
import type { Source } from "./sources.ts";
import { buildTargetSet, type TargetSet, targetsDigest } from "./target-set.ts";

const AFTER_ROLLBACK_POLL_MS = 15 * SECOND;

export interface TargetContext {
  now: number;
  upgrade: UpgradeRecord;
  resolution?: Resolution;
  /** The newest rollout. */
  rollout?: Rollout;
  sources: Source[];
  /** Plans that the Upgrade names, but that are not stored. */
  missing: string[];
  fleetVersions?: FleetVersions;
  /** The channels that an earlier choice listed in `channelsToRead`. */
  stopChannels: Channel[];
}

export interface Choice {
  /** A new rollout. `tick` is its scheduled time, if the schedule repeats. */
  start?: { plans: TargetPlan[]; tick?: number };
  /** The newest rollout's targets with the Plans as they are now. Absent if those no longer lead to them. */
  keep?: TargetPlan[];
  /** For the rollout that starts, or else for the one that is kept. */
  gaps?: Rollout["gaps"];
  /** Channels that could supply the missing intermediate versions. */
  channelsToRead?: string[];
  /** Why no rollout reflects what was applied. */
  waiting?: Condition;
  /** The aborts that block a version now. */
  blockingAborts?: AbortedVersion[];
  /** The first channel that gives no usable answer. */
  outage?: Resolution["waiting"];
  warnings: string[];
  /** Why a repeating schedule did not start the same target again. */
  repeatSkipped?: string;
  scheduleHandled?: Resolution["ticks"];
  requeueAt?: number;
}

/** Decides whether the Plans or recipes, their channels and the schedule call for a new rollout. */
export function chooseTarget(context: TargetContext): Choice {
  const { now, upgrade, rollout, resolution, sources } = context;
  const { spec, metadata } = upgrade.resource;
  const schedule = scheduleStateOf(upgrade, resolution, now);
  const [missing] = context.missing;
  if (missing !== undefined) {
    // Scheduled times lapse meanwhile. Otherwise applying the Plan would start a rollout at any hour.
    const scheduleHandled = schedule && markHandled(schedule, []);
    return { waiting: planMissing(metadata.name, missing), warnings: [], scheduleHandled, requeueAt: schedule?.next };
  }

  const running = rollout && sameData(rollout.scope, upgrade.scope) ? rollout : undefined;
  const targetSet = buildTargetSet(context, running);
  const { candidates, keep, aborts } = targetSet;
  const obstacle = (candidates.find(({ target }) => !target) ?? candidates.find((each) => each.obstacle))?.obstacle;
  const summaries = sources.map(({ name }, index): CandidateSummary => {
    const { target, obstacle } = candidates[index] ?? {};
    const isRunning = running?.plans.some((each) => each.name === name && each.hash === target?.hash);
    return { name, obstacle, isNew: target !== undefined && !isRunning };
  });
  const decision = decideStart(context, { ...targetSet, running, obstacle, schedule, summaries });
  const { start, why } = decision;

  const outage = candidates.find(({ unavailableSince }) => unavailableSince !== undefined);
  // An `apply` or `run` that cannot read its channel must not report an earlier rollout's success as its own.
  const refreshFailed = resolution?.refresh && (start || !hasStopped(running?.phase)) ? outage?.obstacle : undefined;
  const hasRollout = start !== undefined || (running !== undefined && keep !== undefined);
  const waiting = hasRollout ? refreshFailed : (why ?? obstacle);

  const stops = addStops(context, start?.plans ?? keep ?? [], start ? undefined : running);
  const plans = stops.plans.map((target) => markAbortedStops(aborts, target));
  const blockingAborts = [
    ...candidates.flatMap(({ aborted }) => aborted ?? []),
    ...plans.flatMap(({ abortedStops = [] }) => abortedStops),
  ];
  const warnings = [
    ...blockingAborts.map((aborted) => versionAborted(metadata.name, aborted).message),
    ...candidates.flatMap((candidate) => candidateWarnings(candidate, waiting)),
    ...Object.values(stops.gaps).flatMap((gap) => gap?.message ?? []),
    ...(why ? [why.message] : []),
  ];
  const stopChannels = context.stopChannels.filter(({ url }) => stops.channelsToRead.includes(url));
  const polled = [...sources.flatMap(({ channel }) => channel ?? []), ...stopChannels];
  return {
    start: start && { ...start, plans },
    keep: keep && !start ? plans : undefined,
    gaps: targetSet.gaps && { ...targetSet.gaps, ...stops.gaps },
    channelsToRead: stops.channelsToRead,
    waiting,
    blockingAborts,
    outage: outage?.obstacle && { ...outage.obstacle, since: outage.unavailableSince ?? now },
    warnings: [...new Set(warnings)].filter((warning) => hasRollout || warning !== waiting?.message),
    repeatSkipped: decision.repeatSkipped,
    scheduleHandled: schedule && (decision.staysDue ? schedule.handled : markHandled(schedule, summaries)),
    requeueAt: earliest(schedule?.next, decision.retryAt, ...polled.map((channel) => nextReadAt(spec, channel))),
  };
}

function candidateWarnings({ obstacle, warning }: Candidate, waiting: Condition | undefined): string[] {
  // While the target stays, no status shows the outage's reason code, so the warning does.
  const code = !waiting && obstacle?.reason === "ChannelUnavailable" ? `${obstacle.reason}: ` : "";
  return [obstacle && code + obstacle.message, warning].filter((text) => text !== undefined);
}

interface StartOptions extends TargetSet {
  /** The newest rollout, if it covers the same clusters. */
  running?: Rollout;
  obstacle?: Condition;
  schedule?: ScheduleState;
  summaries: CandidateSummary[];
}

interface StartDecision extends Pick<Choice, "start" | "repeatSkipped"> {
  /** Why the proposed targets do not start. */
  why?: Condition;
  /** The scheduled time that is due is not used up. */
  staysDue?: boolean;
  retryAt?: number;
}

function decideStart(context: TargetContext, options: StartOptions): StartDecision {
  const { running, keep, proposed, same, obstacle, schedule, summaries } = options;
  const { spec, metadata } = context.upgrade.resource;
  const channelDown = obstacle?.reason === "ChannelUnavailable";
  // One distribution's channel being down does not make another's release miss its scheduled time.
  const waitsForChannel = channelDown && schedule?.due !== undefined && (same || !spec.kubernetes);
  if (!proposed || waitsForChannel) {
    return { staysDue: channelDown || (!spec.kubernetes && obstacle?.reason === "ReleaseTooNew") };
  }
  const targets = describeTargets({ plans: proposed });
  const { rollout } = context;
  if (rollout?.rollback && !hasEnded(rollout.phase) && !(running && same))
    return { why: waitingForRollback(rollout, targets), staysDue: true, retryAt: context.now + AFTER_ROLLBACK_POLL_MS };
  if (running && keep && isRunOver(context, running))
    return same ? {} : { why: runDoesNotFollow(metadata.name, targets) };
  if (running && same && spec.os && isRunAgain(context, running))
    return { start: { plans: proposed, tick: context.now } };
  if (running && same) return spec.schedule?.repeat ? decideRepeat(running, proposed, schedule?.due) : {};
  // With `keep`, the Plans still lead to the running targets, so only a channel has changed.
  if (keep && context.resolution?.barred?.includes(targetsDigest(proposed))) {
    return { why: targetFailedBefore(metadata.name, targets) };
  }
  const time = schedule && usableTime(schedule, summaries);
  if (schedule && time === undefined) return { why: notScheduled(targets, schedule.next) };
  // OS updates have no version, so their tick alone tells that a node is done.
  return { start: { plans: proposed, tick: spec.schedule?.repeat ? time : spec.os && context.now } };
}

function isRunAgain({ upgrade }: TargetContext, { phase, generation }: Rollout): boolean {
  const ended = phase === "Succeeded" || phase === "Failed";
  return ended && !upgrade.resource.spec.schedule && (upgrade.recheck?.generation ?? 0) > generation;
}

/** A `run` asks for one rollout. A `serve` on the same home a month later must not start another. */
function isRunOver({ upgrade, resolution }: TargetContext, running: Rollout): boolean {
  const upToDate = running.generation === upgrade.generation && !resolution?.waiting;
  return upgrade.run !== undefined && hasEnded(running.phase) && upToDate;
}

function decideRepeat(running: Rollout, plans: TargetPlan[], due: number | undefined): StartDecision {
  if (due === undefined) return {};
  if (!hasEnded(running.phase)) return { staysDue: true, why: tickWaits(rolloutName(running), due) };
  if (running.phase !== "Aborted") return { start: { plans, tick: due } };
  return {
    repeatSkipped: `Rollout ${rolloutName(running)} was aborted, so its schedule does not repeat it. To go on: fleetroll retry ${running.upgrade}`,
  };
}
