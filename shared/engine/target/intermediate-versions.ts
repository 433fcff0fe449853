import { digestOf, sameData } from "../../data/digest.ts";
import { type DistributionName, distributionSchema } from "../../model/distributions.ts";
import type { Kubernetes } from "../../model/kubernetes.ts";
import type { Condition } from "../../model/reasons.ts";
import type { ClusterRecord } from "../../model/records/cluster-record.ts";
import { NO_STAGE } from "../../model/records/cluster-rollout.ts";
import type { Rollout, TargetPlan } from "../../model/records/rollout.ts";
import type { FleetVersions, UpgradeRecord } from "../../model/records/upgrade-record.ts";
import { minorOf, releaseFor } from "../../model/release.ts";
import { displayForm, parseVersion } from "../../model/version.ts";
import { answerDoesNotFitStop, stopChannelUnavailable, stopExcluded } from "../conditions/target.ts";
import { settingsDigest } from "../recipe-plan.ts";
import { stopLeadingTo } from "../releases.ts";
import { stageOf } from "../rollout/assignment.ts";
import { isExcluded } from "../strategy.ts";
import type { TargetContext } from "./choose-target.ts";
import { checkRelease, stopChannelFor } from "./sources.ts";

// Kubernetes upgrades one minor at a time, so a target comes with a version for each minor below it, down to the oldest
// cluster of its distribution. Records and messages call these intermediate versions `stops`, and so does this file.
// planning/recipe-hops.ts chooses those that one cluster needs.

export function addClusterVersions(
  versions: FleetVersions,
  upgrade: UpgradeRecord,
  clusters: ClusterRecord[],
): FleetVersions {
  const oldest = { ...versions.oldest };
  for (const cluster of clusters) {
    const { inventory } = cluster;
    const distribution = distributionSchema.safeParse(inventory?.distribution).data;
    const minor = parseVersion(inventory?.oldest ?? inventory?.version ?? "")?.minor;
    if (!distribution || minor === undefined) continue;
    if ((stageOf(upgrade, upgrade.scope, cluster) ?? NO_STAGE) === NO_STAGE) continue;
    oldest[distribution] = Math.min(minor, oldest[distribution] ?? minor);
  }
  return { ...versions, oldest };
}

/** An Upgrade that has lost all its clusters keeps following the same channels, for clusters that join later. */
export function recountVersions(
  upgrade: UpgradeRecord,
  clusters: ClusterRecord[],
  earlier?: FleetVersions,
  rollout?: Rollout,
): FleetVersions {
  const after = rollout?.phase === "Succeeded" ? rollout.number : undefined;
  const versions = addClusterVersions({ oldest: {}, after }, upgrade, clusters);
  const lostAll = Object.keys(versions.oldest).length === 0 && upgrade.scope === undefined;
  return lostAll && earlier ? { ...earlier, after } : versions;
}

interface MissingStop {
  url: string;
  why: Condition;
}

/** A patch of the same minor from which `next` can be installed. If there is none, the preflight reports it later. */
function workingStop({ upgrade }: TargetContext, stop: string, next: string): string {
  return stopLeadingTo(upgrade.resource.spec, stop, next) ?? stop;
}

function stopFromChannel(
  context: TargetContext,
  { distribution, minor, url }: { distribution: DistributionName; minor: number; url: string },
  next: string,
): string | Condition {
  const channel = context.stopChannels.find((each) => each.url === url);
  if (channel?.problem || !channel?.answer) return stopChannelUnavailable(url, channel?.problem?.message, minor);
  const { version } = channel.answer;
  const bad = checkRelease(version, distribution, minor);
  if (bad) return answerDoesNotFitStop(url, bad, minor);
  const stop = workingStop(context, displayForm(version), next);
  return isExcluded(context.upgrade.resource.spec, stop) ? stopExcluded(url, version, minor) : stop;
}

/** `kept` are the running target's stops. They are fixed for as long as it is, so that all clusters take the same path. */
function stopsFromChannels(
  context: TargetContext,
  kubernetes: Kubernetes,
  { distribution, version }: { distribution: DistributionName; version: string },
  kept: string[],
): { stops: string[]; missing: MissingStop[] } {
  const oldest = context.fleetVersions?.oldest[distribution] ?? minorOf(version);
  const stops: string[] = [];
  const missing: MissingStop[] = [];
  // From the target backwards, since each stop has to lead to the next.
  for (let minor = minorOf(version) - 1; minor >= Math.min(oldest + 1, ...kept.map(minorOf)); minor--) {
    const had = kept.find((stop) => minorOf(stop) === minor);
    if (!had && minor <= oldest) continue;
    const url = stopChannelFor(kubernetes, distribution, minor);
    const next = stops[0] ?? version;
    const stop = had ? workingStop(context, had, next) : stopFromChannel(context, { distribution, minor, url }, next);
    if (typeof stop === "string") stops.unshift(stop);
    else missing.unshift({ url, why: stop });
  }
  return { stops, missing };
}

/** Adds the stops to each distribution's target. `running` is the rollout that already has these targets, if any. */
export function addStops(
  context: TargetContext,
  targets: TargetPlan[],
  running: Rollout | undefined,
): { plans: TargetPlan[]; gaps: NonNullable<Rollout["gaps"]>; channelsToRead: string[] } {
  const { spec } = context.upgrade.resource;
  const { kubernetes } = spec;
  const gaps: NonNullable<Rollout["gaps"]> = {};
  const channelsToRead: string[] = [];
  const plans = targets.map((target): TargetPlan => {
    const { distribution, version } = target;
    if (!kubernetes || !distribution) return target;
    const given = kubernetes.via?.flatMap((stop) => releaseFor(distribution, stop) ?? []);
    const had = running?.plans.find((each) => each.distribution === distribution);
    const { stops, missing } = given
      ? { stops: given.filter((stop) => minorOf(stop) < minorOf(version)), missing: [] }
      : stopsFromChannels(context, kubernetes, { distribution, version }, had?.via ? [] : (had?.stops ?? []));
    const nearestToTarget = missing.at(-1);
    if (nearestToTarget) gaps[distribution] = nearestToTarget.why;
    channelsToRead.push(...missing.map(({ url }) => url));
    const settings = settingsDigest(spec);
    const revision = digestOf([settings, version, stops], 24);
    return { ...target, stops, settings, revision, ...(given && { via: true }) };
  });
  return { plans, gaps, channelsToRead };
}

/** Whether a user changed the recipe's settings or `via`. A stop added for a late cluster is not an edit. */
export function wasPathEdited(before: TargetPlan, after: TargetPlan): boolean {
  if (before.settings !== after.settings || before.via !== after.via) return true;
  return after.via === true && !sameData(before.stops, after.stops);
}
