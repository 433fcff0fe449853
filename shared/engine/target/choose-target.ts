import { sameData } from "../../data/digest.ts";
import { hasEnded, hasStopped } from "../../model/phases.ts";
import type { Condition } from "../../model/reasons.ts";
import { type AbortedVersion, type Rollout, rolloutName, type TargetPlan } from "../../model/records/rollout.ts";
import type { Census, Channel, Resolution, UpgradeRecord } from "../../model/records/upgrade-record.ts";
import { targetsOf } from "../rollout/conclusion.ts";
import { earliest } from "../timing.ts";
import { staysAborted, withAbortedStops } from "./aborts.ts";
import { nextReadAt } from "./candidate.ts";
import {
  allAnswered,
  answering,
  notScheduled,
  type Outcome,
  scheduleStateOf,
  type Ticks,
  usableTick,
} from "./schedule.ts";
import type { Source } from "./sources.ts";
import { withWays } from "./stops.ts";
import { identityOf, lineUp, type TargetSet } from "./target-set.ts";

export interface TargetContext {
  now: number;
  upgrade: UpgradeRecord;
  resolution?: Resolution;
  /** The newest. */
  rollout?: Rollout;
  sources: Source[];
  /** Plans that the Upgrade names, and that are not stored. */
  missing: string[];
  census?: Census;
  /** Those that an earlier choice had as `unread`. */
  stopChannels: Channel[];
}

export interface Choice {
  start?: { plans: TargetPlan[]; tick?: number };
  /** The newest rollout's target with the Plans as they are now. Absent if they no longer lead to that target. */
  keep?: TargetPlan[];
  /** Of the rollout that starts, or else of the one that is kept. */
  gaps?: Rollout["gaps"];
  /** Channels that could give the stops which are missing. */
  unread?: string[];
  /** Why no rollout reflects what was applied. */
  waiting?: Condition;
  /** The aborts that keep a version back. */
  heldBack?: AbortedVersion[];
  /** The first channel that gives no usable answer. */
  outage?: Resolution["waiting"];
  warnings: string[];
  /** Why a tick that would have repeated the target did not. */
  tickSkipped?: string;
  ticks?: Resolution["ticks"];
  requeueAt?: number;
}

/** Ticks go by meanwhile, or else applying the Plan would start a rollout at any hour. */
function planMissing({ upgrade, missing }: TargetContext, ticks: Ticks | undefined): Choice {
  const message = `Upgrade ${upgrade.resource.metadata.name} names the Plan ${missing[0]}, which is not stored. Apply that Plan, or take it out of the Upgrade.`;
  return {
    waiting: { reason: "PlanMissing", message },
    warnings: [],
    ticks: ticks && allAnswered(ticks),
    requeueAt: ticks?.next,
  };
}

interface Options extends TargetSet {
  /** The rollout that the same clusters are in. */
  running?: Rollout;
  obstacle?: Condition;
  ticks?: Ticks;
  outcomes: Outcome[];
}

type Move = Pick<Choice, "start" | "tickSkipped"> & {
  /** Why the offered target does not start. */
  why?: Condition;
  /** The open tick is kept for later. */
  tickWaits?: boolean;
};

function onSameTarget(facts: TargetContext, running: Rollout, plans: TargetPlan[], ticks: Ticks | undefined): Move {
  if (ticks?.open === undefined || !facts.upgrade.resource.spec.schedule?.repeat) return {};
  if (!hasEnded(running.phase)) return { tickWaits: true };
  if (running.phase !== "Aborted") return { start: { plans, tick: ticks.open } };
  const message = `Rollout ${rolloutName(running)} was aborted, so ticks do not repeat it. To go on: fleetroll retry ${running.upgrade}`;
  return { tickSkipped: message };
}

/** A `run` asks for one rollout. A `serve` on that home a month later must not start another. */
function runIsOver({ upgrade, resolution }: TargetContext, running: Rollout): boolean {
  const answered = running.generation === upgrade.generation && !resolution?.waiting;
  return upgrade.run !== undefined && hasEnded(running.phase) && answered;
}

