import { unescape as percentDecode } from "node:querystring";
import { canBeVersion, isDated, isDotted, isPageName } from "../model/channel-answer.ts";
import { quoted } from "../text/wording.ts";

// Whether a URL is a release's. A proxy or an expired login also redirects, and its page must not become a version.

export interface Release {
  version: string;
  /** It has no digit, and is known for a release only by the page that it has. */
  codename?: boolean;
}

const RELEASE_WORD = /^(tags?|releases?|versions?|builds?|downloads?|images?|artifacts?|commits?)(?![a-z])/i;
/** How a sign-in page is told where to send its visitor afterwards. */
const RETURN_PARAMETER = /^(client_id|SAMLRequest|next|rd|continue|redirect(_?(to|ur[il]))?|return(_?(to|ur[il]))?)$/i;

function segmentsOf({ pathname }: URL): string[] {
  return percentDecode(pathname).split("/").filter(Boolean);
}

/** A repository or a server may be called `auth`, so what the channel's own URL has says nothing. */
function signOfPage(url: URL, channel: URL): string | undefined {
  const wordsOf = (each: URL): string[] => [each.hostname.split(".")[0] ?? "", ...segmentsOf(each)];
  const own = wordsOf(channel);
  return (
    wordsOf(url).find((word) => isPageName(word) && !own.includes(word)) ??
    [...url.searchParams.keys()].find((key) => RETURN_PARAMETER.test(key) && !channel.searchParams.has(key))
  );
}

/** `v2` or `12345` could end any URL, so it has to be among releases, or where the channel itself is. */
function isAmongReleases(url: URL, channel: URL): boolean {
  const [segments, own] = [segmentsOf(url), segmentsOf(channel)];
  const folders = segments.slice(0, -1);
  const besideChannel = url.host === channel.host && folders.join("/") === own.slice(0, -1).join("/");
  return (
    besideChannel || segments.some((each) => RELEASE_WORD.test(each)) || folders.some((each) => own.includes(each))
  );
}

/** The release at the end of a URL that the channel has led to. A doubt is worded to follow "answered 302, ". */
export function releaseAt(url: URL, channel: URL): Release | { doubt: string } {
  const segments = segmentsOf(url);
  const version = segments.at(-1) ?? "";
  // As GitHub, Gitea and GitLab write it.
  const tagged = ["releases/tag", "-/releases"].includes(segments.slice(-3, -1).join("/"));
  const sign = tagged ? undefined : signOfPage(url, channel);
  if (sign !== undefined) return { doubt: `leading to a sign-in or error page (${quoted(sign)})` };
  if (!canBeVersion(version, tagged)) return { doubt: `giving ${quoted(version)}, which cannot be a version` };
  if (!canBeVersion(version)) return { version, codename: true };
  if (isDotted(version) || isDated(version) || isAmongReleases(url, channel)) return { version };
  return { doubt: `giving ${quoted(version)}, at an address that is no release's` };
}

/** Whether a URL that does not redirect stands for one release. `before` is the version that it last gave. */
export function isOwnRelease(url: URL, { isPage, before }: { isPage: boolean; before?: string }): boolean {
  const segments = segmentsOf(url);
  const folder = segments.at(-2) ?? "";
  if (before !== undefined && before !== segments.at(-1)) return false;
  return !/^channels?$/i.test(folder) && (!isPage || RELEASE_WORD.test(folder));
}
