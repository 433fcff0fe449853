import { hasEnded } from "../../model/phases.ts";
import type { Condition } from "../../model/reasons.ts";
import type { NewEvent } from "../../model/records/event.ts";
import { plansDigest, type Rollout, rolloutName, type TargetPlan, usesRecipes } from "../../model/records/rollout.ts";
import type { Resolution, UpgradeRecord } from "../../model/records/upgrade-record.ts";
import { formatDuration } from "../../time/duration.ts";
import { targetsOf } from "../rollout/conclusion.ts";
import { earliest, inCaseLost, nextDue, STALL_MS } from "../timing.ts";
import { abortedIn, MAX_ABORTED, unchangedSince } from "./aborts.ts";
import type { Choice, TargetContext } from "./choose-target.ts";
import { wayWasEdited } from "./stops.ts";
import { identityOf } from "./target-set.ts";

export const RESOLVING: Condition = { reason: "Resolving", message: "What was applied is being turned into a target." };

/** Asks `resolve-channel` to read the channels afresh. No rollout counts as ended until it has. */
export function withRefresh(resolution: Resolution, now: number): Resolution {
  return { ...resolution, refresh: { at: now, pending: true }, due: now };
}

/** Whether `resolve-channel` has taken in the last `apply`. */
export function isResolved(upgrade: UpgradeRecord, resolution: Resolution | undefined): boolean {
  return resolution?.generation === upgrade.generation && !resolution.refresh?.pending;
}

const MAX_BARRED = 20;

/** The records that follow from a choice of target. */
export interface Resolved {
  resolution: Resolution;
  started?: Rollout;
  /** What becomes of the rollout that was the newest. */
  former?: Rollout;
  events: NewEvent[];
}

type Rollouts = Omit<Resolved, "resolution">;

function placeOf(rollout: Rollout): Pick<NewEvent, "upgrade" | "rollout"> {
  return { upgrade: rollout.upgrade, rollout: rolloutName(rollout) };
}

function start(
  { now, upgrade, rollout }: TargetContext,
  target: Pick<Rollout, "plans" | "tick" | "gaps">,
  id: string,
): Rollouts {
  const fresh: Rollout = {
    ...{ upgrade: upgrade.resource.metadata.name, number: upgrade.newest + 1, id, createdAt: now },
    ...{ phase: "Pending", since: now, ...target, scope: upgrade.scope },
    ...{ generation: upgrade.generation, look: 0, enrolling: {}, stages: [], due: inCaseLost(now) },
  };
  const started = { ...fresh, unchanged: unchangedSince(rollout, fresh) };
  const name = rolloutName(started);
  const begins: NewEvent = {
    ...placeOf(started),
    type: "Started",
    message: `Rollout ${name} begins: ${targetsOf(started)}.`,
  };
  if (!rollout) return { started, events: [begins] };
  const closed: Rollout = { ...rollout, enrolling: undefined, due: undefined };
  if (hasEnded(rollout.phase)) return { started, former: closed, events: [begins] };
  const why: Condition = {
    reason: "Superseded",
    message: `Rollout ${rolloutName(rollout)} was superseded by ${name}.`,
  };
  const former: Rollout = { ...closed, phase: "Superseded", why, since: now };
  return { started, former, events: [{ ...placeOf(rollout), type: "Superseded", ...why }, begins] };
}

function heldBy(waiting: Condition | undefined): Condition {
  if (waiting?.reason === "PlanMissing") return waiting;
  const message = `What was applied no longer leads to this rollout's target, so it starts no further node. ${waiting?.message ?? ""}`;
  return { reason: "TargetChanged", message: message.trim() };
}

/** A distribution or a stop that joins for a late cluster is no edit. A version for one that had none is. */
function wasEdited(before: Rollout, after: Rollout, applied: boolean): boolean {
  if (!usesRecipes(before)) return plansDigest(after) !== plansDigest(before);
  return after.plans.some((target) => {
    const had = before.plans.find(({ name }) => name === target.name);
    if (had) return wayWasEdited(had, target);
    const lacked = target.distribution && before.gaps?.[target.distribution]?.reason === "NoTarget";
    return applied && (lacked || before.plans.length === 0);
  });
}

