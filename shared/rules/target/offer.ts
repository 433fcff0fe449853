import { isoTime, MINUTE, SECOND } from "../../model/clock.ts";
import { durationMs } from "../../model/duration.ts";
import { quoted } from "../../model/names.ts";
import { isKubernetesUpgrade, type Plan } from "../../model/plan.ts";
import { withoutLogin } from "../../model/printable.ts";
import type { Why } from "../../model/reasons.ts";
import type { Revision } from "../../model/records/plan-record.ts";
import type { TargetPlan } from "../../model/records/rollout.ts";
import type { Channel } from "../../model/records/upgrade-record.ts";
import type { UpgradeSpec } from "../../model/upgrade.ts";
import { displayForm, parseVersion, standing, tagForm } from "../../model/version.ts";
import { planHash } from "../plan-hash.ts";
import { isExcluded, pollMs } from "../strategy.ts";
import { lookAgain } from "../timing.ts";

/** What a Plan would install now. */
export interface Offer {
  /** Absent when there is an obstacle, and no earlier version from the same source to stay on. */
  target?: TargetPlan;
  obstacle?: Why;
  warning?: string;
}

/** A version beats a channel. */
export function channelOf({ spec }: Plan): string | undefined {
  return spec.version === undefined ? spec.channel : undefined;
}

/** A query may hold a token as well. */
export function shownChannel(url: string): string {
  return withoutLogin(url).replace(/[?#].*/s, "");
}

/** Also as its answer comes of age, so that a release which was withdrawn since the last poll is not rolled out. */
export function nextReadAt(spec: UpgradeSpec, { readAt, problem, answer }: Channel): number {
  const poll = pollMs(spec);
  if (problem) return lookAgain(readAt, problem.since, Math.min(poll, 2 * SECOND), Math.min(poll, 5 * MINUTE));
  const ripeAt = (answer?.since ?? 0) + durationMs(spec.minReleaseAge);
  return readAt < ripeAt ? Math.min(readAt + poll, ripeAt) : readAt + poll;
}

function targetAt({ plan, digest, secrets }: Revision, spelled: string): TargetPlan {
  const version = isKubernetesUpgrade(plan) ? displayForm(spelled) : spelled;
  const hashes = (plan.spec.secrets ?? []).map(({ name }) => [name, Object.hasOwn(secrets, name) ? secrets[name] : ""]);
  const hash = planHash(plan, version, Object.fromEntries(hashes));
  return { name: plan.metadata.name, version, channel: channelOf(plan), hash, revision: digest };
}

/** The running target, with the Plan as it is now, if the Plan still takes its version from the same place. */
export function carriedOver(revision: Revision, running: TargetPlan | undefined): TargetPlan | undefined {
  const { version } = revision.plan.spec;
  if (!running) return undefined;
  const sameSource =
    version === undefined
      ? running.channel === channelOf(revision.plan)
      : tagForm(version) === tagForm(running.version);
  return sameSource ? targetAt(revision, running.version) : undefined;
}

function excluded(plan: Plan, version: string): Why {
  return {
    reason: "VersionExcluded",
    message: `Plan ${plan.metadata.name} would install ${version}, which is in the Upgrade's excludeVersions.`,
  };
}

function fromChannel(spec: UpgradeSpec, revision: Revision, channel: Channel, kept?: TargetPlan): Offer {
  const { plan } = revision;
  const subject = `Channel ${shownChannel(channel.url)}`;
  const stay = (obstacle: Why): Offer => ({ target: kept, obstacle });
  if (channel.problem || !channel.answer) {
    return stay({ reason: "ChannelUnavailable", message: channel.problem?.message ?? `${subject} has not answered.` });
  }
  const { version, since } = channel.answer;
  const kubernetes = isKubernetesUpgrade(plan);
  if (kubernetes && !parseVersion(version)) {
    const message = `${subject} answered ${quoted(version)}, which is no Kubernetes version. Name a channel that redirects to a release, or set a version.`;
    return stay({ reason: "ChannelUnavailable", message });
  }
  if (kept && tagForm(kept.version) === tagForm(version)) return { target: kept };
  if (kept && kubernetes && standing(version, kept.version) === "older" && !isExcluded(spec, kept.version)) {
    return { target: kept, warning: `${subject} has gone back to ${version}. The target stays ${kept.version}.` };
  }
  if (isExcluded(spec, version)) return stay(excluded(plan, version));
  const ripeAt = since + durationMs(spec.minReleaseAge);
  if (channel.readAt >= ripeAt) return { target: targetAt(revision, version) };
  const message = `${subject} has given ${version} since ${isoTime(since)}. By minReleaseAge it is rolled out from ${isoTime(ripeAt)}.`;
  return stay({ reason: "ReleaseTooNew", message });
}

export function offerOf(
  spec: UpgradeSpec,
  { revision, channel }: { revision: Revision; channel?: Channel },
  running: TargetPlan | undefined,
): Offer {
  const kept = carriedOver(revision, running);
  if (channel) return fromChannel(spec, revision, channel, kept);
  const { plan } = revision;
  const { version = "" } = plan.spec;
  if (kept) return { target: kept };
  return isExcluded(spec, version) ? { obstacle: excluded(plan, version) } : { target: targetAt(revision, version) };
}
