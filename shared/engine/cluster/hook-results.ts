// Takes the answers of hooks into the cluster's record, before the next round decides.

import { sameData } from "../../data/digest.ts";
import type { ClusterRollout } from "../../model/records/cluster-rollout.ts";
import type { NewEvent } from "../../model/records/event.ts";
import type { CurrentHook, Maintenance } from "../../model/records/maintenance.ts";
import * as conditions from "../conditions/hooks.ts";
import type { ClusterContext } from "../context.ts";
import { type HookAnswer, hooksOf, hookTimeoutMs, isSameHook, TELL_END_MS } from "../hooks.ts";
import { retriesOf } from "../strategy.ts";
import { sourceOf } from "./events.ts";
import { isEndAwaited } from "./hook-calls.ts";

interface Applied extends Partial<Pick<ClusterRollout, "afterHooks">> {
  maintenance: Maintenance;
  event?: Pick<NewEvent, "type" | "message">;
}

/** The events are for the audit trail. */
export function applyHookAnswers(
  context: ClusterContext,
  answers: HookAnswer[],
): { clusterRollout: ClusterRollout; events: NewEvent[] } {
  let { clusterRollout } = context;
  const events: NewEvent[] = [];
  for (const each of answers) {
    const { maintenance } = clusterRollout;
    // Only a silence passes from one maintenance to the next.
    if (!maintenance || (maintenance.id !== each.call.maintenance.id && !each.call.hook.silence)) continue;
    const { event, ...fields } = APPLY[each.call.purpose]({ ...context, clusterRollout }, maintenance, each);
    const { rollout, stage } = maintenance;
    if (event) events.push({ ...sourceOf({ ...clusterRollout, rollout, stage }), ...event });
    clusterRollout = { ...clusterRollout, ...fields };
  }
  return { clusterRollout, events };
}

const APPLY = { step: applyToStep, "tell-end": applyToEnd, silence: applyToSilence, "end-silence": applyToSilence };

/** A slow answer counts even if the call has been made again, since both ask the same. */
function applyToStep(context: ClusterContext, maintenance: Maintenance, { call, answer }: HookAnswer): Applied {
  const { current, rollback } = maintenance;
  const { hook } = call;
  const asked = call.maintenance.current;
  const isSameTry =
    current !== undefined &&
    isSameHook(current.hook, hook) &&
    current.since === asked?.since &&
    current.spent === asked.spent;
  if (!isSameTry || current.failed) return { maintenance };

  const after = answer.result === "passed" ? undefined : afterAnswer(context, current, { call, answer });
  if (after && !(rollback && after.problem !== undefined)) {
    const message = conditions.describeHookFailure(hook, after.problem);
    return {
      maintenance: { ...maintenance, current: after },
      event: after.failed ? { type: "HookFailed", message } : undefined,
    };
  }
  const event: Applied["event"] = after?.problem
    ? { type: "HookFailed", message: conditions.rollbackIgnoresHook(hook, after.problem) }
    : { type: "HookPassed", message: conditions.describeHookPass(hook) };
  const done = { ...maintenance, current: undefined };
  if (!hooksOf(context).some((each) => isSameHook(each, hook))) return { maintenance: done, event };
  if (hook.when === "beforeCluster") return { maintenance: { ...done, passed: [...done.passed, hook.name] }, event };
  const { afterHooks } = context.clusterRollout;
  return {
    maintenance: done,
    afterHooks: afterHooks && { ...afterHooks, passed: [...afterHooks.passed, hook.name] },
    event,
  };
}

function afterAnswer(
  { upgrade, now }: ClusterContext,
  current: CurrentHook,
  { call, answer }: HookAnswer,
): CurrentHook {
  const answered = { ...current, answeredAt: now };
  switch (answer.result) {
    case "running":
      return { ...answered, job: answer.job, problem: undefined, failingSince: undefined };
    case "lost": {
      const spent = current.spent + (current.job?.failedPods ?? 0) + 1;
      if (spent <= retriesOf(upgrade.resource.spec)) return { ...answered, job: undefined, spent };
      return {
        ...answered,
        failed: true,
        problem: "its Job was deleted before it ended, and strategy.retries is used up",
      };
    }
    case "problem": {
      const failingSince = current.failingSince ?? call.sentAt;
      const failed = now >= failingSince + hookTimeoutMs(call.hook) || undefined;
      return { ...answered, problem: answer.problem, failingSince, failed };
    }
    case "failed":
      return { ...answered, problem: answer.problem, failed: true };
    default:
      return answered;
  }
}

function applyToEnd(
  context: ClusterContext,
  maintenance: Maintenance,
  { call: { hook }, answer }: HookAnswer,
): Applied {
  const { now } = context;
  const { end } = maintenance;
  const receiver = end?.untold.find(({ name }) => name === hook.name);
  if (!end || !receiver) return { maintenance };
  const problem = "problem" in answer ? answer.problem : undefined;
  const urgentMs = context.rollout.rollback ? 0 : Math.min(hookTimeoutMs(hook), TELL_END_MS);
  const patienceMs = isEndAwaited(context) ? urgentMs : TELL_END_MS;
  const last = answer.result === "passed" || (problem !== undefined && now >= end.at + patienceMs);
  const answered = { ...receiver, answeredAt: now, problem: problem ?? receiver.problem };
  const untold = end.untold.flatMap((each) => (each !== receiver ? each : last ? [] : answered));
  const after = { ...maintenance, end: { ...end, untold } };
  if (answer.result === "passed")
    return {
      maintenance: after,
      event: { type: "HookPassed", message: conditions.describeHookPass(hook, end.outcome) },
    };
  if (problem === undefined || (receiver.problem !== undefined && !last)) return { maintenance: after };
  return {
    maintenance: after,
    event: { type: "Warning", message: conditions.endNotTold(hook, end.outcome, problem, last) },
  };
}

/** Only the latest call's answer counts, since an earlier call may have asked for the opposite. */
function applyToSilence({ now }: ClusterContext, maintenance: Maintenance, { call, answer }: HookAnswer): Applied {
  const { hook } = call;
  const silence = maintenance.silences.find((each) => each.sentAt === call.sentAt && sameData(each.hook, hook));
  if (!silence || silence.answeredAt !== undefined) return { maintenance };
  const problem = "problem" in answer ? answer.problem : undefined;
  const answered =
    answer.result === "expired"
      ? { ...silence, sentAt: undefined }
      : { ...silence, answeredAt: now, problem, tried: true };
  const ended = silence.ending && answer.result === "passed";
  const silences = maintenance.silences.flatMap((each) => (each !== silence ? each : ended ? [] : answered));
  if (problem === undefined || silence.problem !== undefined) return { maintenance: { ...maintenance, silences } };
  const message = silence.ending
    ? conditions.silenceNotEnded(hook, problem, hookTimeoutMs(hook))
    : conditions.silenceNotSet(hook, problem);
  return { maintenance: { ...maintenance, silences }, event: { type: "Warning", message } };
}
