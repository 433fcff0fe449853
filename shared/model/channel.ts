import { type DistributionName, distributionNamed } from "./distributions.ts";
import { isLabelValue } from "./names.ts";
import { tagForm } from "./version.ts";

const OF_MINOR = /^(?:v|stable-)1\.(0|[1-9]\d{0,2})$/;

export const CHANNEL_NAMES = ["stable", "latest", "testing"];

export function isChannelName(text: string): boolean {
  return CHANNEL_NAMES.includes(text) || OF_MINOR.test(text);
}

/** The minor that a name such as `v1.34` or `stable-1.34` is limited to. */
export function minorOfChannel(name: string): number | undefined {
  const minor = OF_MINOR.exec(name)?.[1];
  return minor === undefined ? undefined : Number(minor);
}

/** The distribution's official URL for the channel of that name. */
export function upstreamChannel(distribution: DistributionName, name: string): string {
  const minor = minorOfChannel(name);
  return distributionNamed(distribution).channelUrl(minor === undefined ? name : `v1.${minor}`);
}

/** Such a channel is a file that holds a version. The others redirect to one. */
export function isTextChannel({ pathname }: URL): boolean {
  return pathname.endsWith(".txt");
}

/** The channel of one minor, beside this one on its server. */
export function siblingChannel(channel: string, minor: number): string {
  const url = new URL(channel);
  const name = isTextChannel(url) ? `stable-1.${minor}.txt` : `v1.${minor}`;
  url.pathname = url.pathname.replace(/\/[^/]*\/?$/, `/${name}`);
  return url.href;
}

const PAGE_WORD =
  /^(log[-_]?(in|on|out)|sign[-_]?(in|on|out)|sso|o?auth([nz]|ori[sz]e|enticate)?|oidc|saml|adfs|idp|sessions?|callback|captcha|portal|errors?|denied|forbidden|unauthori[sz]ed|not[-_]?found|maintenance)\d?$/i;
const PAGE_FILE = /\.(html?|php|aspx?|jsp|cgi)$/i;
const ERROR_STATUS = /^(40[0134]|410|429|50[0234])$/;
const CHANNEL_WORD = /^(latest|stable|releases?|index)$/i;

/** Whether this segment of a URL looks like the name of a sign-in or error page. */
export function isPageName(segment: string): boolean {
  return PAGE_WORD.test(segment) || ERROR_STATUS.test(segment);
}

/** A version has a digit. A `codename` need not: it is the tag of a repository's release, such as `bookworm`. */
export function canBeVersion(text: string, codename = false): boolean {
  if (text === "" || !isLabelValue(tagForm(text))) return false;
  if (isPageName(text) || PAGE_FILE.test(text) || CHANNEL_WORD.test(text)) return false;
  return codename || /\d/.test(text);
}

/** As in `v2.0.1`, `release-1.2` and `2024.10`. */
export function isDotted(version: string): boolean {
  return /\d\.\d/.test(version);
}

/** As in `20241001` and `2024-10-01`. */
export function isDated(version: string): boolean {
  return /(?<!\d)20\d\d[-_]?(0[1-9]|1[0-2])/.test(version);
}