/** The newest rollout takes in what was applied. Only an edited Plan or another `run` gives a failed one a new chance. */
function carryOn({ now, upgrade }: TargetContext, rollout: Rollout, { keep, gaps, waiting }: Choice): Rollout {
  const kept = keep ? { ...rollout, plans: keep, gaps, held: undefined } : { ...rollout, held: heldBy(waiting) };
  const applied = rollout.generation !== upgrade.generation;
  const edited = wasEdited(rollout, kept, applied);
  if (!edited && !applied) return kept;
  const rechecked = (upgrade.recheck?.generation ?? 0) > rollout.generation;
  const caughtUp: Rollout = { ...kept, generation: upgrade.generation, enrolling: {}, due: inCaseLost(now) };
  if (!keep || !(edited || rechecked)) return caughtUp;
  const revived = rollout.phase === "Failed" ? { phase: "Running" as const, why: undefined, since: now } : {};
  return { ...caughtUp, ...revived, look: rollout.look + 1 };
}

/** A target that starts again, by a tick or by a Plan that names it, is judged by its new rollout. */
function barredAfter(barred: string[], former: Rollout | undefined, started: TargetPlan[]): string[] {
  const failed = former?.phase === "Failed" ? [identityOf(former.plans)] : [];
  return [...barred, ...failed].filter((identity) => identity !== identityOf(started)).slice(-MAX_BARRED);
}

/** An abort outlasts its rollout. */
function abortedAfter({ resolution, rollout }: TargetContext, { start, heldBack = [] }: Choice): Resolution["aborted"] {
  const all = [...(resolution?.aborted ?? []), ...(start ? abortedIn(rollout) : [])].slice(-MAX_ABORTED);
  const marked = all.map((aborted) => ({
    ...aborted,
    holds: heldBack.some(({ name, version }) => name === aborted.name && version === aborted.version) || undefined,
  }));
  return marked.length > 0 ? marked : undefined;
}

/** What keeps an Upgrade from finding targets, and is nobody's wish. */
function obstructionOf({ outage }: Choice, waiting: Resolution["waiting"]): Resolution["waiting"] {
  return waiting?.reason === "ChannelUnavailable" || waiting?.reason === "PlanMissing" ? waiting : outage;
}

function resolutionAfter(facts: TargetContext, choice: Choice): Resolution {
  const { now, upgrade, resolution, rollout } = facts;
  const earlier = resolution?.waiting?.reason === choice.waiting?.reason ? resolution?.waiting : undefined;
  const waiting = choice.waiting && { ...choice.waiting, since: earlier?.since ?? now };
  const obstruction = obstructionOf(choice, waiting);
  const stallAt = obstruction && obstruction.since + STALL_MS;
  const stalled = stallAt !== undefined && now >= stallAt;
  return {
    upgrade: upgrade.resource.metadata.name,
    generation: upgrade.generation,
    waiting,
    stallReported: stalled || undefined,
    warnings: choice.warnings,
    barred: choice.start ? barredAfter(resolution?.barred ?? [], rollout, choice.start.plans) : resolution?.barred,
    aborted: abortedAfter(facts, choice),
    refresh: choice.outage && resolution?.refresh && { at: resolution.refresh.at },
    census: facts.census,
    ticks: choice.ticks,
    due: nextDue(resolution?.due, earliest(choice.requeueAt, stalled ? undefined : stallAt), now),
  };
}

function resolutionEvents(facts: TargetContext, choice: Choice, after: Resolution): NewEvent[] {
  const { resolution: before } = facts;
  const { upgrade, waiting } = after;
  const said = [...(before?.warnings ?? []), before?.waiting?.message];
  const news = [...after.warnings, ...(waiting?.reason === "ChannelUnavailable" ? [waiting.message] : [])];
  const events = [...new Set(news)]
    .filter((text) => !said.includes(text))
    .map((message): NewEvent => ({ type: "Warning", upgrade, message }));
  const obstruction = obstructionOf(choice, waiting);
  if (!obstruction || !after.stallReported || before?.stallReported) return events;
  const state = waiting && !choice.keep && !choice.start ? "has had no target" : "has been unable to see new releases";
  const message = `Upgrade ${upgrade} ${state} for ${formatDuration(STALL_MS)}. ${obstruction.message}`;
  return [...events, { type: "Stalled", upgrade, reason: obstruction.reason, message }];
}

/** `id` is random, for a rollout that may start. */
export function takeChoice(facts: TargetContext, choice: Choice, id: string): Resolved {
  const resolution = resolutionAfter(facts, choice);
  const rollouts = choice.start
    ? start(facts, { ...choice.start, gaps: choice.gaps }, id)
    : { former: facts.rollout && carryOn(facts, facts.rollout, choice), events: [] };
  const events = [...resolutionEvents(facts, choice, resolution), ...rollouts.events];
  if (choice.tickSkipped) events.push({ type: "Warning", upgrade: resolution.upgrade, message: choice.tickSkipped });
  return { ...rollouts, resolution, events };
}
