import { sameData } from "../../data/digest.ts";
import type { NodeView } from "../../model/observations.ts";
import type { Condition } from "../../model/reasons.ts";
import { type AbortedVersion, type Rollout, rolloutName, type TargetPlan } from "../../model/records/rollout.ts";
import { isRelease, makerOf } from "../../model/release.ts";
import { standing, tagForm } from "../../model/version.ts";
import type { Candidate } from "./candidate.ts";

// An abort belongs to the versions that its rollout was bringing, whatever becomes of their Plans' hashes.

/** So that the record stays small. Each is a person's order. */
export const MAX_ABORTED = 1000;

/** The Plans that a new rollout takes over as they are from a rollout that has succeeded with them. */
export function unchangedSince(former: Rollout | undefined, { plans, tick, scope }: Rollout): string[] | undefined {
  if (!former || tick !== undefined || !sameData(former.scope, scope)) return undefined;
  const done = former.plans.filter(({ name }) => former.phase === "Succeeded" || former.unchanged?.includes(name));
  const same = plans.filter((plan) => done.some(({ name, hash }) => name === plan.name && hash === plan.hash));
  return same.length > 0 ? same.map(({ name }) => name) : undefined;
}

/** A Plan that only came along is left out, so that the fix for the other one can roll. */
export function abortedIn(rollout: Rollout | undefined): AbortedVersion[] {
  if (rollout?.phase !== "Aborted") return [];
  const brought = rollout.plans.filter(({ name }) => !rollout.unchanged?.includes(name));
  const plans = brought.length > 0 ? brought : rollout.plans;
  return plans.map(({ name, version }) => ({ name, version, rollout: rolloutName(rollout), at: rollout.since }));
}

/** `v1.34.3` is one version for all distributions. Another build for the same distribution is another version. */
function isSameVersion(a: string, b: string): boolean {
  if (tagForm(a) === tagForm(b)) return true;
  return isRelease(a) && isRelease(b) && makerOf(a) !== makerOf(b) && standing(a, b) === "same";
}

export interface Aborts {
  versions: AbortedVersion[];
  /** The names of the Upgrade's Plans or distributions, as they are now. */
  names: string[];
  newest?: Rollout;
}

/** The abort of a Plan that is gone passes to one that brings the same version anew, as after a change of name. */
function abortOf({ versions, names, newest }: Aborts, name: string, version: string): AbortedVersion | undefined {
  const isNew = !newest?.plans.some((plan) => plan.name === name && plan.version === version);
  // Runs of unrelated Plans share the name `run`, and may well share a version such as `1`.
  const passesOn = (each: AbortedVersion): boolean =>
    isNew && !names.includes(each.name) && (!each.inherited || isRelease(version));
  return versions.find((each) => isSameVersion(each.version, version) && (each.name === name || passesOn(each)));
}

export function staysAborted({ version, rollout }: AbortedVersion, upgrade: string): Condition {
  return {
    reason: "Aborted",
    message: `Version ${version} was aborted before, in rollout ${rollout}, and stays stopped. To allow it again: fleetroll retry ${upgrade}`,
  };
}

/** `kept` is the running target, which stays if a channel comes back to a version that was aborted. */
export function unlessAborted(
  aborts: Aborts,
  upgrade: string,
  offer: Candidate,
  kept: TargetPlan | undefined,
): Candidate {
  const aborted = offer.target && abortOf(aborts, offer.target.name, offer.target.version);
  if (!aborted) return offer;
  const target = kept && !abortOf(aborts, kept.name, kept.version) ? kept : undefined;
  return { ...offer, target, obstacle: offer.obstacle ?? staysAborted(aborted, upgrade), aborted };
}

/** Nor is an aborted version installed as a stop on the way to a later one. */
export function withAbortedStops(aborts: Aborts, target: TargetPlan): TargetPlan {
  const abortedStops = (target.stops ?? []).flatMap((stop) => abortOf(aborts, target.name, stop) ?? []);
  return abortedStops.length > 0 ? { ...target, abortedStops } : target;
}

/** Why a cluster with these nodes cannot take its stops. */
export function checkAbortedStops(
  upgrade: string,
  target: TargetPlan,
  stops: { version: string; needed: boolean }[],
  nodes: NodeView[],
): Condition | undefined {
  const installed = stops.filter(
    ({ version, needed }) => needed && nodes.some((node) => standing(node.kubeletVersion, version) === "older"),
  );
  const aborted = target.abortedStops?.find((each) =>
    installed.some(({ version }) => isSameVersion(version, each.version)),
  );
  if (!aborted) return undefined;
  const { reason, message } = staysAborted(aborted, upgrade);
  return { reason, message: `The way to ${target.version} leads through ${aborted.version}. ${message}` };
}
