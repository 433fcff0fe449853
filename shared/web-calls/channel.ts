import { unescape as percentDecode } from "node:querystring";
import { SECOND } from "../model/clock.ts";
import { isLabelValue, quoted } from "../model/names.ts";
import { tagForm } from "../model/version.ts";
import { parseWebUrl, shownUrl, webRequest } from "./request.ts";

export type ChannelReading = { version: string } | { problem: string };

export interface ChannelOptions {
  /** The UID of `kube-system`. */
  clusterId?: string;
  latestVersion?: string;
  /** For each request. */
  timeoutMs?: number;
}

const MOVED = [301, 307, 308];
const MOST_MOVES = 4;

/** Asks a channel for its version, which comes back as the channel spells it. It never throws. */
export async function readChannel(address: string, options: ChannelOptions = {}): Promise<ChannelReading> {
  const channel = parseWebUrl(address);
  if (!channel) return { problem: "The channel is not a URL; write one that starts with https:// or http://." };
  const { clusterId, latestVersion, timeoutMs = 10 * SECOND } = options;
  const headers = {
    ...(clusterId && { "X-SUC-Cluster-ID": clusterId }),
    ...(latestVersion && { "X-SUC-Latest-Version": tagForm(latestVersion) }),
  };
  let url = channel;
  const problem = (text: string): ChannelReading => ({
    problem: `Channel ${shownUrl(channel)}${url === channel ? "" : ` (moved to ${shownUrl(url)})`} ${text}.`,
  });
  const versionIn = (source: URL, status: number): ChannelReading => {
    const version = percentDecode(source.pathname).split("/").findLast(Boolean) ?? "";
    if (version !== "" && isLabelValue(tagForm(version))) return { version };
    const cure = "a channel answers 302 with a Location that ends in a version which is valid as a label value";
    return problem(`answered ${status}, giving ${quoted(version)}, which cannot be a version; ${cure}`);
  };
  for (let moves = 0; moves <= MOST_MOVES; moves++) {
    const answer = await webRequest(url, { headers, timeoutMs, maxBodyBytes: 0 });
    if ("problem" in answer) return problem(`cannot be read: ${answer.problem}. Check the URL and the network`);
    const {
      status,
      headers: { location },
    } = answer;
    if (status < 200 || status >= 400) return problem(`answered ${status}; ${cureFor(status)}`);
    if (status !== 302 && !MOVED.includes(status)) return versionIn(url, status);
    const target = location ? parseWebUrl(location, url) : undefined;
    if (!target) return problem(`answered ${status} without a usable Location; check that the URL is a channel's`);
    if (status === 302) return versionIn(target, status);
    // Whoever can answer for a channel chooses what runs as root.
    if (url.protocol === "https:" && target.protocol === "http:") {
      return problem(`answered ${status} with a move to ${shownUrl(target)}, which is not https; to trust it, name it`);
    }
    url = target;
  }
  return problem(`has moved more than ${MOST_MOVES} times; name the URL at which it ends up`);
}

function cureFor(status: number): string {
  if (status === 404) return "the channel is unknown or has no release yet, so check its name";
  if (status === 401 || status === 403) return "access was refused, so check the URL and its credentials";
  if (status === 407) return "the proxy wants credentials, so add them to HTTP_PROXY";
  if (status === 429 || status >= 500) return "its server is busy or down, so wait for it, or set a version instead";
  return "check that the URL is a channel's";
}
