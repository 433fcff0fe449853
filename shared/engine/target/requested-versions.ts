import { isChannelName, minorOfChannel, siblingChannel, upstreamChannel } from "../../model/channel-name.ts";
import { type Kubernetes, pinnedFor, writtenFor } from "../../model/kubernetes.ts";
import type { Condition } from "../../model/reasons.ts";
import type { Distribution } from "../../model/recipe.ts";
import type { Channel } from "../../model/records/upgrade-record.ts";
import { isRelease, makerOf, minorOf } from "../../model/release.ts";
import { quoted } from "../../text/wording.ts";
import { shownChannel } from "./candidate.ts";

// What an Upgrade's `kubernetes` asks for each distribution.

export function channelFor({ channel }: Kubernetes, distribution: Distribution): string | undefined {
  const written = writtenFor(channel, distribution);
  return written && isChannelName(written) ? upstreamChannel(distribution, written) : written;
}

export function stopChannelFor(kubernetes: Kubernetes, distribution: Distribution, minor: number): string {
  return siblingChannel(channelFor(kubernetes, distribution) ?? upstreamChannel(distribution, "stable"), minor);
}

/** Why a channel's answer cannot be installed on this distribution, as the end of a sentence about that channel. */
export function misfitOf(answer: string, distribution: Distribution, minor: number | undefined): string | undefined {
  if (!isRelease(answer)) return `answered ${quoted(answer)}, which is no Kubernetes version`;
  if (makerOf(answer) !== distribution) {
    return `answered ${answer}, which is a release for ${makerOf(answer)}, not for ${distribution}`;
  }
  return minor === undefined || minorOf(answer) === minor
    ? undefined
    : `answered ${answer}, which is not of v1.${minor}`;
}

export function refusalOfTarget(
  { channel }: Kubernetes,
  distribution: Distribution,
  answer: string,
): string | undefined {
  const misfit = misfitOf(answer, distribution, minorOfChannel(writtenFor(channel, distribution) ?? ""));
  return misfit && `${misfit}. Name a channel that gives releases for ${distribution}, or set a version.`;
}

/** One URL for all distributions serves the one that its answer belongs to. */
function servesAnother(
  { channel: written }: Kubernetes,
  distribution: Distribution,
  channel: Channel | undefined,
): string | undefined {
  const answer = channel?.answer?.version ?? "";
  if (!channel || typeof written !== "string" || isChannelName(written)) return undefined;
  if (!isRelease(answer) || makerOf(answer) === distribution) return undefined;
  return `Channel ${shownChannel(channel.url)} gives releases for ${makerOf(answer)}, so the Upgrade names nothing for ${distribution}`;
}

export function noTarget(kubernetes: Kubernetes, distribution: Distribution, channel?: Channel): Condition | undefined {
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
