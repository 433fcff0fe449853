import { digestOf } from "../../data/digest.ts";
import { isChannelName, minorOfChannel, siblingChannel, upstreamChannel } from "../../model/channel.ts";
import type { DistributionName } from "../../model/distributions.ts";
import { flavorOfImage } from "../../model/image.ts";
import { type Kubernetes, pinnedVersionFor, valueForDistribution } from "../../model/kubernetes.ts";
import { isKubernetesUpgrade } from "../../model/plan.ts";
import type { Condition } from "../../model/reasons.ts";
import type { Revision } from "../../model/records/plan-record.ts";
import type { TargetPlan } from "../../model/records/rollout.ts";
import type { Channel } from "../../model/records/upgrade-record.ts";
import { distributionNameOf, isRelease, isVersionOf, minorOf } from "../../model/release.ts";
import { displayForm, parseVersion, type Version } from "../../model/version.ts";
import * as conditions from "../conditions/target.ts";
import { planHash } from "../plan-hash.ts";

/** Something that an Upgrade installs (a Plan, or a distribution's recipe), and where its version comes from. */
export interface Source {
  name: string;
  distribution?: DistributionName;
  /** Its name in a message, such as "Plan server". */
  subject: string;
  /** It has a version or a channel URL, never both. */
  version?: string;
  url?: string;
  channel?: Channel;
  /** Its versions can be compared, so it never follows a channel back to an older one. */
  ordered: boolean;
  /** The distribution whose releases a Plan's image contains. */
  flavor?: Version["flavor"];
  /** Why it cannot install the version that its channel answered. */
  checkAnswer(url: string, answer: string): Condition | undefined;
  targetAt(version: string): TargetPlan;
}

/** `hashed` is the Plan with its URLs decrypted, if its hash depends on them. */
export function planSource({ plan, digest, secrets }: Revision, hashed = plan): Source {
  const { name } = plan.metadata;
  const ordered = isKubernetesUpgrade(plan);
  const channel = plan.spec.version === undefined ? plan.spec.channel : undefined;
  const hashes = (plan.spec.secrets ?? []).map(({ name }) => [name, Object.hasOwn(secrets, name) ? secrets[name] : ""]);
  return {
    name,
    subject: `Plan ${name}`,
    version: plan.spec.version,
    url: channel,
    ordered,
    flavor: ordered ? flavorOfImage(plan.spec.upgrade.image) : undefined,
    checkAnswer: (url: string, answer: string): Condition | undefined =>
      ordered && !parseVersion(answer)
        ? conditions.answerDoesNotFitPlan(url, { kind: "not-kubernetes", answer })
        : undefined,
    targetAt(spelled: string): TargetPlan {
      const version = ordered ? displayForm(spelled) : spelled;
      return { name, version, channel, hash: planHash(hashed, version, Object.fromEntries(hashes)), revision: digest };
    },
  };
}

/** Its targets have no stops or revision yet: `addStops` fills those in once the target is chosen. */
export function recipeSource(kubernetes: Kubernetes, distribution: DistributionName): Source {
  const channel = channelFor(kubernetes, distribution);
  return {
    name: distribution,
    distribution,
    subject: `The recipe for ${distribution}`,
    version: pinnedVersionFor(kubernetes, distribution),
    url: channel,
    ordered: true,
    checkAnswer(url: string, answer: string): Condition | undefined {
      const minor = minorOfChannel(valueForDistribution(kubernetes.channel, distribution) ?? "");
      const bad = checkRelease(answer, distribution, minor);
      return bad && conditions.answerDoesNotFitRecipe(url, bad, distribution);
    },
    targetAt(spelled: string): TargetPlan {
      const version = displayForm(spelled);
      return { name: distribution, distribution, version, channel, hash: digestOf(version), revision: "" };
    },
  };
}

// The requested versions: what an Upgrade's `kubernetes` asks for each distribution.

export function channelFor({ channel }: Kubernetes, distribution: DistributionName): string | undefined {
  const written = valueForDistribution(channel, distribution);
  return written && isChannelName(written) ? upstreamChannel(distribution, written) : written;
}

export function stopChannelFor(kubernetes: Kubernetes, distribution: DistributionName, minor: number): string {
  return siblingChannel(channelFor(kubernetes, distribution) ?? upstreamChannel(distribution, "stable"), minor);
}

/** Checks that a channel's answer is a release of this distribution, and of `minor` if that is given. */
export function checkRelease(
  answer: string,
  distribution: DistributionName,
  minor: number | undefined,
): conditions.BadAnswer | undefined {
  if (!isRelease(answer)) return { kind: "not-kubernetes", answer };
  const actual = distributionNameOf(answer);
  if (!isVersionOf(distribution, answer)) return { kind: "other-distribution", answer, expected: distribution, actual };
  if (minor !== undefined && minorOf(answer) !== minor) return { kind: "other-minor", answer, expected: `v1.${minor}` };
  return undefined;
}

export function checkVersionRequested(
  kubernetes: Kubernetes,
  distribution: DistributionName,
  channel?: Channel,
): Condition | undefined {
  const { version, channel: written } = kubernetes;
  if (!(pinnedVersionFor(kubernetes, distribution) ?? channelFor(kubernetes, distribution))) {
    if (typeof version === "string")
      return conditions.versionIsForOther(distribution, version, distributionNameOf(version));
    return conditions.distributionNotNamed(distribution, version === undefined ? "channel" : "version");
  }
  // A single URL given for all distributions applies only to the one that its answer belongs to.
  const answer = channel?.answer?.version ?? "";
  if (!channel || typeof written !== "string" || isChannelName(written)) return undefined;
  if (!isRelease(answer) || isVersionOf(distribution, answer)) return undefined;
  return conditions.channelIsForOther(distribution, channel.url, distributionNameOf(answer));
}
