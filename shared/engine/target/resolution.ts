import { hasEnded, hasStopped } from "../../model/phases.ts";
import type { Condition } from "../../model/reasons.ts";
import type { NewEvent } from "../../model/records/event.ts";
import { plansDigest, type Rollout, rolloutName, type TargetPlan, usesRecipes } from "../../model/records/rollout.ts";
import type { Resolution, UpgradeRecord } from "../../model/records/upgrade-record.ts";
import { formatDuration } from "../../time/duration.ts";
import { releaseRolledBack } from "../conditions/rollback.ts";
import { APPLYING, superseded, upgradeDeleted } from "../conditions/rollout.ts";
import { RESOLVING, targetChanged } from "../conditions/target.ts";
import { describeTargets, eventSubject } from "../rollout/conclusion.ts";
import { originOf } from "../rollout/origin.ts";
import { earliest, inCaseLost, nextDue, STALL_MS } from "../timing.ts";
import { abortedIn, findUnchangedPlans, MAX_ABORTED } from "./aborts.ts";
import type { Choice, TargetContext } from "./choose-target.ts";
import { wasPathEdited } from "./intermediate-versions.ts";
import { targetsDigest } from "./target-set.ts";

/** Asks `resolve-channel` to read the channels again. No rollout counts as ended until it has. */
export function withRefresh(resolution: Resolution, now: number): Resolution {
  return { ...resolution, refresh: { at: now, pending: true }, due: now };
}

/** Whether `resolve-channel` has processed the last `apply`. */
export function isResolved(upgrade: UpgradeRecord, resolution: Resolution | undefined): boolean {
  return resolution?.generation === upgrade.generation && !resolution.refresh?.pending;
}

const MAX_FAILED_TARGETS = 20;

export interface Resolved {
  resolution: Resolution;
  started?: Rollout;
  /** The rollout that was the newest, updated. */
  previous?: Rollout;
  events: NewEvent[];
}

export function startRollout(
  { now, upgrade, rollout }: Pick<TargetContext, "now" | "upgrade" | "rollout">,
  target: Pick<Rollout, "plans" | "tick" | "gaps" | "rollback" | "retries" | "unchanged" | "origin">,
  id: string,
): Omit<Resolved, "resolution"> & { started: Rollout } {
  const { resource, newest, scope, generation } = upgrade;
  const identity = { upgrade: resource.metadata.name, number: newest + 1, id, createdAt: now, scope, generation };
  const progress = { since: now, look: 0, enrolling: {}, stages: [], due: inCaseLost(now) };
  const fresh: Rollout = { ...identity, origin: originOf(upgrade, now), ...target, ...progress, phase: "Pending" };
  const started = fresh.rollback ? fresh : { ...fresh, unchanged: findUnchangedPlans(rollout, fresh) };
  const name = rolloutName(started);
  const message = `Rollout ${name} begins: ${describeTargets(started)}.`;
  const event: NewEvent = { ...eventSubject(started), type: "Started", message };
  if (!rollout) return { started, events: [event] };
  const closed: Rollout = { ...rollout, enrolling: undefined, due: undefined };
  if (hasEnded(rollout.phase)) return { started, previous: closed, events: [event] };
  const why = superseded(rollout, name);
  const previous: Rollout = { ...closed, phase: "Superseded", why, since: now };
  return { started, previous, events: [{ ...eventSubject(rollout), type: "Superseded", ...why }, event] };
}

/** A distribution or intermediate version added for a late cluster is not an edit. A version for a distribution that had none is. */
function wasEdited(before: Rollout, after: Rollout, applied: boolean): boolean {
  if (!usesRecipes(before)) return plansDigest(after) !== plansDigest(before);
  return after.plans.some((target) => {
    const had = before.plans.find(({ name }) => name === target.name);
    if (had) return wasPathEdited(had, target);
    const lacked = target.distribution && before.gaps?.[target.distribution]?.reason === "NoTarget";
    return applied && (lacked || before.plans.length === 0);
  });
}

/** Updates the newest rollout with what was applied. A failed one resumes only after an edit or a new `run`. */
function updateRollout({ now, upgrade }: TargetContext, rollout: Rollout, { keep, gaps, waiting }: Choice): Rollout {
  const applied = rollout.generation !== upgrade.generation;
  // No edit changes what a rollback takes back.
  if (rollout.rollback)
    return applied ? { ...rollout, generation: upgrade.generation, enrolling: {}, due: inCaseLost(now) } : rollout;
  const held = waiting?.reason === "PlanMissing" ? waiting : targetChanged(waiting);
  const kept = keep ? { ...rollout, plans: keep, gaps, held: undefined } : { ...rollout, held };
  const edited = wasEdited(rollout, kept, applied);
  if (!edited && !applied) return kept;
  const rechecked = (upgrade.recheck?.generation ?? 0) > rollout.generation;
  const caughtUp: Rollout = { ...kept, generation: upgrade.generation, enrolling: {}, due: inCaseLost(now) };
  if (!keep || !(edited || rechecked)) return caughtUp;
  const revived = rollout.phase === "Failed" ? { phase: "Running" as const, why: undefined, since: now } : {};
  return { ...caughtUp, ...revived, look: rollout.look + 1 };
}

