import type { Condition } from "../../model/reasons.ts";
import type { AbortedVersion } from "../../model/records/rollout.ts";
import { hiddenUrl } from "../../secrets/urls.ts";
import { quoted } from "../../text/wording.ts";
import { formatTime } from "../../time/format-time.ts";

// Why an Upgrade has no target, or stays on the one that it has.

export const RESOLVING: Condition = { reason: "Resolving", message: "What was applied is being turned into a target." };

export function planMissing(upgrade: string, plan: string): Condition {
  const message = `Upgrade ${upgrade} names the Plan ${plan}, which is not stored. Apply that Plan, or take it out of the Upgrade.`;
  return { reason: "PlanMissing", message };
}

/** `cause` says why no new rollout can start yet. */
export function targetChanged(cause: Condition | undefined): Condition {
  const message = "What was applied no longer leads to this rollout's target, so it starts no further node.";
  return { reason: "TargetChanged", message: cause ? `${message} ${cause.message}` : message };
}

export function targetFailedBefore(upgrade: string, targets: string): Condition {
  const message = `A rollout of ${targets} has failed before, so a channel does not start it again. To allow it: fleetroll retry ${upgrade}`;
  return { reason: "RolloutFailed", message };
}

export function runDoesNotFollow(upgrade: string, targets: string): Condition {
  const message = `Upgrade ${upgrade} came from fleetroll run, so it does not go on to ${targets} by itself. Run it again, or apply it.`;
  return { reason: "NotScheduled", message };
}

export function tickWaits(running: string, tick: number): Condition {
  return { reason: "Queued", message: `The tick of ${formatTime(tick)} starts once rollout ${running} has ended.` };
}

export function notScheduled(targets: string, next: number | undefined): Condition {
  const when =
    next === undefined
      ? "but its schedule has no time left to come. Apply it with a later one"
      : `and starts at its next scheduled time, ${formatTime(next)}`;
  return { reason: "NotScheduled", message: `The Upgrade has the target ${targets}, ${when}.` };
}

/** `onTheWayTo` is the target, if the aborted version is only on the way to it. */
export function versionAborted(upgrade: string, { version, rollout }: AbortedVersion, onTheWayTo?: string): Condition {
  const path = onTheWayTo === undefined ? "" : `The way to ${onTheWayTo} leads through ${version}. `;
  const message = `${path}Version ${version} was aborted before, in rollout ${rollout}, and stays stopped. To allow it again: fleetroll retry ${upgrade}`;
  return { reason: "Aborted", message };
}

/** `subject` names a Plan or a recipe. */
export function versionExcluded(subject: string, version: string): Condition {
  const message = `${subject} would install ${version}, which is in the Upgrade's excludeVersions.`;
  return { reason: "VersionExcluded", message };
}

// A distribution that `kubernetes` gives no version.

function noTarget(cause: string, field: "version" | "channel", distribution: string): Condition {
  const example = `{${distribution}: ${field === "channel" ? "stable" : "VERSION"}}`;
  const message = `${cause}. Give kubernetes.${field} one for each distribution, as ${example}, or leave such clusters out.`;
  return { reason: "NoTarget", message };
}

export function distributionNotNamed(distribution: string, field: "version" | "channel"): Condition {
  return noTarget(`The Upgrade names no ${field} for ${distribution}`, field, distribution);
}

export function versionIsForOther(distribution: string, version: string, other: string): Condition {
  const cause = `The version ${version} is only for ${other}, so the Upgrade names nothing for ${distribution}`;
  return noTarget(cause, "version", distribution);
}

export function channelIsForOther(distribution: string, url: string, other: string): Condition {
  const cause = `Channel ${displayChannel(url)} gives releases for ${other}, so the Upgrade names nothing for ${distribution}`;
  return noTarget(cause, "channel", distribution);
}

// Channels.

/** Leaves out the login, and the query, which may also hold a token. */
export function displayChannel(url: string): string {
  return hiddenUrl(url, { use: "channel" }).replace(/[?#].*/s, "");
}

/** What is wrong with the version that a channel answered. */
export type BadAnswer = { answer: string } & (
  | { kind: "not-a-version" | "not-kubernetes" }
  | { kind: "other-minor" | "other-flavor"; expected: string }
  | { kind: "other-distribution"; expected: string; actual: string }
);

function describeAnswer(bad: BadAnswer): string {
  switch (bad.kind) {
    case "not-a-version":
      return `${quoted(bad.answer)}, which cannot be a version`;
    case "not-kubernetes":
      return `${quoted(bad.answer)}, which is not a Kubernetes version`;
    case "other-minor":
      return `${bad.answer}, which is not of ${bad.expected}`;
    case "other-flavor":
      return `${bad.answer}, which is not a release of ${bad.expected}`;
    case "other-distribution":
      return `${bad.answer}, which is a release for ${bad.actual}, not for ${bad.expected}`;
  }
}

function badAnswer(url: string, bad: BadAnswer, remedy: string): Condition {
  const message = `Channel ${displayChannel(url)} answered ${describeAnswer(bad)}. ${remedy}`;
  return { reason: "ChannelUnavailable", message };
}

export function answerIsNotRelease(url: string, bad: BadAnswer): Condition {
  return badAnswer(url, bad, "Check its URL and its login, or set a version.");
}

export function answerDoesNotFitPlan(url: string, bad: BadAnswer): Condition {
  return badAnswer(url, bad, "Name a channel that redirects to a release, or set a version.");
}

export function answerDoesNotFitRecipe(url: string, bad: BadAnswer, distribution: string): Condition {
  return badAnswer(url, bad, `Name a channel that gives releases for ${distribution}, or set a version.`);
}

export function answerNamedDifferently(url: string, answer: string, previous: string, subject: string): Condition {
  const message = `Channel ${displayChannel(url)} answered ${answer}, which is not named like its release ${previous}. If it is a release, apply ${subject} once with that version, and then with the channel again.`;
  return { reason: "ChannelUnavailable", message };
}

/** `problem` is the error from the last read, if there was one. */
export function channelUnavailable(url: string, problem: string | undefined): Condition {
  return { reason: "ChannelUnavailable", message: problem ?? `Channel ${displayChannel(url)} has not answered.` };
}

export function releaseTooNew(url: string, version: string, since: number, oldEnoughAt: number): Condition {
  const message = `Channel ${displayChannel(url)} has given ${version} since ${formatTime(since)}. By minReleaseAge it is rolled out from ${formatTime(oldEnoughAt)}.`;
  return { reason: "ReleaseTooNew", message };
}

// The channel of a minor that clusters pass through on the way to the target.

function stopRemedy(minor: number): string {
  return `Clusters on their way through v1.${minor} wait for it, unless kubernetes.via names the stops.`;
}

export function stopChannelUnavailable(url: string, problem: string | undefined, minor: number): Condition {
  return { reason: "ChannelUnavailable", message: `${channelUnavailable(url, problem).message} ${stopRemedy(minor)}` };
}

export function answerDoesNotFitStop(url: string, bad: BadAnswer, minor: number): Condition {
  return badAnswer(url, bad, stopRemedy(minor));
}

export function stopExcluded(url: string, version: string, minor: number): Condition {
  const message = `Channel ${displayChannel(url)} gives ${version}, which is in the Upgrade's excludeVersions. ${stopRemedy(minor)}`;
  return { reason: "VersionExcluded", message };
}

export function channelNotRead(url: string): Condition {
  const message = `Channel ${displayChannel(url)} has no stored answer, and a forecast reads no channel. Name a version instead, or apply the Upgrade first.`;
  return { reason: "ChannelUnavailable", message };
}
