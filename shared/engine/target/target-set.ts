import { digestOf } from "../../data/digest.ts";
import { DISTRIBUTION_NAMES } from "../../model/distributions.ts";
import type { Kubernetes } from "../../model/kubernetes.ts";
import type { Condition } from "../../model/reasons.ts";
import { type AbortedVersion, type Rollout, type TargetPlan, usesRecipes } from "../../model/records/rollout.ts";
import { type Aborts, abortedIn, rejectAborted, stopsItsVersions } from "./aborts.ts";
import { type Candidate, carryOverTarget, findCandidate } from "./candidate.ts";
import type { TargetContext } from "./choose-target.ts";
import { checkVersionRequested, type Source } from "./sources.ts";

/** The candidates of all of an Upgrade's sources, compared with the running rollout. */
export interface TargetSet {
  /** One for each source, in the same order. */
  candidates: Candidate[];
  /** The targets of a rollout that started now. */
  proposed?: TargetPlan[];
  /** The running rollout already has the proposed targets. */
  same: boolean;
  /** The running rollout's targets with the sources as they are now, if those still lead to them. */
  keep?: TargetPlan[];
  /** For each distribution without a proposed target, the reason. */
  gaps?: Rollout["gaps"];
  aborts: Aborts;
}

/** A hash includes the version, so this changes exactly when nodes would run again. */
export function targetsDigest(plans: TargetPlan[]): string {
  return digestOf(plans.map(({ name, hash }) => `${name} ${hash}`).sort());
}

/** `running` is the newest rollout, if it covers the same clusters. */
export function buildTargetSet(context: TargetContext, running: Rollout | undefined): TargetSet {
  const build = (versions: AbortedVersion[]): TargetSet => {
    const aborts = { versions, names: context.sources.map(({ name }) => name), newest: context.rollout };
    const { kubernetes } = context.upgrade.resource.spec;
    return kubernetes ? forRecipes(context, kubernetes, running, aborts) : forPlans(context, running, aborts);
  };
  const earlier = (context.resolution?.aborted ?? []).map(({ holds: _holds, ...aborted }) => aborted);
  const targetSet = build(earlier);
  // While an aborted rollout still has the proposed targets, its own phase is what stops them.
  if ((targetSet.same && targetSet.keep) || !stopsItsVersions(context.rollout)) return targetSet;
  return build([...earlier, ...abortedIn(context.rollout)]);
}

function runningTarget(running: Rollout | undefined, { name, distribution }: Source): TargetPlan | undefined {
  return running?.plans.find((each) => each.name === name && each.distribution === distribution);
}

function allowedCandidate({ upgrade }: TargetContext, aborts: Aborts, source: Source, had?: TargetPlan): Candidate {
  const { spec, metadata } = upgrade.resource;
  return rejectAborted(aborts, metadata.name, findCandidate(spec, source, had), carryOverTarget(source, had));
}

/** Plans roll out together or not at all. */
function forPlans(context: TargetContext, running: Rollout | undefined, aborts: Aborts): TargetSet {
  const { sources } = context;
  const allOrNone = (plans: (TargetPlan | undefined)[]): TargetPlan[] | undefined =>
    plans.every((plan) => plan !== undefined) ? plans : undefined;
  const isRunning = (plans: TargetPlan[] | undefined): boolean =>
    running !== undefined && plans !== undefined && targetsDigest(plans) === targetsDigest(running.plans);
  const candidates = sources.map((source) => allowedCandidate(context, aborts, source, runningTarget(running, source)));
  const carried = allOrNone(sources.map((source) => carryOverTarget(source, runningTarget(running, source))));
  const proposed = allOrNone(candidates.map(({ target }) => target));
  // A Plan that has moved to another channel keeps its target if that channel gives the same version.
  return { candidates, proposed, same: isRunning(proposed), keep: [carried, proposed].find(isRunning), aborts };
}

/** Distributions are independent: one with no version yet blocks only its own clusters, and joins when it has one. */
function forRecipes(
  context: TargetContext,
  kubernetes: Kubernetes,
  running: Rollout | undefined,
  aborts: Aborts,
): TargetSet {
  const rows = context.sources.map((source) => {
    const { distribution, channel } = source;
    const had = runningTarget(running, source);
    const carried = carryOverTarget(source, had);
    // If a channel has served this distribution and now answers with another's release, that is the channel's fault.
    const unrequested = distribution && !carried && checkVersionRequested(kubernetes, distribution, channel);
    const candidate: Candidate = unrequested ? {} : allowedCandidate(context, aborts, source, had);
    const kept = had ? [carried, candidate.target].find((target) => target?.hash === had.hash) : candidate.target;
    return { distribution, had, candidate, kept, gap: unrequested || candidate.obstacle };
  });
  const candidates = rows.map(({ candidate }) => candidate);
  const targets = candidates.flatMap(({ target }) => target ?? []);
  const proposed = targets.length === 0 && candidates.some(({ obstacle }) => obstacle) ? undefined : targets;
  const shared = rows.filter(({ had }) => had);
  const related = running !== undefined && usesRecipes(running) && (shared.length > 0 || running.plans.length === 0);
  const same = shared.every(({ had, candidate: { target, aborted } }) =>
    target ? target.hash === had?.hash : aborted,
  );
  const gaps = DISTRIBUTION_NAMES.flatMap((distribution): [string, Condition][] => {
    const row = rows.find((each) => each.distribution === distribution);
    const gap = row ? !row.candidate.target && row.gap : checkVersionRequested(kubernetes, distribution);
    return gap ? [[distribution, gap]] : [];
  });
  const keep = related && shared.every(({ kept }) => kept) ? rows.flatMap(({ kept }) => kept ?? []) : undefined;
  return { candidates, proposed, aborts, same: related && same, gaps: Object.fromEntries(gaps), keep };
}
