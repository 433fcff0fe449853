import { canBeVersion } from "../../model/channel-answer.ts";
import type { Condition } from "../../model/reasons.ts";
import type { AbortedVersion, TargetPlan } from "../../model/records/rollout.ts";
import type { Channel } from "../../model/records/upgrade-record.ts";
import type { UpgradeSpec } from "../../model/upgrade.ts";
import { standing, tagForm } from "../../model/version.ts";
import { hiddenUrl } from "../../secrets/urls.ts";
import { isoTime, MINUTE, SECOND } from "../../time/clock.ts";
import { durationMs } from "../../time/duration.ts";
import { isExcluded, pollMs } from "../strategy.ts";
import { lookAgain } from "../timing.ts";
import { whyNoRelease } from "./recognise.ts";
import type { Source } from "./sources.ts";

/** What a source would install now. */
export interface Candidate {
  /** Absent when there is an obstacle, and no earlier version from the same source to stay on. */
  target?: TargetPlan;
  obstacle?: Condition;
  /** Since when its channel has given no usable answer. */
  unavailableSince?: number;
  /** The abort that keeps back what it would otherwise install. */
  aborted?: AbortedVersion;
  warning?: string;
}

/** A query may hold a token as well. */
export function shownChannel(url: string): string {
  return hiddenUrl(url, { use: "channel" }).replace(/[?#].*/s, "");
}

/** Also as its answer comes of age, so that a release which was withdrawn since the last poll is not rolled out. */
export function nextReadAt(spec: UpgradeSpec, { readAt, problem, answer }: Channel): number {
  const poll = pollMs(spec);
  if (problem) return lookAgain(readAt, problem.since, Math.min(poll, 2 * SECOND), Math.min(poll, 5 * MINUTE));
  const ripeAt = (answer?.since ?? 0) + durationMs(spec.minReleaseAge);
  return readAt < ripeAt ? Math.min(readAt + poll, ripeAt) : readAt + poll;
}

/** The running target, with its source as it is now, if that still takes its version from the same place. */
export function carriedOver(source: Source, running: TargetPlan | undefined): TargetPlan | undefined {
  const { version, url } = source;
  if (!running) return undefined;
  // No node is drained for a page's name that was once taken for a version.
  const samePlace =
    version === undefined
      ? url !== undefined && running.channel === url && canBeVersion(running.version, source.channel?.answer?.codename)
      : tagForm(version) === tagForm(running.version);
  return samePlace ? source.targetAt(running.version) : undefined;
}

function excluded({ subject }: Source, version: string): Condition {
  return {
    reason: "VersionExcluded",
    message: `${subject} would install ${version}, which is in the Upgrade's excludeVersions.`,
  };
}

function fromChannel(spec: UpgradeSpec, source: Source, channel: Channel, kept?: TargetPlan): Candidate {
  const subject = `Channel ${shownChannel(channel.url)}`;
  const stay = (obstacle: Condition): Candidate => ({ target: kept, obstacle });
  const unavailable = (message: string, unavailableSince: number): Candidate => ({
    ...stay({ reason: "ChannelUnavailable", message }),
    unavailableSince,
  });
  if (channel.problem) return unavailable(channel.problem.message, channel.problem.since);
  if (!channel.answer) return unavailable(`${subject} has not answered.`, channel.readAt);
  const { version, since } = channel.answer;
  const refusal = source.refusalOf(version) ?? whyNoRelease(source, channel.url, channel.answer, kept?.version);
  if (refusal) return unavailable(`${subject} ${refusal}`, since);
  if (kept && tagForm(kept.version) === tagForm(version)) return { target: kept };
  if (kept && source.ordered && standing(version, kept.version) === "older" && !isExcluded(spec, kept.version)) {
    return { target: kept, warning: `${subject} has gone back to ${version}. The target stays ${kept.version}.` };
  }
  if (isExcluded(spec, version)) return stay(excluded(source, version));
  const ripeAt = since + durationMs(spec.minReleaseAge);
  if (channel.readAt >= ripeAt) return { target: source.targetAt(version) };
  const message = `${subject} has given ${version} since ${isoTime(since)}. By minReleaseAge it is rolled out from ${isoTime(ripeAt)}.`;
  return stay({ reason: "ReleaseTooNew", message });
}

export function offerOf(spec: UpgradeSpec, source: Source, running: TargetPlan | undefined): Candidate {
  const { channel, version = "" } = source;
  const kept = carriedOver(source, running);
  if (channel) return fromChannel(spec, source, channel, kept);
  if (kept) return { target: kept };
  return isExcluded(spec, version) ? { obstacle: excluded(source, version) } : { target: source.targetAt(version) };
}
