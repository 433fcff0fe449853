import { isLabelValue } from "./names.ts";
import { tagForm } from "./version.ts";

const PAGE_WORD =
  /^(log[-_]?(in|on|out)|sign[-_]?(in|on|out)|sso|o?auth([nz]|ori[sz]e|enticate)?|oidc|saml|adfs|idp|sessions?|callback|captcha|portal|errors?|denied|forbidden|unauthori[sz]ed|not[-_]?found|maintenance)\d?$/i;
const PAGE_FILE = /\.(html?|php|aspx?|jsp|cgi)$/i;
const ERROR_STATUS = /^(40[0134]|410|429|50[0234])$/;
const CHANNEL_WORD = /^(latest|stable|releases?|index)$/i;

/** Whether this part of a URL is what sign-in and error pages are called. */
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
