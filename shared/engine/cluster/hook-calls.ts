// When each call of an `http` or `job` hook is due, and which id it has.

import { digestOf } from "../../data/digest.ts";
import type { Hook } from "../../model/hook.ts";
import type { LatestCall, Maintenance, MaintenanceEnd } from "../../model/records/maintenance.ts";
import { MINUTE, SECOND } from "../../time/clock.ts";
import type { ClusterContext, HookWait } from "../context.ts";
import { HOOK_CALL, type HookCall, hookInProgress, hooksAt, hookTimeoutMs } from "../hooks.ts";
import { backOff, earliest } from "../timing.ts";
import { progressOf } from "./hook-steps.ts";

/** Collects the calls that are due, and the time at which the next one will be. */
export class Calls {
  readonly due: Pick<HookCall, "purpose" | "hook" | "id" | "follows">[] = [];
  nextAt: number | undefined;
  readonly #now: number;

  constructor(now: number) {
    this.#now = now;
  }

  /** `again` gives the time of the next call from that of the last answer. Returns `latest`, with the call if it is due. */
  schedule<T extends LatestCall>(latest: T, call: Calls["due"][number], again: (answeredAt: number) => number): T {
    const { sentAt, answeredAt } = latest;
    const at =
      sentAt === undefined ? this.#now : answeredAt === undefined ? sentAt + HOOK_CALL.lostMs : again(answeredAt);
    const isDue = at <= this.#now;
    this.nextAt = earliest(this.nextAt, isDue ? this.#now + HOOK_CALL.lostMs : at);
    if (!isDue) return latest;
    this.due.push(call);
    return { ...latest, sentAt: this.#now, answeredAt: undefined };
  }
}

export function scheduleStep(
  context: ClusterContext,
  maintenance: Maintenance,
  wait: HookWait | undefined,
  calls: Calls,
): Maintenance["current"] {
  const { clusterRollout, now } = context;
  if (typeof wait !== "object") {
    // A pause does not use up a hook's time.
    const { current } = maintenance;
    return current && !clusterRollout.slot ? { ...current, failingSince: undefined } : current;
  }
  const inProgress = hookInProgress(clusterRollout);
  const current = inProgress ?? { since: now, spent: 0, ...progressOf(context, wait), hook: wait };
  const { since, spent, failingSince = Infinity } = current;
  // A receiver that drops repeats must also drop a retry of what it has done, but a Job needs a new name.
  const id = callId(
    maintenance,
    wait,
    wait.job ? [since, spent] : wait.when === "afterCluster" ? "Succeeded" : "begin",
  );
  return calls.schedule(current, { purpose: "step", hook: wait, id, follows: inProgress !== undefined }, (answeredAt) =>
    Math.min(backOff(answeredAt, since, SECOND, 10 * SECOND), failingSince + hookTimeoutMs(wait)),
  );
}

function callId({ id }: Maintenance, { name }: Hook, detail: unknown): string {
  return digestOf([id, name, detail], 32);
}

/** The next maintenance, or the removal of the cluster, waits for the end to be told. */
export function isEndAwaited({ clusterRollout, cluster }: ClusterContext): boolean {
  return clusterRollout.slot !== undefined || cluster.deletedAt !== undefined;
}

export function scheduleEnd(
  context: ClusterContext,
  maintenance: Maintenance,
  end: MaintenanceEnd,
  calls: Calls,
): MaintenanceEnd {
  const maxMs = isEndAwaited(context) ? 10 * SECOND : 15 * MINUTE;
  const untold = end.untold.flatMap((receiver) => {
    const hook = hooksAt(context, "afterCluster").find(({ name, http }) => http && name === receiver.name);
    if (!hook) return [];
    const call = { purpose: "tell-end", hook, id: callId(maintenance, hook, end.outcome) } as const;
    return calls.schedule(receiver, call, (answeredAt) => backOff(answeredAt, end.at, SECOND, maxMs));
  });
  return { ...end, untold };
}
