import { canBeVersion, isDated, isDotted } from "../../model/channel.ts";
import type { Condition } from "../../model/reasons.ts";
import type { AbortedVersion, TargetPlan } from "../../model/records/rollout.ts";
import type { Channel } from "../../model/records/upgrade-record.ts";
import type { UpgradeSpec } from "../../model/upgrade.ts";
import { compareToTarget, parseVersion, tagForm } from "../../model/version.ts";
import { MINUTE, SECOND } from "../../time/clock.ts";
import { durationMs } from "../../time/duration.ts";
import * as conditions from "../conditions/target.ts";
import { isExcluded, pollMs } from "../strategy.ts";
import { backOff } from "../timing.ts";
import type { Source } from "./sources.ts";

/** What one source would install now. */
export interface Candidate {
  /** Absent if there is an obstacle, and no earlier version from the same source to stay on. */
  target?: TargetPlan;
  /** Why the source's newest version is not the target. */
  obstacle?: Condition;
  /** Since when its channel has given no usable answer. */
  unavailableSince?: number;
  /** The abort that blocks the version that it would otherwise install. */
  aborted?: AbortedVersion;
  warning?: string;
}

/** `running` is this source's target in the running rollout. */
export function findCandidate(spec: UpgradeSpec, source: Source, running: TargetPlan | undefined): Candidate {
  const { channel, version = "" } = source;
  const current = carryOverTarget(source, running);
  if (channel) return candidateFromChannel(spec, source, channel, current);
  if (current) return { target: current };
  if (isExcluded(spec, version)) return { obstacle: conditions.versionExcluded(source.subject, version) };
  return { target: source.targetAt(version) };
}

/** The running version with the source as it is now, if the source still has the same version or channel. */
export function carryOverTarget(source: Source, running: TargetPlan | undefined): TargetPlan | undefined {
  const { version, url } = source;
  if (!running) return undefined;
  // An older fleetroll may have mistaken a web page's name for a version. No node should be drained for that.
  const sameOrigin =
    version === undefined
      ? url !== undefined && running.channel === url && canBeVersion(running.version, source.channel?.answer?.codename)
      : tagForm(version) === tagForm(running.version);
  return sameOrigin ? source.targetAt(running.version) : undefined;
}

function candidateFromChannel(spec: UpgradeSpec, source: Source, channel: Channel, current?: TargetPlan): Candidate {
  const { url, problem, answer, readAt } = channel;
  if (problem || !answer) {
    const obstacle = conditions.channelUnavailable(url, problem?.message);
    return { target: current, obstacle, unavailableSince: problem?.since ?? readAt };
  }
  const { version, since } = answer;
  const rejection = source.checkAnswer(url, version) ?? checkIsRelease(source, url, answer, current?.version);
  if (rejection) return { target: current, obstacle: rejection, unavailableSince: since };
  if (current && tagForm(current.version) === tagForm(version)) return { target: current };
  const wentBack = current && source.ordered && compareToTarget(version, current.version) === "older";
  if (wentBack && !isExcluded(spec, current.version)) {
    const warning = `Channel ${conditions.displayChannel(url)} has gone back to ${version}. The target stays ${current.version}.`;
    return { target: current, warning };
  }
  if (isExcluded(spec, version))
    return { target: current, obstacle: conditions.versionExcluded(source.subject, version) };
  const oldEnoughAt = since + durationMs(spec.minReleaseAge);
  if (readAt < oldEnoughAt)
    return { target: current, obstacle: conditions.releaseTooNew(url, version, since, oldEnoughAt) };
  return { target: source.targetAt(version) };
}

/** A channel is also read when its answer reaches `minReleaseAge`, so that a withdrawn release is not rolled out. */
export function nextReadAt(spec: UpgradeSpec, { readAt, problem, answer }: Channel): number {
  const poll = pollMs(spec);
  if (problem) return backOff(readAt, problem.since, Math.min(poll, 2 * SECOND), Math.min(poll, 5 * MINUTE));
  const oldEnoughAt = (answer?.since ?? 0) + durationMs(spec.minReleaseAge);
  return readAt < oldEnoughAt ? Math.min(readAt + poll, oldEnoughAt) : readAt + poll;
}

// A channel answers with a redirect, and so does a login page. The rest of this file tells the two apart.

const MINOR_CHANNEL = /\/(?:v|stable-|latest-)?(\d+)\.(\d+)(?:\.txt)?\/?$/;
const COMMIT = /^[0-9a-f]{7,40}$/;

/** `previous` is the last target that the same channel gave. */
export function checkIsRelease(
  source: Source,
  url: string,
  { version, codename }: NonNullable<Channel["answer"]>,
  previous: string | undefined,
): Condition | undefined {
  if (!canBeVersion(version, codename))
    return conditions.answerIsNotRelease(url, { kind: "not-a-version", answer: version });
  const bad = checkMinor(url, version) ?? checkFlavor(source, version, previous);
  if (bad) return conditions.answerIsNotRelease(url, bad);
  if (previous === undefined || isNamedAlike(version, previous)) return undefined;
  return conditions.answerNamedDifferently(url, version, previous, source.subject);
}

function checkMinor(url: string, answer: string): conditions.BadAnswer | undefined {
  const [, major, minor] = MINOR_CHANNEL.exec(url.replace(/[?#].*/s, "")) ?? [];
  const given = /(\d+)\.(\d+)/.exec(answer);
  if (!given || given[1] !== major || given[2] === minor) return undefined;
  return { kind: "other-minor", answer, expected: `v${major}.${minor}` };
}

function checkFlavor({ flavor }: Source, answer: string, previous = ""): conditions.BadAnswer | undefined {
  const [given, had] = [parseVersion(answer)?.flavor, parseVersion(previous)?.flavor];
  const expected = given === undefined ? had : (flavor ?? had);
  return expected === undefined || given === expected ? undefined : { kind: "other-flavor", answer, expected };
}

/** The text before the number, such as `release` in `release-v1.2`. */
function prefixOf(version: string): string {
  return version.replace(/[-_.]?v?\d.*/i, "").toLowerCase();
}

function isNamedAlike(version: string, previous: string): boolean {
  const both = (test: (text: string) => boolean): boolean => test(version) && test(previous);
  if (both((text) => COMMIT.test(text.split("-").at(-1) ?? "")) || both((text) => !/\d/.test(text))) return true;
  if (prefixOf(version) !== prefixOf(previous)) return false;
  // `v2.1` may follow `v2`. But `v2` after `v2.1` is more likely a redirect to `/login/v2`.
  return isDotted(version) || (!isDotted(previous) && (isDated(version) || !isDated(previous)));
}
