// Whether a cluster's alerts are to be silenced, and when each silence is renewed or ended.

import { digestOf, sameData } from "../../data/digest.ts";
import { isIntendedWait } from "../../model/reasons.ts";
import type { Maintenance, SilenceRecord } from "../../model/records/maintenance.ts";
import { isActive, type NodeTask } from "../../model/records/node-task.ts";
import { MINUTE } from "../../time/clock.ts";
import type { ClusterContext } from "../context.ts";
import { HOOK_CALL, hookTimeoutMs, silencesOf } from "../hooks.ts";
import { STALL_MS } from "../timing.ts";
import type { Calls } from "./hook-calls.ts";

const RENEWALS_PER_TIMEOUT = 3;

/** It lasts from one node to the next, and through the hooks after the last. It must hide no failure, and nothing stuck. */
export function needsSilence(
  { clusterRollout, now }: ClusterContext,
  maintenance: Maintenance,
  tasks: NodeTask[],
): boolean {
  const { slot, standing, why, stallReported, failure } = clusterRollout;
  const waits =
    standing === "blocked" && why !== undefined && (isIntendedWait(why.reason) || why.reason === "HookFailed");
  const failed = failure !== undefined || tasks.some(({ phase, run }) => (run?.ending?.phase ?? phase) === "Failed");
  const steps = tasks.filter(isActive).map(({ run }) => run.stepAt);
  const lastStepAt = steps.length > 0 ? Math.max(...steps) : (maintenance.current?.since ?? now);
  if (!slot || waits || failed || stallReported || now - lastStepAt >= STALL_MS) return false;
  return steps.length > 0 || maintenance.silences.some(({ ending }) => !ending);
}

export function scheduleSilences(
  context: ClusterContext,
  maintenance: Maintenance,
  silenced: boolean,
  calls: Calls,
): SilenceRecord[] {
  const { upgrade, cluster } = context.clusterRollout;
  const wanted = silenced ? silencesOf(context) : [];
  const added = wanted.filter((hook) => !maintenance.silences.some((each) => sameData(each.hook, hook)));
  return [...maintenance.silences, ...added.map((hook): SilenceRecord => ({ hook }))].flatMap((silence) => {
    const { hook, renewedAt = 0, problem } = silence;
    const ending = !wanted.some((each) => sameData(each, hook));
    const lastsMs = hookTimeoutMs(hook);
    if (ending && context.now >= renewedAt + HOOK_CALL.lostMs + lastsMs) return [];
    // A deleted cluster is not kept for an Alertmanager that is down. Its silence lapses.
    if (silence.ending && problem !== undefined && context.cluster.deletedAt !== undefined) return [];
    const waitMs = Math.min(lastsMs / RENEWALS_PER_TIMEOUT, problem === undefined ? Infinity : MINUTE);
    const call = {
      purpose: ending ? "end-silence" : "silence",
      hook,
      id: digestOf([upgrade, cluster, hook], 32),
    } as const;
    const turned = ending !== (silence.ending ?? false);
    const next = calls.schedule(silence, call, (answeredAt) => answeredAt + (turned ? 0 : Math.ceil(waitMs)));
    if (next === silence) return silence;
    const fresh = turned ? { problem: undefined, tried: undefined } : {};
    return { ...next, ...fresh, ending: ending || undefined, renewedAt: ending ? renewedAt : context.now };
  });
}
