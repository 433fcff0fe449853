import { unescape as percentDecode } from "node:querystring";
import { canBeVersion, isDated, isDotted, isPageName, isTextChannel } from "../model/channel.ts";
import { tagForm } from "../model/version.ts";
import { quoted } from "../text/wording.ts";
import { SECOND } from "../time/clock.ts";
import { parseWebUrl, shownUrl, webRequest } from "./request.ts";

export type ChannelReading = Release | { problem: string };

export interface ChannelOptions {
  /** The UID of `kube-system`. */
  clusterId?: string;
  latestVersion?: string;
  /** For each request. */
  timeoutMs?: number;
}

/** GitHub answers 302 for `releases/latest`, and Gitea 303. */
const FOUND = [302, 303];
const MOVED = [301, 307, 308];
const MAX_REDIRECTS = 4;
/** Large enough for an error page, so that its status is reported and not its length. */
const MAX_TEXT_BYTES = 256 * 1024;

/** Reads a channel's current version, spelt as the channel spells it. Never throws. */
export async function readChannel(address: string, options: ChannelOptions = {}): Promise<ChannelReading> {
  const channel = parseWebUrl(address);
  if (!channel) return { problem: "The channel is not a URL; write one that starts with https:// or http://." };
  const { clusterId, latestVersion, timeoutMs = 10 * SECOND } = options;
  const headers = {
    ...(clusterId && { "X-SUC-Cluster-ID": clusterId }),
    ...(latestVersion && { "X-SUC-Latest-Version": tagForm(latestVersion) }),
  };
  const inBody = isTextChannel(channel);
  let url = channel;
  const problem = (text: string): ChannelReading => ({
    problem: `Channel ${shownUrl(channel)}${url === channel ? "" : ` (moved to ${shownUrl(url)})`} ${text}.`,
  });
  const versionInUrl = (source: URL, status: number): ChannelReading => {
    const release = releaseAt(source, channel);
    if ("version" in release) return release;
    const remedy = "a channel redirects to a release, such as /releases/v2.0.1, so check its URL and its login";
    return problem(`answered ${status}, ${release.problem}; ${remedy}`);
  };
  const versionInBody = (body: string): ChannelReading => {
    const version = body.trim();
    if (canBeVersion(version)) return { version };
    // The body is not quoted: a sign-in page may echo the URL's token.
    return problem("answered with something other than a version; a channel's .txt holds one, like v1.34.3");
  };
  /** With no redirect, only a release's own URL gives a version. */
  const ownVersion = (status: number, type = ""): ChannelReading => {
    const before = url === channel && latestVersion && canBeVersion(latestVersion) ? latestVersion : undefined;
    return isOwnRelease(url, { isPage: /html/i.test(type), before })
      ? versionInUrl(url, status)
      : problem(`answered ${status}, and not with a redirect to a release; check its URL and its login`);
  };
  for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
    const answer = await webRequest(url, { headers, timeoutMs, maxBodyBytes: inBody ? MAX_TEXT_BYTES : 0 });
    if ("problem" in answer) return problem(`cannot be read: ${answer.problem}. Check the URL and the network`);
    const { status } = answer;
    const { location, "content-type": type } = answer.headers;
    if (status < 200 || status >= 400) return problem(`answered ${status}; ${remedyFor(status)}`);
    if (inBody && status < 300) return versionInBody(answer.body);
    if (!inBody && !FOUND.includes(status) && !MOVED.includes(status)) return ownVersion(status, type);
    const target = location ? parseWebUrl(location, url) : undefined;
    if (!target) return problem(`answered ${status} without a usable Location; check that the URL is a channel's`);
    if (FOUND.includes(status) && !inBody) return versionInUrl(target, status);
    // Whoever controls a channel's answer chooses what runs as root.
    if (url.protocol === "https:" && target.protocol === "http:") {
      return problem(`answered ${status} with a move to ${shownUrl(target)}, which is not https; to trust it, name it`);
    }
    url = target;
  }
  return problem(`has moved more than ${MAX_REDIRECTS} times; name the URL at which it ends up`);
}

function remedyFor(status: number): string {
  if (status === 404) return "the channel is unknown or has no release yet, so check its name";
  if (status === 401 || status === 403) return "access was refused, so check the URL and its credentials";
  if (status === 407) return "the proxy wants credentials, so add them to HTTP_PROXY";
  if (status === 429 || status >= 500) return "its server is busy or down, so wait for it, or set a version instead";
  return "check that the URL is a channel's";
}

// The rest tells a release's URL from others. Proxies and expired logins also redirect, and their pages are not
// versions.

interface Release {
  version: string;
  /** It has no digit, so only its release page shows that it is a version. */
  codename?: boolean;
}

const RELEASE_WORD = /^(tags?|releases?|versions?|builds?|downloads?|images?|artifacts?|commits?)(?![a-z])/i;
/** Query parameters that tell a sign-in page where to return to. */
const RETURN_PARAMETER = /^(client_id|SAMLRequest|next|rd|continue|redirect(_?(to|ur[il]))?|return(_?(to|ur[il]))?)$/i;

function segmentsOf({ pathname }: URL): string[] {
  return percentDecode(pathname).split("/").filter(Boolean);
}

/** A word that suggests a sign-in or error page, unless the channel has it too: a repository may be called `auth`. */
function findPageWord(url: URL, channel: URL): string | undefined {
  const wordsOf = (each: URL): string[] => [each.hostname.split(".")[0] ?? "", ...segmentsOf(each)];
  const own = wordsOf(channel);
  return (
    wordsOf(url).find((word) => isPageName(word) && !own.includes(word)) ??
    [...url.searchParams.keys()].find((key) => RETURN_PARAMETER.test(key) && !channel.searchParams.has(key))
  );
}

/** `v2` or `12345` could end any URL, so it counts only under a path like /releases, or beside the channel. */
function isAmongReleases(url: URL, channel: URL): boolean {
  const [segments, own] = [segmentsOf(url), segmentsOf(channel)];
  const folders = segments.slice(0, -1);
  const besideChannel = url.host === channel.host && folders.join("/") === own.slice(0, -1).join("/");
  return (
    besideChannel || segments.some((each) => RELEASE_WORD.test(each)) || folders.some((each) => own.includes(each))
  );
}

/** The release that the channel redirects to. `problem` is worded to follow "answered 302, ". */
function releaseAt(url: URL, channel: URL): Release | { problem: string } {
  const segments = segmentsOf(url);
  const version = segments.at(-1) ?? "";
  // As GitHub, Gitea and GitLab write it.
  const tagged = ["releases/tag", "-/releases"].includes(segments.slice(-3, -1).join("/"));
  const sign = tagged ? undefined : findPageWord(url, channel);
  if (sign !== undefined) return { problem: `leading to a sign-in or error page (${quoted(sign)})` };
  if (!canBeVersion(version, tagged)) return { problem: `giving ${quoted(version)}, which cannot be a version` };
  if (!canBeVersion(version)) return { version, codename: true };
  if (isDotted(version) || isDated(version) || isAmongReleases(url, channel)) return { version };
  return { problem: `giving ${quoted(version)}, at an address that is no release's` };
}

/** Whether a URL that does not redirect stands for one release. `before` is the version that it last gave. */
function isOwnRelease(url: URL, { isPage, before }: { isPage: boolean; before?: string }): boolean {
  const segments = segmentsOf(url);
  const folder = segments.at(-2) ?? "";
  if (before !== undefined && before !== segments.at(-1)) return false;
  return !/^channels?$/i.test(folder) && (!isPage || RELEASE_WORD.test(folder));
}
