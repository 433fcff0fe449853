import { sameData } from "../../data/digest.ts";
import { type AbortedVersion, type Rollout, rolloutName, type TargetPlan } from "../../model/records/rollout.ts";
import { isRelease, isSameVersion } from "../../model/release.ts";
import { versionAborted } from "../conditions/target.ts";
import type { Candidate } from "./candidate.ts";

// An abort blocks the versions that its rollout was installing, even if their Plans' hashes change later.

/** Keeps the record small. Each entry takes a user's `abort`, so this is rarely reached. */
export const MAX_ABORTED = 1000;

/** The Plans that a new rollout shares, unchanged, with an earlier rollout that succeeded. */
export function findUnchangedPlans(
  previous: Rollout | undefined,
  { plans, tick, scope }: Rollout,
): string[] | undefined {
  if (!previous || previous.rollback || tick !== undefined || !sameData(previous.scope, scope)) return undefined;
  const done = previous.plans.filter(
    ({ name }) => previous.phase === "Succeeded" || previous.unchanged?.includes(name),
  );
  const same = plans.filter((plan) => done.some(({ name, hash }) => name === plan.name && hash === plan.hash));
  return same.length > 0 ? same.map(({ name }) => name) : undefined;
}

/** A rollback stops its release as an abort does. */
export function stopsItsVersions(rollout: Rollout | undefined): rollout is Rollout {
  return rollout?.phase === "Aborted" || rollout?.rollback !== undefined;
}

/** The versions that an aborted rollout blocks. Unchanged Plans are left out, so a fix for the others can start. */
export function abortedIn(rollout: Rollout | undefined): AbortedVersion[] {
  if (!stopsItsVersions(rollout)) return [];
  const changed = rollout.plans.filter(({ name }) => !rollout.unchanged?.includes(name));
  const plans = changed.length > 0 ? changed : rollout.plans;
  return plans.map(({ name, version }) => ({ name, version, rollout: rolloutName(rollout), at: rollout.since }));
}

export interface Aborts {
  versions: AbortedVersion[];
  /** The current names of the Upgrade's Plans or distributions. */
  names: string[];
  newest?: Rollout;
}

/** If an aborted Plan is gone, as after a rename, its abort passes to a Plan that newly installs the same version. */
function findAbort({ versions, names, newest }: Aborts, name: string, version: string): AbortedVersion | undefined {
  const isNew = !newest?.plans.some((plan) => plan.name === name && plan.version === version);
  // Runs of unrelated Plans share the name `run`, and may well share a version such as `1`.
  const passesOn = (each: AbortedVersion): boolean =>
    isNew && !names.includes(each.name) && (!each.inherited || isRelease(version));
  return versions.find((each) => isSameVersion(each.version, version) && (each.name === name || passesOn(each)));
}

/** `current` is the running target. It stays if a channel comes back to a version that was aborted. */
export function rejectAborted(
  aborts: Aborts,
  upgrade: string,
  candidate: Candidate,
  current: TargetPlan | undefined,
): Candidate {
  const aborted = candidate.target && findAbort(aborts, candidate.target.name, candidate.target.version);
  if (!aborted) return candidate;
  const target = current && !findAbort(aborts, current.name, current.version) ? current : undefined;
  return { ...candidate, target, obstacle: candidate.obstacle ?? versionAborted(upgrade, aborted), aborted };
}

/** An aborted version is not installed on the way to a later one either. */
export function markAbortedStops(aborts: Aborts, target: TargetPlan): TargetPlan {
  const abortedStops = (target.stops ?? []).flatMap((stop) => findAbort(aborts, target.name, stop) ?? []);
  return abortedStops.length > 0 ? { ...target, abortedStops } : target;
}
