import { digestOf } from "../../data/digest.ts";
import { DISTRIBUTION_NAMES } from "../../model/distributions.ts";
import type { Kubernetes } from "../../model/kubernetes.ts";
import type { Condition } from "../../model/reasons.ts";
import { type AbortedVersion, type Rollout, type TargetPlan, usesRecipes } from "../../model/records/rollout.ts";
import { type Aborts, abortedIn, unlessAborted } from "./aborts.ts";
import { type Candidate, carryOverTarget, offerOf } from "./candidate.ts";
import type { TargetContext } from "./choose-target.ts";
import type { Source } from "./sources.ts";
import { noTarget } from "./sources.ts";

/** What all of an Upgrade's sources come to. */
export interface TargetSet {
  /** One for each source, in their order. */
  offers: Candidate[];
  /** What a rollout that started now would have. */
  offered?: TargetPlan[];
  /** The running rollout has the offered target. */
  same: boolean;
  /** The running rollout's target with the sources as they are now, if they still lead to it. */
  keep?: TargetPlan[];
  /** Why a distribution is not among those offered. */
  gaps?: Rollout["gaps"];
}

/** The hash holds the version, so this changes exactly when nodes would run again. */
export function identityOf(plans: TargetPlan[]): string {
  return digestOf(plans.map(({ name, hash }) => `${name} ${hash}`).sort());
}

function runningTarget(running: Rollout | undefined, { name, distribution }: Source): TargetPlan | undefined {
  return running?.plans.find((each) => each.name === name && each.distribution === distribution);
}

function known(plans: (TargetPlan | undefined)[]): TargetPlan[] {
  return plans.filter((plan) => plan !== undefined);
}

type Offering = (source: Source) => Candidate;

/** Plans go together or not at all. */
function ofPlans({ sources }: TargetContext, running: Rollout | undefined, offering: Offering): TargetSet {
  const allOf = (plans: (TargetPlan | undefined)[]): TargetPlan[] | undefined =>
    plans.includes(undefined) ? undefined : known(plans);
  const isRunning = (plans: TargetPlan[] | undefined): boolean =>
    running !== undefined && plans !== undefined && identityOf(plans) === identityOf(running.plans);
  const offers = sources.map(offering);
  const carried = allOf(sources.map((source) => carryOverTarget(source, runningTarget(running, source))));
  const offered = allOf(offers.map(({ target }) => target));
  // A Plan that has moved to another channel leads to the same target if that channel gives the same version.
  return { offers, offered, same: isRunning(offered), keep: [carried, offered].find(isRunning) };
}

/** Each distribution goes by itself: one with no version yet holds up only its clusters, and joins when it has one. */
function ofRecipes(
  { sources }: TargetContext,
  kubernetes: Kubernetes,
  running: Rollout | undefined,
  offering: Offering,
): TargetSet {
  const rows = sources.map((source) => {
    const had = runningTarget(running, source);
    const carried = carryOverTarget(source, had);
    // A channel that has served a distribution, and now answers with another's release, is at fault.
    const unnamed = source.distribution && !carried && noTarget(kubernetes, source.distribution, source.channel);
    const offer: Candidate = unnamed ? {} : offering(source);
    const kept = had ? [carried, offer.target].find((target) => target?.hash === had.hash) : offer.target;
    return { source, had, offer, kept, gap: unnamed || offer.obstacle };
  });
  const offers = rows.map(({ offer }) => offer);
  const targets = known(offers.map(({ target }) => target));
  const offered = targets.length === 0 && offers.some(({ obstacle }) => obstacle) ? undefined : targets;
  const shared = rows.filter(({ had }) => had);
  const related = running !== undefined && usesRecipes(running) && (shared.length > 0 || running.plans.length === 0);
  const gaps = DISTRIBUTION_NAMES.flatMap((distribution): [string, Condition][] => {
    const row = rows.find(({ source }) => source.distribution === distribution);
    const gap = row ? !row.offer.target && row.gap : noTarget(kubernetes, distribution);
    return gap ? [[distribution, gap]] : [];
  });
  return {
    ...{ offers, offered, gaps: Object.fromEntries(gaps) },
    same: related && shared.every(({ had, offer }) => (offer.target ? offer.target.hash === had?.hash : offer.aborted)),
    keep: related && shared.every(({ kept }) => kept) ? known(rows.map(({ kept }) => kept)) : undefined,
  };
}

function lineUpWith(
  facts: TargetContext,
  running: Rollout | undefined,
  versions: AbortedVersion[],
): TargetSet & { aborts: Aborts } {
  const { spec, metadata } = facts.upgrade.resource;
  const aborts = { versions, names: facts.sources.map(({ name }) => name), newest: facts.rollout };
  const offering: Offering = (source) => {
    const had = runningTarget(running, source);
    return unlessAborted(aborts, metadata.name, offerOf(spec, source, had), carryOverTarget(source, had));
  };
  const { kubernetes } = spec;
  return {
    aborts,
    ...(kubernetes ? ofRecipes(facts, kubernetes, running, offering) : ofPlans(facts, running, offering)),
  };
}

/** `running` is the rollout that the same clusters are in. */
export function lineUp(facts: TargetContext, running: Rollout | undefined): TargetSet & { aborts: Aborts } {
  const earlier = (facts.resolution?.aborted ?? []).map(({ holds: _holds, ...aborted }) => aborted);
  const targetSet = lineUpWith(facts, running, earlier);
  // While it has the offered target, an aborted rollout is itself what stops that.
  if ((targetSet.same && targetSet.keep) || facts.rollout?.phase !== "Aborted") return targetSet;
  return lineUpWith(facts, running, [...earlier, ...abortedIn(facts.rollout)]);
}
