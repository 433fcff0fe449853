import type { Heard } from "./contract.ts";
import type { Ledger } from "./ledger.ts";
import type { Explained, Reason, Status } from "./product.d.ts";
import type { World } from "./reasons.ts";
import { AFTER_CRASH_MS } from "./tolerances.ts";
import { isShort, type WorkloadLife } from "./workloads.ts";

// The other half of promise 9: what was broken before blocks nothing, and a good release is never failed.

export function namesShortWorkload({ workloads }: Ledger, message: string | undefined, since: number): boolean {
  const lately = (life: WorkloadLife): boolean =>
    Math.max(life.lastShortAt, life.lastCrashAt + AFTER_CRASH_MS) >= since;
  return workloads.namedIn(message).some((life) => !life.wreck && (isShort(life) || lately(life)));
}

/** A failure for the cluster's health must be true when it is decided, whatever the faults. */
export function failedForNothing({ event, handledSince }: Heard, ledger: Ledger): string | undefined {
  const { type, reason, message } = event;
  if (type !== "NodeFailed") return undefined;
  const untrue =
    (reason === "WorkloadUnhealthy" && !namesShortWorkload(ledger, message, handledSince)) ||
    (reason === "NodeLost" && ledger.lastLeftAt === -Infinity);
  return untrue ? `${ledger.name}/${event.node} was failed as ${reason}, which is not true: "${message}"` : undefined;
}

/** What a fleet and its Upgrades can be set up to end in, with no fault at all. */
const FOREGONE: Reason[] = ["VersionSkew", "NoNodesSelected", "AlreadyNewer", "UnmanagedPod", "LocalData"];
const SIGNS_OF_HARM: Reason[] = ["WorkloadUnhealthy", "NodeFlapping", "NodeNotReady", "Draining"];

/** For a seed with a good release, in which nothing went wrong that could be to blame. */
export function blamelessFailures({ upgrade, clusters }: Status, { fleet }: World): string[] {
  return clusters.flatMap(({ name, phase, reason, message }: Explained & { name: string; phase: string }) => {
    const budgets = fleet.find((ledger) => ledger.name === name)?.hadBudgets;
    // A budget can hold a drain up for longer than its timeout, or for good.
    const foregone = FOREGONE.includes(reason) || (budgets && /^(DrainTimeout|DisruptionBudget)$/.test(reason ?? ""));
    if (phase === "Failed" ? foregone : phase === "Skipped" || !SIGNS_OF_HARM.includes(reason)) return [];
    return `A good release left ${name} of ${upgrade} ${phase} as ${reason}, with no fault to blame: "${message}"`;
  });
}
