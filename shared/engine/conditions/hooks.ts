import type { Hook } from "../../model/hook.ts";
import type { Condition } from "../../model/reasons.ts";
import type { CurrentHook } from "../../model/records/maintenance.ts";
import { excerpt, listOf } from "../../text/wording.ts";
import { formatDuration } from "../../time/duration.ts";
import { formatTime } from "../../time/format-time.ts";

// What fleetroll says about hooks.

type NamedHook = Pick<Hook, "name" | "when">;

function subjectOf({ name, when }: NamedHook): string {
  return `The ${when ?? "silence"} hook ${name}`;
}

export function hookRunning(hook: NamedHook, detail: string | undefined): Condition {
  return { reason: "HookRunning", message: `${subjectOf(hook)} is running.${detail ? ` ${detail}.` : ""}` };
}

export const SILENCING: Condition = { reason: "HookRunning", message: "The cluster's alerts are being silenced." };

export const TELLING_LAST_END: Condition = {
  reason: "HookRunning",
  message: "The hooks are first being told how the cluster's last attempt has ended.",
};

export function hookFailing(hook: NamedHook, problem: string, until: number): Condition {
  const message = `${subjectOf(hook)} has not passed: ${problem}. It is tried again until ${formatTime(until)}.`;
  return { reason: "HookFailed", message };
}

export function describeHookFailure(hook: NamedHook, problem = ""): string {
  return `${subjectOf(hook)} has failed: ${problem}.`;
}

/** `target` is how a command names the cluster. */
export function hookFailed(hook: NamedHook, { problem }: CurrentHook, target: string): Condition {
  const state = hook.when === "beforeCluster" ? "No node starts until it passes." : "The nodes are upgraded.";
  const message = `${describeHookFailure(hook, problem)} ${state} To run it again: fleetroll retry ${target}. To go on without this cluster: fleetroll skip ${target}`;
  return { reason: "HookFailed", message };
}

export function describeHookPass(hook: NamedHook, outcome?: string): string {
  return `${subjectOf(hook)} has ${outcome === undefined ? "passed" : `been told the outcome ${outcome}`}.`;
}

export function rollbackIgnoresHook(hook: NamedHook, problem: string): string {
  return `${describeHookFailure(hook, problem)} A rollback goes on without it.`;
}

export function endNotTold(hook: NamedHook, outcome: string, problem: string, last: boolean): string {
  return `${subjectOf(hook)} could not be told the outcome ${outcome}: ${problem}. It is ${last ? "not " : ""}tried again.`;
}

export function receiverRemoved(name: string, cluster: string): string {
  return `The afterCluster hook ${name} was removed from the Upgrade, so it is not told how cluster ${cluster} ends.`;
}

export function silenceNotSet(hook: NamedHook, problem: string): string {
  return `${subjectOf(hook)} could not silence the cluster's alerts: ${problem}. The upgrade goes on, and it is tried again.`;
}

export function silenceNotEnded(hook: NamedHook, problem: string, lastsMs: number): string {
  return `${subjectOf(hook)} could not end its silence: ${problem}. It lapses within ${formatDuration(lastsMs)}.`;
}

export function hookJobRefused(hook: NamedHook, cause: string): Condition {
  return {
    reason: "PodRejected",
    message: `${subjectOf(hook)} cannot run, since its Job is refused: ${excerpt(cause)}.`,
  };
}

export function hookJobForbidden(hook: NamedHook, namespace: string, cause: string): Condition {
  const message = `${subjectOf(hook)} cannot run in the namespace ${namespace}: ${excerpt(cause)}. Give --namespace ${namespace}, beside the others, to fleetroll manifest or to fleetroll import --service-account. Or change the hook's job.namespace.`;
  return { reason: "Forbidden", message };
}

export function hookNamespaceMissing(hook: NamedHook, namespace: string): Condition {
  const message = `${subjectOf(hook)} runs in the namespace ${namespace}, which does not exist. Create it, or change the hook's job.namespace.`;
  return { reason: "NamespaceMissing", message };
}

export function hookSecretMissing(hook: NamedHook, namespace: string, name: string): Condition {
  const message = `${subjectOf(hook)} uses the Secret ${namespace}/${name}, which the cluster does not have. Create it there, since fleetroll copies no Secret for a hook.`;
  return { reason: "SecretMissing", message };
}

/** The same words for every cluster. */
export function describeHookList(when: Hook["when"], names: string[]): string {
  const moment = { beforeCluster: "Hooks before the first node", afterCluster: "Hooks after the last node" };
  return `${when ? moment[when] : "Silences while nodes are in progress"}: ${listOf(names, 10)}.`;
}
