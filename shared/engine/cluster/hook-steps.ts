// Which hook a cluster waits for: before a node starts, and before the cluster succeeds.

import { sameData } from "../../data/digest.ts";
import type { Hook } from "../../model/hook.ts";
import type { Condition } from "../../model/reasons.ts";
import type { CurrentHook, Maintenance } from "../../model/records/maintenance.ts";
import { targetOf } from "../../text/wording.ts";
import { type Idle, observedOnCluster, toBlocked, toFailed } from "../cluster-state.ts";
import * as conditions from "../conditions/hooks.ts";
import type { ClusterContext, HookWait } from "../context.ts";
import { hookInProgress, hooksAt, hookTimeoutMs, isSameHook, silencesOf } from "../hooks.ts";

export interface HookStep {
  kind: "hook";
  /** Absent while the maintenance before this one is still being ended. */
  wait?: HookWait;
  why: Condition;
}

/** The progress of this hook, if the cluster has been waiting for it as it is now. */
export function progressOf(
  { clusterRollout }: Pick<ClusterContext, "clusterRollout">,
  hook: Hook,
): CurrentHook | undefined {
  const { maintenance, rollout } = clusterRollout;
  const current = maintenance?.rollout === rollout ? maintenance.current : undefined;
  return current && isSameHook(current.hook, hook) ? current : undefined;
}

/** At most its silences are left to end. Nothing waits for those: the next maintenance takes them over. */
export function isOver({ end }: Maintenance): boolean {
  return end?.untold.length === 0;
}

/** A receiver must hear of one end before it hears of the next beginning. */
function awaitLastEnd({ clusterRollout: { maintenance, rollout } }: ClusterContext): HookStep | undefined {
  const ending = maintenance && (maintenance.end ? !isOver(maintenance) : maintenance.rollout !== rollout);
  return ending ? { kind: "hook", why: conditions.TELLING_LAST_END } : undefined;
}

function awaitHook(context: ClusterContext, hook: Hook): HookStep {
  const current = progressOf(context, hook);
  const { problem, failingSince } = current ?? {};
  const why =
    problem === undefined || failingSince === undefined
      ? conditions.hookRunning(hook, current?.job?.detail)
      : conditions.hookFailing(hook, problem, failingSince + hookTimeoutMs(hook));
  return { kind: "hook", wait: hook, why };
}

function findFailure(context: ClusterContext, hook: Hook | undefined): Condition | undefined {
  const current = hook && progressOf(context, hook);
  return hook && current?.failed ? conditions.hookFailed(hook, current, targetOf(context.clusterRollout)) : undefined;
}

function nextBeforeHook(context: ClusterContext): Hook | undefined {
  const { maintenance } = context.clusterRollout;
  const passed = maintenance && !maintenance.end ? maintenance.passed : [];
  return hooksAt(context, "beforeCluster").find(({ name }) => !passed.includes(name));
}

/** A Job that has begun is seen to its end, whatever has become of its hook or its rollout. */
export function awaitHookInProgress({ clusterRollout }: ClusterContext): HookStep | undefined {
  const current = hookInProgress(clusterRollout);
  return (
    current && { kind: "hook", wait: current.hook, why: conditions.hookRunning(current.hook, current.job?.detail) }
  );
}

/** Such a cluster asks for no slot. */
export function blockForFailedHook(context: ClusterContext): Idle | undefined {
  const why = findFailure(context, nextBeforeHook(context));
  return why && toBlocked(observedOnCluster(why));
}

/** For a cluster with a slot, in which nothing else keeps a node from starting. */
export function awaitBeforeHooks(context: ClusterContext): HookStep | undefined {
  const hook = nextBeforeHook(context);
  return awaitLastEnd(context) ?? (hook ? awaitHook(context, hook) : undefined);
}

/** One try is enough: an Alertmanager that is down keeps no node from starting. */
export function awaitSilences(context: ClusterContext): HookStep | undefined {
  const silences = context.clusterRollout.maintenance?.silences ?? [];
  const isTried = (hook: Hook): boolean =>
    silences.some((each) => each.tried && !each.ending && sameData(each.hook, hook));
  return silencesOf(context).every(isTried) ? undefined : { kind: "hook", wait: "silences", why: conditions.SILENCING };
}

/** Nothing for a cluster in which no node has started. A rollback waits for none, and tells them afterwards. */
export function nextAfterHook(context: ClusterContext): Hook | undefined {
  const { afterHooks } = context.clusterRollout;
  if (!afterHooks || context.rollout.rollback) return undefined;
  return hooksAt(context, "afterCluster").find(({ name }) => !afterHooks.passed.includes(name));
}

export function failForFailedHook(context: ClusterContext): Idle | undefined {
  const why = findFailure(context, nextAfterHook(context));
  return why && { ...toFailed(why), failure: why };
}

export function awaitAfterHook(context: ClusterContext, hook: Hook): HookStep {
  return awaitLastEnd(context) ?? awaitHook(context, hook);
}

/** For `plan` and `explain`. */
export function describeHooks(context: Pick<ClusterContext, "upgrade" | "rollout">): string[] {
  return (["beforeCluster", undefined, "afterCluster"] as const).flatMap((when) => {
    const names = (when ? hooksAt(context, when) : silencesOf(context)).map(({ name }) => name);
    return names.length > 0 ? conditions.describeHookList(when, names) : [];
  });
}

/** Alerts that were meant to be silenced, and are not. */
export function silenceWarnings({ clusterRollout }: Pick<ClusterContext, "clusterRollout">): string[] {
  return (clusterRollout.maintenance?.silences ?? []).flatMap(({ hook, problem, ending }) =>
    problem === undefined || ending ? [] : conditions.silenceNotSet(hook, problem),
  );
}
