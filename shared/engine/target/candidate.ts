import { canBeVersion, isDated, isDotted } from "../../model/channel-answer.ts";
import type { Condition } from "../../model/reasons.ts";
import type { AbortedVersion, TargetPlan } from "../../model/records/rollout.ts";
import type { Channel } from "../../model/records/upgrade-record.ts";
import type { UpgradeSpec } from "../../model/upgrade.ts";
import { parseVersion, standing, tagForm } from "../../model/version.ts";
import { hiddenUrl } from "../../secrets/urls.ts";
import { quoted } from "../../text/wording.ts";
import { isoTime, MINUTE, SECOND } from "../../time/clock.ts";
import { durationMs } from "../../time/duration.ts";
import { isExcluded, pollMs } from "../strategy.ts";
import { lookAgain } from "../timing.ts";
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
export function displayChannel(url: string): string {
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
export function carryOverTarget(source: Source, running: TargetPlan | undefined): TargetPlan | undefined {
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
  const subject = `Channel ${displayChannel(channel.url)}`;
  const stay = (obstacle: Condition): Candidate => ({ target: kept, obstacle });
  const unavailable = (message: string, unavailableSince: number): Candidate => ({
    ...stay({ reason: "ChannelUnavailable", message }),
    unavailableSince,
  });
  if (channel.problem) return unavailable(channel.problem.message, channel.problem.since);
  if (!channel.answer) return unavailable(`${subject} has not answered.`, channel.readAt);
  const { version, since } = channel.answer;
  const refusal = source.refusalOf(version) ?? checkIsRelease(source, channel.url, channel.answer, kept?.version);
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
  const kept = carryOverTarget(source, running);
  if (channel) return fromChannel(spec, source, channel, kept);
  if (kept) return { target: kept };
  return isExcluded(spec, version) ? { obstacle: excluded(source, version) } : { target: source.targetAt(version) };
}

// Whether a channel's answer is a release of that channel.

const MINOR_CHANNEL = /\/(?:v|stable-|latest-)?(\d+)\.(\d+)(?:\.txt)?\/?$/;
const COMMIT = /^[0-9a-f]{7,40}$/;

/** What comes before the number, such as `release` in `release-v1.2`. */
function prefixOf(version: string): string {
  return version.replace(/[-_.]?v?\d.*/i, "").toLowerCase();
}

function isSameSeries(version: string, before: string): boolean {
  const both = (test: (text: string) => boolean): boolean => test(version) && test(before);
  if (both((text) => COMMIT.test(text.split("-").at(-1) ?? "")) || both((text) => !/\d/.test(text))) return true;
  if (prefixOf(version) !== prefixOf(before)) return false;
  // `v2` may be followed by `v2.1`. The other way round is how `/login/v2` would follow a release.
  return isDotted(version) || (!isDotted(before) && (isDated(version) || !isDated(before)));
}

function misfitOfMinor(url: string, version: string): string | undefined {
  const [, major, minor] = MINOR_CHANNEL.exec(url.replace(/[?#].*/s, "")) ?? [];
  const given = /(\d+)\.(\d+)/.exec(version);
  if (!given || given[1] !== major || given[2] === minor) return undefined;
  return `answered ${version}, which is not of v${major}.${minor}`;
}

function misfitOfFlavor({ flavor }: Source, version: string, before = ""): string | undefined {
  const [given, had] = [parseVersion(version)?.flavor, parseVersion(before)?.flavor];
  const wanted = given === undefined ? had : (flavor ?? had);
  return wanted === undefined || given === wanted ? undefined : `answered ${version}, which is no release of ${wanted}`;
}

/** As the end of a sentence about the channel. `before` is the target that the same channel has given. */
export function checkIsRelease(
  source: Source,
  url: string,
  { version, codename }: NonNullable<Channel["answer"]>,
  before: string | undefined,
): string | undefined {
  const misfit = canBeVersion(version, codename)
    ? (misfitOfMinor(url, version) ?? misfitOfFlavor(source, version, before))
    : `answered ${quoted(version)}, which cannot be a version`;
  if (misfit) return `${misfit}. Check its URL and its login, or set a version.`;
  if (before === undefined || isSameSeries(version, before)) return undefined;
  return `answered ${version}, which is not named like its release ${before}. If it is a release, apply ${source.subject} once with that version, and then with the channel again.`;
}
