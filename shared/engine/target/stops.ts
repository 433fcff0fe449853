import { digestOf, sameData } from "../../data/digest.ts";
import { type DistributionName, distributionSchema } from "../../model/distributions.ts";
import type { Kubernetes } from "../../model/kubernetes.ts";
import type { Condition } from "../../model/reasons.ts";
import type { ClusterRecord } from "../../model/records/cluster-record.ts";
import { NO_STAGE } from "../../model/records/cluster-rollout.ts";
import type { Rollout, TargetPlan } from "../../model/records/rollout.ts";
import type { Census, Channel, Resolution, UpgradeRecord } from "../../model/records/upgrade-record.ts";
import { minorOf, releaseFor } from "../../model/release.ts";
import type { UpgradeSpec } from "../../model/upgrade.ts";
import { displayForm, parseVersion } from "../../model/version.ts";
import { settingsDigest } from "../recipe-plan.ts";
import { stopLeadingTo } from "../releases.ts";
import { stageOf } from "../rollout/enrolment.ts";
import { isExcluded } from "../strategy.ts";
import { displayChannel } from "./candidate.ts";
import type { TargetContext } from "./choose-target.ts";
import { misfitOf, stopChannelFor } from "./sources.ts";

/** Counting reads every cluster's record, so it is done for an edit and after a success, and not for each poll. */
export function needsRecount(upgrade: UpgradeRecord, resolution?: Resolution, rollout?: Rollout): boolean {
  if (!resolution?.census || resolution.generation !== upgrade.generation) return true;
  return rollout?.phase === "Succeeded" && resolution.census.after !== rollout.number;
}

export function withClusters(census: Census, upgrade: UpgradeRecord, clusters: ClusterRecord[]): Census {
  const oldest = { ...census.oldest };
  for (const cluster of clusters) {
    const { inventory } = cluster;
    const distribution = distributionSchema.safeParse(inventory?.distribution).data;
    const minor = parseVersion(inventory?.oldest ?? inventory?.version ?? "")?.minor;
    if (!distribution || minor === undefined) continue;
    if ((stageOf(upgrade, upgrade.scope, cluster) ?? NO_STAGE) === NO_STAGE) continue;
    oldest[distribution] = Math.min(minor, oldest[distribution] ?? minor);
  }
  return { ...census, oldest };
}

/** An Upgrade that has lost all its clusters goes on following what it followed, for those that come next. */
export function recounted(
  upgrade: UpgradeRecord,
  clusters: ClusterRecord[],
  earlier?: Census,
  rollout?: Rollout,
): Census {
  const after = rollout?.phase === "Succeeded" ? rollout.number : undefined;
  const census = withClusters({ oldest: {}, after }, upgrade, clusters);
  const lostAll = Object.keys(census.oldest).length === 0 && upgrade.scope === undefined;
  return lostAll && earlier ? { ...earlier, after } : census;
}

interface WayFacts {
  spec: UpgradeSpec;
  kubernetes: Kubernetes;
  distribution: DistributionName;
  /** The oldest minor among the distribution's clusters. */
  oldest?: number;
  /** The same target, as its rollout has it. */
  running?: TargetPlan;
  channels: Channel[];
}

interface Way {
  target: TargetPlan;
  /** Why the stop nearest to the target is missing, if one is. */
  gap?: Condition;
  /** The channels of the stops that are missing. */
  unread: string[];
}

/** If no patch of its minor leads on to `next`, it stays, and the preflight says which target would work. */
function workingStop(spec: UpgradeSpec, stop: string, next: string): string {
  return stopLeadingTo(spec, stop, next) ?? stop;
}