function moveOf(facts: TargetContext, { running, keep, offered, same, obstacle, ticks, outcomes }: Options): Move {
  const { spec, metadata } = facts.upgrade.resource;
  const unanswered = obstacle?.reason === "ChannelUnavailable";
  // One distribution's silent channel does not keep another's release from its tick.
  const holdsTick = unanswered && ticks?.open !== undefined && (same || !spec.kubernetes);
  if (!offered || holdsTick)
    return { tickWaits: unanswered || (!spec.kubernetes && obstacle?.reason === "ReleaseTooNew") };
  if (running && keep && runIsOver(facts, running)) {
    const message = `Upgrade ${metadata.name} came from fleetroll run, so it does not go on to ${targetsOf({ plans: offered })} by itself. Run it again, or apply it.`;
    return same ? {} : { why: { reason: "NotScheduled", message } };
  }
  if (running && same) return onSameTarget(facts, running, offered, ticks);

  // The Plans still lead to the running target, so only a channel has moved.
  if (keep && facts.resolution?.barred?.includes(identityOf(offered))) {
    const message = `A rollout of ${targetsOf({ plans: offered })} has failed before, so a channel does not start it again. To allow it: fleetroll retry ${metadata.name}`;
    return { why: { reason: "RolloutFailed", message } };
  }
  const tick = ticks && usableTick(ticks, outcomes);
  if (ticks && tick === undefined) return { why: notScheduled(targetsOf({ plans: offered }), ticks) };
  return { start: { plans: offered, tick: spec.schedule?.repeat ? tick : undefined } };
}

/** Whether the Plans or recipes, their channels and the schedule call for a new rollout. */
export function chooseTarget(facts: TargetContext): Choice {
  const { now, upgrade, rollout, sources } = facts;
  const ticks = scheduleStateOf(upgrade, facts.resolution, now);
  if (facts.missing.length > 0) return planMissing(facts, ticks);
  const { spec, metadata } = upgrade.resource;
  const running = rollout && sameData(rollout.scope, upgrade.scope) ? rollout : undefined;
  const targetSet = lineUp(facts, running);
  const { offers, keep } = targetSet;
  const obstacle = (offers.find(({ target }) => !target) ?? offers.find((offer) => offer.obstacle))?.obstacle;
  const outcomes = sources.map(({ name }, index): Outcome => {
    const { target, obstacle } = offers[index] ?? {};
    const isNew =
      target !== undefined && !running?.plans.some((each) => each.name === name && each.hash === target.hash);
    return { name, obstacle, isNew };
  });

  const { start, why, tickWaits, tickSkipped } = moveOf(facts, { ...targetSet, running, obstacle, ticks, outcomes });
  const outage = offers.find(({ unavailableSince }) => unavailableSince !== undefined);
  // An `apply` or a `run` that cannot read its channel does not pass an earlier success off as its own.
  const unanswered = facts.resolution?.refresh && (start || !hasStopped(running?.phase)) ? outage?.obstacle : undefined;
  const goesOn = start !== undefined || (running !== undefined && keep !== undefined);
  const waiting = goesOn ? unanswered : (why ?? obstacle);
  const ways = withWays(facts, start?.plans ?? keep ?? [], start ? undefined : running);
  const plans = ways.plans.map((target) => withAbortedStops(targetSet.aborts, target));
  const heldBack = [
    ...offers.flatMap(({ aborted }) => aborted ?? []),
    ...plans.flatMap(({ abortedStops = [] }) => abortedStops),
  ];
  const notes = [
    ...heldBack.map((aborted) => staysAborted(aborted, metadata.name).message),
    ...offers.flatMap((offer) => [offer.obstacle?.message, offer.warning]),
    ...Object.values(ways.gaps).map((gap) => gap?.message),
    why?.message,
  ];
  // While the target stays, no status has the outage as its reason, so the warning names it.
  const outages = waiting ? [] : offers.filter((offer) => offer.obstacle?.reason === "ChannelUnavailable");
  const withReason = (note: string): string =>
    outages.some((offer) => offer.obstacle?.message === note) ? `ChannelUnavailable: ${note}` : note;
  const stopChannels = facts.stopChannels.filter(({ url }) => ways.unread.includes(url));
  const polled = [...sources.map(({ channel }) => channel), ...stopChannels];
  return {
    start: start && { ...start, plans },
    keep: keep && !start ? plans : undefined,
    gaps: targetSet.gaps && { ...targetSet.gaps, ...ways.gaps },
    unread: ways.unread,
    waiting,
    heldBack,
    outage: outage?.obstacle && { ...outage.obstacle, since: outage.unavailableSince ?? now },
    warnings: [...new Set(notes.filter((note) => note !== undefined))]
      .filter((note) => goesOn || note !== waiting?.message)
      .map(withReason),
    tickSkipped,
    ticks: ticks && (tickWaits ? ticks.answered : answering(ticks, outcomes)),
    requeueAt: earliest(ticks?.next, ...polled.map((channel) => channel && nextReadAt(spec, channel))),
  };
}
