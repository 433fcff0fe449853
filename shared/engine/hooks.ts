// An Upgrade's hooks, and what passes between the engine, which decides when each is called, and shared/hooks.

import { sameData } from "../data/digest.ts";
import type { Hook, HookVariables } from "../model/hook.ts";
import type { ClusterRollout } from "../model/records/cluster-rollout.ts";
import type { CurrentHook, HookJob, Maintenance } from "../model/records/maintenance.ts";
import { DAY, MINUTE, SECOND } from "../time/clock.ts";
import { durationMs } from "../time/duration.ts";
import type { ClusterContext } from "./context.ts";
import { specOf } from "./strategy.ts";

/** A call begins within the first of these, or not at all. After the second it counts as lost, and is made again. */
export const HOOK_CALL = { startMs: 10 * SECOND, lostMs: 30 * SECOND };
/** How long the end of a maintenance is sent again, unless something waits for that. */
export const TELL_END_MS = DAY;

export interface HookCall {
  /** A `step` is one that the cluster waits for. */
  purpose: "step" | "tell-end" | "silence" | "end-silence";
  hook: Hook;
  /** The same for every repeat. */
  id: string;
  sentAt: number;
  /** It only follows a Job that may exist, and creates none. */
  follows?: boolean;
  /** With this call in it. */
  maintenance: Maintenance;
}

/** Each `problem` is part of a sentence. */
export type HookResult =
  | { result: "passed" }
  | { result: "running"; job: HookJob }
  /** It was not made, because it came too late or something has changed. */
  | { result: "expired" }
  /** The Job is gone, and left no result. */
  | { result: "lost" }
  /** Another try may do better. */
  | { result: "problem"; problem: string }
  | { result: "failed"; problem: string };

export interface HookAnswer {
  call: HookCall;
  answer: HookResult;
}

export function hooksOf(context: Pick<ClusterContext, "upgrade" | "rollout">): Hook[] {
  return specOf(context).hooks ?? [];
}

/** In the order in which they run. After a cluster the Jobs come first, so that no receiver hears of a success too soon. */
export function hooksAt(context: Pick<ClusterContext, "upgrade" | "rollout">, when: NonNullable<Hook["when"]>): Hook[] {
  const hooks = hooksOf(context).filter((hook) => hook.when === when);
  return when === "afterCluster" ? [...hooks.filter(({ job }) => job), ...hooks.filter(({ job }) => !job)] : hooks;
}

export function silencesOf(context: Pick<ClusterContext, "upgrade" | "rollout">): Hook[] {
  return hooksOf(context).filter(({ silence }) => silence);
}

/** An edit of anything but its timeout makes it another hook, which starts afresh. */
export function isSameHook(a: Hook, b: Hook): boolean {
  return sameData({ ...a, timeout: undefined }, { ...b, timeout: undefined });
}

/** The hook whose Job runs, or may have been created. Like a node in progress, it keeps the cluster's slot. */
export function hookInProgress({ maintenance, slot }: ClusterRollout): CurrentHook | undefined {
  const current = slot && maintenance?.current;
  if (!current?.hook.job || current.failed) return undefined;
  return current.job || (current.sentAt !== undefined && current.answeredAt === undefined) ? current : undefined;
}

export function hookTimeoutMs({ timeout, job, silence }: Hook): number {
  return durationMs(timeout, (job ? 10 : silence ? 5 : 2) * MINUTE);
}

export function hookVariables({ upgrade, cluster }: ClusterRollout, stage: string): HookVariables {
  return { CLUSTER: cluster, UPGRADE: upgrade, STAGE: stage };
}