/** The targets that failed. One that starts again, by a schedule or by a Plan that names it, comes off the list. */
function updateFailedTargets(barred: string[], previous: Rollout | undefined, started: TargetPlan[]): string[] {
  const failed = previous?.phase === "Failed" && !previous.rollback ? [targetsDigest(previous.plans)] : [];
  return [...barred, ...failed].filter((digest) => digest !== targetsDigest(started)).slice(-MAX_FAILED_TARGETS);
}

/** An abort outlives its rollout. */
function updateAborted(
  { resolution, rollout }: TargetContext,
  { start, blockingAborts = [] }: Choice,
): Resolution["aborted"] {
  const all = [...(resolution?.aborted ?? []), ...(start ? abortedIn(rollout) : [])].slice(-MAX_ABORTED);
  const marked = all.map((aborted) => ({
    ...aborted,
    holds:
      blockingAborts.some(({ name, version }) => name === aborted.name && version === aborted.version) || undefined,
  }));
  return marked.length > 0 ? marked : undefined;
}

/** A fault, as opposed to an intended wait, that keeps the Upgrade from finding targets. */
function findFault({ outage }: Choice, waiting: Resolution["waiting"]): Resolution["waiting"] {
  return waiting?.reason === "ChannelUnavailable" || waiting?.reason === "PlanMissing" ? waiting : outage;
}

function updateResolution(context: TargetContext, choice: Choice): Resolution {
  const { now, upgrade, resolution, rollout } = context;
  const earlier = resolution?.waiting?.reason === choice.waiting?.reason ? resolution?.waiting : undefined;
  const waiting = choice.waiting && { ...choice.waiting, since: earlier?.since ?? now };
  const fault = findFault(choice, waiting);
  const stallAt = fault && fault.since + STALL_MS;
  const stalled = stallAt !== undefined && now >= stallAt;
  return {
    upgrade: upgrade.resource.metadata.name,
    generation: upgrade.generation,
    waiting,
    stallReported: stalled || undefined,
    warnings: choice.warnings,
    barred: choice.start
      ? updateFailedTargets(resolution?.barred ?? [], rollout, choice.start.plans)
      : resolution?.barred,
    aborted: updateAborted(context, choice),
    refresh: choice.outage && resolution?.refresh && { at: resolution.refresh.at },
    census: context.fleetVersions,
    ticks: choice.scheduleHandled,
    due: nextDue(resolution?.due, earliest(choice.requeueAt, stalled ? undefined : stallAt), now),
  };
}

function resolutionEvents(context: TargetContext, choice: Choice, after: Resolution): NewEvent[] {
  const { resolution: before } = context;
  const { upgrade, waiting } = after;
  const reported = [...(before?.warnings ?? []), before?.waiting?.message];
  const messages = [...after.warnings, ...(waiting?.reason === "ChannelUnavailable" ? [waiting.message] : [])];
  const events = [...new Set(messages)]
    .filter((text) => !reported.includes(text))
    .map((message): NewEvent => ({ type: "Warning", upgrade, message }));
  const fault = findFault(choice, waiting);
  if (!fault || !after.stallReported || before?.stallReported) return events;
  const state = waiting && !choice.keep && !choice.start ? "has had no target" : "has been unable to see new releases";
  const message = `Upgrade ${upgrade} ${state} for ${formatDuration(STALL_MS)}. ${fault.message}`;
  return [...events, { type: "Stalled", upgrade, reason: fault.reason, message }];
}

/** Turns a choice into records and events. `id` is a random id, used if a rollout starts. */
export function applyChoice(context: TargetContext, choice: Choice, id: string): Resolved {
  const resolution = updateResolution(context, choice);
  const rollouts = choice.start
    ? startRollout(context, { ...choice.start, gaps: choice.gaps }, id)
    : { previous: context.rollout && updateRollout(context, context.rollout, choice), events: [] };
  const events = [...resolutionEvents(context, choice, resolution), ...rollouts.events];
  if (choice.repeatSkipped)
    events.push({ type: "Warning", upgrade: resolution.upgrade, message: choice.repeatSkipped });
  return { ...rollouts, resolution, events };
}

export function whyNoRollout(
  upgrade: UpgradeRecord,
  resolution: Resolution | undefined,
  rollout: Rollout | undefined,
): Condition | undefined {
  if (upgrade.deletedAt !== undefined) {
    return rollout ? undefined : upgradeDeleted(upgrade.resource.metadata.name);
  }
  const resolved = isResolved(upgrade, resolution) ? resolution?.waiting : RESOLVING;
  const waiting = upgrade.applying ? APPLYING : resolved;
  if (!rollout) return waiting ?? RESOLVING;
  if (rollout.rollback) {
    // A `run` of the same release must not report the rollback's success as its own.
    const askedAgain = hasEnded(rollout.phase) && upgrade.generation > rollout.rollback.generation;
    return askedAgain ? (waiting ?? releaseRolledBack(rollout, rollout.rollback)) : undefined;
  }
  const forOtherClusters = String(rollout.scope) !== String(upgrade.scope);
  // A failure, and the cordon that it left, stay visible when their Plan is deleted.
  if (rollout.phase === "Failed" && waiting?.reason === "PlanMissing" && !forOtherClusters) return undefined;
  // So does a failed or aborted rollout whose channel was down when the Upgrade was applied again.
  if (hasStopped(rollout.phase) && waiting?.reason === "ChannelUnavailable" && !rollout.held) return undefined;
  if (rollout.phase === "Aborted" && waiting?.reason === "Aborted" && !forOtherClusters) return undefined;
  return hasEnded(rollout.phase) || forOtherClusters ? waiting : undefined;
}
