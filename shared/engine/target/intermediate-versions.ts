import { digestOf, sameData } from "../../data/digest.ts";
import { type DistributionName, distributionSchema } from "../../model/distributions.ts";
import type { Kubernetes } from "../../model/kubernetes.ts";
import type { Condition } from "../../model/reasons.ts";
import type { ClusterRecord } from "../../model/records/cluster-record.ts";
import { NO_STAGE } from "../../model/records/cluster-rollout.ts";
import type { Rollout, TargetPlan } from "../../model/records/rollout.ts";
import type { Channel, FleetVersions, Resolution, UpgradeRecord } from "../../model/records/upgrade-record.ts";
import { minorOf, releaseFor } from "../../model/release.ts";
import type { UpgradeSpec } from "../../model/upgrade.ts";
import { displayForm, parseVersion } from "../../model/version.ts";
import { answerDoesNotFitStop, stopChannelUnavailable, stopExcluded } from "../conditions/target.ts";
import { settingsDigest } from "../recipe-plan.ts";
import { stopLeadingTo } from "../releases.ts";
import { stageOf } from "../rollout/assignment.ts";
import { isExcluded } from "../strategy.ts";
import type { TargetContext } from "./choose-target.ts";
import { checkRelease, stopChannelFor } from "./sources.ts";

// Kubernetes upgrades one minor at a time. A stop is the version that clusters install in a minor below the target's.
// The oldest cluster of each distribution decides how many stops its target needs.

/** A recount reads every cluster's record, so it is done only after an edit or a success, not at each poll. */
export function needsRecount(upgrade: UpgradeRecord, resolution?: Resolution, rollout?: Rollout): boolean {
  if (!resolution?.census || resolution.generation !== upgrade.generation) return true;
  return rollout?.phase === "Succeeded" && resolution.census.after !== rollout.number;
}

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

interface StopContext {
  spec: UpgradeSpec;
  kubernetes: Kubernetes;
  distribution: DistributionName;
  /** The oldest minor among the distribution's clusters. */
  oldest?: number;
  /** The same target in the running rollout. */
  running?: TargetPlan;
  channels: Channel[];
}

interface TargetWithStops {
  target: TargetPlan;
  /** If stops are missing, the reason for the one nearest to the target. */
  gap?: Condition;
  /** The channels of the missing stops. */
  channelsToRead: string[];
}

/** A patch of the same minor from which `next` can be installed. If there is none, the preflight reports it later. */
function workingStop(spec: UpgradeSpec, stop: string, next: string): string {
  return stopLeadingTo(spec, stop, next) ?? stop;
}

function stopFromChannel(
  { spec, distribution, channels }: StopContext,
  minor: number,
  url: string,
  next: string,
): string | Condition {
  const channel = channels.find((each) => each.url === url);
  if (channel?.problem || !channel?.answer) return stopChannelUnavailable(url, channel?.problem?.message, minor);
  const { version } = channel.answer;
  const bad = checkRelease(version, distribution, minor);
  if (bad) return answerDoesNotFitStop(url, bad, minor);
  const stop = workingStop(spec, displayForm(version), next);
  return isExcluded(spec, stop) ? stopExcluded(url, version, minor) : stop;
}

/** A stop from a channel is fixed for as long as its target is, so that all clusters take the same path. */
function stopsFromChannels(
  context: StopContext,
  target: TargetPlan,
): Omit<TargetWithStops, "target"> & { stops: string[] } {
  const { spec, kubernetes, distribution, running, oldest = minorOf(target.version) } = context;
  const kept = running?.via ? [] : (running?.stops ?? []);
  const stops: string[] = [];
  const channelsToRead: string[] = [];
  let gap: Condition | undefined;
  // From the target backwards, since each stop has to lead to the next.
  for (let minor = minorOf(target.version) - 1; minor >= Math.min(oldest + 1, ...kept.map(minorOf)); minor--) {
    const next = stops[0] ?? target.version;
    const had = kept.find((stop) => minorOf(stop) === minor);
    if (!had && minor <= oldest) continue;
    const url = stopChannelFor(kubernetes, distribution, minor);
    const stop = had ? workingStop(spec, had, next) : stopFromChannel(context, minor, url, next);
    if (typeof stop === "string") {
      stops.unshift(stop);
    } else {
      channelsToRead.unshift(url);
      gap ??= stop;
    }
  }
  return { stops, gap, channelsToRead };
}

function addStopsTo(target: TargetPlan, context: StopContext): TargetWithStops {
  const { via } = context.kubernetes;
  const given = via
    ?.flatMap((stop) => releaseFor(context.distribution, stop) ?? [])
    .filter((stop) => minorOf(stop) < minorOf(target.version));
  const { stops, ...rest } = given ? { stops: given, channelsToRead: [] } : stopsFromChannels(context, target);
  const settings = settingsDigest(context.spec);
  const revision = digestOf([settings, target.version, stops], 24);
  return { ...rest, target: { ...target, stops, settings, revision, ...(given && { via: true }) } };
}

/** Adds the stops to each distribution's target. `running` is the rollout that already has these targets, if any. */
export function addStops(
  { upgrade, fleetVersions, stopChannels: channels }: TargetContext,
  targets: TargetPlan[],
  running: Rollout | undefined,
): { plans: TargetPlan[]; gaps: NonNullable<Rollout["gaps"]>; channelsToRead: string[] } {
  const { spec } = upgrade.resource;
  const { kubernetes } = spec;
  const results = targets.map((target): TargetWithStops => {
    const { distribution } = target;
    if (!kubernetes || !distribution) return { target, channelsToRead: [] };
    const had = running?.plans.find((each) => each.distribution === distribution);
    const oldest = fleetVersions?.oldest[distribution];
    return addStopsTo(target, { spec, kubernetes, distribution, oldest, running: had, channels });
  });
  return {
    plans: results.map(({ target }) => target),
    gaps: Object.fromEntries(results.flatMap(({ target, gap }) => (gap ? [[target.name, gap]] : []))),
    channelsToRead: results.flatMap(({ channelsToRead }) => channelsToRead),
  };
}

/** Whether a user changed the recipe's settings or `via`. A stop added for a late cluster is not an edit. */
export function wasPathEdited(before: TargetPlan, after: TargetPlan): boolean {
  if (before.settings !== after.settings || before.via !== after.via) return true;
  return after.via === true && !sameData(before.stops, after.stops);
}