function stopAt(
  { spec, distribution, channels }: WayFacts,
  minor: number,
  url: string,
  next: string,
): string | Condition {
  const channel = channels.find((each) => each.url === url);
  const subject = `Channel ${displayChannel(url)}`;
  const remedy = `Clusters on their way through v1.${minor} wait for it, unless kubernetes.via names the stops.`;
  if (channel?.problem || !channel?.answer) {
    const problem = channel?.problem?.message ?? `${subject} has not answered.`;
    return { reason: "ChannelUnavailable", message: `${problem} ${remedy}` };
  }
  const { version } = channel.answer;
  const misfit = misfitOf(version, distribution, minor);
  if (misfit) return { reason: "ChannelUnavailable", message: `${subject} ${misfit}. ${remedy}` };
  const stop = workingStop(spec, displayForm(version), next);
  if (!isExcluded(spec, stop)) return stop;
  const message = `${subject} gives ${version}, which is in the Upgrade's excludeVersions. ${remedy}`;
  return { reason: "VersionExcluded", message };
}

/** A stop that a channel has given stays for as long as its target does, so that all clusters take the same way. */
function stopsFromChannels(facts: WayFacts, target: TargetPlan): Omit<Way, "target"> & { stops: string[] } {
  const { spec, kubernetes, distribution, running, oldest = minorOf(target.version) } = facts;
  const kept = running?.via ? [] : (running?.stops ?? []);
  const stops: string[] = [];
  const unread: string[] = [];
  let gap: Condition | undefined;
  // From the target backwards, since each stop has to lead to the next.
  for (let minor = minorOf(target.version) - 1; minor >= Math.min(oldest + 1, ...kept.map(minorOf)); minor--) {
    const next = stops[0] ?? target.version;
    const had = kept.find((stop) => minorOf(stop) === minor);
    if (!had && minor <= oldest) continue;
    const url = stopChannelFor(kubernetes, distribution, minor);
    const stop = had ? workingStop(spec, had, next) : stopAt(facts, minor, url, next);
    if (typeof stop === "string") {
      stops.unshift(stop);
    } else {
      unread.unshift(url);
      gap ??= stop;
    }
  }
  return { stops, gap, unread };
}

function wayTo(target: TargetPlan, facts: WayFacts): Way {
  const { via } = facts.kubernetes;
  const given = via
    ?.flatMap((stop) => releaseFor(facts.distribution, stop) ?? [])
    .filter((stop) => minorOf(stop) < minorOf(target.version));
  const { stops, ...rest } = given ? { stops: given, unread: [] } : stopsFromChannels(facts, target);
  const settings = settingsDigest(facts.spec);
  const revision = digestOf([settings, target.version, stops], 24);
  return { ...rest, target: { ...target, stops, settings, revision, ...(given && { via: true }) } };
}

/** Gives the distributions' targets their stops. `running` is the rollout that has these targets, if one does. */
export function withWays(
  { upgrade, census, stopChannels: channels }: TargetContext,
  targets: TargetPlan[],
  running: Rollout | undefined,
): { plans: TargetPlan[]; gaps: NonNullable<Rollout["gaps"]>; unread: string[] } {
  const { spec } = upgrade.resource;
  const { kubernetes } = spec;
  const ways = targets.map((target): Way => {
    const { distribution } = target;
    if (!kubernetes || !distribution) return { target, unread: [] };
    const had = running?.plans.find((each) => each.distribution === distribution);
    const oldest = census?.oldest[distribution];
    return wayTo(target, { spec, kubernetes, distribution, oldest, running: had, channels });
  });
  return {
    plans: ways.map(({ target }) => target),
    gaps: Object.fromEntries(ways.flatMap(({ target, gap }) => (gap ? [[target.name, gap]] : []))),
    unread: ways.flatMap(({ unread }) => unread),
  };
}

/** Whether somebody has changed how this target is reached. A stop that was added for a late cluster is no edit. */
export function wayWasEdited(before: TargetPlan, after: TargetPlan): boolean {
  if (before.settings !== after.settings || before.via !== after.via) return true;
  return after.via === true && !sameData(before.stops, after.stops);
}
