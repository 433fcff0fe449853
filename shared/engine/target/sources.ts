import { digestOf } from "../../data/digest.ts";
import { isChannelName, minorOfChannel, siblingChannel, upstreamChannel } from "../../model/channel-name.ts";
import type { DistributionName } from "../../model/distributions.ts";
import { flavorOfImage } from "../../model/image.ts";
import { type Kubernetes, pinnedFor, writtenFor } from "../../model/kubernetes.ts";
import { isKubernetesUpgrade, type Plan } from "../../model/plan.ts";
import type { Condition } from "../../model/reasons.ts";
import type { Revision } from "../../model/records/plan-record.ts";
import type { TargetPlan } from "../../model/records/rollout.ts";
import type { Channel } from "../../model/records/upgrade-record.ts";
import { isRelease, isVersionOf, makerOf, minorOf } from "../../model/release.ts";
import { displayForm, parseVersion, type Version } from "../../model/version.ts";
import { quoted } from "../../text/wording.ts";
import { planHash } from "../plan-hash.ts";
import { displayChannel } from "./candidate.ts";

/** A Plan, or a distribution's recipe, with the place that its version comes from. */
export interface Source {
  name: string;
  distribution?: DistributionName;
  /** How a sentence about it starts. */
  subject: string;
  /** It has a version or the URL of a channel, never both. */
  version?: string;
  url?: string;
  channel?: Channel;
  /** Its versions have an order, so it never steps back. */
  ordered: boolean;
  /** The one distribution whose releases a Plan's image holds. */
  flavor?: Version["flavor"];
  /** Why it cannot use a channel's answer, as the end of a sentence about that channel. */
  refusalOf(answer: string): string | undefined;
  targetAt(version: string): TargetPlan;
}

/** A version beats a channel. */
function channelOf({ spec }: Plan): string | undefined {
  return spec.version === undefined ? spec.channel : undefined;
}

/** `hashed` is the Plan with its URLs opened, if its hash takes them in. */
export function planSource({ plan, digest, secrets }: Revision, hashed = plan): Source {
  const { name } = plan.metadata;
  const ordered = isKubernetesUpgrade(plan);
  const hashes = (plan.spec.secrets ?? []).map(({ name }) => [name, Object.hasOwn(secrets, name) ? secrets[name] : ""]);
  return {
    ...{ name, subject: `Plan ${name}`, version: plan.spec.version, url: channelOf(plan), ordered },
    flavor: ordered ? flavorOfImage(plan.spec.upgrade.image) : undefined,
    refusalOf: (answer: string): string | undefined =>
      ordered && !parseVersion(answer)
        ? `answered ${quoted(answer)}, which is no Kubernetes version. Name a channel that redirects to a release, or set a version.`
        : undefined,
    targetAt(spelled: string): TargetPlan {
      const version = ordered ? displayForm(spelled) : spelled;
      const hash = planHash(hashed, version, Object.fromEntries(hashes));
      return { name, version, channel: channelOf(plan), hash, revision: digest };
    },
  };
}

/** Its targets get their stops, and with them their revision, once they are chosen. */
export function recipeSource(kubernetes: Kubernetes, distribution: DistributionName): Source {
  const url = channelFor(kubernetes, distribution);
  return {
    ...{ name: distribution, distribution, subject: `The recipe for ${distribution}` },
    ...{ version: pinnedFor(kubernetes, distribution), url, ordered: true },
    refusalOf: (answer: string): string | undefined => refusalOfTarget(kubernetes, distribution, answer),
    targetAt(spelled: string): TargetPlan {
      const version = displayForm(spelled);
      return { name: distribution, distribution, version, channel: url, hash: digestOf(version), revision: "" };
    },
  };
}

// What an Upgrade's `kubernetes` asks for each distribution.

export function channelFor({ channel }: Kubernetes, distribution: DistributionName): string | undefined {
  const written = writtenFor(channel, distribution);
  return written && isChannelName(written) ? upstreamChannel(distribution, written) : written;
}

export function stopChannelFor(kubernetes: Kubernetes, distribution: DistributionName, minor: number): string {
  return siblingChannel(channelFor(kubernetes, distribution) ?? upstreamChannel(distribution, "stable"), minor);
}

/** Why a channel's answer cannot be installed on this distribution, as the end of a sentence about that channel. */
export function misfitOf(
  answer: string,
  distribution: DistributionName,
  minor: number | undefined,
): string | undefined {
  if (!isRelease(answer)) return `answered ${quoted(answer)}, which is no Kubernetes version`;
  if (!isVersionOf(distribution, answer)) {
    return `answered ${answer}, which is a release for ${makerOf(answer)}, not for ${distribution}`;
  }
  return minor === undefined || minorOf(answer) === minor
    ? undefined
    : `answered ${answer}, which is not of v1.${minor}`;
}

export function refusalOfTarget(
  { channel }: Kubernetes,
  distribution: DistributionName,
  answer: string,
): string | undefined {
  const misfit = misfitOf(answer, distribution, minorOfChannel(writtenFor(channel, distribution) ?? ""));
  return misfit && `${misfit}. Name a channel that gives releases for ${distribution}, or set a version.`;
}

/** One URL for all distributions serves the one that its answer belongs to. */
function servesAnother(
  { channel: written }: Kubernetes,
  distribution: DistributionName,
  channel: Channel | undefined,
): string | undefined {
  const answer = channel?.answer?.version ?? "";
  if (!channel || typeof written !== "string" || isChannelName(written)) return undefined;
  if (!isRelease(answer) || isVersionOf(distribution, answer)) return undefined;
  return `Channel ${displayChannel(channel.url)} gives releases for ${makerOf(answer)}, so the Upgrade names nothing for ${distribution}`;
}

export function noTarget(
  kubernetes: Kubernetes,
  distribution: DistributionName,
  channel?: Channel,
): Condition | undefined {
  const { version } = kubernetes;
  const field = version === undefined ? "channel" : "version";
  const unnamed =
    typeof version === "string"
      ? `The version ${version} is only for ${makerOf(version)}, so the Upgrade names nothing for ${distribution}`
      : `The Upgrade names no ${field} for ${distribution}`;
  const named = pinnedFor(kubernetes, distribution) ?? channelFor(kubernetes, distribution);
  const cause = named ? servesAnother(kubernetes, distribution, channel) : unnamed;
  const remedy = `Give kubernetes.${field} one for each distribution, as {${distribution}: ${version === undefined ? "stable" : "VERSION"}}, or leave such clusters out.`;
  return cause === undefined ? undefined : { reason: "NoTarget", message: `${cause}. ${remedy}` };
}
